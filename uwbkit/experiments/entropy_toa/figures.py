"""Figures of notebook 02."""

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.benchmark.task import looks
from uwbkit.benchmark.toa import estimators
from uwbkit.experiments import charts
from uwbkit.experiments.entropy_toa.study import RULES
from uwbkit.plots.colors import BEST, GREY, ORANGE, TRUTH
from uwbkit.plots.style import Look, legend_below, line_with_band, new_figure

LOOKS = looks(estimators()) | {
    "eq. 5": {"color": TRUTH, "linestyle": ":", "label": "eq. 5, as printed"},
    "true bound": {"color": TRUTH, "linestyle": "-.", "label": "single-path bound"},
}
_TIME_LABEL = "time since the pulse was sent (ns)"
_RMSE_AXIS: Look = {"yscale": "log", "ylabel": "RMSE (cm)"}
_ZOOM_NS = (-1.0, 2.0)  # around the true arrival


def conventional(frame: pd.DataFrame, true_ns: float, estimates_ns: dict[str, float]) -> Figure:
    """Where the baselines put the arrival in one frame (Yin's figure 1)."""
    figure, (axes,) = new_figure(height_in=3.3)
    axes.plot(frame["time_ns"], frame["first_frame"], color=GREY, linewidth=0.6)
    axes.axvline(true_ns, color=TRUTH, linestyle=":", label="true arrival")
    top = frame["first_frame"].max()
    for row, (method, time_ns) in enumerate(estimates_ns.items()):
        look = {**LOOKS[method], "linestyle": "", "marker": "v", "markersize": 9}
        axes.plot(time_ns, top * (1.08 + 0.08 * row), **look)
    span_ns = (true_ns - 10, max(true_ns + 30, *estimates_ns.values()) + 10)
    axes.set(xlabel=_TIME_LABEL, ylabel="magnitude (noise sd)", xlim=span_ns)
    legend_below(figure)
    return figure


def procedure(steps: pd.DataFrame, true_ns: float, estimates_ns: dict[str, float]) -> Figure:
    """A frame, the crossings and the entropy, whole and near the arrival (Yin's figure 4)."""
    figure, axes = new_figure(3, 2, height_in=6, sharex="col", width_ratios=(3, 1.3))
    near = steps[(steps["time_ns"] - true_ns).between(*_ZOOM_NS)]
    labels = {
        "first_frame": ("(a) One frame", "magnitude (noise sd)"),
        "share_crossing": ("(b) Frames over the threshold", "share of frames"),
        "entropy_nat": ("(c) Entropy of the last crossings", "entropy (nat)"),
    }
    for row, (column, (title, label)) in enumerate(labels.items()):
        whole, zoom = axes[2 * row : 2 * row + 2]
        whole.set(title=title, ylabel=label)
        for panel, rows in ((whole, steps), (zoom, near)):
            panel.plot(rows["time_ns"], rows[column], color=GREY, linewidth=0.7)
            panel.axvline(true_ns, color=TRUTH, linestyle=":", label="true arrival")
            if row == 0:
                panel.axhline(steps["threshold"].iloc[0], color=ORANGE, label="threshold")
            if row == 2:
                _mark_estimates(panel, steps, estimates_ns)
    axes[1].set(title="Close to the arrival", xlim=true_ns + np.array(_ZOOM_NS))
    axes[4].set_xlabel(_TIME_LABEL)
    axes[5].set_xlabel("time (ns)")
    legend_below(figure)
    return figure


def entropy_by_model(curves: pd.DataFrame) -> Figure:
    """Each model's series, whole and near the arrival (Yin's figure 5)."""
    models = curves.groupby("model")
    figure, axes = new_figure(
        len(models), 2, height_in=1.5 + 1.35 * len(models), sharey=True, width_ratios=(3, 1.3)
    )
    for whole, zoom, (model, curve) in zip(axes[::2], axes[1::2], models, strict=True):
        _draw_curve(whole, curve)
        _draw_curve(zoom, curve)
        whole.set(title=model, ylabel="entropy (nat)")
        zoom.set_xlim(curve["true_ns"].iloc[0] + np.array(_ZOOM_NS))
    axes[-2].set_xlabel(_TIME_LABEL)
    axes[-1].set_xlabel("close to the arrival (ns)")
    legend_below(figure)
    return figure


def entropy_by_factor(curves: pd.DataFrame) -> Figure:
    """One channel's series at ten threshold factors (Yin's figures A2 and A3)."""
    figure, axes = new_figure(2, 5, height_in=4, sharex=True, sharey=True)
    for panel, (factor, curve) in zip(axes, curves.groupby("threshold_factor"), strict=True):
        _draw_curve(panel, curve)
        panel.set(title=f"{curve['model'].iloc[0]}, a = {factor:g}", xlabel="time (ns)")
        panel.set_ylabel("entropy (nat)")
        panel.label_outer()
    legend_below(figure)
    return figure


def rmse_by_factor(summary: pd.DataFrame) -> Figure:
    """RMSE against the threshold factor, a line for each SNR (Yin's figure 3)."""
    models, snrs_db = summary["model"].unique(), summary["snr_db"].unique()
    figure, axes = new_figure(2, len(models), height_in=5.4, sharex=True, sharey=True)
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(snrs_db)))
    cases = [(rule, model) for rule in RULES for model in models]
    for panel, (rule, model) in zip(axes, cases, strict=True):
        case = summary[(summary["method"] == rule) & (summary["model"] == model)]
        for shade, (snr_db, rows) in zip(shades, case.groupby("snr_db"), strict=True):
            value, low, high = (rows[name] for name in ("rmse_cm", "low", "high"))
            look = {"color": shade, "label": f"{snr_db:g} dB", "linewidth": 1.1}
            line_with_band(panel, rows["threshold_factor"], value, low, high, look)
        panel.axvline(2.5, color=TRUTH, linestyle=":", label="published best")
        title = f"{model}, {LOOKS[rule]['label'].removeprefix('entropy, ')}"
        panel.set(title=title, xlabel="factor a (noise sd)", ylabel="RMSE (cm)", yscale="log")
        panel.set_xticks(range(0, 11, 2))
        panel.label_outer()
    legend_below(figure, 7)
    return figure


def rmse_by_snr(summary: pd.DataFrame, title: str = "", looks: charts.Looks = LOOKS) -> Figure:
    """RMSE against SNR, one panel for each model. Rows without a model are bounds."""
    figure = charts.curves(
        summary, "snr_db", "rmse_cm", looks, "model", n_columns=2, xlabel="SNR (dB)", **_RMSE_AXIS
    )
    for name, bound in summary[summary["model"].isna()].groupby("method"):
        for axes in figure.axes:
            axes.plot(bound["snr_db"], bound["rmse_cm"], **looks[str(name)])
    legend_below(figure)
    figure.suptitle(title)
    return figure


def rmse_by_case(summary: pd.DataFrame, case: str = "case", looks: charts.Looks = LOOKS) -> Figure:
    """RMSE with its interval, for each method in each named case."""
    return charts.dots(summary, "rmse_cm", case, looks, xscale="log", xlabel="RMSE (cm)")


def rmse_by_format(summary: pd.DataFrame) -> Figure:
    """RMSE against the number of frames, at each sample rate."""
    named = summary.assign(rate=(summary["sample_rate_hz"] / 1e9).map("{:g} GHz".format))
    return charts.curves(
        named, "n_frames", "rmse_cm", LOOKS, "rate", xlabel="frames (count)", **_RMSE_AXIS
    )


def auto_steps(steps: pd.DataFrame, true_ns: float, estimate_ns: float) -> Figure:
    """One disturbed frame, the combined frame, and the matched filter near the arrival."""
    figure, axes = new_figure(1, 3, height_in=3.2)
    near = steps[(steps["time_ns"] - true_ns).between(-2, 3)]
    views = (
        (steps, "disturbed", "One disturbed frame"),
        (steps, "combined", "All frames, cleaned and combined"),
        (near, "matched", "Matched filter, near the arrival"),
    )
    for panel, (rows, column, title) in zip(axes, views, strict=True):
        panel.plot(rows["time_ns"], rows[column], color=GREY, linewidth=0.7)
        panel.axvline(true_ns, color=TRUTH, linestyle=":", label="true arrival")
        panel.set(title=title, xlabel="time (ns)", ylabel="magnitude (noise sd)")
    height = np.interp(estimate_ns, steps["time_ns"], steps["matched"])
    axes[2].plot(estimate_ns, height, "o", color=BEST, markersize=8, label="auto")
    legend_below(figure)
    return figure


def _draw_curve(panel: Axes, curve: pd.DataFrame) -> None:
    panel.plot(curve["time_ns"], curve["entropy_nat"], color=GREY, linewidth=0.6)
    panel.axvline(curve["true_ns"].iloc[0], color=TRUTH, linestyle=":", label="true arrival")
    _mark_estimates(panel, curve, {rule: curve[f"{rule}_ns"].iloc[0] for rule in RULES})


def _mark_estimates(panel: Axes, curve: pd.DataFrame, estimates_ns: dict[str, float]) -> None:
    for (rule, time_ns), size in zip(estimates_ns.items(), (9, 5), strict=True):
        height = np.interp(time_ns, curve["time_ns"], curve["entropy_nat"])
        look = {**LOOKS[rule], "linestyle": "", "marker": "o", "markersize": size}
        panel.plot(time_ns, height, **look)
