"""One gross fault where few anchors are to spare: a small array, three anchors, a still tag."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from tests.logtrack.room import both_ways
from uwbkit.logtrack import OnlineTracker, score_track, track_log

seeds = pytest.mark.parametrize("seed", range(3))
CANNOT_SAY = "cannot say what is wrong"
ARRAY_M = np.array([[2.5, -0.9, 0.5], [2.5, -0.9, 2], [2.5, 0.9, 2], [0.7, 0.9, 0.5]])
SQUARE_M = np.array([[0, 0, 2.5], [4, 0, 2.5], [4, 4, 2.5], [0, 4, 2.5]])


def afar(time_s):
    """From beside a small array out to 35 m, and to and fro."""
    x_m = -2 + 0.3 * time_s
    return np.c_[x_m, np.where(x_m < 8, -4, -4 * np.cos((x_m - 8) * 0.6)), np.ones(len(x_m))]


def outside(time_s):
    return np.c_[16 + 6 * np.sin(0.13 * time_s), 2 + 7 * np.sin(0.1 * time_s), np.ones(len(time_s))]


def far_walk(seed=0, path=afar, position_m=ARRAY_M, **options):
    return room.walk(path, position_m, duration_s=120, noise_m=0.03, seed=seed, **options)


def listed(position_m, anchor, error_m):
    position_m = position_m.copy()
    position_m[anchor, :2] += error_m
    return room.anchors(position_m)


def report(log, truth, anchors=None, **options):
    anchors = room.anchors(ARRAY_M) if anchors is None else anchors
    return track_log(log, anchors, height_m=1, truth=truth, **options).report


@both_ways
@seeds
def test_a_healthy_small_array_draws_no_diagnosis(seed, online):
    found = report(*far_walk(seed), online=online)
    (warning,) = found.warnings
    assert "the layout multiplies" in warning
    assert found.score.half_axis_m < 1.5


@seeds
@pytest.mark.parametrize(("anchor", "error_m"), [(3, (1.4, 0.4)), (2, (-1.2, 0.8))])
def test_a_small_array_is_not_turned_to_suit_a_misplaced_anchor(anchor, error_m, seed):
    log, truth = room.walk(afar, ARRAY_M, duration_s=120, noise_m=0.03, seed=seed)
    listed_m = ARRAY_M.copy()
    listed_m[anchor, :2] += error_m
    found = track_log(log, room.anchors(listed_m), height_m=1, truth=truth)
    np.testing.assert_allclose(found.anchors[["x_m", "y_m"]], ARRAY_M[:, :2], atol=0.05)
    assert found.report.score.rmse_m < 0.6 and found.report.score.coverage > 0.9
    assert " s on." not in str(found.report)


@seeds
@pytest.mark.parametrize("until_s", [np.inf, 78], ids=["step", "short spell"])
def test_a_jump_in_one_link_of_a_small_array_is_not_taken_for_a_swerve(until_s, seed):
    log, truth = room.walk(afar, ARRAY_M, duration_s=120, noise_m=0.03, seed=seed)
    log.loc[(log.anchor == "C") & log.time_s.between(70, until_s), "range_m"] += 0.5
    report = track_log(log, room.anchors(ARRAY_M), height_m=1, truth=truth).report
    assert report.score.rmse_m < 0.4 and "'C'" in str(report.warnings)


@pytest.mark.parametrize("anchor", range(4))
@pytest.mark.parametrize("error_m", [(1.4, 0.5), (-1.5, -0.2), (-1.3, 0.8)])
def test_a_small_array_with_a_gross_fault_is_tracked_online_or_refused(anchor, error_m):
    log, truth = room.walk(afar, ARRAY_M, duration_s=120, noise_m=0.03)
    listed_m = ARRAY_M.copy()
    listed_m[anchor, :2] += error_m
    try:
        found = track_log(log, room.anchors(listed_m), height_m=1, truth=truth, online=True)
    except ValueError as refusal:
        assert "misplaced" in str(refusal)
    else:
        assert found.report.score.coverage > 0.6


@pytest.mark.parametrize("anchor", range(2))
@pytest.mark.parametrize("error_m", [(1.4, 0.5), (-2, -2.2), (1, -8)])
def test_a_small_array_finds_an_anchor_that_the_others_can_spare(anchor, error_m):
    log, truth = far_walk()
    found = track_log(log, listed(ARRAY_M, anchor, error_m), height_m=1, truth=truth)
    np.testing.assert_allclose(found.anchors[["x_m", "y_m"]], ARRAY_M[:, :2], atol=0.05)
    assert f"anchor '{room.NAMES[anchor]}' seems misplaced" in str(found.report)
    assert found.report.score.rmse_m < 0.6 and found.report.score.coverage > 0.9
    assert found.report.score.half_axis_m < 2


@pytest.mark.parametrize("anchor", [2, 3])
@pytest.mark.parametrize("error_m", [(1.4, 0.5), (-2.5, 1.6), (2, -2.2)])
def test_if_the_others_stand_in_a_line_the_ellipse_holds_the_mirror_image(anchor, error_m):
    found = report(*far_walk(), listed(ARRAY_M, anchor, error_m))
    assert found.score.coverage > 0.9
    assert CANNOT_SAY in str(found)


@pytest.mark.parametrize("anchor", range(4))
@pytest.mark.parametrize("error_m", [(1.4, 0.5), (-2.5, 1.6)])
def test_online_the_ellipse_holds_the_truth_despite_a_misplaced_anchor(anchor, error_m):
    assert report(*far_walk(), listed(ARRAY_M, anchor, error_m), online=True).score.coverage > 0.7


@pytest.mark.parametrize("restart_s", [np.inf, 20])
def test_the_online_tracker_finds_a_blunder_from_the_past_alone(restart_s):
    log, truth = far_walk()
    tracker = OnlineTracker(listed(ARRAY_M, 0, (-2, 2.2)), height_m=1)
    for is_later, part in log.groupby(log.time_s >= restart_s):
        tracker.restart()
        time_s = part.time_s - (restart_s if is_later else 0)
        fixes = tracker.update_many(time_s, part.anchor, part.range_m)
    np.testing.assert_allclose(tracker.calibration.site.position_m, ARRAY_M[:, :2], atol=0.1)
    error_m = fixes.position_m[-1600::4] - truth[["x_m", "y_m"]][-400:]
    assert np.median(np.linalg.norm(error_m, axis=1)) < 0.7


@both_ways
@pytest.mark.parametrize("anchor", range(4))
def test_one_long_link_of_a_small_array_is_neither_a_swap_nor_a_turn(anchor, online):
    log, truth = far_walk()
    log["range_m"] += 1.5 * (log.anchor == room.NAMES[anchor])
    found = report(log, truth, online=online)
    assert found.swaps == [] and found.score.coverage > 0.7
    assert online or found.score.rmse_m < 0.6


@both_ways
@pytest.mark.parametrize("anchor", range(4))
@pytest.mark.parametrize("error_m", [(0.5, 0.5), (-2.2, 2)])
def test_a_misplaced_corner_of_a_square_is_not_taken_for_a_swap(anchor, error_m, online):
    log, truth = far_walk(path=outside, position_m=SQUARE_M)
    found = report(log, truth, listed(SQUARE_M, anchor, error_m), online=online)
    assert found.swaps == [] and found.score.coverage > 0.7
    assert online or found.score.rmse_m < 0.4


@pytest.mark.parametrize("anchor", room.NAMES)
@pytest.mark.parametrize("round_hz", [2.5, 10])
@pytest.mark.parametrize("when", ["from 70.0 s on", "until 70.0 s"])
def test_a_step_is_laid_on_the_link_that_jumped(when, round_hz, anchor):
    log, truth = far_walk(round_hz=round_hz)
    is_long = (log.time_s >= 70) == when.startswith("from")
    log["range_m"] += 0.45 * (is_long & (log.anchor == anchor))
    found = report(log, truth)
    size_m = re.search(f"anchor '{anchor}' reads (.*) m long {when}", str(found))[1]
    assert float(size_m) == pytest.approx(0.45, abs=0.06)
    assert found.score.rmse_m < 0.6 and found.score.coverage > 0.9


@pytest.mark.parametrize("anchor", room.NAMES)
@pytest.mark.parametrize("size_m", [0.5, 1.5])
def test_a_spell_is_taken_out_even_if_a_swerve_would_fit_it(size_m, anchor):
    log, truth = far_walk()
    log["range_m"] += size_m * ((log.anchor == anchor) & log.time_s.between(70, 90))
    found = report(log, truth)
    assert found.score.rmse_m < 0.4 and f"links to '{anchor}' were blocked" in str(found)


@pytest.mark.parametrize("anchor", room.NAMES)
def test_the_online_filter_does_not_leap_to_suit_one_blocked_link(anchor):
    log, truth = far_walk()
    log = log.sample(frac=0.85, random_state=0).sort_index()
    log["range_m"] += 0.8 * ((log.anchor == anchor) & log.time_s.between(70, 80))
    assert report(log, truth[truth.time_s.between(70, 80)], online=True).score.rmse_m < 1


@pytest.mark.parametrize("anchor", room.NAMES)
def test_a_blockage_with_soft_edges_is_not_taken_for_a_dash(anchor):
    log, truth = far_walk()
    log["range_m"] += (log.anchor == anchor) * np.clip(5 - np.abs(log.time_s - 80) / 2, 0, 1)
    assert report(log, truth[truth.time_s.between(70, 90)]).score.rmse_m < 0.6


@seeds
def test_a_real_dash_far_from_a_small_array_is_kept(seed):
    def dashing(time_s):
        return afar(time_s) + np.outer(np.clip(5 - np.abs(time_s - 80) / 2, 0, 1), [0, 12, 0])

    log, truth = far_walk(seed, dashing)
    found = report(log, truth[truth.time_s.between(70, 90)])
    assert found.score.rmse_m < 0.6 and "blocked" not in str(found)


def test_a_sloppy_array_may_be_turned_and_the_ellipse_allows_for_it():
    log, truth = far_walk()
    errors_m = np.random.default_rng(0).normal(0, [0.15, 0.15, 0], (8, 4, 3))
    held = [report(log, truth, room.anchors(ARRAY_M + each)).score.coverage for each in errors_m]
    assert np.mean(held) > 0.85


@pytest.mark.parametrize("in_feet", ["they", "the anchors"])
def test_feet_are_refused_from_afar(in_feet):
    log, _ = far_walk()
    range_factor, anchor_factor = (1 / 0.3048, 1) if in_feet == "they" else (1, 1 / 0.3048)
    log["range_m"] *= range_factor
    with pytest.raises(ValueError, match=f"{in_feet} seem to be in feet"):
        track_log(log, room.anchors(ARRAY_M * anchor_factor), height_m=anchor_factor)


@pytest.mark.parametrize("delay_m", [8, 10, 12])
def test_a_delay_that_triples_the_ranges_is_not_taken_for_feet(delay_m):
    log, truth = room.walk()
    found = report(log.assign(range_m=log.range_m + delay_m), truth, room.anchors())
    assert found.score.rmse_m < 0.05


@both_ways
@pytest.mark.parametrize("anchor", range(3))
@pytest.mark.parametrize("delay_m", [0, 0.5])
def test_three_anchors_with_one_misplaced_give_an_ellipse_that_holds(delay_m, anchor, online):
    log, truth = room.walk(position_m=room.CORNERS_M[:3], duration_s=80)
    anchors = listed(room.CORNERS_M[:3], anchor, (-1.5, 0.4))
    found = report(log.assign(range_m=log.range_m + delay_m), truth, anchors, online=online)
    assert found.score.coverage > (0.7 if online else 0.9)


@both_ways
@pytest.mark.parametrize("round_hz", [2.5, 10])
def test_a_swap_in_a_triangle_is_not_taken_for_a_misplaced_third_corner(round_hz, online):
    log, truth = room.walk(position_m=room.CORNERS_M[:3], duration_s=80, round_hz=round_hz)
    log["anchor"] = log.anchor.replace({"A": "C", "C": "A"})
    found = report(log, truth, room.anchors(room.CORNERS_M[:3]), online=online)
    assert found.swaps == [("A", "C")] and found.score.rmse_m < 0.2


@both_ways
@seeds
def test_a_healthy_even_triangle_draws_no_swap(seed, online):
    even_m = np.array([[0, 0, 2.5], [6, 0, 2.5], [3, 5.2, 2.5]])
    found = report(*room.walk(position_m=even_m, seed=seed), room.anchors(even_m), online=online)
    assert found.warnings == [] and found.score.half_axis_m < 0.5


@both_ways
@pytest.mark.parametrize("delay_m", [0.3, 0.6])
def test_a_still_tags_delay_is_not_laid_on_one_of_three_anchors(delay_m, online):
    log, truth = room.walk(room.resting, room.CORNERS_M[:3])
    log["range_m"] += delay_m
    found = report(log, truth, room.anchors(room.CORNERS_M[:3]), online=online)
    assert found.warnings == [] and found.score.coverage > 0.9


@pytest.mark.parametrize("anchor", room.NAMES[:3])
def test_three_still_ranges_that_cannot_meet_give_an_ellipse_that_holds(anchor):
    log, truth = room.walk(room.resting, room.CORNERS_M[:3])
    log["range_m"] += 12.0 * (log.anchor == anchor)
    assert report(log, truth, room.anchors(room.CORNERS_M[:3])).score.coverage > 0.9


@pytest.mark.parametrize("anchor", room.NAMES)
@pytest.mark.parametrize(
    ("place_m", "delay_m", "long_m"), [((8.8, 3.6), 0.5, 0.7), ((2.2, 5.5), 0, 4)]
)
def test_a_still_tags_long_link_is_no_delay_and_no_swap(place_m, delay_m, long_m, anchor):
    hall_m = room.CORNERS_M * [10 / 6, 8 / 5, 1]
    log, truth = room.walk(lambda time_s: np.tile([*place_m, 1], (len(time_s), 1)), hall_m)
    log["range_m"] += delay_m + long_m * (log.anchor == anchor)
    found = report(log, truth, room.anchors(hall_m))
    assert found.swaps == [] and found.score.coverage > 0.9


@seeds
def test_swapped_ids_show_even_on_a_still_tag(seed):
    position_m = np.array([[0, 0, 2.5], [7, 1, 2.5], [6, 5, 2.5], [-1, 4, 2.5], [3, -2, 2.5]])
    log, truth = room.walk(room.resting, position_m, seed=seed)
    log["anchor"] = log.anchor.replace({"A": "B", "B": "A"})
    found = report(log, truth, room.anchors(position_m))
    assert found.swaps == [("A", "B")] and found.score.rmse_m < 0.05


@pytest.mark.parametrize("anchor", room.NAMES)
def test_a_step_is_taken_out_of_a_still_tags_log(anchor):
    log, truth = room.walk(room.resting)
    log["range_m"] += 1.0 * ((log.anchor == anchor) & (log.time_s >= 15))
    assert report(log, truth, room.anchors()).score.rmse_m < 0.05


def test_each_tag_has_its_step_taken_out():
    walks = {
        tag: room.walk(lambda t, k=k: room.circling(t + 9 * k), room.CORNERS_M[:3], 60 - k, seed=k)
        for k, tag in enumerate("ab")
    }
    log = pd.concat([log.assign(tag=tag) for tag, (log, _) in walks.items()])
    log["range_m"] += 1.0 * ((log.anchor == "B") & (log.time_s >= 30))
    track = track_log(log, room.anchors(room.CORNERS_M[:3]), height_m=1).track
    for tag, (_, truth) in walks.items():
        assert score_track(track[track.tag == tag], truth).rmse_m < 0.15


@pytest.mark.parametrize("seed", range(6))
def test_noise_alone_is_no_fault_of_the_anchors(seed):
    log, truth = room.walk(position_m=room.CORNERS_M[:3], duration_s=60, noise_m=0.3, seed=seed)
    assert CANNOT_SAY not in str(report(log, truth, room.anchors(room.CORNERS_M[:3])))


@both_ways
def test_a_misplaced_anchor_does_not_hide_that_the_layout_is_a_line(online):
    wall_m = np.array([[0, -1, 2.5], [6, -1, 2.5], [3, -1, 2.5], [4.5, -0.95, 2.5]])
    log, truth = room.walk(position_m=wall_m)
    anchors = listed(wall_m, 1, (-1, 2))
    assert report(log, truth, anchors, near_m=(3, 3), online=online).score.coverage > 0.7
    with pytest.raises(ValueError, match=r"'B' seems misplaced.*mirror image"):
        report(log, truth, anchors, online=online)


def test_the_online_ellipse_stays_finite_while_one_anchor_is_heard():
    log, _ = room.walk()
    log = log[(log.index < 3) | (log.anchor == "C") | (log.time_s > 20)]
    fixes = OnlineTracker(room.anchors(), height_m=1).update_many(*log.T.to_numpy())
    assert np.isfinite(fixes.covariance_m2[2:]).all()
