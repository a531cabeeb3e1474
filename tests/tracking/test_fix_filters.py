import numpy as np
import pytest
from filterpy.common import Q_discrete_white_noise
from filterpy.kalman import KalmanFilter

from uwbkit.simulate.scatter import true_track_m
from uwbkit.tracking import GameFilter, PrintedGameFilter, game_gain

STEP_S = 0.2


@pytest.fixture
def fixes(rng):
    return rng.normal(true_track_m(), 33)


def four_state_kalman(first_fix):
    kalman = KalmanFilter(dim_x=4, dim_z=2)
    kalman.x, kalman.P = np.r_[first_fix, 0, 0], np.diag([33.0**2] * 2 + [7.0**2] * 2)
    kalman.F, kalman.H = np.eye(4) + STEP_S * np.eye(4, k=2), np.eye(2, 4)
    kalman.Q = Q_discrete_white_noise(2, STEP_S, 5.0**2, block_size=2, order_by_dim=False)
    kalman.R = 33.0**2 * np.eye(2)
    return kalman


def test_at_g_zero_filter_predictor_and_smoother_equal_filterpy(fixes):
    kalman = four_state_kalman(fixes[0])
    start, start_covariance = kalman.x.copy(), kalman.P.copy()
    states, covariances, predictions, _ = kalman.batch_filter(fixes[1:])
    states, covariances = np.r_[[start], states], np.r_[[start_covariance], covariances]
    model = GameFilter(STEP_S, 33.0, 5.0, theta=0.0, speed_sd_m_s=7.0)
    ours = model.filter(fixes)
    assert np.abs(ours.position_m - states[:, :2]).max() < 1e-9
    assert np.abs(ours.predicted_m[1:] - predictions[:, :2]).max() < 1e-9
    smoothed = kalman.rts_smoother(states, covariances)[0]
    assert np.abs(model.smooth(fixes) - smoothed[:, :2]).max() < 1e-9
    assert not ours.shrunk.any()


@pytest.mark.parametrize(("theta", "shrinks"), [(0.5, False), (0.99, True)])
def test_the_fast_recursion_equals_the_general_update(fixes, theta, shrinks):
    plant = four_state_kalman(fixes[0])
    state, covariance, track, shrunk = plant.x, plant.P, [fixes[0]], [False]
    for fix in fixes[1:]:
        state, prior = plant.F @ state, plant.F @ covariance @ plant.F.T + plant.Q
        gain, covariance, used = game_gain(prior, plant.H, plant.R, theta)
        state = state + gain @ (fix - state[:2])
        track.append(state[:2])
        shrunk.append(used < theta)
    ours = GameFilter(STEP_S, 33.0, 5.0, theta, 7.0).filter(fixes)
    assert np.abs(ours.position_m - track).max() < 1e-8
    assert ours.shrunk.tolist() == shrunk
    assert any(shrunk) == shrinks


@pytest.mark.parametrize("g", [0.0, 0.3, 5.0])
def test_the_printed_filter_is_equations_23_to_25_with_six_states(fixes, g):
    a, h, identity = np.eye(6) + STEP_S * np.eye(6, k=2), np.eye(2, 6), np.eye(6)
    b = 0.5 * identity[:, 4:]
    state, q = np.zeros(6), np.diag(np.repeat([305.0, 10, 1], 2) ** 2)
    predicted, shrunk = [], []
    for fix in fixes:
        predicted.append(state[:2])
        big_g = g * identity
        while np.linalg.eigvalsh(identity - big_g @ q @ big_g.T)[0] < 0:
            big_g = big_g / 2
        shrunk.append(big_g[0, 0] < g)
        sigma = np.linalg.inv(q @ h.T @ h - q @ big_g.T @ big_g + identity) @ q
        q = a @ sigma @ a.T + b @ b.T
        state = a @ state + a @ sigma @ h.T @ (fix - h @ state)
    ours = PrintedGameFilter(STEP_S, b=0.5, g=g).filter(fixes)
    assert np.abs(ours.predicted_m - predicted).max() < 1e-6
    assert ours.shrunk.tolist() == shrunk


@pytest.mark.parametrize("model", [GameFilter(STEP_S, 33, 5, 0.3), PrintedGameFilter(STEP_S)])
def test_a_batch_equals_its_tracks_one_by_one(rng, model):
    batch = rng.normal(size=(2, 4, 30, 3))
    together = model.filter(batch)
    for index in np.ndindex(2, 4):
        alone = model.filter(batch[index])
        assert together.position_m[index] == pytest.approx(alone.position_m)
        assert together.predicted_m[index] == pytest.approx(alone.predicted_m)


def test_a_single_fix_is_returned_as_it_is():
    model = GameFilter(STEP_S, 33, 5)
    assert model.filter([[3.0, 4.0]]).position_m.tolist() == [[3, 4]]
    assert model.smooth([[3.0, 4.0]]).tolist() == [[3, 4]]


@pytest.mark.parametrize("theta", [0.0, 0.5, 0.8])
def test_steady_state_figures_match_the_running_filters_impulse_responses(theta):
    model, kick_at, n_fixes = GameFilter(STEP_S, 33.0, 1.0, theta), 3000, 3000 + 2**13
    since = np.maximum(np.arange(n_fixes) - kick_at - 0.5, 0)
    moved = 2.0 * STEP_S**2 * since[:, None]  # one step at an acceleration of 2
    blip = 33.0 * (np.arange(n_fixes) == kick_at)[:, None]
    errors = np.hstack([moved - model.filter(moved).predicted_m, model.filter(blip).predicted_m])
    spectrum = np.linalg.norm(np.fft.rfft(errors[kick_at:], axis=0), axis=1)
    assert model.rms_error_m(2.0) == pytest.approx(np.linalg.norm(errors), rel=1e-6)
    assert model.worst_case_gain(2.0) == pytest.approx(spectrum.max() / 33, rel=1e-3)


@pytest.mark.parametrize("theta", [0.2, 0.5, 0.8, 0.9])
def test_the_game_keeps_its_guarantee_and_beats_kalmans_worst_case(theta):
    gain = GameFilter(STEP_S, 33.0, 1.0, theta).worst_case_gain(1.0)
    assert gain < min(theta**-0.5, GameFilter(STEP_S, 33.0, 1.0).worst_case_gain(1.0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GameFilter(STEP_S, 0, 1), "fix_sd_m"),
        (lambda: GameFilter(STEP_S, 1, 1, theta=1), "theta"),
        (lambda: PrintedGameFilter(STEP_S, g=np.inf), "g 0 or more"),
        (lambda: GameFilter(STEP_S, 1, 1).filter([1.0, 2.0]), "n_fixes"),
        (lambda: GameFilter(STEP_S, 1, 1).filter([[1.0, np.nan]]), "finite"),
        (lambda: GameFilter(STEP_S, 1, 1, 0.5).smooth([[1.0, 2.0]]), "no smoother"),
        (lambda: GameFilter(STEP_S, 33, 5, 0.99).worst_case_gain(5), "infeasible"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
