import numpy as np
import pandas as pd
import pytest
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import ExtendedKalmanFilter, rts_smoother
from scipy.linalg import block_diag

from uwbkit.logtrack import score_track
from uwbkit.simulate.scenes import Scene, simulate_run
from uwbkit.tracking import game_gain
from uwbkit.tracking.baselines import NOISE_LEVELS, START_SD, kalman_track, least_squares_track

RUN = simulate_run(Scene(duration_s=4), np.random.default_rng(0))[0]
PLACES_M = RUN.anchors.set_index("anchor")
START_M = RUN.truth[["x_m", "y_m"]].iloc[0].tolist()


def last_position_m(**options):
    track = kalman_track(
        RUN.log,
        RUN.anchors,
        height_m=RUN.height_m,
        noise_levels=[(0.1, 0.3)],
        start_m=START_M,
        **options,
    )
    return track[["x_m", "y_m"]].iloc[-1]


def steps():
    """The transition, process noise, anchor and length of each range."""
    for dt, row in zip(RUN.log.time_s.diff().fillna(0), RUN.log.itertuples(), strict=True):
        noise = np.kron(Q_continuous_white_noise(2, dt, 0.3), np.eye(2))
        yield np.kron([[1, dt], [0, 1]], np.eye(2)), noise, row.anchor, row.range_m


def distance_and_jacobian(x, anchor):
    away_m = np.r_[x[:2], RUN.height_m] - PLACES_M.loc[anchor].to_numpy()
    distance_m = np.linalg.norm(away_m)
    return distance_m, np.r_[away_m[:2] / distance_m, 0, 0][None]


@pytest.mark.parametrize("gate_sd", [np.inf, 0.5])
def test_the_ekf_is_filterpys(gate_sd):
    oracle = ExtendedKalmanFilter(4, 1)
    oracle.x, oracle.P, oracle.R = np.r_[START_M, 0, 0], START_SD**2 * np.eye(4), 0.01
    for oracle.F, oracle.Q, anchor, range_m in steps():
        oracle.predict()
        distance_m, jacobian = distance_and_jacobian(oracle.x, anchor)
        if abs(range_m - distance_m) <= gate_sd * np.sqrt(jacobian @ oracle.P @ jacobian.T + 0.01):
            oracle.update(range_m, lambda _, h=jacobian: h, lambda _, d=distance_m: d)
    np.testing.assert_allclose(last_position_m(gate_sd=gate_sd), oracle.x[:2], atol=1e-9)


def test_the_offset_state_and_the_smoother_are_filterpys():
    oracle, history = ExtendedKalmanFilter(5, 1), []
    oracle.x, oracle.P, oracle.R = (
        np.r_[START_M, 0, 0, 0],
        np.diag([START_SD**2] * 4 + [0.09]),
        0.01,
    )
    for transition, noise, anchor, range_m in steps():
        oracle.F, oracle.Q = block_diag(transition, 1), block_diag(noise, 0)
        oracle.predict()
        distance_m, jacobian = distance_and_jacobian(oracle.x, anchor)
        oracle.update(range_m, lambda _, h=jacobian: np.c_[h, 1], lambda x, d=distance_m: d + x[4])
        history.append((oracle.x, oracle.P, oracle.F, oracle.Q))
    np.testing.assert_allclose(last_position_m(offset_sd_m=0.3), oracle.x[:2], atol=1e-9)
    states, covariances, transitions, noises = map(np.array, zip(*history, strict=True))
    expected = rts_smoother(states, covariances, transitions[1:], noises[1:])[0]
    given = {"noise_levels": [(0.1, 0.3)], "start_m": START_M, "height_m": RUN.height_m}
    track = kalman_track(RUN.log, RUN.anchors, offset_sd_m=0.3, smooth=True, **given)
    np.testing.assert_allclose(track[["x_m", "y_m"]], expected[:, :2], atol=1e-6)


def test_the_game_filter_has_the_gain_of_the_general_one():
    x, p = np.r_[START_M, 0, 0], START_SD**2 * np.eye(4)
    for transition, noise, anchor, range_m in steps():
        x, p = transition @ x, transition @ p @ transition.T + noise
        distance_m, jacobian = distance_and_jacobian(x, anchor)
        gain, p, _ = game_gain(p, jacobian, np.array([[0.01]]), 0.6)
        x = x + gain[:, 0] * (range_m - distance_m)
    np.testing.assert_allclose(last_position_m(theta=0.6), x[:2], atol=1e-9)


def test_the_ekf_tunes_itself_nearly_as_well_as_the_truth_would(rng):
    run = simulate_run(Scene(duration_s=40), rng)[0]

    def rmse_m(levels):
        track = kalman_track(run.log, run.anchors, height_m=run.height_m, noise_levels=levels)
        return score_track(track, run.truth).rmse_m

    assert rmse_m(NOISE_LEVELS) < 1.1 * min(rmse_m([pair]) for pair in NOISE_LEVELS)


def test_least_squares_is_exact_on_exact_ranges():
    tag_m = np.array([[2, 3, 1.2], [7, 4, 1.2]])
    range_m = np.linalg.norm(tag_m[:, None] - PLACES_M.to_numpy(), axis=2)
    wide = pd.DataFrame(range_m, columns=PLACES_M.index).assign(time_s=[0, 1])
    log = wide.melt("time_s", value_name="range_m")
    track = least_squares_track(log, RUN.anchors, height_m=1.2)
    np.testing.assert_allclose(track[["x_m", "y_m"]], tag_m[:, :2], atol=1e-6)
