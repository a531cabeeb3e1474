"""The log tracker against FilterPy and GTSAM, and its growth with the log and the site."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from filterpy.kalman import ExtendedKalmanFilter, rts_smoother

from tools.speed.harness import Comparison, Growth
from uwbkit.logtrack import OnlineTracker, track_log
from uwbkit.recordings import Run
from uwbkit.simulate.scenes import Scene, simulate_run

_RATE_HZ = 100
_NOISE_M, _PROCESS_NOISE = 0.05, 0.05  # FilterPy's fixed setting: what the tracker finds here


def _run(n_ranges: int) -> Run:
    scene = Scene(space="2-D", rate_hz=_RATE_HZ, duration_s=n_ranges / _RATE_HZ, noise_m=_NOISE_M)
    return simulate_run(scene, np.random.default_rng(0))[0]


def _large_site(n_anchors: int) -> Run:
    """Rooms of 8 m in four rows, and 500 ranges for each. The tag asks the nearest four anchors."""
    rng, n_rounds = np.random.default_rng(0), 125 * n_anchors
    anchor_m = 8.0 * np.indices((n_anchors // 4, 4)).reshape(2, -1).T
    anchor_m += rng.uniform(-1, 1, anchor_m.shape)
    time_s = np.arange(4 * n_rounds) / 20
    tag_m = np.c_[time_s / time_s[-1] * anchor_m[:, 0].max(), 12 + 11 * np.sin(time_s / 10)]
    asked = np.linalg.norm(tag_m[::4, None] - anchor_m, axis=2).argsort(axis=1)[:, :4]
    asked = np.sort(asked, axis=1).ravel()
    range_m = np.linalg.norm(tag_m - anchor_m[asked], axis=1) + rng.normal(0, _NOISE_M, len(asked))
    return Run(
        pd.DataFrame({"time_s": time_s, "anchor": asked.astype(str), "range_m": np.abs(range_m)}),
        pd.DataFrame(anchor_m, columns=["x_m", "y_m"]).reset_index(names="anchor"),
        pd.DataFrame(tag_m, columns=["x_m", "y_m"]).assign(time_s=time_s),
        None,
        (0, time_s[-1]),
    )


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
    tracker, position_m = OnlineTracker(run.anchors), np.full((len(run.log), 2), np.nan)
    columns = (run.log[name].tolist() for name in ("time_s", "anchor", "range_m"))
    for k, row in enumerate(zip(*columns, strict=True)):
        if fix := tracker.update(*row):
            position_m[k] = fix.position_m
    return position_m


def _agree(ours_m: np.ndarray, theirs_m: np.ndarray) -> bool:
    """Within a third of the range noise, over the last nine tenths of the log."""
    n = len(theirs_m) * 9 // 10
    return bool(np.sqrt(np.mean((ours_m[-n:] - theirs_m[-n:]) ** 2)) < _NOISE_M / 3)


def comparisons() -> list[Comparison]:
    """Ours tunes and calibrates itself. FilterPy is given the noise levels and the start."""
    run = _run(50_000)
    return _against_gtsam(run) + [
        Comparison(
            work=f"{work}, {len(run.log):,} ranges",
            against="FilterPy EKF plus RTS at one setting" if smooth else "FilterPy EKF",
            ours=partial(ours, run),
            baseline=partial(_filterpy, run, smooth=smooth),
            agree=_agree,
            target=target,
        )
        for work, ours, smooth, target in (
            ("Log tracker with self-tuning and report", _smoother, True, 3.0),
            ("Online filter", _online, False, 10.0),
            ("Online filter, one Python call a range", _one_by_one, False, 4.0),
        )
    ]


def _against_gtsam(run: Run) -> list[Comparison]:
    """GTSAM is given the noise levels and the online track to start from. Building is not timed."""
    if not find_spec("gtsam"):
        print("GTSAM is left out: install the `bench` extra.\n")
        return []
    from tools.speed.factor_graph import solver

    start_m = pd.DataFrame(_online(run)).bfill().to_numpy()
    return [
        Comparison(
            work=f"Log tracker with self-tuning and report, {len(run.log):,} ranges",
            against="one solve of a GTSAM factor graph",
            ours=partial(_smoother, run),
            baseline=solver(run, start_m, _NOISE_M, _PROCESS_NOISE),
            agree=_agree,
            target=3.0,
        )
    ]


def growths() -> list[Growth]:
    """Up to a million ranges, and up to 120 anchors."""

    def prepare(
        track: Callable[[Run], np.ndarray], make: Callable[[int], Run], size: int
    ) -> Callable[[], np.ndarray]:
        return partial(track, make(size))

    return [
        Growth(f"{name}, {what}", size, partial(prepare, track, make))
        for what, size, make in (("ranges", 100_000, _run), ("anchors and ranges", 12, _large_site))
        for name, track in (("Log tracker", _smoother), ("Online filter", _online))
    ]


def remarks() -> list[str]:
    """The longest wait for a live fix. The least of three tries of each discounts the machine."""
    run = _large_site(120)
    rows = run.log.to_numpy().tolist()
    lapse_s = np.empty((3, len(rows)))
    for own_s in lapse_s:
        tracker = OnlineTracker(run.anchors)
        for k, row in enumerate(rows):
            start_s = time.perf_counter()
            tracker.update(*row)
            own_s[k] = time.perf_counter() - start_s
    longest_ms = 1e3 * lapse_s.min(axis=0).max()
    return [f"The longest of {len(rows):,} updates among 120 anchors takes {longest_ms:.0f} ms."]
