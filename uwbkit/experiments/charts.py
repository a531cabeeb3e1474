"""The general charts that the notebooks draw from long tables, and a way to add others.

A long table has a row for each point. Its column ``method`` names the curve, and its columns
``low`` and ``high``, if it has them, hold the point's interval.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.plots.looks import Look, looks_for
from uwbkit.plots.style import legend_below, new_figure, plain_log_labels, styled

Looks = Mapping[Any, Look]
Arguments = ParamSpec("Arguments")

_UNITS = {"m_s2": "m/s²", "m_s": "m/s", "db": "dB", "mhz": "MHz", "ghz": "GHz"}
_UNITS |= {unit: unit for unit in ("m", "cm", "mm", "s", "ms", "ns", "nat")}
_WORDS = {word: word.upper() for word in ("auc", "los", "mae", "nlos", "rms", "rmse", "snr", "toa")}
_WORDS |= {"n": "number of", "p90": "90th percentile", "p95": "95th percentile"}
_MOST_MARKED_POINTS = 9  # a denser curve reads better without markers


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure that is not drawn yet. `Chapter.figure` can so fetch its picture from the cache."""

    plot: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def draw(self) -> Figure:
        """The matplotlib figure, which you may change before you show it."""
        figure = styled(self.plot.__wrapped__)(*self.arguments, **self.options)
        plain_log_labels(figure)
        return figure

    def _repr_png_(self) -> bytes:
        return self.draw()._repr_png_()  # type: ignore[attr-defined]


def chart(plot: Callable[Arguments, Figure]) -> Callable[Arguments, Chart]:
    """Decorate a function that draws a figure, so that calling it gives a `Chart`."""

    @wraps(plot)
    def postponed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Chart:
        return Chart(postponed, arguments, options)

    return postponed


def axis_label(column: str) -> str:
    """A column's name in words, with its unit: ``rmse_cm`` gives "RMSE (cm)"."""
    if " " in column:  # it is in words already
        return column
    unit = next((unit for unit in _UNITS if column.endswith(f"_{unit}")), "")
    words = column.removesuffix(f"_{unit}").split("_")
    text = " ".join(_WORDS.get(word, word) for word in words)
    return f"{text} ({_UNITS[unit]})" if unit else text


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


def draw_lines(
    axes: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    looks: Looks | None = None,
    series: str = "method",
    **setup: Any,
) -> None:
    """`lines` on axes that you have made."""
    looks = looks_for(table[series], looks)
    for name, rows in table.groupby(series, sort=False):
        has_band = "low" in rows and rows["low"].notna().any()
        marker = "o" if len(rows) <= _MOST_MARKED_POINTS else ""
        axes.plot(rows[x], rows[y], **{"marker": marker, **looks[name]})
        if has_band:
            band = rows[x], _visible_low(rows, y, setup.get("yscale")), rows["high"]
            axes.fill_between(*band, color=looks[name]["color"], alpha=0.18, linewidth=0)
    axes.set(**{"xlabel": axis_label(x), "ylabel": axis_label(y), **setup})


@chart
def lines(
    table: pd.DataFrame,
    x: str,
    y: str,
    *,
    panel: str | None = None,
    series: str = "method",
    looks: Looks | None = None,
    height_in: float = 2.6,
    n_columns: int = 3,
    legend_columns: int = 4,
    heading: str = "",
    **setup: Any,
) -> Figure:
    """A curve of `y` against `x` for each value of `series`, with any interval as a band.

    Each value of the column `panel` gets its own axes. Rows without one, such as a bound's, are
    drawn in every panel, and may run off it. `looks` adds to `uwbkit.plots.looks.LOOKS`, and
    `setup` goes to `Axes.set`, as in ``yscale="log"``. `heading` stands over all the panels.
    """
    looks = looks_for(table[series], looks)
    figure, cells = panels(table, panel, height_in, n_columns, sharex=True, sharey=True)
    for axes, rows in cells:
        draw_lines(axes, rows, x, y, looks, series, **setup)
    for axes, _ in cells:
        if panel and table[panel].isna().any():
            axes.set_ylim(axes.get_ylim())
            draw_lines(axes, table[table[panel].isna()], x, y, looks, series, **setup)
        axes.label_outer()
    if heading:
        figure.suptitle(heading)
    legend_below(figure, legend_columns)
    return figure


@chart
def dots(
    table: pd.DataFrame,
    value: str,
    row: str,
    *,
    panel: str | None = None,
    series: str = "method",
    looks: Looks | None = None,
    legend_columns: int = 4,
    **setup: Any,
) -> Figure:
    """`value` with its interval, on a line for each value of `row`. Otherwise as `lines`."""
    looks, setup = looks_for(table[series], looks), {"xlabel": axis_label(value), **setup}
    names, shared = table[row].unique(), table[series].unique() if series != row else []
    height_in = 0.2 + len(names) * max(0.25, 0.1 + 0.075 * len(shared))
    figure, cells = panels(table, panel, height_in, sharey=True)
    place = pd.Series(range(len(names)), names)
    shifts = dict(zip(shared, np.linspace(-0.5, 0.5, len(shared) + 4)[2:-2], strict=True))
    for axes, cell in cells:
        for name, rows in cell.groupby(series, sort=False):
            look, y = looks[name], rows[row].map(place) + shifts.get(name, 0)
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
        legend_below(figure, legend_columns)
    return figure


def _visible_low(rows: pd.DataFrame, value: str, scale: str | None) -> pd.Series:
    """With few trials an interval can reach below zero, where a log axis has no room."""
    return rows["low"].mask((rows["low"] <= 0) & (scale == "log"), rows[value] / 3)
