"""Reading the arrival off the entropy series: Yin's rule as printed, and our corrected form."""

import math
from functools import lru_cache

import numpy as np
import scipy  # which loads scipy.stats, a slow import, only when it is used
from scipy import special

from uwbkit.toa.entropy_series import EntropySeries

THRESHOLD_FACTOR = 2.5
_WINDOW_S = 0.1e-9  # half a lobe of the shortest UWB pulses: crossings within it share a cause
_GRID_POINTS = 256  # for the distribution of a window's sum; values are rounded up, to be safe
_RATE_STEP = 1.05  # crossing rates are rounded up by this ratio, so that levels can be reused
_MANY_CROSSINGS = 10  # at each sample; from here on a fall is close to Gaussian
_OVER_GUARD_FALL = 1.25  # in white noise the chance level is nearly always the higher
_SKEW_MARGIN = 1.5  # on the Gaussian level, for the skew that remains


def largest_step(entropy_nat: np.ndarray) -> float:
    """Eq. 16 to 18: the largest step of the series, then back to where its fall began."""
    return _search_back(entropy_nat, int(np.abs(np.diff(entropy_nat)).argmax()), 0)


def first_fall(series: EntropySeries, sample_rate_hz: float, false_alarm_rate: float) -> float:
    """The corrected rule: search back from the first fall that noise cannot explain, or NaN."""
    entropy_nat, n_guard = series.distinct_nat, series.n_guard
    window, level_nat = fall_test(series, sample_rate_hz, false_alarm_rate)
    first = n_guard - window + 1
    fall_nat = entropy_nat[first:-window] - entropy_nat[first + window :]
    significant = np.flatnonzero(fall_nat > level_nat)
    if not significant.size:
        return math.nan
    begin = first + significant[0]
    steepest = begin + np.diff(entropy_nat[begin : begin + window + 1]).argmin()
    return _search_back(entropy_nat, max(int(steepest), n_guard), n_guard)


def fall_test(
    series: EntropySeries, sample_rate_hz: float, false_alarm_rate: float
) -> tuple[int, float]:
    """The number of samples over which a fall is measured, and the nats that it must exceed."""
    entropy_nat, n_guard = series.distinct_nat, series.n_guard
    window = min(max(1, round(_WINDOW_S * sample_rate_hz)), n_guard // 2)
    guard_fall_nat = entropy_nat[: n_guard - window] - entropy_nat[window:n_guard]
    per_sample = false_alarm_rate / (entropy_nat.size - n_guard)
    n_crossings = int(series.n_crossing[:n_guard].sum()) + 1
    rate = n_crossings / (series.n_frames * n_guard)
    # The guard shows the crossing rate only so well: take two standard errors more.
    rate *= 1 + 2 / math.sqrt(n_crossings)
    rate = min(1.0, _RATE_STEP ** math.ceil(math.log(rate, _RATE_STEP)))
    level_nat = chance_fall_nat(series.n_frames, rate, window, per_sample)
    if series.n_frames * rate > _MANY_CROSSINGS:
        # That level ignores the groups that crossings break up, which now matter.
        settled = guard_fall_nat[n_guard // 4 :]
        n_sd = _SKEW_MARGIN * -special.stdtrit(max(1, settled.size / window - 1), per_sample)
        level_nat = min(level_nat, n_sd * settled.std())
    # On real radios a pattern that repeats in every frame makes crossings agree in the guard too.
    return window, float(max(level_nat, _OVER_GUARD_FALL * guard_fall_nat.max()))


@lru_cache(maxsize=1024)
def chance_fall_nat(n_frames: int, crossing_rate: float, window: int, probability: float) -> float:
    """A fall over `window` samples that noise exceeds with at most this probability.

    When m frames cross at one sample they join one symbol, which lowers the entropy by at most
    m ln m / N. In noise m is binomial. A window's distribution is that of one sample, convolved.
    """
    crossings = np.arange(n_frames + 1)
    chance = scipy.stats.binom.pmf(crossings, n_frames, crossing_rate)
    possible = chance > probability * 1e-6
    fall_nat = special.xlogy(crossings, crossings)[possible] / n_frames
    step_nat = max(fall_nat.max(), 1 / n_frames) / _GRID_POINTS
    one_sample = np.bincount(np.ceil(fall_nat / step_nat).astype(int), chance[possible])
    in_window = np.ones(1)
    for _ in range(window):
        in_window = np.convolve(in_window, one_sample)
    chance_of_at_least = np.cumsum(in_window[::-1])[::-1]
    return float(np.count_nonzero(chance_of_at_least > probability) * step_nat)


def _search_back(entropy_nat: np.ndarray, sample: int, earliest: int) -> float:
    while sample > earliest and entropy_nat[sample] < entropy_nat[sample - 1]:
        sample -= 1
    return float(sample)
