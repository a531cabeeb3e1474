"""Many frames into one, with the least noise that they allow."""

import math

import numpy as np

from uwbkit.toa.interference import without_bursts, without_offset, without_tones

_MIN_ITERATIONS, _MAX_ITERATIONS = 2, 30
_SETTLED_GAIN = 1.005


def combine_frames(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """One frame: cleaned of tones and bursts, then summed with each frame's own phase and gain."""
    for clean in (without_offset, without_tones, without_bursts):
        frames = clean(frames, n_guard)
    if len(frames) == 1:
        return frames[0]
    # A tone too weak to see in one frame can survive the sum.
    return without_tones(_strongest_sum(frames)[None], n_guard)[0]


def _strongest_sum(frames: np.ndarray) -> np.ndarray:
    """The plain sum, unless the leading singular vector holds clearly more energy."""
    n_frames, n_samples = frames.shape
    plain = np.full(n_frames, 1 / math.sqrt(n_frames), frames.dtype) @ frames
    energy = plain_energy = np.vdot(plain, plain).real
    # Power iteration. One frame joins the start, in case opposite signs cancel the plain sum.
    combined = plain + frames[0] / math.sqrt(n_frames) / 2
    for iteration in range(1, _MAX_ITERATIONS + 1):
        weights = (frames @ combined.conj()).conj()
        if not weights.any():
            return plain
        combined = (weights / np.linalg.norm(weights)) @ frames
        previous, energy = energy, np.vdot(combined, combined).real
        if iteration >= _MIN_ITERATIONS and energy < _SETTLED_GAIN * previous:
            break
    # Fitted weights gain this much on noise alone: the edge of the Marchenko-Pastur law.
    chance_gain = (1 + math.sqrt(n_frames / n_samples)) ** 2
    return combined if energy > chance_gain * plain_energy else plain
