"""From rays to sampled frames: the pulse, the noise and the disturbances (Yin's eq. 3 and 4)."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numba
import numpy as np

from uwbkit.channel.rays import Rays
from uwbkit.pulse import YIN_PULSE, Doublet

DISTURBANCES = ("impulses", "phase", "tone", "interferer")
IMPULSE_SHARE = 0.01
IMPULSE_TO_NOISE_DB = 30
TONE_TO_NOISE_DB = 10
TONE_BAND_HZ = (1e9, 3.4e9)  # where the default pulse's spectrum is within about 6 dB of its peak
INTERFERER_TO_SIGNAL_DB = 10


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


def render(
    rays: Rays,
    *,
    first_path_s: float,
    sample_rate_hz: float,
    n_samples: int,
    pulse: Doublet = YIN_PULSE,
) -> np.ndarray:
    """The noise-free complex frame whose first pulse starts `first_path_s` into it."""
    return _sum_of_doublets(
        (first_path_s + rays.delay_s) * sample_rate_hz,
        rays.gain.astype(complex, copy=False),
        pulse.shape_s * sample_rate_hz,
        pulse.duration_s * sample_rate_hz,
        n_samples,
    )


def noise_sd(signal: np.ndarray, snr_db: float) -> float:
    """Complex standard deviation of the noise. SNR is the frame's mean power over its square."""
    return math.sqrt(np.mean(signal.real**2 + signal.imag**2) / 10 ** (snr_db / 10))


def complex_noise(rng: np.random.Generator, shape: tuple[int, ...], sd: float) -> np.ndarray:
    """Circular white Gaussian noise of complex standard deviation `sd`."""
    parts = rng.standard_normal((*shape, 2))
    parts *= sd / math.sqrt(2)
    return parts.view(complex)[..., 0]


def receive(
    signal: np.ndarray,
    rng: np.random.Generator,
    *,
    snr_db: float,
    frame_format: FrameFormat,
    disturbances: Collection[str] = (),
    interferer: np.ndarray | None = None,
) -> np.ndarray:
    """Frames of shape (n_frames, n_samples): the same `signal` each time, in new noise.

    Disturbances:

    - ``"impulses"``: 1% of the samples get complex Gaussian noise 30 dB over the rest.
    - ``"phase"``: the signal has a new phase in each frame.
    - ``"tone"``: one frequency in the pulse's band, 10 dB over the noise, at a new phase each frame.
    - ``"interferer"``: the waveform `interferer`, scaled to 10 dB over the signal's energy, with
      a new circular shift and phase in each frame.
    """
    if unknown := set(disturbances) - set(DISTURBANCES):
        raise ValueError(f"unknown disturbance {unknown}; there are {', '.join(DISTURBANCES)}")
    n_frames, sd = frame_format.n_frames, noise_sd(signal, snr_db)

    def phases() -> np.ndarray:
        return np.exp(2j * np.pi * rng.random((n_frames, 1)))

    frames = complex_noise(rng, (n_frames, signal.size), sd)
    frames += signal * phases() if "phase" in disturbances else signal
    if "impulses" in disturbances:
        struck = rng.choice(frames.size, rng.binomial(frames.size, IMPULSE_SHARE), replace=False)
        frames.flat[struck] += complex_noise(rng, struck.shape, sd * _ratio(IMPULSE_TO_NOISE_DB))
    if "tone" in disturbances:
        cycles = rng.uniform(*TONE_BAND_HZ) / frame_format.sample_rate_hz * np.arange(signal.size)
        frames += sd * _ratio(TONE_TO_NOISE_DB) * np.exp(2j * np.pi * cycles) * phases()
    if "interferer" in disturbances:
        if interferer is None:
            raise ValueError("the interferer disturbance needs the interferer's waveform")
        scale = (
            _ratio(INTERFERER_TO_SIGNAL_DB) * np.linalg.norm(signal) / np.linalg.norm(interferer)
        )
        for frame, phase in zip(frames, phases(), strict=True):
            frame += scale * phase * np.roll(interferer, rng.integers(signal.size))
    return frames


def _ratio(decibels: float) -> float:
    return 10 ** (decibels / 20)


@numba.njit(cache=True)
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
