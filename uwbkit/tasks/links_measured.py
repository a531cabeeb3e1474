"""Identification and mitigation on measured static links, split by link or by position."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from uwbkit.datasets.apartment import load_apartment
from uwbkit.datasets.factory import DIAGNOSTICS, load_factory
from uwbkit.features import cir_features
from uwbkit.recordings import Captures
from uwbkit.tasks import learners
from uwbkit.tasks.loop import Batch, Trial
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.task import Score, Task


@dataclasses.dataclass(frozen=True, eq=False)
class LinkTable:
    """Ranges with the features of their signals. `group` is what a fair split keeps together."""

    signal: np.ndarray
    range_m: np.ndarray
    error_m: np.ndarray
    is_nlos: np.ndarray
    group: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "LinkTable":
        return LinkTable(*(values[rows] for values in vars(self).values()))

    @classmethod
    def of_factory(cls, rows: pd.DataFrame) -> "LinkTable":
        """Rows of `load_factory`, grouped by the tag's position."""
        range_m = rows["range_m"].to_numpy()
        return cls(
            rows[list(DIAGNOSTICS)].to_numpy(),
            range_m,
            range_m - rows["true_range_m"].to_numpy(),
            rows["is_nlos"].to_numpy(),
            rows["position"].to_numpy(),
        )

    @classmethod
    def of_apartment(cls, captures: Captures) -> "LinkTable":
        """The captures that came with a range, grouped by link."""
        assert captures.range_m is not None
        ranged = captures[np.isfinite(captures.range_m)]
        assert ranged.range_m is not None and ranged.true_range_m is not None
        assert ranged.is_nlos is not None and ranged.group is not None
        signal, error_m = cir_features(ranged).to_numpy(), ranged.range_m - ranged.true_range_m
        return cls(signal, ranged.range_m, error_m, ranged.is_nlos, ranged.group)

    @property
    def features(self) -> np.ndarray:
        """What mitigation sees: the signal and, as in Yin's table 2, the measured range."""
        return np.column_stack([self.signal, np.log(self.range_m)])


def link_tables() -> dict[str, LinkTable]:
    """Both sets, by name."""
    return {
        "apartment": LinkTable.of_apartment(load_apartment()),
        "factory": LinkTable.of_factory(load_factory()),
    }


def training_sample(rows: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """At most `n_rows` of the rows. More would add near copies and time, but no new link."""
    return np.sort(rng.permutation(rows)[:n_rows])


@dataclass(frozen=True, config=CHECKED)
class MeasuredLinks(Task):
    """The groups are dealt into folds several times. A trial is a group, over all the deals."""

    n_fold_seeds: Annotated[int, Field(ge=1, le=100)] = 5
    n_link_folds: Annotated[int, Field(ge=2, le=14)] = 5
    n_training_rows: Annotated[int, Field(ge=200, le=20_000)] = 2000

    datasets = ("apartment", "factory")
    one_by_one = True

    def batches(self) -> list[Batch]:
        return self.folds_of(link_tables())

    def folds_of(self, tables: dict[str, LinkTable], *, by_row: bool = False) -> list[Batch]:
        """A batch for each fold. `by_row` deals rows, not groups, once, to show how that leaks."""
        return [
            partial(list, [Trial(self.inputs(table[train], table[test]), table[test], {"case": n})])
            for n, table in tables.items()
            for deal in range(1 if by_row else self.n_fold_seeds)
            for train, test in self.folds(table, deal, by_row=by_row)
        ]

    @staticmethod
    def inputs(train: LinkTable, test: LinkTable) -> tuple[Any, ...]:
        """What a learner is given: features, targets and groups, and then the test features."""
        raise NotImplementedError

    def collect(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each group's mean over its rows and over the deals, from the folds' sums."""
        by_trial = rows.groupby(["method", "case", "trial"], sort=False)
        totals = by_trial.sum(numeric_only=True, min_count=1)
        counts = totals[["answers", "failed"]]
        means = totals.drop(columns=counts.columns).div(counts["answers"], axis=0)
        return means.join(counts).assign(problem=by_trial["problem"].max()).reset_index()

    def folds(
        self, table: LinkTable, deal: int, *, by_row: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The training and the test rows of each fold."""
        rng = np.random.default_rng([self.seed, deal])
        kind = GroupKFold if by_row else StratifiedGroupKFold
        splitter = kind(self.n_link_folds, shuffle=True, random_state=int(rng.integers(2**32)))
        groups = np.arange(len(table.group)) if by_row else table.group
        for train, test in splitter.split(table.signal, table.is_nlos, groups):
            yield training_sample(train, self.n_training_rows, rng), test


def _sums_by_group(rows: pd.DataFrame, test: LinkTable, problem: str) -> list[Any]:
    groups = rows.assign(answers=1, trial=test.group).dropna(subset="score").groupby("trial")
    return groups.sum().reset_index().assign(problem=problem).to_dict("records")


@dataclass(frozen=True, config=CHECKED)
class NlosMeasured(MeasuredLinks):
    """Is a link blocked? CIR features in an apartment, and a chip's diagnostics in a factory."""

    form = "a scikit-learn classifier"
    score = learners.AUC
    accept = staticmethod(learners.accept_estimator)
    ask = staticmethod(learners.classify)

    @staticmethod
    def inputs(train: LinkTable, test: LinkTable) -> tuple[Any, ...]:
        return (train.signal, train.is_nlos, train.group), test.signal

    @staticmethod
    def grade(answer: pd.DataFrame | None, truth: LinkTable) -> list[Any]:
        """Each row's pseudo-value: their mean is the fold's AUC, and their spread is DeLong's."""
        is_nlos = truth.is_nlos
        scores, problem = learners.given(answer, len(is_nlos))
        values = np.full(len(is_nlos), area := learners.auc(is_nlos, scores))
        # More folds than LOS links leaves some without one, for every method.
        if not np.isnan(area):
            class_share = np.where(is_nlos, is_nlos.mean(), 1 - is_nlos.mean())
            values += (learners.placements(is_nlos, scores) - area) / class_share
        rows = pd.DataFrame({"score": values, "failed": np.isnan(scores)})
        return _sums_by_group(rows, truth, problem)

    def methods(self) -> dict[str, Any]:
        return learners.classifiers()


@dataclass(frozen=True, config=CHECKED)
class ErrorMeasured(MeasuredLinks):
    """By how many metres is a range too long? The same features, and the range's logarithm."""

    interval_coverage: Annotated[float, Field(ge=0.5, le=0.99)] = 0.9

    form = "a scikit-learn regressor"
    score = Score("Mean absolute error (m)", "A failure is scored as a range of zero.")
    ask = staticmethod(learners.regress)

    @staticmethod
    def inputs(train: LinkTable, test: LinkTable) -> tuple[Any, ...]:
        return (train.features, train.error_m, train.group), test.features

    @staticmethod
    def grade(answer: pd.DataFrame | None, truth: LinkTable) -> list[Any]:
        """The error left in each row, and how well a `RangeErrorRegressor` knew its accuracy."""
        predicted_m, problem = learners.given(answer, len(truth.error_m))
        failed = np.isnan(predicted_m)
        left_m = truth.error_m - np.where(failed, truth.range_m, predicted_m)
        rows = pd.DataFrame({"score": np.abs(left_m), "failed": failed})
        if answer is not None and "low_m" in answer:
            rows = rows.assign(
                expected_mae_m=answer["expected_mae_m"],
                coverage=(answer["low_m"] <= truth.error_m) & (truth.error_m <= answer["high_m"]),
                width_m=answer["high_m"] - answer["low_m"],
                flagged=answer["outside"],
                learned_share=answer["learned_share"],
            )
        return _sums_by_group(rows, truth, problem)

    @staticmethod
    def accept(method: Any) -> Any:
        return learners.accept_estimator(method, ("predict",))

    def methods(self) -> dict[str, Any]:
        return learners.regressors(self.interval_coverage)
