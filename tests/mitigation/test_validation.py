import numpy as np
import pytest

from uwbkit.mitigation import validation


def test_a_prediction_twice_too_large_is_halved(rng):
    errors = rng.normal(size=400)
    held_out = np.column_stack([np.zeros(400), 2 * errors, rng.normal(size=400)])
    blend, predicted = validation.choose_blend(held_out, errors, np.arange(400) % 20, rng)
    np.testing.assert_allclose(blend, [0.5, 0.5, 0])
    np.testing.assert_allclose(predicted, errors)


def test_a_gain_within_its_standard_error_gives_the_constant(rng):
    errors = np.where(np.arange(20) < 11, 1.0, -1.0)
    held_out = np.column_stack([np.zeros(20), np.ones(20)])
    assert validation.choose_blend(held_out, errors, np.arange(20), rng)[0].tolist() == [1, 0]


def test_choosing_among_useless_candidates_seldom_passes_for_a_gain(rng):
    def learns():
        held_out = np.column_stack([np.zeros(30), rng.normal(size=(30, 4))])
        return validation.choose_blend(held_out, rng.normal(size=30), np.arange(30), rng)[0][0] < 1

    assert np.mean([learns() for _ in range(100)]) < 0.1


def test_groups_of_exact_copies_get_the_conformal_rank():
    groups = np.arange(24).repeat(7)
    # ceil(0.9 * 25) = 23: the 23rd smallest, where the plain quantile is the 22nd.
    assert validation.conformal_stretch(groups + 1.0, groups, 0.9) == 23


def test_groups_of_independent_rows_get_the_plain_quantile(rng):
    stretch = validation.conformal_stretch(rng.random(50_000), np.arange(50_000) % 5, 0.9)
    assert stretch == pytest.approx(0.9, abs=0.005)


def test_a_large_group_counts_no_more_than_a_small_one():
    groups = np.r_[np.zeros(1000, int), np.arange(1, 24)]
    assert validation.conformal_stretch(groups + 1.0, groups, 0.9) == 23


def test_interval_score_is_least_at_the_true_quantiles(rng):
    residuals = rng.normal(size=20_000)
    reaches = np.array([1.3, 1.5, 1.645, 1.8, 2.0])
    scores = [validation.interval_score(residuals, np.full((1, 2), r), 0.9) for r in reaches]
    assert reaches[np.argmin(scores)] == 1.645


def test_stand_in_groups_keep_links_together_though_their_features_scatter(rng):
    link = np.arange(15).repeat(60)
    features = 0.8 * rng.normal(size=(15, 4))[link] + 0.6 * rng.normal(size=(900, 4))
    errors = rng.normal(size=15)[link] + 0.01 * rng.normal(size=900)
    groups = validation.stand_in_groups(features, errors, 0)
    together = [np.bincount(groups[link == n]).max() / 60 for n in range(15)]
    assert np.mean(together) > 0.67  # the features alone give about 0.55
