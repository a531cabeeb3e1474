"""The first path in one frame: detect it at a set false-alarm rate, then time it."""

import math

import numpy as np
from scipy import special

from uwbkit.toa.baselines import matched_filter
from uwbkit.toa.onset import checked_start
from uwbkit.toa.ray_fit import earliest_ray, energy_quantiles

FALSE_ALARM_RATE = 1e-6  # for each call. One false alarm costs metres, so they must be very rare
_DYNAMIC_RANGE = 10**4.5  # 45 dB. A path so far under the strongest is taken for its ringing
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
_STRONG_SHARE, _MAX_STRONG = 0.1, 200  # of the peak power, and in number: these show the pulse
_MIN_WIDTH = 1.5  # samples. A DW1000's are too coarse to show a shape, and correcting them harmed
_SHAPE_WIDTHS = 6  # on each side of its centre, which spans a doublet
_RISE_SPREADS = 3  # standard deviations of the learned pulse's energy in time; set on CM5 to CM9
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
        return _leading_edge(frame, n_guard, false_alarm_rate)
    lead, last = energy_quantiles(template, _TEMPLATE_TAIL, 1 - _TEMPLATE_TAIL)
    template = template[lead : last + 1]
    template = template / np.linalg.norm(template)
    if _is_undersampled(template):
        power = np.abs(template) ** 2
        n_ringing = max(0, int(np.argmax(power > _RINGING_SHARE * power.max())) - 1)
        return _leading_edge(frame, n_guard, false_alarm_rate, n_ringing) - int(lead)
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
    output: np.ndarray, n_quiet: int, false_alarm_rate: float, peak_power: float = 0.0
) -> tuple[int | None, float, np.ndarray]:
    """The first sample over the threshold, that threshold, and the power of each sample.

    `peak_power` is that of the strongest path, if it lies beyond the end of `output`.
    """
    power = output.real**2 + output.imag**2
    threshold = max(
        detection_threshold(output[:n_quiet], false_alarm_rate / (power.size - n_quiet)),
        _OVER_GUARD_PEAK * power[:n_quiet].max(),
        max(peak_power, power.max()) / _DYNAMIC_RANGE,
    )
    crossings = np.flatnonzero(power > threshold)
    return (int(crossings[0]) if crossings.size else None), threshold, power


def _leading_edge(
    frame: np.ndarray, n_guard: int, false_alarm_rate: float, n_ringing: int = 0
) -> float:
    """Where a pulse starts that rings faintly for `n_ringing` samples before it rises.

    An edge is late in two ways: a whole path may stay under the threshold, and a weak pulse
    passes it later than a strong one. The frame's own strong paths show the pulse's shape well
    enough to correct both.
    """
    edge, threshold, power = _first_crossing(frame, n_guard, false_alarm_rate)
    if edge is None:
        return math.nan
    noise, width = power[:n_guard].mean(), _width(frame, int(power.argmax()))
    foot = max(_EDGE_OVER_NOISE * noise, threshold / _EDGE_OVER_NOISE)
    main_lobe = None if n_ringing else _past_ringing(frame, power, edge, noise, width)
    edge = main_lobe or edge
    while edge > n_guard and power[edge - 1] > foot:
        if main_lobe and (frame[edge - 1] * frame[main_lobe].conjugate()).real <= 0:
            break
        edge -= 1
    while power[edge] < _RINGING_SHARE * power[edge : edge + 2 * n_ringing + 1].max():
        edge += 1
    start = edge - n_ringing - 0.5  # the edge lies between the last quiet sample and this one
    if main_lobe or n_ringing or width < _MIN_WIDTH:
        return start

    shape, rise = _learned_pulse(frame, power, threshold, width)
    # A baseband pulse may have side lobes under the noise, which are neither a path nor a flank.
    may_ring = _is_baseband(frame, width)
    # The filter sees only earlier samples, so that it cannot smear the edge itself.
    end = max(n_guard, edge - may_ring * int(_RINGING_WIDTHS * width))
    ahead = np.convolve(frame[:end], shape[::-1].conj())[shape.size // 2 :]
    strongest = power.max() / np.abs(shape).max() ** 2  # as it would leave the filter
    weak, _, filtered = _first_crossing(ahead, n_guard, false_alarm_rate, strongest)
    if weak is not None:
        return min(start, weak + int(filtered[weak : weak + shape.size].argmax()) - rise)
    height = power[edge : edge + int(rise) + 1].max() / foot
    return start if may_ring else start - _time_walk(height, rise)


def _width(frame: np.ndarray, peak: int) -> float:
    """The samples in which the signal near `peak` changes by its own size: 1 / (2 pi bandwidth)."""
    near = frame[max(0, peak - _AROUND_PEAK) : peak + _AROUND_PEAK + 1]
    return max(1.0, float(np.linalg.norm(near) / np.linalg.norm(np.diff(near, prepend=0))))


def _learned_pulse(
    frame: np.ndarray, power: np.ndarray, threshold: float, width: float
) -> tuple[np.ndarray, float]:
    """The pulse's rough shape, with unit energy, and the samples from its start to its centre.

    It is the sum of the waveforms around the strongest samples, each turned to the same phase.
    Other rays overlap these with random phases, and so tend to cancel.
    """
    strong = np.flatnonzero(power > max(threshold, _STRONG_SHARE * power.max()))[:_MAX_STRONG]
    lags = np.arange(-int(_SHAPE_WIDTHS * width), int(_SHAPE_WIDTHS * width) + 1)
    shape = frame[strong].conj() @ frame.take(strong[:, None] + lags, mode="clip")
    shape /= np.linalg.norm(shape)
    return shape, _RISE_SPREADS * float(np.linalg.norm(shape * lags))


def _time_walk(peak_over_level: float, rise: float) -> float:
    """How long after its start a pulse passes a level, given the ratio R of their powers.

    A Gaussian flank passes the level at a time before the peak that is proportional to
    sqrt(ln R). The pulse starts `rise` before its peak, where R is the dynamic range.
    """
    return rise * (1 - math.sqrt(np.clip(math.log(peak_over_level, _DYNAMIC_RANGE), 0, 1)))


def _past_ringing(
    frame: np.ndarray, power: np.ndarray, crossing: int, noise: float, width: float
) -> int | None:
    """A sample of the main lobe, if the detection at `crossing` is only that pulse's ringing.

    Ringing is faint beside what follows, in line with its phase, and ends in a lobe of the other
    sign. A weak path may be as faint, but it has a size and a phase of its own.
    """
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
    return main if rings and _is_baseband(frame, width) else None


def _is_baseband(frame: np.ndarray, width: float) -> bool:
    """Whether sums of neighbours outgrow those of white noise. A doublet's cancel instead."""
    n_summed, totals = 6 * math.ceil(_LOBE_WIDTHS * width), np.cumsum(frame)
    sums = totals[n_summed:] - totals[:-n_summed]
    return bool(np.vdot(sums, sums).real > n_summed * np.vdot(frame, frame).real)
