"""The waveform features of Yin's Table 2, from which a regressor predicts the range error."""

import numpy as np

WAVEFORM_FEATURES = (
    "peak",
    "energy",
    "mean_delay_s",
    "delay_spread_s",
    "kurtosis",
    "n_strong_samples",
    "n_samples_for_energy",
)
STRONG_WITHIN_DB = 10  # the paper's X, which it leaves open
ENERGY_SHARE = 0.85  # the paper's x, likewise


def waveform_features(frame: np.ndarray, sample_rate_hz: float) -> dict[str, float]:
    """Seven features of one frame without its guard. The eighth is the estimated distance."""
    power = frame.real**2 + frame.imag**2
    index = np.arange(power.size, dtype=float)
    strongest_first = np.sort(power)[::-1]
    energy, peak_power = power.sum(), strongest_first[0]
    mean_index = power @ index / energy
    values = (
        np.sqrt(peak_power),
        energy,
        mean_index / sample_rate_hz,
        np.sqrt(power @ (index - mean_index) ** 2 / energy) / sample_rate_hz,
        power.size * (power @ power) / energy**2,
        np.count_nonzero(power > peak_power * 10 ** (-STRONG_WITHIN_DB / 10)),
        np.searchsorted(np.cumsum(strongest_first), ENERGY_SHARE * energy, "right") + 1,
    )
    return dict(zip(WAVEFORM_FEATURES, map(float, values), strict=True))
