"""Figures of notebook 03."""

import pandas as pd
from matplotlib.figure import Figure

from uwbkit.experiments.entropy_toa import figures as toa
from uwbkit.plots.colors import GREY, PAPER, REPAIRED, TRUTH
from uwbkit.plots.style import legend_below, line_with_band, new_figure
from uwbkit.tasks.learners import regressors
from uwbkit.tasks.task import looks

LOOKS = toa.LOOKS | looks(regressors())
LOOKS["SVR without distance"] = {"color": PAPER, "linestyle": "--", "label": "SVR without distance"}
# The constant often changes next to nothing, so the curve that it lies on is drawn broad.
LOOKS["no correction"] |= {"linewidth": 4}
_FEATURE_LABELS = {
    "peak": "peak",
    "energy": "energy",
    "mean_delay_s": "mean delay (s)",
    "delay_spread_s": "delay spread (s)",
    "kurtosis": "kurtosis",
    "n_strong_samples": "strong samples",
    "n_samples_for_energy": "samples for energy",
    "estimated_distance_m": "estimated distance (m)",
}


def tube(example: pd.DataFrame) -> Figure:
    """An SVR's fit, its tube and its support vectors (Yin's figure 7)."""
    figure, (axes,) = new_figure(height_in=3.3)
    low, high = example["fit"] - example["epsilon"], example["fit"] + example["epsilon"]
    look = {"color": PAPER, "label": r"fit $\pm\,\varepsilon$"}
    line_with_band(axes, example["feature"], example["fit"], low, high, look)
    for is_support, points in example.groupby("support_vector"):
        colour, label = (TRUTH, "support vectors") if is_support else (GREY, "ignored")
        marker = "o" if is_support else "."
        axes.plot(points["feature"], points["target"], marker, color=colour, label=label)
    axes.set(xlabel="a feature (scaled to 0-1)", ylabel="made-up range error (m)")
    legend_below(figure)
    return figure


def features_against_error(sample: pd.DataFrame) -> Figure:
    """The range error against each logged feature."""
    figure, axes = new_figure(2, 4, height_in=4.6, sharey=True)
    for panel, name in zip(axes, sample.columns.drop("error_cm"), strict=True):
        panel.plot(sample[name], sample["error_cm"], ".", markersize=2, color=REPAIRED)
        panel.set_xlabel(f"ln {_FEATURE_LABELS[name]}")
    axes[0].set_yscale("symlog", linthresh=1)
    for panel in axes[::4]:
        panel.set_ylabel("range error (cm)")
    return figure


def error_cdf(quantiles: pd.DataFrame) -> Figure:
    """The distribution of what each correction leaves, for each rule (Yin's figure 10)."""
    rules = quantiles.groupby("rule", sort=False)
    figure, axes = new_figure(1, len(rules), height_in=3.7, sharey=True)
    for panel, (rule, group) in zip(axes, rules, strict=True):
        for method, rows in group.groupby("method", sort=False):
            panel.plot(rows["error_cm"], rows["share"], **LOOKS[str(method)])
        panel.set_xscale("symlog", linthresh=1)
        panel.tick_params(axis="x", labelsize="x-small")
        panel.set(title=LOOKS[str(rule)]["label"], xlabel="error left (cm; log beyond 1)")
    axes[0].set_ylabel("share of trials below")
    legend_below(figure)
    return figure
