"""Errors of ranges, positions and tracks, and estimates with 95% intervals."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
import scipy  # which loads scipy.stats, a slow import, only when it is used
from numpy.typing import ArrayLike

CONFIDENCE = 0.95
ELLIPSE_95 = math.sqrt(-2 * math.log(1 - CONFIDENCE))  # its half-axes, in standard deviations
N_RESAMPLES = 999
_TAIL = (1 - CONFIDENCE) / 2  # the probability on each side of an interval
SPREAD_COLUMNS = ["sd_x_m", "sd_y_m", "corr_xy"]  # a track's horizontal uncertainty
REACH_S = 0.3  # a row answers for times this near it, so one row a round of the anchors will do
_LEAST_PENALTY_M = 1.0  # for a tag that hardly moves
_HOLE_STEPS, _HOLE_S = 10, 1.0  # the truth is not interpolated across a hole longer than both
_VALUES_PER_BATCH = 50_000  # of the bootstrap: so many stay in the processor's cache


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def rmse(error: ArrayLike, axis: int = -1) -> np.ndarray:
    """Root mean square of the errors."""
    return np.sqrt(np.mean(np.square(np.asarray(error)), axis=axis))


def rmse_ratio(numerator: ArrayLike, denominator: ArrayLike, axis: int = -1) -> np.ndarray:
    """The RMSE of one set of errors over that of another."""
    return rmse(numerator, axis) / rmse(denominator, axis)


def median_absolute(error: ArrayLike, axis: int = -1) -> np.ndarray:
    """Median size of the errors."""
    return np.median(np.abs(error), axis=axis)


def p90_absolute(error: ArrayLike, axis: int = -1) -> np.ndarray:
    """The size that 90% of the errors stay under."""
    return np.quantile(np.abs(error), 0.9, axis=axis)


def distance_m(position_m: ArrayLike, true_m: ArrayLike) -> np.ndarray:
    """How far each position (..., n_axes) lies from the true one."""
    return np.linalg.norm(np.subtract(position_m, true_m), axis=-1)


def inside_ellipse(miss_m: np.ndarray, covariance_m2: np.ndarray) -> np.ndarray:
    """Whether each miss (n, 2) lies in the 95% ellipse of its covariance (n, 2, 2)."""
    (xx, xy), (_, yy) = np.moveaxis(covariance_m2, 0, -1)
    x, y = miss_m.T
    return yy * x**2 - 2 * xy * x * y + xx * y**2 < ELLIPSE_95**2 * (xx * yy - xy**2)


def interpolate(time_s: ArrayLike, known_s: ArrayLike, values: ArrayLike) -> np.ndarray:
    """Rows (n_known, n_columns) at other times: straight lines between, and level beyond."""
    at, known = np.asarray(time_s), np.asarray(known_s)
    return np.column_stack([np.interp(at, known, column) for column in np.asarray(values).T])


def ellipses(track: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The long and short half-axes (m) and the angle (rad) of each row's 95% ellipse."""
    sd_x, sd_y, correlation = track[SPREAD_COLUMNS].to_numpy().T
    mean, half_gap, cross = (
        (sd_x**2 + sd_y**2) / 2,
        (sd_x**2 - sd_y**2) / 2,
        correlation * sd_x * sd_y,
    )
    radius = np.hypot(half_gap, cross)
    long_m, short_m = (ELLIPSE_95 * np.sqrt(np.maximum(mean + s * radius, 0)) for s in (1, -1))
    return long_m, short_m, np.arctan2(cross, half_gap) / 2


def resample_track(track: pd.DataFrame, at_s: ArrayLike) -> pd.DataFrame:
    """The track at these times, interpolated, with NaN where it has no answer.

    It has none if its nearest row holds NaN, or is farther off than both `REACH_S` and the usual
    step of `at_s`.
    """
    time_s = np.unique(np.asarray(at_s, dtype=float))
    names = ["x_m", "y_m", *(name for name in ("z_m", *SPREAD_COLUMNS) if name in track)]
    rows = track[["time_s", *names]].to_numpy(float, na_value=np.nan)[::-1]  # the last row counts
    rows = np.where(np.isfinite(rows), rows, np.nan)[np.isfinite(rows[:, 0])]
    known_s, last = np.unique(rows[:, 0], return_index=True)
    values, resampled = rows[last, 1:], np.full((len(time_s), len(names)), np.nan)
    placed = ~np.isnan(values[:, :2]).any(axis=1)
    if placed.any():
        reach_s = max(REACH_S, np.median(np.diff(time_s)) if len(time_s) > 1 else 0)
        nearest = pd.Index(known_s).get_indexer(pd.Index(time_s), "nearest", tolerance=reach_s)
        answered = (nearest >= 0) & placed[nearest]
        resampled[answered] = interpolate(time_s[answered], known_s[placed], values[placed])
    return pd.DataFrame(np.column_stack([resampled, time_s]), columns=[*names, "time_s"])


class TrueTrack:
    """Where the tag really was: times (n,) and positions (n, 2) or (n, 3), in any order."""

    def __init__(self, time_s: np.ndarray, position_m: np.ndarray) -> None:
        usable = np.isfinite(time_s) & np.isfinite(position_m).all(axis=1)
        if not usable.any():
            raise ValueError("the truth has no row with a time and a position: check the file")
        self.time_s, first = np.unique(time_s[usable], return_index=True)
        self.position_m = position_m[usable][first]
        step_s = np.diff(self.time_s, append=np.inf)
        usual_step_s = np.median(step_s[:-1]) if len(first) > 1 else 0
        self._is_bridged = step_s <= max(_HOLE_STEPS * usual_step_s, _HOLE_S)

    def covers(self, time_s: np.ndarray) -> np.ndarray:
        """Whether the truth is known at each time: neither beyond its ends nor in a hole."""
        before = np.searchsorted(self.time_s, time_s, side="right") - 1
        return (before >= 0) & (self._is_bridged[before] | (self.time_s[before] == time_s))

    def at(self, time_s: np.ndarray) -> np.ndarray:
        """The true positions at these times."""
        return interpolate(time_s, self.time_s, self.position_m)

    def errors(self, track: pd.DataFrame, time_s: np.ndarray) -> pd.DataFrame:
        """``error_m, missing, vertical_m, half_axis_m, inside`` for each row that the truth covers.

        `time_s` is each row's time on the truth's clock. A row without a position is `missing`,
        and its error is the diagonal of the true track's bounding box.
        """
        rows = self.covers(time_s)
        track, axes = track[rows], ["x_m", "y_m", "z_m"][: self.position_m.shape[1]]
        off_m = track[axes].to_numpy() - self.at(time_s[rows])
        error_m = np.linalg.norm(off_m[:, :2], axis=1)
        missing = np.isnan(error_m)
        error_m[missing] = max(np.hypot(*np.ptp(self.position_m[:, :2], axis=0)), _LEAST_PENALTY_M)
        errors = pd.DataFrame({"error_m": error_m, "missing": missing}, track.index)
        errors["vertical_m"] = off_m[:, 2] if off_m.shape[1] == 3 else np.nan
        errors["half_axis_m"] = errors["inside"] = np.nan
        if set(SPREAD_COLUMNS) <= set(track):
            sd_x, sd_y, correlation = track[SPREAD_COLUMNS].to_numpy().T
            cross = correlation * sd_x * sd_y
            covariance_m2 = np.transpose([[sd_x**2, cross], [cross, sd_y**2]])
            errors["half_axis_m"] = ellipses(track)[0]
            errors["inside"] = inside_ellipse(off_m[:, :2], covariance_m2)
        return errors


def mean_estimate(samples: ArrayLike) -> Estimate:
    """Mean of independent samples with Student's interval, which one sample leaves NaN."""
    values = np.asarray(samples, dtype=float)
    mean = float(values.mean())
    if values.size < 2:
        return Estimate(mean, np.nan, np.nan)
    standard_error = values.std(ddof=1) / math.sqrt(values.size)
    half_width = float(scipy.special.stdtrit(values.size - 1, 1 - _TAIL) * standard_error)
    return Estimate(mean, mean - half_width, mean + half_width)


def share_estimate(hits: ArrayLike) -> Estimate:
    """Share of true values among independent trials, with Wilson's interval."""
    flags = np.asarray(hits, dtype=bool)
    interval = scipy.stats.binomtest(int(flags.sum()), flags.size).proportion_ci(
        CONFIDENCE, "wilson"
    )
    return Estimate(float(flags.mean()), float(interval.low), float(interval.high))


def bootstrap_estimate(statistic: Callable[..., np.ndarray], *samples: ArrayLike) -> Estimate:
    """``statistic(*samples, axis=-1)`` with a percentile bootstrap interval.

    Several samples are paired: position i of each belongs to the same trial. The resampling has
    its own fixed seed, so the same data always give the same interval.
    """
    arrays = [np.asarray(sample, dtype=float) for sample in samples]
    if any(array.shape != (arrays[0].size,) for array in arrays):
        raise ValueError("give flat samples of one length: position i of each is the same trial")
    value = float(statistic(*arrays, axis=-1))
    if arrays[0].size < 2:
        return Estimate(value, np.nan, np.nan)
    # As `scipy.stats.bootstrap`, whose checks take longer than resampling a hundred trials does.
    resampled = [
        statistic(*(array.take(rows) for array in arrays), axis=-1)
        for rows in _resampled_rows(arrays[0].size)
    ]
    low, high = np.quantile(np.concatenate(resampled), [_TAIL, 1 - _TAIL])
    return Estimate(value, float(low), float(high))


def _resampled_rows(n_rows: int) -> Iterator[np.ndarray]:
    """Batches of shape (n_resamples, n_rows), drawn with replacement."""
    rng, batch = np.random.default_rng(0), max(1, _VALUES_PER_BATCH // n_rows)
    for start in range(0, N_RESAMPLES, batch):
        yield rng.integers(n_rows, size=(min(batch, N_RESAMPLES - start), n_rows))


def summarise(
    trials: pd.DataFrame,
    by: Sequence[str],
    value: str,
    estimate: Callable[[np.ndarray], Estimate] = mean_estimate,
) -> pd.DataFrame:
    """For each group, an estimate of the column `value`, with its interval ``low`` to ``high``."""
    groups = trials.groupby(list(by), sort=False)[value]
    rows = [(*key, *astuple(estimate(values.to_numpy()))) for key, values in groups]
    return pd.DataFrame(rows, columns=[*by, value, "low", "high"])
