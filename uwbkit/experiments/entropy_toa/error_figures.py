"""Figures of range-error summaries, for notebooks 02 and 03."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.plots import style

_LABELS = {
    "entropy-printed": "entropy, as printed",
    "entropy": "entropy, first drop",
    "auto": "auto",
    "raw": "uncorrected",
    "constant": "less the median",
    "svr": "less the paper's SVR",
    "range_error_regressor": "less RangeErrorRegressor",
}
LOOKS: dict[str, style.Look] = {
    **{name: {**style.SHARED_LOOKS[name], "label": label} for name, label in _LABELS.items()},
    "auto-no-pulse": {"color": style.BEST, "linestyle": "--", "label": "auto, no pulse given"},
    "max-energy": {"color": style.ORANGE, "linestyle": "--", "label": "maximum energy"},
    "normalised-threshold": {
        "color": style.SKY,
        "linestyle": "--",
        "label": "normalised threshold",
    },
    "correlation-peak": {"color": style.PURPLE, "linestyle": "--", "label": "correlation peak"},
    "eq. 5": {"color": style.TRUTH, "linestyle": ":", "label": "eq. 5, as printed"},
    "true bound": {"color": style.TRUTH, "linestyle": "-.", "label": "single-path bound"},
    "svr-no-distance": {
        "color": style.PAPER,
        "linestyle": "--",
        "label": "same, no distance feature",
    },
}


def panels(n_panels: int, row_height_in: float = 2.6) -> tuple[Figure, list[Axes]]:
    """Axes with shared scales, two to a row."""
    n_columns = min(2, n_panels)
    n_rows = math.ceil(n_panels / n_columns)
    figure, axes = style.new_figure(
        n_rows, n_columns, height_in=0.8 + row_height_in * n_rows, sharex=True, sharey=True
    )
    for spare in axes[n_panels:]:
        spare.remove()
    return figure, axes[:n_panels]


def draw_rmse(axes: Axes, summary: pd.DataFrame, x: str) -> None:
    """Each method's RMSE against the column `x`, with its band."""
    for method, rows in summary.groupby("method", sort=False):
        look = {**LOOKS[method], "marker": "o" if len(rows) < 6 else ""}
        style.line_with_band(axes, rows[x], rows["rmse_cm"], rows["low_cm"], rows["high_cm"], look)
    axes.set(yscale="log", ylabel="RMSE (cm)")


@style.styled
def rmse_by_snr(summary: pd.DataFrame, title: str = "") -> Figure:
    """RMSE against SNR, one panel for each model. Rows without a model are bounds."""
    models = summary.groupby("model")
    figure, axes = panels(len(models))
    for panel, (model, rows) in zip(axes, models, strict=True):
        draw_rmse(panel, rows, "snr_db")
        for name, bound in summary[summary["model"].isna()].groupby("method"):
            panel.plot(bound["snr_db"], bound["rmse_cm"], **LOOKS[name])
        panel.set(title=model, xlabel="SNR (dB)")
        panel.label_outer()
    if title:
        figure.suptitle(title)
    style.legend_below(figure)
    return figure


@style.styled
def rmse_by_case(summary: pd.DataFrame, case: str, height_in: float = 4.0) -> Figure:
    """RMSE with its interval, for each method in each named case."""
    figure, (axes,) = style.new_figure(height_in=height_in)
    cases: Sequence[str] = summary[case].unique()
    methods = summary.groupby("method", sort=False)
    shifts = np.linspace(-0.3, 0.3, len(methods))
    for shift, (method, rows) in zip(shifts, methods, strict=True):
        look, place = LOOKS[method], np.arange(len(rows)) + shift
        face = look["color"] if look["linestyle"] == "-" else "white"
        axes.vlines(place, rows["low_cm"], rows["high_cm"], color=look["color"])
        marks = {"linestyle": "", "marker": "o", "markersize": 7, "markerfacecolor": face}
        axes.plot(place, rows["rmse_cm"], **{**look, **marks})
    axes.set_xticks(range(len(cases)), cases)
    axes.set_xticks(np.arange(len(cases) - 1) + 0.5, minor=True)
    axes.xaxis.grid(False)
    axes.xaxis.grid(True, which="minor")
    axes.set(yscale="log", ylabel="RMSE (cm)", xlabel=case)
    style.legend_below(figure)
    return figure
