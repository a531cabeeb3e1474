"""Offsets, tones, bursts and clipping. Each cleaner acts only if the guard shows a need."""

import numpy as np
from scipy import fft, ndimage, optimize

from uwbkit.compiling import compiled

_FRAMES_INSPECTED = 16
_MAX_TONES = 4
_SPECTRUM_NEIGHBOURS = 33  # bins; coloured noise is smooth over these, and a tone is not
_TONE_OVER_NEIGHBOURS = 40  # noise in a single periodogram passes this about once in 1e8 bins
_TONE_FLOOR = 1e-9  # of the highest bin at first; below lies the rounding of what was removed
_MAX_ROUNDS, _SETTLED_GROWTH = 6, 1.2
_QUIET_OVER_GUARD = 10  # in power; a single frame's noise rarely passes it
_PULSE_MARGIN = 9  # samples around a loud one, which may hold the flanks of its pulse
_OFFSET_SHARE = 0.2  # of the guard's power; less does no harm, and may be chance
_BURST_OVER_MEDIAN = 30  # Gaussian power passes this once in 1e9 (complex) or 4,500 (real)
_BURST_SHARE = 0.0015  # of the guard's samples
_SOFT_LIMIT = 6  # power over the local median at which a sample's weight halves
_SAME_LEVEL = 1e-6  # of the whole swing: the rounding of single precision
ROUNDING = 1e-12  # of the whole swing: samples closer than this are equal
_NEAR_STEPS = 4  # of the converter: under a round peak, they hold more samples than the top one
_CHANCE_SDS = 3
_MIN_FRAMES_FOR_MEDIAN, _FRAMES_FOR_MEDIAN = 5, 32


def without_offset(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """Subtract a constant, such as an unsigned converter's midpoint or the mean of magnitudes."""
    guards = inspected(frames)[:, :n_guard]
    if abs(guards.mean()) ** 2 <= _OFFSET_SHARE * sample_power(guards).mean():
        return frames
    return frames - frames[:, :n_guard].mean()


def without_tones(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """Subtract steady tones, with their phase in each frame."""
    if n_guard < 2 * _SPECTRUM_NEIGHBOURS:
        return frames
    window = np.hanning(n_guard)
    floor = None
    for _ in range(_MAX_TONES):
        guards = inspected(frames)[:, :n_guard]
        spectrum = sample_power(fft.fft(guards * window)).mean(axis=0)
        floor = floor or _TONE_FLOOR * spectrum.max()
        around = ndimage.median_filter(spectrum, _SPECTRUM_NEIGHBOURS, mode="wrap")
        tones = np.flatnonzero(spectrum > np.maximum(_TONE_OVER_NEIGHBOURS * around, floor))
        if not tones.size:
            break
        tone = _tone(frames, n_guard, int(tones[spectrum[tones].argmax()]))
        frames = np.subtract(frames, tone, out=tone)
    return frames


def without_bursts(frames: np.ndarray, n_guard: int) -> np.ndarray:
    """Fade out samples far stronger than their peers: impulses, and other radios' pulses.

    The peers are the same sample of the other frames or, with few frames, its neighbours in time.
    """
    guard_power = sample_power(inspected(frames)[:, :n_guard])
    noise = _median(guard_power.ravel())
    n_bursts = np.count_nonzero(guard_power > _BURST_OVER_MEDIAN * noise)
    if n_bursts <= max(1, _BURST_SHARE * guard_power.size):
        return frames
    if len(frames) >= _MIN_FRAMES_FOR_MEDIAN:
        usual = _median(sample_power(frames[:: max(1, len(frames) // _FRAMES_FOR_MEDIAN)]))[None]
    else:
        usual = ndimage.median_filter(sample_power(frames), (1, _MIN_FRAMES_FOR_MEDIAN))
    limit = _SOFT_LIMIT * np.maximum(usual, noise)
    if not limit.all():  # coarse quantisation, not bursts: most samples are exactly zero
        return frames
    return _faded(frames, 1 / limit, np.empty_like(frames))


def is_clipped(frames: np.ndarray, n_guard: int, span: slice, n_at_top: int) -> bool:
    """Whether more samples of the span lie at a limit than lie just under it.

    Noise and rounding spread an unclipped peak over several levels. Where there is too little
    noise for that, `n_at_top` samples of each frame may share the highest.
    """
    some = inspected(frames)
    gaps = np.diff(np.sort(some[0].real))
    step = gaps.min(where=gaps > ROUNDING * gaps.sum(), initial=gaps.sum())  # of the converter
    parts = (some.real, some.imag, np.abs(some)) if np.iscomplexobj(some) else (some,)
    for values in (*parts, *(-part for part in parts[:2])):
        top, guard = values.max(), values[:, :n_guard]
        depth, noise_sd, same = (
            top - values[:, span],
            guard.std(),
            _SAME_LEVEL * (top - values.min()),
        )
        hits = depth <= same
        just_under = np.sum((depth < 2 * noise_sd + _NEAR_STEPS * step) & ~hits)
        if noise_sd <= max(same, step):
            peaks = n_at_top * len(some)
        else:  # frames that were scaled to their peaks all reach 1; others may tie by chance
            peaks = len(some) if abs(top - 1) <= same else min(2, len(some))
        by_noise = np.mean(top - guard <= same) * hits.size
        if hits.sum() > peaks + just_under + by_noise + _CHANCE_SDS * np.sqrt(by_noise):
            return True
    return False


def inspected(frames: np.ndarray) -> np.ndarray:
    """A few evenly spaced frames: enough to see a fault, at little cost."""
    return frames[:: max(1, len(frames) // _FRAMES_INSPECTED)]


def sample_power(values: np.ndarray) -> np.ndarray:
    """The squared magnitude of each value."""
    return values.real**2 + values.imag**2


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. Sorting is several times faster than `np.median`."""
    ranked = np.sort(values, axis=0)
    return (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2


@compiled
def _faded(frames: np.ndarray, scales: np.ndarray, faded: np.ndarray) -> np.ndarray:
    """Halve a sample whose scaled power is 1. One row of `scales` may serve all the frames."""
    for row in range(len(frames)):
        frame, scale, out = frames[row], scales[row % len(scales)], faded[row]
        for sample in range(frame.size):
            ratio = (frame[sample].real ** 2 + frame[sample].imag ** 2) * scale[sample]
            out[sample] = frame[sample] * (1 / (1 + ratio**2))
    return faded


def _tone(frames: np.ndarray, n_guard: int, peak_bin: int) -> np.ndarray:
    """The tone near this bin of the guard's spectrum, in every sample of every frame.

    A fit to the guard alone drifts off later in the frame, and the residue would pass for an
    arrival. So the fit takes in, round by round, all the samples that it explains down to noise.
    """
    some, n_samples = inspected(frames), frames.shape[1]
    quiet = np.arange(n_samples) < n_guard
    for _ in range(_MAX_ROUNDS):
        used = quiet
        basis = _best_basis(some * used, used, peak_bin / n_guard, 1 / n_guard)
        left_over = sample_power(some - _amplitudes(some, basis, used) @ basis).mean(axis=0)
        usual = left_over[:n_guard].mean()
        quiet = ndimage.maximum_filter1d(left_over, _PULSE_MARGIN) < _QUIET_OVER_GUARD * usual
        quiet[:n_guard] = True
        if quiet.sum() < _SETTLED_GROWTH * used.sum():
            break
    return _amplitudes(frames, basis, used) @ basis


def _amplitudes(frames: np.ndarray, basis: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Least-squares weights of the rows of `basis` in each frame, over the samples `used`."""
    probe = (basis * used).conj().T
    return frames @ probe @ np.linalg.pinv(basis @ probe, hermitian=True)


def _best_basis(masked: np.ndarray, used: np.ndarray, near: float, reach: float) -> np.ndarray:
    """Rows that span the best tone within `reach` of `near`, both in cycles a sample."""
    length = int(np.flatnonzero(used)[-1]) + 1
    seen, n_bins = masked[:, :length], fft.next_fast_len(2 * length)

    def basis(frequency_bins: float, n_samples: int) -> np.ndarray:
        tone = np.exp(2j * np.pi * frequency_bins / n_bins * np.arange(n_samples))
        return tone[None] if np.iscomplexobj(masked) else np.stack([tone.real, tone.imag])

    def unexplained(offset_bins: float) -> float:
        rows = basis(start + offset_bins, length)
        return -np.vdot(seen @ rows.conj().T, _amplitudes(seen, rows, used[:length])).real

    bins = np.arange(round((near - reach) * n_bins), round((near + reach) * n_bins) + 1)
    start = bins[sample_power(fft.fft(seen, n_bins)[:, bins % n_bins]).sum(axis=0).argmax()]
    best = optimize.minimize_scalar(unexplained, bounds=(-1, 1), options={"xatol": 1e-6})
    return basis(start + best.x, masked.shape[1])
