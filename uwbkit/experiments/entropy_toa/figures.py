"""Figures of notebook 02."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.experiments import charts
from uwbkit.experiments.entropy_toa.study import RULES
from uwbkit.plots.colors import BEST, GREY, ORANGE, SKY, TRUTH
from uwbkit.plots.style import Look, legend_below, new_figure
from uwbkit.tasks.task import looks
from uwbkit.tasks.toa import estimators

LOOKS = looks(estimators()) | {
    "eq. 5": {"color": TRUTH, "linestyle": ":", "label": "eq. 5, as printed"},
    "true bound": {"color": TRUTH, "linestyle": "-.", "label": "single-path bound"},
    "best rival": {"color": ORANGE},
}
# Each rule's own series, and the size of its mark.
_SERIES = {
    "entropy-printed": ("entropy_nat", GREY, "series, as printed", 9),
    "entropy": ("distinct_nat", SKY, "series of the first drop", 5),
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
            if row == 2:
                _draw_series(panel, steps, estimates_ns)
            else:
                panel.plot(rows["time_ns"], rows[column], color=GREY, linewidth=0.7)
            panel.axvline(true_ns, color=TRUTH, linestyle=":", label="true arrival")
            if row == 0:
                panel.axhline(steps["threshold"].iloc[0], color=ORANGE, label="threshold")
    if np.isnan(estimates_ns["entropy"]):
        figure.suptitle("The first-drop rule detects nothing. The printed rule always answers.")
    axes[1].set(title="Close to the arrival", xlim=true_ns + np.array(_ZOOM_NS))
    axes[4].set_xlabel(_TIME_LABEL)
    axes[5].set_xlabel("time (ns)")
    legend_below(figure, 3)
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
    legend_below(figure, 3)
    return figure


def entropy_by_factor(curves: pd.DataFrame) -> Figure:
    """One channel's series at ten threshold factors (Yin's figures A2 and A3)."""
    figure, axes = new_figure(2, 5, height_in=4, sharex=True, sharey=True)
    for panel, (factor, curve) in zip(axes, curves.groupby("threshold_factor"), strict=True):
        _draw_curve(panel, curve)
        panel.set(title=f"{curve['model'].iloc[0]}, a = {factor:g}", xlabel="time (ns)")
        panel.set_ylabel("entropy (nat)")
        panel.label_outer()
    legend_below(figure, 3)
    return figure


def rmse_by_factor(summary: pd.DataFrame) -> Figure:
    """RMSE against the threshold factor, at the lowest and the highest SNR (Yin's figure 3)."""
    figure, cells = charts.panels(summary, "model", 2.4, 2, sharex=True, sharey=True)
    dashes = {summary["snr_db"].min(): "--", summary["snr_db"].max(): "-"}
    for panel, cell in cells:
        for rule, (snr_db, linestyle) in product(RULES, dashes.items()):
            rows = cell[(cell["method"] == rule) & (cell["snr_db"] == snr_db)]
            look = {"linestyle": linestyle, "label": f"{LOOKS[rule]['label']}, {snr_db:g} dB"}
            panel.plot(rows["threshold_factor"], rows["rmse_cm"], **LOOKS[rule] | look)
        panel.axvline(2.5, color=TRUTH, linestyle=":", label="published best")
        panel.set(xlabel="factor a (noise sd)", **_RMSE_AXIS)
        panel.label_outer()
    legend_below(figure, 3)
    return figure


def rmse_by_snr(summary: pd.DataFrame, title: str = "", looks: charts.Looks = LOOKS) -> Figure:
    """RMSE against SNR, in one panel for each channel model."""
    figure = charts.curves(
        summary, "snr_db", "rmse_cm", looks, "model", n_columns=2, xlabel="SNR (dB)", **_RMSE_AXIS
    )
    _add_bounds(figure, summary[summary["model"].isna()])
    figure.suptitle(title)
    return figure


def rmse_at_low_snr(summary: pd.DataFrame, bounds: pd.DataFrame, gain_db: float) -> Figure:
    """RMSE against SNR, and against energy over noise, down to where every method fails."""
    label = "SNR of one sample (dB)"
    figure = charts.curves(
        summary, "snr_db", "rmse_cm", LOOKS, None, 3.6, xlabel=label, **_RMSE_AXIS
    )
    _add_bounds(figure, bounds)
    shift = (lambda snr_db: snr_db + gain_db), (lambda energy_db: energy_db - gain_db)
    top = figure.axes[0].secondary_xaxis("top", functions=shift)
    top.set_xlabel("energy of all frames over the noise (dB)")
    return figure


def _add_bounds(figure: Figure, bounds: pd.DataFrame) -> None:
    for axes in figure.axes:
        axes.set_ylim(axes.get_ylim())  # a bound may run off the foot, and leave the room to data
        for name, bound in bounds.groupby("method"):
            axes.plot(bound["snr_db"], bound["rmse_cm"], **LOOKS[str(name)])
    legend_below(figure)


def rmse_by_disturbance(summary: pd.DataFrame) -> Figure:
    """Range error of the entropy rules, the best simple threshold and auto, under disturbances."""
    told = {
        "auto": "auto (told the pulse)",
        "auto-no-pulse": "auto (not told the pulse)",
        "best rival": "best of five simple thresholds (one is told the pulse)",
    } | {rule: f"{LOOKS[rule]['label']} (not told the pulse)" for rule in RULES}
    figure = rmse_by_case(summary, "case", {n: LOOKS[n] | {"label": t} for n, t in told.items()})
    legend_below(figure, 2)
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
    _draw_series(panel, curve, {rule: curve[f"{rule}_ns"].iloc[0] for rule in RULES})
    panel.axvline(curve["true_ns"].iloc[0], color=TRUTH, linestyle=":", label="true arrival")


def _draw_series(panel: Axes, curve: pd.DataFrame, estimates_ns: dict[str, float]) -> None:
    """Each rule's answer, on the series that it reads."""
    for rule, (column, color, label, size) in _SERIES.items():
        layer = 2 if rule == "entropy-printed" else 1.9
        panel.plot(curve["time_ns"], curve[column], c=color, lw=0.7, label=label, zorder=layer)
        height = np.interp(estimates_ns[rule], curve["time_ns"], curve[column])
        look = {**LOOKS[rule], "linestyle": "", "marker": "o", "markersize": size, "zorder": 3}
        panel.plot(estimates_ns[rule], height, **look)
    panel.set_ylim(0, 1.1 * curve["distinct_nat"].max())
