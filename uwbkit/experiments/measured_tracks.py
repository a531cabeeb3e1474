"""Notebook 07, on the log tracker and ten measured runs: its settings, and its own drawings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from pydantic.dataclasses import dataclass

from uwbkit.experiments.charts import chart, dots, panels
from uwbkit.metrics import distance_m, interpolate
from uwbkit.plots import logs
from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, PURPLE, REPAIRED, SKY, TRUTH
from uwbkit.plots.looks import LOOKS, look
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.recordings import Run
from uwbkit.tasks.parameters import CHECKED, TrialCount
from uwbkit.tasks.track_measured import TrackMeasured


@dataclass(frozen=True, config=CHECKED)
class Settings(TrackMeasured):
    """The task ``track-measured``, and the number of simulated runs."""

    n_trials: TrialCount = 20


_AXES = ["x_m", "y_m", "z_m"]

QUICK = {"n_trials": 2, "trolley_every": 25}

# A tuned filter looks like the filter that it comes from.
_TUNED_LOOKS = {f"{name}, tuned": each for name, each in LOOKS.items()}
RMSE_LOOKS = {**_TUNED_LOOKS, "best published": look(TRUTH)}
WHEEL_LOOKS = {
    "online, ranges alone": look(SKY, "--"),
    "smoother, ranges alone": look(BEST, "--"),
    "wheel EKF, tuned": look(PURPLE),
    "wheel EKF + RTS, tuned": look(PAPER),
}

track_and_report = chart(logs.plot_result)


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that the notebook reads."""
    return *settings.datasets, "inrol", "plant", "flights"


def true_position_m(run: Run, time_s: np.ndarray) -> np.ndarray:
    """The tag's true x and y at these times, and its z if the run is in 3-D."""
    return interpolate(time_s, run.truth.time_s.to_numpy(), run.truth.filter(_AXES).to_numpy())


def with_true_ranges(run: Run) -> pd.DataFrame:
    """The log, wherever there is truth, with a column ``true_range_m``."""
    log = run.log[run.log.time_s.between(run.truth.time_s.min(), run.truth.time_s.max())]
    anchor = run.anchors.set_index("anchor").loc[log.anchor]
    tag_m = true_position_m(run, log.time_s.to_numpy())
    apart_m = distance_m(tag_m, anchor[_AXES[: tag_m.shape[1]]].to_numpy())
    rise_m = 0.0 if run.height_m is None else anchor.z_m.to_numpy() - run.height_m
    return log.assign(true_range_m=np.hypot(apart_m, rise_m))


@chart
def range_errors(logs_by_run: Mapping[str, pd.DataFrame]) -> Figure:
    """Range error against true range, on an axis that is logarithmic away from zero."""
    figure, cells = new_figure(1, len(logs_by_run), sharey=True)
    for axes, (name, log) in zip(cells, logs_by_run.items(), strict=True):
        error_m = log.range_m - log.true_range_m
        axes.plot(log.true_range_m, error_m, ".", color=GREY, ms=1.5, alpha=0.5, rasterized=True)
        axes.axhline(0, color=TRUTH, linewidth=0.8)
        axes.set_yscale("symlog", linthresh=0.5, linscale=2)
        axes.set_yticks([-10, -1, -0.25, 0, 0.25, 1, 10])
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set(title=name, xlabel="true range (m)")
    cells[0].set_ylabel("measured less true range (m)")
    return figure


@chart
def plans(tracks: pd.DataFrame, runs: Mapping[str, Run]) -> Figure:
    """Each run's track over its truth, in the scored stretch."""
    figure, cells = panels(tracks, "run", 2.6)
    for axes, track in cells:
        run = runs[axes.get_title()]
        truth = run.truth[run.truth.time_s.between(*run.scored_s)]
        axes.plot(track.x_m, track.y_m, color=BEST, linewidth=1.1, label="smoother")
        axes.plot(truth.x_m, truth.y_m, color=TRUTH, linewidth=0.5, label="truth")
        logs.draw_anchors(axes, run.anchors, named=False)
    legend_below(figure)
    return figure


@chart
def uncertainty(errors: pd.DataFrame) -> Figure:
    """The error against time, under the long half-axis of the 95% ellipse."""
    figure, cells = panels(errors, "run", 1.6, n_columns=1)
    label = "long half-axis of the 95% ellipse"
    for axes, run in cells:
        axes.fill_between(run.time_s, run.half_axis_m, color=REPAIRED, alpha=0.2, lw=0, label=label)
        axes.plot(run.time_s, run.error_m, color=BEST, linewidth=0.8, label="error")
        axes.set(ylabel="distance (m)", ylim=(0, None))
    axes.set_xlabel("time (s)")
    legend_below(figure)
    return figure


@chart
def coverage_by_scene(coverage: pd.DataFrame) -> Figure:
    """How often the 95% ellipse holds the truth in each simulated scene."""
    shown = coverage.assign(high=coverage["high"].clip(upper=100))
    label = "times at which the 95% ellipse holds the truth (%)"
    figure = dots(shown, "coverage (%)", "scene", xlabel=label).draw()
    figure.axes[0].axvline(95, color=ORANGE, linestyle="--", label="what is promised")
    legend_below(figure)
    return figure


@chart
def layouts(anchors: pd.DataFrame) -> Figure:
    """Each site from above: the anchors as found, and as surveyed."""
    figure, cells = panels(anchors, "site", 2.6)
    for axes, rows in cells:
        axes.plot(rows.true_x_m, rows.true_y_m, "o", color=TRUTH, mfc="none", label="surveyed")
        bars_m = 2 * rows.sd_y_m, 2 * rows.sd_x_m
        axes.errorbar(rows.x_m, rows.y_m, *bars_m, ".", color=BEST, lw=1, label="found, with 2 sd")
        axes.set(xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", adjustable="datalim")
    legend_below(figure)
    return figure
