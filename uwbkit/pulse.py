"""The transmitted pulse: the second derivative of a Gaussian (Yin's eq. 1)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Doublet:
    """A Gaussian doublet of shape factor `shape_s`, cut to `duration_s` around its centre."""

    shape_s: float = 0.4e-9
    duration_s: float = 0.9e-9

    def __post_init__(self) -> None:
        if not (0 < self.shape_s < math.inf and 0 < self.duration_s < math.inf):
            raise ValueError(f"a pulse's shape factor and duration must be positive: {self}")

    def waveform(self, time_s: ArrayLike) -> np.ndarray:
        """Amplitude, with a peak of 1, at times counted from the pulse's start."""
        from_centre_s = np.asarray(time_s) - self.duration_s / 2
        exponent = 2 * np.pi * (from_centre_s / self.shape_s) ** 2
        inside = np.abs(from_centre_s) <= self.duration_s / 2 * (1 + 1e-9)
        return np.where(inside, (1 - 2 * exponent) * np.exp(-exponent), 0.0)

    def template(self, sample_rate_hz: float) -> np.ndarray:
        """The pulse sampled from its start, as `estimate_toa` takes it."""
        n_samples = math.floor(self.duration_s * sample_rate_hz + 1e-9) + 1
        return self.waveform(np.arange(n_samples) / sample_rate_hz)

    def spectrum(self, frequency_hz: ArrayLike) -> np.ndarray:
        """Magnitude of the uncut pulse's Fourier transform, in seconds."""
        exponent = np.pi * (self.shape_s * np.asarray(frequency_hz)) ** 2 / 2
        return np.sqrt(2) * self.shape_s * exponent * np.exp(-exponent)

    @property
    def peak_frequency_hz(self) -> float:
        """Where the spectrum is highest."""
        return math.sqrt(2 / math.pi) / self.shape_s

    @property
    def rms_bandwidth_hz(self) -> float:
        """Root of the energy spectrum's second moment about its mean, which is 0 Hz."""
        return math.sqrt(5 / (2 * math.pi)) / self.shape_s


YIN_PULSE = Doublet()
