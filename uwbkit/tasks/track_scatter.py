"""Trackers in Zeng's scatter model. Every filter is tuned on trials that are never reported."""

import dataclasses
import pickle
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import product
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.base import clone

from uwbkit.error_law import ErrorLaw
from uwbkit.metrics import distance_m
from uwbkit.montecarlo import run_tasks
from uwbkit.positioning import (
    bias_corrected_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import (
    STATIONS_M,
    STEP_S,
    TrackShape,
    World,
    station_distances_m,
    true_track_m,
)
from uwbkit.tasks.loop import Batch, Trial, run_methods, seeded_batches
from uwbkit.tasks.parameters import CHECKED, DISTINCT, LISTED, MAX_TRIALS, TrialCount
from uwbkit.tasks.tracks import TrackTask, track_trial
from uwbkit.tracking import GameFilter, PrintedGameFilter, track_particles
from uwbkit.tracking.particle import MIN_PARTICLES

Filter = GameFilter | PrintedGameFilter
Alpha = Annotated[float, Field(ge=1.01, le=5)]
Alphas = Annotated[tuple[Alpha, ...], Field(min_length=1, max_length=20), LISTED, DISTINCT]

# SVR's error on one axis at alpha 1.5. A filter's gains depend only on the ratios of its noises,
# so this stays fixed and the others are tuned.
FIX_SD_M = 33.0
_AT_REST_M_S = 1e-6  # no doubt about the first speed, so a grid has nowhere further to go

# The paper's two steps: where each method's fixes come from, and the filter that follows, if any.
TWO_STEP = {
    "linearised least squares": ("linear", ""),
    "least squares": ("nonlinear", ""),
    "SVR": ("svr", ""),
    "SVRM": ("svrm", ""),
    "corrected least squares": ("corrected", ""),
    "SVR + printed Kalman": ("svr", "printed Kalman"),
    "SVR + printed game": ("svr", "printed game"),
    "SVRM + printed game": ("svrm", "printed game"),
    "SVR + usable Kalman": ("svr", "Kalman"),
    "SVR + usable game": ("svr", "game"),
    "SVRM + usable Kalman": ("svrm", "Kalman"),
    "SVRM + usable game": ("svrm", "game"),
    "SVRM + RTS (offline)": ("svrm", "RTS"),
    "corrected + Kalman": ("corrected", "Kalman"),
    "corrected + RTS (offline)": ("corrected", "RTS"),
    # The other way round: filter each corrected range, and solve afterwards.
    "Kalman on ranges": ("ranges", "Kalman"),
    "RTS on ranges (offline)": ("ranges", "RTS"),
}


def candidates() -> dict[str, list[Filter]]:
    """The settings tried for each filter. Kalman and the game get one grid, the game with theta."""

    def usable(*thetas: float) -> list[Filter]:
        accelerations_m_s2, speeds_m_s = (
            (0.01, 0.1, 0.3, 0.6, 1.2, 2.0, 3.5, 5.0, 8.0, 13.0),
            (_AT_REST_M_S, 0.3, 1.0, 2.0, 4.0, 10.0, 30.0, 1000.0),
        )
        grid = product(accelerations_m_s2, thetas, speeds_m_s)
        return [GameFilter(STEP_S, FIX_SD_M, *values) for values in grid]

    def printed(*gs: float) -> list[Filter]:
        return [PrintedGameFilter(STEP_S, b, g) for b, g in product(10.0 ** -np.arange(5), gs)]

    return {
        "printed Kalman": printed(0.0),
        "printed game": printed(0.01, 0.1, 0.3, 0.5),
        "Kalman": usable(0.0),
        "RTS": usable(0.0),
        "game": usable(0.01, 0.1, 0.3, 0.5, 0.8, 0.9, 0.95),
    }


def trackers(
    positioner: SVRPositioner, tuned: Mapping[str, Mapping[float, Filter]], n_particles: int
) -> dict[str, Any]:
    """The built-in methods. `tuned` has each one's filter, by alpha."""
    return {
        name: partial(_two_step, positioner, steps, tuned.get(name))
        for name, steps in TWO_STEP.items()
    } | {"particle filter": partial(_particles, n_particles)}


@dataclass(frozen=True, config=CHECKED)
class TrackScatter(TrackTask):
    """A node among three stations, where every range is too long. A case is a value of alpha."""

    n_trials: TrialCount = 10
    n_tuning_trials: Annotated[int, Field(ge=1, le=1000)] = 10
    alphas: Alphas = (1.5, 2.0, 2.5)
    track_shape: TrackShape = "sine"
    grid_step_m: Annotated[float, Field(ge=10, le=150)] = 30.0
    position_svr_c: Annotated[float, Field(gt=0, le=10_000)] = 200.0
    position_svr_epsilon_m: Annotated[float, Field(ge=0, le=100)] = 1.0
    kernel_width_m: Annotated[float, Field(ge=1, le=10_000)] = 100.0
    n_bootstraps: Annotated[int, Field(ge=1, le=1000)] = 25
    n_particles: Annotated[int, Field(ge=MIN_PARTICLES, le=100_000)] = 2000

    def methods(self) -> dict[str, Any]:
        return trackers(self.positioner(), tuned_filters(self.tuning()), self.n_particles)

    def batches(self) -> list[Batch]:
        return self._batches(_draw_pass, self.n_trials, 0)

    def collect(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.drop(columns=["shape", "grid_step_m"])
        return rows.assign(case=rows["alpha"].map("alpha {:g}".format))

    def positioner(self) -> SVRPositioner:
        """The paper's ensemble with these settings, unfitted."""
        return SVRPositioner(
            self.n_bootstraps,
            kernel_width_m=self.kernel_width_m,
            C=self.position_svr_c,
            epsilon_m=self.position_svr_epsilon_m,
        )

    def tuning(self) -> pd.DataFrame:
        """Every candidate filter's mean error, on trials past the last that a run can report."""
        sources = {source: partial(fixes_m, source) for source, kind in TWO_STEP.values() if kind}
        draw = partial(_draw_tuning_pass, self.positioner())
        batches = self._batches(draw, self.n_tuning_trials, MAX_TRIALS)
        drawn = run_methods(sources, batches, grade=_keep_fixes, label="tuning passes")
        fixes = {
            key: np.stack(list(rows)) for key, rows in drawn.groupby(["alpha", "method"])["fix_m"]
        }
        tasks = [(kind, fixes, true_track_m(self.track_shape)) for kind in candidates()]
        return pd.concat(run_tasks(_try_candidates, tasks, label="tuning"), ignore_index=True)

    def _batches(self, draw: Any, n_trials: int, first_trial: int) -> list[Batch]:
        worlds = [World(alpha, self.track_shape, self.grid_step_m) for alpha in self.alphas]
        return seeded_batches(
            draw, worlds, n_trials=n_trials, seed=self.seed, chunk_size=5, first_trial=first_trial
        )


def best_rows(tuning: pd.DataFrame) -> pd.DataFrame:
    """The best candidate for each alpha and method.

    The paper has one B, so at each alpha the printed filters share the b that is best for them all.
    """
    by_b = tuning.groupby(["alpha", "b", "method"])["error_m"].min().unstack().mean(axis=1)
    shared_b = tuning["alpha"].map(by_b.unstack().idxmin(axis=1))
    allowed = tuning[tuning["b"].isna() | (tuning["b"] == shared_b)]
    return tuning.loc[allowed.groupby(["alpha", "method"], sort=False)["error_m"].idxmin()]


def tuned_filters(tuning: pd.DataFrame) -> dict[str, dict[float, Filter]]:
    """The filters that `best_rows` names, by method and alpha."""
    models, tuned = candidates(), dict[str, dict[float, Filter]]()
    for row in best_rows(tuning).to_dict("records"):
        tuned.setdefault(row["method"], {})[row["alpha"]] = models[row["filter"]][row["candidate"]]
    return tuned


def fixes_m(
    source: str,
    positioner: SVRPositioner,
    range_m: np.ndarray,
    grid_range_m: np.ndarray,
    grid_m: np.ndarray,
) -> np.ndarray:
    """A position for each row of `range_m`, by one of the sources that `TWO_STEP` names.

    The source "ranges" stops short of that, and gives the ranges rid of their mean error.
    """
    if source in ("linear", "nonlinear"):
        solve = linear_least_squares if source == "linear" else nonlinear_least_squares
        return solve(STATIONS_M, range_m)
    if source in ("corrected", "ranges"):
        law = ErrorLaw.fit(grid_range_m, station_distances_m(grid_m))
        if source == "ranges":
            return law.unbiased_range_m(range_m)
        return bias_corrected_least_squares(STATIONS_M, range_m, law)
    model = clone(positioner).set_params(**({"n_bootstraps": 0} if source == "svr" else {}))
    return model.fit(grid_range_m, grid_m).predict(range_m)


def solved_m(range_m: np.ndarray) -> np.ndarray:
    """Least squares on corrected ranges, whose errors grow with their length."""
    return nonlinear_least_squares(STATIONS_M, range_m, sd_m=range_m.clip(1))


@lru_cache(maxsize=8)
def _cached_fixes_m(arguments: bytes) -> np.ndarray:
    """Up to five methods filter the same fixes, which take far longer to make than to filter."""
    return fixes_m(*pickle.loads(arguments))


def _seeded(positioner: SVRPositioner, rng: np.random.Generator) -> SVRPositioner:
    return clone(positioner).set_params(random_state=int(rng.integers(2**32)))


def _by_station(table: pd.DataFrame, column: str) -> np.ndarray:
    return table[column].to_numpy().reshape(-1, len(STATIONS_M))


def _filtered_m(kind: str, model: Filter, fix_m: np.ndarray) -> np.ndarray:
    if isinstance(model, PrintedGameFilter):
        return model.filter(fix_m).predicted_m
    return model.smooth(fix_m) if kind == "RTS" else model.filter(fix_m).position_m


def _track(log: pd.DataFrame, position_m: np.ndarray) -> pd.DataFrame:
    x_m, y_m = position_m.T
    return pd.DataFrame({"x_m": x_m, "y_m": y_m, "time_s": _by_station(log, "time_s")[:, 0]})


def _two_step(
    positioner: SVRPositioner,
    steps: tuple[str, str],
    by_alpha: Mapping[float, Filter] | None,
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    height_m: None,
    survey: pd.DataFrame,
    rng: np.random.Generator,
) -> pd.DataFrame:
    source, kind = steps
    grid_m = np.column_stack([_by_station(survey, axis)[:, 0] for axis in ("x_m", "y_m")])
    arrays = _by_station(log, "range_m"), _by_station(survey, "range_m"), grid_m
    position_m = _cached_fixes_m(pickle.dumps((source, _seeded(positioner, rng), *arrays)))
    if by_alpha:
        # No method is told alpha, but the survey's longest detour comes very near it.
        longest = (arrays[1] / _by_station(survey, "true_range_m")).max()
        model = by_alpha[min(by_alpha, key=lambda alpha: abs(alpha - longest))]
        position_m = _filtered_m(kind, model, position_m)
    if source == "ranges":
        position_m = solved_m(position_m)
    return _track(log, position_m)


def _particles(
    n_particles: int,
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    height_m: None,
    survey: pd.DataFrame,
    rng: np.random.Generator,
) -> pd.DataFrame:
    law = ErrorLaw.fit(_by_station(survey, "range_m"), _by_station(survey, "true_range_m"))
    anchor_m = anchors.set_index("anchor").loc[log["anchor"]].to_numpy()
    track = track_particles(
        log["time_s"], anchor_m, log["range_m"], law, rng, n_particles=n_particles
    )
    return _track(log, track.position_m)


def _draw_pass(world: World, rng: np.random.Generator) -> Trial:
    run, survey = world.draw(rng).tables()
    return track_trial(run, rng, survey)


def _draw_tuning_pass(positioner: SVRPositioner, world: World, rng: np.random.Generator) -> Trial:
    drawn = world.draw(rng)
    return Trial((_seeded(positioner, rng), drawn.range_m, drawn.grid_range_m, drawn.grid_m))


def _keep_fixes(fix_m: np.ndarray, _truth: None) -> dict[str, np.ndarray]:
    return {"fix_m": fix_m}


def _try_candidates(
    kind: str, fixes: Mapping[tuple[float, str], np.ndarray], track_m: np.ndarray
) -> pd.DataFrame:
    name_of = {steps: name for name, steps in TWO_STEP.items()}
    keys = [(alpha, source) for alpha, source in fixes if (source, kind) in name_of]
    # Side by side, so that one pass of a filter serves all: its axes are independent.
    stacked_m = np.concatenate([fixes[key] for key in keys], axis=-1)
    edges = np.cumsum([fixes[key].shape[-1] for key in keys])[:-1]
    truths_m = [station_distances_m(track_m) if s == "ranges" else track_m for _, s in keys]
    rows = []
    for index, model in enumerate(candidates()[kind]):
        filtered_m = np.split(_filtered_m(kind, model, stacked_m), edges, axis=-1)
        errors_m = [distance_m(*pair).mean() for pair in zip(filtered_m, truths_m, strict=True)]
        setting = {"filter": kind, "candidate": index, **dataclasses.asdict(model)}
        rows += [
            {"alpha": alpha, "method": name_of[source, kind], **setting, "error_m": error_m}
            for (alpha, source), error_m in zip(keys, errors_m, strict=True)
        ]
    return pd.DataFrame(rows)
