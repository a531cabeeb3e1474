"""The contestants, and how their results are summed up."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from uwbkit.experiments.mibc_identification.settings import Settings
from uwbkit.identification import LSSVM, MIBC, SVDD, balanced_boosting, balanced_logistic
from uwbkit.metrics import mean_estimate

Contestants = dict[str, BaseEstimator]

PAPER_METHODS = ("MIBC", "LS-SVM", "SVDD")
TUNED_METHODS = (*PAPER_METHODS, "weighted LS-SVM", "linear MIBC", "modified-Gaussian MIBC")
ALL_METHODS = (*TUNED_METHODS, "logistic", "boosting")
N_LANDMARKS = 50  # of each class: plenty for a kernel this wide
N_RATIOS = 4


def contestant(name: str, penalty: float, kernel_width: float) -> BaseEstimator:
    """An unfitted classifier. Plain "MIBC" has the Gaussian kernel, as in the paper.

    Logistic regression and boosting keep the settings that the package ships.
    """
    fit: dict[str, Any] = {"penalty": penalty, "kernel_width": kernel_width}
    return {
        "MIBC": MIBC("rbf", n_landmarks=N_LANDMARKS, **fit),
        "linear MIBC": MIBC("linear", penalty=penalty),
        "modified-Gaussian MIBC": MIBC("modified-gaussian", n_landmarks=N_LANDMARKS, **fit),
        "LS-SVM": LSSVM(**fit),
        "weighted LS-SVM": LSSVM(class_weight="balanced", **fit),
        "SVDD": SVDD(outside_share=1 / (1 + penalty), kernel_width=kernel_width),
        "logistic": balanced_logistic(),
        "boosting": balanced_boosting(),
    }[name]


def repeats(when_rare: int, n_nlos: int, settings: Settings) -> int:
    """How often to repeat a trial. More NLOS rows make it steadier and slower, so less often."""
    return max(2, round(when_rare * min(1, settings.n_nlos / n_nlos) ** 0.5))


def methods_by_ratio(settings: Settings) -> dict[int, tuple[str, ...]]:
    """The numbers of NLOS rows, from balanced to rare, and the methods compared at each."""
    counts = np.geomspace(settings.n_los, settings.n_nlos, N_RATIOS).round().astype(int).tolist()
    between = ("MIBC", "LS-SVM", "weighted LS-SVM")
    return {n: TUNED_METHODS if n in (counts[0], counts[-1]) else between for n in counts}


@dataclass(frozen=True)
class Lineup:
    """The methods, each with its penalty for each number of NLOS rows."""

    kernel_width: float
    penalties: Mapping[tuple[str, int], float]

    def at(self, n_nlos: int, names: Sequence[str] = ALL_METHODS) -> Contestants:
        """Unfitted classifiers by name."""
        return {
            name: contestant(name, self.penalties.get((name, n_nlos), 1.0), self.kernel_width)
            for name in names
        }


def auc(is_nlos: np.ndarray, scores: np.ndarray) -> float:
    """The chance that an NLOS row outscores a LOS row. NaN if a class is absent."""
    n_nlos, n_los = is_nlos.sum(), (~is_nlos).sum()
    if not n_nlos or not n_los:
        return np.nan
    return float((stats.rankdata(scores)[is_nlos].mean() - (n_nlos + 1) / 2) / n_los)


def summarise(trials: pd.DataFrame, by: list[str], value: str = "auc") -> pd.DataFrame:
    """The mean of one column in each group, with its 95% interval as ``low`` and ``high``."""
    rows = [
        {**dict(zip(by, key, strict=True)), **asdict(mean_estimate(group[value]))}
        for key, group in trials.groupby(by, sort=False)
    ]
    return pd.DataFrame(rows).rename(columns={"value": value})
