"""The range model, the sampler and the covariance, each against something independent."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from tests.logtrack import room
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.site import read_site
from uwbkit.logtrack.model import loss, measurement, mixture_prior
from uwbkit.logtrack.model.binned_ranges import BinnedRanges, bin_survey
from uwbkit.logtrack.model.range_model import uncalibrated
from uwbkit.logtrack.solve import uncertainty


def predicted_m(calibration, place_m, anchor, tag=0, nlos=0.0):
    distance_m = calibration.site.predict(place_m, anchor)[0]
    return calibration.predicted_m(distance_m, BinnedRanges(None, anchor, tag, *[None] * 4, nlos))


def slopes(calibration, place_m, tag=0, nlos=0.0):
    """Each anchor's range in each term, by finite differences."""
    anchor = np.arange(len(calibration.listed.names))
    place_m = np.tile(place_m, (len(anchor), 1))
    up, down = (
        [
            predicted_m(replace(calibration, mean=nudge), place_m, anchor, tag, nlos)
            for nudge in size * np.eye(len(calibration.mean))
        ]
        for size in (1e-6, -1e-6)
    )
    return np.subtract(up, down).T / 2e-6


@pytest.mark.parametrize("height_m", [1.0, None], ids=["2-D", "3-D"])
def test_the_gradient_is_the_models_slope(height_m, rng):
    site = read_site(room.anchors(rng.uniform(0, 6, (5, 3))), height_m)
    place_m = rng.uniform(0, 6, site.n_axes)
    expected = slopes(uncalibrated(site, 2), place_m, tag=1, nlos=0.7)
    distance_m, direction = site.predict(np.tile(place_m, (5, 1)), np.arange(5))
    term, slope = np.empty(measurement.N_TOUCHED, np.int64), np.empty(measurement.N_TOUCHED)
    for a, row in enumerate(expected):
        measurement.term_gradient(
            site.n_axes, distance_m[a], direction[a], site.rise_m, a, 1, 0.7, term, slope
        )
        np.testing.assert_allclose(np.bincount(term, slope, len(row)), row, atol=1e-6)


def test_calibrating_a_reading_gives_back_the_distance(rng):
    blank = uncalibrated(read_site(room.anchors(), 1.0))
    calibration = replace(blank, mean=rng.normal(0, 0.05, len(blank.mean)))
    place_m, anchor = rng.uniform(-20, 20, (50, 2)), rng.integers(4, size=50)
    raw = Ranges(np.arange(50.0), anchor, predicted_m(calibration, place_m, anchor), blank.listed)
    distance_m = calibration.site.predict(place_m, anchor)[0]
    np.testing.assert_allclose(calibration.applied_to(raw).range_m, distance_m, atol=2e-4)


def test_the_weight_is_the_slope_of_the_loss_and_wild_ranges_have_none(rng):
    surprise = np.linspace(0.1, 20, 50)
    slope = (loss.loss(surprise + 1e-6) - loss.loss(surprise - 1e-6)) / 2e-6
    np.testing.assert_allclose(loss.cauchy_weight(surprise) * surprise, slope, rtol=1e-6)
    assert not loss.weight(surprise[surprise > loss.IGNORED_SD]).any()
    mean = loss.cauchy_weight(rng.standard_normal(10**5)).mean()
    assert mean == pytest.approx(loss.MEAN_WEIGHT, abs=0.015)


def test_a_bin_holds_the_median_of_its_errors(rng):
    anchor, error_m = rng.integers(3, size=101), rng.standard_cauchy(101)
    bins = bin_survey(anchor, 5 + error_m, np.full(101, 5.0), 2)
    assert bins.range_m - 5 == pytest.approx([np.median(error_m[anchor == a]) for a in bins.anchor])


@pytest.mark.parametrize("seed", range(3))
def test_the_sampler_agrees_with_a_sum_over_every_state(seed):
    rng, size, kind = np.random.default_rng(seed), [1, 2, 1, 2], np.array([0, 1, 0, 1])
    share, sd, mean = np.array([0.7, 0.2, 0.1]), np.array([0.01, 0.3, 2]), np.array([0, 0.4, 0])
    prior = mixture_prior.Prior(
        np.cumsum([0, *size]),
        kind,
        np.tile(share, (4, 1)),
        np.tile(mean, (6, 1)),
        np.tile(sd, (6, 1)),
    )
    design = rng.normal(0, 4, (5, 6))  # too few rows to settle every term
    seen = design @ [0.5, 0, 0, 0, 1, -1] + rng.standard_normal(5)
    log_odds, means, moments = [], [], []
    for states in map(np.array, product(range(3), repeat=4)):
        at, variance = mean[states.repeat(size)], np.diag(sd[states.repeat(size)] ** 2)
        total = design @ variance @ design.T + np.eye(5)
        gain = np.linalg.solve(total, design @ variance).T
        census = [np.bincount(states[kind == k], minlength=3) for k in (0, 1)]
        log_prior = special.gammaln(mixture_prior.CONCENTRATION * share + census).sum()
        log_odds.append(log_prior + stats.multivariate_normal(design @ at, total).logpdf(seen))
        means.append(at + gain @ (seen - design @ at))
        moments.append(variance - gain @ design @ variance + np.outer(means[-1], means[-1]))
    odds = special.softmax(log_odds)
    expected = odds @ means
    spread = np.sqrt(np.diag(np.tensordot(odds, moments, 1)) - expected**2)
    found = mixture_prior.mixture_posterior(design.T @ design, design.T @ seen, prior, 100_000)
    assert np.all(np.abs(found.mean - expected) < 0.05 * spread)
    np.testing.assert_allclose(np.sqrt(np.diag(found.covariance)), spread, rtol=0.05)


def covariance_m2(site, budget, residual_m):
    anchor = np.tile(np.arange(len(site.names)), 4)
    noise_m = np.full(len(site.names), 0.01)
    budget = uncertainty.ErrorBudget(
        site.anchor_m, site.rise_m, site.limits, noise_m, *budget, tag=0, is_driven=False
    )
    return uncertainty.bias_covariances(
        (0, 0), np.zeros((1, 2)), anchor, np.tile(residual_m, 4), 0.0 * anchor, len(anchor), budget
    )[0]


def test_calibration_error_moves_the_track_as_it_moves_a_fix(rng):
    site = read_site(room.anchors(rng.normal(0, 5, (8, 3))), 1.0)
    slope = slopes(uncalibrated(site), np.zeros(2))
    factor = rng.normal(0, 0.02, (slope.shape[1],) * 2)
    gain = np.linalg.pinv(site.predict(np.zeros((8, 2)), np.arange(8))[1])
    range_m2 = slope @ factor @ factor.T @ slope.T + 0.01**2 * np.eye(8)
    ours_m2 = covariance_m2(site, (factor @ factor.T, 0.01, 0.1), np.zeros(8))
    np.testing.assert_allclose(ours_m2, gain @ range_m2 @ gain.T + 0.01 * np.eye(2), rtol=5e-3)


def test_a_misfit_that_two_anchors_could_cause_stretches_the_ellipse_between_them():
    site = read_site(room.anchors([[5, 0], [0, 5], [-5, 0], [0, -5]]), None)
    exact = np.zeros((len(uncalibrated(site).mean),) * 2), 0.0, 0.0
    # Either end reads 0.6 m long, so the tag is 0.3 m to one side or the other.
    sd_m = np.sqrt(np.diag(covariance_m2(site, exact, np.array([0.3, 0, 0.3, 0]))))
    assert sd_m[0] == pytest.approx(0.3, rel=0.15)
    assert sd_m[1] < 0.05
