"""Reading a user's odometry, and refusing it if its sign, its units or its clock are wrong.

The heading is not known yet, so the odometry is compared with the log's own fixes through a
signature that no rotation changes. With u and v the moves before and after a time, as complex
numbers, it is conj(u) v / sqrt(|u| |v|). Its size is the distance moved, and its angle the turn.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # which loads scipy.signal, a slow import, only when it is used

from uwbkit.io.schema import ODOMETRY, TIME
from uwbkit.logtrack.inputs.clock import Clock, as_stamps, stretches
from uwbkit.logtrack.inputs.odometry import Odometry
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.tables import columns_of, numbers
from uwbkit.logtrack.solve.fixes import rough_track, windows

LONGEST_DELAY_S = 2.0  # a larger one between the odometry and the ranges is another clock
_N_TICKS = 16  # of the signature's grid, in one of its moves
_MOST_TICKS, _MOST_RANGES = 100_000, 10_000
_FASTEST_RAD_S = 12.0  # no robot keeps up two turns a second
_LEAST_MOVES = 8  # for a comparison to mean anything
# Another reading wins if it leaves this share of the misfit, and explains at least this share.
_BETTER, _EXPLAINED = 0.7, 0.5
WRONG_SIGN = (
    "turn rate seems to have the wrong sign: it must be positive anticlockwise, seen from above"
)
_DEGREES = "turn rate seems to be in degrees: give radians a second"
_READINGS = {
    1.0: "",
    -1.0: WRONG_SIGN,
    np.pi / 180: _DEGREES,
    -np.pi / 180: f"{_DEGREES}. Also, its {WRONG_SIGN}",
}


class _Match(NamedTuple):
    """At the best delay: the share of the fixes' signature left unexplained, and the gain."""

    misfit: float
    delay_s: float
    gain: float


def read_wheels(table: pd.DataFrame, clock: Clock) -> tuple[Odometry, pd.Series]:
    """The whole rows of a table on the log's clock, and their stamps indexed by that time."""
    table = columns_of(table, "odometry", ODOMETRY)
    stamps = as_stamps(table[TIME], "odometry")
    rows = np.array([clock.seconds(stamps), *(numbers(table[x], "odometry") for x in ODOMETRY[1:])])
    kept = np.flatnonzero(np.isfinite(rows).all(axis=0))
    if len(kept) < 2:
        raise ValueError("the odometry needs rows that have a time, a speed and a turn rate")
    if stretches(rows[0, kept], 0 * kept).any():
        raise ValueError("the odometry's clock restarts: track each part by itself")
    kept = kept[np.unique(rows[0, kept], return_index=True)[1]]
    return Odometry(*rows[:, kept]), stamps.iloc[kept].set_axis(rows[0, kept])


def check_odometry(ranges: Ranges, odometry: Odometry) -> float | None:
    """Refuse odometry that another reading fits much better. Returns a rough delay to add to it.

    That is None if the fixes are too few or too poor to compare with.
    """
    (first_s, last_s), (start_s, end_s) = odometry.time_s[[0, -1]], ranges.time_s[[0, -1]]
    is_slow = odometry.step_s > 5 or (
        odometry.step_s > 0.9 and last_s - first_s > 100 * (end_s - start_s)
    )
    if last_s < start_s or first_s > end_s or is_slow:
        raise ValueError(
            f"the odometry seems to be on another clock: it begins {first_s - start_s:+.6g} s from "
            f"the log, with a row every {odometry.step_s:.3g} s. Put both on one clock, in one unit"
        )
    moves_m = odometry.speed_m_s.clip(-10, 10) * odometry.step_s
    if moves_m.sum() < -max(0.9 * np.abs(moves_m).sum(), 2):
        raise ValueError("the odometry's speed seems to have the wrong sign: forwards is positive")
    if np.quantile(np.abs(odometry.turn_rad_s), 0.9) > _FASTEST_RAD_S:
        raise ValueError(f"the odometry's {_DEGREES}")
    ranges = ranges.select(slice(np.searchsorted(ranges.time_s, first_s), None))
    if len(ranges) < _LEAST_MOVES * ranges.site.n_needed or not len(windows(ranges)):
        return None
    matches = _matches(ranges.thinned(3, 0.5).select(slice(_MOST_RANGES)), odometry)
    given, (problem, best) = matches[""], min(matches.items(), key=lambda each: each[1].misfit)
    if best.misfit > 1 - _EXPLAINED:
        return None
    if best.misfit < _BETTER * given.misfit:
        raise ValueError(f"the odometry{problem}")
    if not 0.4 < given.gain < 2.5:
        raise ValueError(
            f"the odometry's speeds are about {1 / given.gain:.3g} times the tag's: give m/s"
        )
    return given.delay_s


def _matches(ranges: Ranges, odometry: Odometry) -> dict[str, _Match]:
    """How well each reading of the odometry fits, by what would be wrong if it were the best."""
    chain = rough_track(ranges)
    lapse_s = np.diff(chain.time_s, prepend=-np.inf, append=np.inf)
    # A move should be long beside a fix's error, and span two fixes.
    pace_m_s = max(float(np.quantile(np.abs(odometry.speed_m_s), 0.75)), 0.05)
    tick_s = max(0.5 / pace_m_s, 1.5, min(2 * np.median(lapse_s), 10)) / _N_TICKS
    fix_s, wheel_s = (
        each[0] + tick_s * np.arange(min((each[-1] - each[0]) / tick_s + 1, _MOST_TICKS))
        for each in (chain.time_s, odometry.time_s)
    )
    is_gap = lapse_s[np.searchsorted(chain.time_s, fix_s)] > _N_TICKS * tick_s
    fix_m = np.interp(fix_s, chain.time_s, chain.position_m[:, :2] @ [1, 1j])
    of_fixes, has_fixes = _signature(fix_m, np.where(is_gap, np.nan, is_gap.cumsum()))
    delay_s = fix_s[0] - wheel_s[0] + tick_s * np.arange(1 - len(wheel_s), len(fix_s))
    found = {}
    for factor, problem in _READINGS.items():
        poses = replace(odometry, turn_rad_s=factor * odometry.turn_rad_s).at(wheel_s)
        of_wheels, has_wheels = _signature(poses.position_m, poses.stretch)
        pairs = (
            (of_fixes, of_wheels),
            (abs(of_fixes) ** 2, has_wheels),
            (has_fixes, abs(of_wheels) ** 2),
            (has_fixes, has_wheels),
        )
        # For every delay at once: the sums of a least-squares fit of one signature to the other.
        product_m2, fixes_m2, wheels_m2, count = (
            scipy.signal.correlate(*each, method="fft").real.clip(1e-6) for each in pairs
        )
        misfit = np.where(
            count > _LEAST_MOVES * _N_TICKS, 1 - product_m2**2 / (fixes_m2 * wheels_m2), 1
        )
        misfit[np.minimum(fixes_m2, wheels_m2) < 1e-3 * count] = 1  # nothing moves
        near = np.where(np.abs(delay_s) <= LONGEST_DELAY_S, misfit, 1)
        k = near.argmin()
        found[f"'s {problem}" if problem else ""] = _Match(
            near[k], delay_s[k] * (near[k] < 1), product_m2[k] / wheels_m2[k]
        )
        if not problem:
            k = np.where(count > count.max() / 2, misfit, 1).argmin()
            advice = f" seems to be on another clock: add about {delay_s[k]:.1f} s to its times"
            found[advice] = _Match(misfit[k], delay_s[k], 1.0)
    return found


def _signature(position_m: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signature at each tick, and 1 where it is known: where its two moves cross no gap."""
    position_m, stretch = (
        np.pad(x, _N_TICKS, constant_values=np.nan) for x in (position_m, stretch)
    )
    move_m = position_m[_N_TICKS:] - position_m[:-_N_TICKS]
    product_m2 = move_m[:-_N_TICKS].conj() * move_m[_N_TICKS:]
    is_known = stretch[: -2 * _N_TICKS] == stretch[2 * _N_TICKS :]
    product_m2[~is_known] = 0
    return product_m2 / np.sqrt(np.abs(product_m2) + 1e-9), 1.0 * is_known
