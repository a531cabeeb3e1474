"""Tune every filter on trials of its own, then score every method on the reported trials.

A method is named `source` or `source+filter`, such as ``svrm+game``.
"""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.experiments.game_tracking.fixes import (
    FIX_SD_M,
    World,
    learn_law,
    learned_fixes,
    mean_error_m,
)
from uwbkit.experiments.game_tracking.settings import Settings
from uwbkit.experiments.parameters import MAX_TRIALS
from uwbkit.montecarlo import run_tasks, run_trials
from uwbkit.positioning import linear_least_squares, nonlinear_least_squares
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import STATIONS_M, STEP_S, true_track_m
from uwbkit.tracking import GameFilter, PrintedGameFilter, track_particles

Filter = GameFilter | PrintedGameFilter
Tuned = Mapping[float, Mapping[str, Filter]]
"""The chosen filter, by alpha and method."""

_ACCELERATION_SDS_M_S2 = (0.3, 0.6, 1.2, 2.0, 3.5, 5.0, 8.0, 13.0)
_SPEED_SDS_M_S = (1.0, 2.0, 4.0, 10.0)
_THETAS = (0.1, 0.3, 0.5, 0.8)
_PRINTED_BS = (1.0, 0.1, 0.01)
_PRINTED_GS = (0.1, 0.3, 0.5)
_UNIT_B = 1.0  # the paper's noises have unit variance, and it mentions no tuning
_FILTERS_OF = {
    "svr": ("printed_kalman", "printed_game", "kalman", "game"),
    "svrm": ("printed_game", "kalman", "game", "rts"),
    "corrected": ("kalman", "rts"),
}


def candidates() -> dict[str, list[Filter]]:
    """The settings tried for each filter. Kalman and the game get one grid, the game with theta."""

    def usable(thetas: tuple[float, ...]) -> list[Filter]:
        grid = product(_ACCELERATION_SDS_M_S2, thetas, _SPEED_SDS_M_S)
        return [GameFilter(STEP_S, FIX_SD_M, *values) for values in grid]

    def printed(gs: tuple[float, ...]) -> list[Filter]:
        return [PrintedGameFilter(STEP_S, b, g) for b, g in product(_PRINTED_BS, gs)]

    return {
        "printed_kalman": printed((0.0,)),
        "printed_game": printed(_PRINTED_GS),
        "kalman": usable((0.0,)),
        "rts": usable((0.0,)),
        "game": usable(_THETAS),
    }


def tuning_table(settings: Settings) -> pd.DataFrame:
    """Mean error of every candidate on the tuning trials, which no run ever reports."""
    drawn = run_trials(
        partial(_tuning_trial, settings.positioner()),
        _worlds(settings),
        n_trials=settings.n_tuning_trials,
        seed=settings.seed,
        label="tuning trials",
        chunk_size=5,
        first_trial=MAX_TRIALS,
    )
    fixes = {key: np.stack(rows["fix_m"]) for key, rows in drawn.groupby(["alpha", "source"])}
    track_m = true_track_m(settings.track_shape)
    tasks = [(name, models, fixes, track_m) for name, models in candidates().items()]
    return pd.concat(run_tasks(_try_candidates, tasks, label="tuning"), ignore_index=True)


def best_rows(tuning: pd.DataFrame) -> pd.DataFrame:
    """The best candidate for each alpha and method. The printed filters keep unit noise."""
    allowed = tuning[tuning["b"].isna() | (tuning["b"] == _UNIT_B)]
    return tuning.loc[allowed.groupby(["alpha", "method"], sort=False)["error_m"].idxmin()]


def tuned_filters(tuning: pd.DataFrame) -> Tuned:
    """The filters that `best_rows` names."""
    models = candidates()
    return {
        alpha: {row.method: models[row.filter][row.candidate] for row in rows.itertuples()}
        for alpha, rows in best_rows(tuning).groupby("alpha")
    }


def method_errors(settings: Settings, tuned: Tuned) -> pd.DataFrame:
    """Mean error of each method in each trial. All methods see the same ranges."""
    run = partial(run_trials, n_trials=settings.n_trials, seed=settings.seed, chunk_size=5)
    two_step = partial(_two_step_trial, settings.positioner(), tuned)
    particle = partial(_particle_trial, settings.n_particles)
    tables = [
        run(two_step, _worlds(settings), label="SVR and filters"),
        run(particle, _worlds(settings), label="particle filter"),
    ]
    return pd.concat(tables, ignore_index=True)[["alpha", "trial", "method", "error_m"]]


def _worlds(settings: Settings) -> list[World]:
    return [World(alpha, settings.track_shape, settings.grid_step_m) for alpha in settings.alphas]


def _output_m(name: str, model: Filter, fix_m: np.ndarray) -> np.ndarray:
    if isinstance(model, PrintedGameFilter):
        return model.filter(fix_m).predicted_m
    return model.smooth(fix_m) if name == "rts" else model.filter(fix_m).position_m


def _tuning_trial(
    positioner: SVRPositioner, world: World, rng: np.random.Generator
) -> list[dict[str, Any]]:
    fixes = learned_fixes(world.draw(rng), positioner, rng)
    return [{"source": source, "fix_m": fix_m} for source, fix_m in fixes.items()]


def _try_candidates(
    name: str,
    models: list[Filter],
    fixes: Mapping[tuple[float, str], np.ndarray],
    track_m: np.ndarray,
) -> pd.DataFrame:
    keys = [(alpha, source) for alpha, source in fixes if name in _FILTERS_OF[source]]
    stacked_m = np.stack([fixes[key] for key in keys])
    rows = []
    for index, model in enumerate(models):
        errors_m = mean_error_m(_output_m(name, model, stacked_m), track_m).mean(axis=1)
        setting = {"filter": name, "candidate": index, **asdict(model)}
        rows += [
            {"alpha": alpha, "method": f"{source}+{name}", **setting, "error_m": error_m}
            for (alpha, source), error_m in zip(keys, errors_m, strict=True)
        ]
    return pd.DataFrame(rows)


def _two_step_trial(
    positioner: SVRPositioner, tuned: Tuned, world: World, rng: np.random.Generator
) -> list[dict[str, Any]]:
    scenario = world.draw(rng)
    tracks = {
        "linear": linear_least_squares(STATIONS_M, scenario.range_m),
        "least_squares": nonlinear_least_squares(STATIONS_M, scenario.range_m),
        **learned_fixes(scenario, positioner, rng),
    }
    for method, model in tuned[world.alpha].items():
        source, name = method.split("+")
        tracks[method] = _output_m(name, model, tracks[source])
    return [
        {"method": method, "error_m": mean_error_m(position_m, scenario.track_m)}
        for method, position_m in tracks.items()
    ]


def _particle_trial(n_particles: int, world: World, rng: np.random.Generator) -> dict[str, Any]:
    scenario = world.draw(rng)
    law = learn_law(scenario)
    track = track_particles(*scenario.flat_ranges(), law, rng, n_particles=n_particles)
    return {"method": "particle", "error_m": mean_error_m(track.position_m, scenario.track_m)}
