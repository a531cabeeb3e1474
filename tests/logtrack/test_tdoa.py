"""Tracking from differences of arrival time."""

import numpy as np
import pandas as pd
import pytest

from tests.logtrack.robots import AXES, BOX_M, CORNERS_M, fly
from tests.logtrack.room import both_ways
from uwbkit import datasets
from uwbkit.logtrack import OnlineTracker, track_log
from uwbkit.logtrack.inputs.site import read_site
from uwbkit.logtrack.live import LiveTracker
from uwbkit.metrics import distance_m, interpolate, rmse
from uwbkit.plots.logs import plot_result
from uwbkit.positioning import position_bound_m

CEILING_M = np.c_[np.r_[CORNERS_M, [[6, 0], [6, 8]]], np.full(6, 5.0)]


def errors(track, run):
    """The error at each time, and whether it is within three sd along every axis."""
    axes = [axis for axis in AXES if axis in track]
    error_m = track[axes] - interpolate(track.time_s, run.truth.time_s, run.truth[axes].to_numpy())
    is_inside = (error_m.abs().to_numpy() < 3 * track[[f"sd_{a}" for a in axes]]).all(axis=1)
    return np.linalg.norm(error_m, axis=1), is_inside.to_numpy()


def test_the_prediction_and_its_gradient_are_those_of_two_distances(rng):
    site, tag_m = read_site(fly().anchors, 1.0).paired(), rng.uniform(-3, 9, (20, 2))
    link = rng.integers(64, size=20)

    def difference_m(at_m):
        at_m = np.c_[at_m, np.ones(20)]
        return distance_m(at_m, BOX_M[link // 8]) - distance_m(at_m, BOX_M[link % 8])

    predicted_m, gradient = site.predict(tag_m, link)
    slope = [difference_m(tag_m + step) - difference_m(tag_m - step) for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(predicted_m, difference_m(tag_m), atol=1e-9)
    np.testing.assert_allclose(gradient, np.transpose(slope) / 2e-5, atol=1e-6)


@both_ways
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("scene", "options"),
    [
        ({}, {}),
        ({"pairs": "any"}, {}),
        ({"pairs": "reference"}, {}),
        ({"rate_hz": 20}, {}),
        ({"reach": 0}, {}),
        ({"anchor_m": CORNERS_M}, {}),
        ({"anchor_m": CORNERS_M, "reach": 0.65}, {}),
        ({"anchor_m": CORNERS_M[:3], "pairs": "reference", "reach": 0.15}, {}),
        ({"anchor_m": CEILING_M}, {"side": "below"}),
    ],
    ids=["ring", "any", "reference", "slow", "still", "2-D", "outside", "three anchors", "ceiling"],
)
def test_a_flight_is_tracked_about_as_well_as_its_layout_allows(scene, options, seed, online):
    run = fly(seed, **scene)
    error_m, is_inside = errors(
        track_log(run.log, run.anchors, online=online, **options).track, run
    )
    anchor_m, true_m = run.anchors.iloc[:, 1:].to_numpy(), run.truth.iloc[:, 1:].to_numpy()
    bound_m = position_bound_m(anchor_m, true_m, np.hypot(0.05, 0.04), tdoa=True)
    assert rmse(error_m[len(error_m) // 20 :]) < (2 if online else 1.2) * rmse(bound_m)
    assert is_inside.mean() > 0.9


@both_ways
@pytest.mark.parametrize("grounded_s", [5, 18, 30])
def test_on_the_ground_the_track_stays_near_and_admits_its_error(grounded_s, online):
    run = fly(grounded_s=grounded_s)
    result = track_log(run.log, run.anchors, online=online)
    (error_m, is_inside), time_s = errors(result.track, run), result.track.time_s
    position_m = result.track[AXES].to_numpy()
    assert np.abs(position_m - position_m.clip(BOX_M[0], BOX_M[-1])).max() < 6
    assert is_inside[time_s < grounded_s].mean() > 0.9
    assert (error_m[time_s > grounded_s + 1] < 0.6).all()
    assert "cannot place the tag" in str(result.report)


@both_ways
@pytest.mark.parametrize(
    ("name", "most_m"), [("clear", (0.185, 0.228)), ("obstacles", (0.254, 0.334))]
)
def test_measured_flights_are_as_good_as_tuned_filters_make_them(need_data, name, most_m, online):
    need_data("flights")
    run = datasets.load("flights", name)
    track = track_log(run.log, run.anchors, online=online).track
    (error_m, is_inside), is_up = errors(track, run), track.time_s.between(*run.scored_s)
    assert rmse(error_m[is_up]) < most_m[online]
    assert min(is_inside[is_up].mean(), is_inside[~is_up].mean()) > 0.75
    assert error_m.max() < (7 if online else 1.5)


def test_the_result_counts_each_difference_for_both_its_anchors():
    run = fly(pairs="any", duration_s=10)
    result = track_log(run.log, run.anchors.iloc[::-1], truth=run.truth)
    ends = ["anchor", "other_anchor"]
    assert (result.ranges[ends].astype(int) == run.log[ends]).all(axis=None)
    assert result.report.anchors.ranges.tolist() == np.bincount(run.log[ends].stack()).tolist()
    assert result.report.n_used + sum(result.report.dropped.values()) == len(run.log)
    assert not result.report.warnings
    assert plot_result(result, run.truth).axes


def test_a_file_a_stream_and_single_updates_give_one_track():
    run = fly(pairs="any", duration_s=6)
    log, anchors = run.log.astype({"anchor": str, "other_anchor": str}), run.anchors
    log.attrs = {"is_live": True, "is_clockless": False}
    expected_m = track_log(run.log, anchors, online=True).track[AXES].to_numpy()
    live = pd.concat(LiveTracker(anchors, pytest.fail).follow([log[:7], log[7:]]))
    tracker = OnlineTracker(anchors, tdoa=True)
    fixes = [tracker.update(t, (a, b), value) for t, a, b, value in log.itertuples(index=False)]
    many = OnlineTracker(anchors, tdoa=True).update_many(
        log.time_s, log[["anchor", "other_anchor"]], log.difference_m
    )
    for found_m in (live[AXES], [fix.position_m for fix in fixes if fix], many.position_m):
        np.testing.assert_allclose(np.array(found_m)[-len(expected_m) :], expected_m, atol=1e-6)


def test_a_stream_of_differences_named_as_ranges_is_refused():
    run = fly(duration_s=6)
    log = run.log.rename(columns={"difference_m": "range_m"}).astype({"anchor": str})
    log.attrs = {"is_live": True, "is_clockless": False}
    with pytest.raises(ValueError, match=r"TDOA.*difference_m"):
        list(LiveTracker(run.anchors, pytest.fail).follow([log[:7], log[7:]]))


def test_swapped_ids_are_exchanged():
    run = fly(duration_s=15)
    result = track_log(run.log, run.anchors.replace({"anchor": {1: 6, 6: 1}}))
    assert result.report.swaps[0] == ("1", "6")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.assign(difference_m=-log.difference_m), {}, "wrong sign"),
        (lambda log: log.assign(difference_m=100 * log.difference_m), {}, "`unit`"),
        (lambda log: log.assign(difference_m=log.difference_m / 3e8), {}, "as lengths"),
        (lambda log: log.rename(columns={"difference_m": "range_m"}), {}, "TDOA.*difference_m"),
        (lambda log: log.drop(columns="other_anchor"), {}, "no column 'other_anchor'"),
        (lambda log: log.replace({"other_anchor": {3: 9}}), {}, "'9', but the anchors"),
        (lambda log: log[log.anchor.isin([0, 3])], {}, "never hears enough|plane|line"),
        (lambda log: log, {"survey": pd.DataFrame()}, "calibrates ranges"),
    ],
)
def test_an_unfit_log_is_refused_with_the_reason(change, options, message):
    run = fly(duration_s=15)
    with pytest.raises(ValueError, match=message):
        track_log(change(run.log), run.anchors, **options)


def test_anchors_at_one_height_need_a_height_or_a_side():
    run = fly(anchor_m=CEILING_M, duration_s=5)
    with pytest.raises(ValueError, match=r"`height_m`.*`side`"):
        track_log(run.log, run.anchors)


@pytest.mark.parametrize(("tdoa", "anchor"), [(True, 0), (False, (0, 1)), (True, (2, 2))])
def test_an_update_needs_as_many_anchors_as_its_measurement_has(tdoa, anchor):
    with pytest.raises(ValueError, match=r"a difference two|A difference has a pair"):
        OnlineTracker(fly().anchors, tdoa=tdoa).update(0.0, anchor, 1.0)
