"""What held-out groups say about the learners: how far to trust each, and how wide to be."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import stats
from sklearn.cluster import KMeans

N_STAND_IN_GROUPS = 15  # many more would cut single links into pieces
ERROR_WEIGHT = 0.5  # the error's spread in the clustering, against that of all features together
BLEND_PARTS = 4  # candidate blends are made of quarters; their average is finer
N_RESAMPLES = 200
MIN_GAIN_STANDARD_ERRORS = 0.5  # low, so that a small true gain is kept
MIN_GAIN_SHARE = 0.02  # of the median error: less is not worth a model, however certain


def stand_in_groups(features: np.ndarray, errors: np.ndarray, seed: int) -> np.ndarray:
    """Groups for rows that came without any: clusters, which keep near copies together.

    The rows of one link share their error even where their features scatter, so the error's rank
    joins the clustering. That makes held-out clusters harder to predict than new links are, and
    mistakes fall on the side of the constant.
    """
    rank = (stats.rankdata(errors) / len(errors)) * np.sqrt(12)  # unit variance
    points = np.column_stack([features, ERROR_WEIGHT * np.sqrt(features.shape[1]) * rank])
    n_clusters = min(N_STAND_IN_GROUPS, len(np.unique(points, axis=0)))
    return KMeans(n_clusters, n_init=1, random_state=seed).fit_predict(points)


def choose_blend(
    held_out: np.ndarray, errors: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Weights of the columns of `held_out`, the first being the constant, and blended predictions.

    Each resampling of the groups votes for the blend with the least absolute error, and the votes
    are averaged, so weak evidence gives a blend near the constant. A group's own prediction
    uses only the votes that it had no part in. If those predictions gain little, against their
    standard error or the errors themselves, the blend is the constant alone.
    """
    identity = np.eye(held_out.shape[1])
    blends = np.mean(list(combinations_with_replacement(identity, BLEND_PARTS)), axis=1)

    def loss_by_group(predicted: np.ndarray) -> np.ndarray:
        return np.bincount(groups, np.abs(errors - predicted))

    losses = np.column_stack([loss_by_group(held_out @ blend) for blend in blends])
    n_groups = len(losses)
    counts = rng.multinomial(n_groups, np.full(n_groups, 1 / n_groups), N_RESAMPLES)
    votes = blends[np.argmin(counts @ losses, axis=1)]
    absent = counts.T == 0
    predicted = np.vecdot(held_out, (absent @ votes / absent.sum(axis=1, keepdims=True))[groups])
    gain = loss_by_group(held_out[:, 0]) - loss_by_group(predicted)
    negligible = MIN_GAIN_SHARE * np.median(np.abs(errors - held_out[:, 0])) * len(errors)
    if gain.mean() > MIN_GAIN_STANDARD_ERRORS * stats.sem(gain) and gain.sum() > negligible:
        return votes.mean(axis=0), predicted
    return identity[0], held_out[:, 0]


def needed_stretch(residuals: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The factor on `reach` (below and above the prediction) that just covers each residual."""
    return np.maximum(-residuals / reach[:, 0], residuals / reach[:, 1])


def conformal_stretch(needed: np.ndarray, groups: np.ndarray, coverage: float) -> float:
    """The factor that covers a share `coverage` of the rows of a new group.

    Groups weigh equally. Conformal prediction raises the level by one part in the number of
    groups. That is due in full where a group's rows are covered all together or not at all, and
    hardly at all where they are independent, so it is scaled by their correlation.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)

    def quantile(level: float) -> float:
        return float(np.quantile(needed, level, weights=1 / sizes[codes], method="inverted_cdf"))

    covered = np.bincount(codes, needed <= quantile(coverage)) / sizes
    correlation = min(1.0, covered.var(ddof=1) / (coverage * (1 - coverage)))
    return quantile(min(1.0, coverage * (1 + correlation / len(sizes))))


def interval_score(residuals: np.ndarray, reach: np.ndarray, coverage: float) -> float:
    """Mean width plus a charge for misses. True quantiles give the least (Winkler's score)."""
    misses = np.maximum(np.column_stack([-residuals, residuals]) - reach, 0)
    return float(np.mean(reach + 2 / (1 - coverage) * misses))
