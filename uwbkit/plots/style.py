"""One look for every figure."""

import io
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, NullFormatter, StrMethodFormatter

from uwbkit.plots.colors import BEST, ORANGE, PAPER, PURPLE, REPAIRED, SKY

WIDTH_IN = 9.0

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[REPAIRED, PAPER, BEST, ORANGE, SKY, PURPLE]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or else each title measures its axes' ticks again, in every pass
    "font.size": 9.5,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # embedded TrueType: publishers refuse Type 3
    "ps.fonttype": 42,
    "text.usetex": False,
}
_NO_LAYOUT: dict[Any, Any] = {"figure.autolayout": False, "figure.constrained_layout.use": False}


Arguments = ParamSpec("Arguments")


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in our style, and leave the user's matplotlib settings as they were."""

    # Used as a decorator, rc_context would hold a generator, which cannot be hashed or pickled.
    @wraps(draw)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):
            return draw(*arguments, **options)

    return in_style


class _StyledFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(_STYLE):  # ticks and fonts are settled only now
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        self.savefig(picture := io.BytesIO(), format="png", dpi=130)
        return picture.getvalue()


def new_figure(
    n_rows: int = 1,
    n_columns: int = 1,
    *,
    height_in: float = 3.4,
    width_in: float = WIDTH_IN,
    layout: Any = "constrained",  # or "none", which matplotlib's type hints leave out
    **subplot_options: Any,
) -> tuple[Figure, list[Axes]]:
    """A figure outside pyplot's registry, and its axes row by row. Call it under `styled`."""
    figure = _StyledFigure(figsize=(width_in, height_in), layout=layout)
    axes = figure.subplots(n_rows, n_columns, squeeze=False, **subplot_options)
    return figure, list(np.ravel(axes))


def lay_out(figure: Figure, dots_per_inch: float) -> None:
    """Place the axes for good. While a figure has a layout engine, `savefig` draws it twice."""
    with mpl.rc_context(_STYLE | _NO_LAYOUT):
        if engine := figure.get_layout_engine():
            figure.set_dpi(dots_per_inch)
            engine.execute(figure)
        figure.set_layout_engine(None)


def save_figure(figure: Figure, path: Path, **options: Any) -> None:
    """Draw in memory first: on a full disk, matplotlib's PDF writer raises a misleading error."""
    figure.savefig(picture := io.BytesIO(), format=path.suffix[1:], **options)
    path.write_bytes(picture.getvalue())


def legend_below(figure: Figure, n_columns: int = 4) -> None:
    """One legend for all the axes, where it cannot cover data."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legends.clear()  # a later call takes in what was drawn since
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=n_columns)


def plain_log_labels(figure: Figure) -> None:
    """Label log axes 0.1, 1, 10, which read faster than powers of ten, and draw faster too."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if type(axis.get_major_formatter()) is not LogFormatterSciNotation:
            continue
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
        if isinstance(axis.get_major_locator(), LogLocator):  # a symlog axis keeps its ticks
            decades = np.ptp(np.log10(axis.get_view_interval()))
            steps = (1,) if decades > 2.2 else (1, 2, 5) if decades > 0.6 else (1, 1.5, 2, 3, 5, 7)
            axis.set_major_locator(LogLocator(subs=steps))
