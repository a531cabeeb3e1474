"""What the guard must show: the receiver's own noise, on a level baseline.

Every threshold is measured in the guard. Padding makes the noise look too weak there, and a
drifting baseline leaves the guard's level later on. Either would pass for an early arrival.
"""

from functools import lru_cache

import numpy as np

from uwbkit.toa.interference import ROUNDING, inspected, sample_power

_MIN_RUN = 10  # equal samples; fewer hardly lower the measured noise
_CHANCE_RUN = 1e-15  # a run of equal samples that noise gives more rarely than this is padding
_MAX_REPEATS = 0.75  # where more samples equal their neighbour, the noise is too faint to record
_NOISE_SAMPLES = 32  # the fewest that show what the noise is like
_MIN_GUARD_LEFT = 0.25  # of the guard: with less, the sensitivity is not what the user planned
_OUT_OF_BAND = 3e-4  # of the mean spectrum: more than the standard pulse leaks out of its band
_HARMLESS_NOISE = 3e-7  # of the peak power: such noise stays below the detector's dynamic range

_N_BLOCKS, _MIN_BLOCK_SAMPLES = 64, 4
_FRAMES_FOR_DRIFT = 4  # these show whether there is drift, and where the signal lies
_MAX_DEGREE = 5  # follows a ramp, a settling curve, or one cycle of a slow wave
_BLOCKS_PER_DEGREE = 8
_SIGNAL_OVER_NOISE = 2  # a block whose variance is this many times the guard's holds signal
_NOISE_FLOOR = 1e-6  # of the highest variance: keeps the fit well conditioned without any noise
_DRIFT_OVER_CHANCE = 5  # an F ratio, which noise in one real frame passes once in 3,000


def recorded_span(frames: np.ndarray, n_guard: int) -> slice:
    """The samples between any padding in the guard and any padding at the frames' end.

    Padding is a run of equal samples, of any value, beside noise. Frames without noise, or with
    noise below one step of the converter, also have such runs, but they are not padded.
    """
    some = inspected(frames)
    tolerance = ROUNDING**2 * np.vdot(some[0], some[0]).real
    # Every long run holds one of these pairs of neighbours, so most frames need no closer look.
    probes = np.append(np.arange(0, n_guard, _MIN_RUN - 1), some.shape[1] - 2)
    if sample_power(some[:, probes] - some[:, probes + 1]).min() > tolerance:
        return slice(0, None)
    if len(some) > 1 and np.ptp(np.abs(some), axis=0).max() ** 2 <= tolerance:
        return slice(0, None)  # noise would differ between the frames
    repeats = sample_power(np.diff(some)) <= tolerance
    begin = max(_padding_end(*pair, n_guard) for pair in zip(some, repeats, strict=True))
    n_needed = max(_NOISE_SAMPLES, round(_MIN_GUARD_LEFT * n_guard))
    if begin and n_guard - begin < n_needed:
        raise ValueError(
            f"the guard ({n_guard} samples) is padded with a constant, such as zero, up to sample "
            f"{begin}. Measuring the noise needs {n_needed} recorded samples at the guard's end: "
            "give frames whose guard holds the receiver's own noise"
        )
    n_at_end = int(repeats.all(axis=0)[::-1].argmin())
    is_noisy = repeats[:, begin : n_guard - 1].mean() < _MAX_REPEATS
    return slice(begin, -n_at_end if is_noisy and n_at_end >= _MIN_RUN else None)


def without_drift(frames: np.ndarray, n_guard: int, *, always: bool = False) -> np.ndarray:
    """Subtract each frame's slow baseline, if the frames clearly have one or if `always`.

    The baseline is a polynomial, fitted by weighted least squares to the means of short blocks.
    Signal raises the variance within a block and lowers its weight, so the quiet blocks decide.
    The guard alone would not do: a slope too slight to see there can be large at the frame's end.
    """
    n_samples = frames.shape[1]
    width = max(_MIN_BLOCK_SAMPLES, n_samples // _N_BLOCKS)
    n_blocks = n_samples // width

    def blocks_of(rows: np.ndarray) -> np.ndarray:
        return rows[:, : n_blocks * width].reshape(len(rows), n_blocks, width)

    blocks = blocks_of(frames[:: max(1, len(frames) // _FRAMES_FOR_DRIFT)])
    means = blocks @ np.full(width, 1 / width, frames.dtype)
    variance = (np.vecdot(blocks, blocks).real / width - sample_power(means)).mean(axis=0)
    noise = max(variance[: max(1, n_guard // width)].mean(), _NOISE_FLOOR * variance.max())
    if noise <= 0 or n_blocks < _BLOCKS_PER_DEGREE:
        return frames
    # A block's mean has the variance noise / width, plus up to the whole power of its signal.
    weights = 1 / (noise / width + np.maximum(0, variance - _SIGNAL_OVER_NOISE * noise))
    basis, at_blocks = _polynomials(n_samples, width)
    to_coefficients = np.linalg.solve(at_blocks * weights @ at_blocks.T, at_blocks * weights).T
    fitted = means @ to_coefficients @ at_blocks
    explained = (sample_power(fitted) @ weights).mean() / len(basis)
    left_over = (sample_power(means - fitted) @ weights).mean() / (n_blocks - len(basis))
    if not always and explained < _DRIFT_OVER_CHANCE * max(1, left_over):
        return frames
    baseline = blocks_of(frames).mean(axis=2) @ to_coefficients @ basis
    return np.subtract(frames, baseline, out=baseline)


@lru_cache(maxsize=2)
def _polynomials(n_samples: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Legendre polynomials in rows: their value at each sample, and their mean in each block."""
    n_blocks = n_samples // width
    degree = min(_MAX_DEGREE, n_blocks // _BLOCKS_PER_DEGREE)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, n_samples), degree).T
    return basis, basis[:, : n_blocks * width].reshape(-1, n_blocks, width).mean(axis=2)


def _padding_end(frame: np.ndarray, repeats: np.ndarray, n_guard: int) -> int:
    """The sample after the last padding that starts in this frame's guard, or 0 if there is none.

    `repeats` says whether each sample equals the next. If noise repeats a sample with probability
    p, it gives a run of n with a probability of about p^n.
    """
    edges = np.r_[0, np.flatnonzero(~repeats) + 1, frame.size]
    is_long = (np.diff(edges) >= min(_MIN_RUN, n_guard)) & (edges[:-1] < n_guard)
    for run in np.flatnonzero(is_long[:-1])[::-1]:
        begin, end = edges[run : run + 2]
        beside = np.r_[repeats[:begin], repeats[end : max(n_guard, end + _NOISE_SAMPLES)]]
        chance = (beside.sum() + 1) / (beside.size + 2)
        is_unlikely = chance < _MAX_REPEATS and chance ** (end - begin) < _CHANCE_RUN
        if end < n_guard:
            is_padding = is_unlikely
        else:
            recorded = frame[: edges[-2] + 1]  # without any padding at its end
            is_padding = (is_unlikely or begin == 0) and _is_noise(recorded, repeats, end, n_guard)
        if is_padding:
            return int(end)
    return 0


def _is_noise(frame: np.ndarray, repeats: np.ndarray, begin: int, n_guard: int) -> bool:
    """Whether noise starts at `begin`, after a silent guard, and not just a noise-free signal.

    Noise lasts to the frame's end. It either starts just where the guard ends, or shows as a floor
    both in time and in the spectrum. A signal alone dies away, or keeps to the pulse's band.
    """
    last_quarter = repeats[: frame.size - 1][-((repeats.size - n_guard) // 4) :]
    if last_quarter.mean() > _MAX_REPEATS or frame.size - begin < _NOISE_SAMPLES:
        return False
    rest = frame[begin:] - frame[begin:].mean()
    spectrum = sample_power(np.fft.fft(rest * np.hanning(rest.size)))
    power = sample_power(frame[begin:] - frame[begin - 1])
    is_broad = np.quantile(spectrum, 0.1) > _OUT_OF_BAND * spectrum.mean()
    one_step = power[power > 0].min()  # a floor no higher is the converter's rounding of the signal
    is_steady = np.quantile(power, 0.1) > max(one_step, _HARMLESS_NOISE * power.max())
    return bool(begin <= n_guard + 1 or (is_broad and is_steady))
