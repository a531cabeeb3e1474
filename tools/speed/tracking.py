"""The game filter on many tracks, and how positioning and the particle filter grow."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from filterpy.common import Q_discrete_white_noise
from filterpy.kalman import KalmanFilter

from tools.speed.harness import Comparison, Growth
from uwbkit.error_law import ErrorLaw
from uwbkit.positioning import posterior_position
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import (
    ANCHORS_M,
    STEP_S,
    anchor_distances_m,
    draw_ranges_m,
    true_track_m,
)
from uwbkit.tracking import GameFilter, track_particles

N_TRACKS = 1000
MODEL = GameFilter(STEP_S, fix_sd_m=33.0, acceleration_sd_m_s2=5.0)  # theta 0, to compare answers


def comparisons() -> list[Comparison]:
    track_m = true_track_m()
    fixes_m = np.random.default_rng(0).normal(track_m, MODEL.fix_sd_m, (N_TRACKS, *track_m.shape))
    return [
        Comparison(
            work=f"Game filter, {N_TRACKS:,} tracks of {len(track_m)} fixes",
            against="a FilterPy Kalman loop",
            ours=lambda: MODEL.filter(fixes_m).position_m,
            baseline=lambda: np.array([_filterpy_track(fix_m) for fix_m in fixes_m]),
            agree=lambda mine, theirs: np.allclose(mine, theirs, rtol=0, atol=1e-9),
            target=200.0,
        )
    ]


def growths() -> list[Growth]:
    return [
        Growth(work="Particle filter, ranges", usual_size=900, prepare=_particle_run),
        Growth(work="`ErrorLaw.fit`, surveyed ranges", usual_size=100_000, prepare=_law_fit),
        Growth(work="`SVRPositioner.fit`, points", usual_size=441, prepare=_svr_fit),
        Growth(work="`posterior_position`, fixes in 3-D", usual_size=100, prepare=_posteriors),
    ]


def _filterpy_track(fix_m: np.ndarray) -> np.ndarray:
    kalman = KalmanFilter(dim_x=4, dim_z=2)
    kalman.x = np.r_[fix_m[0], 0, 0]
    kalman.P = np.diag(np.repeat([MODEL.fix_sd_m, MODEL.speed_sd_m_s], 2) ** 2)
    kalman.F, kalman.H = np.eye(4) + STEP_S * np.eye(4, k=2), np.eye(2, 4)
    kalman.R = MODEL.fix_sd_m**2 * np.eye(2)
    variance = MODEL.acceleration_sd_m_s2**2
    kalman.Q = Q_discrete_white_noise(2, STEP_S, variance, block_size=2, order_by_dim=False)
    track_m = fix_m.copy()
    for k in range(1, len(fix_m)):
        kalman.predict()
        kalman.update(fix_m[k])
        track_m[k] = kalman.x[:2]
    return track_m


def _survey(size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    true_m = rng.uniform(10, 500, size)
    return draw_ranges_m(true_m, 1.5, rng), true_m


def _law_fit(size: int) -> Callable[[], Any]:
    survey = _survey(size)
    return lambda: ErrorLaw.fit(*survey)


def _svr_fit(size: int) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    position_m = rng.uniform(0, 600, (size, 2))
    range_m = draw_ranges_m(anchor_distances_m(position_m), 1.5, rng)
    return lambda: SVRPositioner(random_state=0).fit(range_m, position_m)


def room_ranges(n_fixes: int) -> dict[str, np.ndarray]:
    """A survey and fixes among eight anchors in a room's corners. Three in ten are blocked."""
    rng = np.random.default_rng(0)
    anchor_m = np.array(list(product((0, 10), (0, 8), (0.2, 3))))

    def measured_m(true_m: np.ndarray) -> np.ndarray:
        is_blocked = rng.random(true_m.shape) < 0.3
        return rng.normal(true_m, 0.05) + is_blocked * rng.exponential(0.5, true_m.shape)

    survey_m = np.array([measured_m(true_m := rng.uniform(2, 15, 2000)), true_m])
    tag_m = rng.uniform([1, 1, 0.5], [9, 7, 2], (n_fixes, 1, 3))
    range_m = measured_m(np.linalg.norm(tag_m - anchor_m, axis=-1))
    return {"anchor_m": anchor_m, "range_m": range_m, "survey_m": survey_m}


def _posteriors(size: int) -> Callable[[], Any]:
    room = room_ranges(size)
    law = ErrorLaw.fit(*room["survey_m"])
    return lambda: posterior_position(room["anchor_m"], room["range_m"], law)


def _particle_run(size: int) -> Callable[[], Any]:
    law = ErrorLaw.fit(*_survey(1000))
    time_s = STEP_S * (np.arange(size) // len(ANCHORS_M))
    anchor_m = np.resize(ANCHORS_M, (size, 2))
    tag_m = 300 + 200 * np.column_stack([np.cos(time_s / 20), np.sin(time_s / 20)])
    range_m = draw_ranges_m(np.linalg.norm(tag_m - anchor_m, axis=1), 1.5, np.random.default_rng(1))
    return lambda: track_particles(time_s, anchor_m, range_m, law, np.random.default_rng(2))
