"""The usual ways to track, from a clean log in long form.

Each has the form that `uwbkit.benchmark` asks of a tracker, and none uses a survey. Anchors with
heights and no `height_m` are tracked in 3-D.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from uwbkit.compiling import compiled
from uwbkit.geometry import range_and_gradient
from uwbkit.kalman import predict, project, smooth_linear, update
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
    d = _n_axes(anchors, height_m)
    fix_m = nonlinear_least_squares(anchor_m, latest_m, height_m=0.0 if d == 2 else None)[:, :d]
    middle = np.minimum(np.arange(len(fix_m)) * length + length // 2, row[-1])
    solved = ~np.isnan(fix_m[:, 0])
    if not solved.any():
        raise ValueError(
            "no round gives a fix: too few anchors are heard, or they lie near one line"
        )
    return _track(time_s, interpolate(time_s, time_s[middle[solved]], fix_m[solved]))


def kalman_track(
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    height_m: float | None = None,
    survey: pd.DataFrame | None = None,
    gate_sd: float = np.inf,
    theta: float = 0.0,
    offset_sd_m: float = 0.0,
    smooth: bool = False,
    noise_levels: Sequence[tuple[float, float]] = NOISE_LEVELS,
    start_m: Sequence[float] | None = None,
) -> pd.DataFrame:
    """A constant-velocity extended Kalman filter, which skips ranges beyond `gate_sd`.

    It takes whichever of `noise_levels` best predicts the log's ranges, one step ahead. With
    `theta` above zero it is Zeng's game filter. With `offset_sd_m` it also estimates one offset
    common to all ranges, and with `smooth` a Rauch-Tung-Striebel pass follows.
    """
    time_s, anchor, range_m, anchor_m = _arrays(log, anchors, height_m)
    if start_m is None:
        first = log.sort_values("time_s").head(_STARTING_ROUNDS * len(anchors))
        fixes = least_squares_track(first, anchors, height_m=height_m)
        start_m = fixes.drop(columns="time_s").median().tolist()
    d = _n_axes(anchors, height_m)
    start = np.zeros((1, 2 * d + 2, 2 * d + 1))
    start[0, 0, :d], start[0, 1:] = start_m, np.diag([START_SD] * 2 * d + [offset_sd_m]) ** 2
    sights_m = np.column_stack([anchor_m[:, :d], (anchor_m[:, d:] ** 2).sum(axis=1)])
    runs = (
        (*_kalman(time_s, sights_m, anchor, range_m, start.copy(), r**2, q, gate_sd, theta), q)
        for r, q in noise_levels
    )
    _, state, seen, q = min(runs, key=lambda run: run[0])
    if smooth:
        guess_m = np.vstack([start_m, state[1:, :d]])
        given = seen[:, :d], seen[:, d] - state[-1, -1], seen[:, -1], np.full(len(time_s), q)
        state = smooth_linear(time_s, *given, guess_m, START_SD, START_SD).state
    return _track(time_s, state[:, :d])


def _n_axes(anchors: pd.DataFrame, height_m: float | None) -> int:
    """3 if the tag's height is unknown and the anchors' heights differ, and otherwise 2."""
    return 3 if height_m is None and "z_m" in anchors and anchors["z_m"].nunique() > 1 else 2


def _arrays(
    log: pd.DataFrame, anchors: pd.DataFrame, height_m: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each range's time, anchor and length, in order; and the anchors, with z from the tag up."""
    rows = log[log["range_m"] > 0].sort_values(["time_s", "anchor"])
    anchor = pd.Index(anchors["anchor"]).get_indexer(pd.Index(rows["anchor"]))
    if (anchor < 0).any():
        raise ValueError("the log names an anchor that `anchors` lacks")
    rise_m = np.zeros(len(anchors)) if height_m is None else anchors["z_m"] - height_m
    z_m = anchors["z_m"] if _n_axes(anchors, height_m) == 3 else rise_m
    anchor_m = np.column_stack([anchors[["x_m", "y_m"]], z_m])
    return rows["time_s"].to_numpy(float), anchor, rows["range_m"].to_numpy(float), anchor_m


def _track(time_s: np.ndarray, position_m: np.ndarray) -> pd.DataFrame:
    track = pd.DataFrame(position_m, columns=["x_m", "y_m", "z_m"][: position_m.shape[1]])
    track.insert(0, "time_s", time_s)
    return track.drop_duplicates("time_s", keep="last", ignore_index=True)


@compiled
def _kalman(
    time_s: np.ndarray,
    anchor_m: np.ndarray,
    anchor: np.ndarray,
    range_m: np.ndarray,
    belief: np.ndarray,
    noise_m2: float,
    q: float,
    gate_sd: float,
    theta: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The sum of squared innovations, the state after each range, and each range as it was seen.

    The state is the position, the velocity and the offset. A range is seen as a direction, the
    position plus the offset along it, and a precision, which is zero if it was skipped.
    """
    d, m = anchor_m.shape[1] - 1, belief.shape[2]
    state, seen = np.empty((len(time_s), m)), np.zeros((len(time_s), d + 2))
    x, reach, misfit_m2 = belief[0, 0], np.empty(m), 0.0
    for k in range(len(time_s)):
        predict(d, m, belief, 0, q, time_s[k] - time_s[max(k - 1, 0)])
        innovation_m = range_m[k] - x[-1] - range_and_gradient(d, x, anchor_m, anchor[k], seen[k])
        seen[k, d] = innovation_m + x[-1]
        for i in range(d):
            seen[k, d] += seen[k, i] * x[i]
        spread_m2 = project(d, m, belief, 0, seen[k], reach) + 2 * reach[-1] + belief[0, m, -1]
        for i in range(m):
            reach[i] += belief[0, m, i]
        misfit_m2 += min(innovation_m**2, _WILD_M**2)
        if innovation_m**2 <= gate_sd**2 * (spread_m2 + noise_m2):
            trust = 1 - min(theta, noise_m2 / spread_m2)  # see uwbkit.tracking.feasible_theta
            gain, seen[k, -1] = 1 / (noise_m2 + trust * spread_m2), 1 / noise_m2
            update(m, belief, 0, reach, gain * innovation_m, trust * gain)
        for i in range(m):
            state[k, i] = x[i]
    return misfit_m2, state, seen
