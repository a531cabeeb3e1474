"""What each estimator hands to the report."""

from dataclasses import dataclass

import numpy as np

from uwbkit.logtrack.calibration import Calibration


@dataclass(frozen=True)
class Solution:
    """A track, and how the ranges fitted it.

    `time_s` (T,) is distinct and ascending, `position_m` and `velocity_m_s` are (T, D), and
    `covariance_m2` (T, D, D) includes bias. `residual_m` and `rejected` have one entry for each
    usable range; the residual is NaN before the first fix. `noise_m` is (A,). `restarts_s` holds
    the times at which a causal filter lost the tag and found it again.
    """

    method: str
    time_s: np.ndarray
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    residual_m: np.ndarray
    rejected: np.ndarray
    noise_m: np.ndarray
    process_noise: float
    calibration: Calibration
    restarts_s: tuple[float, ...] = ()


def last_of_each_time(time_s: np.ndarray) -> np.ndarray:
    """The last row of each run of equal times."""
    return np.flatnonzero(np.r_[np.diff(time_s) > 0, True])
