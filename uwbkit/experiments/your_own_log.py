"""Notebook 08's settings, the reading of the user's files, and its special figures.

The figures of a log are drawn at once, and are no charts, so that a user's data stays out of the
trial cache.
"""

import dataclasses
import math
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import AfterValidator, model_validator
from pydantic.dataclasses import dataclass

from uwbkit.experiments.charts import chart
from uwbkit.experiments.user_input import InputFile
from uwbkit.io import logs
from uwbkit.io.bags import is_bag
from uwbkit.io.reader import check_format
from uwbkit.io.schema import roles_of
from uwbkit.io.tables import open_text
from uwbkit.logtrack import TrackResult
from uwbkit.logtrack.inputs.clock import TimeUnit
from uwbkit.logtrack.inputs.screening import Unit
from uwbkit.logtrack.inputs.site import Side
from uwbkit.output import check_output
from uwbkit.plots.colors import BEST, GREY, ORANGE, REPAIRED, TRUTH
from uwbkit.plots.logs import label_of, thinned
from uwbkit.plots.looks import look, looks_for
from uwbkit.plots.style import legend_below, new_figure, styled
from uwbkit.simulate.board import serial_capture
from uwbkit.simulate.scenes import EXAMPLE, TAG_HEIGHT_M, simulate_run
from uwbkit.tasks.parameters import CHECKED, Seed

_MOST_ANCHORS = 12  # more panels would be too small to read
_OTHER_KINDS = "use `uwbkit track`, as this notebook's section 'Other kinds of log' shows"


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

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
        check_format(self.format)
        logs.column_names(self.columns)
        own_files = self.log_file, self.anchors_file, self.survey_file, self.truth_file
        if any(own_files) and not self.log_file:
            raise ValueError("for your own data, give `log_file` too")
        if self.track_file:
            check_output(self.track_file, "`track_file`", own_files)
        return self


QUICK: dict[str, object] = {}


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The tables that `settings` name. `options` are the keyword arguments for `track_log`."""

    settings: Settings
    first_lines: str
    log: pd.DataFrame
    anchors: pd.DataFrame
    survey: pd.DataFrame | None
    options: dict[str, Any]
    truth: pd.DataFrame | None


def read_inputs(parameters: Mapping[str, Any]) -> Inputs:
    """The files that the notebook's variables name at this moment.

    Without any, a capture is simulated. At seed 0 it is that of data/example.
    """
    settings = Settings(**{f.name: parameters[f.name] for f in dataclasses.fields(Settings)})
    names = "height_m", "side", "near_m", "unit", "time_unit", "tag"
    options = {name: getattr(settings, name) for name in names}
    if path := settings.log_file:
        if is_bag(path):
            raise ValueError(f"{path.name} is a ROS bag: {_OTHER_KINDS}")
        columns = logs.column_names(settings.columns)
        log = logs.read_log(path, columns, format=settings.format, rate_hz=settings.rate_hz)
        if roles_of(log).is_tdoa:
            raise ValueError(f"{path.name} holds differences (TDOA), not ranges: {_OTHER_KINDS}")
        listed = settings.anchors_file
        anchors = logs.read_anchors(listed, columns) if listed else logs.anchors_in(log)
        survey = logs.read_survey(settings.survey_file, columns) if settings.survey_file else None
        truth = logs.read_truth(settings.truth_file, columns) if settings.truth_file else None
        return Inputs(settings, _first_lines(path), log, anchors, survey, options, truth)
    if settings.height_m is None and settings.side is None:
        options["height_m"] = TAG_HEIGHT_M
    run, survey = simulate_run(EXAMPLE, np.random.default_rng(settings.seed))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture.txt")
        path.write_bytes(serial_capture(run.log).encode())
        lines, log = _first_lines(path), logs.read_log(path)
    return Inputs(settings, lines, log, run.anchors, survey, options, run.truth)


def _first_lines(path: Path, count: int = 9) -> str:
    with open_text(path) as file:
        lines = [line[:120].rstrip().expandtabs(1) for line in islice(file, count)]
    return "\n".join(line if line.isprintable() else repr(line) for line in lines)


@styled
def raw_ranges(result: TrackResult) -> Figure:
    """The raw ranges of the busiest anchors against time."""
    ranges = thinned(result.ranges)
    busiest = set(ranges.anchor.value_counts().index[:_MOST_ANCHORS])
    names = [name for name in result.anchors.anchor if name in busiest]
    n_rows = math.ceil(len(names) / 3)
    figure, panels = new_figure(n_rows, 3, height_in=0.7 + 1.5 * n_rows, sharex=True, sharey=True)
    for axes, name in zip(panels, names, strict=False):
        own = ranges[ranges.anchor == name]
        axes.plot(own.elapsed_s, own.range_m, ".", color=GREY, markersize=1.5, rasterized=True)
        axes.set_title(f"anchor {label_of(name)}", parse_math=False)
    panels[0].set_ylim(0, 1.5 * ranges.range_m.quantile(0.95))
    figure.supxlabel("time from the first range (s)", fontsize="medium")
    figure.supylabel("range (m)", fontsize="medium")
    return figure


@chart
def tracks_by_pass(tracks_m: dict[int, np.ndarray], truth: pd.DataFrame) -> Figure:
    """The track after each of some passes, over the truth."""
    figure, panels = new_figure(1, len(tracks_m), height_in=2.8, sharex=True, sharey=True)
    for axes, (number, track_m) in zip(panels, tracks_m.items(), strict=True):
        axes.plot(truth.x_m, truth.y_m, color=TRUTH, linewidth=0.6, label="truth")
        axes.plot(*track_m.T, color=BEST, label="track")
        axes.set(title=f"pass {number}", xlabel="x (m)", aspect="equal")
    panels[0].set_ylabel("y (m)")
    legend_below(figure)
    return figure


@styled
def calibration(errors: pd.DataFrame) -> Figure:
    """Range errors about the track, against distance, before and after calibration."""
    figure, panels = new_figure(1, 2, sharey=True)
    errors, stages = thinned(errors), [("raw_m", "as logged"), ("calibrated_m", "calibrated")]
    for axes, (column, title), color in zip(panels, stages, (ORANGE, BEST), strict=True):
        axes.plot(errors.distance_m, errors[column], ".", color=color, ms=2, rasterized=True)
        axes.axhline(0, color=TRUTH, linewidth=0.8)
        axes.set(title=title, xlabel="distance from the track to the anchor (m)")
    panels[0].set_ylabel("range less that distance (m)")
    return figure


@styled
def uncertainty(results: dict[str, TrackResult]) -> Figure:
    """Each track's own horizontal standard deviation against time."""
    figure, (axes,) = new_figure(height_in=3)
    looks = looks_for(results, {"smoother with the survey": look(REPAIRED)})
    for name, result in results.items():
        track, color = thinned(result.track), looks[name]["color"]
        sd_m = np.hypot(track.sd_x_m, track.sd_y_m)
        axes.plot(track.elapsed_s, sd_m, ".", ms=2, color=color, label=name, rasterized=True)
    axes.set(xlabel="time from the first range (s)", ylabel="horizontal sd (m)", yscale="log")
    legend_below(figure)
    for handle in figure.legends[0].get_lines():
        handle.set_markersize(8)
    return figure
