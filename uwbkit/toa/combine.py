"""Many frames into one, with the least noise that they allow."""

import math

import numpy as np

from uwbkit.toa.align import align_frames
from uwbkit.toa.baselines import mean_power
from uwbkit.toa.guard import without_drift
from uwbkit.toa.interference import without_bursts, without_offset, without_tones

_MIN_ITERATIONS, _MAX_ITERATIONS = 2, 30
_SETTLED_GAIN = 1.005
_SHOWN_OVER_NOISE = 10  # in power: noise alone rarely reaches it
_CLEAR_SDS = 6
_HARMLESS_LOSS = 0.003  # of the signal: frames that slip so rarely leave a ghost 50 dB down
_LOSS_TO_BURSTS = 0.3  # fading bursts out also takes some signal from each frame
_UNCURED_SHARE = 0.4  # of a loss. Shifts that leave more have only matched up fading echoes
_MAX_LOSS = 0.5
_MAX_SHIFT = 0.25  # of the guard, which frames that slide further would not keep quiet
_GUARD_BLOCKS = 8


def combine_frames(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """One frame: cleaned of drift, tones and bursts, then summed with each one's phase and gain.

    Frames are also shifted, if their sum would otherwise lose signal. The median one stays put.
    """
    centred = without_offset(frames, n_guard)
    level = without_drift(centred, n_guard)  # before tones, since drift would pass for a slow one
    with_bursts = without_tones(level, n_guard)
    if with_bursts is not level:  # a tone can hide drift, or bias its fit
        with_bursts = without_drift(with_bursts, n_guard, always=level is not centred)
    frames = without_bursts(with_bursts, n_guard)
    if len(frames) == 1:
        return frames[0]
    combined = _strongest_sum(frames)
    loss = _lost_share(frames, combined, n_guard)
    if loss > (_HARMLESS_LOSS if frames is with_bursts else _LOSS_TO_BURSTS):
        if (shifted := _aligned_sum(frames, n_guard, _UNCURED_SHARE * loss)) is not None:
            combined = shifted
        elif loss > _MAX_LOSS:
            raise ValueError(
                f"the frames share only {1 - loss:.0%} of their signal: the channel changes "
                "between them, or they are out of step and too faint to align. Give frames of "
                "one still link, or one frame a call"
            )
    # Drift or a tone too weak to see in one frame can survive the sum. The sum also shows faint
    # signal that biased each frame's baseline, so a second fit corrects the first.
    combined = without_drift(combined[None], n_guard, always=level is not centred)
    return without_tones(combined, n_guard)[0]


def _aligned_sum(frames: np.ndarray, n_guard: int, max_loss: float) -> np.ndarray | None:
    """The sum of the shifted frames, unless the shifts follow something other than the signal."""
    aligned, delays = align_frames(frames)
    combined = _strongest_sum(aligned)
    noise = np.sum(np.abs(frames[:, :n_guard]) ** 2) / n_guard
    follows_noise = np.abs(combined).max() ** 2 < _SHOWN_OVER_NOISE * noise
    follows_another_radio = np.quantile(np.abs(delays), 0.75) > _MAX_SHIFT * n_guard
    if follows_noise or follows_another_radio:
        return None
    return combined if _lost_share(aligned, combined, n_guard) < max_loss else None


def _lost_share(frames: np.ndarray, combined: np.ndarray, n_guard: int) -> float:
    """The share of the frames' signal that their sum lacks, or 0 if noise could explain it."""
    kept = np.abs(combined) ** 2
    shown = np.flatnonzero(kept > _SHOWN_OVER_NOISE * kept[:n_guard].mean())
    if not shown.size:
        return 0.0
    unexplained = len(frames) * mean_power(frames) - kept
    noise, left = unexplained[:n_guard], unexplained[shown]
    lost = left.sum() - shown.size * noise.mean()
    # Blocks of samples, since neighbours may be correlated.
    width = min(shown.size, n_guard // _GUARD_BLOCKS)
    block_sd = noise[: n_guard // width * width].reshape(-1, width).mean(axis=1).std(ddof=1)
    sd = block_sd * math.sqrt(width * shown.size * (1 + shown.size / n_guard))
    return float(lost / (lost + kept[shown].sum())) if lost > _CLEAR_SDS * sd else 0.0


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
    # Fitted weights gain this much on noise alone: the edge of the Marchenko-Pastur distribution.
    chance_gain = (1 + math.sqrt(n_frames / n_samples)) ** 2
    return combined if energy > chance_gain * plain_energy else plain
