"""Every method meets the same trials, and no trick improves a score."""

import re
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier

from tests.benchmark.small import NLOS, SCATTER, TOA
from uwbkit import benchmark
from uwbkit.toa import estimate_toa
from uwbkit.tracking.baselines import least_squares_track


def overall(result):
    return result.scores.query("case == 'all'").set_index("method")


def test_a_copy_of_a_built_in_method_ties_with_it_whatever_its_neighbour_does():
    def vandal(frames, *, pulse, **receiver):
        frames[:], pulse[:] = 0, 0
        return 0

    scores = overall(benchmark.run("toa-yin", {"vandal": vandal, "copy": estimate_toa}, **TOA))
    assert scores.best["copy"] == "auto"
    assert (
        scores.loc["copy", ["difference", "difference_low", "difference_high"]].tolist() == [0] * 3
    )
    assert scores.difference_low["vandal"] > 1


def test_methods_that_share_their_work_answer_as_they_do_alone():
    names = ["auto", "entropy", "max-energy"]
    alone = {f"{name} alone": partial(estimate_toa, method=name) for name in names}
    small = {"models": "CM2", "n_trials": 2, "n_frames": 20, "sample_rate_hz": 10e9, "jobs": 1}
    trials = benchmark.run("toa-disturbed", alone, built_in=names, **small).trials
    errors_m = trials.pivot(index=["case", "trial"], columns="method", values="error_m")
    assert errors_m["auto"].nunique() > len(errors_m) / 2
    np.testing.assert_array_equal(errors_m[names], errors_m[list(alone)])


def test_a_methods_trials_do_not_depend_on_the_others():
    every, one = (
        benchmark.run("toa-disturbed", built_in=names, **TOA | {"n_trials": 2}).trials
        for names in (None, ["max-energy"])
    )
    assert one.case.nunique() == 7
    pd.testing.assert_frame_equal(every.query("method == 'max-energy'").reset_index(drop=True), one)


@pytest.mark.parametrize(
    "sweep", [{"threshold_factor": [2, 3]}, {"n_frames": [10, 20]}, {"sample_rate_hz": [8e9, 1e10]}]
)
def test_a_sweep_of_the_receiver_keeps_the_channels(sweep):
    settings = {name: value for name, value in TOA.items() if name not in sweep} | {"snr_db": -15}
    trials = benchmark.run("toa-yin", sweep=sweep, built_in="entropy", **settings).trials
    first, second = (rows for _, rows in trials.groupby(list(sweep)))
    assert first.true_m.tolist() == second.true_m.tolist()
    assert first.score.tolist() != second.score.tolist()


def test_a_parameter_reaches_the_methods_that_have_it():
    def late(frames, *, by_s=0.0, **receiver):
        return estimate_toa(frames, **receiver) + by_s

    @dataclass
    class Late:
        by_s: float = 0.0

        def __call__(self, frames, **receiver):
            return late(frames, by_s=self.by_s, **receiver)

    mine = {"function": late, "class": Late, "instance": Late()}
    trials = benchmark.run(
        "toa-yin", mine, sweep={"by_s": [0, 1e-9]}, built_in="auto", **TOA
    ).trials
    step_m = trials.pivot_table("error_m", "method", "by_s").diff(axis=1)[1e-9].to_dict()
    assert step_m == pytest.approx({"auto": 0} | dict.fromkeys(mine, 0.2998), abs=1e-4)


def test_a_failure_on_a_worker_says_where_it_happened():
    def broken(frames, **receiver):
        return 1 / 0

    result = benchmark.run("toa-yin", {"mine": broken}, jobs=2, **TOA | {"snr_db": (0, 10)})
    assert re.search(r"\(test_fairness.py, line \d+\)$", result.problems["mine"])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda: np.nan, "answered NaN"),
        (lambda: 1 / 0, "ZeroDivisionError: division by zero (test_fairness.py, line"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: None, "one real number"),
        (lambda: [1e-8, 2e-8], "one real number"),
        (lambda: 41.0, "give seconds"),
        (lambda: -np.inf, "outside the frame"),
    ],
)
def test_a_failed_estimate_is_a_range_of_zero_and_is_shown(answer, cause):
    result = benchmark.run("toa-yin", {"bad": lambda f, **_: answer()}, built_in="auto", **TOA)
    true_m = result.trials.query("method == 'bad'").true_m
    row = overall(result).loc["bad"]
    assert (row.score, row.failed, row.answers) == (pytest.approx((true_m**2).mean() ** 0.5), 4, 4)
    assert cause in result.problems["bad"] and cause in repr(result)
    assert "4 of 4" in result.to_latex()
    assert result.plot().axes[0].get_yticklabels()[-1].get_text() == "bad\n(100% failed)"


def test_a_constant_scores_a_half_straight_after_a_forest_of_the_same_name():
    forest, constant = (
        overall(benchmark.run("nlos-simulated", {"mine": model}, **NLOS)).loc["mine"]
        for model in (RandomForestClassifier(20), DummyClassifier())
    )
    assert forest.score > 0.8
    assert (constant.score, constant.failed) == (0.5, 0)


class Trick(ClassifierMixin, BaseEstimator):
    def __init__(self, kind="honest"):
        self.kind = kind

    def fit(self, X, y):
        self.middle_ = np.median(X[:, 0])
        return self

    def decision_function(self, X):
        score = self.middle_ - X[:, 0]
        return {
            "honest": score,
            "row number": np.arange(len(X)),
            "abstains": np.where(abs(score) > np.median(abs(score)), score, np.nan),
        }[self.kind]


def test_a_classifier_gains_nothing_by_abstaining_or_by_the_order_of_the_rows():
    methods = {kind: Trick(kind) for kind in ("honest", "row number", "abstains", "crashes")}
    scores = overall(benchmark.run("nlos-simulated", methods, built_in="logistic", **NLOS))
    assert scores.score["crashes"] == 0 < scores.score["abstains"] < 0.5 < scores.score["honest"]
    assert scores.score["row number"] < scores.score["logistic"]
    assert scores.failed["abstains"] == pytest.approx(scores.answers["abstains"] / 2, rel=0.05)


def test_a_tracker_sees_no_truth_and_its_best_third_scores_worse_than_the_whole():
    def best_third(log, anchors, *, height_m, survey):
        assert [*log, *anchors] == ["time_s", "anchor", "range_m", "anchor", "x_m", "y_m"]
        track = least_squares_track(log, anchors)
        return track.loc[log.groupby("time_s").range_m.sum().argsort()[: len(track) // 3]]

    def vandal(log, anchors, *, height_m, survey):
        log["range_m"], anchors["x_m"] = 1.0, 0.0

    methods = {"vandal": vandal, "whole": least_squares_track, "third": best_third}
    result = benchmark.run("track-scatter", methods, **SCATTER)
    scores = overall(result)
    assert scores.score["vandal"] > scores.score["third"] > 2 * scores.score["whole"]
    assert scores.score["whole"] == pytest.approx(scores.score["least squares"], rel=0.15)
    assert 0.5 < scores.failed["third"] / scores.answers["third"] < 0.67
    assert list(result.problems) == ["vandal", "third"]
