import numpy as np
import pytest

from uwbkit.error_law import ErrorLaw
from uwbkit.simulate.scatter import anchor_distances_m, draw_ranges_m, draw_scenario
from uwbkit.tracking import ParticleFilter, track_particles

ROOM = np.array([[0, 0, 2.5], [6, 0, 2.2], [6, 5, 2.5], [0, 5, 2.2]])
HALL = np.array([[0, 0, 0], [6, 0, 3], [6, 5, 0], [0, 5, 3], [3, 0, 0.0]])
FIELD = np.array([[0, 0], [100, 0], [100, 100], [0, 100.0]])


def radio_errors(rng, size):
    return rng.normal(0.2, 0.05, size) + (rng.random(size) < 0.03) * rng.normal(0, 5, size)


@pytest.fixture
def law(rng):
    true = rng.uniform(1, 20, 1000)
    return ErrorLaw.fit(true + radio_errors(rng, true.size), true)


def circuit(rng, anchors, time_s, speed_m_s=1.0, skip_rad=0.0):
    """A tag 1 m high that circles the middle and ranges to one anchor at a time."""
    radius = 0.3 * np.ptp(anchors[:, 0])
    angle = speed_m_s * time_s / radius + skip_rad
    tag = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), np.ones(time_s.size)])
    tag[:, :2] += anchors[:, :2].mean(axis=0)
    tag = tag[:, : anchors.shape[1]]
    heard = np.resize(anchors, tag.shape)
    return tag, (time_s, heard, np.linalg.norm(tag - heard, axis=1) + radio_errors(rng, len(tag)))


def errors(track, truth):
    return np.linalg.norm(track.position_m - truth[:, : track.position_m.shape[1]], axis=1)


@pytest.mark.parametrize(
    ("anchors", "height_m", "rate_hz", "speed_m_s", "median_m"),
    [
        (ROOM, 1.0, 20, 1.0, 0.06),
        (ROOM, 1.0, 2, 0.2, 0.08),
        (ROOM + np.array([5e5, 5e6, 0]), 1.0, 800, 1.0, 0.03),
        (HALL, None, 20, 1.0, 0.12),
        (FIELD, None, 20, 8.0, 0.08),
    ],
)
def test_single_ranges_at_uneven_times(rng, law, anchors, height_m, rate_hz, speed_m_s, median_m):
    truth, log = circuit(rng, anchors, np.sort(rng.uniform(0, 600 / rate_hz, 600)), speed_m_s)
    track = track_particles(*log, law, rng, height_m=height_m)
    assert np.median(errors(track, truth)) < median_m
    assert not track.lost[50:].any()
    miss = track.position_m - truth[:, : track.position_m.shape[1]]
    squared_sds = np.einsum("fi,fij,fj->f", miss, np.linalg.inv(track.covariance_m2), miss)
    assert 0.5 < np.median(squared_sds) / (miss.shape[1] - 2 / 3) < 1.6
    assert np.median(np.linalg.norm(track.velocity_m_s[300:], axis=1)) == pytest.approx(
        speed_m_s, rel=0.2
    )


@pytest.mark.parametrize("silence_s", [20.0, 1e9])
def test_doubt_grows_over_a_gap_and_the_track_is_regained(rng, law, silence_s):
    time_s = np.arange(400) / 20 + silence_s * (np.arange(400) >= 200)
    truth, log = circuit(rng, ROOM, time_s)
    track = track_particles(*log, law, rng, height_m=1.0)
    spread = np.trace(track.covariance_m2, axis1=1, axis2=2)
    assert spread[200] > 50 * spread[199]
    assert np.median(errors(track, truth)[230:260]) < 0.1


def test_a_loss_is_flagged_and_repaired(rng, law):
    time_s = np.arange(400) / 100
    truth, log = circuit(rng, FIELD, time_s, skip_rad=3.0 * (time_s >= 2))
    track = track_particles(*log, law, rng)
    assert track.lost[200:210].any() and not track.lost[50:200].any()
    assert track.restarted[200:250].sum() == 1
    assert errors(track, truth)[260:].max() < 0.5
    assert not track.lost[260:].any()
    stuck = track_particles(*log, law, rng, recover=False)
    assert stuck.lost[210:260].all() and not stuck.restarted.any()
    assert errors(stuck, truth)[260] > 10


def test_a_broken_anchor_raises_the_alarm_but_keeps_the_track(rng, law):
    truth, (time_s, anchors, ranges) = circuit(rng, HALL, np.arange(500) / 50)
    ranges[200::5] += 30
    track = track_particles(time_s, anchors, ranges, law, rng, height_m=1.0)
    assert track.lost[-100:].mean() > 0.5
    assert errors(track, truth)[200:].max() < 0.3


def ceiling(step_m):
    return np.c_[ROOM[:, :2], 2.5 + step_m * np.array([0, 1, 0, 1])]


@pytest.mark.parametrize(
    ("anchors", "options", "message"),
    [
        (ceiling(0), {}, "one plane.*height_m"),
        (ceiling(0.1), {}, "one plane"),
        (ceiling(0), {"side_m": [1, 1, 2.5]}, "one plane"),
        (FIELD * [1, 0], {}, "one line.*side_m"),
        (ROOM * [1, 0, 1], {"height_m": 1.0}, "one line"),
        (ROOM * [1, 0, 0], {"side_m": [0, 1, 1]}, "circle"),
    ],
)
def test_anchors_that_leave_a_mirror_image_are_refused(rng, law, anchors, options, message):
    with pytest.raises(ValueError, match=message):
        track_particles(*circuit(rng, anchors, np.arange(20) / 20)[1], law, rng, **options)


@pytest.mark.parametrize(("side_z_m", "z_m"), [(0, 1), (9, 4)])
def test_a_side_settles_level_anchors(rng, law, side_z_m, z_m):
    _, log = circuit(rng, ceiling(0), np.arange(150) / 20)
    track = track_particles(*log, law, rng, side_m=[0, 0, side_z_m])
    assert np.median(track.position_m[50:, 2]) == pytest.approx(z_m, abs=0.1)
    assert not track.lost[50:].any()


def test_the_ranges_settle_anchors_that_are_nearly_level(rng, law):
    truth, (time_s, anchors, ranges) = circuit(rng, ceiling(0.6), np.arange(400) / 20)
    image = truth * [1, 1, -1] + [0, 0, 5.6]
    ranges[:100] = np.linalg.norm(image - anchors, axis=1)[:100] + 0.2  # a false start
    track = track_particles(time_s, anchors, ranges, law, rng, recover=False)
    assert track.position_m[99, 2] > 4
    assert np.median(errors(track, truth)[300:]) < 0.15


def test_online_fixes_under_level_anchors_hold_both_images(rng, law):
    truth, log = circuit(rng, ceiling(0), np.arange(100) / 20)
    tracker = ParticleFilter(law, rng)
    fix = [tracker.update(*row) for row in zip(*log, strict=True)][-1]
    assert fix.lost
    for z_m in (1, 4):
        miss_m = fix.position_m - [*truth[-1, :2], z_m]
        assert miss_m @ np.linalg.solve(fix.covariance_m2, miss_m) < 12


def test_a_law_that_is_too_narrow_is_never_silent(rng):
    scenario = draw_scenario(2.0, rng)
    true = anchor_distances_m(scenario.grid_m)
    law = ErrorLaw.fit(draw_ranges_m(true, 1.5, rng), true)
    assert track_particles(*scenario.flat_ranges(), law, rng, n_particles=500).lost.mean() > 0.5


def test_last_digits_do_not_grow_into_another_track(rng):
    scenario = draw_scenario(1.5, rng, shape="dogleg")
    law = ErrorLaw.fit(scenario.grid_range_m, anchor_distances_m(scenario.grid_m))
    time_s, anchors, ranges = scenario.flat_ranges()
    first, second = (
        track_particles(time_s, anchors, ranges + nudge, law, np.random.default_rng(1)).position_m
        for nudge in (0, 1e-12)
    )
    assert np.abs(first - second).max() < 1e-9


def test_shuffled_rows_and_the_online_class_give_the_same_track(rng, law):
    _, (time_s, anchors, ranges) = circuit(rng, FIELD, np.arange(60) // 2 / 10)
    order = rng.permutation(60)
    track = track_particles(
        time_s[order], anchors[order], ranges[order], law, np.random.default_rng(1)
    )
    tracker = ParticleFilter(law, np.random.default_rng(1))
    fixes = [
        tracker.update(time_s[k], anchors[k : k + 2], ranges[k : k + 2]) for k in range(0, 60, 2)
    ]
    assert track.time_s.tolist() == time_s[::2].tolist()
    assert track.position_m == pytest.approx(np.array([fix.position_m for fix in fixes]), abs=1e-6)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (([], np.empty((0, 2)), []), {}, "at least one range"),
        (([0, 1], FIELD, [1, 2]), {}, "position for each range"),
        (([0], FIELD[:2], [1, 2]), {}, "time for each range"),
        (([0, 1], FIELD[:2], [1, np.nan]), {}, "finite"),
        (([0, 1], FIELD[:2], [1, 2]), {"height_m": 1.0}, "heights"),
        (([0, 1], ROOM[:2], [1, 2]), {"height_m": np.nan}, "height_m"),
        (([0, 1], FIELD[:2], [1, 2]), {"n_particles": 3}, "n_particles"),
        (([0, 1], FIELD[:2], [1, 2]), {"side_m": [1, 2, 3]}, "side_m"),
    ],
)
def test_bad_logs_are_refused(rng, law, log, options, message):
    with pytest.raises(ValueError, match=message):
        track_particles(*log, law, rng, **options)


def test_a_refused_update_leaves_the_filter_usable(rng, law):
    tracker = ParticleFilter(law, rng)
    ranges = np.linalg.norm(FIELD - [30, 40], axis=1) + 0.2
    tracker.update(5.0, FIELD, ranges)
    with pytest.raises(ValueError, match="in order"):
        tracker.update(4.0, FIELD, ranges)
    with pytest.raises(ValueError, match="same number of coordinates"):
        tracker.update(5.1, ROOM, ranges)
    assert tracker.update(5.1, FIELD, ranges).position_m == pytest.approx([30, 40], abs=0.2)
