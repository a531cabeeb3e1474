"""Tracking from differences and with odometry, against a range log and against GTSAM."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

from tools.speed.harness import Comparison, Growth
from uwbkit.logtrack import track_log
from uwbkit.metrics import distance_m, interpolate, rmse
from uwbkit.recordings import Run

_AXES = ["x_m", "y_m", "z_m"]
_ROUND_S, _NOISE_M, _WHEEL_NOISE = 0.05, 0.05, 0.02
_PROCESS_NOISE = 0.02  # GTSAM's fixed setting: what the tracker finds here
_BOX_M = np.array([[x, y, z] for z in (0.0, 3.0) for x in (0, 10) for y in (0, 8)])


def _loops(n_axes: int, n_ranges: int) -> Run:
    """Figures of eight among four or eight anchors, which are all heard at each time."""
    rng, anchor_m = np.random.default_rng(0), _BOX_M[: 2**n_axes, :n_axes]
    time_s = _ROUND_S * np.arange(n_ranges // len(anchor_m))
    phase = time_s[:, None] * [0.15, 0.3, 0.1]
    tag_m = ([5, 4, 1.5] + [4, 2, 1] * np.sin(phase))[:, :n_axes]
    range_m = distance_m(tag_m[:, None], anchor_m).ravel()
    log = pd.DataFrame(
        {"time_s": time_s.repeat(len(anchor_m)), "anchor": np.arange(len(range_m)) % len(anchor_m)}
    )
    step_m = np.diff(tag_m[:, :2] @ [1, 1j])
    heading_rad = np.unwrap(np.arctan2(np.cos(phase[:, 1]), np.cos(phase[:, 0])))
    rates = np.array([np.abs(step_m), np.diff(heading_rad)]) / _ROUND_S
    speed_m_s, turn_rad_s = np.pad(
        rates + rng.normal(0, _WHEEL_NOISE, rates.shape), ((0, 0), (1, 0))
    )
    return Run(
        log.assign(range_m=range_m + rng.normal(0, _NOISE_M, len(log))),
        pd.DataFrame(anchor_m, columns=_AXES[:n_axes]).reset_index(names="anchor"),
        pd.DataFrame(tag_m, columns=_AXES[:n_axes]).assign(time_s=time_s),
        None,
        (0, time_s[-1]),
        pd.DataFrame({"time_s": time_s, "speed_m_s": speed_m_s, "turn_rad_s": turn_rad_s}),
    )


def _as_differences(run: Run) -> Run:
    """Each range minus the first of its time."""
    log = run.log.assign(other_anchor=0)
    log["difference_m"] = log.pop("range_m") - run.log.groupby("time_s").range_m.transform("first")
    return replace(run, log=log[log.anchor > 0], odometry=None)


def _track(run: Run, online: bool = False) -> np.ndarray:
    track = track_log(run.log, run.anchors, odometry=run.odometry, online=online).track
    return interpolate(run.truth.time_s, track.time_s, track.filter(_AXES).to_numpy())


def _agree(ours_m: np.ndarray, theirs_m: np.ndarray) -> bool:
    return bool(rmse(distance_m(ours_m, theirs_m)) < _NOISE_M)


def comparisons() -> list[Comparison]:
    """GTSAM is given the noise levels and the online track to start from. Building is not timed."""
    flight, robot = _loops(3, 50_000), _loops(2, 50_000)
    differences = _as_differences(_loops(3, 50_000 * 8 // 7))
    works = {"differences (TDOA)": (differences, flight), "ranges with odometry": (robot, robot)}
    found = [
        Comparison(
            work=f"Log tracker, 50,000 {name}",
            against="itself, on 50,000 ranges alone",
            ours=partial(_track, run),
            baseline=partial(_track, replace(alone, odometry=None)),
            agree=lambda ours_m, theirs_m: _agree(ours_m[: len(theirs_m)], theirs_m),
            target=0.5,
        )
        for name, (run, alone) in works.items()
    ]
    if find_spec("gtsam"):
        from tools.speed.factor_graph import odometry_solver, tdoa_solver

        solvers = (
            tdoa_solver(differences, _track(differences, True), _NOISE_M, _PROCESS_NOISE),
            odometry_solver(robot, _track(robot, True), _NOISE_M, _WHEEL_NOISE),
        )
        against = "one solve of a GTSAM factor graph"
        found += [
            replace(each, against=against, baseline=solve, target=1.0)
            for each, solve in zip(found, solvers, strict=True)
        ]
    return found


def growths() -> list[Growth]:
    """Up to half a million measurements."""
    return [
        Growth(
            "Log tracker, differences",
            50_000,
            lambda n: partial(_track, _as_differences(_loops(3, n))),
        ),
        Growth(
            "Log tracker, ranges with odometry", 50_000, lambda n: partial(_track, _loops(2, n))
        ),
    ]
