"""Bringing repeated CIRs of one link onto one time axis.

A radio's CIR slides within its window from frame to frame, while the estimators need frames whose
samples correspond. The shifts come from the CIRs alone, so the chip's own first-path estimate is
not borrowed.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

_N_PASSES = 2  # against one frame, then against the average, which has far less noise
_STEPS_PER_SAMPLE = 4  # fine enough that a parabola through the peak is good to 0.01 sample


def align_frames(frames: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Frames shifted to match each other, and the delay of each, in samples with their fraction.

    `frames` has shape (n_frames, n_samples), real or complex, with any phase and gain in each
    frame. Both are kept. Sample ``k`` of an aligned frame was at ``k + delay`` in the original;
    shifts are circular, and the median delay is zero. The signal must show in every single frame.
    """
    is_complex = np.iscomplexobj(frames)
    samples = np.asarray(frames, dtype=complex if is_complex else float)
    if samples.ndim != 2 or not samples.size or not np.isfinite(samples).all():
        raise ValueError("frames must have shape (n_frames, n_samples), without NaN or infinity")
    n_samples = samples.shape[1]
    spectra = fft.fft(samples)
    turn = 2j * np.pi * fft.fftfreq(n_samples)
    # A frame of middling energy is neither a failed reception nor a burst of interference.
    # Frames may be scaled to equal energy, so take the first that ties with the median.
    sizes = np.linalg.norm(samples, axis=1)
    middling = np.isclose(sizes, np.sort(sizes)[len(sizes) // 2], rtol=1e-6, atol=0)
    reference = spectra[middling.argmax()]
    for _ in range(_N_PASSES):
        delays = np.array([_peak_lag(spectrum * reference.conj()) for spectrum in spectra])
        shifted = spectra * np.exp(turn * delays[:, None])
        reference = np.exp(-1j * np.angle(shifted @ reference.conj())) @ shifted
    delays -= np.median(delays)
    aligned = fft.ifft(spectra * np.exp(turn * delays[:, None]))
    return (aligned if is_complex else aligned.real), delays


def _peak_lag(cross_spectrum: np.ndarray) -> float:
    """Where the size of a circular cross-correlation peaks, within half a frame of zero."""
    n_samples = len(cross_spectrum)
    size = np.abs(fft.ifft(fft.fftshift(cross_spectrum), n_samples * _STEPS_PER_SAMPLE))
    step = int(size.argmax())
    before, peak, after = size.take([step - 1, step, step + 1], mode="wrap")
    curvature = 2 * peak - before - after
    lag = (step + ((after - before) / (2 * curvature) if curvature else 0)) / _STEPS_PER_SAMPLE
    return (lag + n_samples / 2) % n_samples - n_samples / 2
