"""The figures of notebook 07."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from uwbkit.datasets.run import Run
from uwbkit.plots.logs import draw_anchors
from uwbkit.plots.style import (
    BEST,
    GREY,
    ORANGE,
    PURPLE,
    REPAIRED,
    SHARED_LOOKS,
    SKY,
    TRUTH,
    legend_below,
    mark_published,
    new_figure,
    styled,
)

LABELS = {
    "least_squares": "least squares",
    "kalman": "EKF, tuned",
    "game": "game filter, tuned",
    "gated": "gated EKF, tuned",
    "online": "online",
    "online_game": "online, game",
    "smoother": "smoother",
}
_COLORS = {name: SHARED_LOOKS[name]["color"] for name in ("least_squares", "kalman", "game")} | {
    "gated": PURPLE,
    "online": SKY,
    "online_game": SKY,
    "smoother": BEST,
}


@styled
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


@styled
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


@styled
def scores_figure(scores: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """RMSE with its interval, for each method and run."""
    figure, panels = new_figure(2, 3, height_in=5.2, sharey=True, sharex="none")
    best_m = published.groupby("run").published_m.min()
    names = [*LABELS.values(), "best published"]
    for axes, (name, run) in zip(panels, scores.groupby("run", sort=False), strict=True):
        for row in run.itertuples():
            place, color = list(LABELS).index(row.method), _COLORS[row.method]
            axes.plot([row.low_m, row.high_m], [place, place], color=color, alpha=0.35, linewidth=6)
            axes.plot(row.rmse_m, place, "o", color=color, markersize=5)
        if name in best_m:
            mark_published(axes, best_m[name], len(LABELS))
        axes.set(title=name, xscale="log", xlabel="horizontal RMSE (m)")
        axes.set_xticks([0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10])
        axes.set_xlim((0.15, 12) if name in best_m else (0.04, 0.6))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
    return figure


@styled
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


@styled
def coverage_figure(coverage: pd.DataFrame) -> Figure:
    """How often the 95% ellipse holds the truth in each simulated scene."""
    figure, (axes,) = new_figure(height_in=3)
    scenes = list(coverage.scene.unique())
    for shift, (method, rows) in zip(
        (-0.15, 0.15), coverage.groupby("method", sort=False), strict=True
    ):
        place, color = np.arange(len(scenes)) + shift, _COLORS[method]
        axes.hlines(place, 100 * rows.low, 100 * rows.high.clip(upper=1), color, alpha=0.35, lw=6)
        axes.plot(100 * rows.coverage, place, "o", color=color, label=LABELS[method])
    axes.axvline(95, color=ORANGE, linestyle="--", label="what is promised")
    axes.set_yticks(range(len(scenes)), scenes)
    axes.set(
        xlabel="times at which the 95% ellipse holds the truth (%)", ylim=(len(scenes) - 0.5, -0.5)
    )
    legend_below(figure)
    return figure


def rmse_table(scores: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Methods down and runs across."""
    table = scores.pivot(index="method", columns="run", values="rmse_m")
    table = table.loc[list(LABELS), scores.run.unique()].rename(index=LABELS)
    table.loc["best published"] = published.groupby("run").published_m.min()
    return table.rename_axis(index="RMSE (m)", columns=None).reset_index()


def score_table(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The columns of a score that a reader wants, under plain names."""
    return (
        scores[keys]
        .replace(LABELS)
        .assign(
            **{
                "RMSE (m)": scores.rmse_m,
                "p95 (m)": scores.p95_m,
                "coverage (%)": (100 * scores.coverage).round().astype(int),
                "median half-axis (m)": scores.half_axis_m,
            }
        )
    )
