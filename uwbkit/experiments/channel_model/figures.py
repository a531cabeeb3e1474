"""Figures of notebook 01."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uwbkit.plots.colors import GREY, LOS, NLOS, REPAIRED, TRUTH
from uwbkit.plots.style import Look, legend_below, line_with_band, mark_published, new_figure

_LOS_MODELS = ("CM1", "CM3", "CM5", "CM7")
_STATISTIC_LABELS = {
    "mean_excess_delay_ns": "mean excess delay (ns)",
    "rms_delay_spread_ns": "RMS delay spread (ns)",
    "first_to_strongest_db": "first ray over strongest (dB)",
}
_VISIBLE_AMPLITUDE = 0.01  # of the strongest ray


def pulse(curves: pd.DataFrame, band: dict[str, float]) -> Figure:
    """The doublet and its spectrum."""
    figure, (time, frequency) = new_figure(1, 2, height_in=3.2)
    time.plot(curves["time_ns"], curves["amplitude"])
    time.set(xlabel="time from the pulse's start (ns)", ylabel="amplitude (peak = 1)")
    frequency.plot(curves["frequency_ghz"], curves["spectrum_db"])
    frequency.axvspan(band["low_ghz"], band["high_ghz"], alpha=0.12, label="within 10 dB")
    mark_published(frequency, 2.1, 0, "published centre")
    frequency.set(xlabel="frequency (GHz)", ylabel="spectrum (dB under its peak)", ylim=(-50, 3))
    legend_below(figure)
    return figure


def from_rays_to_frame(rays: pd.DataFrame, frame: pd.DataFrame, true_ns: float) -> Figure:
    """One channel's rays, the waveform that they make, and that waveform in noise."""
    figure, axes = new_figure(3, 1, height_in=5.4, sharex=True)
    axes[0].vlines(true_ns + rays["delay_ns"], 0, rays["amplitude"], linewidth=1)
    axes[0].set(title="The rays", ylabel="gain (unit energy)")
    titles = {"signal": "Each ray carries one pulse", "frame": "One received frame"}
    for panel, (column, title) in zip(axes[1:], titles.items(), strict=True):
        panel.plot(frame["time_ns"], frame[column], linewidth=0.6)
        panel.set(title=title, ylabel="magnitude (gain)")
    for panel in axes:
        panel.axvspan(frame["time_ns"].min(), 0, color=GREY, alpha=0.12, label="guard")
        panel.axvline(true_ns, color=TRUTH, linestyle=":", label="true arrival")
    axes[2].set(xlabel="time since the pulse was sent (ns)", xlim=frame["time_ns"].iloc[[0, -1]])
    legend_below(figure)
    return figure


def impulse_responses(rays: pd.DataFrame) -> Figure:
    """One draw of each model."""
    figure, axes = new_figure(3, 3, height_in=5.6)
    for panel, (model, group) in zip(axes, rays.groupby("model"), strict=True):
        seen = group[group["amplitude"] > _VISIBLE_AMPLITUDE * group["amplitude"].max()]
        panel.vlines(seen["delay_ns"], 0, seen["amplitude"], linewidth=0.9, **_look(model))
        panel.set(title=model)
    return _finish_grid(figure, "delay after the first ray (ns)", "gain (unit energy)")


def delay_profiles(profiles: pd.DataFrame) -> Figure:
    """Mean power against delay, for each model."""
    figure, axes = new_figure(3, 3, height_in=5.6, sharex=True, sharey=True)
    for panel, (model, group) in zip(axes, profiles.groupby("model"), strict=True):
        value, low, high = (
            10 * np.log10(np.maximum(group[name], 1e-9)) for name in ("share_per_ns", "low", "high")
        )
        line_with_band(panel, group["delay_ns"], value, low, high, _look(model))
        panel.set(title=model, ylim=(-60, -3))
    return _finish_grid(figure, "delay after the first ray (ns)", "energy in each ns (dB of total)")


def statistics(comparison: pd.DataFrame) -> Figure:
    """Our means, with 95% intervals, beside the listing's."""
    figure, axes = new_figure(1, 3, height_in=3.6, sharey=True)
    for panel, (statistic, label) in zip(axes, _STATISTIC_LABELS.items(), strict=True):
        rows = comparison[comparison["statistic"] == statistic]
        ours = (rows["mean"], rows["high"] - rows["mean"], "o", REPAIRED, "uwbkit")
        theirs = (rows["reference"], 1.96 * rows["reference_se"], "*", TRUTH, "listing")
        for shift, (mean, margin, marker, colour, name) in ((-0.16, ours), (0.16, theirs)):
            place = np.arange(len(rows)) + shift
            panel.errorbar(mean, place, xerr=margin, fmt=marker, color=colour, label=name)
        panel.set_yticks(range(len(rows)), rows["model"])
        panel.set_xlabel(label)
        panel.set_xscale("log" if statistic.endswith("_ns") else "linear")
    axes[0].invert_yaxis()
    legend_below(figure)
    return figure


def path_loss(losses: pd.DataFrame) -> Figure:
    """Loss against distance, for each model."""
    figure, axes = new_figure(3, 3, height_in=5.2, sharex=True, sharey=True)
    for panel, (model, group) in zip(axes, losses.groupby("model"), strict=True):
        panel.semilogx(group["distance_m"], group["loss_db"], ".", markersize=3, **_look(model))
        panel.set(title=model)
        panel.set_xticks([2, 5, 10, 20], ["2", "5", "10", "20"])
        panel.minorticks_off()
    return _finish_grid(figure, "distance (m)", "path loss (dB)")


def _look(model: object) -> Look:
    if model in _LOS_MODELS:
        return {"color": LOS, "label": "line of sight"}
    return {"color": NLOS, "label": "no line of sight"}


def _finish_grid(figure: Figure, x_label: str, y_label: str) -> Figure:
    figure.axes[7].set_xlabel(x_label)
    figure.axes[3].set_ylabel(y_label)
    legend_below(figure)
    return figure
