import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uwbkit.datasets import folder
from uwbkit.error_law import RESOLUTION_M, ErrorLaw
from uwbkit.simulate.scatter import draw_ranges_m


def lopsided_errors(rng, size):
    return rng.normal(0, 0.05, size) + (rng.random(size) < 0.4) * rng.exponential(0.6, size)


def radio_law(rng):
    true = rng.uniform(1, 40, 3000)
    return ErrorLaw.fit(true + lopsided_errors(rng, true.size), true)


def scatter_law(rng, alpha=1.5):
    true = rng.uniform(10, 500, 1323)
    return ErrorLaw.fit(draw_ranges_m(true, alpha, rng), true)


@pytest.mark.parametrize("make_law", [radio_law, scatter_law])
@pytest.mark.parametrize("true_m", [3.0, 250.0])
def test_the_density_integrates_to_one(rng, make_law, true_m):
    law = make_law(rng)
    measured = true_m + law.sd_error_m(true_m) * np.sinh(np.linspace(-9, 9, 200_001))
    mass = np.trapezoid(np.exp(law.log_likelihood(measured, true_m)), measured)
    assert mass == pytest.approx(1, abs=2e-3)


def test_gaussian_errors_give_the_gaussian_density(rng):
    true = rng.uniform(1, 40, 50_000)
    law = ErrorLaw.fit(true + rng.normal(0.3, 0.2, true.size), true)
    error = np.linspace(-0.1, 0.7, 17)
    expected = stats.norm(0.3, 0.2)
    assert law.log_likelihood(10 + error, 10) == pytest.approx(expected.logpdf(error), abs=0.1)
    assert law.mean_error_m(10) == pytest.approx(0.3, abs=0.005)
    assert law.sd_error_m(10) == pytest.approx(0.2, abs=0.005)
    assert law.unbiased_range_m(10.3) == pytest.approx(10, abs=0.005)
    assert law.typical_log_likelihood(10) == pytest.approx(-expected.entropy(), abs=0.02)


@pytest.mark.parametrize(("alpha", "sd_share"), [(1.5, 0.157), (2.0, 0.308), (2.5, 0.451)])
def test_scatter_is_found_proportional_with_its_moments_and_edges(rng, alpha, sd_share):
    law = scatter_law(rng, alpha)
    mean_ratio = (2 * alpha**2 + 1) / (3 * alpha)
    assert law.is_proportional
    assert law.mean_error_m(200) == pytest.approx(200 * (mean_ratio - 1), rel=0.06)
    assert law.sd_error_m(200) == pytest.approx(200 * sd_share, rel=0.06)
    assert law.unbiased_range_m(200 * mean_ratio) == pytest.approx(200, rel=0.02)
    assert law.log_likelihood(204, 200) - law.log_likelihood(184, 200) > 4
    fresh = law.log_likelihood(draw_ranges_m(np.full(20_000, 200), alpha, rng), 200)
    assert law.typical_log_likelihood(200) == pytest.approx(fresh.mean(), abs=0.07)


@pytest.mark.parametrize("size", [5, 30, 1000])
def test_radio_errors_are_found_additive(rng, size):
    for _ in range(10):
        true = rng.uniform(1, 40, size)
        assert not ErrorLaw.fit(true + lopsided_errors(rng, size), true).is_proportional


def test_a_lopsided_law_finds_long_ranges_likelier_than_short(rng):
    law = radio_law(rng)
    assert law.log_likelihood(11, 10) - law.log_likelihood(9, 10) > 3


@pytest.mark.parametrize("measured", [3.5, [3.5], [3.5] * 2, [3.5] * 500])
def test_one_known_distance_without_spread_gives_its_offset(measured):
    law = ErrorLaw.fit(measured, 3.0)
    assert not law.is_proportional
    assert law.mean_error_m(20) == pytest.approx(0.5)
    assert law.sd_error_m(20) == pytest.approx(RESOLUTION_M)
    true = np.linspace(5, 15, 10_001)
    score = law.log_likelihood(10.5, true)
    assert np.isfinite(score).all()
    assert true[score.argmax()] == pytest.approx(10, abs=1e-3)


@pytest.mark.parametrize("by_label", [False, True])
def test_repeats_on_a_link_do_not_pass_for_independent_ranges(rng, by_label):
    link = np.arange(24).repeat(200)
    true = 5.0 + link + (rng.normal(0, 1e-3, link.size) if by_label else 0)
    link_bias = rng.permutation(stats.norm.ppf((np.arange(24) + 0.5) / 24, scale=0.4))
    measured = true + link_bias[link] + rng.normal(0, 0.01, link.size)
    law = ErrorLaw.fit(measured, true, [f"link {k}" for k in link] if by_label else None)
    by_row = ErrorLaw.fit(measured, true, groups=np.arange(link.size))
    new_links = 10 + rng.normal(0, 0.4, 5000)
    assert law.log_likelihood(new_links, 10).mean() > -0.75  # the true law scores -0.50
    assert by_row.log_likelihood(new_links, 10).mean() < -0.9


@pytest.mark.parametrize("size", [10, 1000])
def test_a_gross_outlier_leaves_the_law_alone(rng, size):
    measured = np.r_[rng.normal(5.2, 0.05, size), 300.0]
    law = ErrorLaw.fit(measured, 5.0)
    assert law.mean_error_m(5) == pytest.approx(0.2, abs=0.04)
    assert law.sd_error_m(5) < 0.1
    assert law.log_likelihood(5.2, 5) - law.log_likelihood(5.7, 5) > 2


@pytest.mark.parametrize("n_distances", [1, 40])
def test_the_order_of_the_rows_does_not_matter(rng, n_distances):
    true = np.resize(3.0 + np.arange(n_distances), 200)
    measured, order = true + lopsided_errors(rng, 200), rng.permutation(200)
    law, shuffled = ErrorLaw.fit(measured, true), ErrorLaw.fit(measured[order], true[order])
    assert shuffled.log_table == pytest.approx(law.log_table)
    assert shuffled.typical_log_density == pytest.approx(law.typical_log_density)


def test_tails_fall_as_a_power_on_both_sides(rng):
    law = radio_law(rng)
    for sign in -1, 1:
        near, far = law.log_likelihood(10 + sign * np.array([1e3, 1e4]), 10)
        assert near - far == pytest.approx(3 * np.log(10), abs=0.01)


def test_arguments_broadcast_and_nan_stays_nan(rng):
    law = scatter_law(rng)
    score = law.log_likelihood([[120.0], [np.nan]], [0.0, 100.0, 110.0])
    assert score.shape == (2, 3)
    assert np.isfinite(score[0]).all() and np.isnan(score[1]).all()
    assert radio_law(rng).sd_error_m(np.ones((4, 2))).shape == (4, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "empty"),
        (([1, np.nan], [1, 2]), "NaN"),
        (([1, 2], [1, -2]), "negative"),
        (([1, 2, 3], [1, 2]), "for each measured range"),
        (([1, 2, 3], [[1], [2], [3]]), "for each measured range"),
        (([1, 2, 3], [1, 2, 3], ["a", "b"]), "one group"),
        (([1, 2, 3], [1, 2, 3], ["a", None, "b"]), "no group"),
    ],
)
def test_a_bad_survey_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ErrorLaw.fit(*arguments)


@pytest.mark.parametrize(("label", "least_gain"), [("LOS", -0.05), ("NLOS", 0.15)])
def test_factory_errors_are_additive_and_rival_a_gaussian(need_data, label, least_gain):
    need_data("factory")
    rows = pd.read_csv(folder("factory") / "meta_IIoT_19.csv").query("NLOS == @label")
    measured, true = rows["estimated_range"] / 1000, rows["actual_range"] / 1000
    gains = []
    for position in rows["location_ID"].unique():
        held = rows["location_ID"] == position
        law = ErrorLaw.fit(measured[~held], true[~held], rows["location_ID"][~held])
        gaussian = stats.norm(*stats.norm.fit((measured - true)[~held]))
        assert not law.is_proportional
        score = law.log_likelihood(measured[held], true[held])
        gains.append(score - gaussian.logpdf((measured - true)[held]))
    assert np.concatenate(gains).mean() > least_gain


def test_the_cumulative_is_the_integral_of_the_likelihood(rng):
    law = ErrorLaw.fit(9 + rng.exponential(0.5, 2000), 9)
    measured_m = np.linspace(8, 14, 6001)
    integral = np.exp(law.log_likelihood(measured_m, 9)).cumsum() * 0.001
    found = law.cumulative(measured_m, 9)
    np.testing.assert_allclose(found - found[0], integral, atol=0.003)
    np.testing.assert_allclose(law.cumulative([-1e9, 1e9], 9), [0, 1], atol=1e-9)
