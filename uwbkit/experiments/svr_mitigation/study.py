"""Notebook 03: predicting the range error from the waveform, and taking it off."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.experiments.entropy_toa.evidence import rmse_ratio
from uwbkit.experiments.entropy_toa.settings import GridSettings
from uwbkit.experiments.entropy_toa.studies import snr_study
from uwbkit.experiments.entropy_toa.trials import paper_trial
from uwbkit.experiments.parameters import CHECKED, TrialCount
from uwbkit.experiments.range_errors import scored_m
from uwbkit.metrics import Estimate, bootstrap_estimate, median_absolute, rmse, share_estimate
from uwbkit.mitigation import NoGainWarning, RangeErrorRegressor, paper_svr
from uwbkit.montecarlo import run_tasks, run_trials
from uwbkit.toa.features import WAVEFORM_FEATURES

RULES = ("entropy-printed", "entropy")
MAX_TRAINING_ROWS = 200_000  # an SVR's fit grows faster than the square of its rows
_SHORTEST_RANGE_M = 0.01  # keeps the logarithm finite when an estimate falls inside the guard


@dataclass(frozen=True, config=CHECKED)
class Settings(GridSettings):
    """Notebook 03's parameters. `n_trials` a cell train, and as many again test."""

    svr_gamma: Annotated[float, Field(gt=0, le=1000)] = 2
    svr_epsilon_m: Annotated[float, Field(ge=0)] = 0.003
    svr_penalty: Annotated[float, Field(gt=0, le=1000)] = 1
    n_leak_trials: TrialCount = 20
    leak_distance_m: Annotated[float, Field(ge=1, le=30)] = 10

    def __post_init__(self) -> None:
        n_rows = self.n_trials * len(self.links)
        if n_rows > MAX_TRAINING_ROWS:
            raise ValueError(f"{n_rows:,} training rows; the SVR takes {MAX_TRAINING_ROWS:,}")

    @property
    def svr_options(self) -> tuple[float, float, float]:
        """The arguments of `paper_svr`."""
        return self.svr_gamma, self.svr_epsilon_m, self.svr_penalty


QUICK: dict[str, object] = {"snr_step_db": 5, "n_trials": 10, "n_leak_trials": 5}


def training_and_test(settings: Settings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Notebook 02's trials to train on, and as many new ones to test on."""
    return snr_study(settings), snr_study(settings, first_trial=settings.n_trials)


def logged_features(trials: pd.DataFrame, rule: str) -> pd.DataFrame:
    """The eight features of Table 2, as logarithms. Only the last depends on the rule."""
    estimated_m = np.maximum(trials["true_m"] + scored_m(trials, rule), _SHORTEST_RANGE_M)
    return np.log(trials[list(WAVEFORM_FEATURES)].assign(estimated_distance_m=estimated_m))


def mitigate(train: pd.DataFrame, test: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """For each rule and test trial: the error that each correction leaves, in metres."""
    data = {
        rule: (logged_features(train, rule), scored_m(train, rule), logged_features(test, rule))
        for rule in RULES
    }
    svr_tasks = [(*data[rule], settings.svr_options) for rule in RULES]
    by_svr = run_tasks(svr_prediction, svr_tasks, label="SVR fits")
    by_ours = run_tasks(_interval_prediction, list(data.values()), label="RangeErrorRegressor fits")
    tables = []
    for rule, svr_m, ours in zip(RULES, by_svr, by_ours, strict=True):
        error_m = scored_m(test, rule)
        left = {
            "raw": error_m,
            "constant": error_m - np.median(scored_m(train, rule)),
            "svr": error_m - svr_m,
            "range_error_regressor": error_m - ours["error_m"].to_numpy(),
            "covered": ((ours["low_m"] <= error_m) & (error_m <= ours["high_m"])).to_numpy(),
            "interval_width_m": (ours["high_m"] - ours["low_m"]).to_numpy(),
        }
        tables.append(test[["model", "snr_db", "true_m", "auto"]].assign(rule=rule, **left))
    return pd.concat(tables, ignore_index=True)


def leak_study(settings: Settings) -> pd.DataFrame:
    """The printed rule's SVR with and without the distance feature, at fixed and random range."""
    rule, n_trials = "entropy-printed", min(settings.n_leak_trials, settings.n_trials)
    links = [replace(link, fixed_distance_m=settings.leak_distance_m) for link in settings.links]
    fixed = run_trials(
        paper_trial,
        links,
        n_trials=2 * n_trials,
        seed=settings.seed,
        label="fixed range",
        chunk_size=200,
    )
    random = [
        half.groupby(["model", "snr_db"]).head(n_trials) for half in training_and_test(settings)
    ]
    cases = {
        "random": random,
        "fixed": [half for _, half in fixed.groupby(fixed["trial"] >= n_trials)],
    }
    tasks = []
    for train, test in cases.values():
        for columns in (slice(None), slice(-1)):
            known, unknown = (
                logged_features(half, rule).iloc[:, columns] for half in (train, test)
            )
            tasks.append((known, scored_m(train, rule), unknown, settings.svr_options))
    predictions_m = iter(run_tasks(svr_prediction, tasks, label="SVR fits"))
    tables = []
    for distance, (_, test) in cases.items():
        error_m = scored_m(test, rule)
        left = {name: error_m - next(predictions_m) for name in ("svr", "svr-no-distance")}
        tables.append(test[["true_m"]].assign(distance=distance, raw=error_m, **left))
    return pd.concat(tables, ignore_index=True)


def svr_prediction(
    features: pd.DataFrame,
    error_m: np.ndarray,
    test_features: pd.DataFrame,
    svr_options: Sequence[float],
) -> np.ndarray:
    """Fit the paper's SVR, and predict the test errors."""
    return paper_svr(*svr_options).fit(features, error_m).predict(test_features)


def _interval_prediction(
    features: pd.DataFrame, error_m: np.ndarray, test_features: pd.DataFrame
) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=NoGainWarning):
        # Every trial has its own channel, so each is its own group.
        model = RangeErrorRegressor().fit(features, error_m, groups=np.arange(error_m.size))
    return model.predict_interval(test_features)


def error_cdf(residuals: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Quantiles of the signed error that each correction leaves, by rule."""
    shares = np.linspace(0.002, 0.998, 499)
    return pd.concat(
        pd.DataFrame(
            {"rule": rule, "method": method, "share": shares}
            | {"error_cm": 100 * np.quantile(group[method], shares)}
        )
        for rule, group in residuals.groupby("rule", sort=False)
        for method in methods
    )


def interval_coverage(residuals: pd.DataFrame) -> pd.DataFrame:
    """How often `RangeErrorRegressor`'s 90% interval holds the error of a new channel."""
    rows = []
    for rule, group in residuals.groupby("rule", sort=False):
        share = share_estimate(group["covered"])
        rows.append(
            [rule, share.value, share.low, share.high, 100 * group["interval_width_m"].median()]
        )
    return pd.DataFrame(rows, columns=["rule", "coverage", "low", "high", "median_width_cm"])


def tube_example(rng: np.random.Generator, epsilon: float = 0.25) -> pd.DataFrame:
    """A one-feature SVR, for the picture of its tube (Yin's figure 7)."""
    feature = np.sort(rng.uniform(0, 1, 60))
    target = np.sin(3 * feature) + feature + rng.normal(0, 0.18, feature.size)
    fit = paper_svr(epsilon_m=epsilon, penalty=10).fit(feature[:, None], target)
    is_support = np.isin(np.arange(feature.size), fit[-1].support_)
    columns = {"feature": feature, "target": target, "fit": fit.predict(feature[:, None])}
    return pd.DataFrame(columns).assign(epsilon=epsilon, support_vector=is_support)


def claim_evidence(residuals: pd.DataFrame, rule: str) -> dict[str, Estimate]:
    """The numbers that test the claims of Yin's section 4, for one entropy rule."""
    rows = residuals.loc[residuals["rule"] == rule, ["model", "snr_db", "raw", "svr"]]
    return run_tasks(_evidence, [(rows,)], label="intervals")[0]


def _evidence(rows: pd.DataFrame) -> dict[str, Estimate]:
    before_cm, after_cm = 100 * rows["raw"], 100 * rows["svr"]
    ratios = [bootstrap_estimate(rmse_ratio, g["svr"], g["raw"]) for _, g in rows.groupby("model")]
    squares = rows[["raw", "svr"]].pow(2).groupby([rows["model"], rows["snr_db"]]).mean()

    def median_ratio(after: np.ndarray, before: np.ndarray, axis: int) -> np.ndarray:
        return median_absolute(after, axis) / median_absolute(before, axis)

    return {
        "yin-error-before-svr": bootstrap_estimate(rmse, before_cm),
        "yin-svr-lowers-rmse": max(ratios, key=lambda ratio: ratio.value),
        "yin-svr-every-condition": share_estimate(squares["svr"] < squares["raw"]),
        "yin-svr-centimetres": bootstrap_estimate(median_absolute, after_cm),
        "yin-svr-cdf": bootstrap_estimate(median_ratio, after_cm, before_cm),
    }
