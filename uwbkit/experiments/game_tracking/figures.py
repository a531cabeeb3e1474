"""Figures of notebook 05."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from uwbkit.plots.style import (
    BEST,
    GREY,
    ORANGE,
    PAPER,
    PURPLE,
    REPAIRED,
    SHARED_LOOKS,
    SKY,
    TRUTH,
    Look,
    legend_below,
    line_with_band,
    mark_published,
    new_figure,
    styled,
)

_KALMAN, _GAME = SHARED_LOOKS["kalman"], SHARED_LOOKS["game"]
LOOKS: dict[str, Look] = {
    "linear": {"color": GREY, "linestyle": "-.", "label": "linearised least squares"},
    "least_squares": {**SHARED_LOOKS["least_squares"], "label": "least squares"},
    "svr": {**SHARED_LOOKS["svr"], "label": "SVR"},
    "svrm": {"color": PURPLE, "label": "SVRM"},
    "svr+printed_kalman": {"color": ORANGE, "linestyle": "-.", "label": "SVR + printed Kalman"},
    "svr+printed_game": {"color": PAPER, "linestyle": "-.", "label": "SVR + printed game"},
    "svrm+printed_game": {"color": PURPLE, "linestyle": "-.", "label": "SVRM + printed game"},
    "svr+kalman": {"color": ORANGE, "linestyle": ":", "label": "SVR + usable Kalman"},
    "svr+game": {"color": SKY, "label": "SVR + usable game"},
    "svrm+kalman": {**_KALMAN, "label": "SVRM + usable Kalman"},
    "svrm+game": {**_GAME, "label": "SVRM + usable game"},
    "svrm+rts": {"color": REPAIRED, "linestyle": ":", "label": "SVRM + RTS (offline)"},
    "corrected": {"color": GREY, "label": "corrected least squares"},
    "corrected+kalman": {**_KALMAN, "label": "corrected + Kalman"},
    "corrected+rts": {"color": ORANGE, "linestyle": ":", "label": "corrected + RTS (offline)"},
    "particle": {"color": BEST, "label": "particle filter"},
    "particle_no_recovery": {"color": PURPLE, "label": "particle filter, recovery off"},
    "kalman": {**_KALMAN, "label": "Kalman"},
    "game": {**_GAME, "label": "game"},
}
_UNFILTERED = {"linear", "least_squares", "svr", "svrm", "corrected"}  # drawn as dots
_MAP_X_M, _MAP_Y_M = (-60, 680), (60, 500)
_N_DOTS = 1500


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its methods named as in the legends."""
    labels = {method: look["label"] for method, look in LOOKS.items()}
    return table.replace({"method": labels, "rival": labels})


@styled
def scatter_model(scatterers: pd.DataFrame) -> Figure:
    """The ellipse of scatterers, and the ranges that they give beside eq. 26."""
    figure, (plan, law) = new_figure(1, 2)
    plan.plot("x", "y", ".", data=scatterers[:_N_DOTS], color=SKY, markersize=2, label="scatterer")
    bounce = scatterers.loc[(scatterers["y"] - scatterers["y"].quantile(0.95)).abs().idxmin()]
    plan.plot([-0.5, bounce["x"], 0.5], [0, bounce["y"], 0], color=PAPER, label="path taken")
    plan.plot([-0.5, 0.5], [0, 0], "^--", color=TRUTH, markersize=7, label="blocked direct path")
    plan.set(xlabel="x (distances D)", ylabel="y (distances D)", aspect="equal")
    heights, *_ = law.hist(scatterers["ratio"], bins=40, density=True, color=SKY)
    curve = scatterers.sort_values("ratio")
    law.plot(curve["ratio"], curve["density"], color=TRUTH, label="eq. 26")
    law.set(xlabel="range / distance", ylabel="density", ylim=(0, 1.3 * np.max(heights)))
    legend_below(figure)
    return figure


@styled
def track_maps(tracks: pd.DataFrame, methods: Sequence[str]) -> Figure:
    """A map for each of four methods."""
    figure, axes = new_figure(2, 2, height_in=6.5, sharex=True, sharey=True)
    for plan, method in zip(axes, methods, strict=True):
        _draw_map(plan, tracks, [method])
        plan.set_title(LOOKS[method]["label"])
        plan.label_outer()
    legend_below(figure)
    return figure


@styled
def track_and_error(tracks: pd.DataFrame, methods: Sequence[str], title: str = "") -> Figure:
    """A map, and each method's error over time. The legend gives the mean errors."""
    figure, (plan, history) = new_figure(1, 2, height_in=3.7)
    _draw_map(plan, tracks, methods)
    for method in methods:
        rows = tracks[tracks["method"] == method]
        label = f"{LOOKS[method]['label']}: {rows['error_m'].mean():.1f} m"
        history.plot(rows["time_s"], rows["error_m"], **{**_track_look(method), "label": label})
    history.set(xlabel="time (s)", ylabel="error (m)", yscale="log")
    history.yaxis.set_major_formatter("{x:g}")
    history.set_ylim(bottom=max(history.get_ylim()[0], 0.3))
    figure.suptitle(title, fontsize="medium")
    legend_below(figure, n_columns=3)
    return figure


@styled
def gains(table: pd.DataFrame) -> Figure:
    """How far each fix pulls the position, and the theta that step 3(c) lets through."""
    figure, (pull, caution) = new_figure(1, 2, height_in=3.2)
    colors = [ORANGE, SKY, REPAIRED, PAPER]
    for color, (theta, rows) in zip(colors, table.groupby("theta"), strict=False):
        pull.plot(rows["time_s"], rows["position_gain"], color=color, label=f"theta {theta:g}")
        caution.plot(rows["time_s"], rows["theta_used"], color=color)
    pull.set(xlabel="time (s)", ylabel="gain on position", ylim=(-0.03, 1.05))
    caution.set(xlabel="time (s)", ylabel="theta as used", ylim=(-0.03, 1.05))
    legend_below(figure)
    return figure


@styled
def error_by_alpha(
    summary: pd.DataFrame, panels: Mapping[str, Sequence[str]], published: pd.DataFrame
) -> Figure:
    """Mean error against alpha, in one panel for each title in `panels`."""
    figure, axes = new_figure(1, len(panels), height_in=5.0, sharey=True)
    for plot, (title, methods) in zip(axes, panels.items(), strict=True):
        for method in methods:
            _band(plot, summary[summary["method"] == method], "alpha", method)
        marked = published[published["method"].isin(methods)]
        if len(marked):
            mark_published(plot, marked["alpha"], marked["published_m"])
        for row in marked.itertuples():
            name = LOOKS[row.method]["label"].replace("printed ", "")
            place = row.alpha, row.published_m
            plot.annotate(name, place, (8, -5), textcoords="offset points", fontsize="x-small")
        plot.set(title=title, xlabel="alpha (longest / direct path)")
        plot.set_xticks(summary["alpha"].unique())
    _log_error_axis(axes[0])
    legend_below(figure)
    return figure


@styled
def worst_case(table: pd.DataFrame) -> Figure:
    """The game's guarantee, and what a better worst case costs on average."""
    figure, (bound, trade) = new_figure(1, 2)
    game = table[table["method"] == "game"]
    bound.plot(game["theta"], game["worst_case_gain"], marker="o", **_GAME)
    bound.plot(game["theta"], game["guarantee"], ":", color=TRUTH, label="1 / sqrt(theta)")
    bound.set(xlabel="theta", ylabel="worst-case gain (ratio)", ylim=(1, 1.7))
    for method, knob in ("game", "theta"), ("kalman", "its process noise"):
        rows = table[table["method"] == method]
        look = {**LOOKS[method], "label": f"{LOOKS[method]['label']}, raising {knob}"}
        trade.plot(rows["rms_error_m"], rows["worst_case_gain"], marker="o", **look)
    trade.set(xlabel="RMS error per axis under white noise (m)", ylim=(1, 1.7))
    legend_below(figure)
    return figure


@styled
def process_noise(summary: pd.DataFrame) -> Figure:
    """Mean error against the process noise that each filter assumes, on two tracks."""
    figure, axes = new_figure(1, 2, sharey=True)
    for plot, (shape, on_track) in zip(axes, summary.groupby("shape", sort=False), strict=True):
        for method, rows in on_track.groupby("method", sort=False):
            _band(plot, rows, "acceleration_sd_m_s2", method)
        plot.set(title=f"{shape} track", xlabel="assumed acceleration sd (m/s²)", xscale="log")
    axes[0].set_ylabel("mean error (m)")
    legend_below(figure)
    return figure


@styled
def learned_law(table: pd.DataFrame) -> Figure:
    """The learned density over the simulator's, on a linear and a log axis."""
    figure, axes = new_figure(1, 2, height_in=3.2)
    for plot in axes:
        plot.plot(table["ratio"], table["true"], color=TRUTH, linewidth=1, label="eq. 26")
        plot.plot(table["ratio"], table["learned"], color=BEST, label="learned from the grid")
        plot.set(xlabel="range / distance", ylabel="density")
    axes[0].set_ylim(0, 1.3 * table["learned"].max())
    axes[1].set(yscale="log", ylim=(table["learned"].min() / 3, 3 * table["learned"].max()))
    legend_below(figure)
    return figure


@styled
def likelihood(table: pd.DataFrame, tracks: pd.DataFrame, fix: int) -> Figure:
    """Where one fix's ranges allow the node to be, and where each method put it."""
    figure, (plan,) = new_figure(height_in=4.0)
    grid = table.pivot(index="y_m", columns="x_m", values="likelihood")
    image = plan.pcolormesh(grid.columns, grid.index, grid, cmap="Greens", rasterized=True)
    figure.colorbar(image, label="likelihood (share of its peak)", shrink=0.9)
    _draw_map(plan, tracks, [])
    plan.set(xlim=grid.columns[[0, -1]], ylim=grid.index[[0, -1]])
    looks = {**LOOKS, "truth": {"color": TRUTH, "label": "true position"}}
    chosen = tracks[tracks["time_s"] == tracks["time_s"].iloc[fix]]
    for marker, row in zip("osDPX", chosen.itertuples(), strict=False):
        look = {**looks[row.method], "linestyle": "", "marker": marker, "markersize": 7}
        plan.plot(row.x_m, row.y_m, **look)
    legend_below(figure, n_columns=3)
    return figure


@styled
def stress(table: pd.DataFrame) -> Figure:
    """Mean error under each stress, with its interval."""
    figure, (plot,) = new_figure(height_in=3.9)
    for shift, (method, rows) in zip((-0.13, 0.13), table.groupby("method"), strict=True):
        places, look = np.arange(len(rows)) + shift, {**LOOKS[method], "linestyle": ""}
        plot.plot(rows["error_m"], places, marker="o", **look)
        plot.hlines(places, rows["low_m"].clip(lower=1), rows["high_m"], color=look["color"])
    plot.set_yticks(range(len(rows)), rows["condition"])
    plot.set(xlabel="mean error (m)", xscale="log")
    plot.xaxis.set(**_plain_ticks())
    plot.invert_yaxis()
    legend_below(figure)
    return figure


def _track_look(method: str) -> Look:
    if method in _UNFILTERED:
        return {**LOOKS[method], "linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.7}
    return {**LOOKS[method], "linestyle": "-", "linewidth": 1.1}


def _draw_map(plan: Axes, tracks: pd.DataFrame, methods: Sequence[str]) -> None:
    looks: dict[str, Look] = {
        **{method: {**_track_look(method), "label": None} for method in methods},
        "truth": {"color": TRUTH, "linewidth": 1, "label": "true track"},
        "station": {"color": TRUTH, "linestyle": "", "marker": "^", "ms": 8, "label": "station"},
    }
    for method, look in looks.items():
        rows = tracks[tracks["method"] == method]
        plan.plot(rows["x_m"], rows["y_m"], **look)
    plan.set(xlabel="x (m)", ylabel="y (m)", xlim=_MAP_X_M, ylim=_MAP_Y_M, aspect="equal")


def _band(plot: Axes, rows: pd.DataFrame, x: str, method: str) -> None:
    # With few trials an interval can reach below zero, where a log axis has no room.
    low_m = rows["low_m"].clip(lower=rows["error_m"] / 3)
    look = {**LOOKS[method], "marker": "o"}
    line_with_band(plot, rows[x], rows["error_m"], low_m, rows["high_m"], look)


def _log_error_axis(plot: Axes) -> None:
    plot.set(ylabel="mean error (m)", yscale="log")
    plot.yaxis.set(**_plain_ticks())


def _plain_ticks() -> dict[str, object]:
    return {
        "major_locator": LogLocator(subs=(1, 2, 5)),
        "major_formatter": StrMethodFormatter("{x:g}"),
        "minor_formatter": NullFormatter(),
    }
