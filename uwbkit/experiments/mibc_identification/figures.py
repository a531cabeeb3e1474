"""Figures of notebook 04."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter
from scipy.spatial import ConvexHull

from uwbkit.experiments import charts
from uwbkit.experiments.mibc_identification.examples import Plane
from uwbkit.experiments.mibc_identification.folds import CROSSOVER, ROC_GRID
from uwbkit.plots.colors import LOS, NLOS, PAPER, REPAIRED, TRUTH
from uwbkit.plots.style import legend_below, line_with_band, new_figure
from uwbkit.tasks.learners import classifiers
from uwbkit.tasks.task import looks

LOOKS = looks(classifiers())
FEATURE_LABELS = {
    "log_energy": "ln energy (receiver units)",
    "log_peak": "ln peak (receiver units)",
    "log_rise_time": "ln (1 + rise time in taps)",
    "log_mean_delay": "ln mean delay (taps)",
    "log_delay_spread": "ln delay spread (taps)",
    "log_kurtosis": "ln kurtosis",
}
_CLASSES = ((False, "LOS", LOS), (True, "NLOS", NLOS))
_AUC = "AUC (1 is perfect)"


def cirs(table: pd.DataFrame) -> Figure:
    """A typical CIR of each class."""
    figure, panels = new_figure(1, 2, height_in=2.8)
    for axes, (is_nlos, name, colour) in zip(panels, _CLASSES, strict=True):
        cir = table[table["is_nlos"] == is_nlos]
        axes.fill_between(cir["delay_ns"], cir["magnitude"], color=colour, linewidth=0.8)
        axes.set(xlabel="delay after the first path (ns)", ylabel="magnitude (receiver units)")
        axes.set(title=f"A typical {name} link", ylim=0)
    return figure


def feature_histograms(table: pd.DataFrame) -> Figure:
    """Each feature's distribution in the two classes. `table` has the features and ``is_nlos``."""
    figure, panels = new_figure(2, 3, height_in=4.4)
    for axes, (feature, label) in zip(panels, FEATURE_LABELS.items(), strict=True):
        edges = np.histogram_bin_edges(table[feature], 25).tolist()
        for is_nlos, name, colour in _CLASSES:
            values = table.loc[table["is_nlos"] == is_nlos, feature]
            shares = np.full(len(values), 100 / len(values))
            axes.hist(values, edges, weights=shares, color=colour, alpha=0.65, label=name)
        axes.set(xlabel=label, ylabel="share of class (%)")
    legend_below(figure)
    return figure


def geometry(
    planes: Sequence[Plane], ellipses: Sequence[np.ndarray], features: list[str]
) -> Figure:
    """The paper's figure 1 on made-up points, then the same picture for two real features."""
    figure, (hard, soft) = new_figure(1, 2, height_in=4.0)
    for axes, plane, ellipse in zip((hard, soft), planes, ellipses, strict=True):
        _boundary(axes, plane)
        axes.plot(*ellipse.T, color=REPAIRED, label="LOS ellipse")
        axes.plot(*ellipse[:-1].mean(axis=0), "+", color=TRUTH, ms=10, label="LOS mean")
    nlos = planes[0].points.query("is_nlos")[["x", "y"]].to_numpy()
    hull = nlos[ConvexHull(nlos).vertices]
    hard.fill(*hull.T, color=NLOS, alpha=0.35, linewidth=0, label="NLOS hull")
    hard.set(title="Made-up points, no slack", xlabel="feature 1", ylabel="feature 2")
    soft.set_title("Two features of our links, with slack")
    soft.set(xlabel=FEATURE_LABELS[features[0]], ylabel=FEATURE_LABELS[features[1]])
    legend_below(figure, 6)
    return figure


def tuning(table: pd.DataFrame, n_los: int) -> Figure:
    """AUC against the penalty, for balanced and for rare NLOS rows."""
    ends = table[table["n_nlos"].isin([table["n_nlos"].max(), table["n_nlos"].min()])]
    ends = ends.assign(rows=ends["n_nlos"].map(f"{n_los} LOS and {{}} NLOS rows".format))
    return charts.curves(
        ends, "penalty", "auc", LOOKS, "rows", xscale="log", xlabel="penalty", ylabel=_AUC
    )


def subsets(table: pd.DataFrame) -> Figure:
    """The AUC of every set of features, above a key that shows what each set holds."""
    figure, (scores, key) = new_figure(2, 1, height_in=4.8, sharex=True, height_ratios=[2.6, 1])
    order = table.groupby("features")["auc"].mean().sort_values().index
    for method, rows in table.groupby("method", sort=False):
        ordered = rows.set_index("features").loc[order]
        look = {**LOOKS[str(method)], "marker": "o", "linestyle": "none", "ms": 3}
        auc, low, high = (ordered[name] for name in ("auc", "low", "high"))
        line_with_band(scores, range(len(order)), auc, low, high, look)
    names = table.loc[table["n_features"] == 1, "features"].unique()
    for row, name in enumerate(names):
        sets = np.flatnonzero(order.str.contains(name))
        key.plot(sets, np.full(len(sets), row), "s", color=TRUTH, markersize=4)
    key.set_yticks(range(len(names)), names)
    key.set(xticks=[], xlabel="the 63 sets of features, from worst to best", ylim=(5.6, -0.6))
    scores.set(ylabel=_AUC, ylim=(None, 1.005))
    legend_below(figure)
    return figure


def roc(table: pd.DataFrame, leads: pd.DataFrame, title: str) -> Figure:
    """Mean ROC curves, and how far MIBC's lies above LS-SVM's on the same rows."""
    figure, (whole, gap) = new_figure(1, 2)
    charts.draw_curves(whole, table, "nlos_accepted", "los_accepted", LOOKS)
    charts.draw_curves(gap, leads, "nlos_accepted", "lead", LOOKS)
    gap.axhline(0, **LOOKS["LS-SVM"])
    for axes, label in (whole, "LOS links accepted"), (gap, "the same, less LS-SVM's"):
        axes.axvline(CROSSOVER, color=TRUTH, lw=0.8, label="published crossover at 500:500")
        _in_percent(axes, "NLOS links accepted as LOS", label)
    whole.set(title=title, xlim=(0, 1), ylim=(0, 1.01))
    gap.set(title="Where they differ", xlim=(0, 0.35))
    legend_below(figure)
    return figure


def ratios(areas: pd.DataFrame, leads: pd.DataFrame, n_los: int) -> Figure:
    """What imbalance does to the ranking, and to each method's lead over MIBC."""
    figure, (left, right) = new_figure(1, 2, height_in=3.2)
    for axes, table, value in ((left, areas, "auc"), (right, leads, "lead")):
        charts.draw_curves(axes, table, "n_nlos", value, LOOKS)
        _log_counts(axes, table["n_nlos"], f"NLOS rows, beside {n_los} LOS rows")
    left.set_ylabel(_AUC)
    right.set_ylabel("AUC less MIBC's on the same rows")
    legend_below(figure)
    return figure


def sizes(table: pd.DataFrame) -> Figure:
    """MIBC's AUC as both classes grow, by each way of testing."""
    figure, panels = new_figure(1, 2, height_in=3.0, sharey=True)
    for axes, (test, rows) in zip(panels, table.groupby("test", sort=False), strict=True):
        charts.draw_curves(axes, rows, "n_los", "auc", LOOKS)
        axes.set_xticks(rows["n_los"], [f"{row.n_los}:{row.n_nlos}" for row in rows.itertuples()])
        axes.set(title=f"Tested on {test}", xlabel="LOS rows : NLOS rows")
    panels[0].set_ylabel(_AUC)
    return figure


def costs(work: pd.DataFrame, stored: pd.DataFrame) -> Figure:
    """Training work and model size against the number of LOS rows."""
    figure, panels = new_figure(1, 2, height_in=3.0)
    counts = (work, "multiply_adds", "multiply-adds"), (stored, "stored_numbers", "numbers stored")
    for axes, (table, value, label) in zip(panels, counts, strict=True):
        charts.draw_curves(axes, table, "n_los", value, LOOKS)
        _log_counts(axes, table["n_los"], "LOS rows")
        axes.set(yscale="log", ylabel=label)
    legend_below(figure)
    return figure


def leads(table: pd.DataFrame, rival: str) -> Figure:
    """Each method's AUC less a rival's on the same splits, with its interval."""
    ranked, label = table.sort_values("lead")[::-1], f"AUC on unseen links, less that of {rival}"
    figure = charts.dots(ranked, "lead", "method", LOOKS, xlabel=label)
    figure.axes[0].axvline(0, color=TRUTH, linewidth=0.8)
    return figure


def reliability(table: pd.DataFrame) -> Figure:
    """How often links given a probability turn out to be NLOS."""
    figure, panels = new_figure(1, 2, height_in=3.6, sharex=True, sharey=True)
    titles = {"raw": "Straight from a class-weighted learner", "calibrated": "After calibration"}
    for axes, (kind, title) in zip(panels, titles.items(), strict=True):
        axes.plot([1e-3, 1], [1e-3, 1], color=TRUTH, linewidth=0.8, label="perfect")
        shown = table[(table["probability"] == kind) & (table["observed"] > 0)]
        for method, rows in shown.groupby("method"):
            axes.loglog(rows["predicted"], rows["observed"], **LOOKS[str(method)], marker="o")
        axes.set(title=title, xlabel="predicted probability of NLOS")
    panels[0].set_ylabel("share that were NLOS")
    legend_below(figure)
    return figure


def playground(
    plane: Plane, features: list[str], curves: Mapping[str, np.ndarray], title: str
) -> Figure:
    """MIBC's boundary in a plane of two features, and ROC curves on unseen links."""
    figure, (left, right) = new_figure(1, 2, height_in=3.7)
    _boundary(left, plane)
    left.set(xlabel=FEATURE_LABELS[features[0]], ylabel=FEATURE_LABELS[features[1]], title=title)
    for method, curve in curves.items():
        look = {**LOOKS[method], "label": f"{method}: AUC {curve.mean():.3f}"}
        right.plot(ROC_GRID, curve, **look)
    _in_percent(right, "NLOS links accepted as LOS", "LOS links accepted")
    right.set(title="Unseen links", xlim=(0, 1), ylim=(0, 1.01))
    legend_below(figure, 5)
    return figure


def _boundary(axes: Axes, plane: Plane) -> None:
    for is_nlos, name, colour in _CLASSES:
        points = plane.points[plane.points["is_nlos"] == is_nlos]
        marker = {"marker": "^", "ms": 6, "mec": "k", "mew": 0.4} if is_nlos else {"marker": "."}
        axes.plot(points["x"], points["y"], linestyle="none", color=colour, label=name, **marker)
    if plane.score.min() < 0 < plane.score.max():
        axes.contour(plane.x, plane.y, plane.score, [0], colors=PAPER)
        axes.plot([], [], color=PAPER, label="boundary")
    axes.set(xlim=plane.x[[0, -1]], ylim=plane.y[[0, -1]])


def _in_percent(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def _log_counts(axes: Axes, counts: pd.Series, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    axes.set_xticks(counts.unique(), counts.unique().astype(str))
    axes.xaxis.set_minor_locator(NullLocator())
