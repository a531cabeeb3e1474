import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from uwbkit.error_law import ErrorLaw
from uwbkit.positioning import (
    NoFixWarning,
    bias_corrected_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)
from uwbkit.positioning.posterior import posterior_position

PLAN = np.array([[0, 0], [6, 0], [6, 5], [0, 5.0]])
ROOM = np.c_[PLAN, np.full(4, 2.5)]
EXACT = np.array([2.9155, 4.5277, 5.5227, 4.3012])  # from (2, 1.5, 1)


def law_of(errors):
    true_m = np.linspace(2, 30, len(errors))
    return ErrorLaw.fit(true_m + errors, true_m)


NORMAL = stats.norm.ppf(np.random.default_rng(0).permutation(np.arange(0.5, 4000)) / 4000)
LOS = law_of(0.03 * NORMAL)
NLOS = law_of(np.random.default_rng(1).exponential(0.6, 4000))


def distances(points, anchors):
    return np.linalg.norm(np.asarray(points)[..., None, :] - anchors, axis=-1)


def dense_grid_moments(log_likelihood, low, high):
    axes = [np.linspace(a, b, 400) for a, b in zip(low, high, strict=True)]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    mass = special.softmax(log_likelihood(points).sum(axis=1))
    return mass @ points, np.cov(points.T, aweights=mass, ddof=0)


def test_a_mixture_matches_a_dense_grid(rng):
    for _ in range(6):
        tag, nlos = rng.uniform(1, 4, 2), rng.random(4)
        usual_m = rng.exponential(0.6, 4).clip(max=1)  # a poor fit would widen the covariance
        ranges = distances(tag, PLAN) + (rng.random(4) < nlos) * usual_m

        def log_likelihood(points, ranges=ranges, nlos=nlos):
            clear, blocked = (
                np.exp(law.log_likelihood(ranges, distances(points, PLAN))) for law in (LOS, NLOS)
            )
            return np.log((1 - nlos) * clear + nlos * blocked)

        mean, covariance = dense_grid_moments(log_likelihood, tag - 3, tag + 3)
        found = posterior_position(PLAN, ranges, LOS, nlos_law=NLOS, nlos_probability=nlos)
        assert np.linalg.norm(found.mean_m - mean) < 0.1 * np.sqrt(np.trace(covariance))
        np.testing.assert_allclose(found.covariance_m2, covariance, atol=0.15 * covariance.max())


def test_proportional_errors_match_a_dense_grid(rng):
    true_m = rng.uniform(20, 600, 3000)
    law = ErrorLaw.fit(true_m * rng.uniform(1, 1.5, 3000), true_m)
    assert law.is_proportional
    anchors = PLAN * 100
    ranges = distances([200, 150], anchors) * [1.1, 1.3, 1.2, 1.4]
    mean, covariance = dense_grid_moments(
        lambda points: law.log_likelihood(ranges, distances(points, anchors)), [-200] * 2, [600] * 2
    )
    found = posterior_position(anchors, ranges, law)
    np.testing.assert_allclose(found.mean_m, mean, atol=2)
    np.testing.assert_allclose(found.covariance_m2, covariance, atol=0.15 * covariance.max())


@pytest.mark.parametrize(("size", "origin"), [(0.4, 0), (1, 5e6), (100, 0)])
def test_gaussian_errors_give_the_textbook_covariance_at_any_scale(size, origin):
    anchors = np.vstack([PLAN, [[3, -1], [3, 6]]]) * size + origin
    tag = np.array([2, 1.5]) * size + origin
    directions = (tag - anchors) / distances(tag, anchors)[:, None]
    expected = 0.03**2 * np.linalg.inv(directions.T @ directions)
    found = posterior_position(anchors, distances(tag, anchors), LOS)
    np.testing.assert_allclose(found.mean_m, tag, atol=0.003, rtol=0)
    np.testing.assert_allclose(found.covariance_m2, expected, atol=0.25 * expected.max())


def test_ellipses_are_honest_and_least_squares_is_beaten(rng):
    anchors = np.vstack([PLAN, [[3, -1], [3, 6]]])
    tags, nlos = rng.uniform(0, 5, (150, 2)), rng.random((150, 6))
    errors = np.where(
        rng.random(nlos.shape) < nlos,
        rng.exponential(0.6, nlos.shape),
        rng.normal(0, 0.03, nlos.shape),
    )
    ranges = distances(tags, anchors) + errors
    found = posterior_position(anchors, ranges, LOS, nlos_law=NLOS, nlos_probability=nlos)
    miss = found.mean_m - tags
    assert 0.9 <= coverage(found, tags) < 1
    plain = nonlinear_least_squares(anchors, ranges) - tags
    assert np.linalg.norm(miss, axis=1).mean() < 0.4 * np.linalg.norm(plain, axis=1).mean()


@pytest.mark.parametrize("fourth_m", [4.3012, 0, -2, 300, 1e12, np.inf, np.nan])
def test_a_wild_or_missing_range_does_not_move_the_fix(fourth_m):
    found = posterior_position(ROOM, [*EXACT[:3], fourth_m], LOS, height_m=1)
    np.testing.assert_allclose(found.mean_m, [2, 1.5], atol=0.02)


@pytest.mark.parametrize("offset_m", [0.5, 154.0, -20.0])
def test_an_antenna_delay_in_the_law_is_removed(offset_m):
    law = law_of(offset_m + 0.03 * NORMAL)
    found = posterior_position(ROOM, EXACT + offset_m, law, height_m=1)
    np.testing.assert_allclose(found.mean_m, [2, 1.5], atol=0.01)


def test_a_tag_far_outside_its_anchors_is_found():
    found = posterior_position(PLAN, distances([40, -25], PLAN), LOS)
    np.testing.assert_allclose(found.mean_m, [40, -25], atol=0.15)


SOLVERS = [
    linear_least_squares,
    nonlinear_least_squares,
    lambda anchors, ranges: bias_corrected_least_squares(anchors, ranges, LOS),
    lambda anchors, ranges: posterior_position(anchors, ranges, LOS).mean_m,
]


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("ids", [list("ABCD"), [0, 1, 2, 3], [7, 3, 9, 4]])
def test_ranges_are_matched_to_anchors_by_label(solve, ids):
    anchors = pd.DataFrame(PLAN, index=pd.Index(ids, name="anchor"))
    ranges = pd.Series(distances([2, 1.5], PLAN), index=anchors.index)
    for given in (
        ranges[::-1],
        ranges.iloc[[3, 0, 2]],
        ranges.sort_index(),
        ranges[::-1].to_frame().T,
    ):
        np.testing.assert_allclose(np.ravel(solve(anchors, given)), [2, 1.5], atol=0.01)


@pytest.mark.parametrize("first_row", [0, 4, 8])
def test_the_row_numbers_of_a_log_are_not_taken_for_ids(first_row):
    anchors = pd.DataFrame(PLAN, index=[2, 1, 4, 3])
    ranges = pd.Series(distances([2, 1.5], PLAN), index=first_row + np.arange(4))
    np.testing.assert_allclose(posterior_position(anchors, ranges, LOS).mean_m, [2, 1.5], atol=0.01)


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        ("ABCD", "ABCE"),
        ("ABCD", "ABCC"),
        (range(4), "ABCD"),
        ([2, 1, 0, 3], range(4)),
        ([1, 2, 3, 5], [1, 3, 5, 7]),
    ],
)
def test_labels_that_leave_the_pairing_open_are_refused(ids, labels):
    with pytest.raises(ValueError, match="range_m is labelled"):
        posterior_position(pd.DataFrame(PLAN, list(ids)), pd.Series(EXACT, list(labels)), LOS)


def test_probabilities_are_matched_by_label_too():
    ranges, nlos = distances([2, 1.5], PLAN) + np.eye(4)[3] / 10, np.array([0, 0, 0.1, 1])
    expected = posterior_position(PLAN, ranges, LOS, nlos_law=NLOS, nlos_probability=nlos)
    anchors, backwards = pd.DataFrame(PLAN, list("ABCD")), pd.Series(nlos, list("ABCD"))[::-1]
    found = posterior_position(anchors, ranges, LOS, nlos_law=NLOS, nlos_probability=backwards)
    np.testing.assert_array_equal(found.mean_m, expected.mean_m)


@pytest.mark.parametrize(
    ("unit", "unit_m"), [("feet", 0.3048), ("centimetres", 0.01), ("millimetres", 0.001)]
)
def test_ranges_in_another_unit_give_no_fix(unit, unit_m):
    with pytest.warns(NoFixWarning, match=f"1 of 2 fixes .* better as {unit}"):
        found = posterior_position(ROOM, [EXACT, EXACT / unit_m], LOS, height_m=1)
    np.testing.assert_allclose(found.mean_m, [[2, 1.5], [np.nan] * 2], atol=0.01)
    assert np.isnan(found.covariance_m2[1]).all()


def ring(n_anchors):
    angle_rad = 2 * np.pi * np.arange(n_anchors) / n_anchors
    return 8 * np.c_[np.cos(angle_rad), np.sin(angle_rad)]


def coverage(found, tags):
    miss = found.mean_m - tags
    squared = np.einsum("fi,fij,fj->f", miss, np.linalg.inv(found.covariance_m2), miss)
    return np.mean(squared < stats.chi2.ppf(0.95, 2))


def test_a_fix_from_feet_that_slips_through_is_not_sure(rng):
    tags = rng.uniform(0, 5, (60, 2))
    ranges_ft = (distances(tags, PLAN[:3]) + rng.normal(0, 0.03, (60, 3))) / 0.3048
    with pytest.warns(NoFixWarning, match="feet"):
        found = posterior_position(PLAN[:3], ranges_ft, LOS)
    sd_m = np.sqrt(np.trace(found.covariance_m2, axis1=1, axis2=2))
    assert np.isnan(sd_m).mean() > 0.8
    assert not (sd_m < 2).any()


def test_ranges_of_other_anchors_give_no_fix(rng):
    with pytest.warns(NoFixWarning, match="no position fits"):
        found = posterior_position(ring(12), rng.permutation(distances([4, 3], ring(12))), LOS)
    assert np.isnan(found.mean_m).all()


def test_errors_wider_than_the_law_widen_the_ellipse(rng):
    tags = rng.uniform(-4, 4, (40, 2))
    ranges = distances(tags, ring(10)) + rng.normal(0, 0.15, (40, 10))
    found = posterior_position(ring(10), ranges, LOS)
    assert coverage(found, tags) > 0.8
    sd_m = np.sqrt(np.trace(found.covariance_m2, axis1=1, axis2=2))
    assert np.median(sd_m) == pytest.approx(0.15 * np.sqrt(4 / 10), rel=0.3)


def test_many_anchors_that_share_their_errors_do_not_shrink_the_ellipse(rng):
    anchors, tags = ring(60), rng.uniform(-2, 2, (100, 2))
    walls = rng.normal(0, 0.015, (100, 8))[:, np.arange(60) * 8 // 60]  # one for each octant
    ranges = distances(tags, anchors) + walls + rng.normal(0, 0.026, (100, 60))
    assert 0.88 < coverage(posterior_position(anchors, ranges, LOS), tags) < 1


def test_a_mirror_image_is_nan_until_bounds_settle_it():
    with pytest.warns(NoFixWarning, match="1 of 1 fixes .* mirror image"):
        assert np.isnan(posterior_position(ROOM, EXACT, LOS).mean_m).all()
    found = posterior_position(ROOM, EXACT, LOS, bounds_m=[[0, 0, 0], [6, 5, 2.5]])
    np.testing.assert_allclose(found.mean_m, [2, 1.5, 1], atol=0.02)


def test_batches_keep_their_shape_with_a_height_for_each_fix():
    tags = np.array([[[2, 1.5, 1.0], [4, 3, 0.0], [1, 1, 2.0]]])
    ranges = distances(tags, ROOM)
    ranges[0, 2] = np.nan
    found = posterior_position(ROOM, ranges, LOS, height_m=tags[..., 2], bounds_m=[[0, 0], [6, 5]])
    assert found.covariance_m2.shape == (1, 3, 2, 2)
    np.testing.assert_allclose(found.mean_m[0], [[2, 1.5], [4, 3], [np.nan] * 2], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nlos_law": NLOS}, "together"),
        ({"nlos_probability": 0.5}, "together"),
        ({"nlos_law": NLOS, "nlos_probability": [0.1, 0.2]}, "for each range"),
        ({"nlos_law": NLOS, "nlos_probability": 80}, "between 0 and 1"),
        ({"nlos_law": NLOS, "nlos_probability": np.nan}, "between 0 and 1"),
        ({"bounds_m": [[6, 5], [0, 0]]}, "lowest and a highest"),
        ({"height_m": 1.0}, "anchors' heights"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        posterior_position(PLAN, EXACT, LOS, **options)
