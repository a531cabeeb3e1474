"""The learners that `RangeErrorRegressor` blends. Each aims at the median error.

Inputs are standardised features, and errors centred on their median and divided by their typical
size. A fitted learner is a dictionary of arrays, so a saved one does not depend on the internals
of any scikit-learn release.
"""

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel

Arrays = dict[str, np.ndarray]

# An SVR's C times its number of rows: stiff enough for a few dozen links, up to supple enough for
# thousands of independent rows. Validation chooses among them.
KERNEL_FIT_WEIGHTS = (30.0, 300.0, 30_000.0)
N_LANDMARKS = 150  # the cost grows with the square of this
N_REWEIGHTINGS = 8  # each fit starts from the stiffer one before it, so few are needed
QUADRATIC_ZONE = 0.1  # the loss is absolute beyond this share of a typical error

N_TREES = 20  # the blend averages further, so a small forest will do
MIN_LEAF_ROWS = 5
MAX_LEAVES = 600  # about; bounds the size of the model, whatever the number of rows
TARGET_STEPS = 2**10  # to a typical error
LEAF_QUANTILES = (0.05, 0.5, 0.95)


def fit_kernel(features: np.ndarray, errors: np.ndarray, seed: int) -> Arrays:
    """Gaussian-kernel regressions under absolute loss, one for each of `KERNEL_FIT_WEIGHTS`."""
    n_rows, n_features = features.shape
    gamma = 0.5 / n_features  # two typical rows lie sqrt(2 n) apart, so their similarity is 1/e
    basis = Nystroem(gamma=gamma, n_components=min(N_LANDMARKS, n_rows), random_state=seed)
    design = basis.fit_transform(features)
    fitted = np.zeros(n_rows)
    columns = []
    for fit_weight in KERNEL_FIT_WEIGHTS:
        ridge = np.eye(design.shape[1]) * n_rows / fit_weight
        for _ in range(N_REWEIGHTINGS):
            root_weight = np.maximum(np.abs(errors - fitted), QUADRATIC_ZONE) ** -0.5
            weighted = design * root_weight[:, None]
            factor = linalg.cho_factor(weighted.T @ weighted + ridge)
            coefficients = linalg.cho_solve(factor, weighted.T @ (errors * root_weight))
            fitted = design @ coefficients
        columns.append(basis.normalization_.T @ coefficients)
    return {
        "gamma": np.array(gamma),
        "landmarks": basis.components_,
        "coefficients": np.column_stack(columns),
    }


def predict_kernel(kernel: Arrays, features: np.ndarray) -> np.ndarray:
    """Predictions, one column for each of `KERNEL_FIT_WEIGHTS`."""
    similarity = rbf_kernel(features, kernel["landmarks"], gamma=float(kernel["gamma"]))
    return similarity @ kernel["coefficients"]


def fit_forest(features: np.ndarray, errors: np.ndarray, seed: int) -> Arrays:
    """Randomised trees whose leaves hold `LEAF_QUANTILES` of their errors."""
    forest = ExtraTreesRegressor(
        N_TREES, min_samples_leaf=max(MIN_LEAF_ROWS, len(errors) // MAX_LEAVES), random_state=seed
    )
    # Compressed, so that a few errors of metres do not decide every split. Rounded to a binary
    # grid, so that sums are exact and a processor's last digits cannot break ties between splits.
    forest.fit(features, np.round(np.arcsinh(errors) * TARGET_STEPS) / TARGET_STEPS)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    leaves = (forest.apply(features) + roots).ravel()
    by_leaf = pd.Series(np.repeat(errors, N_TREES)).groupby(leaves)
    quantiles = by_leaf.quantile(np.array(LEAF_QUANTILES)).unstack()
    return {
        "roots": roots,
        "children": np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]),
        "feature": np.concatenate([tree.feature for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "quantiles": quantiles.reindex(range(sum(sizes)), fill_value=0.0).to_numpy(),
    }


def predict_forest(forest: Arrays, features: np.ndarray) -> np.ndarray:
    """Low, median and high error of each row, shape (n, 3)."""
    values = features.astype(np.float32)  # as the trees saw them
    nodes = np.tile(forest["roots"], len(values))
    n_trees = len(forest["roots"])
    moving = np.arange(nodes.size)
    while (moving := moving[forest["children"][nodes[moving], 0] >= 0]).size:
        at = nodes[moving]
        goes_right = values[moving // n_trees, forest["feature"][at]] > forest["threshold"][at]
        nodes[moving] = forest["children"][at, goes_right.astype(int)]
    low, median, high = forest["quantiles"][nodes].T.reshape(3, -1, n_trees)
    return np.column_stack([low.mean(axis=1), np.median(median, axis=1), high.mean(axis=1)])
