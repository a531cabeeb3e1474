"""Classifiers trained on a few blocked links, and tested on many links that they have not seen."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.pipeline import make_pipeline

from uwbkit.benchmark import learners
from uwbkit.benchmark.links import TRAINING_SHARE, Links, Stream, simulated_captures
from uwbkit.benchmark.parameters import CHECKED, DISTINCT, LISTED, TrialCount
from uwbkit.benchmark.task import Entries, Method, Task, entries
from uwbkit.montecarlo import run_tasks

_SPLITS_PER_TASK = 5
Penalty = Annotated[float, Field(ge=1e-4, le=1e5)]
Penalties = Annotated[tuple[Penalty, ...], Field(min_length=1, max_length=20), LISTED, DISTINCT]


@dataclass(frozen=True, config=CHECKED)
class FewBlockedLinks(Task):
    """The MIBC paper's setting. Every method's penalty comes from the one list `penalties`."""

    n_links: Annotated[int, Field(ge=200, le=50_000)] = 2000
    n_los: Annotated[int, Field(ge=100, le=1000)] = 500
    n_nlos: Annotated[int, Field(ge=10, le=1000)] = 30
    rbf_width: Annotated[float, Field(ge=0.3, le=100)] = learners.KERNEL_WIDTH
    penalties: Penalties = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)

    def __post_init__(self) -> None:
        if max(self.n_los, self.n_nlos) > TRAINING_SHARE * self.n_links:
            raise ValueError(f"n_los and n_nlos must not exceed {TRAINING_SHARE:.0%} of n_links")


@dataclass(frozen=True, config=CHECKED)
class NlosSimulated(FewBlockedLinks):
    """Is a link blocked? Six features, 500 clear and 30 blocked links to learn from."""

    n_trials: TrialCount = 40
    n_tuning_trials: Annotated[int, Field(ge=1, le=1000)] = 20

    form = "a scikit-learn classifier"
    score = learners.AUC
    accept = staticmethod(learners.accept_estimator)

    def methods(self) -> dict[str, Method]:
        return learners.classifiers(kernel_width=self.rbf_width) | self.tuned(self.tuning())

    def tuning(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """These methods' scores at each penalty, on links simulated for this alone."""
        links = Links.of(simulated_captures(self.n_links, self.seed, Stream.TUNING_LINKS))
        names = [name for name in names or learners.classifiers() if name not in learners.UNTUNED]
        return pd.concat(
            score_splits(
                links,
                for_ranking(entries(learners.classifiers(penalty, self.rbf_width), names)),
                *self._draws,
                self.n_tuning_trials,
            ).assign(penalty=penalty)
            for penalty in self.penalties
        )

    def tuned(self, tuning: pd.DataFrame) -> dict[str, Method]:
        """Each method of a `tuning` table, with the penalty that served it best."""
        means = tuning.pivot_table("score", "method", "penalty", sort=False)
        return {
            str(name): learners.classifiers(float(penalty), self.rbf_width)[str(name)]
            for name, penalty in means.idxmax(axis=1).items()
        }

    def play(self, entries: Entries) -> pd.DataFrame:
        links = Links.of(simulated_captures(self.n_links, self.seed, Stream.LINKS))
        return score_splits(links, entries, *self._draws, self.n_trials).assign(case="simulated")

    @property
    def _draws(self) -> tuple[int, int, int]:
        return self.n_los, self.n_nlos, self.seed


def for_ranking(entries: Entries) -> Entries:
    """The same in pipelines, which take no groups. MIBC's bound would cost 20 more solves."""
    return {name: make_pipeline(entry) for name, entry in entries.items()}


def score_splits(
    links: Links, entries: Entries, n_los: int, n_nlos: int, seed: int, n_trials: int
) -> pd.DataFrame:
    """Trials on any links, with each method's false alarms, its recall, and MIBC's bound."""
    tasks = [
        (links, entries, n_los, n_nlos, seed, range(n_trials)[start : start + _SPLITS_PER_TASK])
        for start in range(0, n_trials, _SPLITS_PER_TASK)
    ]
    return pd.concat(run_tasks(_score, tasks, label="unseen links"), ignore_index=True)


def _score(
    links: Links, entries: Entries, n_los: int, n_nlos: int, seed: int, trials: range
) -> pd.DataFrame:
    rows = []
    for trial in trials:
        train, test = links.split(n_los, n_nlos, Stream.SPLITS.rng(seed, trial))
        for name, entry in entries.items():
            training = train.features, train.is_nlos, train.link
            scores, model, problem = learners.answers(entry, training, test.features)
            rows.append(
                {
                    "method": name,
                    "trial": trial,
                    "score": learners.auc(test.is_nlos, scores),
                    "answers": len(scores),
                    "failed": np.isnan(scores).sum(),
                    "problem": problem,
                    "false_alarm": np.mean(scores[~test.is_nlos] > 0),
                    "recall": np.mean(scores[test.is_nlos] > 0),
                    "bound": getattr(model, "false_alarm_bound_", np.nan),
                }
            )
    return pd.DataFrame(rows)
