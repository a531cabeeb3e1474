"""The two kinds of chart that most chapters draw, from tables that have ``low`` and ``high``."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.plots.style import Look, legend_below, line_with_band, new_figure

Looks = Mapping[str, Look]


def panels(
    table: pd.DataFrame, by: str | None, height_in: float, n_columns: int = 3, **options: Any
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Titled axes for each value of the column `by`, with its rows. `height_in` is a row's."""
    groups = list(table.groupby(by, sort=False)) if by else [("", table)]
    n_rows, n_columns = math.ceil(len(groups) / n_columns), min(n_columns, len(groups))
    figure, axes = new_figure(n_rows, n_columns, height_in=0.8 + height_in * n_rows, **options)
    for spare in axes[len(groups) :]:
        spare.remove()
    for panel, (title, _) in zip(axes, groups, strict=False):
        panel.set_title(str(title))
    return figure, [(panel, rows) for panel, (_, rows) in zip(axes, groups, strict=False)]


def draw_curves(
    axes: Axes, table: pd.DataFrame, x: str, y: str, looks: Looks, **setup: Any
) -> None:
    """Each method's `y` against `x`, with its interval as a band. `setup` goes to `Axes.set`."""
    for method, rows in table.groupby("method", sort=False):
        look = {**looks[str(method)], "marker": "o" if len(rows) < 10 else ""}
        low = _visible_low(rows, y, setup.get("yscale"))
        line_with_band(axes, rows[x], rows[y], low, rows["high"], look)
    axes.set(**setup)


def curves(
    table: pd.DataFrame,
    x: str,
    y: str,
    looks: Looks,
    by: str | None = None,
    height_in: float = 2.6,
    n_columns: int = 3,
    **setup: Any,
) -> Figure:
    """`draw_curves` in a panel for each value of `by`, on shared axes."""
    figure, cells = panels(table, by, height_in, n_columns, sharex=True, sharey=True)
    for axes, rows in cells:
        draw_curves(axes, rows, x, y, looks, **setup)
        axes.label_outer()
    legend_below(figure)
    return figure


def dots(
    table: pd.DataFrame,
    value: str,
    row: str,
    looks: Looks,
    by: str | None = None,
    series: str = "method",
    **setup: Any,
) -> Figure:
    """`value` with its interval, on a line for each `row`. `series` names the looks."""
    names, shared = table[row].unique(), table[series].unique() if series != row else []
    height_in = 0.2 + len(names) * max(0.25, 0.1 + 0.075 * len(shared))
    figure, cells = panels(table, by, height_in, sharey=True)
    place = pd.Series(range(len(names)), names)
    shifts = dict(zip(shared, np.linspace(-0.5, 0.5, len(shared) + 4)[2:-2], strict=True))
    for axes, cell in cells:
        for name, rows in cell.groupby(series, sort=False):
            look, y = looks[str(name)], rows[row].map(place) + shifts.get(name, 0)
            face = look["color"] if look.get("linestyle", "-") == "-" else "white"
            marks = {"linestyle": "", "marker": "o", "markersize": 5.5, "markerfacecolor": face}
            low = _visible_low(rows, value, setup.get("xscale"))
            axes.hlines(y, low, rows["high"], color=look["color"])
            axes.plot(rows[value], y, **{**look, **marks})
        axes.set(**setup, yticks=place, yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(place[1:] - 0.5, minor=True)
        axes.tick_params(axis="y", which="both", length=0)
        axes.yaxis.grid(False)
        axes.yaxis.grid(True, which="minor")
    if shifts:
        legend_below(figure)
    return figure


def _visible_low(rows: pd.DataFrame, value: str, scale: str | None) -> pd.Series:
    """With few trials an interval can reach below zero, where a log axis has no room."""
    return rows["low"].mask((rows["low"] <= 0) & (scale == "log"), rows[value] / 3)
