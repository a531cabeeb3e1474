"""The strongest simple rival on a narrow radio: half way up the first edge, between the taps."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal

from uwbkit.toa.baselines import matched_filter

_UPSAMPLING = 8


@dataclass(frozen=True)
class LeadingEdge:
    """Search-back on the upsampled matched filter, in the benchmark's form.

    The edge begins where the power is both `over_noise` times the guard's, and within
    `under_peak_db` of the strongest path. Its top is sought `climb` half widths of the pulse on.
    """

    over_noise: float = 14.0
    under_peak_db: float = 30.0
    climb: float = 3.0

    def __call__(
        self, frames: np.ndarray, *, sample_rate_hz: float, guard_s: float, pulse: np.ndarray
    ) -> float:
        """Seconds from the end of the guard to the start of the first pulse, or NaN."""
        alone = _smooth_size(np.pad(pulse, pulse.size), pulse)
        half_width = pulse.size * _UPSAMPLING - _half_way(alone)
        size = _smooth_size(frames.mean(axis=0), pulse)
        n_quiet = (round(guard_s * sample_rate_hz) - pulse.size) * _UPSAMPLING
        level = max(
            self.over_noise * np.mean(size[:n_quiet] ** 2),
            size.max() ** 2 * 10 ** (-self.under_peak_db / 10),
        )
        over = n_quiet + np.flatnonzero(size[n_quiet:] ** 2 > level)
        if not over.size:
            return math.nan
        begin = over[0] - round(half_width)  # a faint edge is half way up before it crosses
        edge = begin + _half_way(size[begin : over[0] + round(self.climb * half_width)])
        return float((edge + half_width) / _UPSAMPLING / sample_rate_hz - guard_s)


def _smooth_size(frame: np.ndarray, pulse: np.ndarray) -> np.ndarray:
    output = matched_filter(frame, pulse)
    return np.abs(signal.resample(output, _UPSAMPLING * output.size))


def _half_way(size: np.ndarray) -> float:
    """Where `size` first reaches half of its highest value."""
    half = size.max() / 2
    over = int(np.argmax(size >= half))
    return over - (size[over] - half) / (size[over] - size[over - 1]) if over else 0.0
