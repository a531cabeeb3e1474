"""Blockages with soft edges, which from afar pass for a dash to one side and back.

Such a dash rests on one anchor alone. A real one shows without it too.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.smoother import Fit, refine
from uwbkit.logtrack.steps import NOTABLE_M
from uwbkit.metrics import interpolate

_MOST_ANCHORS = 6  # more of them outvote a blocked link
_DASH = 2.0  # times the speed that the tag keeps under nine tenths of the time
_CALMED = 0.6  # of the speed in the dashes
_LONGEST_S = 40.0  # between a dash and the dash back
_ROUNDS = 10  # over which a speed is taken


def find_false_dash(log: Ranges, fit: Fit) -> np.ndarray:
    """What each range (n,) has gained, if leaving one anchor out does away with a dash."""
    excess_m, heard = np.zeros(len(log)), [rows for rows in log.by_anchor if len(rows)]
    is_short = len(log) < 10 * _ROUNDS * log.round_length
    if is_short or not log.is_afar or not log.site.n_axes < len(heard) <= _MOST_ANCHORS:
        return excess_m
    speed_m_s = _speeds_m_s(log, fit.position_m)
    is_dash = speed_m_s > _DASH * np.quantile(speed_m_s, 0.9)
    if not is_dash.any():
        return excess_m
    fit = replace(fit, position_m=_bridged_m(log, fit.position_m, is_dash))
    tracks_m = [_track_without(log, fit, rows) for rows in heard]
    paces_m_s = [_speeds_m_s(log, track_m)[is_dash].mean() for track_m in tracks_m]
    if min(paces_m_s) < _CALMED * speed_m_s[is_dash].mean():
        rows, track_m = heard[np.argmin(paces_m_s)], tracks_m[np.argmin(paces_m_s)]
        long_m = log.range_m[rows] - log.site.sight(track_m[rows], log.anchor[rows])[0]
        long_m = ndimage.median_filter(long_m - np.median(long_m), _ROUNDS + 1, mode="mirror")
        is_start = is_dash[rows] & (long_m > NOTABLE_M)
        excess_m[rows] = long_m * ndimage.binary_propagation(is_start, mask=long_m > NOTABLE_M / 4)
    return excess_m


def _speeds_m_s(log: Ranges, position_m: np.ndarray) -> np.ndarray:
    rows = np.arange(len(log)) + _ROUNDS * log.round_length // 2 * np.array([[-1], [1]])
    before, after = rows.clip(0, len(log) - 1)
    lapse_s = np.maximum(log.time_s[after] - log.time_s[before], log.round_s)
    return np.linalg.norm(position_m[after] - position_m[before], axis=1) / lapse_s


def _bridged_m(log: Ranges, position_m: np.ndarray, is_dash: np.ndarray) -> np.ndarray:
    """The track with a straight line from each dash to the next, since it may be mirrored there."""
    dash_s = np.r_[-np.inf, log.time_s[is_dash], np.inf]
    is_kept = np.diff(dash_s)[np.searchsorted(dash_s, log.time_s) - 1] > _LONGEST_S
    is_kept[[0, -1]] = True
    return interpolate(log.time_s, log.time_s[is_kept], position_m[is_kept])


def _track_without(log: Ranges, fit: Fit, rows: np.ndarray) -> np.ndarray:
    """The position (n, D) at each range, by the other anchors alone."""
    kept = np.delete(np.arange(len(log)), rows)
    others = log.select(kept)
    names = "position_m", "residual_m", "surprise", "weight", "process_noise", "is_wild"
    start = replace(fit, **{n: getattr(fit, n)[kept] for n in names})
    return interpolate(log.time_s, others.time_s, refine(others, start, 6).position_m)
