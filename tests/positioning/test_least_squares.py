import numpy as np
import pytest
from scipy import optimize
from scipy.spatial.distance import cdist

from uwbkit.error_law import ErrorLaw
from uwbkit.positioning import (
    bias_corrected_least_squares,
    cauchy_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)
from uwbkit.simulate.scatter import ANCHORS_M, anchor_distances_m, draw_scenario

ROOM = np.array([[0, 0, 2.5], [6, 0, 2.5], [6, 5, 2.5], [0, 5, 2.5]])
ROOM_RANGES = np.array([2.9155, 4.5277, 5.5227, 4.3012])
SOLVERS = [linear_least_squares, nonlinear_least_squares]


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("n_axes", [2, 3])
@pytest.mark.parametrize("origin_m", [0.0, 5e6])
def test_exact_ranges_give_the_position(rng, solve, n_axes, origin_m):
    anchors, tags = rng.uniform(0, 20, (4, 5, 6, n_axes)), rng.uniform(-10, 30, (4, 5, n_axes))
    ranges = np.linalg.norm(tags[..., None, :] - anchors, axis=-1)
    assert solve(anchors + origin_m, ranges) - origin_m == pytest.approx(tags, abs=1e-5)


@pytest.mark.parametrize("solve", SOLVERS)
def test_a_known_height_and_an_unheard_anchor(solve):
    ranges = [ROOM_RANGES, [*ROOM_RANGES[:3], np.nan]]
    assert solve(ROOM, ranges, height_m=1.0) == pytest.approx(np.array([[2, 1.5]] * 2), abs=1e-3)


@pytest.mark.parametrize("solve", SOLVERS)
def test_a_mirror_ambiguity_gives_nan(solve):
    assert np.isnan(solve(ROOM, ROOM_RANGES)).all()
    assert np.isnan(solve([[0, 0], [1, 1], [3, 3]], [2, 2, 3])).all()
    too_few = [[1, 2, np.nan, np.nan], [np.nan] * 4]
    assert np.isnan(solve(ROOM, too_few, height_m=1.0)).all()


def test_the_cost_is_as_low_as_scipy_finds_from_many_starts(rng):
    ranges = draw_scenario(2.5, rng).range_m[::12]
    sds = rng.uniform(0.5, 2, ranges.shape)
    found = nonlinear_least_squares(ANCHORS_M, ranges, sd_m=sds)
    for position, measured, sd in zip(found, ranges, sds, strict=True):

        def residuals(point, measured=measured, sd=sd):
            return (measured - anchor_distances_m(point)) / sd

        starts = [(-300, -300), (900, -300), (300, 900), (-300, 600), (900, 600), (300, -300)]
        best = min(optimize.least_squares(residuals, start, method="lm").cost for start in starts)
        assert np.sum(residuals(position) ** 2) / 2 <= best * (1 + 1e-6)


def test_nearly_collinear_anchors_do_not_trap_the_descent(rng):
    anchors = rng.normal(0, [5, 0.5], (300, 4, 2))
    ranges = np.linalg.norm(anchors - [1, 4], axis=-1) + rng.normal(0, 0.5, (300, 4))
    grid = np.mgrid[-8:8:0.1, -8:8:0.1].reshape(2, -1).T
    for position, near, measured in zip(
        nonlinear_least_squares(anchors, ranges, side_odds=1), anchors, ranges, strict=True
    ):
        costs = ((cdist(np.vstack([position, grid]), near) - measured) ** 2).sum(axis=1)
        assert costs.argmin() == 0


def test_bias_correction_removes_an_antenna_delay():
    law = ErrorLaw.fit(3.5, 3.0)
    position = bias_corrected_least_squares(ROOM, ROOM_RANGES + 0.5, law, height_m=1.0)
    assert position == pytest.approx([2, 1.5], abs=1e-3)


def test_bias_correction_weights_scattered_ranges_by_their_length(rng):
    scenario = draw_scenario(1.5, rng)
    law = ErrorLaw.fit(scenario.grid_range_m, anchor_distances_m(scenario.grid_m))
    shortened = scenario.range_m / (1 + law.mean)
    expected = nonlinear_least_squares(ANCHORS_M, shortened, sd_m=shortened)
    found = bias_corrected_least_squares(ANCHORS_M, scenario.range_m, law)
    assert found == pytest.approx(expected, abs=1e-3)
    assert np.linalg.norm(found - scenario.track_m, axis=1).mean() < 37


@pytest.mark.parametrize(
    ("anchors", "ranges", "options", "message"),
    [
        (ROOM, [1, 2, 3], {}, "each of the 4 anchors"),
        ([1, 2, 3], [1, 2, 3], {}, "coordinates"),
        (ROOM * np.nan, ROOM_RANGES, {}, "finite"),
        (ROOM[:, :2], ROOM_RANGES, {"height_m": 1.0}, "heights"),
        (ROOM, ROOM_RANGES, {"sd_m": 0.0}, "positive"),
        (ROOM, ROOM_RANGES, {"side_odds": 0.5}, "1 or more"),
    ],
)
def test_bad_input_is_refused(anchors, ranges, options, message):
    with pytest.raises(ValueError, match=message):
        nonlinear_least_squares(anchors, ranges, **options)


@pytest.mark.parametrize("scale_m", [0.15, 0.5])
def test_the_cauchy_loss_matches_scipy_and_skips_unheard_anchors(scale_m, rng):
    anchors = np.c_[rng.uniform(0, 20, (9, 2)), np.full(9, 2.5)]
    ranges = np.linalg.norm(anchors - [9, 8, 1.5], axis=1) + rng.normal(0, 0.05, 9)
    ranges[0], ranges[8] = ranges[0] + 2, np.nan
    expected = optimize.least_squares(
        lambda plan: np.linalg.norm(anchors[:8] - [*plan, 1.5], axis=1) - ranges[:8],
        [9, 8],
        loss="cauchy",
        f_scale=scale_m,
    ).x
    found = cauchy_least_squares(anchors, [ranges, ranges * np.nan], scale_m=scale_m, height_m=1.5)
    np.testing.assert_allclose(found, [expected, [np.nan, np.nan]], atol=1e-3)
    with pytest.raises(ValueError, match="scale_m must be positive"):
        cauchy_least_squares(anchors, ranges, scale_m=0)
