"""Notebook 10's settings and its special figures: the first path on an IEEE 802.15.4 HRP radio."""

from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.experiments.charts import chart
from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, REPAIRED, TRUTH
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.tasks.parameters import CHECKED, Models, Seed, SnrDb, TrialCount


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    models: Models = ("CM1", "CM2", "CM3", "CM4")
    n_trials: TrialCount = 100
    usual_energy_db: SnrDb = 50
    n_repeated_cirs: Annotated[int, Field(ge=10, le=2000)] = 50


QUICK = {"n_trials": 10}


@chart
def two_pulses(table: pd.DataFrame) -> Figure:
    """Yin's doublet, and the HRP pulse with a dot at each tap."""
    figure, (axes,) = new_figure(height_in=2.6)
    taps = table[np.isclose(table["time_ns"], table["time_ns"].round())]
    axes.plot(table["time_ns"], table["yin"], color=PAPER, label="Yin's doublet")
    axes.plot(table["time_ns"], table["hrp-5"], color=REPAIRED, label="HRP pulse, at baseband")
    axes.plot(taps["time_ns"], taps["hrp-5"], "o", color=REPAIRED, label="1 ns apart")
    axes.set(xlabel="time from the peak (ns)", ylabel="amplitude")
    legend_below(figure)
    return figure


@chart
def rays_and_posterior(table: pd.DataFrame) -> Figure:
    """For each draw: the rays and the taps that they blur into, above the posterior."""
    n_draws = table["draw"].nunique()
    figure, axes = new_figure(2, n_draws, height_in=4.2, sharex=True, sharey="row")
    for (_, rows), top, bottom in zip(table.groupby("draw"), axes, axes[n_draws:], strict=False):
        rays, taps, chance = (rows[rows["step"] == step] for step in ("rays", "taps", "posterior"))
        top.vlines(rays["time_ns"], 0, rays["size"], color=ORANGE, label="rays")
        top.plot(taps["time_ns"], taps["size"], "o-", color=GREY, label="taps")
        bottom.plot(chance["time_ns"], chance["size"], ".-", color=BEST, label="posterior")
        bottom.axvline(0, color=TRUTH, linestyle="--", label="true first ray")
        bottom.set(xlabel="from the first ray's peak (ns)", xlim=(-5, 4.2))
    axes[0].set_ylabel("magnitude (noise sd)")
    axes[n_draws].set_ylabel("probability")
    legend_below(figure)
    return figure


@chart
def cir_with_estimates(
    time_ns: np.ndarray, level_db: np.ndarray, errors_ns: dict[str, float]
) -> Figure:
    """The start of one CIR, and each estimator's error on it. Time counts from the first ray."""
    figure, (axes,) = new_figure()
    axes.plot(time_ns, level_db, ".-", color=GREY, label="taps")
    axes.axvline(0, color=TRUTH, label="true first path")
    for number, (label, error_ns) in enumerate(errors_ns.items()):
        color = (BEST, ORANGE, REPAIRED)[number % 3]
        axes.axvline(error_ns, color=color, linestyle="--", label=label)
    axes.set(xlim=(-15, 30), xlabel="time from the first ray's peak (ns)")
    axes.set(ylim=(-10, 60), ylabel="over the noise (dB)")
    legend_below(figure)
    return figure
