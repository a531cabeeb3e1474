"""How any tracker is asked and scored."""

import copy
import inspect
from typing import Any

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from uwbkit.benchmark.parameters import CHECKED
from uwbkit.benchmark.task import Score, Task, attempt, parameter_names
from uwbkit.logtrack import track_errors
from uwbkit.metrics import rmse
from uwbkit.recordings import Run

_COLUMNS = ["time_s", "x_m", "y_m"]
_SPREAD_COLUMNS = ["sd_x_m", "sd_y_m", "corr_xy"]


@dataclass(frozen=True, config=CHECKED)
class TrackTask(Task):
    """What the tracking tasks share. A method that has a parameter `rng` gets a generator."""

    form = "f(log, anchors, *, height_m, survey) -> DataFrame of time_s, x_m, y_m"
    score = Score(
        "Position RMSE (m)",
        "A time without a position is off by the diagonal of the true track's bounding box.",
        power=2,
    )

    @staticmethod
    def accept(method: Any) -> Any:
        optional = dict.fromkeys(parameter_names(method) & {"rng"})
        inspect.signature(method).bind(None, None, height_m=None, survey=None, **optional)
        return method


def scored_times_s(run: Run) -> np.ndarray:
    """When every tracker is scored: at each time of the log in the run's scored stretch."""
    time_s = np.unique(run.log["time_s"].to_numpy())
    return time_s[(run.scored_s[0] <= time_s) & (time_s <= run.scored_s[1])]


def score_tracker(
    entry: Any, run: Run, survey: pd.DataFrame | None, rng: np.random.Generator, n_stretches: int
) -> list[dict[str, Any]]:
    """A row for each of so many equal stretches of the run. `rng` is left as it was."""
    options = {"height_m": run.height_m, "survey": survey}
    track, problem = attempt(
        entry, _checked_track, run.log, run.anchors, options, copy.deepcopy(rng)
    )
    track = pd.DataFrame(columns=_COLUMNS) if track is None else track
    errors = track_errors(track, run.truth, at_s=scored_times_s(run))
    error_m, missing, inside = errors[["error_m", "missing", "inside"]].to_numpy(float).T
    return [
        {
            "score": float(rmse(error_m[rows])),
            "answers": len(rows),
            "failed": int(missing[rows].sum()),
            "problem": problem or ("its track has holes or NaN" if missing[rows].any() else ""),
            "mean_error_m": error_m[rows].mean(),
            "coverage": inside[rows].mean(),
        }
        for rows in np.array_split(np.arange(len(errors)), n_stretches)
    ]


def _checked_track(
    method: Any,
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    options: dict[str, Any],
    rng: np.random.Generator,
) -> pd.DataFrame:
    extra = {"rng": rng} if "rng" in parameter_names(method) else {}
    track = method(log, anchors, **options, **extra)
    if not isinstance(track, pd.DataFrame) or not set(_COLUMNS) <= set(track.columns):
        raise ValueError("the answer must be a DataFrame of time_s, x_m, y_m")
    names = _COLUMNS + _SPREAD_COLUMNS if set(_SPREAD_COLUMNS) <= set(track.columns) else _COLUMNS
    return pd.DataFrame(track[names].to_numpy(float, na_value=np.nan), columns=names)
