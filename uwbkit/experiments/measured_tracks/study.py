"""The task ``track-measured`` with its filters tuned on the truth, surveys, and simulated runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.datasets import outdoor
from uwbkit.experiments.measured_tracks import Settings
from uwbkit.experiments.tables import outcome
from uwbkit.logtrack import score_track, track_errors, track_log
from uwbkit.metrics import distance_m, interpolate, summarise
from uwbkit.montecarlo import run_tasks, run_trials
from uwbkit.recordings import Run
from uwbkit.simulate.scenes import EXAMPLE, Scene, simulate_run
from uwbkit.tasks.scores import ALL, score_table
from uwbkit.tasks.task import entries
from uwbkit.tasks.tracks import score_tracker, scored_times_s
from uwbkit.tracking.baselines import NOISE_LEVELS

FILTERS = ("EKF", "game filter", "gated EKF", "gated EKF + offset")
SMOOTHERS = ("gated EKF + RTS", "gated EKF + offset + RTS")
TUNED = {name: f"{name}, tuned" for name in FILTERS + SMOOTHERS}
OUTCOME_DIGITS = 3  # millimetres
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
    """Every method's score on each stretch of each run. A tuned form follows its usual filter."""
    methods, trials = entries(settings.methods()), []
    for case, run in runs.items():
        tuned = run_tasks(_tuned, [(methods[name], run) for name in TUNED], label="tuning")
        rivals = dict(zip(TUNED.values(), tuned, strict=True))
        names = [n for name in methods for n in (name, TUNED.get(name)) if n]
        trials.append(settings.on_runs({case: run}, {n: (methods | rivals)[n] for n in names}))
    return pd.concat(trials)


def scores(stretches: pd.DataFrame, rivals: Sequence[str] = ()) -> pd.DataFrame:
    """The RMSE of each method on each run, and its difference from the best of `rivals`."""
    table = score_table(stretches, Settings.score, rivals)
    return table[table["case"] != ALL].rename(columns={"case": "run", "score": "rmse_m"})


def outcomes(stretches: pd.DataFrame) -> pd.DataFrame:
    """Our RMSE less that of each run's best rival, paired by stretch, and judged as shown.

    The online filter meets the methods that use only the past, and the smoother meets them all.
    """
    causal = ["least squares", *FILTERS, *(TUNED[name] for name in FILTERS)]
    rivals = {"online": causal, "smoother": [*causal, *SMOOTHERS, *TUNED.values()]}
    table = pd.concat(
        scores(stretches, names).set_index("method").loc[[ours]] for ours, names in rivals.items()
    ).reset_index()
    names = {"method": "ours", "run": "run", "best": "best rival", "difference": "difference_m"}
    names |= {"difference_low": "low", "difference_high": "high"}
    table = table[list(names)].rename(columns=names).round(OUTCOME_DIGITS)
    return table.assign(outcome=list(map(outcome, table["low"], table["high"])))


def our_scores(runs: dict[str, Run]) -> pd.DataFrame:
    """How both modes of the log tracker score on each run, and how their ellipses do."""
    keys = list(product(runs, ("online", "smoother")))
    tasks = [(runs[name], {"online": method == "online"}) for name, method in keys]
    found = pd.DataFrame(run_tasks(_our_score, tasks, label="ellipses"))
    return pd.DataFrame(keys, columns=["run", "method"]).join(found)


def surveys(runs: dict[str, Run]) -> pd.DataFrame:
    """The smoother on the later part of each indoor run, without and with a survey of the rest.

    The trolley's first third is its survey, and the labyrinth's is the time that is never scored.
    """
    keys, tasks = [], []
    for name, run in runs.items():
        split_s = run.scored_s[0] if name == "labyrinth" else run.scored_s[1] / 3
        known, later = with_true_ranges(run), replace(run, scored_s=(split_s, run.scored_s[1]))
        for source, survey in (("the log itself", None), ("survey", known[known.time_s < split_s])):
            keys.append((name, source))
            tasks.append((later, {"survey": survey}))
    found = pd.DataFrame(run_tasks(_our_score, tasks, label="surveys")).iloc[:, :-1]
    return pd.DataFrame(keys, columns=["run", "calibration"]).join(found)


def simulated_coverage(settings: Settings) -> pd.DataFrame:
    """RMSE and coverage of the 95% ellipse in each of `SCENES`, as means over runs."""
    run = partial(run_trials, n_trials=settings.n_trials, seed=settings.seed, chunk_size=5)
    trials = pd.concat(
        run(_simulated_trial, [scene], label=name).assign(scene=name)
        for name, scene in SCENES.items()
    )
    by = ["scene", "method"]
    return summarise(trials, by, "coverage (%)").join(trials.groupby(by)["RMSE (m)"].mean(), on=by)


def _simulated_trial(scene: Scene, rng: np.random.Generator) -> list[dict[str, Any]]:
    run = simulate_run(scene, rng)[0]
    return [
        {"method": method} | _our_score(run, {"online": method == "online"}, at_own_times=True)
        for method in ("smoother", "online")
    ]


def _our_score(run: Run, options: dict[str, Any], at_own_times: bool = False) -> dict[str, Any]:
    track = track_log(run.log, run.anchors, height_m=run.height_m, **options).track
    at_s = None if at_own_times else scored_times_s(run)
    score = score_track(track, run.truth, at_s=at_s)
    on_time = run.truth.assign(time_s=run.truth.time_s + score.clock_shift_s)
    return {
        "RMSE (m)": score.rmse_m,
        "p95 (m)": score.p95_m,
        "median half-axis (m)": score.half_axis_m,
        "coverage (%)": 100 * score.coverage,
        "without the lag (%)": 100 * track_errors(track, on_time, at_s=at_s)["inside"].mean(),
    }


def _tuned(track: Any, run: Run) -> Any:
    """The filter, started at the true position, with the noise levels that score best on `run`."""
    start_m, rng = _true_m(run, run.log.time_s.to_numpy()[:1])[0], np.random.default_rng(0)
    candidates = (partial(track, noise_levels=[pair], start_m=start_m) for pair in NOISE_LEVELS)
    return min(candidates, key=lambda each: score_tracker(each, run, None, rng, 1)[0]["score"])


def _true_m(run: Run, time_s: np.ndarray) -> np.ndarray:
    return interpolate(time_s, run.truth.time_s.to_numpy(), run.truth[["x_m", "y_m"]].to_numpy())
