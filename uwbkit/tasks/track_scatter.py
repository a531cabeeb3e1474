"""Trackers in Zeng's scatter model. Every filter is tuned on trials that are never reported."""

import copy
import dataclasses
import pickle
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import product
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.base import clone

from uwbkit import positioning
from uwbkit.error_law import ErrorLaw
from uwbkit.metrics import distance_m
from uwbkit.montecarlo import run_tasks
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate import scatter
from uwbkit.simulate.scatter import STATIONS_M, STEP_S, TrackShape, World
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

# The values that tuning tries.
_ACCELERATION_SDS_M_S2 = (0.01, 0.1, 0.3, 0.6, 1.2, 2.0, 3.5, 5.0, 8.0, 13.0)
_SPEED_SDS_M_S = (_AT_REST_M_S, 0.3, 1.0, 2.0, 4.0, 10.0, 30.0, 1000.0)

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
        grid = product(_ACCELERATION_SDS_M_S2, thetas, _SPEED_SDS_M_S)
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
        particles = partial(_particles, self.n_particles)
        return self.two_step_methods(self.tuning()) | {"particle filter": particles}

    def two_step_methods(self, tuning: pd.DataFrame) -> dict[str, Any]:
        """The methods of `TWO_STEP`, each with its best filter among these rows of `tuning`."""
        tuned = tuned_filters(tuning)
        return {
            name: TwoStep(self.positioner(), source, kind, tuned[name] if kind else {})
            for name, (source, kind) in TWO_STEP.items()
        }

    def batches(self) -> list[Batch]:
        return self._passes(n_trials=self.n_trials)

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
        """Every candidate filter's mean error, on trials past the last that a run can report.

        The column ``model`` holds the filter, and each of its settings has a column too.
        """
        filtered = (source for source, kind in TWO_STEP.values() if kind)
        sources = {source: partial(fixes_m, source, self.positioner()) for source in filtered}
        batches = self._passes(n_trials=self.n_tuning_trials, first_trial=MAX_TRIALS)
        drawn = run_methods(sources, batches, _ask_for_fixes, label="tuning passes")
        by_source = drawn.groupby(["alpha", "method"])["fix_m"]
        fixes = {key: np.stack(list(rows)) for key, rows in by_source}
        tasks = [(kind, fixes, scatter.true_track_m(self.track_shape)) for kind in candidates()]
        return pd.concat(run_tasks(_try_candidates, tasks, label="tuning"), ignore_index=True)

    def _passes(self, **size: int) -> list[Batch]:
        worlds = [World(alpha, self.track_shape, self.grid_step_m) for alpha in self.alphas]
        return seeded_batches(_draw_pass, worlds, seed=self.seed, chunk_size=5, **size)


@dataclasses.dataclass(frozen=True)
class TwoStep:
    """A tracker of `TWO_STEP`: fixes from a `source`, then a filter of some `kind`, if any."""

    positioner: SVRPositioner
    source: str
    kind: str
    filter_by_alpha: Mapping[float, Filter]

    def __call__(
        self, log: pd.DataFrame, _anchors: Any, *, survey: pd.DataFrame, rng: Generator, **_: Any
    ) -> pd.DataFrame:
        position_m = fixes_m(self.source, self.positioner, log, survey, rng)
        if self.kind:
            # No method is given alpha, but the survey's longest detour comes very near it.
            longest = (survey["range_m"] / survey["true_range_m"]).max()
            alpha = min(self.filter_by_alpha, key=lambda alpha: abs(alpha - longest))
            position_m = _filtered_m(self.kind, self.filter_by_alpha[alpha], position_m)
        return as_track(log, solved_m(position_m) if self.source == "ranges" else position_m)


def best_rows(tuning: pd.DataFrame) -> pd.DataFrame:
    """The best candidate for each alpha and method.

    The paper has one B, so at each alpha the printed filters share the b that is best for them all.
    """
    by_b = tuning.groupby(["alpha", "b", "method"])["error_m"].min().unstack().mean(axis=1)
    shared_b = tuning["alpha"].map(by_b.unstack().idxmin(axis=1))
    allowed = tuning[tuning["b"].isna() | (tuning["b"] == shared_b)]
    return tuning.loc[allowed.groupby(["alpha", "method"], sort=False)["error_m"].idxmin()]


def tuned_filters(tuning: pd.DataFrame) -> dict[Any, dict[float, Any]]:
    """The filters of `best_rows`, by method and alpha."""
    by_method = best_rows(tuning).set_index("alpha").groupby("method")["model"]
    return {name: dict(zip(models.index, models, strict=True)) for name, models in by_method}


def fixes_m(
    source: str, positioner: SVRPositioner, log: pd.DataFrame, survey: pd.DataFrame, rng: Generator
) -> np.ndarray:
    """A position for each time of the log, by one of the sources that `TWO_STEP` names.

    The source "ranges" stops short of that, and gives the ranges rid of their mean error.
    `rng` seeds the ensemble's resamples.
    """
    grid_m = np.column_stack([_by_station(survey, axis)[:, 0] for axis in ("x_m", "y_m")])
    seeded = clone(positioner).set_params(random_state=int(rng.integers(2**32)))
    arrays = _by_station(log, "range_m"), _by_station(survey, "range_m"), grid_m
    return _shared_fixes_m(pickle.dumps((source, seeded, *arrays))).copy()


@lru_cache(maxsize=8)
def _shared_fixes_m(arguments: bytes) -> np.ndarray:
    """Up to seven methods use the same fixes, which take far longer to make than to filter."""
    source, positioner, range_m, grid_range_m, grid_m = pickle.loads(arguments)
    if source == "linear":
        return positioning.linear_least_squares(STATIONS_M, range_m)
    if source == "nonlinear":
        return positioning.nonlinear_least_squares(STATIONS_M, range_m)
    if source in ("corrected", "ranges"):
        law = ErrorLaw.fit(grid_range_m, scatter.station_distances_m(grid_m))
        if source == "ranges":
            return law.unbiased_range_m(range_m)
        return positioning.bias_corrected_least_squares(STATIONS_M, range_m, law)
    if source == "svr":
        positioner.set_params(n_bootstraps=0)
    return positioner.fit(grid_range_m, grid_m).predict(range_m)


def solved_m(range_m: np.ndarray) -> np.ndarray:
    """Least squares on corrected ranges, whose errors grow with their length."""
    return positioning.nonlinear_least_squares(STATIONS_M, range_m, sd_m=range_m.clip(1))


def as_track(log: pd.DataFrame, position_m: np.ndarray | pd.DataFrame) -> pd.DataFrame:
    """A tracker's answer, from its position at each time of the log: rows of ``x_m, y_m``."""
    return pd.DataFrame(position_m, columns=["x_m", "y_m"]).assign(time_s=log["time_s"].unique())


def _by_station(table: pd.DataFrame, column: str) -> np.ndarray:
    return table[column].to_numpy().reshape(-1, len(STATIONS_M))


def _filtered_m(kind: str, model: Filter, fix_m: np.ndarray) -> np.ndarray:
    if isinstance(model, PrintedGameFilter):
        return model.filter(fix_m).predicted_m
    return model.smooth(fix_m) if kind == "RTS" else model.filter(fix_m).position_m


def _particles(
    size: int, log: pd.DataFrame, anchors: Any, *, survey: pd.DataFrame, rng: Generator, **_: Any
) -> pd.DataFrame:
    law = ErrorLaw.fit(_by_station(survey, "range_m"), _by_station(survey, "true_range_m"))
    anchor_m = anchors.set_index("anchor").loc[log["anchor"]].to_numpy()
    track = track_particles(log["time_s"], anchor_m, log["range_m"], law, rng, n_particles=size)
    return as_track(log, track.position_m)


def _draw_pass(world: World, rng: Generator) -> Trial:
    run, survey = world.draw(rng).tables()
    return track_trial(run, rng, survey)


def _ask_for_fixes(source: Any, *inputs: Any) -> dict[str, np.ndarray]:
    log, _anchors, _height_m, survey, rng = inputs
    return {"fix_m": source(log, survey, copy.deepcopy(rng))}


def _try_candidates(
    kind: str, fixes: Mapping[tuple[float, str], np.ndarray], track_m: np.ndarray
) -> pd.DataFrame:
    """The mean error of each candidate of one kind, on the fixes of each alpha and source."""
    name_of = {steps: name for name, steps in TWO_STEP.items()}
    keys = [(alpha, source) for alpha, source in fixes if (source, kind) in name_of]
    # Side by side, so that one pass of a filter serves all: its axes are independent.
    stacked_m = np.concatenate([fixes[key] for key in keys], axis=-1)
    edges = np.cumsum([fixes[key].shape[-1] for key in keys])[:-1]
    true_range_m, rows = scatter.station_distances_m(track_m), []
    for model in candidates()[kind]:
        filtered_m = np.split(_filtered_m(kind, model, stacked_m), edges, axis=-1)
        for (alpha, source), estimate_m in zip(keys, filtered_m, strict=True):
            error_m = distance_m(estimate_m, true_range_m if source == "ranges" else track_m).mean()
            about = {"alpha": alpha, "method": name_of[source, kind], "model": model}
            rows.append({**about, **vars(model), "error_m": error_m})
    return pd.DataFrame(rows)
