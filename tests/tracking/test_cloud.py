import numpy as np
import pytest
from scipy import stats

from uwbkit.tracking.cloud import Cloud


@pytest.mark.parametrize("sd_m", [2.0, 0.01])
def test_a_gaussian_measurement_gives_the_closed_form_posterior(rng, sd_m):
    """The narrow case leaves no particle near the peak unless it is applied in stages."""
    cloud = Cloud(np.zeros(2), 10.0, 20_000, rng)
    measurement = stats.multivariate_normal([1.0, -2.0], sd_m**2)
    agreement = cloud.weigh(lambda position: measurement.logpdf(position.T))
    mean, covariance = cloud.moments()
    assert mean[:2] == pytest.approx([1, -2], abs=0.1 * sd_m)
    assert np.sqrt(np.diag(covariance)[:2]) == pytest.approx(sd_m, rel=0.07)
    assert agreement.log_evidence == pytest.approx(-np.log(20.0**2), abs=0.25)
    assert agreement.mean_log_likelihood == pytest.approx(-measurement.entropy(), abs=0.1)


def test_resampling_keeps_the_mean_and_the_covariance(rng):
    cloud = Cloud(np.array([100.0, -50.0]), 10.0, 20_000, rng)
    cloud.advance(1.0)
    cloud.weigh(lambda position: -0.5 * ((position[0] - 105) / 5) ** 2)
    mean, covariance = cloud.moments()
    for _ in range(10):
        cloud._resample()
    assert cloud.moments()[0] == pytest.approx(mean, abs=0.3)
    assert np.diag(cloud.moments()[1]) == pytest.approx(np.diag(covariance), rel=0.06)


def test_velocity_diffuses_at_the_particles_own_noise(rng):
    cloud = Cloud(np.zeros(2), 1.0, 50_000, rng)
    before = cloud._state.copy()
    cloud.advance(0.25)
    kick = cloud._state[2:] - before[2:]
    assert np.var(kick / cloud._root_noise) == pytest.approx(0.25, rel=0.02)
    assert np.allclose(cloud._state[:2] - before[:2], (before[2:] + kick / 2) * 0.25)
