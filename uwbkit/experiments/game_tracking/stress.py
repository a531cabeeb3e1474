"""Where the filters' assumptions fail: worst cases, a wrong process noise, a wrong error law."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.experiments.game_tracking import Settings
from uwbkit.metrics import distance_m, inside_ellipse, summarise
from uwbkit.montecarlo import run_trials
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import (
    STEP_S,
    Scenario,
    TrackShape,
    World,
    draw_ranges_m,
    draw_scenario,
    station_distances_m,
)
from uwbkit.tasks.track_scatter import FIX_SD_M, fixes_m, solved_m
from uwbkit.tracking import GameFilter, track_particles

_CAUTIOUS_THETA = 0.8  # far enough from Kalman to show the difference
_ASSUMED_ACCELERATIONS_M_S2 = (0.1, 0.3, 1.0, 3.0, 8.0, 20.0, 50.0)
_NOMINAL_ACCELERATION_M_S2 = 1.0


@dataclass(frozen=True)
class Stress:
    """One way for the track's ranges to differ from what the training grid taught."""

    condition: str
    alpha: float = 1.5
    training_alpha: float = 1.5
    shape: TrackShape = "sine"
    noise_sd_m: float = 0.0
    training_noise_sd_m: float = 0.0
    fixes_per_scatterer: int = 1
    jumps: bool = False  # halfway, the node appears at the far end and comes back
    recover: bool = True

    def draw(self, rng: np.random.Generator, grid_step_m: float) -> Scenario:
        """A scenario under this stress."""
        base = draw_scenario(self.training_alpha, rng, shape=self.shape, grid_step_m=grid_step_m)
        track_m, n_fixes = base.track_m, len(base.track_m)
        if self.jumps:
            track_m = np.vstack([track_m[: n_fixes // 2], track_m[n_fixes // 2 :][::-1]])
        ratios = draw_ranges_m(np.ones(base.range_m.shape), self.alpha, rng)
        held = ratios[np.arange(n_fixes) // self.fixes_per_scatterer]
        return replace(
            base,
            grid_range_m=rng.normal(base.grid_range_m, self.training_noise_sd_m),
            track_m=track_m,
            range_m=rng.normal(held * station_distances_m(track_m), self.noise_sd_m),
        )


JUMP = Stress("node jumps", jumps=True)
STRESSES = (
    Stress("none"),
    Stress("sharp corners", shape="dogleg"),
    Stress("10 m noise, also in training", noise_sd_m=10.0, training_noise_sd_m=10.0),
    Stress("10 m noise, not in training", noise_sd_m=10.0),
    Stress("each echo lasts 2 s", fixes_per_scatterer=10),
    Stress("trained at alpha 2, run at 1.5", training_alpha=2.0),
    Stress("trained at alpha 1.5, run at 2", alpha=2.0),
    JUMP,
    Stress("node jumps, recovery off", jumps=True, recover=False),
)


def worst_case_table() -> pd.DataFrame:
    """Two ways to buy a better worst case, theta or more process noise, and what each costs.

    Worst cases are all in units of the nominal noises, so that the filters can be compared.
    """
    nominal = GameFilter(STEP_S, FIX_SD_M, _NOMINAL_ACCELERATION_M_S2)
    models = [("game", replace(nominal, theta=tenths / 10)) for tenths in range(10)]
    models += [
        ("Kalman", replace(nominal, acceleration_sd_m_s2=assumed))
        for assumed in (1.0, 1.2, 1.5, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0)
    ]
    return pd.DataFrame(
        {
            "method": method,
            "theta": model.theta,
            "acceleration_sd_m_s2": model.acceleration_sd_m_s2,
            "worst_case_gain": model.worst_case_gain(_NOMINAL_ACCELERATION_M_S2),
            "guarantee": model.theta**-0.5 if model.theta else np.nan,
            "rms_error_m": model.rms_error_m(_NOMINAL_ACCELERATION_M_S2),
        }
        for method, model in models
    )


def process_noise_table(settings: Settings) -> pd.DataFrame:
    """Mean error of Kalman and of a cautious game on SVR's fixes, by the noise they assume."""
    shapes: tuple[TrackShape, ...] = ("straight", "dogleg")
    trials = run_trials(
        partial(_process_noise_trial, settings.positioner()),
        [World(settings.alphas[0], shape, settings.grid_step_m) for shape in shapes],
        n_trials=settings.n_stress_trials,
        seed=settings.seed,
        label="wrong process noise",
    )
    return summarise(trials, ["shape", "method", "acceleration_sd_m_s2"], "error_m")


def stress_table(settings: Settings, kalman: GameFilter) -> pd.DataFrame:
    """The particle filter under each stress, beside its best simple rival, `kalman` on the ranges.

    For the particle filter, `lost_share` is the share of fixes that it flagged, and `coverage`
    the share whose 95% ellipse held the truth.
    """
    trials = run_trials(
        partial(_stress_trial, settings.grid_step_m, settings.n_particles, kalman),
        STRESSES,
        n_trials=settings.n_stress_trials,
        seed=settings.seed,
        label="stress",
        chunk_size=5,
    )
    by = ["condition", "method"]
    signs = trials.groupby(by)[["lost_share", "restarts", "coverage"]].mean()
    return summarise(trials, by, "error_m").join(signs, on=by)


def _process_noise_trial(
    positioner: SVRPositioner, world: World, rng: np.random.Generator
) -> list[dict[str, Any]]:
    scenario = world.draw(rng)
    fix_m = fixes_m("svr", positioner, scenario.range_m, scenario.grid_range_m, scenario.grid_m)
    rows = []
    for theta, assumed in product((0.0, _CAUTIOUS_THETA), _ASSUMED_ACCELERATIONS_M_S2):
        position_m = GameFilter(STEP_S, FIX_SD_M, assumed, theta).filter(fix_m).position_m
        error_m = distance_m(position_m, scenario.track_m).mean()
        method = "game" if theta else "Kalman"
        rows.append({"method": method, "acceleration_sd_m_s2": assumed, "error_m": error_m})
    return rows


def _stress_trial(
    grid_step_m: float,
    n_particles: int,
    kalman: GameFilter,
    stress: Stress,
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    scenario = stress.draw(rng, grid_step_m)
    law = ErrorLaw.fit(scenario.grid_range_m, station_distances_m(scenario.grid_m))
    track = track_particles(
        *scenario.flat_ranges(), law, rng, n_particles=n_particles, recover=stress.recover
    )
    rival_m = solved_m(kalman.filter(law.unbiased_range_m(scenario.range_m)).position_m)
    return [
        {
            "method": "particle filter",
            "error_m": distance_m(track.position_m, scenario.track_m).mean(),
            "lost_share": track.lost.mean(),
            "restarts": track.restarted.sum(),
            "coverage": inside_ellipse(
                track.position_m - scenario.track_m, track.covariance_m2
            ).mean(),
        },
        {"method": "Kalman on ranges", "error_m": distance_m(rival_m, scenario.track_m).mean()},
    ]
