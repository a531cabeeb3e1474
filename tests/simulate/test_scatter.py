import numpy as np
import pytest
from scipy import integrate, stats

from uwbkit.simulate.scatter import draw_ranges_m, draw_scenario, scatter_density, true_track_m


@pytest.mark.parametrize("alpha", [1.1, 1.5, 2.5])
def test_ranges_match_bounces_off_uniform_scatterers(rng, alpha):
    x, y = rng.uniform(-150 * alpha, 150 * alpha, (2, 60_000))
    paths = np.hypot(x - 150, y) + np.hypot(x + 150, y)
    drawn = draw_ranges_m(np.full(20_000, 300.0), alpha, rng)
    assert stats.ks_2samp(paths[paths <= 300 * alpha], drawn).pvalue > 0.01


@pytest.mark.parametrize("alpha", [1.1, 1.5, 2.5])
def test_the_density_has_unit_mass_and_the_closed_form_mean(alpha):
    def moment(power):
        def integrand(s):
            return np.cosh(s) ** power * scatter_density(np.cosh(s), alpha) * np.sinh(s)

        return integrate.quad(integrand, 0, np.arccosh(alpha))[0]

    assert moment(0) == pytest.approx(1)
    assert moment(1) == pytest.approx((2 * alpha**2 + 1) / (3 * alpha))
    assert not scatter_density([0.9, alpha + 0.1], alpha).any()


def test_no_scatter_and_no_distance(rng):
    assert draw_ranges_m([0, 7.0], 1.0, rng) == pytest.approx([0, 7])
    assert draw_ranges_m(0, 2.0, rng) == 0


@pytest.mark.parametrize("shape", ["sine", "straight", "dogleg"])
def test_tracks_join_the_papers_ends_at_ten_metres_a_second(shape):
    track = true_track_m(shape)
    assert track[0] == pytest.approx([50, 305])
    assert track[-1] == pytest.approx([575, 230], abs=2)
    assert np.median(np.linalg.norm(np.diff(track, axis=0), axis=1)) == pytest.approx(2, abs=1e-3)


def test_the_scenario_has_the_papers_grid_and_flattens_into_a_log(rng):
    scenario = draw_scenario(1.5, rng)
    assert scenario.grid_range_m.shape == (441, 3)
    assert scenario.grid_m.max() == 600
    time_s, anchor_m, range_m = scenario.flat_ranges()
    ratio = range_m / np.linalg.norm(scenario.track_m.repeat(3, axis=0) - anchor_m, axis=1)
    assert 1 <= ratio.min() < ratio.max() <= 1.5
    assert time_s[:4] == pytest.approx([0, 0, 0, 0.2])


@pytest.mark.parametrize("options", [{"alpha": 0.9}, {"shape": "circle"}, {"grid_step_m": 0}])
def test_bad_settings_are_refused(rng, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        draw_scenario(**{"alpha": 1.5, "rng": rng, **options})
