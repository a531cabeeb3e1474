"""The simple rivals: the first sample that stands over the guard's noise floor."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from uwbkit.toa.baselines import matched_filter, mean_power
from uwbkit.toa.first_path import FALSE_ALARM_RATE, detection_threshold


@dataclass(frozen=True)
class Threshold:
    """An estimator in the benchmark's form. Noise alone passes its level at `false_alarm_rate`.

    A finite `look_back_s` makes it search-back: it looks only so far before the strongest sample.
    """

    on: Literal["mean frame", "matched filter", "mean power", "median power"]
    false_alarm_rate: float = FALSE_ALARM_RATE
    look_back_s: float = math.inf

    def __call__(
        self, frames: np.ndarray, *, sample_rate_hz: float, guard_s: float, pulse: np.ndarray | None
    ) -> float:
        """Seconds from the end of the guard to the first path, or NaN."""
        n_guard = round(guard_s * sample_rate_hz)
        start = self.start(self.profile(frames), n_guard, sample_rate_hz, pulse)
        return start / sample_rate_hz - guard_s

    def profile(self, frames: np.ndarray) -> np.ndarray:
        """All that the estimator keeps of the frames: one value for each sample."""
        if self.on == "mean power":
            return mean_power(frames)
        if self.on == "median power":
            # Sorting short rows of singles is several times faster than `np.median`.
            size = np.sort(np.abs(frames).T.astype(np.float32, order="C"))
            return size[:, len(frames) // 2].astype(float) ** 2
        return np.full(len(frames), 1 / len(frames)) @ frames  # twice as fast as `mean`

    def start(
        self, profile: np.ndarray, n_guard: int, sample_rate_hz: float, pulse: np.ndarray | None
    ) -> float:
        """The sample at which a `profile` puts the first path, or NaN."""
        n_pulse = 1
        if self.on == "matched filter":
            if pulse is None:
                raise ValueError("the matched filter needs the pulse")
            profile, n_pulse = matched_filter(profile, pulse), len(pulse)
        n_searched = min(profile.size - n_guard, self.look_back_s * sample_rate_hz + 1)
        chance, quiet = self.false_alarm_rate / n_searched, profile[: n_guard - n_pulse + 1]
        if self.on.endswith("power"):
            power, level = profile, _gamma_level(quiet, chance)
        else:
            power, level = profile.real**2 + profile.imag**2, detection_threshold(quiet, chance)
        first = int(max(n_guard, power.argmax() - self.look_back_s * sample_rate_hz))
        over = first + np.flatnonzero(power[first:] > level)
        # A matched filter crosses on a side lobe, and peaks where the pulse starts.
        return float(over[0] + power[over[0] :][:n_pulse].argmax()) if over.size else math.nan


def _gamma_level(quiet: np.ndarray, chance: float) -> float:
    """A mean of noise powers has a gamma distribution, and their median nearly so."""
    scale = quiet.var() / quiet.mean()
    return float(scale * special.gammainccinv(quiet.mean() / scale, chance))
