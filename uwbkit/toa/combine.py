"""Many frames into one, with the least noise that they allow."""

import math

import numpy as np

from uwbkit.toa.align import align_frames
from uwbkit.toa.interference import without_bursts, without_offset, without_tones

_MIN_ITERATIONS, _MAX_ITERATIONS = 2, 30
_SETTLED_GAIN = 1.005
_CLEAR_SDS = 6
_HARMLESS_LOSS = 0.003  # of the signal: frames that slip so rarely leave a ghost 50 dB down
_GUARD_BLOCKS = 8


def combine_frames(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """One frame: cleaned of tones and bursts, then summed with each frame's own phase and gain.

    Frames are also shifted, if their sum would otherwise lose signal. The median one stays put.
    """
    for clean in (without_offset, without_tones, without_bursts):
        frames = clean(frames, n_guard)
    if len(frames) == 1:
        return frames[0]
    combined = _strongest_sum(frames)
    signal, kept = _signal_energy(frames, n_guard), _signal_energy(combined[None], n_guard)
    doubt = max(_CLEAR_SDS * _signal_energy_sd(frames, n_guard), _HARMLESS_LOSS * kept)
    if signal - kept > doubt:
        shifted = _strongest_sum(align_frames(frames)[0])
        if (kept_shifted := _signal_energy(shifted[None], n_guard)) > kept + doubt / 2:
            combined, kept = shifted, kept_shifted
        if signal - kept > max(doubt, kept):
            raise ValueError(
                f"the frames share only {max(kept, 0) / signal:.0%} of their signal: the channel "
                "changes between them, or they are out of step and too faint to align. Give "
                "frames of one still link, or one frame a call"
            )
    # A tone too weak to see in one frame can survive the sum.
    return without_tones(combined[None], n_guard)[0]


def _signal_energy(frames: np.ndarray, n_guard: int) -> float:
    """The energy of all the frames, less what noise as strong as the guard's accounts for."""
    guard_energy = np.vecdot(frames[:, :n_guard], frames[:, :n_guard]).real.sum()
    return float(np.vdot(frames, frames).real - guard_energy * frames.shape[1] / n_guard)


def _signal_energy_sd(frames: np.ndarray, n_guard: int) -> float:
    """A cautious sd of `_signal_energy`, from how the guard varies within and between frames."""
    n_frames, n_samples = frames.shape
    width = n_guard // _GUARD_BLOCKS
    blocks = frames[:, : width * _GUARD_BLOCKS].reshape(n_frames, _GUARD_BLOCKS, width)
    power = np.vecdot(blocks, blocks).real / width
    variance = max(power.var(ddof=1) / _GUARD_BLOCKS, power.mean(axis=1).var(ddof=1))
    return n_samples * math.sqrt(n_frames * variance)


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
