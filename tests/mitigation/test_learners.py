import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.svm import SVR

from uwbkit.mitigation import learners, paper_svr


def test_forest_arrays_match_the_trees_they_came_from(rng):
    features, new = rng.normal(size=(400, 3)), rng.normal(size=(30, 3))
    errors = features[:, 0] + rng.standard_t(2, 400)
    trees = ExtraTreesRegressor(
        learners.N_TREES, min_samples_leaf=learners.MIN_LEAF_ROWS, random_state=3
    ).fit(features, np.arcsinh(errors))
    expected = []
    for leaves in trees.apply(new):
        mates = (trees.apply(features) == leaves).T
        low, median, high = np.transpose([np.quantile(errors[m], [0.05, 0.5, 0.95]) for m in mates])
        expected.append([low.mean(), np.median(median), high.mean()])
    found = learners.predict_forest(learners.fit_forest(features, errors, 3), new)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_kernel_regression_matches_an_svr_with_the_same_penalty(rng):
    features = rng.normal(size=(600, 2))
    errors = 2 * np.sin(features[:, 0]) + rng.standard_t(2, 600)
    errors -= np.median(errors)
    found = learners.predict_kernel(learners.fit_kernel(features, errors, 0), features)
    for column, fit_weight in enumerate(learners.KERNEL_FIT_WEIGHTS[:2]):
        svr = SVR(gamma=0.25, epsilon=0.0, C=fit_weight / 600).fit(features, errors)
        assert np.abs(found[:, column] - svr.predict(features)).mean() < 0.05


def test_paper_svr_has_the_papers_settings(rng):
    features, errors = rng.normal(5, 3, size=(80, 8)), rng.normal(size=80)
    unit = (features - features.min(0)) / np.ptp(features, axis=0)
    expected = SVR(gamma=2, epsilon=0.003, C=1).fit(unit, errors).predict(unit)
    found = paper_svr().fit(features, errors).predict(features)
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_last_digits_do_not_change_the_forest(rng):
    features = np.repeat(rng.normal(size=(30, 4)), 60, axis=0) + rng.normal(0, 0.02, (1800, 4))
    errors = np.repeat(rng.normal(size=30), 60) + rng.normal(0, 0.1, 1800)
    nudged = errors * (1 + 1e-15 * rng.normal(size=1800))
    one, other = (learners.fit_forest(features, values, 0) for values in (errors, nudged))
    np.testing.assert_array_equal(one["threshold"], other["threshold"])


@pytest.mark.parametrize("tolerance_m", [0.001, 0.1])
def test_last_digits_do_not_change_the_papers_svr(tolerance_m, rng):
    table = rng.normal(size=(500, 9))
    table[:, 0] += table[:, 1] * table[:, 2]
    nudged = table * (1 + 1e-15 * rng.normal(size=table.shape))
    svr = paper_svr(penalty=100).set_params(svr__tol=tolerance_m)
    one, other = (svr.fit(t[:, 1:], t[:, 0]).predict(t[:, 1:]) for t in (table, nudged))
    np.testing.assert_allclose(one, other, atol=1e-9, rtol=0)


@pytest.mark.parametrize("epsilon_m", [0.003, 100])  # the second leaves no support vector
def test_the_papers_svr_predicts_what_libsvm_does(epsilon_m, rng):
    x, new = rng.random((80, 3)), rng.random((37, 3))
    svr = paper_svr(epsilon_m=epsilon_m).fit(x, np.sin(4 * x[:, 0]))[-1]
    np.testing.assert_allclose(svr.predict(new), SVR.predict(svr, new), atol=1e-12)
