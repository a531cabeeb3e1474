"""Errors of ranges and positions, and estimates with 95% intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE = 0.95
ELLIPSE_95 = math.sqrt(-2 * math.log(1 - CONFIDENCE))  # its half-axes, in standard deviations
N_RESAMPLES = 999
_VALUES_PER_BATCH = 2_000_000  # bounds the bootstrap's memory, whatever the sample size


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def rmse(error: ArrayLike, axis: int = -1) -> np.ndarray:
    """Root mean square of the errors."""
    return np.sqrt(np.mean(np.square(np.asarray(error)), axis=axis))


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


def mean_estimate(samples: ArrayLike) -> Estimate:
    """Mean of independent samples with Student's interval, which one sample leaves NaN."""
    values = np.asarray(samples, dtype=float)
    mean = float(values.mean())
    if values.size < 2:
        return Estimate(mean, np.nan, np.nan)
    half_width = float(stats.t.ppf((1 + CONFIDENCE) / 2, values.size - 1) * stats.sem(values))
    return Estimate(mean, mean - half_width, mean + half_width)


def share_estimate(hits: ArrayLike) -> Estimate:
    """Share of true values among independent trials, with Wilson's interval."""
    flags = np.asarray(hits, dtype=bool)
    interval = stats.binomtest(int(flags.sum()), flags.size).proportion_ci(CONFIDENCE, "wilson")
    return Estimate(float(flags.mean()), float(interval.low), float(interval.high))


def bootstrap_estimate(statistic: Callable[..., np.ndarray], *samples: ArrayLike) -> Estimate:
    """``statistic(*samples, axis=-1)`` with a percentile bootstrap interval.

    Several samples are paired: position i of each belongs to the same trial. The resampling has
    its own fixed seed, so the same data always give the same interval.
    """
    arrays = [np.asarray(sample, dtype=float) for sample in samples]
    value = float(statistic(*arrays, axis=-1))
    if arrays[0].size < 2:
        return Estimate(value, np.nan, np.nan)
    interval = stats.bootstrap(
        arrays,
        statistic,
        paired=True,
        vectorized=True,
        n_resamples=N_RESAMPLES,
        batch=max(1, _VALUES_PER_BATCH // arrays[0].size),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))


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
