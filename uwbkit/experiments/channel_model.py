"""Notebook 01's settings and its special figures: the pulse and the channel."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.channel.models import ParameterSet, channel_model
from uwbkit.experiments.charts import axis_label, chart, panels
from uwbkit.plots.colors import GREY, LOS, NLOS, REPAIRED, TRUTH
from uwbkit.plots.looks import LOOKS, look
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.tasks.parameters import CHECKED, Model, Seed, SnrDb, TrialCount


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    n_trials: TrialCount = 2000
    parameter_set: ParameterSet = "listing"
    frequency_dependent: bool = False
    example_model: Model = "CM1"
    example_distance_m: Annotated[float, Field(ge=1, le=30)] = 10
    example_snr_db: SnrDb = -5


QUICK = {"n_trials": 100}


@chart
def pulse_and_spectrum(curves: pd.DataFrame, band_ghz: tuple[float, float]) -> Figure:
    """The doublet, and its spectrum with the band that lies within 10 dB of the peak."""
    figure, (time, frequency) = new_figure(1, 2, height_in=3.2)
    time.plot(curves["time_ns"], curves["amplitude"])
    time.set(xlabel="time from the pulse's start (ns)", ylabel="amplitude (peak = 1)")
    frequency.plot(curves["frequency_ghz"], curves["spectrum_db"])
    frequency.axvspan(*band_ghz, alpha=0.12, label="within 10 dB")
    frequency.plot(2.1, -10, **LOOKS["published"], label="published centre of that band")
    frequency.set(xlabel="frequency (GHz)", ylabel="spectrum (dB under its peak)", ylim=(-50, 3))
    legend_below(figure)
    return figure


@chart
def rays_to_frame(frame: pd.DataFrame, rays: pd.DataFrame, true_ns: float, title: str) -> Figure:
    """One channel's rays, the waveform that they make, and that waveform in noise."""
    figure, axes = new_figure(3, 1, height_in=5.4, sharex=True)
    axes[0].vlines(true_ns + rays["delay_ns"], 0, rays["amplitude"], linewidth=1)
    for name, ray, marker in (("first", 0, "o"), ("strongest", rays["amplitude"].argmax(), "v")):
        delay_ns, gain = rays[["delay_ns", "amplitude"]].to_numpy()[ray]
        axes[0].plot(true_ns + delay_ns, gain, marker, markersize=6, label=f"{name} ray", zorder=3)
    axes[0].set(title=title, ylabel="gain (unit energy)")
    titles = {"signal": "Each ray carries one pulse", "frame": "One received frame"}
    for panel, column in zip(axes[1:], titles, strict=True):
        panel.plot(frame["time_ns"], frame[column], linewidth=0.6)
        panel.set(title=titles[column], ylabel="magnitude (gain)")
    for panel in axes:
        panel.axvspan(frame["time_ns"].min(), 0, color=GREY, alpha=0.12, label="guard")
        panel.axvline(true_ns, color=TRUTH, linestyle=":", label="true arrival")
    axes[2].set(xlabel="time since the pulse was sent (ns)", xlim=frame["time_ns"].iloc[[0, -1]])
    legend_below(figure)
    return figure


@chart
def by_model(
    table: pd.DataFrame, x: str, y: str, kind: Literal["stems", "band", "points"], **setup: object
) -> Figure:
    """A panel for each channel model, coloured by whether it has a line of sight.

    `setup` goes to `Axes.set`. Stems differ so much between models that each has its own scales.
    """
    figure, cells = panels(table, "model", 1.6, sharex=kind != "stems", sharey=kind != "stems")
    for axes, rows in cells:
        model = channel_model(rows["model"].iloc[0])
        is_los = model.setting.endswith(" LOS")
        style = look(LOS, label="line of sight") if is_los else look(NLOS, label="no line of sight")
        if kind == "stems":
            seen = rows[rows[y] > 0.01 * rows[y].max()]  # fainter rays would only stretch the axis
            axes.vlines(seen[x], 0, seen[y], linewidth=0.9, **style)
        elif kind == "points":
            axes.scatter(rows[x], rows[y], s=3, **style)
        else:
            axes.plot(rows[x], rows[y], **style)
            axes.fill_between(rows[x], rows["low"], rows["high"], color=style["color"], alpha=0.18)
        axes.set(**setup | {"xlabel": "", "ylabel": "", "title": model.label})
    figure.axes[-2].set_xlabel(str(setup.get("xlabel", axis_label(x))))
    figure.axes[3].set_ylabel(str(setup.get("ylabel", axis_label(y))))
    legend_below(figure)
    return figure


@chart
def beside_listing(comparison: pd.DataFrame, statistics: list[str]) -> Figure:
    """Our means and the listing's, each with its 95% interval, in a panel for each statistic."""
    figure, axes = new_figure(1, len(statistics), height_in=3.6, sharey=True)
    for panel, statistic in zip(axes, statistics, strict=True):
        rows = comparison[comparison["statistic"] == statistic]
        place = np.arange(len(rows))
        ours, theirs = rows["high"] - rows["mean"], 1.96 * rows["reference_se"]
        panel.errorbar(rows["mean"], place - 0.16, None, ours, "o", c=REPAIRED, label="uwbkit")
        panel.errorbar(rows["reference"], place + 0.16, None, theirs, "*", c=TRUTH, label="listing")
        panel.set(xlabel=axis_label(statistic), yticks=place)
        panel.set_xscale("log" if statistic.endswith("_ns") else "linear")
    axes[0].set_yticklabels([channel_model(name).label for name in comparison["model"].unique()])
    axes[0].invert_yaxis()
    legend_below(figure)
    return figure
