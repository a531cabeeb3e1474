"""Tracking a wheeled robot with its odometry."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from tests.logtrack.robots import CORNERS_M, drive, with_fault
from tests.logtrack.room import both_ways
from uwbkit import datasets, kalman
from uwbkit.logtrack import OnlineTracker, score_track, track_log
from uwbkit.logtrack.inputs.odometry import Odometry
from uwbkit.metrics import distance_m, interpolate

RUN = drive()


def tracked(run, log=None, **options):
    options = {"odometry": run.odometry} | options
    return track_log(run.log if log is None else log, run.anchors, **options)


def score(result, run, from_s=5):
    """At the truth's own times, so that a silence counts."""
    track = result.track
    time_s = run.truth.time_s[run.truth.time_s.between(from_s, track.time_s.max())]
    filled = {name: np.interp(time_s, track.time_s, track[name]) for name in track}
    return score_track(pd.DataFrame(filled), run.truth)


def reported_delay_s(result):
    *_, size_s, _, word = result.report.odometry.split()
    return float(size_s) * {"early": 1, "late": -1}[word]


def test_reversed_odometry_retraces_the_drive(rng):
    wheels, at_s = Odometry(*RUN.odometry.to_numpy().T), np.sort(rng.uniform(1, 100, 50))
    there, back = wheels.at(at_s), wheels.reversed().at(-at_s)
    turned_rad = back.heading_rad - there.heading_rad
    np.testing.assert_allclose(turned_rad, turned_rad[0])
    expected_m = np.diff(there.position_m) * np.exp(1j * turned_rad[0])
    np.testing.assert_allclose(np.diff(back.position_m), expected_m, atol=1e-4)


@pytest.mark.parametrize("is_causal", [False, True])
def test_steady_odometry_reckons_a_circle(rng, is_causal):
    time_s, at_s = np.arange(0, 20, 0.02), rng.uniform(0.1, 19.9, 50)
    poses = Odometry(time_s, 0 * time_s + 1.5, 0 * time_s + 0.5).at(at_s, is_causal)
    np.testing.assert_allclose(poses.position_m, 3j * (1 - np.exp(0.5j * at_s)), atol=1e-4)
    np.testing.assert_allclose(poses.heading_rad, 0.5 * at_s)


def test_the_drive_steps_covariance_follows_its_numerical_jacobian(rng):
    step = RUN.odometry.to_numpy().T
    step = Odometry(*step).steps(np.array([21.0]), 20.0)[0]
    mean, root = rng.normal(0, 0.3, 9), rng.normal(0, 0.1, (9, 9))

    def driven(mean, covariance):
        belief = np.vstack([mean, covariance])
        kalman.drive(2, 9, belief, 0.0, step, np.empty((4, 5)))
        return belief

    none = np.zeros((9, 9))
    slope = np.transpose(
        [driven(mean + 1e-7 * e, none)[0] - driven(mean, none)[0] for e in np.eye(9)]
    )
    moved = slope @ root / 1e-7
    found = driven(mean, root @ root.T)[1:] - driven(mean, none)[1:]
    np.testing.assert_allclose(found, moved @ moved.T, atol=1e-4)


@both_ways
@pytest.mark.parametrize("seed", range(3))
def test_odometry_makes_sparse_ranges_enough_and_its_errors_are_found(seed, online):
    sign = (-1) ** seed
    run = drive(seed, 300, rate_hz=1.5, bias_rad_s=0.02 * sign, delay_s=0.15 * sign)
    result = tracked(run, online=online)
    found, alone = (
        score(each, run, 30) for each in (result, tracked(run, odometry=None, online=online))
    )
    assert found.rmse_m < min(0.7 * alone.rmse_m, 0.15)
    assert found.coverage > 0.9
    track = result.track[result.track.time_s > 30]
    true_rad = np.interp(track.time_s, run.truth.time_s, run.truth.heading_rad)
    assert np.median(np.abs(np.angle(np.exp(1j * (track.heading_rad - true_rad))))) < 0.06
    speed_m_s = np.hypot(*np.diff(run.truth[["x_m", "y_m"]], axis=0).T) / 0.01
    true_m_s = np.interp(track.time_s, run.truth.time_s[1:], speed_m_s)
    assert np.median(np.abs(np.hypot(track.vx_m_s, track.vy_m_s) - true_m_s)) < 0.05
    words = result.report.odometry.replace("%", "").replace(",", "").split()
    bias_rad_s, percent = (float(words[words.index(x) + 1]) for x in ("bias", "scale"))
    assert bias_rad_s == pytest.approx(0.02 * sign, abs=0.004)
    assert percent == pytest.approx(3, abs=1.5)
    assert reported_delay_s(result) == pytest.approx(0.15 * sign, abs=0.06)


@both_ways
@pytest.mark.parametrize("fault", ["gap", "spinning", "one wheel", "carried", "slight", "spike"])
@pytest.mark.parametrize("rate_hz", [8, 40])
def test_slip_and_gaps_leave_the_track_no_worse_than_without_odometry(fault, rate_hz, online):
    run = with_fault(drive(1, rate_hz=rate_hz), fault)
    found, alone = (score(tracked(run, online=online, **o), run) for o in ({}, {"odometry": None}))
    assert found.rmse_m < 1.03 * alone.rmse_m
    assert found.coverage > 0.9


@both_ways
@pytest.mark.parametrize("kept", ["two anchors", "one anchor", "none", "not even odometry"])
def test_the_ellipse_holds_while_few_anchors_are_heard(kept, online):
    is_late, wheels = RUN.log.time_s.between(50, 80), RUN.odometry
    n_kept = {"two anchors": 2, "one anchor": 1}.get(kept, 0)
    wheels = wheels[~wheels.time_s.between(55, 75)] if "odometry" in kept else wheels
    result = tracked(
        RUN, RUN.log[~is_late | (RUN.log.anchor < n_kept)], odometry=wheels, online=online
    )
    found = score(result, RUN)
    assert found.coverage > 0.9
    assert found.rmse_m < (3 if "odometry" in kept else 0.3)


@pytest.mark.parametrize("delay_s", [-1.0, 1.5])
def test_the_smoother_finds_a_long_delay(delay_s):
    run = drive(delay_s=delay_s)
    result = tracked(run)
    assert reported_delay_s(result) == pytest.approx(delay_s, abs=0.05)
    assert score(result, run).rmse_m < 1.1 * score(tracked(RUN), RUN).rmse_m


@both_ways
def test_odometry_serves_differences_and_three_dimensions_too(online):
    at_m = interpolate(RUN.log.time_s, RUN.truth.time_s, RUN.truth[["x_m", "y_m"]].to_numpy())
    other = (RUN.log.anchor + 1) % 4
    log = RUN.log.assign(
        other_anchor=other, difference_m=RUN.log.range_m - distance_m(at_m, CORNERS_M[other]) - 0.1
    )
    assert score(tracked(RUN, log.drop(columns="range_m"), online=online), RUN).rmse_m < 0.1
    log, anchors = RUN.log.assign(range_m=np.hypot(RUN.log.range_m, 3)), RUN.anchors.assign(z_m=3.0)
    result = track_log(log, anchors, side="below", odometry=RUN.odometry, online=online)
    assert score(result, RUN).rmse_m < 0.12
    assert result.track.z_m.median() == pytest.approx(0, abs=0.4)


@both_ways
def test_a_robot_that_stands_stays_where_it_is(online):
    range_m = distance_m(CORNERS_M[RUN.log.anchor], [3, 2]) + np.random.default_rng(0).normal(
        0, 0.05, len(RUN.log)
    )
    wheels = RUN.odometry.assign(speed_m_s=0.0, turn_rad_s=0.0)
    track = tracked(RUN, RUN.log.assign(range_m=range_m), odometry=wheels, online=online).track
    assert distance_m(track[["x_m", "y_m"]].to_numpy()[200:], [3, 2]).max() < 0.08


def test_the_track_has_a_row_at_each_time_of_either_table_in_the_logs_form():
    expected = tracked(RUN).track
    assert expected.time_s.tolist() == sorted({*RUN.log.time_s, *RUN.odometry.time_s})
    as_dates = lambda time_s: pd.Timestamp("2025-01-01") + pd.to_timedelta(time_s, "s")  # noqa: E731
    forms = [
        as_dates,
        lambda s: as_dates(s).astype("datetime64[ns]").astype("int64"),
        lambda s: s + 1735689600,
    ]
    for first, second in [
        *combinations(forms, 2),
        *combinations(forms[::-1], 2),
        (as_dates, as_dates),
    ]:
        wheels = RUN.odometry.assign(time_s=second(RUN.odometry.time_s)).iloc[::-1]
        track = tracked(RUN, RUN.log.assign(time_s=first(RUN.log.time_s)), odometry=wheels).track
        np.testing.assert_allclose(track.x_m, expected.x_m, atol=0.05)
        lateness = (track.time_s - first(expected.time_s)).abs().max()
        assert lateness < 1e-4 * (track.time_s.iloc[-1] - track.time_s.iloc[0])


def test_live_updates_give_the_files_track_and_never_use_the_future():
    run = drive(duration_s=30)
    expected = tracked(run, online=True).track
    tracker, fixes = OnlineTracker(run.anchors, odometry=True), []
    for row in pd.concat([run.log, run.odometry]).sort_values("time_s").itertuples():
        if np.isnan(row.range_m):
            fixes.append(tracker.update_odometry(row.time_s, row.speed_m_s, row.turn_rad_s))
        else:
            fixes.append(tracker.update(row.time_s, row.anchor, row.range_m))
    found = [[*fix.position_m, fix.heading_rad] for fix in fixes if fix]
    np.testing.assert_allclose(found, expected[["x_m", "y_m", "heading_rad"]], atol=1e-6)
    many = OnlineTracker(run.anchors, odometry=run.odometry).update_many(*run.log.to_numpy().T)
    np.testing.assert_allclose(many.position_m[-1], found[-1][:2], atol=0.1)


FAULTS = [
    (lambda o: o.assign(turn_rad_s=-o.turn_rad_s), "turn rate.*wrong sign"),
    (lambda o: o.assign(speed_m_s=-o.speed_m_s), "speed.*wrong sign"),
    (lambda o: o.assign(turn_rad_s=np.degrees(o.turn_rad_s)), "degrees"),
    (lambda o: o.assign(turn_rad_s=-np.degrees(o.turn_rad_s)), "degrees"),
    (lambda o: o.assign(speed_m_s=3.6 * o.speed_m_s), "about [34].* times"),
    (lambda o: o.assign(speed_m_s=1000 * o.speed_m_s), "give m/s"),
    (lambda o: o.assign(time_s=o.time_s + 12), "another clock: add about -1[12]"),
    (lambda o: o.assign(time_s=o.time_s - 4), "another clock: add about [34]"),
    (lambda o: o.assign(time_s=o.time_s + 1.7e9), "another clock"),
    (lambda o: o.assign(time_s=1000 * o.time_s), "another clock"),
    (lambda o: o.assign(time_s=o.time_s % 70), "clock restarts"),
    (lambda o: o.drop(columns="turn_rad_s"), "no column 'turn_rad_s'"),
    (lambda o: o[:0], "needs rows"),
]


@pytest.mark.parametrize(("change", "message"), FAULTS)
@pytest.mark.parametrize("robot", ["simulated", "sparse", "fast", "labyrinth", "OnlineTracker"])
def test_wrong_odometry_is_refused_by_name(need_data, robot, change, message):
    if robot == "labyrinth":
        need_data(robot)
    run = {
        "sparse": lambda: drive(2, 300, rate_hz=2),
        "fast": lambda: drive(3, 60 + 30, rate_hz=100, odometry_hz=50),
        "labyrinth": lambda: datasets.load(robot),
    }.get(robot, lambda: RUN)()
    with pytest.raises(ValueError, match=message):
        if robot == "OnlineTracker":
            OnlineTracker(run.anchors, odometry=change(run.odometry)).update_many(
                *run.log.to_numpy().T
            )
        else:
            tracked(run, odometry=change(run.odometry))


def test_the_wrong_sign_is_refused_even_if_the_ranges_give_no_fixes(need_data):
    need_data("labyrinth")
    run = datasets.load("labyrinth")
    with pytest.raises(ValueError, match="wrong sign"):
        tracked(run, run.log.sample(frac=0.1, random_state=1), odometry=FAULTS[0][0](run.odometry))


@pytest.mark.parametrize("seed", [11, 17, 33])
def test_a_sparse_log_does_not_begin_on_the_mirror_side(need_data, seed):
    """In these samples, a filter that runs forwards takes half a minute to find the robot."""
    need_data("labyrinth")
    run = datasets.load("labyrinth")
    log = run.log.sample(frac=0.1, random_state=seed).sort_index()
    assert score(tracked(run, log), run, 0.2).rmse_m < 0.09


@pytest.mark.parametrize("seed", [23, 30])
def test_a_sparse_log_that_feet_fit_about_as_well_is_not_refused(need_data, seed):
    need_data("labyrinth")
    run = datasets.load("labyrinth")
    log = run.log.sample(frac=0.1, random_state=seed).sort_index()
    assert score(tracked(run, log, odometry=None), run).rmse_m < 0.7


def test_odometry_is_one_tags():
    with pytest.raises(ValueError, match="one tag"):
        tracked(RUN, pd.concat([RUN.log.assign(tag=name) for name in "ab"]))


def test_a_measured_robot_is_tracked_from_few_ranges(need_data):
    need_data("labyrinth")
    run = datasets.load("labyrinth")
    log = run.log
    cuts = [
        (0.05, log),
        (0.09, log.sample(frac=0.1, random_state=0).sort_index()),
        (0.08, log[log.time_s % 30 < 20]),
        *(
            (0.13, log[(log.time_s < 30) | log.anchor.isin(two)])
            for two in combinations(run.anchors.anchor, 2)
        ),
    ]
    for most_m, part in cuts:
        found = score(tracked(run, part), run, 0.2)
        assert found.rmse_m < most_m
        assert found.coverage > 0.75
        assert found.half_axis_m < 0.4
