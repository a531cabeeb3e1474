"""Notebook 08: a user's log, or the simulated example, from checks to calibration to track."""

import dataclasses
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from uwbkit.io import logs
from uwbkit.io.tables import open_text
from uwbkit.logtrack import TrackResult
from uwbkit.logtrack.clock import TimeUnit
from uwbkit.logtrack.screening import Unit
from uwbkit.logtrack.site import Side
from uwbkit.output import check_output, write_table
from uwbkit.resources import NOTEBOOKS
from uwbkit.simulate.board import serial_capture
from uwbkit.simulate.scenes import EXAMPLE, TAG_HEIGHT_M, simulate_run
from uwbkit.tasks.parameters import CHECKED, Seed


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
        raise Refusal(str(error).replace("`anchors`", "`anchors_file`")) from None


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters."""

    seed: Seed = 0
    log_file: InputFile | None = None
    anchors_file: InputFile | None = None
    survey_file: InputFile | None = None
    truth_file: InputFile | None = None
    track_file: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    format: str | None = None
    rate_hz: float | None = None
    height_m: float | None = None
    tag: str | int | None = None
    side: Side | None = None
    near_m: tuple[float, float] | None = None
    unit: Unit = "m"
    time_unit: TimeUnit | None = None
    columns: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _files_belong_together(self) -> Self:
        own_files = self.log_file, self.anchors_file, self.survey_file, self.truth_file
        if any(own_files) and not self.log_file:
            raise ValueError("for your own data, give `log_file` too")
        logs.check_format(self.format)
        if self.track_file:
            check_output(self.track_file, "`track_file`", own_files)
        logs.column_names(self.columns)
        return self


QUICK: dict[str, object] = {}


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The tables, and the keyword arguments of `track_log` that describe them."""

    first_lines: str
    log: pd.DataFrame
    anchors: pd.DataFrame
    survey: pd.DataFrame | None
    truth: pd.DataFrame | None
    options: dict[str, Any]


def read_inputs(settings: Settings) -> Inputs:
    """The user's files. Without any, a simulated capture: at seed 0, that of data/example."""
    names = "height_m", "side", "near_m", "unit", "time_unit", "tag"
    options = {name: getattr(settings, name) for name in names}
    columns = logs.column_names(settings.columns)
    if settings.log_file:
        log = logs.read_log(
            settings.log_file, columns, format=settings.format, rate_hz=settings.rate_hz
        )
        anchors, survey, truth = settings.anchors_file, settings.survey_file, settings.truth_file
        return Inputs(
            _first_lines(settings.log_file),
            log,
            logs.read_anchors(anchors, columns) if anchors else logs.anchors_in(log),
            logs.read_survey(survey, columns) if survey else None,
            logs.read_truth(truth, columns) if truth else None,
            options,
        )
    if settings.height_m is None and settings.side is None:
        options["height_m"] = TAG_HEIGHT_M
    run, surveyed = simulate_run(EXAMPLE, np.random.default_rng(settings.seed))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture.txt")
        path.write_bytes(serial_capture(run.log).encode())
        lines, log = _first_lines(path), logs.read_log(path)
    return Inputs(lines, log, run.anchors, surveyed, run.truth, options)


def _first_lines(path: Path, count: int = 9) -> str:
    with open_text(path) as file:
        lines = [line[:120].rstrip().expandtabs(1) for line in islice(file, count)]
    return "\n".join(line if line.isprintable() else repr(line) for line in lines)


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
