"""Ranges pooled by anchor and place: the evidence that calibration works on.

Part of a range's error (antenna pattern, multipath) is the same each time the tag returns to a
place, so a thousand ranges taken there say little more than ten. Pooling counts them so.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from uwbkit.logtrack.loss import robust_sd
from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges

_CELL_SHARE = 0.25  # of the usual range: the bearing to an anchor changes by about 15 degrees
_MAX_CELLS = 400  # beyond this, cells grow: more of them would add time and no knowledge


class Pools(NamedTuple):
    """Each pool is one typical range, from one tag in one cell of the floor to one anchor.

    `place_m` (G, D) is about where the tag was. In a survey the length `known_m` is given instead;
    elsewhere that is NaN. `variance_m2` is what noise leaves in `range_m`, and `nlos` the mean
    probability of a blocked link. All but one are (G,).
    """

    cell: np.ndarray
    anchor: np.ndarray
    tag: np.ndarray
    place_m: np.ndarray
    known_m: np.ndarray
    range_m: np.ndarray
    variance_m2: np.ndarray
    nlos: np.ndarray


def joined(parts: Sequence[Pools]) -> Pools:
    """All the pools, with their cells kept apart."""
    before = np.cumsum([0] + [part.cell.max() + 1 for part in parts])
    apart = [part._replace(cell=part.cell + n) for part, n in zip(parts, before, strict=False)]
    return Pools(*map(np.concatenate, zip(*apart, strict=True)))


def cell_size_m(ranges: Ranges) -> float:
    """How far the tag must go to meet another local bias."""
    return min(_CELL_SHARE * ranges.typical_m, ranges.site.span_m)  # or one swallows the anchors


def pool_log(
    ranges: Ranges,
    position_m: np.ndarray,
    noise_m: np.ndarray,
    cells_m: np.ndarray | None = None,
    shift: float = 0.0,
) -> Pools:
    """Pool ranges about a track (n, D), given each anchor's noise (A,).

    The cells follow the track `cells_m` if it is given, so that rivals can be judged alike.
    Their grid is moved by `shift` of a cell.
    """
    site = ranges.site
    away_m = (position_m if cells_m is None else cells_m) - site.centre_m
    size_m = cell_size_m(ranges)
    while True:
        index = np.clip(np.floor(away_m / size_m + shift), -500, 499).astype(np.int64)
        cell, found = pd.factorize(index @ 1000 ** np.arange(site.n_axes))
        if len(found) <= _MAX_CELLS:
            break
        size_m *= 1.5
    pool, key = pd.factorize(cell * len(site.names) + ranges.anchor)
    cell, anchor = np.divmod(key, len(site.names))
    count = np.bincount(pool)
    place_m = np.column_stack([np.bincount(pool, axis) / count for axis in position_m.T])
    error_m = _medians(ranges.range_m - site.sight(position_m, ranges.anchor)[0], pool)
    return Pools(
        cell=cell,
        anchor=anchor,
        tag=np.full(len(key), ranges.tag),
        place_m=place_m,
        known_m=np.full(len(key), np.nan),
        range_m=site.sight(place_m, anchor)[0] + error_m,
        variance_m2=_median_variance(noise_m[anchor], count),
        nlos=np.bincount(pool, ranges.nlos) / count,
    )


def pool_survey(anchor: np.ndarray, range_m: np.ndarray, true_m: np.ndarray, n_axes: int) -> Pools:
    """Pool ranges of known length by anchor and by length."""
    # A survey has no places, so bands of length stand in. Each cuts across several cells.
    band = np.minimum(true_m // (_CELL_SHARE / 4 * np.median(true_m)), _MAX_CELLS).astype(np.int64)
    pool, key = pd.factorize(anchor * (_MAX_CELLS + 1) + band)
    count = np.bincount(pool)
    known_m, error_m = np.bincount(pool, true_m) / count, _medians(range_m - true_m, pool)
    scatter_m = (range_m - true_m - error_m[pool])[count[pool] > 3]
    noise_m = max(robust_sd(scatter_m), NOISE_FLOOR_M) if scatter_m.size else NOISE_FLOOR_M
    return Pools(
        cell=np.zeros_like(key),
        anchor=key // (_MAX_CELLS + 1),
        tag=np.zeros_like(key),
        place_m=np.zeros((len(key), n_axes)),
        known_m=known_m,
        range_m=known_m + error_m,
        variance_m2=_median_variance(noise_m, count),
        nlos=np.zeros(len(key)),
    )


def _median_variance(noise_m: np.ndarray | float, count: np.ndarray) -> np.ndarray:
    """Exact for one Gaussian value and for many, and close in between."""
    return np.pi / 2 * noise_m**2 / (count + np.pi / 2 - 1)


def _medians(values: np.ndarray, pool: np.ndarray) -> np.ndarray:
    count = np.bincount(pool)
    first, ordered = count.cumsum() - count, np.argsort(values)
    ordered = values[
        ordered[np.argsort(pool[ordered].astype(np.min_scalar_type(len(count))), kind="stable")]
    ]
    return (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) / 2
