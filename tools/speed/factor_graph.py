"""GTSAM as the smoother's peer. It comes with the `bench` extra."""

from collections.abc import Callable

import gtsam
import numpy as np

from uwbkit.logtrack.loss import CAUCHY_WIDTH
from uwbkit.metrics import interpolate
from uwbkit.recordings import Run

_KNOT_S = 0.05


def solver(
    run: Run, start_m: np.ndarray, noise_m: float, process_noise: float
) -> Callable[[], np.ndarray]:
    """Build a 2-D graph, and return the call that solves it once from `start_m` (one row a range).

    Each range ties its nearest knot to an anchor under Cauchy's loss. The knots' second
    differences are the motion model.
    """
    time_s = run.log.time_s.to_numpy()
    knot = np.rint((time_s - time_s[0]) / _KNOT_S).astype(int)
    knot_s = time_s[0] + _KNOT_S * np.arange(knot[-1] + 1)
    graph, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for k, position_m in enumerate(interpolate(knot_s, time_s, start_m)):
        start.insert(k, position_m)
    key = {}
    for name, *position_m in run.anchors[["anchor", "x_m", "y_m"]].itertuples(index=False):
        key[name] = len(knot_s) + len(key)
        start.insert(key[name], np.array(position_m))
        graph.add(gtsam.PriorFactorPoint2(key[name], position_m, _isotropic(2, 1e-6)))
    cauchy = gtsam.noiseModel.mEstimator.Cauchy.Create(CAUCHY_WIDTH)
    robust = gtsam.noiseModel.Robust.Create(cauchy, _isotropic(1, noise_m))
    for k, name, range_m in zip(knot.tolist(), run.log.anchor, run.log.range_m, strict=True):
        graph.add(gtsam.RangeFactor2(k, key[name], range_m, robust))
    one, bend = np.eye(2), _isotropic(2, np.sqrt(process_noise * _KNOT_S**3))
    for k in range(1, len(knot_s) - 1):
        factor = gtsam.JacobianFactor(k - 1, one, k, -2 * one, k + 1, one, np.zeros(2), bend)
        origin = gtsam.Values()
        for near in (k - 1, k, k + 1):
            origin.insert(near, np.zeros(2))
        graph.add(gtsam.LinearContainerFactor(factor, origin))

    def solve() -> np.ndarray:
        solved = gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
        return interpolate(time_s, knot_s, gtsam.utilities.extractPoint2(solved)[: len(knot_s)])

    return solve


def _isotropic(size: int, sd: float) -> "gtsam.noiseModel.Isotropic":
    return gtsam.noiseModel.Isotropic.Sigma(size, sd)
