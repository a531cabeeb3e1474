"""Where multipath begins, when its rays are too many to fit one by one.

For each candidate start, the samples are Gaussian: a first ray there, perhaps a short gap, and
then a haze of rays with random gains. The likelihoods of all candidates come from one Cholesky
factor, because each has the rays of the next and one more.
"""

import numpy as np
from scipy import linalg

from uwbkit.toa.ray_fit import FLANK_ENERGY, delayed_pulses, energy_quantiles

# Lengths are in widths of the matched filter's peak: 2.2 ns for the pulse of IEEE 802.15.4.
_STEPS = 8  # candidates in a width
_BEFORE, _AFTER = 4, 1.5  # the search, around the detection and the fitted ray
_TAIL = 3  # rays this far past the last sample still reach it
_MAX_BODY = 6  # a longer pulse, such as a chirp, has no one peak to cut the samples at
GAPS = [0, 2, 4, 8]  # in steps
HAZE = 0.15  # the power of one step's rays, over that of the first ray
_MODEL_ERROR = 1e-4  # of the power nearby, which no template matches better
_FAR_RINGING = 1e-5  # of the strongest path's power: a real pulse rings on beyond its template
_WRONG_SHAPE = 0.01  # of a lone ray's energy; a roll-off that is off by 0.1 leaves half of it
_TAIL_SHARE = 0.02  # the posterior's share in each tail that rules a fitted ray out


def checked_start(
    frame: np.ndarray,
    template: np.ndarray,
    power: np.ndarray,
    crossing: int,
    fitted: float,
    noise: float,
    threshold: float,
) -> float:
    """The `fitted` start, unless the posterior of the onset rules it out: then its median.

    `template` has unit energy. `power` is its matched filter's, which has a mean of `noise` in the
    guard and first passes `threshold` at `crossing`.
    """
    width = 2 / np.linalg.norm(np.diff(template, prepend=0, append=0))
    early, peak, late = energy_quantiles(template, FLANK_ENERGY, 0.5, 1 - FLANK_ENERGY)
    begin, end = max(0, int(min(crossing, fitted) - _BEFORE * width)), fitted + _AFTER * width
    sample = np.arange(begin + early, min(frame.size, end + peak), dtype=int)
    if late - early > _MAX_BODY * width or not sample.size or begin >= power.size:
        return fitted
    samples = frame[sample]
    alone = delayed_pulses(template, np.array([fitted - sample[0]]), sample.size)[0]
    explained = abs(np.vdot(alone, samples)) / (np.linalg.norm(alone) * np.linalg.norm(samples))
    if 1 - explained**2 < _WRONG_SHAPE:
        return fitted  # one ray, and what is left may be the template's fault
    step = width / _STEPS
    start = np.arange(begin, end + _TAIL * width, step)
    loudest = np.maximum.accumulate(power[begin : int(start[-1] + width) + 2]).clip(threshold)

    def level(at: np.ndarray) -> np.ndarray:
        return np.interp(at + width - begin, np.arange(loudest.size), loudest)

    sd = np.sqrt(noise + _FAR_RINGING * power.max() + _MODEL_ERROR * level(sample - peak + width))
    rays = delayed_pulses(template, start - sample[0], sample.size)
    rays *= np.sqrt(HAZE * level(start))[:, None] / sd
    share = np.cumsum(first_ray_chances(rays[::-1], samples / sd)[::-1])
    low, median, high = np.interp([_TAIL_SHARE, 0.5, 1 - _TAIL_SHARE], share, start + step / 2)
    return fitted if low <= fitted <= high else float(median)


def first_ray_chances(rays: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The chance that each row of `rays`, latest first, is the first to arrive.

    The noise in `samples` and the gain of each ray in the haze have a variance of 1.
    """
    n = len(rays)
    factor = np.linalg.cholesky(np.eye(n) + rays.conj() @ rays.T)
    news = linalg.solve_triangular(factor, rays.conj() @ samples, lower=True, check_finite=False)
    of_haze = np.r_[0, np.cumsum(np.abs(news) ** 2 - 2 * np.log(factor.diagonal().real))]
    # Row k of the factor, summed back over a gap, is ray k given only the rays beyond that gap.
    beyond = np.arange(n)[:, None] - np.arange(GAPS[-1] + 1)
    band = np.take_along_axis(factor, beyond.clip(0), axis=1) * (beyond >= 0)
    seen = np.abs(np.cumsum(band * news[beyond], axis=1)) ** 2 / HAZE
    spread = 1 + (np.cumsum(np.abs(band) ** 2, axis=1) - 1) / HAZE
    log_likelihood = (of_haze[beyond.clip(0)] + seen / spread - np.log(spread))[:, GAPS]
    likelihood = np.exp(log_likelihood - log_likelihood.max()).sum(axis=1)
    return likelihood / likelihood.sum()
