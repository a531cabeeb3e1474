"""The paper's experiments, by its k-fold protocol."""

from itertools import combinations

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone

from uwbkit.experiments.mibc_identification.links import Links
from uwbkit.experiments.mibc_identification.methods import (
    PAPER_METHODS,
    Contestants,
    Lineup,
    auc,
    methods_by_ratio,
    repeats,
)
from uwbkit.experiments.mibc_identification.settings import Settings
from uwbkit.experiments.mibc_identification.simulation import Stream
from uwbkit.features import FEATURES
from uwbkit.montecarlo import run_tasks

CROSSOVER = 0.07  # the share of NLOS links accepted at which the paper's ROC curves cross
ROC_GRID = (np.arange(100) + 0.5) / 100  # midpoints, so a mean over them is an area
SIZE_SHARES = (0.4, 0.6, 0.8, 1.0)  # 200:12 with 4 folds, up to 500:30 with 10


def ratio_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """Every trial's scores as the NLOS rows dwindle (the paper's figures 2 and 3, and table 3)."""
    designs = [
        (lineup.at(n_nlos, names), settings.n_los, n_nlos, settings.n_folds)
        for n_nlos, names in methods_by_ratio(settings).items()
    ]
    return _repeated(links, designs, settings, "class ratios")


def sizes(settings: Settings) -> list[tuple[int, int, int]]:
    """LOS rows, NLOS rows and folds of the size study, smallest first."""
    full = settings.n_los, settings.n_nlos, settings.n_folds
    scaled = ([max(2, round(share * count)) for count in full] for share in SIZE_SHARES)
    return [(n_los, n_nlos, n_folds) for n_los, n_nlos, n_folds in scaled]


def size_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """Every trial's scores as both classes shrink in proportion (the paper's figure 4)."""
    designs = [(lineup.at(settings.n_nlos, ["MIBC"]), *size) for size in sizes(settings)]
    return _repeated(links, designs, settings, "training sizes")


def roc_points(trials: pd.DataFrame) -> pd.DataFrame:
    """One row for each point of each trial's ROC curve."""
    curves = trials[["method", "n_los", "n_nlos", "trial", "los_accepted"]].explode("los_accepted")
    return curves.astype({"los_accepted": float}).assign(
        nlos_accepted=np.tile(ROC_GRID, len(trials))
    )


def subset_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """The AUC in each fold of one balanced sample, for all 63 sets of features (table 2)."""
    rng = np.random.default_rng([settings.seed, Stream.FOLDS, 0])
    sample = links.sample(settings.n_los, settings.n_los, rng)
    folds = sample.folds(settings.n_folds, rng)
    every = range(len(FEATURES))
    tasks = [
        (sample, folds, chosen, lineup.at(settings.n_los, PAPER_METHODS))
        for size in every
        for chosen in combinations(every, size + 1)
    ]
    return pd.concat(run_tasks(_score_subset, tasks, label="feature sets"), ignore_index=True)


def held_out_scores(estimator: BaseEstimator, sample: Links, folds: np.ndarray) -> np.ndarray:
    """Each row's score from a model that was trained on the other folds."""
    scores = np.empty(len(folds))
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for fold in np.unique(folds):
            train, test = sample[folds != fold], sample[folds == fold]
            model = clone(estimator).fit(train.features, train.is_nlos)
            scores[folds == fold] = model.decision_function(test.features)
    return scores


def los_accepted(is_nlos: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The ROC curve: the share of LOS rows that pass, at each share of NLOS rows in `ROC_GRID`."""
    thresholds = np.quantile(scores[is_nlos], ROC_GRID, method="inverted_cdf")
    return np.searchsorted(np.sort(scores[~is_nlos]), thresholds) / (~is_nlos).sum()


def _repeated(
    links: Links, designs: list[tuple[Contestants, int, int, int]], settings: Settings, label: str
) -> pd.DataFrame:
    tasks = [
        (links, *design, settings.seed, trial)
        for design in designs
        for trial in range(repeats(settings.n_trials, design[2], settings))
    ]
    return pd.concat(run_tasks(_cross_validate, tasks, label=label), ignore_index=True)


def _cross_validate(
    links: Links,
    estimators: Contestants,
    n_los: int,
    n_nlos: int,
    n_folds: int,
    seed: int,
    trial: int,
) -> pd.DataFrame:
    rng = np.random.default_rng([seed, Stream.FOLDS, trial])
    sample = links.sample(n_los, n_nlos, rng)
    folds = sample.folds(n_folds, rng)
    rows = []
    for method, estimator in estimators.items():
        scores = held_out_scores(estimator, sample, folds)
        rows.append(
            {
                "method": method,
                "auc": auc(sample.is_nlos, scores),
                "los_accepted": los_accepted(sample.is_nlos, scores),
            }
        )
    return pd.DataFrame(rows).assign(n_los=n_los, n_nlos=n_nlos, n_folds=n_folds, trial=trial)


def _score_subset(
    sample: Links, folds: np.ndarray, chosen: tuple[int, ...], estimators: Contestants
) -> pd.DataFrame:
    rows = []
    for method, estimator in estimators.items():
        scores = held_out_scores(estimator, sample.columns(chosen), folds)
        for fold in np.unique(folds):
            area = auc(sample.is_nlos[folds == fold], scores[folds == fold])
            rows.append({"method": method, "fold": fold, "auc": area})
    names = ", ".join(FEATURES[index].removeprefix("log_").replace("_", " ") for index in chosen)
    return pd.DataFrame(rows).dropna().assign(features=names, n_features=len(chosen))
