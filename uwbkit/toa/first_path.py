"""The first path in one frame: detect it at a set false-alarm rate, then time it."""

import math

import numpy as np
from scipy import special

from uwbkit.toa.baselines import matched_filter
from uwbkit.toa.ray_fit import earliest_ray

FALSE_ALARM_RATE = 1e-6  # for each call. One false alarm costs metres, so they must be very rare
DYNAMIC_RANGE_DB = 45  # weaker than this, under the strongest path, is taken for its ringing
_OVER_GUARD_PEAK = 1.5  # in power; it matters only when the noise is not Gaussian
_CORRELATION_LAGS = 16
_EDGE_OVER_NOISE = 5  # in power; the foot of an edge, once the edge is known to be real
_RINGING_SHARE = 0.04  # of its peak power: just over the side lobes of a root raised cosine
_ALIASED_SHARE = 0.02  # of a template's energy, in the top fifth of the band
_TEMPLATE_TAIL = 1e-7  # share of a template's energy that may be cut from each end


def first_path(
    frame: np.ndarray,
    n_guard: int,
    template: np.ndarray | None = None,
    false_alarm_rate: float = FALSE_ALARM_RATE,
) -> float:
    """The sample, with its fraction, at which the first pulse starts. NaN if there is none."""
    if template is None:
        return _energy_edge(frame, n_guard, false_alarm_rate)
    energy_share = np.cumsum(np.abs(template) ** 2) / np.sum(np.abs(template) ** 2)
    lead, last = np.searchsorted(energy_share, [_TEMPLATE_TAIL, 1 - _TEMPLATE_TAIL])
    template = template[lead : last + 1]
    template = template / np.linalg.norm(template)
    if _is_undersampled(template):
        power = np.abs(template) ** 2
        n_ringing = max(0, int(np.argmax(power > _RINGING_SHARE * power.max())) - 1)
        return _energy_edge(frame, n_guard, false_alarm_rate, n_ringing) - int(lead)
    # Outputs from here on overlap the time after the guard.
    n_quiet = n_guard - template.size + 1
    output = matched_filter(frame, template)
    crossing, threshold, _ = _first_crossing(output, n_quiet, false_alarm_rate)
    if crossing is None:
        return math.nan
    return earliest_ray(frame, template, crossing, threshold) - int(lead)


def detection_threshold(quiet: np.ndarray, probability: float) -> float:
    """The power that Gaussian noise like `quiet` passes with this probability at one sample.

    The ratio of a sample's power to a measured noise power has an F distribution, whose tail
    allows for a short guard. Correlated samples count as fewer independent ones.
    """
    energy = np.vdot(quiet, quiet).real
    if not energy:
        return 0.0
    lags = range(1, min(_CORRELATION_LAGS, quiet.size // 4))
    correlation = np.array([np.vdot(quiet[lag:], quiet[:-lag]) for lag in lags]) / energy
    n_independent = quiet.size / (1 + 2 * np.sum(np.abs(correlation) ** 2))
    # Noise along one line in the complex plane, whatever its angle, has one degree of freedom.
    n_parts = 1 if abs(np.dot(quiet, quiet)) > 0.9 * energy else 2
    share = special.betaincinv(n_parts * n_independent / 2, n_parts / 2, probability)
    return float(energy / quiet.size * n_independent * (1 / share - 1))


def _is_undersampled(template: np.ndarray) -> bool:
    """Energy near the Nyquist frequency means that the pulse is unknown between its samples."""
    spectrum = np.abs(np.fft.fft(template, 8 * template.size)) ** 2
    near_nyquist = np.abs(np.fft.fftfreq(spectrum.size)) > 0.4
    return bool(spectrum[near_nyquist].sum() > _ALIASED_SHARE * spectrum.sum())


def _first_crossing(
    output: np.ndarray, n_quiet: int, false_alarm_rate: float
) -> tuple[int | None, float, np.ndarray]:
    power = output.real**2 + output.imag**2
    threshold = max(
        detection_threshold(output[:n_quiet], false_alarm_rate / (power.size - n_quiet)),
        _OVER_GUARD_PEAK * power[:n_quiet].max(),
        power.max() * 10 ** (-DYNAMIC_RANGE_DB / 10),
    )
    crossings = np.flatnonzero(power > threshold)
    return (int(crossings[0]) if crossings.size else None), threshold, power


def _energy_edge(
    frame: np.ndarray, n_guard: int, false_alarm_rate: float, n_ringing: int = 0
) -> float:
    """Where a pulse starts that rings faintly for `n_ringing` samples before it rises."""
    sample, threshold, power = _first_crossing(frame, n_guard, false_alarm_rate)
    if sample is None:
        return math.nan
    foot = max(_EDGE_OVER_NOISE * power[:n_guard].mean(), threshold / _EDGE_OVER_NOISE)
    while sample > n_guard and power[sample - 1] > foot:
        sample -= 1
    while power[sample] < _RINGING_SHARE * power[sample : sample + 2 * n_ringing + 1].max():
        sample += 1
    return sample - n_ringing - 0.5  # the edge lies between the last quiet sample and this one
