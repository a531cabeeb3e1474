"""Faults of the logger: clocks, repeats and tags. Each gives the right track or a refusal."""

import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from tests.logtrack.room import both_ways, track
from uwbkit.logtrack import OnlineTracker, score_track, track_log

seeds = pytest.mark.parametrize("seed", range(2))


def score(result, truth):
    return score_track(result.track.assign(time_s=result.track.elapsed_s), truth)


@both_ways
@seeds
@pytest.mark.parametrize(
    ("clock", "unit"),
    [
        (lambda s: (s % 25).round(3), None),
        (lambda s: ((s + 86_385) % 86_400).round(3), None),
        (lambda s: (s * 1e3 + 50_000).round().astype(int) % 2**16, "ms"),
        (lambda s: (s * 1e6 - 1e7).round().astype(int) % 2**32, "us"),
    ],
    ids=["reboot", "midnight", "16 bits", "32 bits"],
)
def test_a_clock_that_goes_back_is_followed_in_the_order_written(clock, unit, seed, online):
    log, truth = room.walk(seed=seed)
    stamped = truth.assign(time_s=clock(truth.time_s))
    result = track(
        log.assign(time_s=clock(log.time_s)), time_unit=unit, online=online, truth=stamped
    )
    assert result.track.time_s.tolist() == stamped.time_s.tolist()
    np.testing.assert_allclose(result.track.elapsed_s, truth.time_s, atol=1e-3)
    assert score(result, truth).rmse_m < (0.06 if online else 0.03)
    assert result.report.score.rmse_m == pytest.approx(score(result, truth).rmse_m, rel=0.05)
    assert "restarts or wraps" in str(result.report)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_truth_may_cover_either_side_of_a_reboot(is_late):
    log, truth = room.walk()
    truth = truth[(truth.time_s >= 25) == is_late]
    log, truth = (each.assign(time_s=(each.time_s % 25).round(3)) for each in (log, truth))
    assert track(log, truth=truth).report.score.rmse_m < 0.03


@both_ways
def test_a_tag_may_be_moved_while_it_reboots(online):
    log, truth = room.walk(lambda t: room.circling(t + 10 * (t >= 20)))
    result = track(log.assign(time_s=(log.time_s % 20).round(3)), online=online)
    assert np.abs(result.track.x_m - truth.x_m).max() < 0.2


def test_files_of_single_anchors_laid_end_to_end_are_no_restart():
    log, _ = room.walk()
    joined = track(log.sort_values("anchor", kind="stable"))
    pd.testing.assert_frame_equal(joined.track, track(log).track)
    assert joined.report.warnings == []


def test_a_track_that_goes_back_in_time_or_holds_two_tags_is_not_scored_as_one():
    truth = room.walk()[1]
    with pytest.raises(ValueError, match="elapsed_s"):
        score_track(truth.assign(time_s=truth.time_s % 20, elapsed_s=truth.time_s), truth)
    with pytest.raises(ValueError, match="several tags"):
        score_track(truth.assign(tag=truth.index // 200), truth)


@both_ways
@seeds
@pytest.mark.parametrize(
    "clock", [np.floor, lambda s: s // 0.5 * 0.5 + s % 0.5 * 0.004], ids=["seconds", "batches"]
)
def test_rounds_that_share_a_stamp_are_spread_over_it(clock, seed, online):
    log, truth = room.walk(seed=seed)
    result = track(log.assign(time_s=clock(log.time_s)), online=online)
    assert score(result, truth).rmse_m < (0.07 if online else 0.045)
    assert np.hypot(result.track.vx_m_s, result.track.vy_m_s).median() == pytest.approx(0.53, 0.1)


def test_coarse_stamps_newest_first_or_only_two():
    log, truth = room.walk()
    log["time_s"] = np.floor(log.time_s)
    assert score(track(log[::-1]), truth).rmse_m < 0.045
    assert score(track(log[:80]), truth).rmse_m < 0.06
    with pytest.raises(ValueError, match="one time stamp"):
        track(log.assign(time_s=0))


def test_dated_files_in_another_order_are_no_restart():
    log, _ = room.walk()
    log["time_s"] += 1.7e9
    pd.testing.assert_frame_equal(track(pd.concat([log[800:], log[:800]])).track, track(log).track)


@both_ways
def test_a_tag_that_hears_only_one_wall_gets_no_mirror_track(online):
    site_m = [[0, 0], [3, 0], [6, 0], [6, 5], [0, 5]]
    log, _ = room.walk(position_m=site_m)
    both = pd.concat([log.assign(tag=1), log[log.anchor <= "C"].assign(tag=2)])
    result = track_log(both, room.anchors(site_m), online=online)
    assert set(result.track.tag) == {"1"}
    assert "1,200 ranges have no track" in str(result.report)


def test_altitudes_beside_a_height_from_the_floor_are_refused_by_name():
    with pytest.raises(ValueError, match="same zero"):
        track_log(room.walk()[0], room.anchors().assign(z_m=402.5), height_m=1)


def test_shuffled_rows_with_coarse_stamps_are_refused():
    log = room.walk()[0].sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="order in which they were written"):
        track(log.assign(time_s=np.floor(log.time_s)))


@pytest.mark.parametrize(("factor", "unit"), [(1e3, None), (1e6, None), (1, "ms"), (1e3, "us")])
def test_an_implausible_time_unit_is_refused(factor, unit):
    log, _ = room.walk()
    with pytest.raises(ValueError, match="time_unit"):
        track(log.assign(time_s=log.time_s * factor), time_unit=unit)


def test_a_slow_log_may_say_that_it_is_in_seconds():
    log, _ = room.walk()
    assert track(log.assign(time_s=log.time_s * 1e3), time_unit="s").report.duration_s == 39_900


def held(log, is_stale):
    return log.assign(range_m=log.range_m.mask(is_stale).groupby(log.anchor).ffill())


@both_ways
@seeds
@pytest.mark.parametrize("stale", ["A", "AB", "ABCD"])
def test_stale_ranges_are_dropped_and_named(stale, seed, online):
    log, truth = room.walk(seed=seed)
    is_stale = log.anchor.isin(list(stale)) & log.time_s.between(20, 30)
    report = track(held(log, is_stale), truth=truth, online=online).report
    assert report.dropped["stale"] == is_stale.sum()
    assert report.score.coverage > 0.85
    assert report.score.rmse_m < (np.inf if stale == "ABCD" else 0.1)
    assert [name for name in room.NAMES if f"'{name}'" in str(report)] == list(stale)


def test_a_live_tracker_passes_over_stale_ranges_too():
    log, truth = room.walk()
    log = held(log, (log.anchor <= "B") & log.time_s.between(20, 30))
    fixes = OnlineTracker(room.anchors(), height_m=1).update_many(*log.to_numpy().T)
    assert np.abs(fixes.position_m[3::4] - truth[["x_m", "y_m"]])[20:].max(axis=None) < 0.3


@seeds
def test_a_logger_that_polls_faster_than_the_radio(seed):
    log, truth = room.walk(round_hz=20, seed=seed)
    report = track(held(log, log.index // 4 % 5 > 0), truth=truth).report
    assert report.dropped["stale"] == pytest.approx(0.8 * len(log), abs=2)
    assert report.score.rmse_m < 0.04


@seeds
@pytest.mark.parametrize("decimals", [1, 2])
def test_a_still_tags_honest_repeats_are_kept(decimals, seed):
    log, _ = room.walk(room.resting, noise_m=0.02, seed=seed)
    report = track(log.round({"range_m": decimals})).report
    assert "stale" not in report.dropped
    assert report.warnings == []


def two_tags(seed):
    first, truth = room.walk(seed=seed)
    second, _ = room.walk(room.resting, seed=seed + 9)
    second = second.assign(time_s=second.time_s + 0.05, device=7)
    return pd.concat([first.assign(device=3), second]).sort_values("time_s", kind="stable"), truth


@both_ways
@pytest.mark.parametrize("column", ["device", "TID", "Tag ID"])
def test_each_tag_gets_its_own_track(column, online):
    log, truth = two_tags(0)
    log = log.rename(columns={"device": column})
    tracks = dict(list(track(log, online=online).track.groupby("tag")))
    assert score_track(tracks["3"], truth).rmse_m < 0.06
    assert tracks["7"][["x_m", "y_m"]].median().tolist() == pytest.approx([2, 1.5], abs=0.03)
    assert track(log, tag=3, truth=truth, online=online).report.score.rmse_m < 0.06


@seeds
def test_a_walking_tag_calibrates_the_anchors_for_a_still_one(seed):
    log, _ = two_tags(seed)
    log["range_m"] += log.anchor.map({"A": 0.3, "B": 0, "C": 0.25, "D": -0.1})
    log = log[(log.device == 3) | (log.anchor != "C")]
    errors_m = [
        np.hypot(*(each[["x_m", "y_m"]].median() - [2, 1.5]))
        for each in (track(log).track.query("tag == '7'"), track(log, tag=7).track)
    ]
    assert errors_m[0] < 0.05 < 0.1 < errors_m[1]


@seeds
def test_tags_that_no_column_tells_apart_are_refused(seed):
    with pytest.raises(ValueError, match="several tags"):
        track(two_tags(seed)[0].drop(columns="device"))


def test_a_column_that_names_the_anchors_end_is_no_tag():
    log, _ = room.walk()
    assert "tag" not in track(log.assign(device=log.anchor)).track


@pytest.mark.parametrize("signed", [True, False])
def test_differences_of_arrival_are_refused_by_name(signed):
    log, _ = room.walk()
    difference_m = log.range_m - log.range_m.shift(1).bfill()
    with pytest.raises(ValueError, match="TDOA"):
        track(log.assign(range_m=difference_m if signed else difference_m.abs()))


def test_degrees_are_refused_by_name():
    degrees = room.CORNERS_M * [1.4e-5, 9e-6, 1] + [8.54, 47.37, 0]
    with pytest.raises(ValueError, match="degrees"):
        track_log(room.walk()[0], room.anchors(degrees), height_m=1)
