"""Notebook 11's figures."""

import pandas as pd
from matplotlib.figure import Figure

from uwbkit.experiments.charts import dots, panels
from uwbkit.plots.colors import BEST, GREY, LOS, NLOS, PAPER, PURPLE, REPAIRED, SKY
from uwbkit.plots.site import draw_site
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.simulate.floor_plan import FloorPlan

_SET_COLORS = {"simulated": BEST, "apartment": REPAIRED, "factory": PURPLE}
_TRACKER_COLORS = {
    "least squares": GREY,
    "game filter": PAPER,
    "gated EKF": PURPLE,
    "gated EKF + RTS": PURPLE,
    "online": SKY,
    "smoother": BEST,
}
_MAPS = {  # fixed scales, in cm, so that a moved anchor shows
    "all_m": ("If the walls did no harm", 4, 6),
    "clear_m": ("From clear links alone (white: no fix)", 4, 20),
}


def walk(links: pd.DataFrame, site: FloorPlan, anchor: str) -> Figure:
    """The floor plan with the tag's path, and one anchor's range errors along it."""
    figure, (plan, errors) = new_figure(1, 2, height_in=3.5)
    draw_site(plan, site)
    for is_nlos, rows in links[links["anchor"] == anchor].groupby("is_nlos"):
        color, label = (NLOS, "blocked") if is_nlos else (LOS, "clear")
        plan.plot(*site.path.position_m(rows["time_s"].to_numpy())[:, :2].T, ".", color=color)
        errors.plot(rows["time_s"], rows["error_m"], ".", color=color, label=f"{label} to {anchor}")
    errors.set(xlabel="Time (s)", ylabel="Range error (m)")
    legend_below(figure, n_columns=6)
    return figure


def error_laws(quantiles: pd.DataFrame) -> Figure:
    """The distribution of range errors on clear and blocked links, simulated and measured."""
    figure, cells = panels(quantiles, "links", 2.6, sharey=True)
    for axes, cell in cells:
        for name, rows in cell.groupby("set", sort=False):
            axes.plot(rows["error_m"], rows["share"], color=_SET_COLORS[str(name)], label=name)
        axes.set(xlabel="Range error (m)", ylabel="Share of ranges under it")
        axes.label_outer()
    legend_below(figure)
    return figure


def chain(scores: pd.DataFrame) -> Figure:
    """The track's RMSE after each combination of stages, coloured by its tracker."""
    looks = {
        name: {"color": _TRACKER_COLORS[name.rpartition(", ")[2]]} for name in scores["method"]
    }
    return dots(scores, "rmse_m", "method", looks, xscale="log", xlabel="Position RMSE (m)")


def bound_maps(bounds: pd.DataFrame, site: FloorPlan) -> Figure:
    """The position error bound over the floor, from all anchors and from the clear ones alone."""
    figure, cells = new_figure(1, 2, height_in=2.8, sharey=True)
    for axes, (name, (title, low, high)) in zip(cells, _MAPS.items(), strict=True):
        grid_cm = 100 * bounds.pivot(index="y_m", columns="x_m", values=name)
        mesh = axes.pcolormesh(
            grid_cm.columns, grid_cm.index, grid_cm, vmin=low, vmax=high, rasterized=True
        )
        draw_site(axes, site, named=False)
        axes.set(title=title, adjustable="box", ymargin=0)
        axes.label_outer()
        figure.colorbar(mesh, label="Bound on the RMSE (cm)", extend="max", shrink=0.85)
    return figure
