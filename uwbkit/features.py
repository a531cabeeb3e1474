"""Features of a channel impulse response that tell a clear path from a blocked one."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uwbkit.recordings import Captures

FEATURES = (
    "log_energy",
    "log_peak",
    "log_rise_time",
    "log_mean_delay",
    "log_delay_spread",
    "log_kurtosis",
)

WINDOW_TAPS = 128  # 38 m of extra path, beyond which indoor echoes are lost in the noise
LEAD_TAPS = 5  # the window opens early enough to hold the whole leading edge
_WINDOW = range(-LEAD_TAPS, WINDOW_TAPS - LEAD_TAPS)
NOISE_TAPS = range(-200, -20)  # from the first path: early enough to miss a late estimate of it
RISE_START_SIGMAS = 6.0  # the rise begins clear of the noise ...
RISE_END_SHARE = 0.6  # ... and ends at this share of the peak
_CAPTURES_PER_BATCH = 2048  # bounds the memory of the intermediate arrays

# DW1000 User Manual, section 4.7: the offset for each pulse repetition frequency in MHz.
POWER_OFFSET_DB = {16: 113.77, 64: 121.74}
_CIR_POWER_SCALE = 2.0**17


def cir_features(captures: Captures) -> pd.DataFrame:
    """The six features of each capture, as natural logarithms: one row each, all finite.

    They describe the magnitude, divided by the preamble count, in a window of 128 taps that opens
    5 taps before the first path. Times are in taps. The rise time can be zero, so its column is
    ``log(1 + rise time)``. The columns are `FEATURES`; no label, range or group is among them.
    """
    values = np.empty((len(captures), len(FEATURES)))
    for start in range(0, len(captures), _CAPTURES_PER_BATCH):
        rows = slice(start, start + _CAPTURES_PER_BATCH)
        with np.errstate(all="ignore"):
            values[rows] = _log_features(captures[rows])
    _refuse_faulty(~(captures.usable() & np.isfinite(values).all(axis=1)))
    return pd.DataFrame(values, columns=FEATURES)


def cir_windows(captures: Captures) -> np.ndarray:
    """The raw input of a learner: each capture's magnitudes in a window, (n_captures, 128).

    It is the window of `cir_features`. Column 5 is the tap that holds the first path. Magnitudes
    are divided by the preamble count and not scaled further, and taps beyond the record are 0.
    """
    _refuse_faulty(~captures.usable())
    return np.nan_to_num(_around_first_path(captures, _WINDOW), copy=False)


def _refuse_faulty(is_faulty: np.ndarray) -> None:
    if is_faulty.any():
        raise ValueError(
            f"capture {is_faulty.argmax()} has a missing value, no preamble count or no signal at "
            "its first path: leave it out"
        )


def received_power_dbm(
    cir_power: ArrayLike, preamble_count: ArrayLike, prf_mhz: Literal[16, 64] = 64
) -> np.ndarray:
    """A DW1000's estimate of the whole received power, from its CIR_PWR and RXPACC registers."""
    return _dbm(_CIR_POWER_SCALE * np.asarray(cir_power, dtype=float), preamble_count, prf_mhz)


def first_path_power_dbm(
    amplitudes: ArrayLike, preamble_count: ArrayLike, prf_mhz: Literal[16, 64] = 64
) -> np.ndarray:
    """A DW1000's estimate of the first path's power. `amplitudes` is (..., 3): FP_AMPL1 to 3."""
    return _dbm((np.asarray(amplitudes, float) ** 2).sum(axis=-1), preamble_count, prf_mhz)


def _dbm(power: np.ndarray, preamble_count: ArrayLike, prf_mhz: int) -> np.ndarray:
    if prf_mhz not in POWER_OFFSET_DB:
        raise ValueError(f"prf_mhz is 16 or 64, not {prf_mhz!r}")
    return 10 * np.log10(power / np.asarray(preamble_count, float) ** 2) - POWER_OFFSET_DB[prf_mhz]


def _log_features(captures: Captures) -> np.ndarray:
    window = _around_first_path(captures, _WINDOW)
    power = np.nan_to_num(window**2)
    energy = power.sum(axis=1)
    peak = np.sqrt(power.max(axis=1))

    # A tap spans one unit of time, so it has a centre and a variance of its own.
    time = np.arange(WINDOW_TAPS) + 0.5
    mean_delay = (power * time).sum(axis=1) / energy
    delay_variance = (power * (time - mean_delay[:, None]) ** 2).sum(axis=1) / energy + 1 / 12

    squared_deviation = (window - _mean_of_recorded(window)[:, None]) ** 2
    kurtosis = _mean_of_recorded(squared_deviation**2) / _mean_of_recorded(squared_deviation) ** 2
    kurtosis = np.fmax(kurtosis, 1.0)  # its least value, which a flat window is given

    noise = np.sqrt(_mean_of_recorded(_around_first_path(captures, NOISE_TAPS) ** 2))
    low, high = RISE_START_SIGMAS * noise, RISE_END_SHARE * peak
    # Where the noise is unknown, or hides the rise, the chip's first path marks its start.
    rise_start = np.where((low > 0) & (low < high), _first_tap_at(window, low), LEAD_TAPS)
    rise_time = np.maximum(_first_tap_at(window, high) - rise_start, 0)

    columns = [energy, peak, 1 + rise_time, mean_delay, np.sqrt(delay_variance), kurtosis]
    return np.log(np.column_stack(columns))


def _around_first_path(captures: Captures, offsets: range) -> np.ndarray:
    """Magnitudes per preamble symbol at these taps from the first path; NaN beyond the record."""
    taps = np.floor(captures.first_path_tap).astype(int)[:, None] + np.array(offsets)
    recorded = np.clip(taps, 0, captures.cir.shape[1] - 1)
    samples = np.take_along_axis(captures.cir, recorded, axis=1)
    magnitude = np.hypot(samples.real, samples.imag, dtype=float)
    return np.where(taps == recorded, magnitude / captures.preamble_count[:, None], np.nan)


def _mean_of_recorded(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)


def _first_tap_at(window: np.ndarray, level: np.ndarray) -> np.ndarray:
    return (window >= level[:, None]).argmax(axis=1)
