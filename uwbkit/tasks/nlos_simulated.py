"""Classifiers trained on a few blocked links, and tested on many links that they have not seen."""

import dataclasses
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.pipeline import make_pipeline

from uwbkit.features import cir_features
from uwbkit.montecarlo import run_tasks
from uwbkit.recordings import Captures
from uwbkit.simulate.captures import MODELS, simulate_links
from uwbkit.tasks import learners
from uwbkit.tasks.loop import Batch, Methods, Trial
from uwbkit.tasks.parameters import CHECKED, DISTINCT, LISTED, TrialCount
from uwbkit.tasks.task import Task, score_methods

TRAINING_SHARE = 0.6  # of the links, where the others are kept unseen
_LINKS_PER_BATCH = 250
_TEST_ROWS = 800  # of each class: more would cost time and barely steady a split's score
_SPLITS_PER_BATCH = 5
Penalty = Annotated[float, Field(ge=1e-4, le=1e5)]
Penalties = Annotated[tuple[Penalty, ...], Field(min_length=1, max_length=20), LISTED, DISTINCT]


class Stream(IntEnum):
    """Each use of the seed draws its own random numbers."""

    LINKS, TUNING_LINKS, FOLDS, SPLITS, COST = range(5)

    def rng(self, seed: int, trial: int) -> np.random.Generator:
        """This stream's generator for one trial."""
        return np.random.default_rng([seed, self, trial])


def simulated_captures(
    n_links: int, seed: int, stream: Stream, models: Sequence[str] = MODELS
) -> Captures:
    """So many links of each class, simulated in batches."""
    tasks = [
        (min(_LINKS_PER_BATCH, n_links - start), [seed, int(stream), batch], models)
        for batch, start in enumerate(range(0, n_links, _LINKS_PER_BATCH))
    ]
    return Captures.join(run_tasks(simulate_links, tasks, label="links"))


@dataclasses.dataclass(frozen=True, eq=False)
class Links:
    """Features (n, n_features), labels (n,), and the link that each row came from (n,)."""

    features: np.ndarray
    is_nlos: np.ndarray
    link: np.ndarray

    @classmethod
    def of(cls, captures: Captures, features: pd.DataFrame | None = None) -> "Links":
        """Labelled captures, with a row of `features` for each: by default, `cir_features`.

        Without groups, each capture is a link of its own.
        """
        if captures.is_nlos is None:
            raise ValueError("these captures have no labels")
        features = cir_features(captures) if features is None else features
        values = features.to_numpy(float)
        if faulty := features.columns[~np.isfinite(values).all(axis=0)].tolist():
            raise ValueError(f"the feature {faulty[0]!r} is missing or infinite in some rows")
        link = np.arange(len(captures)) if captures.group is None else captures.group
        return cls(values, captures.is_nlos, link)

    def __getitem__(self, rows: np.ndarray) -> "Links":
        return Links(self.features[rows], self.is_nlos[rows], self.link[rows])

    def columns(self, chosen: tuple[int, ...]) -> "Links":
        """The same rows with only some of the features."""
        return Links(self.features[:, chosen], self.is_nlos, self.link)

    def sample(self, n_los: int, n_nlos: int, rng: np.random.Generator) -> "Links":
        """At most so many rows of each class. From one seed, a larger sample holds a smaller."""
        los, nlos = (rng.permutation(np.flatnonzero(self.is_nlos == side)) for side in (0, 1))
        return self[np.concatenate([los[:n_los], nlos[:n_nlos]])]

    def folds(self, n_folds: int, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold. The links of each class are dealt out in turn, like cards."""
        return self._places(rng)[0] % n_folds

    def split(self, n_los: int, n_nlos: int, rng: np.random.Generator) -> tuple["Links", "Links"]:
        """Training rows from 60% of the links of each class, and test rows from the others."""
        place, n_links = self._places(rng)
        trains = place < np.round(TRAINING_SHARE * n_links)
        test = self[~trains].sample(_TEST_ROWS, _TEST_ROWS, rng)
        return self[trains].sample(n_los, n_nlos, rng), test

    def _places(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For each row: its link's place among its class's shuffled links, and their number."""
        place, n_links = np.empty((2, len(self.link)), dtype=int)
        for rows in (~self.is_nlos, self.is_nlos):
            names, codes = np.unique(self.link[rows], return_inverse=True)
            place[rows], n_links[rows] = rng.permutation(len(names))[codes], len(names)
        return place, n_links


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
    ask = staticmethod(learners.classify)

    def methods(self) -> dict[str, Any]:
        methods = learners.classifiers(kernel_width=self.rbf_width)
        splits = self._splits(Stream.TUNING_LINKS, self.n_tuning_trials)
        return with_best_penalties(methods, score_penalties(methods, splits, self.penalties))

    def batches(self) -> list[Batch]:
        return self._splits(Stream.LINKS, self.n_trials)

    @staticmethod
    def grade(answer: pd.DataFrame | None, truth: np.ndarray) -> dict[str, Any]:
        """The AUC, the rates of false alarms and of detections, and any promised bound."""
        scores, problem = learners.given(answer, len(truth))
        return {
            "score": learners.auc(truth, scores),
            "answers": len(scores),
            "failed": np.isnan(scores).sum(),
            "problem": problem,
            "false_alarm": np.mean(scores[~truth] > 0),
            "recall": np.mean(scores[truth] > 0),
            "bound": np.nan if answer is None else answer["bound"].iloc[0],
        }

    def _splits(self, stream: Stream, n_trials: int) -> list[Batch]:
        links = Links.of(simulated_captures(self.n_links, self.seed, stream))
        return unseen_splits(links, self.n_los, self.n_nlos, n_trials, self.seed)


def unseen_splits(links: Links, n_los: int, n_nlos: int, n_trials: int, seed: int) -> list[Batch]:
    """Trials of `NlosSimulated` on any links: a few rows to train on, and unseen links to test."""
    draw = partial(_draw_splits, links, n_los, n_nlos, seed)
    starts = range(0, n_trials, _SPLITS_PER_BATCH)
    return [partial(draw, range(n_trials)[n : n + _SPLITS_PER_BATCH]) for n in starts]


def score_penalties(
    methods: Methods, splits: Sequence[Batch], penalties: Sequence[float]
) -> pd.DataFrame:
    """The trials of each method that has a penalty, at each of the `penalties`."""
    tunable = {name: method for name, method in methods.items() if learners.has_penalty(method)}
    tables = []
    for penalty in penalties:
        variants = {name: learners.with_penalty(each, penalty) for name, each in tunable.items()}
        trials = score_methods(NlosSimulated(), for_ranking(variants), splits, "tuning")
        tables.append(trials.assign(penalty=penalty))
    return pd.concat(tables, ignore_index=True)


def with_best_penalties(methods: Methods, trials: pd.DataFrame) -> dict[str, Any]:
    """The methods, each with the penalty that served it best in a table of `score_penalties`."""
    best = trials.pivot_table("score", "method", "penalty").idxmax(axis=1)
    return {
        name: learners.with_penalty(method, float(best[name])) if name in best else method
        for name, method in methods.items()
    }


def for_ranking(methods: Methods) -> Methods:
    """The same in pipelines, which take no groups. MIBC's bound would cost 20 more solves."""
    return {name: make_pipeline(method) for name, method in methods.items()}


def _draw_splits(
    links: Links, n_los: int, n_nlos: int, seed: int, numbers: range
) -> Iterator[Trial]:
    for number in numbers:
        train, test = links.split(n_los, n_nlos, Stream.SPLITS.rng(seed, number))
        inputs = (train.features, train.is_nlos, train.link), test.features
        yield Trial(inputs, test.is_nlos, {"case": "simulated", "trial": number})
