"""Figures of notebook 05."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.experiments import charts
from uwbkit.plots.colors import BEST, ORANGE, PAPER, PURPLE, REPAIRED, SKY, TRUTH
from uwbkit.plots.style import Look, legend_below, new_figure
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.tasks.task import Method, looks
from uwbkit.tasks.track_scatter import TWO_STEP, trackers

_OTHERS = {
    "Kalman": (ORANGE, "--"),
    "game": (REPAIRED,),
    "particle filter, recovery off": (PURPLE,),
}
LOOKS = looks(trackers(SVRPositioner(), {}, 0) | {n: Method(None, *s) for n, s in _OTHERS.items()})
_UNFILTERED = [name for name, method in TWO_STEP.items() if not method.entry[1]]  # drawn as dots
_MAP_X_M, _MAP_Y_M = (-60, 680), (60, 500)
_N_DOTS = 1500


def scatter_model(scatterers: pd.DataFrame) -> Figure:
    """The ellipse of scatterers, and the ranges that they give beside eq. 26."""
    figure, (plan, law) = new_figure(1, 2)
    x, y = scatterers[["x", "y"]].to_numpy().T
    plan.plot(x[:_N_DOTS], y[:_N_DOTS], ".", color=SKY, markersize=2, label="scatterer")
    bounce = np.abs(y - np.quantile(y, 0.95)).argmin()
    plan.plot([-0.5, x[bounce], 0.5], [0, y[bounce], 0], color=PAPER, label="path taken")
    plan.plot([-0.5, 0.5], [0, 0], "^--", color=TRUTH, markersize=7, label="blocked direct path")
    plan.set(xlabel="x (distances D)", ylabel="y (distances D)", aspect="equal")
    heights, *_ = law.hist(scatterers["ratio"], bins=40, density=True, color=SKY)
    curve = scatterers.sort_values("ratio")
    law.plot(curve["ratio"], curve["density"], color=TRUTH, label="eq. 26")
    law.set(xlabel="range / distance", ylabel="density", ylim=(0, 1.3 * np.max(heights)))
    legend_below(figure)
    return figure


def track_maps(tracks: pd.DataFrame, methods: Sequence[str]) -> Figure:
    """A map for each of four methods."""
    figure, axes = new_figure(2, 2, height_in=6.5, sharex=True, sharey=True)
    for plan, method in zip(axes, methods, strict=True):
        _draw_map(plan, tracks, [method])
        plan.set_title(method)
        plan.label_outer()
    legend_below(figure)
    return figure


def track_and_error(tracks: pd.DataFrame, methods: Sequence[str], title: str = "") -> Figure:
    """A map, and each method's error over time. The legend gives the mean errors."""
    figure, (plan, history) = new_figure(1, 2, height_in=3.7)
    _draw_map(plan, tracks, methods)
    for method in methods:
        rows = tracks[tracks["method"] == method]
        label = f"{method}: {rows['error_m'].mean():.1f} m"
        history.plot(rows["time_s"], rows["error_m"], **{**_track_look(method), "label": label})
    history.set(xlabel="time (s)", ylabel="error (m)", yscale="log")
    history.set_ylim(bottom=max(history.get_ylim()[0], 0.3))
    figure.suptitle(title, fontsize="medium")
    legend_below(figure, n_columns=3)
    return figure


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


def error_by_alpha(
    summary: pd.DataFrame, panels: Mapping[str, Sequence[str]], published: pd.DataFrame
) -> Figure:
    """Mean tracking error against alpha, in one panel for each group of methods."""
    shown = pd.concat(
        summary[summary["method"].isin(methods)].assign(panel=title)
        for title, methods in panels.items()
    )
    setup: Look = {"xlabel": "alpha (longest / direct path)", "xticks": summary["alpha"].unique()}
    figure = charts.curves(
        shown,
        "alpha",
        "error_m",
        LOOKS,
        "panel",
        4.6,
        yscale="log",
        ylabel="mean error (m)",
        **setup,
    )
    for plot, methods in zip(figure.axes, panels.values(), strict=True):
        for alpha, method, error_m in published[published["method"].isin(methods)].to_numpy():
            label = f"{method.replace('printed ', '')}, published"
            star = {"color": LOOKS[method]["color"], "mec": TRUTH, "mew": 0.6, "ms": 11}
            plot.plot(alpha, error_m, "*", **star, label=label, zorder=5)
        plot.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17))
    figure.legends.clear()
    return figure


def worst_case(table: pd.DataFrame) -> Figure:
    """The game's guarantee, and what a better worst case costs on average."""
    figure, (bound, trade) = new_figure(1, 2)
    game = table[table["method"] == "game"]
    bound.plot(game["theta"], game["worst_case_gain"], marker="o", **LOOKS["game"])
    bound.plot(game["theta"], game["guarantee"], ":", color=TRUTH, label="1 / sqrt(theta)")
    bound.set(xlabel="theta", ylabel="worst-case gain (ratio)", ylim=(1, 1.7))
    for method, knob in ("game", "theta"), ("Kalman", "its process noise"):
        rows = table[table["method"] == method]
        look = {**LOOKS[method], "label": f"{method}, raising {knob}"}
        trade.plot(rows["rms_error_m"], rows["worst_case_gain"], marker="o", **look)
    trade.set(xlabel="RMS error per axis under white noise (m)", ylim=(1, 1.7))
    legend_below(figure)
    return figure


def process_noise(summary: pd.DataFrame) -> Figure:
    """Mean error against the process noise that each filter assumes, on two tracks."""
    named = summary.assign(track=summary["shape"] + " track")
    labels: Look = {"xlabel": "assumed acceleration sd (m/s²)", "ylabel": "mean error (m)"}
    return charts.curves(
        named, "acceleration_sd_m_s2", "error_m", LOOKS, "track", xscale="log", **labels
    )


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


def likelihood(table: pd.DataFrame, tracks: pd.DataFrame, fix: int) -> Figure:
    """Where one fix's ranges allow the node to be, and where each method put it."""
    figure, (plan,) = new_figure(height_in=4.0)
    grid = table.pivot(index="y_m", columns="x_m", values="likelihood")
    image = plan.pcolormesh(grid.columns, grid.index, grid, cmap="Greens", rasterized=True)
    figure.colorbar(image, label="likelihood (share of its peak)", shrink=0.9)
    _draw_map(plan, tracks, [])
    plan.set(xlim=grid.columns[[0, -1]], ylim=grid.index[[0, -1]])
    marks = {**LOOKS, "truth": {"color": TRUTH, "label": "true position"}}
    chosen = tracks[tracks["time_s"] == tracks["time_s"].iloc[fix]]
    for marker, row in zip("osDPX", chosen.itertuples(), strict=False):
        look = {**marks[str(row.method)], "linestyle": "", "marker": marker, "markersize": 7}
        plan.plot(row.x_m, row.y_m, **look)
    legend_below(figure, n_columns=3)
    return figure


def stress(table: pd.DataFrame) -> Figure:
    """Mean error under each stress, with its interval."""
    return charts.dots(table, "error_m", "condition", LOOKS, xscale="log", xlabel="mean error (m)")


def _track_look(method: str) -> Look:
    if method in _UNFILTERED:
        return {**LOOKS[method], "linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.7}
    return {**LOOKS[method], "linestyle": "-", "linewidth": 1.1}


def _draw_map(plan: Axes, tracks: pd.DataFrame, methods: Sequence[str]) -> None:
    drawn: dict[str, Look] = {
        **{method: {**_track_look(method), "label": None} for method in methods},
        "truth": {"color": TRUTH, "linewidth": 1, "label": "true track"},
        "station": {"color": TRUTH, "linestyle": "", "marker": "^", "ms": 8, "label": "station"},
    }
    for method, look in drawn.items():
        rows = tracks[tracks["method"] == method]
        plan.plot(rows["x_m"], rows["y_m"], **look)
    plan.set(xlabel="x (m)", ylabel="y (m)", xlim=_MAP_X_M, ylim=_MAP_Y_M, aspect="equal")
