"""The three estimators that Yin compares against. Each returns a position in samples."""

import numpy as np

from uwbkit.compiling import compiled

BIN_S = 4e-9
NORMALISED_THRESHOLD = 0.6  # eq. 20
_TIED = 1 - 1e-12  # values in this ratio differ only by rounding error


def first_highest(sizes: np.ndarray) -> int:
    """Like `argmax`, but rounding error cannot break a tie. Integer samples often give ties."""
    return int(np.argmax(sizes >= _TIED * sizes.max()))


def bin_edges(n_samples: int, n_guard: int, sample_rate_hz: float) -> np.ndarray:
    """Edges, in samples, of the whole energy bins that follow the guard."""
    width = min(max(1, round(BIN_S * sample_rate_hz)), n_samples - n_guard)
    return np.arange(n_guard, n_samples + 1, width)


@compiled
def mean_power(frames: np.ndarray) -> np.ndarray:
    """Each sample's power, averaged over the frames."""
    power = np.zeros(frames.shape[1])
    for frame in frames:
        for sample in range(power.size):
            power[sample] += (frame[sample].real ** 2 + frame[sample].imag ** 2) * (1 / len(frames))
    return power


def bin_energies(frames: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The energy in each bin, averaged over the frames."""
    return np.add.reduceat(mean_power(frames)[: edges[-1]], edges[:-1])


def max_energy(energies: np.ndarray, edges: np.ndarray) -> float:
    """The centre of the strongest bin."""
    return _centre(edges, first_highest(energies))


def normalised_threshold(energies: np.ndarray, edges: np.ndarray) -> float:
    """The centre of the first bin that lies 60% of the way from the weakest to the strongest."""
    threshold = energies.min() + NORMALISED_THRESHOLD * np.ptp(energies)
    return _centre(edges, int(np.argmax(energies >= _TIED * threshold)))


def matched_filter(frame: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Element k is the frame's correlation with a pulse that starts at sample k."""
    if frame.dtype != complex or template.dtype != float or template.size > frame.size:
        return np.correlate(frame, template)
    return _correlate_parts(np.ascontiguousarray(frame).view(float), template).view(complex)


def correlation_peak(average_frame: np.ndarray, n_guard: int, template: np.ndarray) -> float:
    """Where the matched filter's output is highest."""
    return float(n_guard + first_highest(np.abs(matched_filter(average_frame[n_guard:], template))))


@compiled
def _correlate_parts(parts: np.ndarray, template: np.ndarray) -> np.ndarray:
    """The usual case, with real and imaginary parts in turn: four times as fast as NumPy."""
    output = np.zeros(parts.size - 2 * (template.size - 1))
    for lag in range(template.size):
        weight, shifted = template[lag], parts[2 * lag :]
        for index in range(output.size):
            output[index] += weight * shifted[index]
    return output


def _centre(edges: np.ndarray, index: int) -> float:
    return float(edges[index] + edges[index + 1]) / 2
