"""Notebook 04, on identifying NLOS links from a few examples: its settings and its drawing."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter
from pydantic import Field
from pydantic.dataclasses import dataclass
from scipy.spatial import ConvexHull

from uwbkit.experiments.charts import chart, draw_lines, panels
from uwbkit.plots.colors import GREY, LOS, NLOS, PAPER, REPAIRED, TRUTH
from uwbkit.plots.looks import Look, look, looks_for
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.recordings import Captures
from uwbkit.simulate.captures import MODELS
from uwbkit.tasks.nlos_simulated import FewBlockedLinks, Links
from uwbkit.tasks.parameters import CHECKED, Models, TrialCount

APARTMENT_LOS_LINKS = 10
CROSSOVER = 0.07  # the share of NLOS links accepted at which the paper's ROC curves cross
AUC_LABEL = "AUC (1 is perfect)"
FEATURE_LABELS = {
    "log_energy": "ln energy (receiver units)",
    "log_peak": "ln peak (receiver units)",
    "log_rise_time": "ln (1 + rise time in taps)",
    "log_mean_delay": "ln mean delay (taps)",
    "log_delay_spread": "ln delay spread (taps)",
    "log_kurtosis": "ln kurtosis",
}
_CLASSES = ((False, "LOS", LOS), (True, "NLOS", NLOS))


@dataclass(frozen=True, config=CHECKED)
class Settings(FewBlockedLinks):
    """The notebook's parameters cell explains each value."""

    dataset: Literal["simulated", "apartment"] = "simulated"
    models: Models = MODELS
    n_folds: Annotated[int, Field(ge=2, le=20)] = 10
    n_trials: TrialCount = 20
    n_splits: TrialCount = 40

    def __post_init__(self) -> None:
        if self.n_nlos >= self.n_los:
            raise ValueError("n_nlos must be less than n_los: NLOS is the rare class")
        if self.n_folds > self.n_nlos:
            raise ValueError("n_folds must not exceed n_nlos: every fold needs an NLOS row")
        if self.dataset == "apartment" and self.n_folds > APARTMENT_LOS_LINKS:
            raise ValueError(f"n_folds must not exceed the {APARTMENT_LOS_LINKS} LOS links")
        super().__post_init__()

    def repeats(self, when_rare: int, n_nlos: int) -> int:
        """How often to repeat a trial. With more NLOS rows it is steadier, and slower."""
        return max(2, round(when_rare * min(1, self.n_nlos / n_nlos) ** 0.5))


QUICK = {"n_links": 300, "n_los": 150, "n_nlos": 15, "n_folds": 2, "n_trials": 2, "n_splits": 3} | {
    "penalties": [0.1, 1.0]
}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that a run reads."""
    return ("apartment",) if settings.dataset == "apartment" else ()


def stacked(*parts: Captures) -> Captures:
    """Measured and simulated captures in one set, with the fields that both have.

    Shorter CIRs get zeros in front, where they lie before the taps that features are taken from.
    """
    n_taps, alike = max(part.cir.shape[1] for part in parts), []
    for part in parts:
        n_zeros = n_taps - part.cir.shape[1]
        cir, first_tap = np.pad(part.cir, ((0, 0), (n_zeros, 0))), part.first_path_tap + n_zeros
        link = np.arange(len(part)) if part.group is None else part.group
        alike.append(Captures(cir, first_tap, part.preamble_count, None, part.is_nlos, link))
    return Captures.join(alike)


@chart
def cirs(table: pd.DataFrame) -> Figure:
    """A CIR of each class, from a table of ``delay_ns, magnitude, is_nlos``."""
    figure, cells = panels(table, "is_nlos", 2.0)
    for (axes, cir), (_, name, colour) in zip(cells, _CLASSES, strict=True):
        axes.fill_between(cir["delay_ns"], cir["magnitude"], color=colour, linewidth=0.8)
        axes.set(xlabel="delay after the first path (ns)", ylabel="magnitude (receiver units)")
        axes.set(title=f"A typical {name} link", ylim=0)
    return figure


@chart
def histograms(features: pd.DataFrame, is_nlos: np.ndarray) -> Figure:
    """Each column's distribution in the two classes."""
    figure, cells = panels(pd.DataFrame({"feature": features.columns}), "feature", 1.8)
    for (axes, _), (feature, values) in zip(cells, features.astype(float).items(), strict=True):
        edges = np.histogram_bin_edges(values, 25).tolist()
        for side, name, colour in _CLASSES:
            own = values[is_nlos == side]
            shares = np.full(len(own), 100 / len(own))
            axes.hist(own, edges, weights=shares, color=colour, alpha=0.65, label=name)
        label = FEATURE_LABELS.get(str(feature), feature)
        axes.set(title="", xlabel=label, ylabel="share of class (%)")
    legend_below(figure)
    return figure


@chart
def geometry(samples: Sequence[Links], models: Sequence[Any], features: Sequence[str]) -> Figure:
    """The paper's figure 1 for a linear MIBC on made-up points, and for one on two `features`."""
    figure, (hard, soft) = new_figure(1, 2, height_in=4.0)
    angle = np.linspace(0, 2 * np.pi, 200)
    for axes, sample, model in zip((hard, soft), samples, models, strict=True):
        _boundary(axes, sample, model)
        # The bound is 1 / (1 + k²) for a boundary that lies k standard deviations from the mean.
        k = np.sqrt(1 / model.false_alarm_bound_ - 1)
        circle = k * np.array([np.cos(angle), np.sin(angle)])
        los = sample.features[~sample.is_nlos]
        ellipse = los.mean(axis=0) + (np.linalg.cholesky(np.cov(los.T, bias=True)) @ circle).T
        axes.plot(*ellipse.T, color=REPAIRED, label="LOS ellipse")
        axes.plot(*los.mean(axis=0), "+", color=TRUTH, ms=10, label="LOS mean")
    nlos = samples[0].features[samples[0].is_nlos]
    hard.fill(*nlos[ConvexHull(nlos).vertices].T, color=NLOS, alpha=0.35, lw=0, label="NLOS hull")
    hard.set(title="Made-up points, no slack", xlabel="feature 1", ylabel="feature 2")
    soft.set_title("Two features of our links, with slack")
    soft.set(xlabel=FEATURE_LABELS[features[0]], ylabel=FEATURE_LABELS[features[1]])
    legend_below(figure, 6)
    return figure


@chart
def playground(
    sample: Links, model: Any, features: Sequence[str], curves: pd.DataFrame, title: str
) -> Figure:
    """A model's boundary in the plane of two `features`, and ROC curves with their ``auc``."""
    figure, (left, right) = new_figure(1, 2, height_in=3.7)
    _boundary(left, sample, model)
    left.set(xlabel=FEATURE_LABELS[features[0]], ylabel=FEATURE_LABELS[features[1]], title=title)
    looks = looks_for(curves["method"], {"LS-SVM": look(GREY, "--")})  # its usual colour is LOS's
    for name, area in curves.groupby("method")["auc"].first().items():
        looks[name] = {**looks[name], "label": f"{name}: AUC {area:.3f}"}
    _draw_roc(right, curves, "los_accepted", looks, title="Unseen links", ylim=(0, 1.01))
    legend_below(figure, 5)
    return figure


@chart
def feature_sets(table: pd.DataFrame, members: pd.DataFrame) -> Figure:
    """Each set's AUC, above a key. `members` says which features (columns) each set (row) holds."""
    figure, (scores, key) = new_figure(2, 1, height_in=4.8, sharex=True, height_ratios=[2.6, 1])
    order = table.groupby("features")["auc"].mean().sort_values().index
    ranked = table.assign(place=order.get_indexer(pd.Index(table["features"])))
    points = {"marker": "o", "linestyle": "none", "ms": 3}
    looks = {name: {**own, **points} for name, own in looks_for(table["method"]).items()}
    ranked = ranked.sort_values("place", kind="stable")
    draw_lines(scores, ranked, "place", "auc", looks, xlabel="", ylabel=AUC_LABEL)
    key.plot(*np.nonzero(members.loc[order].to_numpy()), "s", color=TRUTH, markersize=4)
    key.set_yticks(range(members.shape[1]), members.columns)
    key.set(xticks=[], xlabel=f"the {len(order)} sets of features, from worst to best")
    key.set_ylim(members.shape[1] - 0.4, -0.6)
    legend_below(figure)
    return figure


@chart
def roc(curves: pd.DataFrame, leads: pd.DataFrame, title: str) -> Figure:
    """Mean ROC curves, and how far some of them lie above LS-SVM's on the same rows."""
    figure, (whole, gap) = new_figure(1, 2)
    looks = looks_for(curves["method"])
    _draw_roc(whole, curves, "los_accepted", looks, title=title, ylim=(0, 1.01))
    _draw_roc(gap, leads, "lead", looks, title="Where they differ")
    gap.set(xlim=(0, 0.35), ylabel="lead over LS-SVM")
    for axes in whole, gap:
        axes.axvline(CROSSOVER, color=TRUTH, lw=0.8, label="where the paper's figure 2 crosses")
    legend_below(figure)
    return figure


@chart
def by_row_count(
    tables: Sequence[pd.DataFrame], x: str, ylabels: Mapping[str, str], **setup: Any
) -> Figure:
    """Two tables side by side against a number of rows, `x`. `ylabels` names a column of each."""
    figure, both = new_figure(1, 2, height_in=3.2)
    looks = looks_for(tables[0]["method"])
    for axes, table, (y, label) in zip(both, tables, ylabels.items(), strict=True):
        draw_lines(axes, table, x, y, looks, xscale="log", ylabel=label, **setup)
        axes.set_xticks(table[x].unique(), table[x].unique().astype(str))
        axes.xaxis.set_minor_locator(NullLocator())
    legend_below(figure)
    return figure


def _boundary(axes: Axes, sample: Links, model: Any) -> None:
    """The rows of two features that a model was fitted to, and the line where its score is zero."""
    for side, name, colour in _CLASSES:
        marker = {"marker": "^", "ms": 6, "mec": "k", "mew": 0.4} if side else {"marker": "."}
        points = sample.features[sample.is_nlos == side]
        axes.plot(*points.T, linestyle="none", color=colour, label=name, **marker)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # later lines must not widen the view
    x, y = np.meshgrid(np.linspace(*axes.get_xlim(), 80), np.linspace(*axes.get_ylim(), 80))
    score = model.decision_function(np.column_stack([x.ravel(), y.ravel()]))
    if score.min() < 0 < score.max():
        axes.contour(x, y, score.reshape(x.shape), [0], colors=PAPER)
        axes.plot([], [], color=PAPER, label="boundary")


def _draw_roc(
    axes: Axes, table: pd.DataFrame, y: str, looks: Mapping[str, Look], **setup: Any
) -> None:
    draw_lines(axes, table, "nlos_accepted", y, looks, xlim=(0, 1), **setup)
    axes.set(xlabel="NLOS links accepted as LOS", ylabel="LOS links accepted")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
