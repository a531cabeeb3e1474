import numpy as np
import pandas as pd
import pytest

from uwbkit.logtrack import score_track, track_errors

TRUTH = pd.DataFrame({"time_s": np.arange(11.0), "x_m": np.arange(11.0), "y_m": 0.0})


def test_errors_are_taken_at_the_tracks_times_within_the_truth():
    track = pd.DataFrame(
        {"time_s": [-1, 0.5, 2.5, 12], "x_m": [9, 0.5, 5.5, 9], "y_m": [9, 1, 4, 9]}
    )
    score = score_track(track, TRUTH.iloc[::-1])
    assert (score.n_times, score.mean_m, score.p95_m) == (2, 3, pytest.approx(4.8))
    assert score.rmse_m == pytest.approx(np.sqrt(13))
    assert np.isnan([score.coverage, score.vertical_rmse_m]).all()


def test_a_hole_in_the_truth_is_not_bridged():
    truth = pd.concat([TRUTH, TRUTH.assign(time_s=TRUTH.time_s + 100)])
    track = pd.DataFrame({"time_s": [5, 10, 50, 105], "x_m": [5, 10, 99, 5], "y_m": 0})
    score = score_track(track, truth)
    assert (score.n_times, score.rmse_m) == (3, 0)


@pytest.mark.parametrize("correlation", [-0.9, 0.0, 0.7])
def test_gaussian_errors_fall_in_their_ellipse_95_percent_of_the_time(correlation, rng):
    covariance = np.array([[4, correlation], [correlation, 0.25]])
    x_m, y_m = rng.multivariate_normal([0, 0], covariance, 20_000).T
    track = pd.DataFrame({"time_s": np.linspace(0, 10, len(x_m)), "x_m": x_m, "y_m": y_m})
    track = track.assign(sd_x_m=2.0, sd_y_m=0.5, corr_xy=correlation)
    score = score_track(track, TRUTH.assign(x_m=0.0))
    assert score.coverage == pytest.approx(0.95, abs=0.005)
    assert score.half_axis_m == pytest.approx(
        2.4477 * np.linalg.eigvalsh(covariance)[1] ** 0.5, 1e-4
    )
    assert score.clock_shift_s == 0


@pytest.mark.parametrize("lag_s", [-1.37, 0.2])
def test_a_clock_shift_is_found_but_not_applied(lag_s):
    time_s = np.arange(0, 10, 0.1)
    score = score_track(pd.DataFrame({"time_s": time_s, "x_m": time_s - lag_s, "y_m": 0}), TRUTH)
    assert (score.clock_shift_s, score.rmse_m) == pytest.approx((lag_s, abs(lag_s)))
    assert score.shifted_rmse_m == pytest.approx(0, abs=1e-9)


def test_at_fixed_times_the_best_part_of_a_track_scores_worse_than_the_whole(rng):
    time_s = np.arange(0, 10, 0.2)
    whole = pd.DataFrame({"time_s": time_s, "x_m": time_s, "y_m": rng.normal(0, 1, time_s.size)})
    best = whole.loc[whole.y_m.abs().nsmallest(len(whole) // 3).index]
    assert score_track(best, TRUTH).rmse_m < score_track(whole, TRUTH).rmse_m
    assert score_track(whole, TRUTH, at_s=time_s).rmse_m == score_track(whole, TRUTH).rmse_m
    assert score_track(best, TRUTH, at_s=time_s).rmse_m > 2 * score_track(whole, TRUTH).rmse_m


def test_at_fixed_times_rows_are_interpolated_and_holes_cost_the_size_of_the_route():
    track = pd.DataFrame(
        {"time_s": [1.4, 1.0, 2.0, 2.1], "x_m": [1.4, 1.0, np.inf, 2.1], "y_m": [3, 1, 0, 0]}
    )
    at_s = [1.1, 1.2, 1.3, 2.0, 5.0]
    errors = track_errors(track, TRUTH, at_s=at_s)
    assert errors.error_m.tolist() == pytest.approx([1.5, 2, 2.5, 10, 10])
    assert errors.missing.tolist() == [False, False, False, True, True]
    assert track_errors(track[:0], TRUTH, at_s=at_s).missing.all()
