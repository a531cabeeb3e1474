"""From rays to sampled frames: the pulse and the noise (Yin's eq. 3 and 4)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from uwbkit.channel.rays import Rays
from uwbkit.compiling import compiled
from uwbkit.pulse import YIN_PULSE, Doublet, Pulse


@dataclass(frozen=True)
class FrameFormat:
    """What the receiver records. The defaults are Yin's: 200 frames of 6,000 samples."""

    n_frames: int = 200
    sample_rate_hz: float = 30e9
    frame_s: float = 200e-9
    guard_s: float = 200e-9 / 3  # noise alone, before the pulse leaves the transmitter

    @property
    def n_samples(self) -> int:
        """Samples in a frame."""
        return round(self.frame_s * self.sample_rate_hz)

    @property
    def n_guard(self) -> int:
        """Samples in the guard."""
        return round(self.guard_s * self.sample_rate_hz)

    def receiver(self, pulse: Pulse) -> dict[str, Any]:
        """The keyword arguments of a first-path estimator that knows this pulse."""
        template = pulse.template(self.sample_rate_hz)
        return {"sample_rate_hz": self.sample_rate_hz, "guard_s": self.guard_s, "pulse": template}


def render(
    rays: Rays,
    *,
    first_path_s: float,
    sample_rate_hz: float,
    n_samples: int,
    pulse: Pulse = YIN_PULSE,
) -> np.ndarray:
    """The noise-free complex frame whose first pulse starts `first_path_s` into it."""
    if not isinstance(pulse, Doublet) or type(pulse).waveform is not Doublet.waveform:
        return _sum_of_pulses(rays, first_path_s, sample_rate_hz, n_samples, pulse)
    return _sum_of_doublets(
        (first_path_s + rays.delay_s) * sample_rate_hz,
        rays.gain.astype(complex, copy=False),
        pulse.shape_s * sample_rate_hz,
        pulse.duration_s * sample_rate_hz,
        n_samples,
    )


def noise_sd(signal: np.ndarray, snr_db: float) -> float:
    """Complex standard deviation of the noise. SNR is the frame's mean power over its square."""
    return math.sqrt(np.vdot(signal, signal).real / signal.size / 10 ** (snr_db / 10))


def receive(
    signal: np.ndarray, rng: np.random.Generator, *, sd: float, n_frames: int
) -> np.ndarray:
    """Frames of shape (n_frames, n_samples): `signal` each time, in new complex white noise."""
    return _noisy_copies(signal.astype(complex, copy=False), rng, sd / math.sqrt(2), n_frames)


def _sum_of_pulses(
    rays: Rays, first_path_s: float, sample_rate_hz: float, n_samples: int, pulse: Pulse
) -> np.ndarray:
    """Each ray is evaluated only at the samples that its pulse covers."""
    frame, start_s = np.zeros(n_samples, complex), first_path_s + rays.delay_s[:, None]
    first = np.floor(start_s * sample_rate_hz).clip(0, n_samples).astype(int)
    sample = first + np.arange(min(n_samples, math.ceil(pulse.duration_s * sample_rate_hz) + 2))
    values = rays.gain[:, None] * pulse.waveform(sample / sample_rate_hz - start_s)
    np.add.at(frame, sample[sample < n_samples], values[sample < n_samples])
    return frame


@compiled
def _noisy_copies(
    signal: np.ndarray, rng: np.random.Generator, part_sd: float, n_frames: int
) -> np.ndarray:
    frames = np.empty((n_frames, signal.size), np.complex128)
    for frame in range(n_frames):
        for sample in range(signal.size):
            noise = complex(part_sd * rng.standard_normal(), part_sd * rng.standard_normal())
            frames[frame, sample] = signal[sample] + noise
    return frames


@compiled
def _sum_of_doublets(
    starts: np.ndarray, gains: np.ndarray, shape: float, duration: float, n_samples: int
) -> np.ndarray:
    """Times are in samples. Each ray is evaluated at its exact delay, with no binning."""
    frame = np.zeros(n_samples, np.complex128)
    rate = 2 * np.pi / shape**2
    ratio_step = math.exp(-2 * rate)
    for ray in range(starts.size):
        first = max(0, math.ceil(starts[ray] - 1e-9))
        last = min(n_samples - 1, math.floor(starts[ray] + duration + 1e-9))
        # A Gaussian on a regular grid follows a recurrence. It runs outwards from the centre,
        # since the tails of a long pulse underflow.
        centre = starts[ray] + duration / 2
        middle = min(max(round(centre), first), last + 1)
        for begin, end, step in ((middle, last + 1, 1), (middle - 1, first - 1, -1)):
            time = (begin - centre) * step
            bell, ratio = math.exp(-rate * time**2), math.exp(-rate * (2 * time + 1))
            for sample in range(begin, end if last >= first else begin, step):
                frame[sample] += gains[ray] * ((1 - 2 * rate * time**2) * bell)
                time += 1
                bell *= ratio
                ratio *= ratio_step
    return frame
