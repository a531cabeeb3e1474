"""An iterated, robust Rauch-Tung-Striebel smoother that estimates its own noise levels.

The state is position and velocity. The velocity decays with the time constant T, and is driven by
white noise of spectral density q, the process noise. The track p(t) minimises::

    sum over ranges of loss((range - distance(p)) / sd) + integral of |p'' + p' / T|^2 / (2 q) dt

Each pass linearises the ranges about the track and runs the linear smoother of `uwbkit.kalman`. It
then revises every range's weight, each anchor's noise sd and the process noise. Weights and noise
come from leave-one-out residuals, which compare a range with what all the other ranges predict. So
a track that has bent towards an outlier does not hide it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from uwbkit.geometry import on_side
from uwbkit.kalman import Smoothed, smooth_linear
from uwbkit.logtrack.inputs.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.model.loss import MEAN_WEIGHT, SKEW, TDOA_NARROWING, robust_sd, skewed, weight
from uwbkit.logtrack.solve.fixes import rough_track
from uwbkit.metrics import interpolate

# The time in which an unobserved velocity decays to 1 / e. Without it, the track runs away whenever
# too few anchors are heard.
DECAY_S = 5.0
# The degrees of freedom behind each local process noise, which make it accurate to about 25%.
_FREEDOM_PER_ESTIMATE = 40.0
_LOCAL_RATIO = (1e-2, 10.0)  # how far a local process noise may stray from the whole log's
# With odometry: the time that one local process noise covers, the degrees of freedom that its prior
# is worth, and its limits in m^2/s^3.
_SLIP_S, _SLIP_PRIOR, _SLIP_LIMITS = 1.0, 0.1, (1e-8, 30.0)
_LEAST_RANGES_FOR_OWN_NOISE = 30
# An anchor's noise is capped at the larger of this multiple of the pooled noise and this length. An
# anchor that is worse is faulty, and its ranges must count as outliers.
_NOISIEST, _NOISIEST_M = 5, 0.3
# The prior of the noise sd, and its weight as a number of ranges. It matters only in a tiny log.
_USUAL_NOISE_M, _USUAL_NOISE_WORTH = 0.05, 2


@dataclass(frozen=True)
class Fit:
    """The smoother's state between passes. Arrays have one row for each range, except `noise_m`.

    - `residual_m` is the calibrated range minus the track's distance.
    - `surprise` is the leave-one-out residual over its sd, and `weight` the robust weight.
    - `noise_m` (A,) is each anchor's noise sd, and `process_noise` is in m^2/s^3.
    - `is_wild` marks the stretches in which no rough fix fitted. Differences are not used there:
      those of a drone on the ground agree well enough to pull the track far away.
    - `freedom` is the track's effective number of parameters along its least certain direction.
    - `inflation` multiplies the noise variance, to allow for errors that are correlated in time.
    """

    position_m: np.ndarray
    residual_m: np.ndarray
    surprise: np.ndarray
    weight: np.ndarray
    noise_m: np.ndarray
    process_noise: np.ndarray
    is_wild: np.ndarray
    freedom: float = 0.0
    inflation: float = 1.0


def first_fit(ranges: Ranges) -> Fit:
    """The starting point: rough fixes joined by straight lines, with generous noise levels."""
    chain = rough_track(ranges)
    position_m = interpolate(ranges.time_s, chain.time_s, chain.position_m)
    return fit_about(ranges, position_m, chain.is_wild)


def fit_about(ranges: Ranges, position_m: np.ndarray, is_wild: np.ndarray) -> Fit:
    """A fit that starts from a rough track (n, D)."""
    residual_m = ranges.residual_m(position_m)
    noise_m = max(2 * robust_sd(residual_m), _USUAL_NOISE_M)  # a fix hides part of the noise
    # Start with a high process noise, which lets the track stray by one sd of the noise in each
    # round. A low one would reject corners as outliers, and then never be raised.
    process_noise = max(noise_m, 2 * ranges.change_m) ** 2 / ranges.round_s**3
    return Fit(
        position_m=position_m,
        residual_m=residual_m,
        surprise=residual_m / noise_m,
        weight=weight(residual_m / noise_m) * ~(is_wild & ranges.site.is_tdoa),
        noise_m=np.full(len(ranges.site.ends), noise_m),
        is_wild=is_wild,
        process_noise=np.full(len(ranges), process_noise),
    )


def refine(ranges: Ranges, fit: Fit, n_passes: int) -> Fit:
    """Make `n_passes` over the ranges."""
    for _ in range(n_passes):
        fit = _one_pass(ranges, fit)
    return fit


def allow_for_correlation(ranges: Ranges, fit: Fit) -> Fit:
    """Set the fit's `inflation`, without which the smoother takes drifting errors for movement.

    The inflation is the Allan variance of each anchor's surprises, over the value that independent
    errors would give. It is taken at the time over which the smoother averages along its least
    certain direction.
    """
    batch = round(2 * len(ranges) / ranges.round_length / max(fit.freedom, 1))
    batch = min(batch, len(ranges) // (20 * ranges.round_length))
    seen = independent = 0.0
    for rows in ranges.by_anchor:
        if batch > 1 and len(rows) >= 2 * batch:
            error = np.clip(fit.surprise[rows[: len(rows) // batch * batch]], -3, 3)
            change = np.diff(error.reshape(-1, batch).mean(axis=1))
            seen += batch * float(change @ change) / 2
            independent += len(change) * float(error.var())
    return replace(fit, inflation=max(seen / independent, 1.0)) if independent else fit


def smooth(ranges: Ranges, fit: Fit) -> tuple[Smoothed, np.ndarray]:
    """One Gauss-Newton step at the fit's weights, and the directions (n, D) that it used."""
    site = ranges.site
    distance_m, direction = site.predict(fit.position_m, ranges.anchor)
    guess_m = fit.position_m - site.centre_m  # so that map coordinates lose no digits
    # Wide enough to say nothing, and narrow enough for the smoother to keep its digits.
    start_sd_m = min(ranges.reach_m, 300 * float(fit.noise_m.min()))
    smoothed = smooth_linear(
        ranges.time_s,
        direction,
        ranges.range_m - distance_m + np.einsum("nd,nd->n", direction, guess_m),
        _precision(ranges, fit),
        fit.process_noise,
        guess_m,
        start_sd_m,
        speed_sd_m_s=start_sd_m / ranges.round_s / 3,
        decay_hz=1 / DECAY_S,
        steps=ranges.wheel_steps,
    )
    position_m = smoothed.state[:, : site.n_axes]
    position_m[:] = on_side(position_m + site.centre_m, site.limits).clip(*site.box_m)
    return smoothed, direction


def _variance_m2(ranges: Ranges, noise_m: np.ndarray) -> np.ndarray:
    return (noise_m**2)[ranges.anchor] + ranges.nlos_m2


def _precision(ranges: Ranges, fit: Fit) -> np.ndarray:
    """One over the variance with which each range enters the linear smoother."""
    return fit.weight / (MEAN_WEIGHT * fit.inflation * _variance_m2(ranges, fit.noise_m))


def _one_pass(ranges: Ranges, fit: Fit) -> Fit:
    """Smooth once, and then re-estimate the weights, the range noise and the process noise.

    With u a range's direction, P the smoothed covariance and w its precision:

        leverage h = w u^T P u
        leave-one-out residual = residual / (1 - h),  with the variance sd^2 + u^T P u / (1 - h)
    """
    smoothed, direction = smooth(ranges, fit)
    position_m = smoothed.state[:, : ranges.site.n_axes].copy()
    residual_m = ranges.residual_m(position_m)
    spread_m2 = np.einsum("nde,nd,ne->n", smoothed.covariance_m2, direction, direction).clip(0)
    redundancy = np.maximum(1 - spread_m2 * _precision(ranges, fit), 1e-3)  # one less the leverage
    variance_m2 = _variance_m2(ranges, fit.noise_m)
    # Where no fix fitted, the track's own variance is left out: it would readmit the wild ranges.
    left_out_m2 = variance_m2 + ~fit.is_wild * spread_m2 / redundancy / fit.inflation
    error_m = residual_m / redundancy * np.sqrt(variance_m2 / left_out_m2)
    is_used = ~(fit.is_wild & ranges.site.is_tdoa)
    noise_m = _revised_noise(ranges, error_m, is_used, float(redundancy.sum()))
    surprise = error_m / np.sqrt(_variance_m2(ranges, noise_m))
    narrowed = TDOA_NARROWING * surprise if ranges.site.is_tdoa else skewed(surprise, SKEW)
    new_weight = weight(narrowed) * is_used
    return replace(
        fit,
        position_m=position_m,
        residual_m=residual_m,
        surprise=surprise,
        # Without damping, the weights of neighbouring ranges oscillate.
        weight=0.3 * fit.weight + 0.7 * new_weight,
        noise_m=noise_m,
        process_noise=_revised_process_noise(ranges, fit.process_noise, smoothed),
        freedom=float(len(ranges) - redundancy.sum()) * _weakest_share(smoothed.covariance_m2),
    )


def _weakest_share(covariance_m2: np.ndarray) -> float:
    """The fraction of the track's degrees of freedom that lies along its least certain direction.

    For this motion model, a direction's degrees of freedom go as its variance to the power -1/3.
    """
    variance_m2 = np.linalg.eigvalsh(covariance_m2[:: len(covariance_m2) // 100 + 1])
    freedom = variance_m2.clip(1e-12) ** (-1 / 3)
    return float(np.median(freedom[:, -1] / freedom.sum(axis=1)))


def _revised_noise(
    ranges: Ranges, error_m: np.ndarray, is_used: np.ndarray, n_redundant: float
) -> np.ndarray:
    """Each anchor's noise sd (A,), from the leave-one-out errors of links that are likely clear.

    No anchor may be quieter than the pooled estimate. Otherwise the track would follow that anchor,
    which would lower its estimated noise further. Differences all get the pooled one: an anchor's
    error enters several of them, and cancels best if their weights are equal.
    """
    share = _USUAL_NOISE_WORTH / (_USUAL_NOISE_WORTH + n_redundant)
    is_clear = is_used & (ranges.nlos_m2 <= max(np.quantile(ranges.nlos_m2, 0.3), NOISE_FLOOR_M**2))
    pooled_m = np.sqrt((1 - share) * robust_sd(error_m[is_clear]) ** 2 + share * _USUAL_NOISE_M**2)
    if ranges.site.is_tdoa:
        return np.full(len(ranges.site.ends), max(pooled_m, NOISE_FLOOR_M))
    own_m = [
        robust_sd(error_m[rows]) if len(rows) >= _LEAST_RANGES_FOR_OWN_NOISE else 0.0
        for rows in (rows[is_clear[rows]] for rows in ranges.by_anchor)
    ]
    return np.clip(own_m, max(pooled_m, NOISE_FLOOR_M), max(_NOISIEST * pooled_m, _NOISIEST_M))


def _revised_process_noise(ranges: Ranges, current: np.ndarray, smoothed: Smoothed) -> np.ndarray:
    """One step of MacKay's fixed-point iteration for the q of greatest marginal likelihood.

        q <- q * (sum of w^T Q^-1 w) / (sum of degrees of freedom)

    Here w is the smoothed process noise of a step, and Q its prior covariance. The sums run over
    stretches with equal degrees of freedom, so a tag that rests and then runs gets a q for each.
    """
    freedom, spent = np.maximum(smoothed.freedom, 0), smoothed.effort * current
    if freedom.sum() < 1e-3:
        return current
    if ranges.odometry:
        return _slip_noise(ranges, current, spent, freedom)
    overall = max(spent.sum() / freedom.sum(), 1e-12 * NOISE_FLOOR_M**2 / ranges.round_s**3)
    n_parts = 4
    part = (np.cumsum(freedom) * (n_parts / _FREEDOM_PER_ESTIMATE)).astype(np.intp)
    spent_near, freedom_near = (
        ndimage.gaussian_filter1d(np.bincount(part, values), n_parts / 3)
        for values in (spent, freedom)
    )
    local = (spent_near + 1e-9 * overall) / (freedom_near + 1e-9)
    return np.clip(local, _LOCAL_RATIO[0] * overall, _LOCAL_RATIO[1] * overall)[part]


def _slip_noise(
    ranges: Ranges, current: np.ndarray, spent: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """The same step with odometry, where q is tiny until a wheel slips or the odometry is silent.

    Slips are short, so every second gets its own q. The prior is the log's median, and is weak.
    """
    part = ((ranges.time_s - ranges.time_s[0]) / max(_SLIP_S, ranges.round_s)).astype(np.intp)
    part = np.diff(part, prepend=0).clip(max=5).cumsum()  # a long silence needs no memory
    spent_near, freedom_near = (
        ndimage.gaussian_filter1d(np.bincount(part, values), 1.0) for values in (spent, freedom)
    )
    local = (spent_near + _SLIP_PRIOR * np.median(current)) / (freedom_near + _SLIP_PRIOR)
    return local.clip(*_SLIP_LIMITS)[part]
