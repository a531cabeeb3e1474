"""The figures of notebook 07."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from uwbkit.experiments import charts
from uwbkit.experiments.measured_tracks.study import TUNED
from uwbkit.plots.colors import BEST, GREY, ORANGE, REPAIRED, TRUTH
from uwbkit.plots.logs import draw_anchors
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.recordings import Run
from uwbkit.tasks.task import looks
from uwbkit.tasks.track_measured import TrackMeasured

LOOKS = looks(TrackMeasured().methods()) | {"best published": {"color": TRUTH}}
LOOKS |= {tuned: LOOKS[name] for name, tuned in TUNED.items()}


def range_errors_figure(errors: dict[str, pd.DataFrame]) -> Figure:
    """Range error against true range, on an axis that is logarithmic away from zero."""
    figure, panels = new_figure(1, len(errors), sharey=True)
    for axes, (name, log) in zip(panels, errors.items(), strict=True):
        error_m = log.range_m - log.true_range_m
        axes.plot(log.true_range_m, error_m, ".", color=GREY, ms=1.5, alpha=0.5, rasterized=True)
        axes.axhline(0, color=TRUTH, linewidth=0.8)
        axes.set_yscale("symlog", linthresh=0.5, linscale=2)
        axes.set_yticks([-10, -1, -0.25, 0, 0.25, 1, 10])
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.set(title=name, xlabel="true range (m)")
    panels[0].set_ylabel("measured less true range (m)")
    return figure


def tracks_figure(runs: dict[str, Run], tracks: dict[str, pd.DataFrame]) -> Figure:
    """Each run's track over its truth, in the scored stretch."""
    figure, panels = new_figure(2, 3, height_in=6)
    for axes, (name, run) in zip(panels, runs.items(), strict=True):
        truth = run.truth[run.truth.time_s.between(*run.scored_s)]
        axes.plot(tracks[name].x_m, tracks[name].y_m, color=BEST, linewidth=1.1, label="smoother")
        axes.plot(truth.x_m, truth.y_m, color=TRUTH, linewidth=0.5, label="truth")
        draw_anchors(axes, run.anchors, named=False)
        axes.set_title(name)
    legend_below(figure)
    return figure


def scores_figure(scores: pd.DataFrame) -> Figure:
    """RMSE with its interval, for each method and run."""
    return charts.dots(
        scores, "rmse_m", "method", LOOKS, "run", xscale="log", xlabel="horizontal RMSE (m)"
    )


def uncertainty_figure(errors: dict[str, pd.DataFrame]) -> Figure:
    """The error against time, under the long half-axis of the 95% ellipse."""
    figure, panels = new_figure(len(errors), 1, height_in=1.7 * len(errors) + 0.5)
    for axes, (name, rows) in zip(panels, errors.items(), strict=True):
        label = "long half-axis of the 95% ellipse"
        axes.fill_between(
            rows.time_s, rows.half_axis_m, color=REPAIRED, alpha=0.2, lw=0, label=label
        )
        axes.plot(rows.time_s, rows.error_m, color=BEST, linewidth=0.8, label="error")
        axes.set(title=name, ylabel="distance (m)", ylim=(0, None))
    panels[-1].set_xlabel("time (s)")
    legend_below(figure)
    return figure


def layouts_figure(anchors: pd.DataFrame) -> Figure:
    """Each site from above: the anchors as found, and as surveyed."""
    figure, panels = new_figure(2, 3, height_in=6)
    for axes, (name, rows) in zip(panels, anchors.groupby("site", sort=False), strict=True):
        axes.plot(rows.true_x_m, rows.true_y_m, "o", color=TRUTH, mfc="none", label="surveyed")
        bars_m = 2 * rows.sd_y_m, 2 * rows.sd_x_m
        axes.errorbar(rows.x_m, rows.y_m, *bars_m, ".", color=BEST, lw=1, label="found, with 2 sd")
        axes.set(title=name, xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", adjustable="datalim")
    legend_below(figure)
    return figure


def coverage_figure(coverage: pd.DataFrame) -> Figure:
    """How often the 95% ellipse holds the truth in each simulated scene."""
    shown, label = (
        coverage.assign(high=coverage["high"].clip(upper=100)),
        "times at which the 95% ellipse holds the truth (%)",
    )
    figure = charts.dots(shown, "coverage (%)", "scene", LOOKS, xlabel=label)
    figure.axes[0].axvline(95, color=ORANGE, linestyle="--", label="what is promised")
    legend_below(figure)
    return figure
