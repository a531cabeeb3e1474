"""Notebook 08: a user's log, or the simulated example, from checks to calibration to track."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from uwbkit.benchmark.parameters import CHECKED, Seed
from uwbkit.io import logs
from uwbkit.io.output import check_output, write_table
from uwbkit.logtrack import TrackResult
from uwbkit.logtrack.clock import TimeUnit
from uwbkit.logtrack.screening import Unit
from uwbkit.logtrack.site import Side
from uwbkit.resources import DATA, NOTEBOOKS
from uwbkit.simulate.site import EXAMPLE, TAG_HEIGHT_M, simulate_run


def _found(path: Path) -> Path:
    """JupyterLab runs in the notebooks' folder, but the docs give paths from the one above."""
    folders = [Path(), NOTEBOOKS.parent] if Path.cwd() == NOTEBOOKS else [Path()]
    for folder in folders:
        if (found := folder / path.expanduser()).is_file():
            return found
    raise ValueError(f"there is no file {path.expanduser().absolute()}")


InputFile = Annotated[Path, AfterValidator(_found)]


class Refusal(ValueError):
    """What is wrong with the reader's input. Jupyter shows it as one line."""

    def _render_traceback_(self) -> list[str]:
        return [f"{self}. Change the parameters cell, and run again from there."]


@contextmanager
def short_messages() -> Iterator[None]:
    """Turn bad input into a `Refusal`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        where = f"`{first['loc'][0]}`: " if first["loc"] else ""
        raise Refusal(where + first["msg"].removeprefix("Value error, ")) from None
    except (ValueError, OSError) as error:
        raise Refusal(error) from None


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters."""

    seed: Seed = 0
    log_file: InputFile | None = None
    anchors_file: InputFile | None = None
    survey_file: InputFile | None = None
    truth_file: InputFile | None = None
    track_file: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    height_m: float | None = None
    tag: str | int | None = None
    side: Side | None = None
    unit: Unit = "m"
    time_unit: TimeUnit | None = None
    columns: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _files_belong_together(self) -> Self:
        own_files = self.log_file, self.anchors_file, self.survey_file, self.truth_file
        if any(own_files) and not (self.log_file and self.anchors_file):
            raise ValueError("for your own data, give both log_file and anchors_file")
        if self.track_file:
            check_output(self.track_file, "`track_file`", own_files)
        logs.column_names(self.columns)
        return self


QUICK: dict[str, object] = {}


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The tables, and the keyword arguments of `track_log` that describe them."""

    log: pd.DataFrame
    anchors: pd.DataFrame
    survey: pd.DataFrame | None
    truth: pd.DataFrame | None
    options: dict[str, Any]


def read_inputs(settings: Settings) -> Inputs:
    """The user's files. Without any, the example: its files at seed 0, or else a fresh draw."""
    names = "height_m", "side", "unit", "time_unit", "tag"
    options = {name: getattr(settings, name) for name in names}
    log, anchors, survey, truth = (
        settings.log_file,
        settings.anchors_file,
        settings.survey_file,
        settings.truth_file,
    )
    if log is None or anchors is None:
        if settings.height_m is None and settings.side is None:
            options["height_m"] = TAG_HEIGHT_M
        if settings.seed:
            run, surveyed = simulate_run(EXAMPLE, np.random.default_rng(settings.seed))
            return Inputs(run.log, run.anchors, surveyed, run.truth, options)
        log, anchors, survey, truth = (
            DATA / "example" / f"{name}.csv" for name in ("log", "anchors", "survey", "truth")
        )
    columns = logs.column_names(settings.columns)
    return Inputs(
        logs.read_log(log, columns),
        logs.read_anchors(anchors, columns),
        logs.read_survey(survey, columns) if survey else None,
        logs.read_truth(truth, columns) if truth else None,
        options,
    )


def save(result: TrackResult, path: Path | None) -> None:
    """Write the track where the reader asked, and say so."""
    if path is None:
        print("To save the track, set track_file in the parameters cell.")
    else:
        write_table(result.track, path)
        print(f"Saved {len(result.track):,} rows to {path.absolute()}")


def range_errors(result: TrackResult) -> pd.DataFrame:
    """Each used range's distance on the track, and its error before and after calibration."""
    used = result.ranges[~result.ranges.rejected].dropna()
    return used[["anchor", "distance_m"]].assign(
        raw_m=used.range_m - used.distance_m, calibrated_m=used.residual_m
    )


def summary(results: dict[str, TrackResult]) -> pd.DataFrame:
    """One row for each way of tracking, with its score if there is truth."""
    rows = []
    for name, result in results.items():
        spread_m = np.median(np.hypot(result.track.sd_x_m, result.track.sd_y_m))
        row = {"track": name, "ranges used": result.report.n_used, "median sd (m)": spread_m}
        if score := result.report.score:
            row |= {"RMSE (m)": score.rmse_m, "p95 (m)": score.p95_m}
            row["coverage (%)"] = round(100 * score.coverage)
        rows.append(row)
    return pd.DataFrame(rows)
