"""The log tracker against FilterPy, and its growth with the length of the log."""

from collections.abc import Callable
from functools import partial

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter, rts_smoother

from tools.speed.harness import Comparison, Growth
from uwbkit.datasets.run import Run
from uwbkit.logtrack import OnlineTracker, track_log
from uwbkit.simulate.site import Scene, simulate_run

_RATE_HZ = 100
_NOISE_M, _PROCESS_NOISE = 0.05, 0.05  # FilterPy's fixed setting: what the tracker finds here


def _run(n_ranges: int) -> Run:
    scene = Scene(space="2-D", rate_hz=_RATE_HZ, duration_s=n_ranges / _RATE_HZ, noise_m=_NOISE_M)
    return simulate_run(scene, np.random.default_rng(0))[0]


def _filterpy(run: Run, *, smooth: bool) -> np.ndarray:
    def distance(x: np.ndarray, anchor_m: np.ndarray) -> float:
        return np.hypot(x[0] - anchor_m[0], x[1] - anchor_m[1])

    def jacobian(x: np.ndarray, anchor_m: np.ndarray) -> np.ndarray:
        length_m = distance(x, anchor_m)
        return np.array([[(x[0] - anchor_m[0]) / length_m, (x[1] - anchor_m[1]) / length_m, 0, 0]])

    ekf = ExtendedKalmanFilter(4, 1)
    ekf.x = np.array([run.truth.x_m[0], run.truth.y_m[0], 0, 0])
    ekf.R = np.array([[_NOISE_M**2]])
    step_s = np.diff(run.log.time_s, prepend=run.log.time_s[0])[:, None, None]
    transitions = np.eye(4) + step_s * np.eye(4, k=2)
    noises = _PROCESS_NOISE * np.kron(
        np.block([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]]), np.eye(2)
    )
    anchors_m = run.anchors.set_index("anchor").loc[run.log.anchor].to_numpy()
    states, covariances = np.empty((len(step_s), 4)), np.empty((len(step_s), 4, 4))
    for k, range_m in enumerate(run.log.range_m.to_numpy()):
        ekf.F, ekf.Q = transitions[k], noises[k]
        ekf.predict()
        ekf.update(range_m, jacobian, distance, args=anchors_m[k], hx_args=anchors_m[k])
        states[k], covariances[k] = ekf.x, ekf.P
    if smooth:  # this function wants the step that follows each state
        states = rts_smoother(states, covariances, transitions[1:], noises[1:])[0]
    return states[:, :2]


def _smoother(run: Run) -> np.ndarray:
    return track_log(run.log, run.anchors).track[["x_m", "y_m"]].to_numpy()


def _online(run: Run) -> np.ndarray:
    log = run.log
    return OnlineTracker(run.anchors).update_many(log.time_s, log.anchor, log.range_m).position_m


def _one_by_one(run: Run) -> np.ndarray:
    tracker = OnlineTracker(run.anchors)
    fixes = [tracker.update(*row) for row in run.log.to_numpy().tolist()]
    return np.array([fix.position_m for fix in fixes if fix])


def _agree(ours_m: np.ndarray, theirs_m: np.ndarray) -> bool:
    """Within a third of the range noise, over the last nine tenths of the log."""
    n = len(theirs_m) * 9 // 10
    return bool(np.sqrt(np.mean((ours_m[-n:] - theirs_m[-n:]) ** 2)) < _NOISE_M / 3)


def comparisons() -> list[Comparison]:
    """Ours tunes and calibrates itself. FilterPy is given the noise levels and the start."""
    run = _run(50_000)
    return [
        Comparison(
            work=f"{work}, {len(run.log):,} ranges",
            against="FilterPy EKF plus RTS at one setting" if smooth else "FilterPy EKF",
            ours=partial(ours, run),
            baseline=partial(_filterpy, run, smooth=smooth),
            agree=_agree,
            target=target,
        )
        for work, ours, smooth, target in (
            ("Log tracker with self-tuning and report", _smoother, True, 1.0),
            ("Online filter", _online, False, 10.0),
            ("Online filter, one Python call a range", _one_by_one, False, 1.0),
        )
    ]


def growths() -> list[Growth]:
    """Up to a million ranges."""

    def prepare(track: Callable[[Run], np.ndarray], n_ranges: int) -> Callable[[], np.ndarray]:
        return partial(track, _run(n_ranges))

    return [
        Growth("Log tracker, ranges", 100_000, partial(prepare, _smoother)),
        Growth("Online filter, ranges", 100_000, partial(prepare, _online)),
    ]
