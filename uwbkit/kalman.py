"""The one Kalman kernel, and the fixed-interval smoother that is built on it.

The state is D positions, D velocities and any constants, m in all. Along each axis the velocity is
an Ornstein-Uhlenbeck process,

    dv/dt = -decay * v + white noise of spectral density q,

which with no decay is the usual constant-velocity model. An update measures the position along a
direction, which is what a range does once it is linearised. The steps work in place on belief `f`
of a `bank` (F, m + 1, m): row 0 is its mean, and the other rows its covariance.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from uwbkit.compiling import compiled, inlined

Transition: TypeAlias = tuple[float, float, float, float, float]


@compiled
def transition(dt: float, decay_hz: float) -> Transition:
    """One axis's F = [[1, f_pv], [0, f_vv]] and Q / q, as (f_pv, f_vv, q_pp, q_pv, q_vv)."""
    x = decay_hz * dt
    if x < 1e-3:  # the exact form would lose its digits, so take the start of its series
        f_pv, q_pp = dt * (1 - x / 2 + x * x / 6), dt**3 * (1 / 3 - x / 4 + 7 * x * x / 60)
    else:
        f_pv = -math.expm1(-x) / decay_hz
        q_pp = (dt - f_pv - decay_hz * f_pv**2 / 2) / decay_hz**2
    f_vv = 1 - decay_hz * f_pv
    return f_pv, f_vv, q_pp, f_pv**2 / 2, f_pv * (1 + f_vv) / 2


@inlined
def propagate(d: int, m: int, bank: np.ndarray, f: int, q: float, step: Transition) -> None:
    """The time update: x <- F x and P <- F P F^T + Q."""
    f_pv, f_vv, q_pp, q_pv, q_vv = step
    for i in range(d):
        for j in range(m):
            bank[f, 1 + i, j] += f_pv * bank[f, 1 + d + i, j]
            bank[f, 1 + d + i, j] *= f_vv
    for i in range(m + 1):
        for j in range(d):
            bank[f, i, j] += f_pv * bank[f, i, d + j]
            bank[f, i, d + j] *= f_vv
    for i in range(d):
        bank[f, 1 + i, i] += q * q_pp
        bank[f, 1 + i, d + i] += q * q_pv
        bank[f, 1 + d + i, i] += q * q_pv
        bank[f, 1 + d + i, d + i] += q * q_vv


@inlined
def predict(d: int, m: int, bank: np.ndarray, f: int, q: float, dt: float) -> None:
    """The time update of the constant-velocity model."""
    propagate(d, m, bank, f, q, transition(dt, 0.0))


@inlined
def project(
    d: int, m: int, bank: np.ndarray, f: int, direction: np.ndarray, cross_covariance: np.ndarray
) -> float:
    """H P H^T, for H = [direction, 0]. P H^T goes into `cross_covariance`."""
    variance = 0.0
    for i in range(m):
        cross_covariance[i] = 0.0
        for j in range(d):
            cross_covariance[i] += bank[f, 1 + i, j] * direction[j]
    for i in range(d):
        variance += direction[i] * cross_covariance[i]
    return variance


@inlined
def update(
    m: int, bank: np.ndarray, f: int, cross_covariance: np.ndarray, step: float, shrink: float
) -> None:
    """The measurement update: x += c * step and P -= c c^T * shrink, where c = P H^T.

    In Kalman's filter, `shrink` is one over the innovation's variance, and `step` is the innovation
    times that.
    """
    for i in range(m):
        bank[f, 0, i] += cross_covariance[i] * step
        for j in range(m):
            bank[f, 1 + i, j] -= shrink * (cross_covariance[i] * cross_covariance[j])


@inlined
def copy_belief(m: int, source: np.ndarray, f: int, target: np.ndarray, g: int) -> None:
    """Copy belief `f` of one bank to belief `g` of another."""
    for i in range(m + 1):
        for j in range(m):
            target[g, i, j] = source[f, i, j]


@compiled
def invert(m: int, matrix: np.ndarray) -> None:
    """Invert a small positive definite matrix in place, by Gauss and Jordan."""
    for c in range(m):
        pivot, matrix[c, c] = 1 / matrix[c, c], 1.0
        for j in range(m):
            matrix[c, j] *= pivot
        for i in range(m):
            if i != c:
                factor, matrix[i, c] = matrix[i, c], 0.0
                for j in range(m):
                    matrix[i, j] -= factor * matrix[c, j]


class Smoothed(NamedTuple):
    """The smoother's answer at each of n measurements.

    `state` is (n, 2D) and `covariance_m2` (n, D, D). `effort` (n,) is w^T Q^-1 w for the smoothed
    process noise w of each step. `freedom` (n,) is what that would be on average if q were right:
    the step's degrees of freedom.
    """

    state: np.ndarray
    covariance_m2: np.ndarray
    effort: np.ndarray
    freedom: np.ndarray


def smooth_linear(
    time_s: np.ndarray,
    direction: np.ndarray,
    observed_m: np.ndarray,
    precision: np.ndarray,
    process_noise: np.ndarray,
    guess_m: np.ndarray,
    start_sd_m: float,
    speed_sd_m_s: float,
    decay_hz: float = 0.0,
) -> Smoothed:
    """Smooth ``observed_m[k] = direction[k] @ position(time_s[k]) + noise``.

    If `direction` is (n, 2D) and not (n, D), it multiplies the position and then the velocity.
    `precision` (n,) is one over the noise's variance, and may be zero. `process_noise` (n,) is q,
    in m^2/s^3, on the step that leads to each time. The track starts at rest at `guess_m[0]`, give
    or take `start_sd_m` and `speed_sd_m_s`. It starts afresh in the same way after a silence in
    which the position's sd has grown to ten times `start_sd_m`.
    """
    n, d = guess_m.shape
    given = (time_s, direction, observed_m, precision, process_noise, guess_m)
    arguments: list[Any] = [np.require(each, float, ["C", "W"]) for each in given]
    start = np.diag(np.repeat([start_sd_m**2, speed_sd_m_s**2], d).astype(float))
    # NumPy allocates the large arrays, because it asks for huge pages and numba does not.
    out = Smoothed(np.empty((n, 2 * d)), np.empty((n, d, d)), np.zeros(n), np.zeros(n))
    arguments += [start, decay_hz, np.empty((n, 2 * d + 1, 2 * d)), out]
    _smooth((0,) * d, (0,) * direction.shape[1], *arguments)
    return out


@compiled
def _smooth(
    axes: tuple[int, ...],
    measured: tuple[int, ...],
    time_s: np.ndarray,
    direction: np.ndarray,
    observed_m: np.ndarray,
    precision: np.ndarray,
    process_noise: np.ndarray,
    guess_m: np.ndarray,
    start: np.ndarray,
    decay_hz: float,
    predicted: np.ndarray,
    out: Smoothed,
) -> None:
    """Filter forwards, and then go back by the modified Bryson-Frazier recursion.

    That gives Rauch, Tung and Striebel's answer, and inverts no matrix. It carries the gradient g
    and the curvature G of the log likelihood of the measurements from k on. With the predicted x
    and P, the innovation e, its variance S and the gain K, each step back is

        g <- (I - K H)^T g + H^T e / S          smoothed state      = x + P g
        G <- (I - K H)^T G (I - K H) + H^T H / S    smoothed covariance = P - P G P
        g <- F^T g,  G <- F^T G F               effort = g^T Q g,  freedom = trace(Q G)

    The lengths of `axes` and `measured` are D and the width of `direction`. As lengths of tuples
    they are known when the kernel is compiled, so that its loops unroll.
    """
    n, d, m, h = len(time_s), len(axes), 2 * len(axes), len(measured)
    is_fresh, now, cross = np.empty(n, np.bool_), np.zeros((1, m + 1, m)), np.empty(m)
    for k in range(n):
        step = transition(time_s[k] - time_s[max(k - 1, 0)], decay_hz)
        propagate(d, m, now, 0, process_noise[k], step)
        is_fresh[k] = k == 0 or not now[0, 1, 0] < 100 * start[0, 0]
        for j in range(m * is_fresh[k]):
            now[0, 0, j] = guess_m[k, j] if j < d else 0.0
            for i in range(m):
                now[0, 1 + i, j] = start[i, j]
        copy_belief(m, now, 0, predicted, k)
        innovation = observed_m[k]
        for i in range(h):
            innovation -= direction[k, i] * now[0, 0, i]
        shrink = precision[k] / (1 + precision[k] * project(h, m, now, 0, direction[k], cross))
        update(m, now, 0, cross, shrink * innovation, shrink)

    later = np.zeros((m + 1, m))  # row 0 is g, and the other rows are G
    for k in range(n - 1, -1, -1):
        variance = project(h, m, predicted, k, direction[k], cross)
        shrink = precision[k] / (1 + precision[k] * variance)
        innovation = observed_m[k]
        for i in range(h):
            innovation -= direction[k, i] * predicted[k, 0, i]
        for i in range(m + 1):
            along = -innovation if i == 0 else 0.0
            for j in range(m):
                along += later[i, j] * cross[j]
            for j in range(h):
                later[i, j] -= shrink * along * direction[k, j]
        for j in range(m):
            along = -direction[k, j] if j < h else 0.0
            for i in range(m):
                along += cross[i] * later[1 + i, j]
            for i in range(h):
                later[1 + i, j] -= shrink * along * direction[k, i]
        for i in range(m):
            out.state[k, i] = predicted[k, 0, i]
            for j in range(m):
                out.state[k, i] += predicted[k, 1 + i, j] * later[0, j]
        for i in range(d):
            project(m, m, later[None], 0, predicted[k, 1 + i], cross)
            for j in range(i + 1):
                variance = predicted[k, 1 + i, j]
                for c in range(m):
                    variance -= cross[c] * predicted[k, 1 + j, c]
                out.covariance_m2[k, i, j] = out.covariance_m2[k, j, i] = variance
        if is_fresh[k]:
            later[:] = 0.0
            continue
        f_pv, f_vv, q_pp, q_pv, q_vv = transition(time_s[k] - time_s[k - 1], decay_hz)
        for i in range(d):
            p, v, q = later[0, i], later[0, d + i], process_noise[k]
            out.effort[k] += q * (q_pp * p * p + 2 * q_pv * p * v + q_vv * v * v)
            pp, pv, vv = later[1 + i, i], later[1 + i, d + i], later[1 + d + i, d + i]
            out.freedom[k] += q * (q_pp * pp + 2 * q_pv * pv + q_vv * vv)
        for i in range(d):
            for j in range(m + 1):
                later[j, d + i] = f_pv * later[j, i] + f_vv * later[j, d + i]
        for i in range(d):
            for j in range(m):
                later[1 + d + i, j] = f_pv * later[1 + i, j] + f_vv * later[1 + d + i, j]
