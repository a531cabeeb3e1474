"""What held-out groups say about the learners: how far to trust each, and how wide to be."""

from itertools import combinations_with_replacement

import numpy as np
from sklearn.cluster import KMeans

N_STAND_IN_GROUPS = 15
BLEND_PARTS = 4  # candidate blends are made of quarters; their average is finer
N_RESAMPLES = 200
MIN_GAIN_STANDARD_ERRORS = 1.0  # the usual one-standard-error rule in favour of the simpler model


def stand_in_groups(features: np.ndarray, errors: np.ndarray, seed: int) -> np.ndarray:
    """Groups for rows that came without any: clusters, which keep near copies together."""
    n_clusters = min(N_STAND_IN_GROUPS, len(np.unique(features, axis=0)))
    return KMeans(n_clusters, n_init=1, random_state=seed).fit_predict(features)


def choose_blend(
    held_out: np.ndarray, errors: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Weights of the columns of `held_out`, of which the first is the constant.

    Each resampling of the groups votes for the blend with the least absolute error, and the votes
    are averaged. Doubtful evidence thus gives a blend near the constant, and a gain within its
    own standard error gives the constant itself.
    """
    identity = np.eye(held_out.shape[1])
    blends = np.mean(list(combinations_with_replacement(identity, BLEND_PARTS)), axis=1)

    def loss_by_group(blend: np.ndarray) -> np.ndarray:
        return np.bincount(groups, np.abs(errors - held_out @ blend))

    losses = np.column_stack([loss_by_group(blend) for blend in blends])
    counts = rng.exponential(size=(N_RESAMPLES, len(losses)))  # the Bayesian bootstrap
    blend = blends[np.argmin(counts @ losses, axis=1)].mean(axis=0)
    gain = loss_by_group(identity[0]) - loss_by_group(blend)
    standard_error = gain.std(ddof=1) / np.sqrt(len(gain))
    return blend if gain.mean() > MIN_GAIN_STANDARD_ERRORS * standard_error else identity[0]


def needed_stretch(residuals: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The factor on `reach` (below and above the prediction) that just covers each residual."""
    return np.maximum(-residuals / reach[:, 0], residuals / reach[:, 1])


def conformal_stretch(needed: np.ndarray, groups: np.ndarray, coverage: float) -> float:
    """The factor that covers a share `coverage` of the rows of a new group.

    Groups weigh equally, and the level allows for the new group being the worst so far.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    level = min(1.0, coverage * (1 + 1 / len(sizes)))
    return float(np.quantile(needed, level, weights=1 / sizes[codes], method="inverted_cdf"))
