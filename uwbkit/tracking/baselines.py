"""The usual ways to track in 2-D or at a known height, from a clean log in long form.

Each has the form that `uwbkit.benchmark` asks of a tracker, and none uses a survey.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from numba import njit

from uwbkit.metrics import interpolate
from uwbkit.positioning import nonlinear_least_squares

START_SD = 1.0  # of the Kalman filter's first position (m) and velocity (m/s)
NOISE_LEVELS = tuple(product((0.03, 0.1, 0.3), np.geomspace(1e-4, 10, 11).tolist()))
"""Pairs of a range's noise (m) and the process noise (m^2/s^3), from a robot's to a runner's."""
_WILD_M = 1.0  # in choosing among them, no innovation counts for more than this
_STARTING_ROUNDS = 5  # the filter starts at the median fix of these


def least_squares_track(
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    height_m: float | None = None,
    survey: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Once a round, the least-squares fix of each anchor's latest range; straight lines between.

    A range is forgotten after two rounds.
    """
    time_s, anchor, range_m, anchor_m = _arrays(log, anchors, height_m)
    length, row = len(anchors), np.arange(len(time_s))
    table_m = np.full((-(-len(row) // length), length), np.nan)
    table_m[row // length, anchor] = range_m
    latest_m = pd.DataFrame(table_m).ffill(limit=1).to_numpy()
    fix_m = nonlinear_least_squares(anchor_m, latest_m, height_m=0.0)[:, :2]
    middle = np.minimum(np.arange(len(fix_m)) * length + length // 2, row[-1])
    solved = ~np.isnan(fix_m[:, 0])
    return _track(time_s, interpolate(time_s, time_s[middle[solved]], fix_m[solved]))


def kalman_track(
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    height_m: float | None = None,
    survey: pd.DataFrame | None = None,
    gate_sd: float = np.inf,
    theta: float = 0.0,
    noise_levels: Sequence[tuple[float, float]] = NOISE_LEVELS,
    start_m: Sequence[float] | None = None,
) -> pd.DataFrame:
    """A constant-velocity extended Kalman filter, which skips ranges beyond `gate_sd`.

    It takes whichever of `noise_levels` best predicts the log's ranges, one step ahead. With
    `theta` above zero it is Zeng's game filter.
    """
    time_s, anchor, range_m, anchor_m = _arrays(log, anchors, height_m)
    if start_m is None:
        first = log.sort_values("time_s").head(_STARTING_ROUNDS * len(anchors))
        fixes = least_squares_track(first, anchors, height_m=height_m)
        start_m = fixes[["x_m", "y_m"]].median().tolist()
    ranges = time_s, anchor_m[anchor, :2], anchor_m[anchor, 2], range_m
    runs = (
        _kalman(*ranges, np.r_[start_m, 0.0, 0.0], noise_m**2, process_noise, gate_sd, theta)
        for noise_m, process_noise in noise_levels
    )
    return _track(time_s, min(runs, key=lambda run: run[1])[0])


def _arrays(
    log: pd.DataFrame, anchors: pd.DataFrame, height_m: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each range's time, anchor and length, in order; and the anchors, with z from the tag up."""
    rows = log[log["range_m"] > 0].sort_values(["time_s", "anchor"])
    anchor = pd.Index(anchors["anchor"]).get_indexer(pd.Index(rows["anchor"]))
    if (anchor < 0).any():
        raise ValueError("the log names an anchor that `anchors` lacks")
    rise_m = np.zeros(len(anchors)) if height_m is None else anchors["z_m"] - height_m
    anchor_m = np.column_stack([anchors[["x_m", "y_m"]], rise_m])
    return rows["time_s"].to_numpy(float), anchor, rows["range_m"].to_numpy(float), anchor_m


def _track(time_s: np.ndarray, position_m: np.ndarray) -> pd.DataFrame:
    track = pd.DataFrame({"time_s": time_s, "x_m": position_m[:, 0], "y_m": position_m[:, 1]})
    return track.drop_duplicates("time_s", keep="last", ignore_index=True)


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
) -> tuple[np.ndarray, float]:
    """The position after each range, and the sum of the squared innovations."""
    n, d = anchor_m.shape
    position_m, p = np.empty((n, d)), START_SD**2 * np.eye(2 * d)
    h, ph, misfit_m2 = np.empty(d), np.empty(2 * d), 0.0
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
        misfit_m2 += min(innovation**2, _WILD_M**2)
        if innovation**2 <= gate_sd**2 * (spread + noise_m2):
            trust = 1 - min(theta, noise_m2 / spread)  # see uwbkit.tracking.feasible_theta
            gain = 1 / (noise_m2 + trust * spread)
            for i in range(2 * d):
                x[i] += ph[i] * gain * innovation
                for j in range(2 * d):
                    p[i, j] -= trust * gain * (ph[i] * ph[j])
        for i in range(d):
            position_m[k, i] = x[i]
    return position_m, misfit_m2
