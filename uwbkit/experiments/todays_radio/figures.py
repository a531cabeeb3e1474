"""Notebook 10's figures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uwbkit.channel import RADIOS
from uwbkit.experiments.charts import Looks, curves
from uwbkit.experiments.todays_radio.study import bound_cm
from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, REPAIRED, TRUTH
from uwbkit.plots.style import legend_below, new_figure

_MEDIAN = {"yscale": "log", "ylabel": "Median error (cm)"}


def pulse_table() -> pd.DataFrame:
    """Both radios' pulses, on one time axis about their peaks."""
    time_s = np.linspace(-8e-9, 8e-9, 1601)
    pulses = {name: RADIOS[name].pulse for name in ("yin", "hrp-5")}
    shapes = {name: pulse.waveform(time_s + pulse.duration_s / 2) for name, pulse in pulses.items()}
    return pd.DataFrame({"time_ns": 1e9 * time_s, **shapes})


def pulses(table: pd.DataFrame) -> Figure:
    """Yin's doublet, and the far wider HRP pulse with its ringing."""
    figure, (axes,) = new_figure(height_in=2.6)
    axes.plot(table["time_ns"], table["yin"], color=PAPER, label="Yin's doublet")
    axes.plot(table["time_ns"], table["hrp-5"], color=REPAIRED, label="HRP pulse, at baseband")
    axes.plot(
        table["time_ns"][::100], table["hrp-5"][::100], "o", color=REPAIRED, label="1 ns apart"
    )
    axes.set(xlabel="Time from the peak (ns)", ylabel="Amplitude")
    legend_below(figure)
    return figure


def onset_table(steps: list[tuple[int, str, np.ndarray, np.ndarray]]) -> pd.DataFrame:
    """One long table of the notebook's steps, up to the last tap."""
    columns = ["draw", "step", "time_ns", "size"]
    table = pd.concat(pd.DataFrame(dict(zip(columns, step, strict=True))) for step in steps)
    return table[table["time_ns"] <= 4].reset_index(drop=True)


def onset(table: pd.DataFrame) -> Figure:
    """Three channels' rays, the taps that they blur into, and the chance of each start."""
    n_draws = table["draw"].nunique()
    figure, axes = new_figure(2, n_draws, height_in=4.2, sharex=True, sharey="row")
    for (_, rows), top, bottom in zip(table.groupby("draw"), axes, axes[n_draws:], strict=False):
        rays, taps, chance = (rows[rows["step"] == step] for step in ("rays", "taps", "posterior"))
        top.vlines(rays["time_ns"], 0, rays["size"], color=ORANGE, label="rays")
        top.plot(taps["time_ns"], taps["size"], "o-", color=GREY, label="taps")
        bottom.plot(chance["time_ns"], chance["size"], ".-", color=BEST, label="posterior")
        bottom.axvline(0, color=TRUTH, linestyle="--", label="true first ray")
        bottom.set(xlabel="From the first ray's peak (ns)", xlim=(-5, 4.2))
    axes[0].set_ylabel("Size, over the noise")
    axes[n_draws].set_ylabel("Chance")
    legend_below(figure)
    return figure


def by_energy(table: pd.DataFrame, looks: Looks) -> Figure:
    """Median range error against energy over noise, above the single-path bound."""
    by = "model" if "model" in table else None
    setup = {"xlabel": "Energy over noise (dB)", **_MEDIAN}
    figure = curves(table, "energy_db", "median_cm", looks, by, 2.8, 2, **setup)
    energy_db = table["energy_db"].unique()
    for axes in figure.axes:
        axes.plot(energy_db, bound_cm(energy_db), color=TRUTH, label="bound, one path")
    legend_below(figure)
    return figure


def by_bandwidth(table: pd.DataFrame, looks: Looks) -> Figure:
    """Median range error against bandwidth, at one energy."""
    setup = {"xscale": "log", "xlabel": "Bandwidth (MHz)", **_MEDIAN}
    return curves(table, "bandwidth_mhz", "median_cm", looks, "model", 2.6, 4, **setup)


def two_way(table: pd.DataFrame) -> Figure:
    """The range error of both kinds of exchange against the clocks' relative rate."""
    figure, (axes,) = new_figure(height_in=2.8)
    for name, color in (("single-sided", ORANGE), ("double-sided", BEST)):
        axes.plot(table["relative_ppm"], table[name], "o-", color=color, label=name)
    axes.set(xlabel="A's clock rate less B's (ppm)", ylabel="Range error (m)")
    legend_below(figure)
    return figure
