import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from uwbkit.identification import LSSVM, SVDD, baselines


def gaussian(a, b, scale):
    return np.exp(-cdist(a / scale, b / scale, "sqeuclidean") / (2 * 5**2))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_lssvm_solves_the_bordered_system(draw, class_weight):
    X, y = draw(n_los=90, n_nlos=10)
    weights = np.where(y, 100 / 20, 100 / 180) if class_weight else np.ones(100)
    kernel, ones = gaussian(X, X, X.std(axis=0)), np.ones((100, 1))
    system = np.block([[kernel + np.diag(1 / (3 * weights)), ones], [ones.T, np.zeros((1, 1))]])
    *alpha, bias = np.linalg.solve(system, np.append(2 * y - 1, 0))
    found = LSSVM(penalty=3, class_weight=class_weight).fit(X, y).decision_function(X)
    np.testing.assert_allclose(found, kernel @ alpha + bias, atol=1e-9)


def test_svdd_is_the_smallest_ball(draw):
    X, y = draw(n_los=85, n_nlos=10)
    kernel = gaussian(X, X[:85], X[:85].std(axis=0))
    alpha = cp.Variable(85, nonneg=True)
    spread = cp.quad_form(alpha, cp.psd_wrap(kernel[:85]))
    cp.Problem(cp.Maximize(1 - spread), [cp.sum(alpha) == 1, alpha <= 1 / 8.5]).solve(cp.CLARABEL)
    squared_distance = 1 - 2 * kernel @ alpha.value + spread.value
    on_the_ball = np.abs(alpha.value - 0.5 / 8.5).argmin()
    expected = (squared_distance - squared_distance[on_the_ball]) / 2
    np.testing.assert_allclose(SVDD().fit(X, y).decision_function(X), expected, atol=1e-5)


def test_the_lssvm_refuses_more_rows_than_it_can_hold(draw):
    with pytest.raises(ValueError, match="at most 10,000 rows"):
        LSSVM().fit(*draw(n_los=baselines.MAX_LSSVM_ROWS))
