"""Notebook 06, on the three papers' methods on measured links: its settings and its drawing."""

from collections.abc import Mapping
from itertools import cycle, product
from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.error_law import ErrorLaw
from uwbkit.experiments.charts import chart
from uwbkit.plots.colors import BEST, GREY, LOS, NLOS, ORANGE, PURPLE, REPAIRED, TRUTH
from uwbkit.plots.looks import look, looks_for
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.tasks.links_measured import ErrorMeasured
from uwbkit.tasks.parameters import CHECKED

AnchorCount = Annotated[int, Field(ge=3, le=16)]  # every position hears at least 16
LOOKS = {
    "row split": look(GREY, ":", "row split (leaks)"),
    "group split": look(BEST),
    "within a metre": {**look(REPAIRED, ""), "marker": "o", "markersize": 6},
    "over a metre off": {**look(ORANGE, ""), "marker": "s", "markersize": 6},
    "finds nothing": {**look(TRUTH, ""), "marker": "x", "markersize": 6},
    "least squares": look(GREY),
    "less the predicted error": look(PURPLE),
    "Cauchy loss": look(ORANGE),
    "error distribution": look(REPAIRED),
    "error distribution with NLOS probability": look(BEST),
    "feature network": look(BEST),
    **dict.fromkeys(["plain CIR network", "CIR network", "CIR forest"], look(ORANGE)),
}
_SHOWN_FRAMES = 60
_DYNAMIC_RANGE_DB = 45


@dataclass(frozen=True, config=CHECKED)
class Settings(ErrorMeasured):
    """The task ``error-measured``, and the fixes. The parameters cell explains each value."""

    anchor_counts: Annotated[tuple[AnchorCount, ...], Field(min_length=1, max_length=4)] = (4, 6)
    n_fixes: Annotated[int, Field(ge=2, le=10_000)] = 40


QUICK = {"n_fold_seeds": 1, "n_link_folds": 2, "n_training_rows": 200, "n_fixes": 2}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that the notebook reads."""
    return settings.datasets


def draw_fixes(
    ranges: pd.DataFrame, n_anchors: int | None, n_fixes: int, rng: np.random.Generator
) -> np.ndarray:
    """Row numbers (n_fixes, n_anchors) in one position's `ranges`. None stands for all anchors.

    A fix has a random range to each of some random anchors that are not in one line.
    """
    links = list(ranges.groupby("anchor").indices.values())
    plan_m = ranges[["anchor_x_m", "anchor_y_m"]].to_numpy()
    fixes: list[list[int]] = []
    while len(fixes) < n_fixes:
        rows = [rng.choice(links[link]) for link in rng.permutation(len(links))[:n_anchors]]
        if np.linalg.matrix_rank(plan_m[rows] - plan_m[rows[0]], rtol=1e-4) == 2:
            fixes.append(rows)
    return np.array(fixes)


@chart
def alignment_figure(
    recorded: np.ndarray, aligned: np.ndarray, profile: pd.DataFrame, arrivals: Mapping[str, float]
) -> Figure:
    """One link's frames before and after alignment, and each estimator's first path (taps)."""
    figure, (before, after, mean) = new_figure(1, 3, width_ratios=[1, 1, 1.5])
    peak = int(np.abs(aligned).mean(axis=0).argmax())
    for axes, frames, title in ((before, recorded, "As recorded"), (after, aligned, "Aligned")):
        size = np.abs(frames[:_SHOWN_FRAMES])
        size_db = 20 * np.log10(np.maximum(size / size.max(axis=1, keepdims=True), 1e-9))
        image = axes.imshow(size_db, aspect="auto", vmin=-_DYNAMIC_RANGE_DB, interpolation="none")
        axes.set(xlim=(peak - 25, peak + 35), xlabel="tap (1 ns)", ylabel="frame", title=title)
        axes.grid(False)
    figure.colorbar(image, ax=after, label="power (dB)")
    mean.plot(profile["tap"], profile["power_db"], ".-", color=TRUTH, linewidth=0.8)
    # Estimators often agree, and different dashes let one line show through another.
    for (method, own), dashes in zip(looks_for(arrivals).items(), cycle(("-", ":", "--", "-."))):
        mean.axvline(arrivals[method], **{**own, "linestyle": dashes})
    mean.set(xlim=(-15, 15), xlabel="taps from the chip's first path", title="Mean of all frames")
    mean.set_ylabel("mean power (dB)")
    legend_below(figure)
    return figure


@chart
def arrival_figure(errors: pd.DataFrame) -> Figure:
    """The errors of all estimators, and link by link those of the chip and of ``auto``."""
    figure, (spread, pairs) = new_figure(1, 2)
    looks = looks_for(errors["method"])
    for method, rows in errors.groupby("method", sort=False):
        size_m = np.sort(rows["error_m"].abs())  # a link with no detection is never counted in
        share = np.arange(1, len(size_m) + 1) / len(size_m)
        spread.step(size_m, share, where="post", **looks[method])
    spread.set(xscale="log", xlim=(0.01, 25), ylim=(0, 1.02), xlabel="size of the error (m)")
    spread.set(ylabel="share of links within it", title="All estimators")
    by_link = errors.pivot(index="trial", columns="method", values="error_m").sort_values("chip")
    order = np.arange(1, len(by_link) + 1)
    pairs.axhline(0, color=TRUTH, linewidth=0.8)
    pairs.vlines(order, by_link["chip"], by_link["auto"], color=GREY, linewidth=0.6)
    for method in ("chip", "auto"):
        pairs.plot(order, by_link[method], "o", color=looks[method]["color"])
    pairs.set(xlabel="links, by the chip's error", ylabel="range error (m)", title="Link by link")
    legend_below(figure)
    return figure


@chart
def interval_figure(links: pd.DataFrame) -> Figure:
    """Each unseen link's predicted error and interval, beside its measured error."""
    figure, (axes,) = new_figure(height_in=3.0)
    links = links.sort_values("error_m")
    order = np.arange(1, len(links) + 1)
    low_m, high_m = links["low_m"], links["high_m"]
    axes.vlines(order, low_m, high_m, color=BEST, label="interval", alpha=0.3, linewidth=9)
    axes.plot(order, links["error_m"], "_", color=BEST, ms=12, mew=2, label="predicted")
    axes.plot(order, links["measured_m"], "o", color=TRUTH, label="measured")
    axes.set(xticks=order, xlabel="unseen links, by predicted error", ylabel="range error (m)")
    legend_below(figure)
    return figure


@chart
def law_figure(rows: pd.DataFrame, los_law: ErrorLaw, nlos_law: ErrorLaw) -> Figure:
    """Histograms of the factory's errors and their fitted densities, on two scales."""
    figure, panels = new_figure(1, 2, height_in=3.0)
    error_m, true_m = rows["range_m"] - rows["true_range_m"], rows["true_range_m"].median()
    for axes, scale, last_m in zip(panels, ("linear", "log"), (1.2, 3.5), strict=True):
        edges_m = np.linspace(-0.6, last_m, 61)
        curve_m = np.linspace(-0.6, last_m, 600)
        for name, law, colour in (("LOS", los_law, LOS), ("NLOS", nlos_law, NLOS)):
            own_m = error_m[rows["is_nlos"] == (name == "NLOS")]
            density = np.histogram(own_m, edges_m)[0] / len(own_m) / np.diff(edges_m)
            axes.stairs(density, edges_m, fill=True, color=colour, alpha=0.35)
            fitted = np.exp(law.log_likelihood(true_m + curve_m, true_m))
            axes.plot(curve_m, fitted, color=colour, label=name)
        axes.set(yscale=scale, xlabel="measured minus true range (m)", ylabel="density (1/m)")
    panels[0].set_title("The core")
    panels[1].set(title="The tails", ylim=(1e-3, 10))
    legend_below(figure)
    return figure


@chart
def fix_figure(fix: pd.DataFrame, estimates: Mapping[str, np.ndarray]) -> Figure:
    """One fix's range circles on the plan and close up. `fix` has ``nlos_probability``."""
    figure, (whole, close) = new_figure(1, 2, height_in=4.1, width_ratios=[2.2, 1])
    tag_m = fix[["tag_x_m", "tag_y_m"]].to_numpy()[0]
    for axes in (whole, close):
        for row in fix.to_dict("records"):
            radius_m = np.sqrt(
                max(row["range_m"] ** 2 - (row["anchor_z_m"] - row["tag_z_m"]) ** 2, 0)
            )
            colour, name = (NLOS, "NLOS") if row["nlos_probability"] > 0.5 else (LOS, "LOS")
            centre_m = (row["anchor_x_m"], row["anchor_y_m"])
            axes.add_artist(Circle(centre_m, radius_m, fill=False, color=colour, linewidth=0.7))
            whole.plot(*centre_m, "^", color=colour, ms=7, label=f"anchor, probably {name}")
        axes.plot(*tag_m, "+", color=TRUTH, ms=11, label="true position", zorder=5)
        axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    for stage, own in looks_for(estimates, LOOKS).items():
        close.plot(*estimates[stage], "o", color=own["color"], ms=7, label=stage)
    close.set(xlim=tag_m[0] + np.array([-1, 1]), ylim=tag_m[1] + np.array([-1, 1]))
    close.set_title("Close up")
    whole.set_title("One range to each anchor")
    legend_below(figure, 3)
    return figure


@chart
def floor_plan_figure(fixes: pd.DataFrame, factory: pd.DataFrame) -> Figure:
    """Every fix of the first and last stage on the plan, a row for each number of anchors."""
    counts, stages = fixes["anchors"].unique(), fixes["stage"].unique()[[0, -1]]
    looks = looks_for(fixes["stage"], LOOKS)
    figure, panels = new_figure(
        len(counts), 2, height_in=0.6 + 2.3 * len(counts), sharex=True, sharey=True
    )
    anchors_m = factory[["anchor_x_m", "anchor_y_m"]].drop_duplicates().to_numpy().T
    tags_m = factory[["tag_x_m", "tag_y_m"]].drop_duplicates().to_numpy().T
    for axes, (count, stage) in zip(panels, product(counts, stages), strict=True):
        cell = fixes[(fixes["anchors"] == count) & (fixes["stage"] == stage)]
        axes.plot(*anchors_m, "^", color=TRUTH, fillstyle="none", label="anchor")
        axes.plot(*tags_m, "+", color=TRUTH, mew=0.7, ms=7, label="true position", zorder=3)
        axes.autoscale_view()
        axes.autoscale(False)
        axes.plot(cell["x_m"], cell["y_m"], ".", color=looks[stage]["color"], ms=3, label=stage)
        title = f"{count} anchors: mean error {cell['error_m'].mean():.2f} m"
        axes.set(aspect="equal", ylim=(-1.5, 12), xlabel="x (m)", ylabel="y (m)", title=title)
        axes.label_outer()
    legend_below(figure)
    return figure
