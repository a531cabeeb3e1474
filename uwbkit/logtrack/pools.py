"""Range errors pooled by anchor and place: the evidence that calibration works on.

Part of a range's error (antenna pattern, multipath) is the same each time the tag returns to a
place, so a thousand ranges taken there say little more than ten. Pooling counts them so.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges, robust_sd

POOLED_SD = 3.5  # ranges further out are left out: a spell of them would carry its pool away
_CELL_SHARE = 0.25  # of the usual range: the bearing to an anchor changes by about 15 degrees
_MAX_CELLS = 400  # beyond this, cells grow: more of them would add time and no knowledge


@dataclass(frozen=True)
class Pools:
    """Median range errors, each of one anchor in one cell, and the variance that noise leaves.

    `direction` (G, D) is how the distance moves with the cell's position, and `slope` (G,) how it
    moves with the anchor's height above a tag of known height. Both are zero in a survey, whose
    distances are known. The other arrays are (G,).
    """

    cell: np.ndarray
    anchor: np.ndarray
    time_s: np.ndarray
    distance_m: np.ndarray
    direction: np.ndarray
    slope: np.ndarray
    error_m: np.ndarray
    variance_m2: np.ndarray

    def joined(self, other: Self | None) -> Self:
        """These pools and `other`, whose cells stay apart from these."""
        if other is None:
            return self
        other = replace(other, cell=other.cell + self.cell.max() + 1)
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


def pool_log(
    ranges: Ranges,
    position_m: np.ndarray,
    noise_m: np.ndarray,
    *,
    scale: float = 0.0,
    split_s: tuple[float, ...] = (),
    place_m: np.ndarray | None = None,
) -> Pools:
    """Pool a log's errors about a track (n, D), given each anchor's noise (A,).

    A known `scale` error is taken out while the medians are formed. Visits before and after each
    time in `split_s` stay apart. The cells follow `place_m` if it is given, so that rival tracks
    can be judged on the same pools.
    """
    site = ranges.site
    distance_m, direction = site.sight(position_m, ranges.anchor)
    epoch = np.searchsorted(sorted(split_s), ranges.time_s, side="right")
    away_m = (position_m if place_m is None else place_m) - site.centre_m
    size_m = _CELL_SHARE * ranges.typical_m
    while True:
        index = np.clip(np.floor(away_m / size_m), -500, 499).astype(np.int64)
        cell, found = pd.factorize(index @ 1000 ** np.arange(1, site.n_axes + 1) + epoch)
        if len(found) <= _MAX_CELLS:
            break
        size_m *= 1.5
    pool, key = pd.factorize(cell * len(site.names) + ranges.anchor)
    cell, anchor = np.divmod(key, len(site.names))
    count = np.bincount(pool)
    mean_m = np.bincount(pool, distance_m) / count
    return Pools(
        cell=cell,
        anchor=anchor,
        time_s=np.bincount(pool, ranges.time_s) / count,
        distance_m=mean_m,
        direction=np.column_stack([np.bincount(pool, axis) / count for axis in direction.T]),
        slope=site.rise_m[anchor] / mean_m,
        error_m=_medians(ranges.range_m - (1 + scale) * distance_m, pool) + scale * mean_m,
        variance_m2=_median_variance(noise_m[anchor], count),
    )


def pool_survey(anchor: np.ndarray, range_m: np.ndarray, true_m: np.ndarray, n_axes: int) -> Pools:
    """Pool ranges of known length by anchor and by length."""
    # A survey has no places, so bands of length stand in. Each cuts across several cells.
    band = np.minimum(true_m // (_CELL_SHARE / 4 * np.median(true_m)), _MAX_CELLS).astype(np.int64)
    pool, key = pd.factorize(anchor * (_MAX_CELLS + 1) + band)
    count = np.bincount(pool)
    error_m = _medians(range_m - true_m, pool)
    scatter_m = (range_m - true_m - error_m[pool])[count[pool] > 3]
    noise_m = max(robust_sd(scatter_m), NOISE_FLOOR_M) if scatter_m.size else NOISE_FLOOR_M
    return Pools(
        cell=np.zeros(len(key), np.int64),
        anchor=key // (_MAX_CELLS + 1),
        time_s=np.full(len(key), -np.inf),
        distance_m=np.bincount(pool, true_m) / count,
        direction=np.zeros((len(key), n_axes)),
        slope=np.zeros(len(key)),
        error_m=error_m,
        variance_m2=_median_variance(noise_m, count),
    )


def _median_variance(noise_m: np.ndarray | float, count: np.ndarray) -> np.ndarray:
    """Exact for one Gaussian value and for many, and close in between."""
    return np.pi / 2 * noise_m**2 / (count + np.pi / 2 - 1)


def _medians(values: np.ndarray, pool: np.ndarray) -> np.ndarray:
    groups = pd.Categorical.from_codes(pool, pd.RangeIndex(pool.max() + 1), validate=False)
    return pd.Series(values).groupby(groups, observed=False).median().to_numpy()
