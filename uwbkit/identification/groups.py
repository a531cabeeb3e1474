"""Which rows belong to one link: the user's `groups`, or clusters that stand in for them.

Rows of one link are near copies and say little about the next link, so they are held out together.
"""

import zlib

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from uwbkit.identification.base import feature_scale
from uwbkit.identification.moments import Moments

MAX_FOLDS = 20  # further links join these, so memory and time do not grow with them
_ROWS_INSPECTED, _MIN_ROWS_A_LINK = 400, 5
_MAX_EVIDENT_LINKS = 10  # with more, Chebyshev's bound has slack enough
_CLEAR_SILHOUETTE = 0.5
_MAX_LINK_SHARE = 0.85  # a larger cluster is the bulk of the rows, beside a few strays


def checked_groups(groups: ArrayLike, n_rows: int) -> np.ndarray:
    """One name for each row."""
    names = np.asarray(groups, dtype=object)
    if names.shape != (n_rows,) or pd.isna(names).any():
        raise ValueError(f"groups needs one name for each of the {n_rows} rows")
    return names


def deal_folds(names: np.ndarray, folds: list[str]) -> tuple[list[str], np.ndarray]:
    """The folds, each named after its first link and perhaps more than before, and each row's."""
    codes, links = pd.factorize(names.astype(str))
    folds = list(dict.fromkeys([*folds, *map(str, links)]))[:MAX_FOLDS]
    own = {link: fold for fold, link in enumerate(folds)}
    fold_of_link = [own.get(link, zlib.crc32(link.encode()) % MAX_FOLDS) for link in links]
    return folds, np.array(fold_of_link, dtype=int)[codes]


def clustered_links(rows: np.ndarray, *, always: bool) -> np.ndarray | None:
    """A stand-in for each row's link: its cluster, if the rows fall into a few distinct ones.

    If they do not, the answer is None, or with `always` the finest cut, into ten clusters.
    Near copies then still stay together, so a held-out cluster is about as new as a new link.
    """
    points = rows / feature_scale(rows)
    some = points[:: -(-len(points) // _ROWS_INSPECTED)]
    counts = range(2, min(_MAX_EVIDENT_LINKS, len(some) // _MIN_ROWS_A_LINK) + 1)
    if not counts:
        return None
    tree, apart = hierarchy.ward(some), cdist(some, some)

    def clarity(labels: np.ndarray) -> float:
        if np.bincount(labels).max() > _MAX_LINK_SHARE * len(some):
            return 0.0
        return silhouette_score(apart, labels, metric="precomputed")

    labels = max((hierarchy.fcluster(tree, count, "maxclust") for count in counts), key=clarity)
    if clarity(labels) < _CLEAR_SILHOUETTE:
        if not always:
            return None
        labels = hierarchy.fcluster(tree, counts[-1], "maxclust")
    return cdist(points, pd.DataFrame(some).groupby(labels).mean()).argmin(axis=1)


def nearest_links(rows: np.ndarray, links: dict[str, Moments]) -> np.ndarray:
    """For each row, the name of the link whose mean is closest."""
    means = np.array([link.mean for link in links.values()])
    scale = feature_scale(means)
    return np.array(list(links))[cdist(rows / scale, means / scale).argmin(axis=1)]
