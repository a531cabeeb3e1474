"""The result that the smoother, the online filter and the particle filter all return."""

from dataclasses import dataclass, field, replace

import numpy as np

from uwbkit.logtrack.solve.steps import Step
from uwbkit.metrics import interpolate


@dataclass(frozen=True)
class Solution:
    """The track of one piece of a log, and how its ranges fitted.

    `time_s` (T,) is distinct and ascending, `position_m` and `velocity_m_s` are (T, D), and
    `covariance_m2` (T, D, D) includes bias. `residual_m` and `rejected` have one entry for each
    usable range; the residual is NaN before the first fix. `noise_m` is (A,). `restarts_s` holds
    the times at which a causal filter lost the tag and found it again. The smoother has taken out
    the `step`, and the delay of the rows that were `blocked`. With odometry, there are also
    `heading_rad` (T,), and in `wheels` (T, 5) the states that it adds. The smoother
    says that it `is_slipping` if the odometry explains little of the movement.
    """

    time_s: np.ndarray
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    residual_m: np.ndarray
    rejected: np.ndarray
    noise_m: np.ndarray
    process_noise: float
    restarts_s: tuple[float, ...] = ()
    step: Step | None = None
    blocked: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    heading_rad: np.ndarray | None = None
    wheels: np.ndarray | None = None
    is_slipping: bool = False

    def widened(self, rival: "Solution") -> "Solution":
        """This track, with a covariance that also covers a rival track which fits as well.

        It adds the rival's covariance, and v v^T / 2 for the vector v between the two tracks.
        """
        if not len(rival.time_s):
            return self
        apart_m = interpolate(self.time_s, rival.time_s, rival.position_m) - self.position_m
        own_m2 = rival.covariance_m2[np.searchsorted(rival.time_s[:-1], self.time_s)]
        extra_m2 = apart_m[:, :, None] * apart_m[:, None] / 2 + own_m2
        return replace(self, covariance_m2=self.covariance_m2 + extra_m2)


def fix_columns(
    position_m: np.ndarray, velocity_m_s: np.ndarray, covariance_m2: np.ndarray
) -> dict[str, np.ndarray]:
    """A track's columns, for one fix (D,) or for many (T, D)."""
    axes = "xyz"[: position_m.shape[-1]]
    sd_m = np.sqrt(covariance_m2.diagonal(axis1=-2, axis2=-1)).T
    return (
        {f"{axis}_m": position_m.T[k] for k, axis in enumerate(axes)}
        | {f"sd_{axis}_m": sd_m[k] for k, axis in enumerate(axes)}
        | {"corr_xy": covariance_m2.T[1, 0] / (sd_m[0] * sd_m[1])}
        | {f"v{axis}_m_s": velocity_m_s.T[k] for k, axis in enumerate(axes)}
    )


def last_of_each_time(time_s: np.ndarray) -> np.ndarray:
    """The last row of each run of equal times."""
    return np.flatnonzero(np.r_[np.diff(time_s) > 0, True])
