"""Figures of a comparison, for one column of a paper. Names are drawn as text, never as maths."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.plots.colors import GREY, TRUTH
from uwbkit.plots.looks import Look
from uwbkit.plots.style import new_figure, plain_log_labels, styled

_IN_PRINT: dict[Any, Any] = {"font.size": 8, "lines.linewidth": 1.2, "text.parse_math": False}
_MARKERS = "osD^v<>PX"
_DASHES = ("-", "--", ":", "-.")
_NAME_WIDTH = 24  # characters, beyond which a name takes another line
_LOG_SPAN = 12  # an axis is logarithmic if the scores differ by more than this factor


@styled
@mpl.rc_context(_IN_PRINT)
def ranking_figure(
    scores: pd.DataFrame,
    cases: pd.DataFrame,
    looks: Mapping[str, Look],
    label: str,
    width_in: float,
) -> Figure:
    """A row for each method: its score and interval, above its score in each of `cases`.

    A method without a look is the user's own, and is drawn in bold black.
    """
    names = [_caption(rows) for _, rows in scores.groupby("method", sort=False)]
    by_case = list(cases.groupby("case", sort=False)) if cases["case"].nunique() > 1 else []
    row_in = max(0.25 if by_case else 0.2, 0.13 * max(name.count("\n") + 1 for name in names))
    legend_in = 0.17 * -(-(len(by_case) + 1) // 3) if by_case else 0
    figure, (axes,) = new_figure(
        height_in=0.55 + row_in * len(names) + legend_in, width_in=width_in
    )
    place = pd.Series(range(len(scores)), scores["method"])
    colors = [looks[name]["color"] if name in looks else TRUTH for name in place.index]
    axes.hlines(place, scores["low"], scores["high"], colors=colors, linewidth=1.6)
    axes.scatter(scores["score"], place, s=20, c=colors, zorder=3)
    if by_case:
        axes.plot([], [], "o-", color=GREY, label="all, 95% interval")
    for marker, (case, rows) in zip(cycle(_MARKERS), by_case, strict=False):
        marks: Look = {"marker": marker, "ms": 3, "markeredgewidth": 0.6, "fillstyle": "none"}
        below = rows["method"].map(place) + 0.3
        axes.plot(rows["score"], below, linestyle="", color=GREY, label=case, **marks)
    axes.set_yticks(place, names, parse_math=False)
    for tick, name in zip(axes.get_yticklabels(), place.index, strict=True):
        tick.set_fontweight("normal" if name in looks else "bold")
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.5))
    _scale(axes, "x", pd.concat([scores["score"], cases["score"]]))
    plain_log_labels(figure)
    if by_case:
        _legend(figure, *axes.get_legend_handles_labels(), n_columns=3)
    return figure


@styled
@mpl.rc_context(_IN_PRINT)
def sweep_figure(
    scores: pd.DataFrame,
    swept: str,
    methods: Sequence[str],
    looks: Mapping[str, Look],
    label: str,
    width_in: float,
) -> Figure:
    """Each method's score against the column `swept`, with its interval as a band."""
    scores = scores[scores["method"].isin(methods)]
    names = [_caption(scores[scores["method"] == name]) for name in methods]
    n_lines = sum(name.count("\n") + 1 for name in names)
    figure, (axes,) = new_figure(height_in=2.3 + 0.16 * -(-n_lines // 2), width_in=width_in)
    is_number = pd.api.types.is_any_real_numeric_dtype(scores[swept])
    places, ticks = pd.factorize(scores[swept].map(str))
    scores = scores.assign(**{swept: scores[swept] if is_number else places}).sort_values(swept)
    dashes, lines = cycle(_DASHES), []
    for marker, name in zip(cycle(_MARKERS), methods, strict=False):
        rows = scores[scores["method"] == name]
        look = looks.get(name) or {"color": TRUTH, "linestyle": next(dashes), "zorder": 3}
        lines += axes.plot(rows[swept], rows["score"], marker=marker, markersize=3.5, **look)
        band = rows[swept], rows["low"], rows["high"]
        axes.fill_between(*band, color=look["color"], alpha=0.15, linewidth=0)
    if is_number:
        _scale(axes, "x", scores[swept])
    else:
        axes.set_xticks(range(len(ticks)), ticks, parse_math=False)
    axes.set(xlabel=swept, ylabel=label)
    _scale(axes, "y", scores["score"])
    plain_log_labels(figure)
    _legend(figure, lines, names, n_columns=2)
    return figure


def _caption(rows: pd.DataFrame) -> str:
    """A method's name, and the share of its answers that failed."""
    name = textwrap.fill(rows["method"].iloc[0], _NAME_WIDTH)
    share = rows["failed"].sum() / rows["answers"].sum()
    return f"{name}\n({float(f'{100 * share:.2g}'):g}% failed)" if share else name


def _scale(axes: Axes, which: str, values: pd.Series) -> None:
    if values.min() > 0 and values.max() / values.min() > _LOG_SPAN:
        axes.set(**{f"{which}scale": "log"})


def _legend(figure: Figure, handles: Sequence[Any], names: Sequence[str], n_columns: int) -> None:
    spacing = {"columnspacing": 0.8, "handletextpad": 0.4, "handlelength": 1.8, "fontsize": 7}
    # matplotlib would drop a name that starts with an underscore, so the texts are set afterwards.
    blanks = [" "] * len(names)
    legend = figure.legend(handles, blanks, loc="outside lower center", ncols=n_columns, **spacing)
    for entry, name in zip(legend.get_texts(), names, strict=True):
        entry.set_text(name)
