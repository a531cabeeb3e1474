import numpy as np
import pytest
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import KalmanFilter
from scipy import linalg

from uwbkit.kalman import smooth_linear, transition

REACH_M, SPEED_M_S = 10.0, 3.0


def motion(n_axes, dt, q):
    step = np.kron([[1, dt], [0, 1]], np.eye(n_axes))
    return step, np.kron(Q_continuous_white_noise(2, dt, q), np.eye(n_axes))


def problem(n_axes, rng, n=30):
    step_s = rng.exponential(0.3, n) * (rng.random(n) > 0.2)  # uneven, and some are zero
    direction = rng.standard_normal((n, n_axes))
    precision = rng.uniform(10, 400, n) * (rng.random(n) > 0.1)
    return step_s.cumsum(), direction, rng.standard_normal(n), precision, rng.uniform(0.2, 2, n)


def solve(time_s, direction, observed_m, precision, q):
    guess_m = np.zeros(direction.shape)
    return smooth_linear(time_s, direction, observed_m, precision, q, guess_m, REACH_M, SPEED_M_S)


def batch(time_s, direction, observed_m, precision, q):
    """All the states at once, from their joint prior covariance. Also the log likelihood."""
    n, d = direction.shape
    noises = [np.diag([REACH_M**2] * d + [SPEED_M_S**2] * d)]
    noises += [motion(d, dt, q_k)[1] for dt, q_k in zip(np.diff(time_s), q[1:], strict=True)]
    carry = np.block(
        [[motion(d, time_s[i] - time_s[j], 0)[0] * (j <= i) for j in range(n)] for i in range(n)]
    )
    prior = carry @ linalg.block_diag(*noises) @ carry.T
    root = np.sqrt(precision)
    sees = linalg.block_diag(*np.hstack([direction, np.zeros((n, d))])) * root[:, None]
    total, seen = sees @ prior @ sees.T + np.eye(n), observed_m * root
    gain = np.linalg.solve(total, sees @ prior).T
    log_likelihood = -(seen @ np.linalg.solve(total, seen) + np.linalg.slogdet(total)[1]) / 2
    return (gain @ seen).reshape(n, 2 * d), prior - gain @ sees @ prior, log_likelihood


@pytest.mark.parametrize("n_axes", [2, 3])
def test_the_smoother_equals_batch_least_squares(n_axes, rng):
    given = problem(n_axes, rng)
    smoothed = solve(*given)
    state, covariance, _ = batch(*given)
    np.testing.assert_allclose(smoothed.state, state, atol=1e-6)
    for k, ours in enumerate(smoothed.covariance_m2):
        rows = slice(2 * n_axes * k, 2 * n_axes * k + n_axes)
        np.testing.assert_allclose(ours, covariance[rows, rows], atol=1e-6)


def test_its_last_state_is_the_filters(rng):
    time_s, direction, observed_m, precision, q = given = problem(2, rng)
    oracle = KalmanFilter(4, 1)
    oracle.P = np.diag([REACH_M**2] * 2 + [SPEED_M_S**2] * 2)
    for k, dt in enumerate(np.diff(time_s, prepend=time_s[0])):
        oracle.F, oracle.Q = motion(2, dt, q[k])
        oracle.predict()
        if precision[k]:
            oracle.update(observed_m[k], 1 / precision[k], np.r_[direction[k], 0, 0][None])
    np.testing.assert_allclose(solve(*given).state[-1], oracle.x.ravel(), atol=1e-9)


def test_effort_less_freedom_is_the_slope_of_the_log_likelihood(rng):
    *given, q = problem(2, rng)
    smoothed = solve(*given, q)
    up, down = (batch(*given, q * np.exp(change))[2] for change in (1e-3, -1e-3))
    slope = (smoothed.effort.sum() - smoothed.freedom.sum()) / 2
    assert slope == pytest.approx((up - down) / 2e-3, rel=1e-4)


def test_stretches_an_age_apart_are_smoothed_separately(rng):
    time_s, *rest = problem(2, rng, n=40)
    time_s[20:] += 1e9
    later = solve(time_s[20:], *(each[20:] for each in rest))
    np.testing.assert_allclose(solve(time_s, *rest).state[20:], later.state)


def van_loan(dt, decay_hz):
    """One axis's F and Q / q, from a matrix exponential."""
    drift, noise = np.array([[0, 1], [0, -decay_hz]]), np.diag([0, 1])
    whole = linalg.expm(dt * np.block([[-drift, noise], [0 * drift, drift.T]]))
    return whole[2:, 2:].T, whole[2:, 2:].T @ whole[:2, 2:]


@pytest.mark.parametrize("decay_hz", [0, 1e-4, 2e-3, 0.3, 5])
def test_the_transition_is_the_ornstein_uhlenbeck_processes(decay_hz):
    step, noise = van_loan(0.7, decay_hz)
    expected = step[0, 1], step[1, 1], noise[0, 0], noise[0, 1], noise[1, 1]
    np.testing.assert_allclose(transition(0.7, float(decay_hz)), expected, rtol=1e-7)


def test_measured_and_decaying_velocities_give_filterpys_smoother(rng):
    time_s, direction, observed_m, precision, q = problem(4, rng)
    precision += 1
    oracle = KalmanFilter(4, 1)
    oracle.P = np.diag([REACH_M**2] * 2 + [SPEED_M_S**2] * 2)
    motions = np.kron([van_loan(dt, 0.4) for dt in np.diff(time_s, prepend=time_s[0])], np.eye(2))
    steps, noises = motions[:, 0], motions[:, 1] * q[:, None, None]
    filtered = oracle.batch_filter(observed_m, steps, noises, direction[:, None], 1 / precision)
    state, covariance, *_ = oracle.rts_smoother(*filtered[:2], steps, noises)
    given = time_s, direction, observed_m, precision, q, np.zeros((len(q), 2))
    smoothed = smooth_linear(*given, REACH_M, SPEED_M_S, decay_hz=0.4)
    np.testing.assert_allclose(smoothed.state, state[..., 0], atol=1e-7)
    np.testing.assert_allclose(smoothed.covariance_m2, covariance[:, :2, :2], atol=1e-7)
