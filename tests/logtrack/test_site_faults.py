"""Faults of the site and the radio. Each gives the right track, or an ellipse that holds it."""

import re

import numpy as np
import pytest

from tests.logtrack import room
from tests.logtrack.room import both_ways, track
from uwbkit.logtrack import track_log

seeds = pytest.mark.parametrize("seed", range(3))


def at_ranges(truth):
    return truth[["x_m", "y_m"]].to_numpy().repeat(4, axis=0)


@both_ways
@seeds
@pytest.mark.parametrize("scatter_m", [0, 5], ids=["steady", "erratic"])
@pytest.mark.parametrize("round_hz", [10, 50])
def test_a_jump_of_all_ranges_together_is_rejected(round_hz, scatter_m, seed, online):
    log, truth = room.walk(round_hz=round_hz, seed=seed)
    jump_m = np.resize([9, 31, 17, 24], len(log))
    jump_m = jump_m + np.random.default_rng(seed).uniform(0, scatter_m, len(log))
    log["range_m"] += jump_m * log.time_s.between(15, 17)
    result = track(log, truth=truth, online=online)
    assert result.report.score.rmse_m < (0.15 if online else 0.04)
    assert np.hypot(result.track.vx_m_s, result.track.vy_m_s)[10:].max() < 2


@both_ways
def test_a_sprint_after_a_long_rest_keeps_its_speed(online):
    log, truth = room.walk(lambda t: room.circling(14 * np.clip(t - 60, 0, 8)), duration_s=80)
    result = track(log, truth=truth[truth.time_s.between(61, 67)], online=online)
    assert result.report.score.rmse_m < 0.1
    assert np.hypot(result.track.vx_m_s, result.track.vy_m_s).max() > 7


@seeds
@pytest.mark.parametrize("error_m", [0.5, 1.5])
def test_a_misplaced_anchor_is_named_and_fitted(error_m, seed):
    log, truth = room.walk(seed=seed)
    listed_m = room.CORNERS_M.copy()
    listed_m[seed, :2] += error_m * np.array([np.cos(2 + seed), np.sin(2 + seed)])
    result = track_log(log, room.anchors(listed_m), height_m=1, truth=truth)
    (warning,) = result.report.warnings
    # Half a metre along the line of sight is much like an offset, and the report may say so.
    assert re.match(f"anchor '{room.NAMES[seed]}' (seems|may be) misplaced", warning)
    if error_m > 1:
        np.testing.assert_allclose(result.anchors[["x_m", "y_m"]], room.CORNERS_M[:, :2], atol=0.1)
    assert result.report.score.rmse_m < 0.05


@seeds
def test_if_either_wall_may_be_misplaced_the_ellipse_holds_both(seed):
    log, truth = room.walk(seed=seed)
    listed = room.anchors(room.CORNERS_M + np.outer([0, 1, 1, 0], [0.6, 0, 0]))
    report = track_log(log, listed, height_m=1, truth=truth).report
    assert report.score.coverage > 0.9
    assert "cannot say which" in str(report)


@both_ways
@seeds
@pytest.mark.parametrize("blocked", ["A", "AD"])
def test_the_ellipse_follows_links_that_a_partition_blocks(blocked, seed, online):
    log, truth = room.walk(duration_s=60, seed=seed)
    log["range_m"] += 0.6 * (log.anchor.isin(list(blocked)) & (at_ranges(truth)[:, 0] > 4))
    score = track(log, truth=truth, online=online).report.score
    assert score.coverage > (0.7 if online else 0.8)
    assert online or score.rmse_m < 0.06


@both_ways
@seeds
def test_the_ellipse_allows_for_the_wearers_body(seed, online):
    log, truth = room.walk(duration_s=60, seed=seed)
    heading = at_ranges(truth.diff().bfill()) @ [1, 1j]
    bearing = (np.tile(room.CORNERS_M[:, :2], (len(truth), 1)) - at_ranges(truth)) @ [1, 1j]
    log["range_m"] += 0.5 * (np.abs(np.angle(bearing / heading)) > 2.4)
    score = track(log, truth=truth, online=online).report.score
    assert score.coverage > (0.7 if online else 0.8)
    assert score.half_axis_m < 5 * score.rmse_m


@both_ways
@seeds
def test_a_still_tag_with_an_antenna_delay_gets_no_false_diagnosis(seed, online):
    log, truth = room.walk(room.resting, seed=seed)
    report = track(log.assign(range_m=log.range_m + 0.6), truth=truth, online=online).report
    assert report.warnings == []
    assert report.score.coverage > 0.9


@both_ways
def test_a_large_site_whose_anchors_take_turns_is_healthy(online):
    site_m = 8.0 * np.indices((6, 4)).reshape(2, -1).T
    log, truth = room.walk(lambda t: np.c_[2 + t / 2, 8 + 6 * np.sin(t / 6)], site_m, duration_s=70)
    nearest = log[log.groupby("time_s").range_m.rank() <= 4]
    report = track_log(nearest, room.anchors(site_m), truth=truth, online=online).report
    assert report.warnings == []
    assert report.score.rmse_m < 0.06
