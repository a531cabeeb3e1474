"""Range logs with chosen faults, drawn directly: no walls, channel or receiver lie behind them.

``python -m uwbkit.simulate.scenes data/example`` writes the example log again.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from uwbkit.output import write_table
from uwbkit.recordings import Run
from uwbkit.simulate.board import serial_capture

TAG_HEIGHT_M = 1.2
_ASPECT = 0.7  # the site's width over its length
_BLOCKED_S = 3.0  # how long a passer-by blocks an anchor
_N_WAVES = 12  # in each anchor's pattern of local bias


@dataclass(frozen=True)
class Scene:
    """A rectangular site with anchors around it, a wandering tag, and what goes wrong.

    Anchors are asked one at a time, `rate_hz` ranges a second in all. `offset_m` and `scale` are
    common to all anchors, and `offset_spread_m` is the standard deviation of their own offsets.
    `local_bias_m` is that of a bias that depends on where the tag is. `outlier_share` of ranges
    are off by 1 to 10 m either way, and each anchor is blocked (0.3 to 1.5 m long) for
    `blocked_share` of the time. The last anchor reads `step_m` long from mid-log, the first dies
    at `dies_at_s`, and all are silent during `gap_s`.
    """

    length_m: float = 12.0
    n_anchors: int = 6
    space: Literal["2-D", "known height", "3-D"] = "known height"
    rate_hz: float = 30.0
    duration_s: float = 120.0
    speed_m_s: float = 0.8
    noise_m: float = 0.05
    offset_m: float = 0.0
    scale: float = 0.0
    offset_spread_m: float = 0.0
    local_bias_m: float = 0.0
    outlier_share: float = 0.0
    blocked_share: float = 0.0
    step_m: float = 0.0
    dies_at_s: float = np.inf
    gap_s: tuple[float, float] = (0.0, 0.0)


EXAMPLE = Scene(
    offset_m=0.3,
    scale=0.02,
    offset_spread_m=0.05,
    local_bias_m=0.02,
    outlier_share=0.02,
    blocked_share=0.03,
    step_m=-0.5,
    dies_at_s=95.0,
    gap_s=(30.0, 34.0),
)


def simulate_run(scene: Scene, rng: np.random.Generator) -> tuple[Run, pd.DataFrame]:
    """A run with its truth, and a survey: ten ranges to each anchor from twelve known points."""
    anchor_m = _anchors_m(scene, rng)
    names = np.array([f"A{k + 1}" for k in range(scene.n_anchors)])
    path = _path(scene, rng)
    offset_m = scene.offset_m + scene.offset_spread_m * rng.standard_normal(scene.n_anchors)
    wave = rng.normal(0, 10 / scene.length_m, (scene.n_anchors, _N_WAVES, 3))
    phase = rng.uniform(0, 2 * np.pi, (scene.n_anchors, _N_WAVES))

    def measure(tag_m: np.ndarray, anchor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        true_m = np.linalg.norm(tag_m - anchor_m[anchor], axis=1)
        error_m = offset_m[anchor] + scene.scale * true_m
        for k in range(_N_WAVES):
            angle = (wave[anchor, k] * tag_m).sum(axis=1) + phase[anchor, k]
            error_m += scene.local_bias_m * np.sqrt(2 / _N_WAVES) * np.cos(angle)
        return true_m + error_m + scene.noise_m * rng.standard_normal(len(anchor)), true_m

    n = round(scene.rate_hz * scene.duration_s)
    time_s = (np.arange(n) + rng.uniform(0, 0.8, n)) / scene.rate_hz
    anchor = np.arange(n) % scene.n_anchors
    range_m = measure(path(time_s), anchor)[0]
    range_m += (
        (rng.random(n) < scene.outlier_share) * rng.uniform(1, 10, n) * rng.choice([-1, 1], n)
    )
    spells = (scene.n_anchors, int(scene.duration_s / _BLOCKED_S) + 2)
    excess_m = (rng.random(spells) < scene.blocked_share) * rng.uniform(0.3, 1.5, spells)
    range_m += excess_m[anchor, (time_s / _BLOCKED_S + anchor / scene.n_anchors).astype(int)]
    range_m += scene.step_m * ((anchor == scene.n_anchors - 1) & (time_s > scene.duration_s / 2))
    silent = (time_s > scene.gap_s[0]) & (time_s < scene.gap_s[1])
    silent |= (anchor == 0) & (time_s > scene.dies_at_s)
    log = pd.DataFrame({"time_s": time_s, "anchor": names[anchor], "range_m": range_m})[~silent]

    surveyed = np.tile(np.arange(scene.n_anchors), 120)
    survey_m = measure(_places_m(scene, 12, rng).repeat(10 * scene.n_anchors, axis=0), surveyed)
    survey = pd.DataFrame(
        {"anchor": names[surveyed], "range_m": survey_m[0], "true_range_m": survey_m[1]}
    )
    axes = ["x_m", "y_m", "z_m"][: 2 if scene.space == "2-D" else 3]
    true_s = np.arange(0, scene.duration_s + 0.1, 0.1)
    run = Run(
        log=log.reset_index(drop=True),
        anchors=pd.DataFrame({"anchor": names} | dict(zip(axes, anchor_m.T, strict=False))),
        truth=pd.DataFrame({"time_s": true_s} | dict(zip(axes, path(true_s).T, strict=False))),
        height_m=TAG_HEIGHT_M if scene.space == "known height" else None,
        scored_s=(0.0, scene.duration_s),
    )
    return run, survey


def write_example(folder: Path) -> None:
    """Write the log, anchors, truth and survey of `EXAMPLE`, and the log as a board prints it."""
    run, survey = simulate_run(EXAMPLE, np.random.default_rng(0))
    tables = {"log": run.log, "anchors": run.anchors, "truth": run.truth, "survey": survey}
    for name, table in tables.items():
        write_table(table.round(3), folder / f"{name}.csv")
    (folder / "capture.txt").write_bytes(serial_capture(run.log).encode())


def _anchors_m(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Roughly evenly around the walls, under the ceiling or, in 3-D, high and low in turn."""
    turn = (np.arange(scene.n_anchors) + rng.uniform(0.35, 0.65, scene.n_anchors)) / scene.n_anchors
    bearing = np.column_stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
    floor_m = (1 + bearing / np.abs(bearing).max(axis=1, keepdims=True)) / 2
    height_m = np.full(scene.n_anchors, 0.0 if scene.space == "2-D" else 2.5)
    if scene.space == "3-D":
        height_m = _ceiling_m(scene) * (np.arange(scene.n_anchors) % 2)
    return np.column_stack([floor_m * scene.length_m * [1, _ASPECT], height_m]).round(2)


def _ceiling_m(scene: Scene) -> float:
    return scene.length_m / 3


def _places_m(scene: Scene, count: int, rng: np.random.Generator) -> np.ndarray:
    size_m = [scene.length_m, _ASPECT * scene.length_m, _ceiling_m(scene)]
    place_m = rng.uniform(0.12, 0.88, (count, 3)) * size_m
    if scene.space != "3-D":
        place_m[:, 2] = 0.0 if scene.space == "2-D" else TAG_HEIGHT_M
    return place_m


def _path(scene: Scene, rng: np.random.Generator) -> CubicSpline:
    """A smooth curve through random places, at about the scene's speed."""
    count = int(10 * scene.speed_m_s * scene.duration_s / scene.length_m) + 4
    place_m = _places_m(scene, count, rng)
    leg_m = np.linalg.norm(np.diff(place_m, axis=0), axis=1) + scene.length_m / 10
    return CubicSpline(
        np.r_[0, leg_m.cumsum()] / max(scene.speed_m_s, 1e-9), place_m, bc_type="natural"
    )


if __name__ == "__main__":
    write_example(Path(sys.argv[1]))
