"""Notebook 05, on Zeng's SVR ensemble and game filter: its settings, and its own drawings."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic.dataclasses import dataclass

from uwbkit.experiments.charts import chart, draw_lines, panels
from uwbkit.metrics import distance_m
from uwbkit.plots.colors import BEST, ORANGE, PAPER, PURPLE, REPAIRED, SKY, TRUTH
from uwbkit.plots.looks import Look, look, looks_for
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.simulate.scatter import ANCHORS_M, Scenario
from uwbkit.tasks.parameters import CHECKED, TrialCount
from uwbkit.tasks.track_scatter import TWO_STEP, TrackScatter, benchmark_name


@dataclass(frozen=True, config=CHECKED)
class Settings(TrackScatter):
    """The task ``track-scatter``. The notebook's parameters cell explains each value."""

    n_trials: TrialCount = 50
    n_stress_trials: TrialCount = 10


QUICK = {"n_trials": 2, "n_tuning_trials": 1, "n_stress_trials": 2, "alphas": [1.5, 2.5]}
QUICK |= {"n_bootstraps": 3, "n_particles": 200}

_IN_BENCHMARK = looks_for(map(benchmark_name, TWO_STEP))
LOOKS: dict[str, Look] = {
    **{name: {**_IN_BENCHMARK[benchmark_name(name)], "label": name} for name in TWO_STEP},
    "Kalman": look(ORANGE, "--"),
    "game": look(REPAIRED),
    "Kalman, published": {**look(ORANGE, ":"), "marker": ""},
    "game, published": {**look(REPAIRED, ":"), "marker": ""},
    "clipped filter": look(ORANGE),
    "particle filter, recovery off": look(PURPLE),
    "particle filter, this page": look(SKY),
    "turn-rate particle filter": look(BEST, "--"),
}
LOOKS |= {"theta 0": look(ORANGE), "theta 0.5": look(SKY)}
LOOKS |= {"theta 0.8": look(REPAIRED), "theta 0.99": look(PAPER)}
_UNFILTERED = [name for name, (_, kind) in TWO_STEP.items() if not kind]  # drawn as dots
_DOTS = {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.7}
_STAR: Look = {"linestyle": "", "marker": "*", "color": PAPER, "ms": 12, "zorder": 1.9}
_N_SCATTERERS_DRAWN = 1500


def track_table(scenario: Scenario, tracks: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Estimated tracks, the true one and the anchors, with a row for each point.

    A track is an array of positions, or a table with the columns ``x_m`` and ``y_m``.
    """
    parts = []
    for method, position_m in {**tracks, "truth": scenario.track_m}.items():
        track = pd.DataFrame(position_m, columns=["x_m", "y_m"])
        error_m = distance_m(track.to_numpy(), scenario.track_m)
        parts.append(track.assign(method=method, time_s=scenario.time_s, error_m=error_m))
    anchors = pd.DataFrame(ANCHORS_M, columns=["x_m", "y_m"]).assign(method="anchor")
    return pd.concat([*parts, anchors], ignore_index=True)


def estimates(tracks: pd.DataFrame) -> pd.DataFrame:
    """The rows of a `track_table` that are neither the truth nor an anchor."""
    return tracks[~tracks["method"].isin(["truth", "anchor"])]


@chart
def scatter_model(scatterers: pd.DataFrame) -> Figure:
    """The ellipse of scatterers, and the ranges that they give beside eq. 26."""
    figure, (plan, histogram) = new_figure(1, 2)
    x, y = scatterers[["x", "y"]].to_numpy()[:_N_SCATTERERS_DRAWN].T
    plan.plot(x, y, ".", color=SKY, markersize=2, label="scatterer")
    bounce = np.abs(y - np.quantile(y, 0.95)).argmin()
    plan.plot([-0.5, x[bounce], 0.5], [0, y[bounce], 0], color=PAPER, label="path taken")
    plan.plot([-0.5, 0.5], [0, 0], "^--", color=TRUTH, markersize=7, label="blocked direct path")
    plan.set(xlabel="x (distances D)", ylabel="y (distances D)", aspect="equal")
    heights, *_ = histogram.hist(scatterers["ratio"], bins=40, density=True, color=SKY)
    curve = scatterers.sort_values("ratio")
    histogram.plot(curve["ratio"], curve["density"], color=TRUTH, label="eq. 26")
    histogram.set(xlabel="range / distance", ylabel="density", ylim=(0, 1.3 * np.max(heights)))
    legend_below(figure)
    return figure


@chart
def track_maps(tracks: pd.DataFrame) -> Figure:
    """A map for each method of a `track_table`."""
    figure, cells = panels(estimates(tracks), "method", 2.85, 2, sharex=True, sharey=True)
    for plan, rows in cells:
        _draw_tracks(plan, rows, "x_m", "y_m")
        _draw_site(plan, tracks)
        plan.label_outer()
    figure.legend(handles=plan.lines[-2:], loc="outside lower center", ncols=2)
    return figure


@chart
def track_and_error(tracks: pd.DataFrame, title: str = "") -> Figure:
    """A map, and each method's error over time. The legend gives the mean errors."""
    figure, (plan, history) = new_figure(1, 2, height_in=3.7)
    _draw_tracks(plan, estimates(tracks), "x_m", "y_m")
    _draw_site(plan, tracks)
    _draw_tracks(history, estimates(tracks), "time_s", "error_m")
    history.set_yscale("log")
    history.set_ylim(bottom=max(history.get_ylim()[0], 0.3))
    figure.suptitle(title, fontsize="medium")
    legend_below(figure, n_columns=3)
    return figure


@chart
def error_by_alpha(summary: pd.DataFrame, curves: Sequence[str]) -> Figure:
    """Mean error against alpha for the methods in `curves`, beside a row of dots for every method.

    A row named "M, published" is drawn as a star, on the row of the method M.
    """
    is_published = summary["method"].str.endswith(", published")
    ours, published = summary[~is_published], summary[is_published].set_index("method")["error_m"]
    names = pd.Index(ours["method"].unique())
    figure, (left, right) = new_figure(1, 2, height_in=2.2 + 0.24 * max(len(names), 8))
    # A wide pale line stays in sight under a method that ties with it.
    looks = LOOKS | {"SVR + printed game": look(REPAIRED), "SVRM + printed game": look(PURPLE)}
    looks["SVR + printed Kalman"] = {"color": ORANGE, "linewidth": 6, "alpha": 0.45, "marker": ""}
    drawn, label = ours[ours["method"].isin(curves)], "mean error (m, log scale)"
    draw_lines(left, drawn, "alpha", "error_m", looks, yscale="log", ylabel=label)
    left.set(xlabel="alpha (longest / direct path)", xticks=ours["alpha"].unique())
    by_alpha = ours.groupby("alpha")
    shades = colormaps["Blues"](np.linspace(0.45, 1, by_alpha.ngroups))
    for (alpha, rows), shade, marker in zip(by_alpha, shades, cycle("osD")):
        place = names.get_indexer(pd.Index(rows["method"]))
        right.hlines(place, rows["low"].clip(rows["error_m"] / 3), rows["high"], color=shade)
        right.plot(rows["error_m"], place, marker, color=shade, ms=5.5, label=f"alpha {alpha}")
    if len(published):
        stars_m = published.reindex(names + ", published").to_numpy()
        right.plot(stars_m, range(len(names)), **_STAR, label="published, alpha 1.5")
    right.set(xscale="log", xlabel=label, ylim=(len(names) - 0.5, -0.5))
    right.set_yticks(range(len(names)), names)
    for axes in left, right:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, columnspacing=0.8)
    return figure


@chart
def worst_case(table: pd.DataFrame) -> Figure:
    """The game's guarantee, and what a better worst case costs on average."""
    figure, (bound, trade) = new_figure(1, 2, sharey=True)
    game = table[table["method"] == "game"]
    bound.plot(game["theta"], game["worst_case_gain"], marker="o", color=REPAIRED)
    bound.plot(game["theta"], game["guarantee"], ":", color=TRUTH, label="1 / sqrt(theta)")
    bound.set(xlabel="theta", ylabel="worst-case amplification", ylim=(1, 1.7))
    for method, raised in ("game", "theta"), ("Kalman", "its process noise"):
        rows, label = table[table["method"] == method], f"{method}, raising {raised}"
        trade.plot(rows.rms_error_m, rows.worst_case_gain, marker="o", label=label, **LOOKS[method])
        for _, row in rows.iloc[[-2, -4]].iterrows():
            text = f"theta {row.theta}" if row.theta else f"{row.acceleration_sd_m_s2:g} m/s²"
            trade.annotate(text, (row.rms_error_m, row.worst_case_gain + 0.02))
    trade.set_xlabel("RMS error per axis under white noise (m)")
    legend_below(figure)
    return figure


@chart
def learned_density(table: pd.DataFrame) -> Figure:
    """The learned density over the simulator's, on a linear and a log axis."""
    figure, (linear, log) = new_figure(1, 2, height_in=3.2)
    for axes in linear, log:
        axes.plot(table["ratio"], table["true"], color=TRUTH, linewidth=1, label="eq. 26")
        axes.plot(table["ratio"], table["learned"], color=BEST, label="learned from the grid")
        axes.set(xlabel="range / distance", ylabel="density")
    linear.set_ylim(0, 1.3 * table["learned"].max())
    log.set(yscale="log", ylim=(table["learned"].min() / 3, 3 * table["learned"].max()))
    legend_below(figure)
    return figure


@chart
def likelihood_map(table: pd.DataFrame, tracks: pd.DataFrame, time_s: float) -> Figure:
    """Where the ranges of one time allow the tag to be, and where each method put it."""
    figure, (plan,) = new_figure(height_in=4.0)
    grid = table.pivot(index="y_m", columns="x_m", values="likelihood")
    image = plan.pcolormesh(grid.columns, grid.index, grid, cmap="Greens", rasterized=True)
    figure.colorbar(image, label="likelihood (share of its peak)", shrink=0.9)
    _draw_site(plan, tracks)
    plan.set(xlim=grid.columns[[0, -1]], ylim=grid.index[[0, -1]])
    looks = looks_for(tracks["method"], LOOKS | {"truth": look(TRUTH, label="true position")})
    points = tracks[tracks["time_s"] == time_s].groupby("method", sort=False)
    for marker, (name, point) in zip(cycle("osDPX"), points):
        plan.plot(point.x_m, point.y_m, marker, markersize=7, **{**looks[name], "linestyle": ""})
    legend_below(figure, n_columns=3)
    return figure


def _draw_tracks(axes: Axes, tracks: pd.DataFrame, x: str, y: str) -> None:
    """Fixes as dots and filtered tracks as lines, each labelled with its mean error."""
    looks = looks_for(tracks["method"], LOOKS)
    for name, error_m in tracks.groupby("method")["error_m"].mean().items():
        style = _DOTS if name in _UNFILTERED else {"linestyle": "-", "linewidth": 1.1}
        looks[name] = {**looks[name], **style, "label": f"{name}: {error_m:.1f} m"}
    draw_lines(axes, tracks, x, y, looks)


def _draw_site(plan: Axes, tracks: pd.DataFrame) -> None:
    truth = tracks[tracks["method"] == "truth"]
    plan.plot(truth["x_m"], truth["y_m"], color=TRUTH, linewidth=1, label="true track")
    plan.plot(*ANCHORS_M.T, "^", color=TRUTH, markersize=8, label="anchor")
    plan.set(xlabel="x (m)", ylabel="y (m)", xlim=(-60, 680), ylim=(60, 500), aspect="equal")
