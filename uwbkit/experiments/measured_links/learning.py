"""Identification and mitigation on both measured sets, split by group and, wrongly, by row."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from uwbkit.datasets.factory import DIAGNOSTICS
from uwbkit.experiments.measured_links.settings import Settings
from uwbkit.features import cir_features
from uwbkit.identification import MIBC, balanced_boosting, balanced_logistic
from uwbkit.io.captures import Captures
from uwbkit.mitigation import NoGainWarning, RangeErrorRegressor, paper_svr
from uwbkit.montecarlo import run_tasks

IDENTIFIERS = {"mibc": MIBC, "logistic": balanced_logistic, "boosting": balanced_boosting}
BASELINES = ("raw", "constant", "svr", "boosting")


@dataclass(frozen=True, eq=False)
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
        return cls(
            rows[list(DIAGNOSTICS)].to_numpy(),
            rows["range_m"].to_numpy(),
            (rows["range_m"] - rows["true_range_m"]).to_numpy(),
            rows["is_nlos"].to_numpy(),
            rows["position"].to_numpy(),
        )

    @property
    def features(self) -> np.ndarray:
        """What mitigation sees: the signal and, as in Yin's table 2, the measured range."""
        return np.column_stack([self.signal, np.log(self.range_m)])


def link_tables(apartment: Captures, factory: pd.DataFrame) -> dict[str, LinkTable]:
    """Both sets in one form. Of the apartment, the captures that came with a range are kept."""
    assert apartment.range_m is not None
    ranged = apartment[np.isfinite(apartment.range_m)]
    assert ranged.range_m is not None and ranged.true_range_m is not None
    assert ranged.is_nlos is not None and ranged.group is not None
    signal, error_m = cir_features(ranged).to_numpy(), ranged.range_m - ranged.true_range_m
    return {
        "apartment": LinkTable(signal, ranged.range_m, error_m, ranged.is_nlos, ranged.group),
        "factory": LinkTable.of_factory(factory),
    }


def overview(tables: dict[str, LinkTable]) -> pd.DataFrame:
    """The size of each set, and its errors by class."""
    rows = [
        {
            "dataset": name,
            "ranges": len(table.group),
            "groups": len(np.unique(table.group)),
            "nlos_share": table.is_nlos.mean(),
            "mean_los_error_m": table.error_m[~table.is_nlos].mean(),
            "mean_nlos_error_m": table.error_m[table.is_nlos].mean(),
        }
        for name, table in tables.items()
    ]
    return pd.DataFrame(rows)


def identification_scores(tables: dict[str, LinkTable], settings: Settings) -> pd.DataFrame:
    """The area under the ROC curve, for each set, split, fold seed and method."""
    return _scores(_identify, tables, settings, "identification")


def mitigation_scores(
    tables: dict[str, LinkTable], settings: Settings, baselines: tuple[str, ...] = BASELINES
) -> pd.DataFrame:
    """The mean absolute error left, for each set, split, fold seed and method.

    `RangeErrorRegressor` also has its intervals' coverage and mean width, the share of rows that
    it flagged, and the error that its own validation expected.
    """
    return _scores(_mitigate, tables, settings, "mitigation", baselines, settings.interval_coverage)


def summarise(scores: pd.DataFrame, measure: str) -> pd.DataFrame:
    """The mean of a measure over the fold seeds, with its lowest and highest."""
    by_cell = scores.groupby(["dataset", "split", "method"], sort=False)[measure]
    return by_cell.agg(**{measure: "mean"}, lowest="min", highest="max").reset_index()


def side_by_side(summary: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A summary with one column for each split."""
    by_split = summary.pivot_table(measure, ["dataset", "method"], "split", sort=False)
    return by_split.add_suffix(" split").rename_axis(columns=None).reset_index()


def training_sample(rows: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """At most `n_rows` of the rows. More would add near copies and time, but no new link."""
    return np.sort(rng.permutation(rows)[:n_rows])


def fit_regressor(table: LinkTable, train: np.ndarray, coverage: float) -> RangeErrorRegressor:
    """Fit on these rows. A fall back to the constant is a result here, and needs no warning."""
    with warnings.catch_warnings(action="ignore", category=NoGainWarning):
        model = RangeErrorRegressor(coverage)
        return model.fit(table.features[train], table.error_m[train], table.group[train])


def _scores(
    score_fold: Callable[..., pd.DataFrame],
    tables: dict[str, LinkTable],
    settings: Settings,
    label: str,
    *options: object,
) -> pd.DataFrame:
    # The leak is so large that one deal of the rows shows it.
    deals = [("row", 0), *(("group", deal) for deal in range(settings.n_fold_seeds))]
    cells, tasks = [], []
    for name, table in tables.items():
        for split, deal in deals:
            for train, test in _folds(table, split, deal, settings):
                share = len(test) / len(table.group)
                cells.append({"dataset": name, "split": split, "fold_seed": deal, "share": share})
                tasks.append((table, train, test, *options))
    results = run_tasks(score_fold, tasks, label=label)
    folds = pd.concat(result.assign(**cell) for result, cell in zip(results, cells, strict=True))
    folds = folds.set_index(["dataset", "split", "fold_seed", "method"])
    shares = folds.pop("share")

    def total(values: pd.DataFrame) -> pd.DataFrame:
        return values.mul(shares, axis=0).groupby(folds.index.names, sort=False).sum()

    return (total(folds) / total(folds.notna())).reset_index()


def _folds(
    table: LinkTable, split: str, deal: int, settings: Settings
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng([settings.seed, deal])
    options = {"shuffle": True, "random_state": int(rng.integers(2**32))}
    if split == "row":
        splitter, groups = GroupKFold(settings.n_link_folds, **options), np.arange(len(table.group))
    else:
        splitter, groups = StratifiedGroupKFold(settings.n_link_folds, **options), table.group
    for train, test in splitter.split(table.signal, table.is_nlos, groups):
        yield training_sample(train, settings.n_training_rows, rng), test


def _identify(table: LinkTable, train: np.ndarray, test: np.ndarray) -> pd.DataFrame:
    def area(make: Callable) -> float:
        if np.ptp(table.is_nlos[test].astype(int)) == 0:
            return np.nan  # more folds than LOS links leaves some without one
        model = make().fit(table.signal[train], table.is_nlos[train])
        return roc_auc_score(table.is_nlos[test], model.decision_function(table.signal[test]))

    return pd.DataFrame({"method": list(IDENTIFIERS), "auc": map(area, IDENTIFIERS.values())})


def _mitigate(
    table: LinkTable,
    train: np.ndarray,
    test: np.ndarray,
    baselines: tuple[str, ...],
    coverage: float,
) -> pd.DataFrame:
    training = table.features[train], table.error_m[train]
    features, error_m = table.features[test], table.error_m[test]
    boosting = HistGradientBoostingRegressor(early_stopping=False, random_state=0)
    predictors = {
        "raw": lambda: 0.0,
        "constant": lambda: np.median(table.error_m[train]),
        "svr": lambda: paper_svr().fit(*training).predict(features),
        "boosting": lambda: boosting.fit(*training).predict(features),
    }
    rows = [
        {"method": method, "mae_m": np.abs(error_m - predictors[method]()).mean()}
        for method in baselines
    ]
    model = fit_regressor(table, train, coverage)
    predicted = model.predict_interval(features)
    rows.append(
        {
            "method": "range_error_regressor",
            "mae_m": np.abs(error_m - predicted["error_m"]).mean(),
            "expected_mae_m": model.held_out_mae_m_,
            "coverage": np.mean((predicted["low_m"] <= error_m) & (error_m <= predicted["high_m"])),
            "width_m": np.mean(predicted["high_m"] - predicted["low_m"]),
            "flagged": predicted["outside"].mean(),
            "learned_share": model.learned_share_,
        }
    )
    return pd.DataFrame(rows)
