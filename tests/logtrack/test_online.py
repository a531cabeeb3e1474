import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from uwbkit.logtrack import OnlineTracker, online, online_kernel, track_log
from uwbkit.logtrack.model.binned_ranges import BinnedRanges
from uwbkit.logtrack.model.range_model import USUAL_LOCAL_BIAS_M
from uwbkit.simulate.scenes import EXAMPLE, simulate_run
from uwbkit.tracking import game_gain


def test_one_range_at_a_time_equals_many_at_once(rng, monkeypatch):
    monkeypatch.setattr(online, "_CAPACITY", 1024)  # so that the memory is thinned on the way
    run, _ = simulate_run(EXAMPLE, rng)
    single, many = (OnlineTracker(run.anchors, height_m=run.height_m) for _ in range(2))
    fixes = [single.update(*row) for row in run.log.itertuples(index=False)]
    series = many.update_many(run.log.time_s, run.log.anchor, run.log.range_m)
    started = [fix is not None for fix in fixes]
    assert started == sorted(started) == np.isfinite(series.position_m[:, 0]).tolist()
    for field in ("position_m", "velocity_m_s", "covariance_m2"):
        ours = [getattr(fix, field) for fix in fixes if fix]
        np.testing.assert_array_equal(ours, getattr(series, field)[started])
    assert single.calibration.offset_m.mean() > 0.2


def test_the_future_changes_nothing(rng):
    run, _ = simulate_run(EXAMPLE, rng)
    whole, early = (
        track_log(log, run.anchors, height_m=run.height_m, online=True).track
        for log in (run.log, run.log[run.log.time_s < 50])
    )
    pd.testing.assert_frame_equal(whole.iloc[: len(early)], early, check_exact=True)


def test_it_waits_for_a_fix_and_then_predicts_through_a_bad_range():
    tracker = OnlineTracker(room.anchors(), height_m=1)
    fixes = [tracker.update(0.0, *pair) for pair in zip(room.NAMES, room.EXACT_M, strict=True)]
    assert fixes[:2] == [None, None]
    assert fixes[3].position_m == pytest.approx([2, 1.5], abs=1e-3)
    later = tracker.update(1.0, "A", np.nan)
    assert later.position_m == pytest.approx([2, 1.5], abs=1e-3)
    assert np.trace(later.covariance_m2) > np.trace(fixes[3].covariance_m2) + 1


@pytest.mark.parametrize(
    ("bad", "message"),
    [((0.5, "A", 3), "in order"), ((np.nan, "A", 3), "finite"), ((2, "Z", 3), "'Z'")],
)
def test_a_refused_range_leaves_the_tracker_as_it_was(bad, message):
    disturbed, calm = (OnlineTracker(room.anchors(), height_m=1) for _ in range(2))
    for tracker in (disturbed, calm):
        tracker.update_many([1] * 4, room.NAMES, room.EXACT_M)
    with pytest.raises(ValueError, match=message):
        disturbed.update(*bad)
    with pytest.raises(ValueError, match=message):
        disturbed.update_many(*([value] for value in bad))
    assert (
        disturbed.update(2, "B", 4.5).position_m.tolist()
        == calm.update(2, "B", 4.5).position_m.tolist()
    )


def test_a_tag_that_is_carried_off_is_found_again_and_the_report_says_so():
    log, truth = room.walk(lambda t: np.where(t[:, None] < 20, [1, 1, 1], [5, 4, 1]))
    report = track_log(log, room.anchors(), height_m=1, online=True, truth=truth[210:]).report
    assert report.score.rmse_m < 0.08
    assert "lost the tag and restarted at 20." in str(report)


@pytest.mark.parametrize("theta", [0.0, 0.6])
def test_an_update_has_the_game_filters_gain(theta):
    tracker = OnlineTracker(room.anchors(), height_m=1, theta=theta)
    log, _ = room.walk(duration_s=5)
    tracker.update_many(log.time_s, log.anchor, log.range_m)
    beliefs, noise_m = tracker._bank[:-1].copy(), tracker.noise_m[0]
    calibration, first = tracker.calibration, np.zeros(1, int)
    here_m = calibration.site.predict(beliefs[:1, 0, :2], first)[0] + 0.01
    bins = BinnedRanges(None, first, 0, *[None] * 4, 0)
    tracker.update(log.time_s.max(), "A", calibration.predicted_m(here_m, bins)[0])
    variance_m2 = noise_m**2 + USUAL_LOCAL_BIAS_M**2
    for before, after in zip(beliefs, tracker._bank, strict=False):
        distance_m, direction = calibration.site.predict(before[:1, :2], first)
        innovation_m = (here_m - distance_m)[0]
        if abs(innovation_m) < 0.5 * noise_m:  # so that the loss gives it full weight
            jacobian = np.c_[direction, 0, 0]
            expected = game_gain(before[1:], jacobian, np.array([[variance_m2]]), theta)
            moved = innovation_m * expected.gain[:, 0]
            np.testing.assert_allclose(after[0] - before[0], moved, rtol=0.01, atol=1e-5)
            np.testing.assert_allclose(after[1:], expected.covariance, rtol=1e-3, atol=1e-7)


def test_it_learns_the_noise_and_picks_a_process_noise_to_suit():
    found = []
    for speed in (0.2, 5):
        log, _ = room.walk(lambda t, speed=speed: room.circling(speed * t), noise_m=0.03)
        tracker = OnlineTracker(room.anchors(), height_m=1)
        tracker.update_many(log.time_s, log.anchor, log.range_m)
        # A fast tag's innovations are mostly movement, so they say little about the noise.
        assert tracker.noise_m.mean() == pytest.approx(0.03, rel=0.3 if speed < 1 else 0.7)
        found.append(tracker.process_noise)
    assert online_kernel.PROCESS_NOISES[0] <= found[0] < found[1] / 100


def test_an_anchor_that_is_not_yet_heard_keeps_its_surveyed_offset(rng):
    true_m = rng.uniform(1, 8, 800)
    survey = pd.DataFrame({"anchor": room.NAMES * 200, "true_range_m": true_m})
    survey["range_m"] = rng.normal(true_m + 0.5 * (survey.anchor == "D"), 0.05)
    tracker = OnlineTracker(room.anchors(), height_m=1.0, survey=survey)
    log = room.walk()[0].query("anchor != 'D'")
    tracker.update_many(log.time_s, log.anchor, log.range_m)
    np.testing.assert_allclose(tracker.calibration.offset_m, [0, 0, 0, 0.5], atol=0.05)


def test_odometry_lends_no_credit_to_random_nlos_probabilities(rng):
    log = room.walk(room.resting, duration_s=20)[0]
    tracker = OnlineTracker(room.anchors(), height_m=1.0, odometry=True)
    for row in log.itertuples():
        tracker.update(row.time_s, row.anchor, row.range_m, rng.uniform(0.3, 0.9))
        tracker.update_odometry(row.time_s, 0.0, 0.0)
    assert not tracker._rows[: tracker._n_rows, online_kernel.NLOS].any()
