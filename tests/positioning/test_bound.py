import numpy as np
import pytest

from uwbkit.metrics import distance_m, rmse
from uwbkit.positioning import nonlinear_least_squares, position_bound_m

SQUARE_M = np.array([[0, 0], [8, 0], [8, 8], [0, 8]])


@pytest.mark.parametrize("n_anchors", [3, 4, 9])
def test_the_middle_of_a_ring_has_its_closed_form(n_anchors):
    angle = 2 * np.pi * np.arange(n_anchors) / n_anchors
    ring_m = np.column_stack([3 * np.cos(angle), 3 * np.sin(angle), np.full(n_anchors, 5)])
    level_m = 2 * 0.1 / np.sqrt(n_anchors)
    assert position_bound_m(ring_m[:, :2], [0, 0], 0.1) == pytest.approx(level_m)
    assert position_bound_m(ring_m, [0, 0], 0.1, height_m=1) == pytest.approx(level_m * 5 / 3)


def test_weighted_least_squares_reaches_it(rng):
    for tag_m in rng.uniform(-5, 13, (4, 2)):
        sd_m = rng.uniform(0.01, 0.05, 4)
        range_m = distance_m(SQUARE_M, tag_m) + rng.normal(0, sd_m, (2000, 4))
        error_m = distance_m(nonlinear_least_squares(SQUARE_M, range_m, sd_m=sd_m), tag_m)
        assert rmse(error_m) == pytest.approx(position_bound_m(SQUARE_M, tag_m, sd_m), rel=0.06)


def test_an_unseen_direction_gives_infinity():
    sd_m = np.where([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 0, 0]], 0.1, np.inf)
    bound_m = position_bound_m(SQUARE_M, [[4, 4]] * 3, sd_m)
    assert bound_m == pytest.approx([np.inf, np.inf, 0.1 * np.sqrt(2)])


@pytest.mark.parametrize(
    ("position_m", "sd_m", "name"),
    [
        ([1, 1, 1], 1, "position_m"),
        ([1, np.nan], 1, "finite"),
        ([1, 1], 0, "sd_m"),
        ([1, 1], [1, 1], "sd_m"),
    ],
)
def test_bad_input_is_named(position_m, sd_m, name):
    with pytest.raises(ValueError, match=name):
        position_bound_m(SQUARE_M, position_m, sd_m)


@pytest.mark.parametrize("n_axes", [2, 3])
def test_for_tdoa_it_is_that_of_correlated_differences_to_any_reference(rng, n_axes):
    anchor_m, tag_m = rng.uniform(0, 9, (6, n_axes)), rng.uniform(-3, 12, n_axes)
    sd_m = rng.uniform(0.05, 0.3, 6)
    direction = (tag_m - anchor_m) / distance_m(anchor_m, tag_m)[:, None]
    for reference in range(6):
        pairs = np.delete(np.eye(6) - np.eye(6)[reference], reference, axis=0)
        slope, covariance_m2 = pairs @ direction, pairs * sd_m**2 @ pairs.T
        bound_m2 = np.linalg.inv(slope.T @ np.linalg.solve(covariance_m2, slope)).trace()
        assert position_bound_m(anchor_m, tag_m, sd_m, tdoa=True) == pytest.approx(bound_m2**0.5)


def test_differences_need_one_anchor_more_than_ranges():
    sd_m = np.where([[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 0]], 0.1, np.inf)
    bound_m = position_bound_m(SQUARE_M, [[3, 2]] * 4, sd_m, tdoa=True)
    assert np.isinf(bound_m).tolist() == [True, True, True, False]
