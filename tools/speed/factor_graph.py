"""GTSAM as the smoother's peer. It comes with the `bench` extra."""

from collections.abc import Callable

import gtsam
import numpy as np
from scipy import constants, ndimage

from uwbkit.logtrack.model.loss import CAUCHY_WIDTH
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
    robust = _robust(noise_m)
    for k, name, range_m in zip(knot.tolist(), run.log.anchor, run.log.range_m, strict=True):
        graph.add(gtsam.RangeFactor2(k, key[name], range_m, robust))
    _add_motion(graph, len(knot_s), 2, process_noise)

    def solve() -> np.ndarray:
        solved = gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
        return interpolate(time_s, knot_s, gtsam.utilities.extractPoint2(solved)[: len(knot_s)])

    return solve


def tdoa_solver(
    run: Run, start_m: np.ndarray, noise_m: float, process_noise: float
) -> Callable[[], np.ndarray]:
    """The same in 3-D, for differences to anchor 0 that come in one round at each knot.

    GTSAM has no factor for a difference. A round is equivalent to pseudoranges with one unknown
    clock offset, for which it has a compiled factor.
    """
    graph, start, robust = gtsam.NonlinearFactorGraph(), gtsam.Values(), _robust(noise_m)
    anchor_m, n = run.anchors[["x_m", "y_m", "z_m"]].to_numpy(), len(start_m)
    for k, differences_m in enumerate(run.log.difference_m.to_numpy().reshape(n, -1)):
        start.insert(k, start_m[k])
        start.insert(n + k, -float(np.linalg.norm(start_m[k] - anchor_m[0])) / constants.c)
        for at_m, difference_m in zip(anchor_m, [0.0, *differences_m], strict=True):
            graph.add(gtsam.PseudorangeFactor(k, n + k, difference_m, at_m, 0.0, robust))
    _add_motion(graph, n, 3, process_noise)
    return lambda: gtsam.utilities.extractPoint3(
        gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
    )


def odometry_solver(
    run: Run, start_m: np.ndarray, noise_m: float, wheel_noise: float
) -> Callable[[], np.ndarray]:
    """A pose graph in 2-D, with a row of odometry and a round of ranges at each knot."""
    assert run.odometry is not None
    graph, start, robust = gtsam.NonlinearFactorGraph(), gtsam.Values(), _robust(noise_m)
    n, slack = len(start_m), _isotropic(3, wheel_noise * _KNOT_S)
    ahead_m = ndimage.gaussian_filter1d(start_m, 10, axis=0, order=1)
    steps = run.odometry[["speed_m_s", "turn_rad_s"]].to_numpy() * _KNOT_S
    for a, position_m in enumerate(run.anchors[["x_m", "y_m"]].to_numpy(), n):
        start.insert(a, position_m)
        graph.add(gtsam.PriorFactorPoint2(a, position_m, _isotropic(2, 1e-6)))
    for k, ranges_m in enumerate(run.log.range_m.to_numpy().reshape(n, -1)):
        start.insert(k, gtsam.Pose2(*start_m[k], np.arctan2(*ahead_m[k, ::-1])))
        for a, range_m in enumerate(ranges_m, n):
            graph.add(gtsam.RangeFactor2D(k, a, range_m, robust))
        if k:
            step = gtsam.Pose2.Expmap([steps[k, 0], 0.0, steps[k, 1]])
            graph.add(gtsam.BetweenFactorPose2(k - 1, k, step, slack))
    return lambda: gtsam.utilities.extractPose2(
        gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
    )[:, :2]


def _add_motion(
    graph: "gtsam.NonlinearFactorGraph", n_knots: int, n_axes: int, process_noise: float
) -> None:
    one, zero = np.eye(n_axes), np.zeros(n_axes)
    bend = _isotropic(n_axes, np.sqrt(process_noise * _KNOT_S**3))
    for k in range(1, n_knots - 1):
        factor = gtsam.JacobianFactor(k - 1, one, k, -2 * one, k + 1, one, zero, bend)
        origin = gtsam.Values()
        for near in (k - 1, k, k + 1):
            origin.insert(near, zero)
        graph.add(gtsam.LinearContainerFactor(factor, origin))


def _robust(sd: float) -> "gtsam.noiseModel.Robust":
    cauchy = gtsam.noiseModel.mEstimator.Cauchy.Create(CAUCHY_WIDTH)
    return gtsam.noiseModel.Robust.Create(cauchy, _isotropic(1, sd))


def _isotropic(size: int, sd: float) -> "gtsam.noiseModel.Isotropic":
    return gtsam.noiseModel.Isotropic.Sigma(size, sd)
