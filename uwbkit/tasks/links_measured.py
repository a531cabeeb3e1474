"""Identification and mitigation on measured links, split by link, position or room."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from uwbkit.features import cir_features, cir_windows
from uwbkit.io.link_columns import ABOUT_A_LINK
from uwbkit.io.tables import name_key
from uwbkit.recordings import Captures, as_labels
from uwbkit.tasks import learners
from uwbkit.tasks.loop import Batch, Methods, Trial
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.sources import (
    SIMULATED,
    Data,
    MeasuredTask,
    Source,
    check_apart,
    described,
    factory_features,
    group_labels,
)
from uwbkit.tasks.task import Score

_COPY_CORRELATION = 0.9999  # no measured feature follows the target so closely
_MOST_NAMES_SHOWN = 20


@dataclasses.dataclass(frozen=True, eq=False)
class LinkTable:
    """Ranges with the features of their signals. `group` is what a fair split keeps together.

    If `is_raw`, `signal` holds the windows of `cir_windows` in place of features.
    """

    signal: np.ndarray
    range_m: np.ndarray
    error_m: np.ndarray
    is_nlos: np.ndarray
    group: np.ndarray
    is_raw: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_nlos", as_labels(self.is_nlos))

    def __getitem__(self, rows: np.ndarray) -> "LinkTable":
        arrays = self.signal, self.range_m, self.error_m, self.is_nlos, self.group
        signal, range_m, error_m, is_nlos, group = (values[rows] for values in arrays)
        return LinkTable(signal, range_m, error_m, is_nlos, group, self.is_raw)

    @classmethod
    def of(cls, rows: pd.DataFrame, *, is_raw: bool = False) -> "LinkTable":
        """A table of features. Absent ranges become NaN, and absent labels LOS."""
        about = rows.reindex(columns=ABOUT_A_LINK)
        return cls(
            np.ascontiguousarray(_signal(rows), float),
            about["range_m"].to_numpy(float),
            (about["range_m"] - about["true_range_m"]).to_numpy(float),
            about["nlos"].to_numpy(float) == 1,
            group_labels(about["group"]),
            is_raw,
        )

    @classmethod
    def of_factory(cls, rows: pd.DataFrame) -> "LinkTable":
        """Rows of `load_factory`, grouped by the tag's position."""
        return cls.of(factory_features(rows))

    @classmethod
    def of_captures(cls, captures: Captures, *, is_raw: bool = False) -> "LinkTable":
        """The six features of each capture, or its window. Captures need their groups."""
        return cls.of(_as_table(captures, is_raw), is_raw=is_raw)

    @property
    def features(self) -> np.ndarray:
        """What mitigation sees: a window, or features and (as in Yin's table 2) the range."""
        return self.signal if self.is_raw else np.column_stack([self.signal, np.log(self.range_m)])


def with_a_range(captures: Captures) -> Captures:
    """The captures that came with a range, as every second one of the apartment's did."""
    assert captures.range_m is not None
    return captures[np.isfinite(captures.range_m)]


def _signal(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns=list(ABOUT_A_LINK), errors="ignore")


def _as_table(captures: Captures, is_raw: bool) -> pd.DataFrame:
    signal = pd.DataFrame(cir_windows(captures)) if is_raw else cir_features(captures)
    return pd.concat([described(captures), signal], axis=1)


def training_sample(rows: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """At most `n_rows` of the rows. More would add near copies and time, but no new link."""
    return np.sort(rng.permutation(rows)[:n_rows])


@dataclass(frozen=True, config=CHECKED)
class MeasuredLinks(MeasuredTask):
    """The groups are dealt into folds several times. A trial is a group, over all the deals."""

    n_fold_seeds: Annotated[int, Field(ge=1, le=100)] = 5
    n_link_folds: Annotated[int, Field(ge=2, le=100)] = 5
    n_training_rows: Annotated[int, Field(ge=200, le=200_000)] = 2000

    datasets = ("apartment", "factory")
    other_sets = (SIMULATED,)
    options = ("inputs", "columns", "lead_taps")
    one_by_one = True
    targets: ClassVar[tuple[str, ...]]  # the columns that the truth comes from
    inputs: ClassVar[Any]  # static: (LinkTable) -> what a learner sees of each row
    target: ClassVar[Any]  # static: (LinkTable) -> what it must predict of each row
    cir_methods: ClassVar[Any]  # static: () -> the built-in learners of raw CIRs

    def contests(self, data: Data) -> list[tuple[Methods, Sequence[Batch]]]:
        """A learner of raw CIRs also faces the learners of the six features, on the same folds."""
        raw = [(self.cir_methods(), self.batches_from(data))] if data.inputs == "cir" else []
        return [*raw, *super().contests(dataclasses.replace(data, inputs="features"))]

    def batches_from(self, data: Data) -> list[Batch]:
        table_of, first = partial(LinkTable.of, is_raw=data.inputs == "cir"), data.data[0]
        rows = {source: _rows_of(source, data) for source in (*data.data, *data.test)}
        if data.test:
            rows = {s: _with_features_of(s, each, first, rows[first]) for s, each in rows.items()}
        rows = {source: self._whole_rows(source, each, data) for source, each in rows.items()}
        scored = {source: table_of(rows[source]) for source in data.test or data.data}
        for source, table in scored.items():
            source.check_groups(table.group)
            self._check_classes(source, table)
        cases = {source.name: table for source, table in scored.items()}
        if not data.test:
            for source, table in scored.items():
                self._note_sample(source, len(table.group) * (1 - 1 / self.n_link_folds))
            return self.folds_of(cases)

        train = table_of(pd.concat(rows[source] for source in data.data))
        self._check_classes(first, train)
        self._note_sample(first, len(train.group))
        for source, test in scored.items():
            check_apart(source, (train.signal, train.group), (test.signal, test.group))
        return self.transfers_of(train, cases)

    def _whole_rows(self, source: Source, rows: pd.DataFrame, data: Data) -> pd.DataFrame:
        """A source's checked rows, without those that lack a needed value."""
        source.require(rows, ["group", *self.targets])
        is_filled = _signal(rows).abs() < np.inf
        if is_filled.columns.empty:
            raise source.refusal("it has no feature: add a numeric column that holds values")
        # Leaving out the rows would lose most of the data for the sake of one column.
        for name in is_filled.columns[is_filled.mean() < 0.5]:
            raise source.refusal(f"the column {name!r} is empty in most rows: fill or remove it")
        for name in ("group", *self.targets):
            is_range = name.endswith("_m")
            is_filled[name] = rows[name].between(1e-9, 1e9) if is_range else rows[name].notna()
        whole, worst = rows[is_filled.all(axis=1)], is_filled.sum().idxmin()
        cause = f"an empty cell or an impossible value, most often in {worst!r}"
        if whole.empty:
            raise source.refusal(f"every row has {cause}")
        if n_lost := len(rows) - len(whole):
            source.note(f"{n_lost:,} of {len(rows):,} rows were left out, for {cause}")
        if "range_m" in self.targets:
            source.check_units(whole)
        if isinstance(source.links(data), pd.DataFrame) and not source.public_set:
            self._check_features(source, whole)
        return whole

    def _check_features(self, source: Source, rows: pd.DataFrame) -> None:
        """Every other numeric column is a feature, so one of them may give the answer away.

        The range error does so for the label too, and needs a survey just as the label does.
        """
        signal, table = _signal(rows), LinkTable.of(rows)
        for what, values in (("answer", self.target(table)), ("range error", table.error_m)):
            # A constant or an absent column has no correlation.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                closeness = signal.corrwith(pd.Series(values, rows.index, float)).abs()
            for name in closeness.index[(closeness > _COPY_CORRELATION) & (len(rows) > 2)]:
                raise source.refusal(f"the column {name!r} is a copy of the {what}: remove it")
        more = ", ..." if signal.shape[1] > _MOST_NAMES_SHOWN else ""
        source.note(f"the features are {', '.join(signal.columns[:_MOST_NAMES_SHOWN])}{more}")

    def _check_classes(self, source: Source, table: LinkTable) -> None:
        if "nlos" in self.targets and (n_groups := _groups_by_class(table)).min() < 2:
            problem = "too few groups of one class" if n_groups.min() else "only one class"
            raise source.refusal(
                f"it has {problem}: LOS in {n_groups[0]} groups, and NLOS in {n_groups[1]}. "
                "Give two or more of each, in one table"
            )

    def _note_sample(self, source: Source, n_rows: float) -> None:
        if n_rows > self.n_training_rows and not source.public_set:
            source.note(f"each fit got {self.n_training_rows:,} random rows (n_training_rows)")

    def transfers_of(self, train: LinkTable, tests: dict[str, LinkTable]) -> list[Batch]:
        """Learn from one table and test on others. Each deal draws other training rows."""
        every_row = np.arange(len(train.group))
        n_deals = self.n_fold_seeds if len(every_row) > self.n_training_rows else 1
        rngs = (np.random.default_rng([self.seed, deal]) for deal in range(n_deals))
        samples = [train[training_sample(every_row, self.n_training_rows, rng)] for rng in rngs]
        return [self._batch(name, seen, test) for name, test in tests.items() for seen in samples]

    def _batch(self, case: str, train: LinkTable, test: LinkTable) -> Batch:
        """A learner gets features, targets and groups, and then the features of the test."""
        training = self.inputs(train), self.target(train), train.group
        return partial(list, [Trial((training, self.inputs(test)), test, {"case": case})])

    def folds_of(self, tables: dict[str, LinkTable], *, by_row: bool = False) -> list[Batch]:
        """A batch for each fold. `by_row` deals rows, not groups, once, to show how that leaks."""
        return [
            self._batch(name, table[train], table[test])
            for name, table in tables.items()
            for deal in range(1 if by_row else self.n_fold_seeds)
            for train, test in self.folds(table, deal, by_row=by_row)
        ]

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
        groups = np.arange(len(table.group)) if by_row else table.group
        # An AUC needs both classes in each fold.
        most = _groups_by_class(table).min() if "nlos" in self.targets else len(pd.unique(groups))
        n_folds = min(self.n_link_folds, int(most))
        splitter = kind(n_folds, shuffle=True, random_state=int(rng.integers(2**32)))
        # The labels only balance the folds, which needs rows of each class for every fold.
        strata = table.is_nlos * (np.bincount(table.is_nlos, minlength=2).min() >= n_folds)
        for train, test in splitter.split(table.signal, strata, groups):
            if len(test):
                yield training_sample(train, self.n_training_rows, rng), test


def _rows_of(source: Source, data: Data) -> pd.DataFrame:
    """A source as a table of features, or of the windows of its CIRs."""
    links, is_raw = source.links(data), data.inputs == "cir"
    if isinstance(links, Captures):
        if is_raw:
            source.note('your methods and those named "CIR" got raw CIRs, the others six features')
        return _as_table(with_a_range(links) if source.public_set else links, is_raw)
    if is_raw:
        raise source.refusal(
            "it has features and no CIRs: name the taps' columns CIR0, CIR1, ..., or leave out "
            "`inputs`"
        )
    return links


def _groups_by_class(table: LinkTable) -> np.ndarray:
    """The number of groups that have LOS rows, and of those that have NLOS rows."""
    return np.array([len(pd.unique(table.group[table.is_nlos == k])) for k in (False, True)])


def _with_features_of(
    source: Source, rows: pd.DataFrame, first: Source, wanted: pd.DataFrame
) -> pd.DataFrame:
    """A source's rows, with the features of the first source, in their order and spelling."""
    spelling = {name_key(str(name)): name for name in _signal(wanted)}
    rows = rows.rename(columns=lambda c: c if c in wanted else spelling.get(name_key(str(c)), c))
    for name in (name for name in _signal(wanted) if name not in rows):
        raise source.refusal(
            f"it lacks the feature {name!r}, which {first.name} has: give both the same features"
        )
    return rows[[*(name for name in ABOUT_A_LINK if name in rows), *_signal(wanted)]]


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
    targets = ("nlos",)
    inputs = attrgetter("signal")
    target = attrgetter("is_nlos")
    cir_methods = staticmethod(learners.cir_classifiers)

    @staticmethod
    def grade(answer: pd.DataFrame | None, truth: LinkTable) -> list[Any]:
        """Each row's pseudo-value: their mean is the fold's AUC, and their spread is DeLong's."""
        is_nlos = truth.is_nlos
        scores, problem = learners.given(answer, len(is_nlos))
        values = np.full(len(is_nlos), area := learners.auc(is_nlos, scores))
        # A fold may still lack a class. It then counts for no method.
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
    accept = staticmethod(partial(learners.accept_estimator, ways_to_ask=("predict",)))
    ask = staticmethod(learners.regress)
    targets = ("range_m", "true_range_m")
    inputs = attrgetter("features")
    target = attrgetter("error_m")
    cir_methods = staticmethod(learners.cir_regressors)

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

    def methods(self) -> dict[str, Any]:
        return learners.regressors(self.interval_coverage)
