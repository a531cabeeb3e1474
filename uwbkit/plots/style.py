"""One look for every figure. The colours are Okabe and Ito's, safe for colour-blind readers."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatterSciNotation
from numpy.typing import ArrayLike

# A colour names a role, and a method keeps its role in every notebook.
PAPER = "#D55E00"  # the paper's method, as printed
REPAIRED = "#0072B2"  # the paper's method, repaired or in its usable form
BEST = "#009E73"  # what we recommend
ORANGE = "#E69F00"  # baselines
SKY = "#56B4E9"
PURPLE = "#CC79A7"
GREY = "#777777"  # raw input, doing nothing
TRUTH = "#000000"  # truth, bounds and published values
LOS, NLOS = SKY, ORANGE

WIDTH_IN = 9.0

Look = Mapping[str, Any]
"""Keyword arguments of `Axes.plot`: color, label, linestyle, marker."""

# Methods that appear in more than one notebook.
SHARED_LOOKS: dict[str, Look] = {
    "raw": {"color": GREY, "linestyle": "-"},
    "constant": {"color": ORANGE, "linestyle": "--"},
    "svr": {"color": PAPER, "linestyle": "-"},
    "range_error_regressor": {"color": BEST, "linestyle": "-"},
    "entropy-printed": {"color": PAPER, "linestyle": "-"},
    "entropy": {"color": REPAIRED, "linestyle": "-"},
    "auto": {"color": BEST, "linestyle": "-"},
    "mibc": {"color": PAPER, "linestyle": "-"},
    "logistic": {"color": BEST, "linestyle": "-"},
    "boosting": {"color": PURPLE, "linestyle": "-"},
    "least_squares": {"color": GREY, "linestyle": ":"},
    "kalman": {"color": ORANGE, "linestyle": "--"},
    "game": {"color": REPAIRED, "linestyle": "-"},
}

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[REPAIRED, PAPER, BEST, ORANGE, SKY, PURPLE]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9.5,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}


Arguments = ParamSpec("Arguments")


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in our style, and leave the user's matplotlib settings as they were."""
    return mpl.rc_context(_STYLE)(draw)


class _StyledFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(_STYLE):  # ticks and fonts are settled only now
            super().savefig(*arguments, **options)


def new_figure(
    n_rows: int = 1,
    n_columns: int = 1,
    *,
    height_in: float = 3.4,
    width_in: float = WIDTH_IN,
    **subplot_options: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure outside pyplot's registry, and its axes row by row. Call it under `styled`."""
    figure = _StyledFigure(figsize=(width_in, height_in), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False, **subplot_options)
    return figure, list(np.ravel(axes))


def line_with_band(
    axes: Axes, x: ArrayLike, value: ArrayLike, low: ArrayLike, high: ArrayLike, look: Look
) -> None:
    """A curve, with its interval as a band."""
    axes.plot(x, value, **look)
    axes.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)


def mark_published(axes: Axes, x: ArrayLike, y: ArrayLike, label: str = "published") -> None:
    """Mark values that a paper prints."""
    axes.plot(x, y, "*", color=TRUTH, markersize=9, label=label, zorder=5)


def legend_below(figure: Figure, n_columns: int = 4) -> None:
    """One legend for all the axes, where it cannot cover data."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=n_columns)


class _PlainLogFormatter(LogFormatterSciNotation):
    def __call__(self, x: float, pos: int | None = None) -> str:
        power_of_ten = super().__call__(x, pos)  # empty where a label would crowd the axis
        return power_of_ten and self.fix_minus(f"{x:,.10g}")


def plain_log_labels(figure: Figure) -> None:
    """Label log axes 0.1, 1, 10, which read faster than powers of ten, and draw faster too."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if type(axis.get_major_formatter()) is LogFormatterSciNotation:
                axis.set_major_formatter(_PlainLogFormatter())
            if type(axis.get_minor_formatter()) is LogFormatterSciNotation:
                axis.set_minor_formatter(_PlainLogFormatter())
