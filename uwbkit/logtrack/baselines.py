"""The usual ways to track in 2-D or at a known height. Each gives a position (n, 2) a range."""

import numpy as np
import pandas as pd
from numba import njit

from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.smoother import interpolate
from uwbkit.positioning import nonlinear_least_squares

START_SD = 1.0  # of the Kalman filter's first position (m) and velocity (m/s)


def least_squares_track(ranges: Ranges) -> np.ndarray:
    """Once a round, the least-squares fix of each anchor's latest range; straight lines between.

    A range is forgotten after two rounds.
    """
    site, length = ranges.site, ranges.round_length
    table_m = np.full((-(-len(ranges) // length), len(site.names)), np.nan)
    table_m[np.arange(len(ranges)) // length, ranges.anchor] = ranges.range_m
    latest_m = pd.DataFrame(table_m).ffill(limit=1).to_numpy()
    anchor_m = np.column_stack([site.position_m, site.rise_m])
    fix_m = nonlinear_least_squares(anchor_m, latest_m, height_m=0.0)[:, :2]
    middle = np.minimum(np.arange(len(fix_m)) * length + length // 2, len(ranges) - 1)
    solved = ~np.isnan(fix_m[:, 0])
    return interpolate(ranges.time_s, ranges.time_s[middle[solved]], fix_m[solved])


def kalman_track(
    ranges: Ranges,
    start_m: np.ndarray,
    noise_m: float,
    process_noise: float,
    *,
    gate_sd: float = np.inf,
    theta: float = 0.0,
) -> np.ndarray:
    """A constant-velocity extended Kalman filter, which skips ranges beyond `gate_sd`.

    `process_noise` is in m^2/s^3. With `theta` above zero it is Zeng's game filter.
    """
    site = ranges.site
    return _kalman(
        ranges.time_s,
        site.position_m[ranges.anchor],
        site.rise_m[ranges.anchor],
        ranges.range_m,
        np.r_[start_m, np.zeros(site.n_axes)],
        noise_m**2,
        process_noise,
        gate_sd,
        theta,
    )


@njit(cache=True, error_model="numpy")
def _kalman(
    time_s: np.ndarray,
    anchor_m: np.ndarray,
    rise_m: np.ndarray,
    range_m: np.ndarray,
    x: np.ndarray,
    noise_m2: float,
    q: float,
    gate_sd: float,
    theta: float,
) -> np.ndarray:
    n, d = anchor_m.shape
    position_m, p = np.empty((n, d)), START_SD**2 * np.eye(2 * d)
    h, ph = np.empty(d), np.empty(2 * d)
    for k in range(n):
        dt = time_s[k] - time_s[max(k - 1, 0)]
        for i in range(d):
            x[i] += dt * x[d + i]
            for j in range(d):
                p[i, j] += dt * (p[i, d + j] + p[d + i, j] + dt * p[d + i, d + j])
                p[i, d + j] += dt * p[d + i, d + j]
                p[d + i, j] += dt * p[d + i, d + j]
            p[i, i] += q * dt**3 / 3
            p[i, d + i] += q * dt**2 / 2
            p[d + i, i] += q * dt**2 / 2
            p[d + i, d + i] += q * dt
        squared, spread = rise_m[k] ** 2, 0.0
        for i in range(d):
            h[i] = x[i] - anchor_m[k, i]
            squared += h[i] ** 2
        for i in range(2 * d):
            ph[i] = 0.0
            for j in range(d):
                ph[i] += p[i, j] * h[j] / np.sqrt(squared)
        for i in range(d):
            spread += h[i] * ph[i] / np.sqrt(squared)
        innovation = range_m[k] - np.sqrt(squared)
        if innovation**2 <= gate_sd**2 * (spread + noise_m2):
            trust = 1 - min(theta, noise_m2 / spread)  # see uwbkit.tracking.feasible_theta
            gain = 1 / (noise_m2 + trust * spread)
            for i in range(2 * d):
                x[i] += ph[i] * gain * innovation
                for j in range(2 * d):
                    p[i, j] -= trust * gain * (ph[i] * ph[j])
        for i in range(d):
            position_m[k, i] = x[i]
    return position_m
