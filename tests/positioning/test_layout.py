"""What every solver must do with an anchor table, and with anchors near one line or plane."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from uwbkit.error_law import ErrorLaw
from uwbkit.io.logs import read_anchors
from uwbkit.positioning import (
    NoFixWarning,
    bias_corrected_least_squares,
    cauchy_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
    position_bound_m,
    posterior_position,
)
from uwbkit.simulate.scatter import ANCHORS_M, anchor_distances_m, draw_scenario
from uwbkit.tracking import ParticleFilter, track_particles

pytestmark = pytest.mark.filterwarnings("ignore::uwbkit.positioning.NoFixWarning")

PLAN = np.array([[0, 0], [8, 0], [8, 6], [0, 6], [4, -1.0]])
UNEVEN = np.array([0, 0.4, -0.6, 0.2, 0])  # heights that span 1


def gaussian_law(sd_m):
    errors = stats.norm.ppf(np.random.default_rng(0).permutation(np.arange(0.5, 1000)) / 1000)
    true_m = np.linspace(2, 30, 1000)
    return ErrorLaw.fit(true_m + sd_m * errors, true_m)


def solve(name, anchors, ranges, sd_m=0.02, **options):
    if name == "posterior":
        return posterior_position(anchors, ranges, gaussian_law(sd_m), **options).mean_m
    if name == "corrected":
        return bias_corrected_least_squares(anchors, ranges, gaussian_law(sd_m), **options)
    solvers = {"linear": linear_least_squares, "cauchy": cauchy_least_squares}
    return solvers.get(name, nonlinear_least_squares)(anchors, ranges, **options)


every_solver = pytest.mark.parametrize(
    "name", ["linear", "nonlinear", "cauchy", "corrected", "posterior"]
)


@pytest.fixture(params=["1234", "3012", "ABCD"])
def ids(request):
    return list(request.param)


@pytest.fixture(params=[[], ["z_m"], ["sd_x_m", "sd_y_m"], ["z_m", "sd_x_m", "sd_y_m", "sd_z_m"]])
def site(request, ids, tmp_path):
    """The table as it is read from a file, its coordinates, a tag, and the options it needs."""
    table = pd.DataFrame({"anchor": ids, "x_m": PLAN[:4, 0], "y_m": PLAN[:4, 1]})
    table[request.param] = 0.5
    table.to_csv(tmp_path / "anchors.csv", index=False)
    anchor_m = table.filter(["x_m", "y_m", "z_m"]).to_numpy()
    range_m = np.linalg.norm(anchor_m - [2, 1.5, 1][: anchor_m.shape[1]], axis=1)
    options = {"height_m": 1.0} if "z_m" in table else {}
    return read_anchors(tmp_path / "anchors.csv"), anchor_m, range_m, options


@every_solver
def test_solvers_take_the_anchor_table(name, ids, site):
    table, _, range_m, options = site
    for ranges in (range_m, pd.Series(range_m, ids)[::-1]):
        np.testing.assert_allclose(solve(name, table, ranges, **options), [2, 1.5], atol=0.01)


def test_the_bound_and_the_particle_filter_take_the_anchor_table(ids, site):
    table, anchor_m, range_m, options = site
    sd_m, law = np.array([0.1, 0.2, 0.3, 0.4]), gaussian_law(0.1)

    def answers(anchors, first_anchor, sds_m):
        rng = np.random.default_rng(0)
        return [
            position_bound_m(anchors, [2, 1.5], sds_m, **options),
            *ParticleFilter(law, rng, **options).update(0, anchors, range_m).position_m,
            *ParticleFilter(law, rng, **options).update(0, first_anchor, range_m[0]).position_m,
            *track_particles(np.zeros(4), anchors, range_m, law, rng, **options).position_m[0],
        ]

    found = answers(table, table.iloc[0], pd.Series(sd_m, ids)[::-1])
    assert found == pytest.approx(answers(anchor_m, anchor_m[0], sd_m))


def scene(rng, kind, thickness_m, sd_m, n_fixes):
    """Anchors near a plane or line, tags 1.5 m from it, their ranges, and the way to the image."""
    anchors = np.c_[PLAN, thickness_m * UNEVEN]
    tags, turn = rng.uniform([1, 1, -1.5], [7, 5, -1.5], (n_fixes, 3)), np.eye(3)
    if kind == "line":
        anchors, tags, turn = np.c_[[0, 2, 6, 8, 4], anchors[:, 2]], tags[:, ::2], np.eye(2)
    elif kind == "tilted":
        turn = Rotation.from_rotvec([0.7, -0.4, 0.2]).as_matrix()
    ranges = rng.normal(np.linalg.norm(tags[:, None] - anchors, axis=2), sd_m)
    return anchors @ turn, tags @ turn, ranges, turn[-1]


@every_solver
@pytest.mark.parametrize("kind", ["ceiling", "tilted", "line"])
@pytest.mark.parametrize(("thickness_m", "sd_m"), [(0.05, 0.05), (0.2, 0.03), (0.5, 0.3)])
def test_no_fix_is_on_the_wrong_side(rng, name, kind, thickness_m, sd_m):
    anchors, _, ranges, up = scene(rng, kind, thickness_m, sd_m, 6 if name == "posterior" else 300)
    assert np.mean(solve(name, anchors, ranges, sd_m) @ up > 0) < 0.02


@every_solver
@pytest.mark.parametrize("kind", ["ceiling", "tilted", "line"])
def test_noise_that_separates_the_sides_leaves_the_answer(rng, name, kind):
    anchors, tags, ranges, _ = scene(rng, kind, 0.6, 0.01, 6 if name == "posterior" else 100)
    np.testing.assert_allclose(solve(name, anchors, ranges, 0.01), tags, atol=0.6)


def test_one_fix_leans_on_the_stated_noise_unless_its_ranges_are_exact(rng):
    anchors, tags, ranges, _ = scene(rng, "ceiling", 0.6, 0.02, 20)
    stated = [nonlinear_least_squares(anchors, each, sd_m=0.02) for each in ranges]
    np.testing.assert_allclose(stated, tags, atol=0.2)
    anchors, tags, exact, _ = scene(rng, "ceiling", 0.05, 0, 1)
    np.testing.assert_allclose(nonlinear_least_squares(anchors, exact), tags, atol=1e-4)


@every_solver
def test_a_stated_height_settles_the_side(rng, name):
    anchors, tags, ranges, _ = scene(rng, "ceiling", 0.05, 0.05, 10)
    found = solve(name, anchors, ranges, 0.05, height_m=-1.5)
    np.testing.assert_allclose(found, tags[:, :2], atol=0.2)


def test_bounds_settle_the_side_only_if_they_shut_out_the_image(rng):
    anchors, tags, ranges, _ = scene(rng, "ceiling", 0.05, 0.05, 3)
    found = solve("posterior", anchors, ranges, 0.05, bounds_m=[[0, 0, -2.5], [8, 6, 0.5]])
    np.testing.assert_allclose(found, tags, atol=0.3)
    with pytest.warns(NoFixWarning, match="3 of 3 fixes .* mirror image"):
        solve("posterior", anchors, ranges, 0.05, bounds_m=[[0, 0, -2.5], [8, 6, 2.5]])


@every_solver
def test_a_tag_among_the_anchors_of_a_corridor_needs_no_side(rng, name):
    anchors, tags = np.c_[[0, 6, 12, 18, 24], [0, 2, 0, 2, 0]], rng.uniform(0.5, [23, 1.5], (30, 2))
    ranges = rng.normal(np.linalg.norm(tags[:, None] - anchors, axis=2), 0.05)
    np.testing.assert_allclose(solve(name, anchors, ranges, 0.05), tags, atol=1.5)


def test_a_round_layout_answers_however_large_the_errors(rng):
    scenario = draw_scenario(5, rng)
    law = ErrorLaw.fit(scenario.grid_range_m, anchor_distances_m(scenario.grid_m))
    assert np.isfinite(bias_corrected_least_squares(ANCHORS_M, scenario.grid_range_m, law)).all()
    assert np.isfinite(nonlinear_least_squares(ANCHORS_M, scenario.grid_range_m)).all()


def test_a_wild_range_does_not_hide_the_side_from_the_cauchy_loss(rng):
    anchors = np.c_[[0, 4, 8, 12, 16, 20], [0, 3, 0, 3, 0, 3]]
    tags = rng.uniform([4, -3], [16, -1], (50, 2))
    ranges = rng.normal(np.linalg.norm(tags[:, None] - anchors, axis=2), 0.03) + 2 * np.eye(6)[0]
    assert np.mean(np.linalg.norm(cauchy_least_squares(anchors, ranges) - tags, axis=1) < 0.3) > 0.9
