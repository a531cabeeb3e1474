"""The numbers behind each claim in data/claims/04_mibc_identification.toml."""

import numpy as np
import pandas as pd

from uwbkit.experiments.mibc_identification.folds import CROSSOVER, roc_points
from uwbkit.metrics import Estimate, bootstrap_estimate, mean_estimate


def paper_evidence(
    ratios: pd.DataFrame,
    sizes: pd.DataFrame,
    subsets: pd.DataFrame,
    costs: pd.DataFrame,
    unseen: pd.DataFrame,
) -> dict[str, Estimate]:
    """Evidence from the studies of those names. Differences are paired by trial."""
    balanced = ratios[ratios["n_nlos"] == ratios["n_nlos"].max()]
    rare = ratios[ratios["n_nlos"] == ratios["n_nlos"].min()]
    curves = roc_points(balanced)
    strict = curves["nlos_accepted"] < CROSSOVER
    mibc = unseen[unseen["method"] == "MIBC"]
    work, stored = (_growth(costs, count) for count in ("multiply_adds", "stored_numbers"))
    differences = {
        "mibc-balanced-svdd": _lead(balanced, "SVDD"),
        "mibc-balanced-strict": _lead(curves[strict], "LS-SVM", "los_accepted"),
        "mibc-balanced-lenient": -_lead(curves[~strict], "LS-SVM", "los_accepted"),
        "mibc-rare-lssvm": _lead(rare, "LS-SVM"),
        "mibc-rare-svdd": _lead(rare, "SVDD"),
        "mibc-size": gain_with_size(sizes),
        "mibc-bound": mibc["false_alarm"] - mibc["bound"],
        "mibc-complexity": work["SVDD"] - work["linear MIBC"],
        "mibc-complexity-lssvm": work["LS-SVM"].mean() - work["linear MIBC"],
        "mibc-los-count": stored["linear MIBC"],
    }
    evidence = {claim: mean_estimate(values) for claim, values in differences.items()}
    return evidence | {"mibc-best-features": _shared_best_shortfall(subsets)}


def leads_over(
    scores: pd.DataFrame, rival: str, paired_by: list[str], value: str = "auc"
) -> pd.DataFrame:
    """Each `value` less the rival's on the same rows, as the column ``lead``."""
    rivals = scores.loc[scores["method"] == rival, [*paired_by, value]]
    paired = scores.merge(rivals, on=paired_by, suffixes=("", "_of_rival"))
    return paired.assign(lead=paired[value] - paired[f"{value}_of_rival"])


def _lead(trials: pd.DataFrame, rival: str, value: str = "auc") -> pd.Series:
    by_method = trials.pivot_table(value, index="trial", columns="method")
    return by_method["MIBC"] - by_method[rival]


def gain_with_size(trials: pd.DataFrame) -> pd.Series:
    """Each trial's AUC at the largest sample less that at the smallest."""
    by_size = trials.pivot_table("auc", index="trial", columns="n_los")
    return by_size.iloc[:, -1] - by_size.iloc[:, 0]


def _growth(costs: pd.DataFrame, count: str) -> pd.DataFrame:
    """For each trial and method, the power of the number of LOS rows that a count grows with."""

    def exponent(rows: pd.DataFrame) -> float:
        return float(np.polyfit(np.log(rows["n_los"]), np.log(rows[count]), 1)[0])

    return costs.groupby(["trial", "method"])[["n_los", count]].apply(exponent).unstack()


def _shared_best_shortfall(subsets: pd.DataFrame) -> Estimate:
    """How near one set of features comes to being the best for every method. Resamples folds."""
    table = subsets.pivot_table("auc", index=["method", "features"], columns="fold")
    areas = table.to_numpy().reshape(subsets["method"].nunique(), -1, table.shape[1])

    def shortfall(folds: np.ndarray, axis: int) -> np.ndarray:
        means = areas[:, :, folds.astype(int)].mean(axis=axis)
        return (means.max(axis=1, keepdims=True) - means).max(axis=0).min(axis=0)

    return bootstrap_estimate(shortfall, np.arange(table.shape[1]))
