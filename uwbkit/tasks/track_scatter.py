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

from uwbkit import positioning
from uwbkit.error_law import ErrorLaw
from uwbkit.metrics import distance_m
from uwbkit.montecarlo import run_tasks
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate import scatter
from uwbkit.simulate.scatter import ANCHORS_M, STEP_S, TrackShape, World
from uwbkit.tasks.loop import Batch, Trial, run_methods, seeded_batches
from uwbkit.tasks.parameters import CHECKED, DISTINCT, LISTED, MAX_TRIALS, TrialCount
from uwbkit.tasks.tracks import TrackTask, track_trial
from uwbkit.tracking import GameFilter, PrintedGameFilter, track_particles
from uwbkit.tracking.particle import MIN_PARTICLES

Alpha = Annotated[float, Field(ge=1.01, le=5)]
Alphas = Annotated[tuple[Alpha, ...], Field(min_length=1, max_length=20), LISTED, DISTINCT]

# SVR's error on one axis at alpha 1.5. A filter's gains depend only on the ratios of its noises,
# so this stays fixed and the others are tuned.
FIX_SD_M = 33.0
_AT_REST_M_S = 1e-6  # an initial sd of the velocity that is zero in effect: the grid's natural end

# The values that tuning tries.
_ACCELERATION_SDS_M_S2 = (0.01, 0.1, 0.3, 0.6, 1.2, 2.0, 3.5, 5.0, 8.0, 13.0)
_SPEED_SDS_M_S = (_AT_REST_M_S, 0.3, 1.0, 2.0, 4.0, 10.0, 30.0, 1000.0)
_PRINTED_BS = (1.0, 0.1, 0.01, 1e-3, 3e-4, 1e-4, 1e-5)
_PRINTED_GS = (0.01, 0.1, 0.3, 0.5, 0.8, 0.95)
_CLIPPED_GAINS = (0.0, 0.01, 0.03), (0.0, 3e-4, 1e-3, 3e-3), (0.02, 0.03, 0.05, 0.08, 0.12, 0.2)

# The paper's two steps: where each method's fixes come from, and the filter that follows, if any.
TWO_STEP = {
    "linearised least squares": ("linear", ""),
    "least squares": ("nonlinear", ""),
    "SVR": ("svr", ""),
    "SVRM": ("svrm", ""),
    "unbiased least squares": ("unbiased", ""),
    "SVR + printed Kalman": ("svr", "printed Kalman"),
    "SVR + printed game": ("svr", "printed game"),
    "SVRM + printed game": ("svrm", "printed game"),
    "SVR + corrected Kalman": ("svr", "Kalman"),
    "SVR + corrected game": ("svr", "game"),
    "SVRM + corrected Kalman": ("svrm", "Kalman"),
    "SVRM + corrected game": ("svrm", "game"),
    "SVRM + RTS (offline)": ("svrm", "RTS"),
    "unbiased + Kalman": ("unbiased", "Kalman"),
    "unbiased + RTS (offline)": ("unbiased", "RTS"),
    # The other way round: filter each anchor's ranges, and solve afterwards.
    "Kalman on ranges": ("ranges", "Kalman"),
    "RTS on ranges (offline)": ("ranges", "RTS"),
    "clipped filter": ("bounded ranges", "clipped"),
}


@dataclasses.dataclass(frozen=True)
class ClippedFilter:
    """An alpha-beta filter on each range, whose estimate is kept between two bounds.

    `range_gain` and `rate_gain` are the usual alpha and beta. `clip_gain` is the share of a
    clipped amount that goes into the rate of change.
    """

    range_gain: float
    rate_gain: float
    clip_gain: float

    def filter(self, bounded_m: np.ndarray) -> np.ndarray:
        """Distances (..., n_fixes, n_anchors), from the three arrays of `bounded_ranges_m`."""
        x, rate, estimates_m = 0.0, 0.0, []
        for k, (unbiased, low, high) in enumerate(np.moveaxis(bounded_m, (-2, -3), (0, 1))):
            innovation = unbiased - (x + rate)
            updated = x + rate + max(self.range_gain, 1 / (k + 1)) * innovation
            x = np.minimum(np.maximum(updated, low), high)
            rate = rate + self.rate_gain * innovation * (k > 0) + self.clip_gain * (x - updated)
            estimates_m.append(x)
        return np.stack(estimates_m, axis=-2)


Filter = GameFilter | PrintedGameFilter | ClippedFilter


def bounded_ranges_m(range_m: np.ndarray, law: ErrorLaw, largest_ratio: float) -> np.ndarray:
    """The ranges less their mean error, then the least and the greatest distance they allow."""
    return np.stack([law.unbiased_range_m(range_m), range_m / largest_ratio, range_m])


def candidates() -> dict[str, list[Filter]]:
    """The settings tried for each filter. Kalman and the game get one grid, the game with theta."""

    def corrected(*thetas: float) -> list[Filter]:
        grid = product(_ACCELERATION_SDS_M_S2, thetas, _SPEED_SDS_M_S)
        return [GameFilter(STEP_S, FIX_SD_M, *values) for values in grid]

    def printed(*gs: float) -> list[Filter]:
        return [PrintedGameFilter(STEP_S, b, g) for b, g in product(_PRINTED_BS, gs)]

    return {
        "printed Kalman": printed(0.0),
        "printed game": printed(*_PRINTED_GS),
        "Kalman": corrected(0.0),
        "RTS": corrected(0.0),
        "game": corrected(0.01, 0.1, 0.3, 0.5, 0.8, 0.9, 0.95),
        "clipped": [ClippedFilter(*gains) for gains in product(*_CLIPPED_GAINS)],
    }


@dataclass(frozen=True, config=CHECKED)
class TrackScatter(TrackTask):
    """A tag among three anchors, where every range is too long. A case is a value of alpha."""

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
        return {benchmark_name(name): each for name, each in self.trackers(self.tuning()).items()}

    def trackers(self, tuning: pd.DataFrame) -> dict[str, Any]:
        """The methods, each with its best filter among these rows of `tuning`."""
        tuned = tuned_filters(tuning)
        return {
            name: TwoStep(self.positioner(), source, kind, tuned[name] if kind else {})
            for name, (source, kind) in TWO_STEP.items()
        } | {"particle filter": partial(_particles, self.n_particles)}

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
        return as_track(log, solved_m(position_m) if "ranges" in self.source else position_m)


def benchmark_name(name: str) -> str:
    """A method's name in the benchmark, where users select it by name and so it cannot change."""
    return name.replace("corrected", "usable").replace("unbiased", "corrected")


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

    The source "ranges" stops short of that, and gives the ranges less their mean error. The source
    "bounded ranges" gives `bounded_ranges_m`.
    `rng` seeds the ensemble's resamples.
    """
    grid_m = np.column_stack([_by_anchor(survey, axis)[:, 0] for axis in ("x_m", "y_m")])
    arrays = _by_anchor(log, "range_m"), _by_anchor(survey, "range_m"), grid_m
    seed = int(rng.integers(2**32))
    return _shared_fixes_m(pickle.dumps((source, positioner, seed, *arrays))).copy()


@lru_cache(maxsize=8)
def _shared_fixes_m(arguments: bytes) -> np.ndarray:
    """Up to seven methods use the same fixes, which take far longer to make than to filter."""
    source, positioner, seed, range_m, grid_range_m, grid_m = pickle.loads(arguments)
    if source == "linear":
        return positioning.linear_least_squares(ANCHORS_M, range_m)
    if source == "nonlinear":
        return positioning.nonlinear_least_squares(ANCHORS_M, range_m)
    if source in ("svr", "svrm"):
        n_bootstraps = positioner.n_bootstraps if source == "svrm" else 0
        positioner.set_params(n_bootstraps=n_bootstraps, random_state=seed)
        return positioner.fit(grid_range_m, grid_m).predict(range_m)
    true_m = scatter.anchor_distances_m(grid_m)
    law = _shared_fit(grid_range_m.tobytes(), true_m.tobytes())
    if source == "unbiased":
        return positioning.bias_corrected_least_squares(ANCHORS_M, range_m, law)
    bounded_m = bounded_ranges_m(range_m, law, np.nanmax(grid_range_m / true_m))
    return bounded_m[0] if source == "ranges" else bounded_m


@lru_cache(maxsize=1)
def _shared_fit(range_m: bytes, true_m: bytes) -> ErrorLaw:
    return ErrorLaw.fit(np.frombuffer(range_m), np.frombuffer(true_m))


def solved_m(range_m: np.ndarray) -> np.ndarray:
    """Least squares on filtered ranges, whose errors grow with their length."""
    return positioning.nonlinear_least_squares(ANCHORS_M, range_m, sd_m=range_m.clip(1))


def as_track(log: pd.DataFrame, position_m: np.ndarray | pd.DataFrame) -> pd.DataFrame:
    """A tracker's answer, from its position at each time of the log: rows of ``x_m, y_m``."""
    return pd.DataFrame(position_m, columns=["x_m", "y_m"]).assign(time_s=log["time_s"].unique())


def _by_anchor(table: pd.DataFrame, column: str) -> np.ndarray:
    return table[column].to_numpy().reshape(-1, len(ANCHORS_M))


def _filtered_m(kind: str, model: Filter, fix_m: np.ndarray) -> np.ndarray:
    if isinstance(model, ClippedFilter):
        return model.filter(fix_m)
    if isinstance(model, PrintedGameFilter):
        return model.filter(fix_m).predicted_m
    return model.smooth(fix_m) if kind == "RTS" else model.filter(fix_m).position_m


def _particles(
    size: int, log: pd.DataFrame, anchors: Any, *, survey: pd.DataFrame, rng: Generator, **_: Any
) -> pd.DataFrame:
    law = _shared_fit(*(survey[name].to_numpy().tobytes() for name in ("range_m", "true_range_m")))
    anchor_m = anchors.set_index("anchor").loc[log["anchor"]].to_numpy()
    track = track_particles(log["time_s"], anchor_m, log["range_m"], law, rng, n_particles=size)
    return as_track(log, track.position_m)


def _draw_pass(world: World, rng: Generator) -> Trial:
    run, survey = world.draw(rng).tables()
    return track_trial(run, rng, survey)


def _ask_for_fixes(source: Any, *inputs: Any) -> dict[str, np.ndarray]:
    log, _anchors, _height_m, survey, rng, _odometry = inputs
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
    true_range_m, rows = scatter.anchor_distances_m(track_m), []
    for model in candidates()[kind]:
        filtered_m = np.split(_filtered_m(kind, model, stacked_m), edges, axis=-1)
        for (alpha, source), estimate_m in zip(keys, filtered_m, strict=True):
            error_m = distance_m(estimate_m, true_range_m if "ranges" in source else track_m).mean()
            about = {"alpha": alpha, "method": name_of[source, kind], "model": model}
            rows.append({**about, **vars(model), "error_m": error_m})
    return pd.DataFrame(rows)
