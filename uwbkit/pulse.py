"""Transmitted pulses: Yin's Gaussian doublet, and the root raised cosine of IEEE 802.15.4."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_NEAR_POLE = 1e-3  # beyond it, a quotient keeps twelve digits


class Pulse(ABC):
    """A pulse of your own needs a `duration_s` and a `waveform`."""

    duration_s: float

    @abstractmethod
    def waveform(self, time_s: ArrayLike) -> np.ndarray:
        """Amplitude at times counted from the pulse's start: zero outside its duration."""

    def template(self, sample_rate_hz: float) -> np.ndarray:
        """The pulse sampled from its start, as `estimate_toa` takes it."""
        n_samples = math.floor(self.duration_s * sample_rate_hz + 1e-9) + 1
        return self.waveform(np.arange(n_samples) / sample_rate_hz)


@dataclass(frozen=True)
class Doublet(Pulse):
    """Yin's eq. 1, with shape factor `shape_s`, cut to `duration_s` around its centre."""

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


@dataclass(frozen=True)
class RootRaisedCosine(Pulse):
    """A baseband pulse ``1 / period_s`` wide at half power, cut to `duration_s` around its peak.

    The defaults are the reference pulse of IEEE 802.15.4's HRP channels of 499.2 MHz.
    """

    period_s: float = 2e-9
    roll_off: float = 0.5
    duration_s: float = 16e-9

    def __post_init__(self) -> None:
        if not (0 < self.period_s <= self.duration_s < math.inf and 0 < self.roll_off <= 1):
            raise ValueError(
                f"a pulse needs 0 < `period_s` <= `duration_s` and 0 < `roll_off` <= 1: {self}"
            )

    def waveform(self, time_s: ArrayLike) -> np.ndarray:
        """Amplitude, with a peak of 1, at times counted from the pulse's start."""
        from_centre_s = np.asarray(time_s) - self.duration_s / 2
        t, beta = from_centre_s / self.period_s, self.roll_off
        above = np.sin(np.pi * (1 - beta) * t) + 4 * beta * t * np.cos(np.pi * (1 + beta) * t)
        below = np.pi * t * (1 - (4 * beta * t) ** 2)
        at_pole = np.abs(below) < _NEAR_POLE
        value = np.divide(above, below, out=np.empty(np.shape(t)), where=~at_pole)
        if (t := t[at_pole]).size:
            # The spectrum's flat top and its two slopes: slower, but with no 0 / 0.
            value[at_pole] = (1 - beta) * np.sinc((1 - beta) * t) + beta * sum(
                np.sinc(beta * t + turn) * np.cos(np.pi * (t + turn)) for turn in (-0.25, 0.25)
            )
        inside = np.abs(from_centre_s) <= self.duration_s / 2 * (1 + 1e-9)
        return np.where(inside, value / (1 - beta + 4 * beta / np.pi), 0.0)

    @property
    def rms_bandwidth_hz(self) -> float:
        """Root of the uncut pulse's energy spectrum's second moment about the carrier."""
        return math.sqrt(1 / 12 + self.roll_off**2 * (1 / 4 - 2 / math.pi**2)) / self.period_s


YIN_PULSE = Doublet()
