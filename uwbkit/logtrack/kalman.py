"""The linear core: a constant-velocity Kalman filter and Rauch-Tung-Striebel smoother.

The state is D positions and D velocities. Each step takes one scalar measurement of the position
along a direction, which is what a range is once it has been linearised.
"""

from typing import NamedTuple

import numpy as np
from numba import njit


class Smoothed(NamedTuple):
    """The smoother's answer at each of n measurements.

    `state` is (n, 2D) and `covariance_m2` (n, D, D). `effort` (n,) is the squared acceleration
    that the smoothed track spends on each step, in units of the prior's, and `freedom` (n,) is
    what it would spend on average if the process noise were right: its degrees of freedom.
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
    reach_m: float,
    speed_sd_m_s: float,
) -> Smoothed:
    """Smooth ``observed_m[k] = direction[k] @ position(time_s[k]) + noise``.

    `precision` (n,) is one over the noise's variance, and may be zero. `process_noise` (n,) is
    the spectral density of the acceleration, in m^2/s^3, on the step that leads to each time.
    The track starts at rest at `guess_m[0]`, give or take `reach_m` and `speed_sd_m_s`. It starts
    afresh in the same way after a silence in which the tag could have gone anywhere.
    """
    axes = (0,) * direction.shape[1]  # a tuple's length is fixed at compile time: loops unroll
    arrays = (time_s, direction, observed_m, precision, process_noise, guess_m)
    state, covariance, fresh = _filter(
        axes, *map(np.ascontiguousarray, arrays), reach_m, speed_sd_m_s
    )
    effort, freedom = _smooth(axes, time_s, process_noise, state, covariance, fresh)
    return Smoothed(state, covariance[:, : len(axes), : len(axes)].copy(), effort, freedom)


@njit(cache=True, inline="always")
def _coast(d: int, x: np.ndarray, p: np.ndarray, dt: float) -> None:
    """x = F x and P = F P F', in place. A negative step undoes a positive one."""
    for i in range(d):
        x[i] += dt * x[d + i]
        for j in range(2 * d):
            p[i, j] += dt * p[d + i, j]
    for i in range(2 * d):
        for j in range(d):
            p[i, j] += dt * p[i, d + j]


@njit(cache=True, inline="always")
def _add_process_noise(d: int, p: np.ndarray, q: float, dt: float) -> None:
    for i in range(d):
        p[i, i] += q * dt * dt * dt / 3
        p[i, d + i] += q * dt * dt / 2
        p[d + i, i] += q * dt * dt / 2
        p[d + i, d + i] += q * dt


@njit(cache=True, error_model="numpy")
def _filter(
    axes: tuple[int, ...],
    time_s: np.ndarray,
    direction: np.ndarray,
    observed_m: np.ndarray,
    precision: np.ndarray,
    process_noise: np.ndarray,
    guess_m: np.ndarray,
    reach_m: float,
    speed_sd_m_s: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n, d, m = len(time_s), len(axes), 2 * len(axes)
    state, covariance, fresh = np.empty((n, m)), np.empty((n, m, m)), np.empty(n, np.bool_)
    x, p, ph = np.empty(m), np.empty((m, m)), np.empty(m)
    for k in range(n):
        dt = time_s[k] - time_s[max(k - 1, 0)]
        if dt > 0:
            _coast(d, x, p, dt)
            _add_process_noise(d, p, process_noise[k], dt)
        fresh[k] = k == 0 or not p[0, 0] < 100 * reach_m * reach_m
        if fresh[k]:
            for i in range(m):
                for j in range(m):
                    p[i, j] = 0.0
            for i in range(d):
                x[i], x[d + i] = guess_m[k, i], 0.0
                p[i, i], p[d + i, d + i] = reach_m * reach_m, speed_sd_m_s * speed_sd_m_s
        innovation, spread = observed_m[k], 0.0
        for i in range(m):
            ph[i] = 0.0
            for j in range(d):
                ph[i] += p[i, j] * direction[k, j]
        for i in range(d):
            innovation -= direction[k, i] * x[i]
            spread += direction[k, i] * ph[i]
        gain = precision[k] / (1 + precision[k] * spread)
        for i in range(m):
            x[i] += ph[i] * gain * innovation
            state[k, i] = x[i]
            for j in range(i + 1):
                p[i, j] -= ph[i] * ph[j] * gain
                p[j, i] = covariance[k, i, j] = covariance[k, j, i] = p[i, j]
    return state, covariance, fresh


@njit(cache=True, error_model="numpy")
def _smooth(
    axes: tuple[int, ...],
    time_s: np.ndarray,
    process_noise: np.ndarray,
    state: np.ndarray,
    covariance: np.ndarray,
    fresh: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Turn filtered states and covariances into smoothed ones, in place.

    With B = Q P^-1 at the predicted P, the smoother's gain is F^-1 (I - B). Written so, the
    covariance is a sum of two positive terms and survives steps of a microsecond.
    """
    n, d, m = len(time_s), len(axes), 2 * len(axes)
    effort, freedom = np.zeros(n), np.zeros(n)
    x, pull = np.empty(m), np.empty(m)
    p, keep, work = np.empty((m, m)), np.empty((m, m)), np.empty((m, m))
    for k in range(n - 1, 0, -1):
        if fresh[k]:
            continue
        dt, q = time_s[k] - time_s[k - 1], process_noise[k]
        source = k - 1 if dt > 0 else k
        for i in range(m):
            x[i] = state[source, i]
            for j in range(m):
                p[i, j] = covariance[source, i, j]
        if dt > 0:
            q_pp, q_pv, q_vv = q * dt * dt * dt / 3, q * dt * dt / 2, q * dt
            _coast(d, x, p, dt)
            _add_process_noise(d, p, q, dt)
            for c in range(m):  # Gauss-Jordan inversion in place; P is positive definite
                pivot, p[c, c] = 1 / p[c, c], 1.0
                for j in range(m):
                    p[c, j] *= pivot
                for i in range(m):
                    if i != c:
                        factor, p[i, c] = p[i, c], 0.0
                        for j in range(m):
                            p[i, j] -= factor * p[c, j]
            for i in range(m):
                pull[i] = 0.0
                for j in range(m):
                    pull[i] += p[i, j] * (state[k, j] - x[j])
            for i in range(d):
                moved, sped = (
                    q_pp * pull[i] + q_pv * pull[d + i],
                    q_pv * pull[i] + q_vv * pull[d + i],
                )
                effort[k] += moved * pull[i] + sped * pull[d + i]
                x[i], x[d + i] = state[k, i] - moved, state[k, d + i] - sped
                for j in range(m):
                    keep[i, j] = -(q_pp * p[i, j] + q_pv * p[d + i, j])
                    keep[d + i, j] = -(q_pv * p[i, j] + q_vv * p[d + i, j])
            for i in range(m):
                freedom[k] -= keep[i, i]
                for j in range(m):
                    product = 0.0
                    for c in range(m):
                        product += keep[i, c] * covariance[k, c, j]
                    freedom[k] += product * p[j, i]
                    work[i, j] = covariance[k, i, j] + product
            for i in range(m):
                keep[i, i] += 1.0
            for i in range(m):
                for j in range(i + 1):
                    if j < d:
                        product = keep[i, j] * q_pp + keep[i, d + j] * q_pv
                    else:
                        product = keep[i, j - d] * q_pv + keep[i, j] * q_vv
                    for c in range(m):
                        product += work[i, c] * keep[j, c]
                    p[i, j] = p[j, i] = product
            _coast(d, x, p, -dt)
        for i in range(m):
            state[k - 1, i] = x[i]
            for j in range(m):
                covariance[k - 1, i, j] = p[i, j]
    return effort, freedom
