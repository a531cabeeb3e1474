"""Accuracy on a seed other than the notebook's, and the fast trials against literal ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.toa import literal
from uwbkit.experiments import svr_mitigation
from uwbkit.experiments.claims import variant_of
from uwbkit.experiments.entropy_toa import Settings, study
from uwbkit.experiments.entropy_toa.errors import error_table
from uwbkit.experiments.entropy_toa.evidence import claim_evidence
from uwbkit.experiments.svr_mitigation.study import (
    evidence_without_distance,
    left_by,
    training_and_test,
)
from uwbkit.mitigation import paper_svr
from uwbkit.simulate.links import Link
from uwbkit.tasks.task import entries
from uwbkit.tasks.toa import THRESHOLDS, ToaYin
from uwbkit.toa import estimate_toa

SETTINGS = Settings(seed=1, n_trials=50, n_stress_trials=10)


@pytest.fixture(scope="module")
def grid():
    return study.snr_study(SETTINGS)


@pytest.mark.parametrize(("model", "snr_db"), [("CM1", -5), ("CM4", 5)])
def test_sampled_trials_have_the_law_of_literal_ones(model, snr_db, rng):
    link = Link(model, snr_db, n_frames=40, sample_rate_hz=10e9)
    sampled = pd.DataFrame(study.paper_trial(link, rng) for _ in range(2000))
    rows = []
    for _ in range(200):
        row, frames, true_m = literal.trial(model, snr_db, rng, 40, 10e9)
        toa_s = estimate_toa(frames, sample_rate_hz=10e9, guard_s=200e-9 / 3, method="entropy")
        rows.append(row | {"entropy": toa_s * literal.C_M_S - true_m})
    for name, values in pd.DataFrame(rows).items():
        assert stats.ks_2samp(values, sampled[name], nan_policy="omit").pvalue > 0.001, name


def test_accuracy_on_the_papers_grid(grid):
    summary = error_table(grid, ["entropy", "auto"], ["model"]).set_index("method")
    assert summary["missed"].sum() == 0
    assert np.all(summary.loc["entropy", "rmse_cm"] <= [12, 14, 12, 23])
    assert np.all(summary.loc["entropy", "median_cm"] <= [2.5, 3, 3.5, 5])
    assert np.all(summary.loc["auto", "rmse_cm"] <= [2, 2, 4.5, 5])


def test_a_plain_threshold_beats_the_repaired_rule(grid):
    summary = error_table(grid, ["entropy", "floor-mean-frame"], ["model"])
    rmse_cm = summary.pivot_table("rmse_cm", "model", "method")
    assert (rmse_cm["floor-mean-frame"] < 0.8 * rmse_cm["entropy"]).all()


def test_the_rivals_run_near_their_best_settings():
    tuning = study.rival_tuning(replace(SETTINGS, n_stress_trials=25))
    for name, rows in tuning.groupby("method"):
        rival = THRESHOLDS[name].entry
        used = rows[np.isclose(rows["look_back_ns"], 1e9 * rival.look_back_s)]
        rmse_cm = used.set_index("rate")["rmse_cm"][rival.false_alarm_rate]
        assert rmse_cm < 1.15 * rows["rmse_cm"].min(), name


def test_the_sampled_power_threshold_has_the_law_of_the_one_on_frames(rng):
    link = Link("CM4", -5, n_frames=40, sample_rate_hz=10e9)
    sampled_m = [
        study.grid_trial(("floor-mean-power",), link, rng)["floor-mean-power"] for _ in range(600)
    ]
    task = ToaYin(1, models="CM4", snr_db=-5, n_frames=40, sample_rate_hz=10e9, n_trials=300)
    on_frames_m = task.play(entries(THRESHOLDS, ["floor-mean-power"]))["error_m"]
    assert stats.ks_2samp(sampled_m, on_frames_m, nan_policy="omit").pvalue > 0.001


def test_the_repaired_rule_holds_for_other_frame_counts_and_sample_rates():
    trials = study.format_study(SETTINGS)
    summary = error_table(trials, ["entropy"], ["sample_rate_hz", "n_frames"])
    assert len(summary) == 12
    assert summary["missed"].sum() == 0
    assert summary["median_cm"].max() < 9
    assert trials["entropy"].min() > -0.1


def test_auto_survives_each_disturbance_that_breaks_the_entropy_rule():
    rmse_cm = study.disturbance_study(SETTINGS).pivot_table("rmse_cm", "case", "method")
    assert rmse_cm["auto"].max() <= 6
    assert rmse_cm.loc["pulse 10% too wide", "auto"] > 2 * rmse_cm.loc["white noise", "auto"]
    assert rmse_cm.loc[["impulses", "tone", "UWB interferer"], "entropy"].min() > 20


def test_the_svr_leaves_under_a_centimetre(grid):
    train, test = grid[grid["trial"] < 35], grid[grid["trial"] >= 35]
    left_cm = 100 * left_by(paper_svr(), train, test, "entropy")["error_m"].abs()
    assert np.median(left_cm) <= 1
    assert np.quantile(left_cm, 0.9) <= 3.5


def test_test_trials_are_not_training_trials():
    settings = svr_mitigation.Settings(models=("CM1",), snr_step_db=30, n_trials=5)
    train, test = training_and_test(settings)
    assert len(train) == len(test) == 10
    assert not set(train["true_m"]) & set(test["true_m"])


def test_an_error_does_not_depend_on_which_methods_are_added():
    settings = replace(SETTINGS, models=("CM4",), snr_step_db=30, n_trials=3)
    everything = study.snr_study(settings)
    for name in study.AUTO + study.SAMPLED_RIVALS:
        alone = study.snr_study(settings, added=(name,))
        assert name in alone and alone.shape[1] < everything.shape[1]
        pd.testing.assert_frame_equal(alone, everything[alone.columns])


def test_the_svr_without_distance_is_judged_at_random_distances_in_its_worst_channel():
    cases = [("random", "CM1", 1), ("random", "CM2", 1.8), ("fixed", "CM1", 5)] * 2
    leak = pd.DataFrame(cases, columns=["distance", "model", "SVR without distance"])
    (ratio,) = evidence_without_distance(leak.assign(**{"no correction": 2, "SVR": 0.1})).values()
    assert ratio.value == pytest.approx(0.9)


def test_a_miss_is_scored_and_counted():
    trials = pd.DataFrame({"true_m": [4.0, 5.0], "entropy": [np.nan, 0.03]})
    row = error_table(trials.assign(model="CM1"), ["entropy"], ["model"]).iloc[0]
    assert row["rmse_cm"] == pytest.approx(np.sqrt((400**2 + 3**2) / 2))
    assert row["missed"] == 1


def test_evidence_on_errors_whose_answers_are_known():
    cells = pd.MultiIndex.from_product(
        [["CM1", "CM2"], [-10, 20], range(4)], names=["model", "snr_db", "trial"]
    ).to_frame(index=False)
    is_los = cells["model"] == "CM1"
    grid = cells.assign(true_m=10.0, entropy=np.where(is_los, 0.02, -0.5))
    grid[["max-energy", "normalised-threshold", "correlation-peak"]] = 1.0, 0.1, 2.0
    sweep = pd.concat(
        grid.assign(threshold_factor=factor, entropy=abs(factor - 3) + 1)
        for factor in (2.0, 3.0, 4.0)
    )
    found = claim_evidence(grid, sweep, "entropy")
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
