"""Our additions: train on a few rows from some links, and test on many rows from other links."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import brier_score_loss

from uwbkit.experiments.mibc_identification.folds import sizes
from uwbkit.experiments.mibc_identification.links import Links
from uwbkit.experiments.mibc_identification.methods import (
    Contestants,
    Lineup,
    auc,
    contestant,
    methods_by_ratio,
    repeats,
)
from uwbkit.experiments.mibc_identification.settings import Settings
from uwbkit.experiments.mibc_identification.simulation import Stream, simulated_captures
from uwbkit.identification import NlosProbability
from uwbkit.montecarlo import run_tasks

ASKED_FALSE_ALARMS = (0.01, 0.05, 0.2)
PROBABILITY_EDGES = (0, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 1)
SPLITS_PER_TUNING_SPLIT = 2  # a penalty need only be roughly right
SPLITS_PER_CALIBRATION_SPLIT = 4  # each calibration refits a learner six times


def _split(links: Links, n_los: int, n_nlos: int, seed: int, number: int) -> tuple[Links, Links]:
    """The training and test rows of one numbered split. Every study here uses the same ones."""
    return links.split(n_los, n_nlos, np.random.default_rng([seed, Stream.SPLITS, number]))


def tuning_study(settings: Settings) -> pd.DataFrame:
    """The AUC of each method at each penalty and class ratio, on links simulated for this alone."""
    links = Links.of(simulated_captures(settings.n_links, settings.seed, Stream.TUNING_LINKS))
    n_splits = settings.n_splits // SPLITS_PER_TUNING_SPLIT
    grid = sorted(set(settings.penalties)), settings.rbf_width
    tasks = [
        (links, names, *grid, settings.n_los, n_nlos, settings.seed, number)
        for n_nlos, names in methods_by_ratio(settings).items()
        for number in range(repeats(n_splits, n_nlos, settings))
    ]
    return pd.concat(run_tasks(_score_penalties, tasks, label="tuning"), ignore_index=True)


def tuned_lineup(tuning: pd.DataFrame, settings: Settings) -> Lineup:
    """Every method with the penalty that served it best in `tuning_study`."""
    means = tuning.pivot_table("auc", index=["method", "n_nlos"], columns="penalty")
    return Lineup(settings.rbf_width, means.idxmax(axis=1).to_dict())


def score_on_unseen(links: Links, estimators: Contestants, settings: Settings) -> pd.DataFrame:
    """For each split and method: AUC, false alarms, recall, and MIBC's bound on false alarms."""
    return _over_splits(links, estimators, settings.n_los, settings.n_nlos, settings)


def size_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """The paper's training sizes, all scored on the same unseen rows."""
    estimators = lineup.at(settings.n_nlos, ["MIBC"])
    return pd.concat(
        _over_splits(links, estimators, n_los, n_nlos, settings).assign(n_los=n_los, n_nlos=n_nlos)
        for n_los, n_nlos, _ in sizes(settings)
    )


def threshold_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """MIBC with its threshold set for a chosen false-alarm rate, by either rule."""
    mibc = lineup.at(settings.n_nlos, ["MIBC"])["MIBC"]
    return pd.concat(
        score_on_unseen(
            links,
            {
                rule: clone(mibc).set_params(false_alarm=asked, false_alarm_rule=rule)
                for rule in ("bound", "quantile")
            },
            settings,
        ).assign(asked=asked)
        for asked in ASKED_FALSE_ALARMS
    ).rename(columns={"method": "rule"})


def calibration_study(
    links: Links, lineup: Lineup, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each split's Brier skill, and the reliability table of all splits together.

    Test rows are weighted so that NLOS is as rare among them as it was in training. A skill of 0
    is no better than always answering that share, and 1 is perfect.
    """
    estimators = lineup.at(settings.n_nlos, ["logistic", "boosting", "linear MIBC"])
    tasks = [
        (links, estimators, settings.n_los, settings.n_nlos, settings.seed, number)
        for number in range(max(2, settings.n_splits // SPLITS_PER_CALIBRATION_SPLIT))
    ]
    skills, bins = zip(*run_tasks(_calibrate, tasks, label="calibration"), strict=True)
    sums = pd.concat(bins).groupby(["method", "probability", "bin"]).sum()
    reliability = sums[["predicted", "observed"]].div(sums["share"], axis=0)
    return pd.concat(skills), reliability.assign(share=sums["share"] / len(tasks)).reset_index()


def _over_splits(
    links: Links, estimators: Contestants, n_los: int, n_nlos: int, settings: Settings
) -> pd.DataFrame:
    numbers = range(settings.n_splits)
    tasks = [(links, estimators, n_los, n_nlos, settings.seed, number) for number in numbers]
    return pd.concat(run_tasks(_score, tasks, label="unseen links"), ignore_index=True)


def _score(
    links: Links, estimators: Contestants, n_los: int, n_nlos: int, seed: int, number: int
) -> pd.DataFrame:
    train, test = _split(links, n_los, n_nlos, seed, number)
    rows = []
    for method, estimator in estimators.items():
        model = clone(estimator).fit(train.features, train.is_nlos)
        scores = model.decision_function(test.features)
        rows.append(
            {
                "method": method,
                "split": number,
                "auc": auc(test.is_nlos, scores),
                "false_alarm": np.mean(scores[~test.is_nlos] > 0),
                "recall": np.mean(scores[test.is_nlos] > 0),
                "bound": getattr(model, "false_alarm_bound_", np.nan),
            }
        )
    return pd.DataFrame(rows)


def _score_penalties(
    links: Links,
    names: tuple[str, ...],
    penalties: list[float],
    kernel_width: float,
    n_los: int,
    n_nlos: int,
    seed: int,
    number: int,
) -> pd.DataFrame:
    tables = []
    for penalty in penalties:
        estimators = {name: contestant(name, penalty, kernel_width) for name in names}
        scores = _score(links, estimators, n_los, n_nlos, seed, number)
        tables.append(scores.assign(penalty=penalty, n_nlos=n_nlos))
    return pd.concat(tables)


def _calibrate(
    links: Links, estimators: Contestants, n_los: int, n_nlos: int, seed: int, number: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, test = _split(links, n_los, n_nlos, seed, number)
    share, test_share = train.is_nlos.mean(), test.is_nlos.mean()
    weights = np.where(test.is_nlos, share / test_share, (1 - share) / (1 - test_share))
    weights /= weights.sum()
    skills, bins = [], []
    for method, estimator in estimators.items():
        model = NlosProbability(estimator).fit(train.features, train.is_nlos, train.link)
        for kind, source in (("raw", model.estimator_), ("calibrated", model)):
            if not hasattr(source, "predict_proba"):
                continue
            names = {"method": method, "probability": kind}
            chance = source.predict_proba(test.features)[:, 1]
            brier = brier_score_loss(test.is_nlos, chance, sample_weight=weights)
            skills.append({**names, "split": number, "skill": 1 - brier / (share * (1 - share))})
            weighted = pd.DataFrame(
                {
                    "share": weights,
                    "predicted": weights * chance,
                    "observed": weights * test.is_nlos,
                }
            )
            in_bins = weighted.groupby(np.digitize(chance, PROBABILITY_EDGES[1:-1])).sum()
            bins.append(in_bins.reset_index(names="bin").assign(**names))
    return pd.DataFrame(skills), pd.concat(bins)
