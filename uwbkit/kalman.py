"""The one Kalman kernel, and the Rauch-Tung-Striebel smoother that is built on it.

The state is D positions, D velocities and any constants, m in all. The acceleration is white noise.
An update measures the position along a direction, which is what a range does once it is linearised.
The steps work in place on belief `f` of a `bank` (F, m + 1, m): row 0 is its mean, and the other
rows its covariance.
"""

from typing import Any, NamedTuple

import numpy as np

from uwbkit.compiling import compiled, inlined


@inlined
def predict(d: int, m: int, bank: np.ndarray, f: int, q: float, dt: float) -> None:
    """Move on by `dt` under process noise `q`. With no noise, a negative step undoes a step."""
    for i in range(d):
        for j in range(m):
            bank[f, 1 + i, j] += dt * bank[f, 1 + d + i, j]
    for i in range(m + 1):
        for j in range(d):
            bank[f, i, j] += dt * bank[f, i, d + j]
    for i in range(d):
        bank[f, 1 + i, i] += q * dt * dt * dt / 3
        bank[f, 1 + i, d + i] += q * dt * dt / 2
        bank[f, 1 + d + i, i] += q * dt * dt / 2
        bank[f, 1 + d + i, d + i] += q * dt


@inlined
def project(
    d: int, m: int, bank: np.ndarray, f: int, direction: np.ndarray, reach: np.ndarray
) -> float:
    """The position's variance along `direction`. Its covariance with the state goes to `reach`."""
    spread = 0.0
    for i in range(m):
        reach[i] = 0.0
        for j in range(d):
            reach[i] += bank[f, 1 + i, j] * direction[j]
    for i in range(d):
        spread += direction[i] * reach[i]
    return spread


@inlined
def update(m: int, bank: np.ndarray, f: int, reach: np.ndarray, step: float, shrink: float) -> None:
    """Take a measurement. Kalman's `shrink` is one over the innovation's variance, and his `step`
    is the innovation times that."""
    for i in range(m):
        bank[f, 0, i] += reach[i] * step
        for j in range(m):
            bank[f, 1 + i, j] -= shrink * (reach[i] * reach[j])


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
    axes = (0,) * direction.shape[1]
    given = (time_s, direction, observed_m, precision, process_noise, guess_m)
    arguments: list[Any] = [*map(np.ascontiguousarray, given), reach_m, speed_sd_m_s]
    beliefs, fresh = _filter(axes, *arguments)
    effort, freedom = _smooth(axes, time_s, process_noise, beliefs, fresh)
    return Smoothed(beliefs[:, 0], beliefs[:, 1 : 1 + len(axes), : len(axes)], effort, freedom)


@inlined
def copy_belief(m: int, source: np.ndarray, f: int, target: np.ndarray, g: int) -> None:
    """Copy belief `f` of one bank to belief `g` of another."""
    for i in range(m + 1):
        for j in range(m):
            target[g, i, j] = source[f, i, j]


@compiled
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
) -> tuple[np.ndarray, np.ndarray]:
    n, d, m = len(time_s), len(axes), 2 * len(axes)
    beliefs, fresh = np.empty((n, m + 1, m)), np.empty(n, np.bool_)
    now, reach = np.zeros((1, m + 1, m)), np.empty(m)
    for k in range(n):
        predict(d, m, now, 0, process_noise[k], time_s[k] - time_s[max(k - 1, 0)])
        fresh[k] = k == 0 or not now[0, 1, 0] < 100 * reach_m * reach_m
        if fresh[k]:
            now[:] = 0.0
            for i in range(d):
                now[0, 0, i] = guess_m[k, i]
                now[0, 1 + i, i], now[0, 1 + d + i, d + i] = reach_m**2, speed_sd_m_s**2
        innovation = observed_m[k]
        for i in range(d):
            innovation -= direction[k, i] * now[0, 0, i]
        shrink = precision[k] / (1 + precision[k] * project(d, m, now, 0, direction[k], reach))
        update(m, now, 0, reach, shrink * innovation, shrink)
        copy_belief(m, now, 0, beliefs, k)
    return beliefs, fresh


@inlined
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


@compiled
def _smooth(
    axes: tuple[int, ...],
    time_s: np.ndarray,
    process_noise: np.ndarray,
    beliefs: np.ndarray,
    fresh: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Turn filtered beliefs into smoothed ones, in place.

    With B = Q P^-1 at the predicted P, the smoother's gain is F^-1 (I - B). Written so, the
    covariance is a sum of two positive terms and survives steps of a microsecond.
    """
    n, d, m = len(time_s), len(axes), 2 * len(axes)
    effort, freedom = np.zeros(n), np.zeros(n)
    now, pull, keep, work = np.empty((1, m + 1, m)), np.empty(m), np.empty((m, m)), np.empty((m, m))
    x, p = now[0, 0], now[0, 1:]
    for k in range(n - 1, 0, -1):
        dt, q = time_s[k] - time_s[k - 1], process_noise[k]
        if fresh[k]:
            continue
        if dt == 0:
            copy_belief(m, beliefs, k, beliefs, k - 1)
            continue
        q_pp, q_pv, q_vv = q * dt * dt * dt / 3, q * dt * dt / 2, q * dt
        copy_belief(m, beliefs, k - 1, now, 0)
        predict(d, m, now, 0, q, dt)
        invert(m, p)
        for i in range(m):
            pull[i] = 0.0
            for j in range(m):
                pull[i] += p[i, j] * (beliefs[k, 0, j] - x[j])
        for i in range(d):
            moved, sped = q_pp * pull[i] + q_pv * pull[d + i], q_pv * pull[i] + q_vv * pull[d + i]
            effort[k] += moved * pull[i] + sped * pull[d + i]
            x[i], x[d + i] = beliefs[k, 0, i] - moved, beliefs[k, 0, d + i] - sped
            for j in range(m):
                keep[i, j] = -(q_pp * p[i, j] + q_pv * p[d + i, j])
                keep[d + i, j] = -(q_pv * p[i, j] + q_vv * p[d + i, j])
        for i in range(m):
            freedom[k] -= keep[i, i]
            for j in range(m):
                product = 0.0
                for c in range(m):
                    product += keep[i, c] * beliefs[k, 1 + c, j]
                freedom[k] += product * p[j, i]
                work[i, j] = beliefs[k, 1 + i, j] + product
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
        predict(d, m, now, 0, 0.0, -dt)
        copy_belief(m, now, 0, beliefs, k - 1)
    return effort, freedom
