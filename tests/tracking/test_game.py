import numpy as np
import pytest
from filterpy.kalman import update

from uwbkit.tracking import game_gain


def random_problem(rng, noise_scale):
    state_root, noise_root = rng.normal(size=(4, 4)), rng.normal(size=(2, 2))
    noise = noise_scale * (noise_root @ noise_root.T + np.eye(2))
    return state_root @ state_root.T, rng.normal(size=(2, 4)), noise


def adversary_matrix(observation, noise, theta):
    return np.sqrt(theta) * np.linalg.solve(np.linalg.cholesky(noise), observation)


def test_theta_zero_is_filterpys_update(rng):
    prior, observation, noise = random_problem(rng, 1)
    measurement = rng.normal(size=2)
    state, covariance = update(np.zeros(4), prior, measurement, noise, observation)
    ours = game_gain(prior, observation, noise, 0.0)
    assert ours.gain @ measurement == pytest.approx(state, abs=1e-9)
    assert ours.covariance == pytest.approx(covariance, abs=1e-9)


@pytest.mark.parametrize(("noise_scale", "shrinks"), [(200, False), (0.05, True)])
def test_the_update_is_equation_22_with_a_feasible_g(rng, noise_scale, shrinks):
    for _ in range(20):
        prior, observation, noise = random_problem(rng, noise_scale)
        gain, covariance, theta = game_gain(prior, observation, noise, 0.6)
        g = adversary_matrix(observation, noise, theta)
        weighted = observation.T @ np.linalg.inv(noise)
        sigma = np.linalg.solve(prior @ (weighted @ observation - g.T @ g) + np.eye(4), prior)
        assert covariance == pytest.approx(sigma, abs=1e-8)
        assert gain == pytest.approx(sigma @ weighted, abs=1e-8)
        slack = np.linalg.eigvalsh(np.eye(2) - g @ prior @ g.T)[0]
        assert (theta < 0.6) == shrinks
        assert slack == pytest.approx(0, abs=1e-9) if shrinks else slack > 0


def test_the_gains_are_the_saddle_point_of_theorem_3(rng):
    prior, observation, noise = random_problem(rng, 50)
    gain, sigma, theta = game_gain(prior, observation, noise, 0.6)
    g = adversary_matrix(observation, noise, theta)
    push = sigma @ g.T

    def cost(k, el):  # eq. 19 for one step, with A = I
        f = np.eye(4) - k @ observation + el @ g
        return np.trace(f @ prior @ f.T + k @ noise @ k.T - el @ el.T)

    for change in rng.normal(0, 0.01, (100, 4, 2)):
        assert cost(gain, push + change) < cost(gain, push) < cost(gain + change, push)


@pytest.mark.parametrize("theta", [-0.1, 1.0, np.nan])
def test_theta_out_of_range_is_refused(rng, theta):
    with pytest.raises(ValueError, match="theta"):
        game_gain(*random_problem(rng, 1), theta)
