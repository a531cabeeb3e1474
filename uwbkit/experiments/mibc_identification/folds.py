"""The paper's experiments, by its k-fold protocol."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone

from uwbkit.benchmark.links import Links, Stream
from uwbkit.experiments.mibc_identification import Settings
from uwbkit.experiments.mibc_identification.study import Lineup
from uwbkit.features import FEATURES
from uwbkit.montecarlo import run_tasks
from uwbkit.tasks.learners import UNTUNED, auc
from uwbkit.tasks.task import Entries

CROSSOVER = 0.07  # the share of NLOS links accepted at which the paper's ROC curves cross
ROC_GRID = (np.arange(100) + 0.5) / 100  # midpoints, so a mean over them is an area
PAPER_METHODS = ("MIBC", "LS-SVM", "SVDD")


def ratio_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """Every trial's scores as the NLOS rows dwindle (the paper's figures 2 and 3, and table 3)."""
    designs = [
        (
            {name: m for name, m in methods.items() if name not in UNTUNED},
            settings.n_los,
            n_nlos,
            settings.n_folds,
        )
        for n_nlos, methods in lineup.items()
    ]
    return _repeated(links, designs, settings, "class ratios")


def size_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """Every trial's scores as both classes shrink in proportion (the paper's figure 4)."""
    designs = [({"MIBC": lineup[settings.n_nlos]["MIBC"]}, *size) for size in settings.sizes]
    return _repeated(links, designs, settings, "training sizes")


def roc_points(trials: pd.DataFrame) -> pd.DataFrame:
    """One row for each point of each trial's ROC curve."""
    curves = trials[["method", "n_los", "n_nlos", "trial", "los_accepted"]].explode("los_accepted")
    return curves.astype({"los_accepted": float}).assign(
        nlos_accepted=np.tile(ROC_GRID, len(trials))
    )


def subset_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """The AUC in each fold of one balanced sample, for all 63 sets of features (table 2)."""
    rng = Stream.FOLDS.rng(settings.seed, 0)
    sample = links.sample(settings.n_los, settings.n_los, rng)
    folds = sample.folds(settings.n_folds, rng)
    every = range(len(FEATURES))
    tasks = [
        (sample, folds, chosen, {name: lineup[settings.n_los][name] for name in PAPER_METHODS})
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
    links: Links, designs: list[tuple[Any, ...]], settings: Settings, label: str
) -> pd.DataFrame:
    tasks = [
        (links, *design, settings.seed, trial)
        for design in designs
        for trial in range(settings.repeats(settings.n_trials, design[2]))
    ]
    return pd.concat(run_tasks(_cross_validate, tasks, label=label), ignore_index=True)


def _cross_validate(
    links: Links,
    estimators: Entries,
    n_los: int,
    n_nlos: int,
    n_folds: int,
    seed: int,
    trial: int,
) -> pd.DataFrame:
    rng = Stream.FOLDS.rng(seed, trial)
    sample = links.sample(n_los, n_nlos, rng)
    folds = sample.folds(n_folds, rng)
    rows = []
    for method, estimator in estimators.items():
        scores = held_out_scores(estimator, sample, folds)
        curve = los_accepted(sample.is_nlos, scores)
        rows.append({"method": method, "auc": auc(sample.is_nlos, scores), "los_accepted": curve})
    return pd.DataFrame(rows).assign(n_los=n_los, n_nlos=n_nlos, n_folds=n_folds, trial=trial)


def _score_subset(
    sample: Links, folds: np.ndarray, chosen: tuple[int, ...], estimators: Entries
) -> pd.DataFrame:
    rows = []
    for method, estimator in estimators.items():
        scores = held_out_scores(estimator, sample.columns(chosen), folds)
        for fold in np.unique(folds):
            area = auc(sample.is_nlos[folds == fold], scores[folds == fold])
            rows.append({"method": method, "fold": fold, "auc": area})
    names = ", ".join(FEATURES[index].removeprefix("log_").replace("_", " ") for index in chosen)
    return pd.DataFrame(rows).dropna().assign(features=names, n_features=len(chosen))
