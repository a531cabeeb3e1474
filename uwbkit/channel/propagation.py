"""What distance and frequency do to the whole response."""

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.channel.models import ChannelModel, channel_model

MODEL_BAND_HZ = (2e9, 10e9)


def draw_path_loss_db(
    model: str | ChannelModel, distance_m: ArrayLike, rng: np.random.Generator
) -> np.ndarray:
    """Loss at each distance, with log-normal shadowing. The antennas' 3 dB is not included."""
    model = channel_model(model)
    distance_m = np.asarray(distance_m, dtype=float)
    if not np.all(distance_m > 0):
        raise ValueError("path loss needs distances above 0 m")
    mean_db = model.loss_at_1_m_db + 10 * model.loss_exponent * np.log10(distance_m)
    return mean_db + rng.normal(0, model.shadowing_db, distance_m.shape)


def with_frequency_dependence(
    waveform: np.ndarray, sample_rate_hz: float, model: str | ChannelModel
) -> np.ndarray:
    """Tilt a waveform's spectrum by the model's power law, keeping its energy.

    That holds from 2 to 10 GHz, and its gain is held constant outside. The filter has no
    delay, so it spreads a pulse both ways in time.
    """
    model = channel_model(model)
    n_padded = 2 * waveform.size  # or the tail would wrap round into the guard
    frequency_hz = np.clip(np.abs(np.fft.fftfreq(n_padded, 1 / sample_rate_hz)), *MODEL_BAND_HZ)
    relative = frequency_hz / (model.centre_frequency_ghz * 1e9)
    gain = relative ** (-model.kappa_multiple * model.kappa)
    tilted = np.fft.ifft(np.fft.fft(waveform, n_padded) * gain)[: waveform.size]
    return tilted * (np.linalg.norm(waveform) / np.linalg.norm(tilted))
