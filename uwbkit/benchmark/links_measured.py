"""Identification and mitigation on measured static links, split by link or by position."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from uwbkit.benchmark import learners
from uwbkit.benchmark.parameters import CHECKED
from uwbkit.benchmark.task import Entries, Method, Score, Task
from uwbkit.datasets.apartment import load_apartment
from uwbkit.datasets.factory import DIAGNOSTICS, load_factory
from uwbkit.features import cir_features
from uwbkit.mitigation import RangeErrorRegressor
from uwbkit.montecarlo import run_tasks
from uwbkit.recordings import Captures


@dataclasses.dataclass(frozen=True, eq=False)
class LinkTable:
    """Ranges with the features of their signals. `group` is what a fair split keeps together."""

    signal: np.ndarray
    range_m: np.ndarray
    error_m: np.ndarray
    is_nlos: np.ndarray
    group: np.ndarray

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
    # (entry, table, train, test) -> a score for each row, and any problem
    score_rows: ClassVar[Any]

    def play(self, entries: Entries) -> pd.DataFrame:
        return self.on_tables(link_tables(), entries)

    def on_tables(
        self, tables: dict[str, LinkTable], entries: Entries, *, by_row: bool = False
    ) -> pd.DataFrame:
        """The trials. `by_row` deals rows instead of groups, once, to show how that leaks."""
        cases, tasks = [], []
        for case, table in tables.items():
            for deal in range(1 if by_row else self.n_fold_seeds):
                for train, test in self.folds(table, deal, by_row=by_row):
                    cases += [case] * len(entries)
                    tasks += [
                        (self.score_rows, *named, table, train, test) for named in entries.items()
                    ]
        folds = run_tasks(_sums_by_group, tasks, label="folds")
        sums = pd.concat(fold.assign(case=case) for fold, case in zip(folds, cases, strict=True))
        by_trial = sums.groupby(["method", "case", "trial"], sort=False)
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


def _sums_by_group(
    score_rows: Callable[..., tuple[pd.DataFrame, str]],
    name: str,
    entry: Any,
    table: LinkTable,
    train: np.ndarray,
    test: np.ndarray,
) -> pd.DataFrame:
    rows, problem = score_rows(entry, table, train, test)
    groups = rows.assign(answers=1, trial=table.group[test]).dropna(subset="score").groupby("trial")
    return groups.sum().reset_index().assign(method=name, problem=problem)


def _identify(
    entry: Any, table: LinkTable, train: np.ndarray, test: np.ndarray
) -> tuple[pd.DataFrame, str]:
    """Each row's pseudo-value: their mean is the fold's AUC, and their spread is DeLong's."""
    training = table.signal[train], table.is_nlos[train], table.group[train]
    scores, _, problem = learners.answers(entry, training, table.signal[test])
    is_nlos = table.is_nlos[test]
    values = np.full(len(test), area := learners.auc(is_nlos, scores))
    if not np.isnan(area):  # more folds than LOS links leaves some without one, for every method
        class_share = np.where(is_nlos, is_nlos.mean(), 1 - is_nlos.mean())
        values += (learners.placements(is_nlos, scores) - area) / class_share
    return pd.DataFrame({"score": values, "failed": np.isnan(scores)}), problem


def _mitigate(
    entry: Any, table: LinkTable, train: np.ndarray, test: np.ndarray
) -> tuple[pd.DataFrame, str]:
    """The error left in each row, and what a `RangeErrorRegressor` says of itself."""
    features, error_m = table.features, table.error_m[test]
    training = features[train], table.error_m[train], table.group[train]
    predicted_m, model, problem = learners.answers(entry, training, features[test])
    failed = np.isnan(predicted_m)
    left_m = error_m - np.where(failed, table.range_m[test], predicted_m)
    rows = pd.DataFrame({"score": np.abs(left_m), "failed": failed})
    if type(model) is RangeErrorRegressor:
        interval = model.predict_interval(features[test])
        rows = rows.assign(
            expected_mae_m=model.held_out_mae_m_,
            coverage=(interval["low_m"] <= error_m) & (error_m <= interval["high_m"]),
            width_m=interval["high_m"] - interval["low_m"],
            flagged=interval["outside"],
            learned_share=model.learned_share_,
        )
    return rows, problem


@dataclass(frozen=True, config=CHECKED)
class NlosMeasured(MeasuredLinks):
    """Is a link blocked? CIR features in an apartment, and a chip's diagnostics in a factory."""

    form = "a scikit-learn classifier"
    score = learners.AUC
    accept = staticmethod(learners.accept_estimator)
    score_rows = staticmethod(_identify)

    def methods(self) -> dict[str, Method]:
        return learners.classifiers()


@dataclass(frozen=True, config=CHECKED)
class ErrorMeasured(MeasuredLinks):
    """By how many metres is a range too long? The same features, and the range's logarithm."""

    interval_coverage: Annotated[float, Field(ge=0.5, le=0.99)] = 0.9

    form = "a scikit-learn regressor"
    score = Score("Mean absolute error (m)", "A failure is scored as a range of zero.")
    score_rows = staticmethod(_mitigate)

    @staticmethod
    def accept(method: Any) -> Any:
        return learners.accept_estimator(method, ("predict",))

    def methods(self) -> dict[str, Method]:
        return learners.regressors(self.interval_coverage)
