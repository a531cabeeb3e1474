"""Logs that say little: few anchors left, sparse ranges, many walls, and bias in height."""

import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from tests.logtrack.room import both_ways, track
from uwbkit.datasets import lund
from uwbkit.logtrack import track_log

seeds = pytest.mark.parametrize("seed", range(3))


def rambling(time_s):
    return np.c_[3 + 2.5 * np.sin(0.31 * time_s), 2.5 + 2 * np.sin(0.53 * time_s), 1 + 0 * time_s]


@both_ways
@seeds
def test_with_one_anchor_left_the_track_stays_near_and_the_silence_is_blamed(seed, online):
    def stopping(time_s):
        return room.circling(np.minimum(time_s, 22) / 2)

    log, truth = room.walk(stopping, duration_s=90, seed=seed)
    log = log[(log.time_s < 20) | (log.anchor == "A")]
    report = track(log, truth=truth[truth.time_s > 20], online=online).report
    assert report.score.rmse_m < 1 and report.score.coverage > 0.9
    assert "too few anchors were heard" in str(report) and "Spread the" not in str(report)
    assert report.hdop < 2


@both_ways
@pytest.mark.parametrize("pair", ["AC", "BD", "AB"])
def test_with_two_anchors_left_the_ellipse_covers_the_mirror_image(pair, online):
    log, truth = room.walk(rambling, duration_s=120)
    log = log[(log.time_s < 20) | log.anchor.isin(list(pair))]
    assert track(log, truth=truth, online=online).report.score.coverage > 0.75


def test_a_tag_that_keeps_well_to_one_side_of_two_anchors_keeps_a_small_ellipse():
    log, truth = room.walk(lambda t: room.circling(t) * [1, 0.5, 1] + [0, 2.5, 0], duration_s=80)
    score = track(log[(log.time_s < 20) | log.anchor.isin(["A", "B"])], truth=truth).report.score
    assert score.rmse_m < 0.1 and score.half_axis_m < 1  # the mirror image is 7 m away


@both_ways
@seeds
def test_sparse_ranges_cause_no_excursions(seed, online):
    log, truth = room.walk(rambling, duration_s=300, seed=seed)
    log = log.assign(time_s=log.time_s + log.index % 4 / 40).sample(frac=0.05, random_state=seed)
    score = track(log.sort_index(), truth=truth, online=online).report.score
    assert score.rmse_m < (1.5 if online else 0.3) and score.coverage > 0.75


@both_ways
@seeds
def test_small_offsets_of_both_signs_are_no_misplaced_anchor(seed, online):
    position_m = [[0, 0, 0], [3, 5, 0], [6, 0, 2], [6, 5, 2], [0, 5, 2], [6, 2, 0]]
    log, truth = room.walk(rambling, position_m, duration_s=60, seed=seed)
    log["range_m"] += np.resize([0.1, -0.13, 0.03, -0.14, 0.02, 0.08], len(log))
    report = track_log(log, room.anchors(position_m), truth=truth, online=online).report
    assert report.warnings == [] and report.score.rmse_m < (0.09 if online else 0.06)


def through_walls(seed):
    """An office of 5 m rooms. Each wall that a link crosses adds a delay of its own."""
    rng = np.random.default_rng(seed)
    position_m = np.array([[x, y, 2.5] for x in (0.3, 9, 19.7) for y in (0.3, 11.7)])
    log, truth = room.walk(lambda t: rambling(t / 3) * [3.3, 2.4, 1], position_m, 150, 4, seed=seed)
    tag_m = truth[["x_m", "y_m"]].to_numpy().repeat(len(position_m), axis=0)
    anchor_m = np.tile(position_m[:, :2], (len(truth), 1))
    for axis, at_m in ((0, 5), (0, 10), (0, 15), (1, 4), (1, 8)):
        is_crossed = (tag_m[:, axis] < at_m) != (anchor_m[:, axis] < at_m)
        stretch = (tag_m[:, 1 - axis] + anchor_m[:, 1 - axis]) // 4
        log["range_m"] += is_crossed * rng.exponential(0.25, 12)[stretch.astype(int)]
    return log, room.anchors(position_m), truth


@seeds
def test_many_walls_are_not_blamed_on_the_anchors(seed):
    log, anchors, truth = through_walls(seed)
    result = track_log(log, anchors, height_m=1, truth=truth)
    assert "misplaced" not in str(result.report)
    assert result.report.anchors.moved_m.max() < 0.2 and result.report.score.coverage > 0.75


@seeds
def test_mostly_long_ranges_are_blamed_on_blocked_links(seed):
    log, anchors, truth = through_walls(seed)
    cell = (truth[["x_m", "y_m"]].to_numpy().repeat(6, axis=0) // 3 @ [6, 60]).astype(int)
    log["range_m"] += (
        0.4 * np.random.default_rng(seed).exponential(1, 300)[cell + log.index % 6] ** 2
    )
    report = track_log(log, anchors, height_m=1).report
    assert "many links seem blocked" in str(report) and "misplaced" not in str(report)


@both_ways
@seeds
def test_a_stated_sd_is_honoured(seed, online):
    log, anchors, _ = through_walls(seed)
    exact = anchors.assign(sd_x_m=0.005, sd_y_m=0.005)
    result = track_log(log, exact, height_m=1, online=online)
    pd.testing.assert_frame_equal(result.anchors, anchors.iloc[:, :3], atol=0.015)
    assert "misplaced" not in str(result.report)


@both_ways
def test_the_heights_sd_allows_for_an_antenna_that_reads_long_downwards(online):
    box_m = np.array([[x, y, z] for x in (0, 6) for y in (0, 5) for z in (0.2, 2.5)])
    log, truth = room.walk(rambling, box_m)
    away_m = (truth[["x_m", "y_m", "z_m"]].to_numpy()[:, None] - box_m).reshape(-1, 3)
    log["range_m"] += 0.25 * away_m[:, 2] / np.linalg.norm(away_m, axis=1)
    found = track_log(log, room.anchors(box_m), online=online).track
    assert np.median(found.z_m - 1) > 0.15  # no log can show this error
    assert (np.abs(found.z_m - 1) < 1.96 * found.sd_z_m).mean() > 0.7


def test_feet_are_refused_although_a_measured_flight_has_much_local_bias(need_data):
    need_data("lund")
    run = lund.load_lund("7")
    with pytest.raises(ValueError, match="they seem to be in feet"):
        track_log(run.log.assign(range_m=run.log.range_m / 0.3048), run.anchors)
