"""The first path in one frame: detect it at a set false-alarm rate, then time it."""

import math

import numpy as np
from scipy import special

from uwbkit.toa.baselines import matched_filter
from uwbkit.toa.onset import checked_start
from uwbkit.toa.ray_fit import earliest_ray, energy_quantiles

FALSE_ALARM_RATE = 1e-6  # for each call. One false alarm costs metres, so they must be very rare
DYNAMIC_RANGE_DB = 45  # weaker than this, under the strongest path, is taken for its ringing
_OVER_GUARD_PEAK = 1.5  # in power; it matters only when the noise is not Gaussian
_CORRELATION_LAGS = 16
_EDGE_OVER_NOISE = 5  # in power; the foot of an edge, once the edge is known to be real
_RINGING_SHARE = 0.04  # of its peak power: just over the side lobes of a root raised cosine
_RINGING_FALL = 1.15  # its side lobes' power stays under (this / lag in widths) ** 4
_RINGING_WIDTHS = 9  # farther off, they are beyond the dynamic range
_LOBE_WIDTHS = 2  # the last side lobe lies this near the main one
_LEAST_LOBE = 0.07  # of the peak's amplitude: samples may miss half of that lobe's 0.14
_LOBE_SLANT = 0.25  # 14 degrees, which later paths may turn it by
_AROUND_PEAK = 8  # samples on each side, which show how fast the signal changes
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
    lead, last = energy_quantiles(template, _TEMPLATE_TAIL, 1 - _TEMPLATE_TAIL)
    template = template[lead : last + 1]
    template = template / np.linalg.norm(template)
    if _is_undersampled(template):
        power = np.abs(template) ** 2
        n_ringing = max(0, int(np.argmax(power > _RINGING_SHARE * power.max())) - 1)
        return _energy_edge(frame, n_guard, false_alarm_rate, n_ringing) - int(lead)
    # Outputs from here on overlap the time after the guard.
    n_quiet = n_guard - template.size + 1
    output = matched_filter(frame, template)
    crossing, threshold, power = _first_crossing(output, n_quiet, false_alarm_rate)
    if crossing is None:
        return math.nan
    fitted, noise = earliest_ray(frame, template, crossing, threshold), power[:n_quiet].mean()
    return checked_start(frame, template, power, crossing, fitted, noise, threshold) - int(lead)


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
    main_lobe = None if n_ringing else _past_ringing(frame, power, sample, power[:n_guard].mean())
    sample = main_lobe or sample
    while sample > n_guard and power[sample - 1] > foot:
        if main_lobe and (frame[sample - 1] * frame[main_lobe].conjugate()).real <= 0:
            break
        sample -= 1
    while power[sample] < _RINGING_SHARE * power[sample : sample + 2 * n_ringing + 1].max():
        sample += 1
    return sample - n_ringing - 0.5  # the edge lies between the last quiet sample and this one


def _past_ringing(frame: np.ndarray, power: np.ndarray, crossing: int, noise: float) -> int | None:
    """A sample of the main lobe, if the detection at `crossing` is only that pulse's ringing.

    Ringing is faint beside what follows, in line with its phase, and ends in a lobe of the other
    sign. A weak path may be as faint, but it has a size and a phase of its own.
    """
    near = frame[max(0, power.argmax() - _AROUND_PEAK) : power.argmax() + _AROUND_PEAK + 1]
    width = max(1.0, float(np.linalg.norm(near) / np.linalg.norm(np.diff(near, prepend=0))))
    lags = np.arange(1, int(_RINGING_WIDTHS * width) + 1)
    most = np.minimum(_RINGING_SHARE, (_RINGING_FALL * width / lags) ** 4)
    main, sd = crossing, math.sqrt(noise)
    while main < frame.size - 1 and (
        power[main] < power[crossing]
        or abs(frame[main]) - sd < math.sqrt((most * power.take(main + lags, mode="clip")).max())
    ):
        main += 1
    reach = math.ceil(_LOBE_WIDTHS * width)
    peak = main + int(power[main : main + reach].argmax())
    if main == crossing or not power[peak]:
        return None
    ahead = frame[max(0, min(crossing, main - reach)) : main] / frame[peak]
    slant = _LOBE_SLANT * np.linalg.norm(ahead.real) + sd * math.sqrt(ahead.size / power[peak])
    rings = ahead.real[-reach:].min() < -_LEAST_LOBE and np.linalg.norm(ahead.imag) < slant
    return main if rings and _is_baseband(frame, 6 * reach) else None


def _is_baseband(frame: np.ndarray, n_summed: int) -> bool:
    """Whether sums of neighbours outgrow those of white noise. A doublet's cancel instead."""
    sums = np.convolve(frame, np.ones(n_summed))
    return bool(np.vdot(sums, sums).real > n_summed * np.vdot(frame, frame).real)
