"""How any tracker is asked and scored."""

import copy
import inspect
from typing import Any

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from uwbkit.metrics import SPREAD_COLUMNS, TrueTrack, resample_track, rmse
from uwbkit.recordings import Run
from uwbkit.tasks.loop import Trial
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.task import Score, Task, parameter_names

N_STRETCHES = 12  # errors last for seconds, so a trial on a measured run is a whole stretch of it
_COLUMNS = ["time_s", "x_m", "y_m"]


@dataclass(frozen=True, config=CHECKED)
class TrackTask(Task):
    """What the tracking tasks share.

    A method that has a parameter `rng` gets a generator. One that has a parameter `odometry` gets
    the run's, or None.
    """

    form = "f(log, anchors, *, height_m, survey) -> DataFrame of time_s, x_m, y_m"
    score = Score(
        "Position RMSE (m)",
        "A time without a position is off by the diagonal of the box that holds the anchors and "
        "the true track.",
        power=2,
    )

    @staticmethod
    def accept(method: Any) -> Any:
        optional = dict.fromkeys(parameter_names(method) & {"rng", "odometry"})
        inspect.signature(method).bind(None, None, height_m=None, survey=None, **optional)
        return method

    @staticmethod
    def ask(method: Any, *inputs: Any) -> pd.DataFrame:
        """A method's track, checked. The inputs are those of `track_trial`."""
        log, anchors, height_m, survey, seed, odometry = inputs
        # Every method draws the same numbers, whatever the others have drawn.
        rng = np.random.default_rng(copy.deepcopy(seed))
        offered = {"rng": rng, "odometry": odometry}
        extra = {name: offered[name] for name in parameter_names(method) & set(offered)}
        track = method(log, anchors, height_m=height_m, survey=survey, **extra)
        if not isinstance(track, pd.DataFrame) or not set(_COLUMNS) <= set(track.columns):
            raise ValueError("the answer must be a DataFrame of time_s, x_m, y_m")
        names = _COLUMNS + SPREAD_COLUMNS if set(SPREAD_COLUMNS) <= set(track.columns) else _COLUMNS
        return pd.DataFrame(track[names].to_numpy(float, na_value=np.nan), columns=names)

    @staticmethod
    def grade(answer: pd.DataFrame | None, truth: tuple[Run, int]) -> list[dict[str, Any]]:
        """A row for each of so many equal stretches of the run, which are then the trials."""
        run, n_stretches = truth
        errors = run_errors(pd.DataFrame(columns=_COLUMNS) if answer is None else answer, run)
        error_m, missing, inside = errors[["error_m", "missing", "inside"]].to_numpy(float).T
        return [
            {
                "score": float(rmse(error_m[rows])),
                "answers": len(rows),
                "failed": int(missing[rows].sum()),
                "problem": "its track has holes or NaN" if missing[rows].any() else "",
                "mean_error_m": error_m[rows].mean(),
                "coverage": inside[rows].mean(),
            }
            | ({"trial": stretch} if n_stretches > 1 else {})
            for stretch, rows in enumerate(np.array_split(np.arange(len(errors)), n_stretches))
        ]


def track_trial(
    run: Run,
    seed: int | list[int] | np.random.Generator,
    survey: pd.DataFrame | None = None,
    n_stretches: int = 1,
    **labels: Any,
) -> Trial:
    """The question of where the tag of this run was.

    `seed` starts the generator of a method that takes one. A trial that is made before the loop
    starts should hold numbers here, because the cache stores no task that holds a generator.
    """
    return Trial(
        (run.log, run.anchors, run.height_m, survey, seed, run.odometry), (run, n_stretches), labels
    )


def scored_times_s(run: Run) -> np.ndarray:
    """When every tracker is scored: at each time of the log in the run's scored stretch."""
    time_s = np.unique(run.log["time_s"].to_numpy())
    return time_s[(run.scored_s[0] <= time_s) & (time_s <= run.scored_s[1])]


def run_errors(track: pd.DataFrame, run: Run) -> pd.DataFrame:
    """A track's horizontal errors at the run's scored times, as `TrueTrack.errors` gives them.

    A missing position is off by the size of the whole site. The size of the true track alone would
    be no penalty for a tag that hardly moves.
    """
    truth = TrueTrack(run.truth["time_s"].to_numpy(float), run.truth[["x_m", "y_m"]].to_numpy())
    resampled = resample_track(track, scored_times_s(run))
    errors = truth.errors(resampled, resampled["time_s"].to_numpy())
    site_m = np.r_[truth.position_m, run.anchors[["x_m", "y_m"]].to_numpy(float)]
    errors.loc[errors["missing"], "error_m"] = np.hypot(*np.ptp(site_m, axis=0))
    return errors
