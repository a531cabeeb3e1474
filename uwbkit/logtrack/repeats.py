"""What an anchor's successive ranges betray: a logger that repeats them, or a second tag."""

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.ranges import Ranges

_FLUKE = 1e-5  # a run of repeats less likely than this is stale
_LEAP_M = 0.3
_LEAPS_JUDGED = 200  # ranges at a time


def find_stale(ranges: Ranges) -> np.ndarray:
    """Whether each range (n,) only repeats its anchor's last, because no new one had come.

    A fresh range repeats with a chance of about the log's resolution over the usual change. So
    the repeats of a still tag, logged coarsely, are honest, and are kept.
    """
    stale = np.zeros(len(ranges), bool)
    changes_m = [np.abs(np.diff(ranges.range_m[rows])) for rows in ranges.by_anchor]
    change_m = np.concatenate(changes_m)
    if change_m.all() or not change_m.any():
        return stale
    tick_m, usual_m = np.quantile(change_m[change_m > 0], [0.02, 0.5], method="lower")
    for rows, change_m in zip(ranges.by_anchor, changes_m, strict=True):
        if change_m.all():
            continue
        is_new = np.r_[True, change_m > 0]
        run, value_m = np.cumsum(is_new) - 1, ranges.range_m[rows[is_new]]
        # The leap that ends a run. One wild range is no leap, so the next must bear it out.
        later_m = np.r_[value_m, value_m[-1] + usual_m, value_m[-1] + usual_m]
        leap_m = np.minimum(np.abs(later_m[1:-1] - value_m), np.abs(later_m[2:] - value_m))
        n_repeats = np.bincount(run) - 1
        chance = np.minimum(tick_m / np.maximum(leap_m, tick_m), 1).round(9)
        is_polled = (n_repeats > 0).mean() > 0.2 + 2 * tick_m / usual_m and len(value_m) > 10
        stale[rows] = ~is_new & (is_polled | (chance**n_repeats < _FLUKE))[run]
    return stale


def is_interleaved(ranges: Ranges) -> bool:
    """Whether for a while most leaps of the ranges are back to where they just were.

    Of the leaps that outliers cause, only half are.
    """
    leaps, returns = np.zeros((2, len(ranges)))
    for rows in ranges.by_anchor:
        range_m = ranges.range_m[rows]
        if len(rows) > 8:
            apart_m = [np.abs(range_m[5:] - range_m[5 - lag : -lag]) for lag in range(1, 6)]
            leap = (apart_m[0] > _LEAP_M) & (apart_m[0] < 2 * ranges.site.span_m)
            back_m = np.min(apart_m[1:], axis=0)
            leaps[rows[5:]], returns[rows[5:]] = (
                leap,
                leap & (back_m > 0) & (5 * back_m < apart_m[0]),
            )
    leaps, returns = ndimage.uniform_filter1d([leaps, returns], _LEAPS_JUDGED, mode="constant")
    return bool(((leaps > 0.35) & (returns > 0.75 * leaps)).any())
