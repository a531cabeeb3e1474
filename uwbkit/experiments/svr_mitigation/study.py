"""The corrections of the task ``error-measured``, on the errors of notebook 02's entropy rules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from uwbkit.experiments.claims import variant_of, weakest
from uwbkit.experiments.entropy_toa.errors import rmse_ratio
from uwbkit.experiments.entropy_toa.study import RULES, paper_trial, snr_study
from uwbkit.experiments.svr_mitigation import Settings
from uwbkit.metrics import (
    Estimate,
    bootstrap_estimate,
    median_absolute,
    rmse,
    share_estimate,
    summarise,
)
from uwbkit.mitigation import RangeErrorRegressor, paper_svr
from uwbkit.montecarlo import cached, run_tasks, run_trials
from uwbkit.tasks.learners import fitted, regressors
from uwbkit.tasks.task import entries
from uwbkit.tasks.toa import scored_m
from uwbkit.toa.features import WAVEFORM_FEATURES

CORRECTIONS = ("no correction", "constant", "SVR", "RangeErrorRegressor")
BETTER_ESTIMATORS = ("floor-mean-frame", "auto")
_PENALTIES = {"entropy-printed": (0.1, 1, 10, 100, 1000), "entropy": (0.01, 0.1, 1, 10)}
_SHORTEST_RANGE_M = 0.01  # keeps the logarithm finite when an estimate falls inside the guard


def training_and_test(settings: Settings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Notebook 02's trials to train on, and as many new ones to test on."""
    return snr_study(settings), snr_study(settings, settings.n_trials, BETTER_ESTIMATORS)


def example_trials(n_trials: int, rng: np.random.Generator) -> pd.DataFrame:
    """Trials in random cells of the paper's grid, for what must not wait for the experiment."""
    links = Settings().links
    return pd.DataFrame(paper_trial(links[i], rng) for i in rng.integers(len(links), size=n_trials))


def logged_features(trials: pd.DataFrame, rule: str) -> pd.DataFrame:
    """The eight features of Table 2, as logarithms. Only the last depends on the rule."""
    estimated_m = np.maximum(trials["true_m"] + scored_m(trials, rule), _SHORTEST_RANGE_M)
    return trials[list(WAVEFORM_FEATURES)].assign(estimated_distance_m=estimated_m).apply(np.log)


def left_by(
    estimator: Any, train: pd.DataFrame, test: pd.DataFrame, rule: str, n_features: int = 8
) -> pd.DataFrame:
    """The ``error_m`` that a correction leaves of a rule's, and how any interval did."""
    known, unknown = (logged_features(half, rule).iloc[:, :n_features] for half in (train, test))
    # Every trial has its own channel, so each is its own group.
    model = fitted(estimator, known.to_numpy(), scored_m(train, rule), np.arange(len(train)))
    error_m = scored_m(test, rule)
    if not isinstance(model, RangeErrorRegressor):
        return pd.DataFrame({"error_m": error_m - model.predict(unknown.to_numpy())})
    left = model.predict_interval(unknown.to_numpy()).rsub(error_m, axis=0)
    covered, width_m = (left["low_m"] >= 0) & (left["high_m"] <= 0), left["low_m"] - left["high_m"]
    return left[["error_m"]].assign(coverage=covered, width_m=width_m)


def mitigate(train: pd.DataFrame, test: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """For each rule and test trial: the error that each correction leaves, in metres."""
    methods = entries(regressors(), CORRECTIONS)
    tasks = [
        (_svr(settings, rule) if name == "SVR" else method, train, test, rule)
        for rule in RULES
        for name, method in methods.items()
    ]
    results, tables = iter(run_tasks(left_by, tasks, label="corrections")), []
    for rule in RULES:
        left = [next(results).rename(columns={"error_m": name}) for name in methods]
        about = test[["model", "snr_db", "true_m"]].assign(rule=rule)
        tables.append(pd.concat([about, *left], axis=1))
    return pd.concat(tables, ignore_index=True)


def penalty_study(train: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """What each C leaves of each rule's error, when a tenth of the training trials teach the rest.

    The SVR's objective sums over rows, so it takes ten times the C to fit a tenth of them as hard.
    """
    teaches = np.arange(len(train)) % 10 == 0
    few, rest = train[teaches], train[~teaches | (len(train) == 1)]
    cases = [(rule, c) for rule in RULES for c in _PENALTIES[rule]]
    tasks = [(_svr(settings, rule).set_params(svr__C=10 * c), few, rest, rule) for rule, c in cases]
    fits = run_tasks(left_by, tasks, label="penalties")
    return pd.DataFrame(
        (rule, f"{c:g}", 100 * rmse(fit["error_m"]), 100 * median_absolute(fit["error_m"]))
        for (rule, c), fit in zip(cases, fits, strict=True)
    ).set_axis(["rule", "C", "rmse_cm", "median_cm"], axis=1)


def _svr(settings: Settings, rule: str) -> Pipeline:
    svr = paper_svr(settings.svr_gamma, settings.svr_epsilon_m, settings.svr_penalty)
    if rule == "entropy":
        return svr
    # These errors are of metres, so solving to LIBSVM's millimetre would only take longer.
    return svr.set_params(svr__C=settings.printed_svr_penalty, svr__tol=0.1)


def leak_study(train: pd.DataFrame, test: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The printed rule's SVR with and without the distance feature, at fixed and random range."""
    rule, n_trials = "entropy-printed", min(settings.n_leak_trials, settings.n_trials)
    links = [replace(link, fixed_distance_m=settings.leak_distance_m) for link in settings.links]
    run = partial(run_trials, seed=settings.seed, label="fixed range", chunk_size=200)
    fixed = run(paper_trial, links, n_trials=2 * n_trials)
    cases = {
        "random": [half.groupby(["model", "snr_db"]).head(n_trials) for half in (train, test)],
        "fixed": [half for _, half in fixed.groupby(fixed["trial"] >= n_trials)],
    }
    svr, tables = _svr(settings, rule), []
    for distance, (known, new) in cases.items():
        fits = run_tasks(left_by, [(svr, known, new, rule, n) for n in (8, 7)], label="SVR fits")
        errors_m = scored_m(new, rule), *(fit["error_m"].to_numpy() for fit in fits)
        left = dict(zip(("no correction", "SVR", "SVR without distance"), errors_m, strict=True))
        tables.append(new[["model", "true_m"]].assign(distance=distance, **left))
    return pd.concat(tables, ignore_index=True)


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
    width_cm = 100 * residuals.groupby("rule")["width_m"].median().rename("median_width_cm")
    return summarise(residuals, ["rule"], "coverage", share_estimate).join(width_cm, on="rule")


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
    rows = residuals.loc[residuals["rule"] == rule, ["model", "snr_db", "no correction", "SVR"]]
    return cached(_evidence, rows)


def evidence_without_distance(leak: pd.DataFrame) -> dict[str, Estimate]:
    """The printed rule's test of the RMSE again, for the SVR that lacks the distance feature."""
    rows = leak[leak["distance"] == "random"]
    ratio = cached(_worst_rmse_ratio, rows, "SVR without distance")
    return {variant_of("yin-svr-lowers-rmse"): ratio}


def _worst_rmse_ratio(rows: pd.DataFrame, method: str) -> Estimate:
    pairs = ((g[method], g["no correction"]) for _, g in rows.groupby("model"))
    return weakest((bootstrap_estimate(rmse_ratio, *pair) for pair in pairs), max)


def _evidence(rows: pd.DataFrame) -> dict[str, Estimate]:
    before_cm, after_cm = 100 * rows["no correction"], 100 * rows["SVR"]
    squares = rows[["no correction", "SVR"]].pow(2).groupby([rows["model"], rows["snr_db"]]).mean()

    def median_ratio(after: np.ndarray, before: np.ndarray, axis: int) -> np.ndarray:
        return median_absolute(after, axis) / median_absolute(before, axis)

    return {
        "yin-error-before-svr": bootstrap_estimate(rmse, before_cm),
        "yin-svr-lowers-rmse": _worst_rmse_ratio(rows, "SVR"),
        "yin-svr-every-condition": share_estimate(squares["SVR"] < squares["no correction"]),
        "yin-svr-centimetres": bootstrap_estimate(median_absolute, after_cm),
        "yin-svr-cdf": bootstrap_estimate(median_ratio, after_cm, before_cm),
    }
