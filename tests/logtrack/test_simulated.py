"""Accuracy, self-tuning, calibration and uncertainty, against simulated truth."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.signal import lfilter

from tests.logtrack import room
from uwbkit.logtrack import track_log
from uwbkit.logtrack.solve import smoother
from uwbkit.resources import DATA
from uwbkit.simulate import scatter
from uwbkit.simulate.scenes import Scene, simulate_run, write_example

HALL = Scene(duration_s=60)
BIASED = replace(HALL, offset_m=0.25, scale=0.02, offset_spread_m=0.05, local_bias_m=0.03)
TABLE = Scene(2, 4, "2-D", 2, 300, 0.1, offset_m=0.1)
FIELD = Scene(100, 4, "2-D", 4, 400, 3, noise_m=0.5, scale=0.07, outlier_share=0.02)


def report(scene, seed=0, *, surveyed=False, online=False):
    run, survey = simulate_run(scene, np.random.default_rng(seed))
    options = {"survey": survey if surveyed else None, "online": online}
    return track_log(run.log, run.anchors, height_m=run.height_m, truth=run.truth, **options).report


@pytest.mark.parametrize("online", [False, True], ids=["smoother", "online"])
@pytest.mark.parametrize(
    "scene",
    [HALL, BIASED, TABLE, replace(HALL, space="3-D", n_anchors=8, outlier_share=0.05)],
    ids=["clean", "biased", "table", "3-D"],
)
def test_the_ellipse_holds_the_truth_and_is_not_needlessly_wide(scene, online):
    scores = [report(scene, seed, online=online).score for seed in range(8)]
    assert np.mean([score.coverage for score in scores]) >= 0.93
    assert np.median([score.half_axis_m / score.rmse_m for score in scores]) < 3.5


@pytest.mark.parametrize(
    ("scene", "smoother_m", "online_m"),
    [
        (HALL, 0.025, 0.09),
        (replace(HALL, outlier_share=0.2), 0.03, 0.12),
        (replace(HALL, blocked_share=0.08, dies_at_s=30), 0.08, 0.15),
        (replace(HALL, offset_m=2.0), 0.03, 0.15),
        (replace(BIASED, n_anchors=8, rate_hz=800, duration_s=15), 0.07, 0.2),
        (TABLE, 0.05, 0.25),
        (FIELD, 0.4, 2.5),
    ],
    ids=["clean", "outliers", "blocked and dead", "2 m offset", "800 Hz", "table", "field"],
)
def test_one_setting_serves_every_site_and_fault(scene, smoother_m, online_m):
    assert report(scene).score.rmse_m < smoother_m
    assert report(scene, online=True).score.p95_m < online_m  # spares it the first seconds


def test_a_healthy_log_gets_no_warning_and_no_needless_correction():
    healthy = report(HALL)
    assert (healthy.warnings, healthy.dropped) == ([], {})
    assert abs(healthy.scale) < 2e-4
    assert healthy.anchors.offset_m.abs().max() < 0.015


@pytest.mark.parametrize(("process_noise", "noise_m"), [(1e-3, 0.2), (0.05, 0.02)])
def test_it_finds_the_noise_levels_of_a_track_that_obeys_its_model(process_noise, noise_m, rng):
    def brownian(time_s):
        kicks = rng.normal(0, np.sqrt(process_noise * time_s[1]), (len(time_s), 2))
        velocity_m_s = lfilter([1], [1, -np.exp(-time_s[1] / smoother.DECAY_S)], kicks, axis=0)
        return cumulative_trapezoid(velocity_m_s, time_s, axis=0, initial=0)

    corners_m = 300 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1], [0, 1.5]])
    log, truth = room.walk(brownian, corners_m, duration_s=150, round_hz=20, noise_m=noise_m)
    found = track_log(log, room.anchors(corners_m), truth=truth).report
    assert found.process_noise == pytest.approx(process_noise, rel=0.4)
    assert found.anchors.noise_m.mean() == pytest.approx(noise_m, rel=0.05)
    assert found.score.coverage >= 0.90


def test_a_long_rest_does_not_stiffen_the_dash():
    log, truth = room.walk(lambda t: room.circling(4 * np.clip(t - 200, 0, 8)), duration_s=400)
    dash = truth[truth.time_s.between(199, 209)]
    assert track_log(log, room.anchors(), height_m=1, truth=dash).report.score.rmse_m < 0.06


def test_errors_that_last_are_smoothed_harder_and_still_covered(rng):
    log, truth = room.walk(duration_s=60, round_hz=50, noise_m=0.005)
    log["range_m"] += rng.normal(0, 0.05, (300, 4)).repeat(10, axis=0).ravel()
    score = track_log(log, room.anchors(), height_m=1, truth=truth).report.score
    assert score.rmse_m < 0.05  # a fix from each round is 0.055 m off
    assert score.coverage > 0.9


def test_offset_and_scale_are_found_without_truth():
    found = report(replace(HALL, duration_s=120, offset_m=0.4, scale=0.03))
    assert found.scale == pytest.approx(0.03, abs=0.006)  # the fade takes up a little of it
    assert found.anchors.offset_m.tolist() == pytest.approx([0.4] * 6, abs=0.03)
    assert found.declined == ()


def test_one_anchors_own_offset_is_found_and_named():
    log, truth = room.walk()
    log.loc[log.anchor == "B", "range_m"] += 0.6
    found = track_log(log, room.anchors(), height_m=1, truth=truth).report
    assert found.anchors.offset_m.tolist() == pytest.approx([0, 0.6, 0, 0], abs=0.04)
    assert "anchor 'B' reads +0." in str(found)


@pytest.mark.parametrize("seed", range(4))
def test_a_lasting_shift_is_dated_despite_passing_blockages(seed):
    found = report(replace(HALL, duration_s=240, blocked_share=0.05, step_m=-0.5), seed)
    ((size_m, time_s),) = re.findall(r"'A6' reads ([\d.]+) m short from ([\d.]+) s", str(found))
    assert float(size_m) == pytest.approx(0.5, abs=0.03)
    assert float(time_s) == pytest.approx(120, abs=3.5)  # a blockage lasts 3 s


def test_from_far_outside_the_offset_is_declined_and_the_ellipse_allows_for_it():
    cluster_m = [[0, 0], [2, 0], [2, 2], [0, 2]]
    log, truth = room.walk(lambda t: np.c_[30 + t / 4, 5 * np.sin(t / 5)], cluster_m, noise_m=0.02)
    found = track_log(log.assign(range_m=log.range_m + 0.3), room.anchors(cluster_m), truth=truth)
    assert "common offset" in found.report.declined
    assert "hides the common offset" in str(found.report)
    assert found.report.anchors.offset_m.abs().max() < 0.02
    assert found.report.score.coverage > 0.95


def test_a_survey_calibrates_what_the_log_cannot():
    resting = replace(BIASED, n_anchors=3, speed_m_s=0, local_bias_m=0, offset_spread_m=0.2)
    assert report(resting).score.rmse_m > 0.1
    surveyed = report(resting, surveyed=True)
    assert surveyed.score.rmse_m < 0.02


def test_zengs_scatter_with_the_training_grid_as_the_survey(rng):
    scenario = scatter.draw_scenario(1.5, rng)
    survey = {
        "anchor": list("ABC") * len(scenario.grid_m),
        "range_m": scenario.grid_range_m.ravel(),
        "true_range_m": scatter.station_distances_m(scenario.grid_m).ravel(),
    }
    found = track_log(
        pd.DataFrame(scenario.range_m, columns=list("ABC")).assign(time_s=scenario.time_s),
        room.anchors(scatter.STATIONS_M),
        survey=pd.DataFrame(survey),
        truth=pd.DataFrame(scenario.track_m, columns=["x_m", "y_m"]).assign(time_s=scenario.time_s),
    ).report
    assert found.method.startswith("particle filter")
    assert found.score.mean_m < 10


def test_the_example_files_are_what_the_simulator_writes(tmp_path):
    write_example(tmp_path)
    for name in ("log", "anchors", "truth", "survey"):
        fresh, kept = (
            pd.read_csv(folder / f"{name}.csv") for folder in (tmp_path, DATA / "example")
        )
        pd.testing.assert_frame_equal(fresh, kept, atol=1.1e-3)
