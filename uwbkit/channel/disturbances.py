"""What real receivers suffer besides white noise."""

import math
from collections.abc import Collection

import numpy as np

DISTURBANCES = ("phase", "impulses", "tone", "interferer")
IMPULSE_SHARE = 0.01
IMPULSE_TO_NOISE_DB = 30
TONE_TO_NOISE_DB = 10
TONE_BAND_HZ = (1e9, 3.4e9)  # where Yin's pulse is within about 6 dB of its spectral peak
INTERFERER_TO_SIGNAL_DB = 10


def disturb(
    frames: np.ndarray,
    disturbances: Collection[str],
    rng: np.random.Generator,
    *,
    signal: np.ndarray,
    sd: float,
    sample_rate_hz: float,
    interferer: np.ndarray | None = None,
) -> np.ndarray:
    """A disturbed copy of complex `frames`, which hold `signal` in noise of that `sd`.

    - ``"phase"``: each frame has a new phase.
    - ``"impulses"``: 1% of the samples get complex Gaussian noise 30 dB over the rest.
    - ``"tone"``: one frequency in the pulse's band, 10 dB over the noise, at a new phase in
      each frame.
    - ``"interferer"``: the waveform `interferer`, scaled to 10 dB over the signal's energy, with
      a new circular shift and phase in each frame.
    """
    if unknown := set(disturbances) - set(DISTURBANCES):
        raise ValueError(f"unknown disturbance {unknown}; there are {', '.join(DISTURBANCES)}")
    n_frames, n_samples = frames.shape

    def phases() -> np.ndarray:
        return np.exp(2j * np.pi * rng.random((n_frames, 1)))

    frames = frames * phases() if "phase" in disturbances else frames.copy()
    if "impulses" in disturbances:
        struck = rng.choice(frames.size, rng.binomial(frames.size, IMPULSE_SHARE), replace=False)
        part_sd = sd * _amplitude(IMPULSE_TO_NOISE_DB) / math.sqrt(2)
        frames.flat[struck] += rng.normal(0, part_sd, 2 * struck.size).view(complex)
    if "tone" in disturbances:
        cycles = rng.uniform(*TONE_BAND_HZ) / sample_rate_hz * np.arange(n_samples)
        frames += sd * _amplitude(TONE_TO_NOISE_DB) * np.exp(2j * np.pi * cycles) * phases()
    if "interferer" in disturbances:
        if interferer is None:
            raise ValueError("the interferer disturbance needs the interferer's waveform")
        scale = np.linalg.norm(signal) / np.linalg.norm(interferer)
        loud = interferer * scale * _amplitude(INTERFERER_TO_SIGNAL_DB)
        for frame, phase in zip(frames, phases(), strict=True):
            frame += phase * np.roll(loud, rng.integers(n_samples))
    return frames


def _amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)
