"""Notebook 02: accuracy on another seed, fast trials against literal ones, and a reader's edits."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.experiments.page import Page
from tests.toa import literal
from uwbkit.experiments import entropy_toa
from uwbkit.experiments.claims import variant_of
from uwbkit.experiments.entropy_toa import (
    ADDED,
    Settings,
    compare,
    error_table,
    sample_trial,
    sample_trials,
)
from uwbkit.simulate.links import Link
from uwbkit.tasks.toa import THRESHOLDS, Estimator, draw_frames, estimators, score_on_frames
from uwbkit.toa import estimate_toa
from uwbkit.units import SPEED_OF_LIGHT_M_S

SMALL_RECEIVER = {"n_frames": 40, "sample_rate_hz": 10e9}
SMALL = {"models": ["CM1"], "snr_step_db": 30, "n_trials": 3, **SMALL_RECEIVER}
PLAIN = (
    "frames = channel.receive(arrival.signal, rng, sd=arrival.sd, n_frames=settings",
    "def entropy_of",
    "def entropy_toa",
    "def first_fall(",
)
EXAMPLE = *PLAIN, "together = ", "def worked_example", "yin_fig04", "same_series = "
BUILT_IN = estimators()


@pytest.fixture
def page(monkeypatch):
    return partial(Page, "02_entropy_toa", monkeypatch, seed=1)


@pytest.fixture(scope="module")
def summary():
    methods = {name: BUILT_IN[name] for name in ("entropy", "auto", "floor-mean-frame")}
    return error_table(compare(methods, Settings().links, n_trials=50, seed=1), ["model"])


@pytest.mark.parametrize(("model", "snr_db"), [("CM1", -5), ("CM4", 5)])
def test_sampled_trials_have_the_distribution_of_literal_ones(model, snr_db, rng):
    link = Link(model, snr_db, **SMALL_RECEIVER)
    sampled = pd.DataFrame(sample_trial(link, rng) for _ in range(2000))
    rows = []
    for _ in range(200):
        row, frames, true_m = literal.trial(model, snr_db, rng, 40, 10e9)
        toa_s = estimate_toa(frames, sample_rate_hz=10e9, guard_s=200e-9 / 3, method="entropy")
        rows.append(row | {"entropy": toa_s * literal.C_M_S - true_m})
    for name, values in pd.DataFrame(rows).items():
        assert stats.ks_2samp(values, sampled[name], nan_policy="omit").pvalue > 0.001, name


def test_the_sampled_power_threshold_has_the_distribution_of_the_one_on_frames(rng):
    link, name = Link("CM4", -5, **SMALL_RECEIVER), "floor-mean-power"
    sampled_m = [sample_trial(link, rng, (name,))[name] for _ in range(600)]
    on_frames_m = score_on_frames({name: THRESHOLDS[name]}, [link], n_trials=300, seed=1)["error_m"]
    assert stats.ks_2samp(sampled_m, on_frames_m, nan_policy="omit").pvalue > 0.001


def test_thresholds_that_share_a_profile_answer_as_they_do_alone(rng):
    (trial,) = draw_frames(Link("CM4", 0, **SMALL_RECEIVER), rng)
    reception, pulse = trial.inputs
    receiver = {"sample_rate_hz": 10e9, "guard_s": reception.guard_s, "pulse": pulse}
    for rival in THRESHOLDS.values():
        for threshold in (rival, replace(rival, false_alarm_rate=0.5)):
            alone_s = threshold(reception.frames, **receiver)
            assert reception.threshold_toa_s(threshold, pulse) == alone_s


def test_accuracy_on_the_papers_grid(summary):
    rows = summary.set_index("method")
    assert rows.loc[["entropy", "auto"], "missed"].sum() == 0
    assert np.all(rows.loc["entropy", "rmse_cm"] <= [12, 14, 12, 23])
    assert np.all(rows.loc["entropy", "median_cm"] <= [2.5, 3, 3.5, 5])
    assert np.all(rows.loc["auto", "rmse_cm"] <= [2, 2, 4.5, 5])


def test_a_plain_threshold_beats_the_corrected_rule(summary):
    rmse_cm = summary.pivot_table("rmse_cm", "model", "method")
    assert (rmse_cm["floor-mean-frame"] < 0.8 * rmse_cm["entropy"]).all()


def test_the_rivals_run_near_their_best_settings(page):
    tuned_cm = page(n_stress_trials=25).run("candidates = ").tuned_cm
    for name, rival in THRESHOLDS.items():
        rows = tuned_cm[tuned_cm.index.str.startswith(name)]
        used = f"{name}, {1e9 * rival.look_back_s:g} ns" if len(rows) > 1 else name
        assert rows.loc[used, f"{rival.false_alarm_rate:g}"] < 1.15 * rows.min(axis=None), name


def test_the_corrected_rule_holds_for_other_frame_counts_and_sample_rates(page):
    ran = page(n_stress_trials=10).run("other_receivers = ")
    rows = ran.formats.query("method == 'entropy'")
    assert len(rows) == 12
    assert rows["missed"].sum() == 0
    assert rows["median_cm"].max() < 9
    assert ran.format_trials.query("method == 'entropy'")["error_m"].min() > -0.1


def test_auto_survives_each_disturbance_that_breaks_the_entropy_rule(page):
    stressed = page(n_stress_trials=10).run("def less_constant", "task = ToaDisturbed").raw_stressed
    rmse_cm = stressed.pivot_table("rmse_cm", "case", "method")
    assert rmse_cm["auto"].max() <= 6
    assert rmse_cm.loc["pulse 10% too wide", "auto"] > 2 * rmse_cm.loc["white noise", "auto"]
    assert rmse_cm.loc[["impulses", "tone", "UWB interferer"], "entropy"].min() > 20


def test_an_error_does_not_depend_on_which_methods_are_added():
    links, size = [Link("CM4", -10), Link("CM4", 20)], {"n_trials": 3, "seed": 1}
    everything = sample_trials(links, ADDED, **size)
    for name in ADDED:
        alone = sample_trials(links, (name,), **size)
        assert name in alone and alone.shape[1] < everything.shape[1]
        pd.testing.assert_frame_equal(alone, everything[alone.columns])


def test_another_method_gets_whole_frames_of_the_same_channels():
    links, size = Settings(**SMALL).links, {"n_trials": 3, "seed": 1}
    methods = {
        "renamed": BUILT_IN["entropy"],
        "entropy": lambda frames, **receiver: frames.size * 1e-13,
        "other factor": Estimator("entropy", threshold_factor=20),
    }
    trials = dict(list(compare(methods, links, **size).groupby("method")))
    sampled = sample_trials(links, (), **size)
    for rows in trials.values():
        assert rows["true_m"].tolist() == sampled["true_m"].tolist()
    assert np.array_equal(trials["renamed"]["error_m"], sampled["entropy"], equal_nan=True)
    range_m = trials["entropy"]["error_m"] + trials["entropy"]["true_m"]
    assert np.allclose(range_m, 40 * 2000 * 1e-13 * SPEED_OF_LIGHT_M_S)
    assert trials["other factor"].query("snr_db == -10")["error_m"].isna().all()


def test_the_plain_method_enters_the_figure_and_leaves_the_sampled_trials_cached(page, monkeypatch):
    comparison = "def entropy_of", "def entropy_toa", "# To enter", "yin_fig06"
    before = page(**SMALL).run(*comparison).grid
    monkeypatch.setattr(entropy_toa, "draw_arrival", None)  # so that sampling again would fail
    ran = page({'# methods["this page"]': 'methods["this page"]'}, **SMALL).run(*comparison)
    assert "this page" in ran.legend("yin_fig06_rmse_vs_snr")
    assert "this page" in ran.last_table["method"].tolist()
    pd.testing.assert_frame_equal(ran.grid[ran.grid["method"] != "this page"], before)


@pytest.mark.parametrize("seed", range(3))
def test_the_plain_method_agrees_with_the_library(page, seed):
    assert page(seed=seed, **SMALL).run(*EXAMPLE).agreements == [True]


@pytest.mark.parametrize(
    ("old", "new", "column"),
    [
        ("return a * sigma", "return 2 * a * sigma", "share_crossing"),
        ("np.log(shares)", "np.log2(shares)", "entropy_nat"),
        (
            "return largest_step(series) /",
            "return (largest_step(series) + 9) /",
            "entropy-printed_ns",
        ),
        ("> level_nat:", "> level_nat / 100:", "entropy_ns"),
    ],
)
def test_an_edit_of_the_plain_method_changes_the_worked_example(page, old, new, column):
    before = page(**SMALL).run(*EXAMPLE).steps
    edited = page({old: new}, **SMALL).run(*EXAMPLE)
    assert not np.allclose(edited.chart("yin_fig04_procedure").arguments[0][column], before[column])
    assert edited.agreements == [False]


def test_a_claim_without_its_method_gets_no_evidence(page):
    edits = {"# To enter": 'del methods["entropy-printed"], methods["max-energy"]\n# To enter'}
    ran = page(edits, n_threshold_trials=2, **SMALL).run(
        "def sweep_trial", "# To enter", "yin_fig06"
    )
    ran.run("far_off = ", "def grid_evidence", "def floor_evidence", "def errors_by", "by_p = ")
    counted = {claim for claim in ran.evidence["entropy-printed"] if "variant" not in claim}
    assert counted == {"yin-best-factor"}
    assert "yin-los-rmse" in ran.evidence["entropy"]
    assert "yin-beats-baselines" not in ran.evidence["entropy"]


def test_no_trial_helps_to_learn_its_own_constant(page):
    errors_m = {"a": [1, 10, 3, 20, np.nan], "b": [7.0]}
    trials = pd.Series(errors_m, name="error_m").explode().astype(float).reset_index()
    left_m = page().run("def less_constant").less_constant(trials, ["index"])["error_m"]
    np.testing.assert_allclose(left_m, [1 - 15, 10 - 2, 3 - 15, 20 - 2, np.nan, 7])


def test_a_miss_is_scored_and_counted():
    trials = pd.DataFrame({"true_m": [4.0, 5.0], "error_m": [np.nan, 0.03]})
    row = error_table(trials.assign(model="CM1", method="entropy"), ["model"]).iloc[0]
    assert row["rmse_cm"] == pytest.approx(np.sqrt((400**2 + 3**2) / 2))
    assert row["missed"] == 1


def test_evidence_on_errors_whose_answers_are_known(page):
    ran = page().run("def grid_evidence", "def floor_evidence")
    trials = pd.MultiIndex.from_product(
        [["CM1", "CM2"], [-10, 20], range(4)], names=["model", "snr_db", "trial"]
    )
    grid = pd.DataFrame({"entropy": np.repeat([0.02, -0.5], 8)}, trials)
    grid[["max-energy", "normalised-threshold", "correlation-peak"]] = 1.0, 0.1, 2.0
    sweep = pd.DataFrame({factor: abs(factor - 3) + 1 for factor in (2.0, 3.0, 4.0)}, trials)
    found = (
        ran.grid_evidence(grid, "entropy") | ran.floor_evidence(grid) | ran.factor_evidence(sweep)
    )
    assert {claim: estimate.value for claim, estimate in found.items()} == pytest.approx(
        {
            "yin-largest-step": 0.5,
            "yin-baseline-floor": 1,
            "yin-los-rmse": 2,
            "yin-nlos-rmse": 50,
            "yin-nlos-worse": 25,
            "yin-positive-bias": 0.5,
            "yin-beats-baselines": 0.5,  # it must beat the best of them
            "yin-gap-to-bound": 0.75,  # eq. 5 gives 3.4 cm at -10 dB
            "yin-best-factor": 3,
            variant_of("yin-best-factor"): 3 / np.sqrt(0.5),  # each component has half the power
        }
    )
