"""The inputs that people bring, each with its right answer."""

import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from tests.logtrack.room import both_ways, track
from uwbkit.logtrack import track_log


def last(result, *columns):
    return result.track[list(columns or ("x_m", "y_m"))].iloc[-1].tolist()


@both_ways
def test_anchors_in_one_plane_need_a_height_or_a_side(online):
    with pytest.raises(ValueError, match=r"one plane.*`height_m`.*`side`"):
        track_log(room.one_fix(), room.anchors(), online=online)
    for side, z_m in (("below", 1), ("above", 4)):
        result = track_log(room.one_fix(), room.anchors(), side=side, online=online)
        assert last(result, "x_m", "y_m", "z_m") == pytest.approx([2, 1.5, z_m], abs=1e-3)


@both_ways
def test_a_moving_tag_keeps_to_its_side(online):
    log, truth = room.walk()
    result = track_log(log, room.anchors(), side="below", truth=truth, online=online)
    assert result.report.score.vertical_rmse_m < 0.1


@both_ways
def test_a_tag_that_touches_the_anchors_plane_comes_back_on_its_own_side(online):
    def bouncing(time_s):
        return room.circling(time_s) + np.outer(1.5 - 1.5 * np.abs(np.cos(time_s / 3)), [0, 0, 1])

    track = track_log(room.walk(bouncing)[0], room.anchors(), side="below", online=online).track
    assert track.z_m.max() <= 2.5 + 1e-9


@both_ways
@pytest.mark.parametrize("n_anchors", [2, 3])
def test_a_point_settles_the_side_of_anchors_in_a_line(n_anchors, online):
    line_m = np.linspace([-1, 0], [7, 0], n_anchors)
    log, truth = room.walk(position_m=line_m)
    for sign in (1, -1):
        mirrored = truth.assign(y_m=sign * truth.y_m)
        options = {"near_m": (3, sign), "truth": mirrored, "online": online}
        assert track_log(log, room.anchors(line_m), **options).report.score.rmse_m < 0.2
    with pytest.raises(ValueError, match="`near_m`"):
        track_log(log, room.anchors(line_m), near_m=(3, 0))


@both_ways
def test_a_point_settles_the_side_of_a_wall(online):
    wall_m = [[0, 0, 0], [6, 0, 0], [6, 0, 3], [0, 0, 3]]
    log, truth = room.walk(position_m=wall_m)
    result = track_log(log, room.anchors(wall_m), near_m=(3, 2), truth=truth, online=online)
    assert result.report.score.rmse_m < 0.15


@both_ways
def test_a_tag_in_the_anchors_plane_has_no_mirror_image(online):
    level_m = room.CORNERS_M - [0, 0, 1.3]
    log, truth = room.walk(position_m=level_m)
    result = track_log(log, room.anchors(level_m), truth=truth, online=online)
    assert result.report.score.rmse_m < 0.06
    assert list(result.track) == list(track_log(log, room.anchors(), side="below").track)
    assert (np.abs(result.track.z_m - 1) < result.track.sd_z_m).all()


@both_ways
def test_the_anchors_stated_uncertainty_reaches_the_ellipse(online):
    log, _ = room.walk()
    doubtful = room.anchors().assign(sd_x_m=0.6, sd_y_m=0.0)
    sd_x_m, sd_y_m = last(track_log(log, doubtful, height_m=1, online=online), "sd_x_m", "sd_y_m")
    assert sd_x_m == pytest.approx(0.6 / 2, rel=0.2)  # the mean of four: the frame's own doubt
    assert sd_y_m < sd_x_m / 2


def test_frequent_error_codes_are_outliers_and_not_another_unit(rng):
    log, truth = room.walk()
    coded = log.assign(range_m=log.range_m.where(rng.random(len(log)) > 0.3, 65535))
    assert track(coded, truth=truth).report.score.rmse_m < 0.04


def test_nearly_flat_anchors_show_in_the_vertical_uncertainty():
    position_m = room.CORNERS_M - [[0, 0, 0], [0, 0, 0.3]] * 2
    range_m = np.linalg.norm(position_m - [2, 1.5, 2], axis=1)
    result = track_log(room.one_fix(range_m), room.anchors(position_m))
    assert last(result, "x_m", "y_m", "z_m") == pytest.approx([2, 1.5, 2], abs=1e-3)
    assert (result.report.hdop, result.report.vdop) == pytest.approx((1.03, 4.48), abs=0.005)
    sd_x, sd_y, sd_z = last(result, "sd_x_m", "sd_y_m", "sd_z_m")
    assert sd_z > 4 * np.hypot(sd_x, sd_y)


def test_the_log_settles_the_side_of_nearly_flat_anchors_only_if_it_can():
    position_m = room.CORNERS_M - [[0, 0, 0], [0, 0, 0.7]] * 2
    log, truth = room.walk(position_m=position_m)
    result = track_log(log, room.anchors(position_m), truth=truth)
    assert result.report.score.vertical_rmse_m < 0.1
    position_m = room.CORNERS_M - [[0, 0, 0], [0, 0, 0.06]] * 2
    with pytest.raises(ValueError, match="`side`"):
        track_log(room.walk(room.resting, position_m)[0], room.anchors(position_m))


def test_a_tag_may_wander_between_the_walls_of_a_corridor():
    position_m = [[0, 0], [10, 2], [20, 0], [30, 2], [40, 0]]
    log, truth = room.walk(lambda t: np.c_[2 + 0.9 * t, 1 + 0.6 * np.sin(t / 3)], position_m)
    assert track_log(log, room.anchors(position_m), truth=truth).report.score.rmse_m < 0.1


@both_ways
@pytest.mark.parametrize(
    ("range_m", "reason"), [(0, "zero or negative"), (-2, "zero or negative"), (300, "outliers")]
)
def test_an_absurd_range_is_dropped_and_counted(range_m, reason, online):
    result = track(room.one_fix([*room.EXACT_M[:3], range_m]), online=online)
    assert last(result) == pytest.approx([2, 1.5], abs=1e-3)
    assert (result.report.dropped, result.report.n_used) == ({reason: 1}, 3)


def test_an_anchor_that_is_always_absurd_is_rejected_and_named():
    log, truth = room.walk()
    report = track(
        log.assign(range_m=log.range_m.where(log.anchor != "D", log.range_m + 300)), truth=truth
    ).report
    assert report.dropped == {"outliers": 400}
    assert report.score.rmse_m < 0.04
    assert "anchor 'D' misfits" in str(report)


@both_ways
@pytest.mark.parametrize("delay_m", [0.5, 154])
def test_a_survey_of_one_point_recovers_the_antenna_delay(delay_m, online):
    log = room.one_fix(np.add(room.EXACT_M, delay_m))
    result = track(log, survey=log.assign(true_range_m=room.EXACT_M), online=online)
    assert result.report.anchors.offset_m.tolist() == pytest.approx([delay_m] * 4, abs=0.01)
    assert last(result) == pytest.approx([2, 1.5], abs=0.03)  # four ranges may be biased


def test_an_unset_antenna_delay_without_a_survey_is_pointed_out():
    log, _ = room.walk()
    assert "antenna delay" in str(track(log.assign(range_m=log.range_m + 154)).report)


def swapped(log, first, second):
    return log.assign(anchor=log.anchor.replace({first: second, second: first}))


@both_ways
def test_swapped_ids_are_named(online):
    assert "misfit" in str(track(swapped(room.one_fix(), "A", "B"), online=online).report)
    # In a rectangle, swapping the other two gives the mirror image.
    report = track(swapped(room.walk()[0], "A", "B"), online=online).report
    assert report.swaps == [("A", "B"), ("C", "D")]
    assert "'A' and 'B'" in str(report)


def test_an_irregular_layout_leaves_one_suspect_pair_and_a_bias_none():
    position_m = [[0, 0], [4, -1], [7, 1], [6, 5], [-1, 4]]
    log, _ = room.walk(position_m=position_m)
    assert track_log(swapped(log, "B", "D"), room.anchors(position_m)).report.swaps == [("B", "D")]
    assert (
        track_log(log.assign(range_m=log.range_m + 1), room.anchors(position_m)).report.swaps == []
    )


@pytest.mark.parametrize("log", [room.one_fix(), room.walk()[0]], ids=["one fix", "walk"])
@pytest.mark.parametrize(
    ("factor", "hint"),
    [(1000, "millimetres: give `unit` mm"), (100, "`unit` cm")],
)
def test_ranges_in_another_unit_are_refused(log, factor, hint):
    with pytest.raises(ValueError, match=hint):
        track(log.assign(range_m=log.range_m * factor))


def test_feet_are_recognised_on_a_moving_tag():
    log, _ = room.walk()
    with pytest.raises(ValueError, match="feet"):
        track(log.assign(range_m=log.range_m / 0.3048))


def test_the_unit_is_honoured_and_checked():
    in_mm = room.one_fix(np.multiply(room.EXACT_M, 1000))
    assert last(track(in_mm, unit="mm")) == pytest.approx([2, 1.5], abs=1e-3)
    with pytest.raises(ValueError, match="leave out `unit`"):
        track(room.one_fix(), unit="mm")
    with pytest.raises(ValueError, match="anchors seem to be in centimetres"):
        track_log(room.one_fix(), room.anchors(room.CORNERS_M * 100), side="below")


@both_ways
def test_the_order_of_rows_and_the_shape_of_the_table_make_no_difference(online):
    log, _ = room.walk()
    result = track(log, online=online)
    assert (result.report.n_used, len(result.track)) == (1600, 400)
    wide = log.pivot(index="time_s", columns="anchor", values="range_m").reset_index()
    for other in (log.sample(frac=1, random_state=1), wide.iloc[::-1, ::-1], pd.concat([log, log])):
        pd.testing.assert_frame_equal(track(other, online=online).track, result.track)


@both_ways
def test_a_nan_and_a_silence_while_the_tag_turns(online):
    log, truth = room.walk(duration_s=60)
    log.loc[700, "range_m"] = np.nan
    log.loc[log.time_s == 30, "range_m"] = np.nan
    log = log[~log.time_s.between(20, 40, "neither") | (log.time_s == 30)]
    result = track(log, online=online)
    sd_m = result.track.set_index("time_s").sd_x_m
    assert result.report.dropped["empty"] == 5
    assert result.report.gaps_s == [(20, 40)]
    assert sd_m[30] > 10 * sd_m[19]
    regained = result.track[result.track.time_s > 41].merge(truth, on="time_s")
    assert np.hypot(regained.x_m_x - regained.x_m_y, regained.y_m_x - regained.y_m_y).max() < 0.15


@both_ways
@pytest.mark.parametrize("path", [room.circling, room.resting])
@pytest.mark.parametrize("anchor", ["A", "C", "D"])
def test_an_anchor_that_reads_short_from_mid_log_is_named(anchor, path, online):
    log, truth = room.walk(path)
    log.loc[(log.anchor == anchor) & (log.time_s >= 20), "range_m"] -= 0.5
    report = track(log, truth=truth, online=online).report
    assert report.score.rmse_m < (0.09 if online else 0.03)
    assert any(f"'{anchor}' reads 0.{cm} m short" in str(report) for cm in range(40, 57))
    assert [name for name in room.NAMES if f"'{name}'" in str(report)] == [anchor]


@pytest.mark.parametrize(
    "stamps",
    [
        lambda ms: 1_734_501_485_318_213_939 + ms * 10**6,
        lambda ms: 1_734_501_485_318 + ms,
        lambda ms: pd.Timestamp("2024-12-18 23:59:50.123456789") + pd.to_timedelta(ms, "ms"),
        lambda ms: (pd.Timestamp("2024-12-18 23:59:50.5") + pd.to_timedelta(ms, "ms")).astype(str),
    ],
    ids=["epoch ns", "epoch ms", "date-times", "date-times as text"],
)
def test_any_clock_gives_the_same_track_and_keeps_its_stamps(stamps):
    log, truth = room.walk(duration_s=15)
    plain = track(log, truth=truth)
    log, truth = (
        t.assign(time_s=stamps((t.time_s * 1000).round().astype(int))) for t in (log, truth)
    )
    result = track(log, truth=truth)
    assert result.track.time_s.astype(str).tolist() == truth.time_s.astype(str).tolist()
    np.testing.assert_allclose(result.track.iloc[:, 1:], plain.track.iloc[:, 1:], atol=1e-6)
    assert result.report.score.rmse_m == pytest.approx(plain.report.score.rmse_m, rel=1e-4)


def test_milliseconds_since_power_on_are_named_by_an_option():
    log, _ = room.walk(duration_s=15)
    result = track(log.assign(time_s=log.time_s * 1000), time_unit="ms")
    np.testing.assert_allclose(result.track.iloc[:, 1:], track(log).track.iloc[:, 1:], atol=1e-6)


@both_ways
@pytest.mark.parametrize("wild_s", [1e12, -1e9, 1e300, np.inf])
def test_a_wild_time_stamp_costs_one_range(wild_s, online):
    log, _ = room.walk(duration_s=15)
    expected = track(log.drop(77), online=online).track
    log.loc[77, "time_s"] = wild_s
    result = track(log, online=online)
    assert sum(result.report.dropped.values()) == 1
    np.testing.assert_allclose(result.track, expected, atol=1e-6)


@both_ways
def test_a_log_that_resumes_years_later_is_tracked_on_both_sides(online):
    log, truth = (t.assign(time_s=t.time_s + 1e8 * (t.time_s >= 20)) for t in room.walk())
    report = track(log, truth=truth, online=online).report
    assert report.score.p95_m < 0.1
    assert len(report.gaps_s) == 1


def test_map_coordinates_lose_no_precision():
    log, _ = room.walk(duration_s=15)
    far = track_log(log, room.anchors(room.CORNERS_M + np.array([5e5, 6e6, 0])), height_m=1.0).track
    np.testing.assert_allclose(far.y_m - 6e6, track(log).track.y_m, atol=1e-4)


def test_unrelated_fixes_are_not_smoothed_together(rng):
    places_m = rng.uniform([1, 1, 1], [5, 4, 1], (40, 3))
    log, truth = room.walk(lambda _: places_m, round_hz=1)
    assert track(log, truth=truth).report.score.rmse_m < 0.08


@both_ways
def test_the_truth_and_the_inputs_are_left_alone(online):
    log, truth = room.walk(duration_s=15)
    copy = log.copy()
    scored = track(log, truth=truth.assign(time_s=truth.time_s - 0.4), online=online)
    pd.testing.assert_frame_equal(scored.track, track(log, online=online).track)
    pd.testing.assert_frame_equal(log, copy)
    assert scored.report.score.clock_shift_s == pytest.approx(0.4, abs=0.03)
    assert "not applied" in str(scored.report)


LINE = room.anchors([[0, 0], [2, 1], [4, 2], [6, 3]])
WALL = room.anchors([[0, 0, 0], [6, 0, 0], [6, 0, 3], [0, 0, 3]])
SURVEY = room.one_fix().assign(true_range_m=room.EXACT_M)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log": room.one_fix().iloc[:0]}, "it is empty"),
        ({"log": room.one_fix([0, 0, np.nan, -1])}, "1 empty, 3 zero or negative"),
        ({"log": room.one_fix().iloc[:2]}, "too few anchors.*'A', 'B'"),
        ({"log": room.one_fix().assign(anchor=[*"ABC", "E7"])}, "ranges to 'E7'"),
        ({"log": room.one_fix().assign(tag=[1, 1, 2, 2])}, "never hears enough anchors"),
        ({"tag": 5}, "no `tag` '5'"),
        ({"log": room.one_fix().drop(columns="time_s")}, "no column 'time_s'"),
        ({"log": room.one_fix([1, 2, 3, "far"])}, "only numbers"),
        ({"log": room.one_fix().assign(time_s="noon")}, "times cannot be read"),
        ({"anchors": LINE, "height_m": None}, "in a line"),
        ({"anchors": WALL, "height_m": None, "side": "below"}, "in a line"),
        ({"anchors": WALL}, "in a line"),
        ({"anchors": LINE}, "add z_m"),
        ({"anchors": room.anchors().assign(anchor=[*"ABCC"])}, "'C' is listed at two positions"),
        ({"anchors": room.anchors().assign(x_m=[0, 6, np.nan, 0])}, "'C' lacks"),
        ({"height_m": np.nan}, "finite"),
        ({"side": "below"}, "leave it out"),
        ({"unit": "inch"}, "m, cm or mm"),
        ({"theta": 0.5}, "`online`"),
        ({"theta": 1.0, "online": True}, "below 1"),
        ({"survey": SURVEY.assign(range_m=SURVEY.range_m * 1000)}, "both in metres"),
        ({"survey": SURVEY.assign(anchor="Z")}, "survey has ranges to 'Z'"),
        ({"survey": SURVEY.assign(true_range_m=0)}, "no positive range"),
        ({"truth": room.walk()[1].assign(time_s=lambda t: t.time_s + 3600)}, "one clock"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_tracked_gets_one_line(change, message):
    with pytest.raises(ValueError, match=message) as refusal:
        track_log(**{"log": room.one_fix(), "anchors": room.anchors(), "height_m": 1.0} | change)
    assert "\n" not in str(refusal.value)
