import numpy as np
import pytest
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from uwbkit.positioning.svr import MAX_TRAINING_POINTS, SVRPositioner
from uwbkit.simulate.scatter import draw_scenario

PAPER = {"kernel_width_m": 100.0, "C": 200.0, "epsilon_m": 1.0}


@parametrize_with_checks([SVRPositioner(n_bootstraps=3), SVRPositioner(n_bootstraps=0)])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


def literal_fixes(scenario, samples):
    """Algorithm 1 as written: repeated rows, an SVR for each member and axis, then the mean."""
    members = [
        [
            SVR(gamma=5e-5, C=200, epsilon=1)
            .fit(scenario.grid_range_m[rows], scenario.grid_m[rows, axis])
            .predict(scenario.range_m)
            for axis in range(2)
        ]
        for rows in samples
    ]
    return np.mean(members, axis=0).T


@pytest.mark.parametrize("n_bootstraps", [0, 4])
def test_the_merged_model_equals_the_literal_ensemble(rng, n_bootstraps):
    scenario = draw_scenario(1.5, rng)
    model = SVRPositioner(n_bootstraps, **PAPER, random_state=3)
    model.fit(scenario.grid_range_m, scenario.grid_m)
    counts = model._draw_counts(441).astype(int)
    assert (counts.sum(axis=1) == 441).all()
    assert np.mean(counts > 0) == pytest.approx(1 - 1 / np.e if n_bootstraps else 1, abs=0.03)
    expected = literal_fixes(scenario, [np.arange(441).repeat(row) for row in counts])
    assert model.predict(scenario.range_m) == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("scale", [0.01, 1.0])
def test_the_defaults_suit_a_room_as_well_as_a_town(rng, scale):
    scenario = draw_scenario(1.5, rng)
    model = SVRPositioner(0).fit(scale * scenario.grid_range_m, scale * scenario.grid_m)
    miss = model.predict(scale * scenario.range_m) / scale - scenario.track_m
    assert np.linalg.norm(miss, axis=1).mean() < 46


@pytest.mark.parametrize(
    "options", [{"n_bootstraps": -1}, {"C": 0}, {"kernel_width_m": np.nan}, {"epsilon_m": -1}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SVRPositioner(**options).fit(np.eye(3), np.eye(3))


def test_a_dense_survey_and_a_wide_epsilon_agree_with_libsvm(rng):
    """With a wide kernel, the kernel matrix's factor has far fewer rows than there are points."""
    scenario = draw_scenario(1.5, rng, grid_step_m=20)
    for epsilon_m in 1, 60:
        model = SVRPositioner(0, kernel_width_m=300, C=200, epsilon_m=epsilon_m)
        rival = SVR(gamma=0.5 / 300**2, C=200, epsilon=epsilon_m)
        found, expected = (
            each.fit(scenario.grid_range_m, scenario.grid_m[:, 0]).predict(scenario.range_m)
            for each in (model, rival)
        )
        assert found == pytest.approx(expected, abs=1)


def test_too_many_points_are_refused():
    points = np.zeros((MAX_TRAINING_POINTS + 1, 3))
    with pytest.raises(ValueError, match="at most"):
        SVRPositioner().fit(points, points)
