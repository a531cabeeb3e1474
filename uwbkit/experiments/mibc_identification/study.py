"""Our additions, on the splits of ``nlos-simulated``: few rows to train on, and unseen links."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import brier_score_loss

from uwbkit.benchmark.links import Links, Stream
from uwbkit.experiments.mibc_identification import Settings
from uwbkit.identification import NlosProbability
from uwbkit.montecarlo import run_tasks
from uwbkit.tasks.learners import UNTUNED, classifiers
from uwbkit.tasks.nlos_simulated import NlosSimulated, for_ranking, score_splits
from uwbkit.tasks.task import Entries, entries

Lineup = dict[int, Entries]
"""For each number of NLOS rows, the methods compared there, each at its best penalty."""

AT_EVERY_RATIO = ("MIBC", "LS-SVM", "weighted LS-SVM")
PROBABILITY_EDGES = (0, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 1)
SPLITS_PER_TUNING_SPLIT = 2  # a penalty need only be roughly right
SPLITS_PER_CALIBRATION_SPLIT = 4  # each calibration refits a learner six times


def tuning_study(settings: Settings) -> tuple[pd.DataFrame, Lineup]:
    """The task's own tuning at four class ratios, from balanced to rare, and what it chooses."""
    counts = np.geomspace(settings.n_los, settings.n_nlos, 4).round().astype(int).tolist()
    shared = {
        n: getattr(settings, n) for n in ("seed", "n_links", "n_los", "rbf_width", "penalties")
    }
    tables, lineup = [], Lineup()
    for n_nlos in dict.fromkeys(counts):
        n_splits = settings.repeats(settings.n_splits // SPLITS_PER_TUNING_SPLIT, n_nlos)
        task = NlosSimulated(**shared, n_nlos=n_nlos, n_tuning_trials=min(n_splits, 1000))
        tuning = task.tuning(None if n_nlos in (counts[0], counts[-1]) else AT_EVERY_RATIO)
        tables.append(tuning.rename(columns={"score": "auc"}).assign(n_nlos=n_nlos))
        lineup[n_nlos] = entries(task.tuned(tuning))
    lineup[settings.n_nlos] = {**lineup[settings.n_nlos], **entries(classifiers(), UNTUNED)}
    return pd.concat(tables), lineup


def on_unseen(links: Links, methods: Entries, settings: Settings, *size: int) -> pd.DataFrame:
    """Each split's AUC, false alarms, recall and bound. `size` is the LOS and NLOS rows."""
    n_los, n_nlos = size or (settings.n_los, settings.n_nlos)
    trials = score_splits(links, methods, n_los, n_nlos, settings.seed, settings.n_splits)
    return trials.rename(columns={"score": "auc"}).assign(n_los=n_los, n_nlos=n_nlos)


def size_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """The paper's training sizes, all scored on the same unseen rows."""
    mibc = for_ranking({"MIBC": lineup[settings.n_nlos]["MIBC"]})
    return pd.concat(on_unseen(links, mibc, settings, *size[:2]) for size in settings.sizes)


def threshold_study(links: Links, lineup: Lineup, settings: Settings) -> pd.DataFrame:
    """MIBC with its threshold set for a chosen false-alarm rate, by either rule."""
    mibc, tables = lineup[settings.n_nlos]["MIBC"], []
    for asked in (0.01, 0.05, 0.2):
        rules = {
            r: clone(mibc).set_params(false_alarm=asked, false_alarm_rule=r)
            for r in ("bound", "quantile")
        }
        tables.append(on_unseen(links, rules, settings).assign(asked=asked))
    return pd.concat(tables).rename(columns={"method": "rule"})


def calibration_study(
    links: Links, lineup: Lineup, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each split's Brier skill, and the reliability table of all splits together.

    Test rows are weighted so that NLOS is as rare among them as it was in training. A skill of 0
    is no better than always answering that share, and 1 is perfect.
    """
    estimators = {name: lineup[settings.n_nlos][name] for name in (*UNTUNED, "linear MIBC")}
    tasks = [
        (links, estimators, settings.n_los, settings.n_nlos, settings.seed, number)
        for number in range(max(2, settings.n_splits // SPLITS_PER_CALIBRATION_SPLIT))
    ]
    skills, bins = zip(*run_tasks(_calibrate, tasks, label="calibration"), strict=True)
    sums = pd.concat(bins).groupby(["method", "probability", "bin"]).sum()
    reliability = sums[["predicted", "observed"]].div(sums["share"], axis=0)
    return pd.concat(skills), reliability.assign(share=sums["share"] / len(tasks)).reset_index()


def _calibrate(
    links: Links, estimators: Entries, n_los: int, n_nlos: int, seed: int, number: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, test = links.split(n_los, n_nlos, Stream.SPLITS.rng(seed, number))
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
