"""Taking tones and bursts out of frames. Each step acts only if the guard shows the need."""

import numpy as np
from scipy import fft, ndimage, optimize

_FRAMES_INSPECTED = 16
_MAX_TONES = 4
_SPECTRUM_NEIGHBOURS = 33  # bins; coloured noise is smooth over these, and a tone is not
_TONE_OVER_NEIGHBOURS = 40  # noise in a single periodogram passes this about once in 1e8 bins
_TONE_FLOOR = 1e-9  # of the highest bin at first; below lies the rounding of what was removed
_BURST_OVER_MEDIAN = 30  # Gaussian power passes this once in 1e9 (complex) or 4,500 (real)
_BURST_SHARE = 0.0015  # of the guard's samples
_SOFT_LIMIT = 6  # power over the local median at which a sample's weight halves
_MIN_FRAMES_FOR_MEDIAN, _FRAMES_FOR_MEDIAN = 5, 32


def without_tones(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """Subtract steady tones, a DC offset among them, with their phase in each frame."""
    if n_guard < 2 * _SPECTRUM_NEIGHBOURS:
        return frames
    window = np.hanning(n_guard)
    floor = None
    for _ in range(_MAX_TONES):
        guards = _some(frames)[:, :n_guard]
        spectrum = _power(fft.fft(guards * window)).mean(axis=0)
        floor = floor or _TONE_FLOOR * spectrum.max()
        around = ndimage.median_filter(spectrum, _SPECTRUM_NEIGHBOURS, mode="wrap")
        tones = np.flatnonzero(spectrum > np.maximum(_TONE_OVER_NEIGHBOURS * around, floor))
        if not tones.size:
            break
        peak = int(tones[spectrum[tones].argmax()])
        basis = _tone_basis(guards, peak, frames.shape[1])
        frames = frames - frames[:, :n_guard] @ np.linalg.pinv(basis[:, :n_guard]) @ basis
    return frames


def without_bursts(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """Fade out samples far stronger than their peers: impulses, and other radios' pulses.

    The peers are the same sample of the other frames or, with few frames, its neighbours in time.
    """
    guard_power = _power(_some(frames)[:, :n_guard])
    n_bursts = np.count_nonzero(guard_power > _BURST_OVER_MEDIAN * np.median(guard_power))
    if n_bursts <= max(1, _BURST_SHARE * guard_power.size):
        return frames
    power = _power(frames)
    if len(frames) >= _MIN_FRAMES_FOR_MEDIAN:
        usual = np.median(power[:: max(1, len(frames) // _FRAMES_FOR_MEDIAN)], axis=0)
    else:
        usual = ndimage.median_filter(power, (1, _MIN_FRAMES_FOR_MEDIAN))
    limit = _SOFT_LIMIT * np.maximum(usual, np.median(guard_power))
    if not limit.all():  # coarse quantisation, not bursts: most samples are exactly zero
        return frames
    power /= limit
    return frames * (1 / (1 + power**2))


def _some(frames: np.ndarray) -> np.ndarray:
    return frames[:: max(1, len(frames) // _FRAMES_INSPECTED)]


def _power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def _tone_basis(guards: np.ndarray, peak_bin: int, n_samples: int) -> np.ndarray:
    """Rows that span the tone near `peak_bin`, over a whole frame."""
    n_guard = guards.shape[1]

    def basis(frequency_bins: float, length: int) -> np.ndarray:
        tone = np.exp(2j * np.pi * frequency_bins / n_guard * np.arange(length))
        return tone[None] if np.iscomplexobj(guards) else np.stack([tone.real, tone.imag])

    def left_over(offset_bins: float) -> float:
        rows = basis(peak_bin + offset_bins, n_guard)
        return float(_power(guards - guards @ np.linalg.pinv(rows) @ rows).sum())

    best = optimize.minimize_scalar(left_over, bounds=(-0.6, 0.6), options={"xatol": 1e-7})
    if peak_bin == 0 and left_over(0) < 1.01 * best.fun:  # an offset: do not extrapolate a slope
        return np.ones((1, n_samples))
    return basis(peak_bin + best.x, n_samples)
