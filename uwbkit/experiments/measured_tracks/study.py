"""Notebook 07: the log tracker on six measured runs, beside baselines tuned against the truth."""

from dataclasses import asdict, replace
from itertools import product
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.datasets import outdoor
from uwbkit.datasets.labyrinth import load_labyrinth
from uwbkit.datasets.run import Run
from uwbkit.datasets.trolley import N_TAGS, load_trolley
from uwbkit.experiments.parameters import CHECKED, Seed, TrialCount
from uwbkit.logtrack import score_track, track_errors, track_log
from uwbkit.metrics import bootstrap_estimate, distance_m, interpolate, mean_estimate, rmse
from uwbkit.montecarlo import run_tasks, run_trials
from uwbkit.simulate.site import EXAMPLE, Scene, simulate_run
from uwbkit.tracking.baselines import NOISE_LEVELS, kalman_track, least_squares_track

METHODS = ("least_squares", "kalman", "game", "gated", "online", "online_game", "smoother")
_GATE_SD = 3.0
_N_STRETCHES = 12  # errors last for seconds, so intervals resample whole stretches of a run

SCENES = {
    "hall, no faults": Scene(duration_s=60),
    "hall, every fault": replace(EXAMPLE, duration_s=100),
    "hall in 3-D, outliers": Scene(n_anchors=8, space="3-D", duration_s=60, outlier_share=0.05),
    "2 m table, 2 Hz": Scene(2, 4, "2-D", 2, 300, 0.1, offset_m=0.1, offset_spread_m=0.03),
    "100 m field, 4 Hz": Scene(100, 4, "2-D", 4, 400, 2, noise_m=0.3, scale=0.05),
    "hall, 800 Hz": replace(
        Scene(n_anchors=8, rate_hz=800, duration_s=15), offset_m=0.2, local_bias_m=0.03
    ),
}


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters."""

    seed: Seed = 0
    n_trials: TrialCount = 20
    game_theta: Annotated[float, Field(gt=0, lt=1)] = 0.2
    trolley_tag: Annotated[int, Field(ge=0, lt=N_TAGS)] = 0
    trolley_every: Annotated[int, Field(ge=1, le=100)] = 5


QUICK: dict[str, object] = {"n_trials": 2, "trolley_every": 25}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that the notebook reads."""
    return "outdoor", "trolley", "labyrinth"


def load_runs(settings: Settings) -> dict[str, Run]:
    """The six runs, by name."""
    runs = {name: outdoor.load_outdoor(name) for name in outdoor.RUNS}
    trolley = load_trolley(settings.trolley_tag, settings.trolley_every)
    return runs | {"trolley": trolley, "labyrinth": load_labyrinth()}


def overview(runs: dict[str, Run]) -> pd.DataFrame:
    """The size of each run, and its range errors against the truth."""
    rows = []
    for name, run in runs.items():
        known = with_true_ranges(run)
        error_m = known.range_m - known.true_range_m
        rows.append(
            {
                "run": name,
                "anchors": len(run.anchors),
                "ranges": len(run.log),
                "ranges a second": round(len(run.log) / np.ptp(run.log.time_s)),
                "longest range (m)": known.true_range_m.max(),
                "median error (m)": error_m.median(),
                "over 1 m off (%)": 100 * (error_m.abs() > 1).mean(),
            }
        )
    return pd.DataFrame(rows)


def with_true_ranges(run: Run) -> pd.DataFrame:
    """The log, wherever there is truth, with a column ``true_range_m``."""
    log = run.log[run.log.time_s.between(run.truth.time_s.min(), run.truth.time_s.max())]
    anchor = run.anchors.set_index("anchor").loc[log.anchor]
    plan_m = distance_m(_true_m(run, log.time_s.to_numpy()), anchor[["x_m", "y_m"]].to_numpy())
    rise_m = 0.0 if run.height_m is None else anchor.z_m.to_numpy() - run.height_m
    return log.assign(true_range_m=np.hypot(plan_m, rise_m))


def scored(track: pd.DataFrame, run: Run) -> pd.DataFrame:
    """The rows of a track that lie in the run's scored stretch."""
    return track[track.time_s.between(*run.scored_s)]


def published(runs: dict[str, Run]) -> pd.DataFrame:
    """The outdoor authors' figures, and what our scorer makes of their own tracks."""
    rows = []
    for name, method in product(outdoor.RUNS, outdoor.AUTHORS_METHODS):
        track = scored(outdoor.authors_track(name, method), runs[name])
        rows.append(
            {
                "run": name,
                "authors' method": method,
                "published_m": outdoor.published_rmse_m(name)[method],
                "rescored_m": score_track(track, runs[name].truth).rmse_m,
            }
        )
    return pd.DataFrame(rows)


def compare(runs: dict[str, Run], settings: Settings) -> pd.DataFrame:
    """Every method's score on every run, with a 95% interval for its RMSE."""
    keys = list(product(runs, METHODS))
    tasks = [(*_tables(runs[name]), method, settings.game_theta) for name, method in keys]
    scores = pd.DataFrame(run_tasks(_score_method, tasks, label="measured runs"))
    return pd.DataFrame(keys, columns=["run", "method"]).join(scores)


def surveys(runs: dict[str, Run]) -> pd.DataFrame:
    """The smoother on the later part of each indoor run, without and with a survey of the rest.

    The trolley's first third is its survey, and the labyrinth's is the time that is never scored.
    """
    keys, tasks = [], []
    for name, run in runs.items():
        split_s = run.scored_s[0] or run.scored_s[1] / 3
        known, later = with_true_ranges(run), replace(run, scored_s=(split_s, run.scored_s[1]))
        for source, survey in (("the log itself", None), ("survey", known[known.time_s < split_s])):
            keys.append((name, source))
            tasks.append((*_tables(later), "smoother", 0.0, survey))
    scores = pd.DataFrame(run_tasks(_score_method, tasks, label="surveys"))
    return pd.DataFrame(keys, columns=["run", "calibration"]).join(scores)


def simulated_coverage(settings: Settings) -> pd.DataFrame:
    """RMSE and coverage of the 95% ellipse in each of `SCENES`, as means over runs."""
    rows = []
    for name, scene in SCENES.items():
        trials = run_trials(
            _simulated_trial,
            [scene],
            n_trials=settings.n_trials,
            seed=settings.seed,
            label=name,
            chunk_size=5,
        )
        for method, group in trials.groupby("method", sort=False):
            coverage = asdict(mean_estimate(group.coverage))
            rows.append({"scene": name, "method": method, "rmse_m": group.rmse_m.mean()} | coverage)
    return pd.DataFrame(rows).rename(columns={"value": "coverage"})


def _simulated_trial(scene: Scene, rng: np.random.Generator) -> list[dict[str, object]]:
    run, _ = simulate_run(scene, rng)
    rows: list[dict[str, object]] = []
    for method in ("smoother", "online"):
        result = track_log(run.log, run.anchors, height_m=run.height_m, online=method == "online")
        errors = track_errors(result.track, run.truth)
        rows.append(
            {
                "method": method,
                "rmse_m": float(rmse(errors.error_m.to_numpy())),
                "coverage": errors.inside.mean(),
            }
        )
    return rows


def _tables(run: Run) -> tuple[object, ...]:
    return run.log, run.anchors, run.truth, run.height_m, run.scored_s


def _score_method(
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    truth: pd.DataFrame,
    height_m: float | None,
    scored_s: tuple[float, float],
    method: str,
    theta: float,
    survey: pd.DataFrame | None = None,
) -> dict[str, float]:
    run = Run(log, anchors, truth, height_m, scored_s)
    theta = theta if method.endswith("game") else 0.0
    if method in ("smoother", "online", "online_game"):
        online = method != "smoother"
        result = track_log(
            log, anchors, height_m=height_m, survey=survey, online=online, theta=theta
        )
        track = scored(result.track, run)
    else:
        track = scored(_baseline_track(run, method, theta), run)
    error_m = track_errors(track, truth).error_m.to_numpy()
    stretch_m = [float(rmse(part)) for part in np.array_split(error_m, _N_STRETCHES)]
    interval = bootstrap_estimate(rmse, stretch_m)
    return asdict(score_track(track, truth)) | {"low_m": interval.low, "high_m": interval.high}


def _baseline_track(run: Run, method: str, theta: float) -> pd.DataFrame:
    """A filter starts at the true position, with the noise levels that score best on this run."""
    if method == "least_squares":
        return least_squares_track(run.log, run.anchors, height_m=run.height_m)
    options: dict[str, Any] = {
        "height_m": run.height_m,
        "gate_sd": _GATE_SD if method == "gated" else np.inf,
        "theta": theta,
        "start_m": _true_m(run, run.log.time_s.to_numpy()[:1])[0],
    }
    tracks = (
        kalman_track(run.log, run.anchors, noise_levels=[pair], **options) for pair in NOISE_LEVELS
    )
    return min(tracks, key=lambda track: rmse(track_errors(scored(track, run), run.truth).error_m))


def _true_m(run: Run, time_s: np.ndarray) -> np.ndarray:
    return interpolate(time_s, run.truth.time_s.to_numpy(), run.truth[["x_m", "y_m"]].to_numpy())
