import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

from uwbkit.identification import MIBC, solvers

pytestmark = pytest.mark.filterwarnings("error")


def box_dual(gram, cost):
    alpha = cp.Variable(len(gram))
    objective = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(gram)) / 2
    cp.Problem(cp.Maximize(objective), [alpha >= 0, alpha <= cost]).solve(
        cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )
    return alpha.value


@pytest.mark.parametrize("penalty", [0.1, 1, 10, 100])
@pytest.mark.parametrize("n_nlos", [1, 30, 300])
def test_the_fast_solver_agrees_with_cvxpy(draw, penalty, n_nlos):
    X, y = draw(n_nlos=n_nlos)
    fast, slow = (MIBC(penalty=penalty, solver=solver).fit(X, y) for solver in ("dual", "cvxpy"))
    np.testing.assert_allclose(fast.coef_, slow.coef_, rtol=0, atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "modified-gaussian"])
def test_the_solvers_agree_after_a_kernel_map(draw, kernel):
    X, y = draw()
    fast, slow = (MIBC(kernel, solver=solver).fit(X, y) for solver in ("dual", "cvxpy"))
    np.testing.assert_allclose(fast.coef_, slow.coef_, rtol=0, atol=1e-5)


def test_a_descent_that_does_not_finish_still_gives_the_optimum(draw, monkeypatch):
    X, y = draw()
    expected = MIBC(penalty=10).fit(X, y).coef_
    monkeypatch.setattr(solvers, "MAX_SWEEPS", 1)
    np.testing.assert_allclose(MIBC(penalty=10).fit(X, y).coef_, expected, rtol=0, atol=1e-6)


def test_the_hyperplane_is_that_of_the_dual_as_written(draw):
    X, y = draw()
    mean, covariance = X[:500].mean(axis=0), np.cov(X[:500].T, ddof=0)
    pulled = np.linalg.solve(covariance, (X[500:] - mean).T)
    weights = pulled @ box_dual((X[500:] - mean) @ pulled, cost=2 / 30)
    model, variance = MIBC(penalty=2).fit(X, y), weights @ covariance @ weights
    np.testing.assert_allclose(model.decision_function(X), (X - mean) @ weights - 1, atol=1e-5)
    assert model.false_alarm_bound_ == pytest.approx(variance / (1 + variance), abs=1e-6)


def test_with_every_row_a_landmark_the_kernel_form_is_exact(draw):
    X, y = draw(n_los=60, n_nlos=12)
    kernel = np.exp(-cdist(X / X.std(axis=0), X / X.std(axis=0), "sqeuclidean") / (2 * 2**2))
    to_los = kernel[:, :60].mean(axis=1)
    centred = kernel - to_los - to_los[:, None] + to_los[:60].mean()
    inner = np.linalg.solve(centred[:60, :60] + 60 * 0.01 * np.eye(60), centred[:60])
    gram = (centred - centred[:, :60] @ inner) / 0.01
    expected = gram[:, 60:] @ box_dual(gram[60:, 60:], cost=1 / 12) - 1
    found = MIBC("rbf", kernel_width=2).fit(X, y).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_modified_gaussian_is_the_centred_mahalanobis_kernel(draw):
    X, y = draw()
    points = np.vstack([X, X[:500].mean(axis=0)])
    distance = cdist(points, points, "mahalanobis", VI=np.linalg.inv(np.cov(X[:500].T, ddof=0)))
    kernel = np.exp(-(distance**2) / (2 * 5**2))
    gram = (kernel - kernel[-1] - kernel[-1][:, None] + 1)[:-1, :-1]
    expected = gram[:, 500:] @ box_dual(gram[500:, 500:], cost=10 / 30) - 1
    model = MIBC("modified-gaussian", penalty=10).fit(X, y)
    assert np.corrcoef(model.decision_function(X), expected)[0, 1] == pytest.approx(1, abs=1e-9)
    assert np.isnan(model.false_alarm_bound_)


def test_the_modified_gaussians_threshold_is_linear_mibcs_on_its_score(draw):
    X, y = draw(n_los=50_000)
    score = MIBC("modified-gaussian").fit(X, y).decision_function(X)
    refitted = MIBC().fit(score[:, None], y).decision_function(score[:, None])
    np.testing.assert_allclose(refitted, score, atol=0.03)


@pytest.mark.parametrize("kernel", ["rbf", "modified-gaussian"])
@pytest.mark.parametrize("width", [3, 5, 20, 100])
def test_every_kernel_catches_about_as_much_as_the_linear_one(draw, kernel, width):
    (X, y), (new, is_nlos) = draw(), draw(2000, 2000)
    linear, found = (MIBC(k, kernel_width=width).fit(X, y).predict(new) for k in ("linear", kernel))
    assert found[is_nlos == 1].mean() == pytest.approx(linear[is_nlos == 1].mean(), abs=0.1)
    assert found[is_nlos == 0].mean() < 0.05


def test_without_slack_every_nlos_row_is_caught(draw):
    X, y = draw()
    X[500:, 2] += 6
    assert MIBC(penalty=1e4).fit(X, y).predict(X[500:]).all()


def test_scores_ignore_units_and_any_mixing_of_the_features(draw, rng):
    X, y = draw()
    mixed = X @ (np.eye(6) + 0.2 * rng.normal(size=(6, 6))) * np.logspace(-9, 9, 6)
    expected = MIBC().fit(X, y).decision_function(X)
    np.testing.assert_allclose(MIBC().fit(mixed, y).decision_function(mixed), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "modified-gaussian"])
def test_constant_and_repeated_features_change_nothing(draw, kernel):
    X, y = draw()
    padded = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])
    found = MIBC(kernel).fit(padded, y).decision_function(padded)
    np.testing.assert_allclose(found, MIBC(kernel).fit(X, y).decision_function(X), atol=1e-6)


def test_the_bound_is_met_with_equality_by_the_worst_distribution():
    los = np.repeat([0.0, 1.0], [95, 5])
    X, y = np.append(los, [3, 4])[:, None], np.repeat([0, 1], [100, 2])
    model = MIBC(false_alarm=0.05).fit(X, y)
    assert model.decision_function([[1.0]]) == pytest.approx(0, abs=1e-9)
    assert model.false_alarm_bound_ == pytest.approx(0.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_thresholds_hold_their_rate_on_new_rows(draw, kernel):
    X, y = draw(n_los=3000)
    new = draw(n_los=10_000, n_nlos=0)[0]
    bound = MIBC(kernel, false_alarm=0.1).fit(X, y)
    quantile = MIBC(kernel, false_alarm=0.1, false_alarm_rule="quantile").fit(X, y)
    assert 0 < bound.predict(new).mean() < 0.1
    assert quantile.predict(X[:3000]).sum() <= 299
    assert bound.predict(new).mean() < quantile.predict(new).mean() < 0.11


@pytest.mark.parametrize("kernel", ["linear", "modified-gaussian"])
@pytest.mark.parametrize("order", ["LOS first", "NLOS first", "shuffled"])
def test_batches_give_the_model_of_one_fit(draw, rng, kernel, order):
    X, y = draw()
    X += 1e6  # sums of squares would lose the covariance here
    rows = {"LOS first": np.arange(530), "NLOS first": np.arange(530)[::-1]}
    model = MIBC(kernel)
    for batch in np.split(rows.get(order, rng.permutation(530)), [1, 20, 100, 400, 520]):
        model.partial_fit(X[batch], y[batch])
    expected = MIBC(kernel).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-6)
    assert len(model.nlos_rows_) == 30


def test_batches_go_on_from_a_fit_and_a_bad_one_loses_nothing(draw):
    X, y = draw()
    model = MIBC().fit(X[100:], y[100:])
    with pytest.raises(ValueError, match="label 2 is neither 0 nor 1"):
        model.partial_fit(X[:2], [0, 2])
    np.testing.assert_allclose(model.partial_fit(X[:100], y[:100]).coef_, MIBC().fit(X, y).coef_)


def near_copies(rng, n_los_links, n_copies=50):
    """Rows, labels and links: near copies of some LOS links, then 30 NLOS links of one row."""
    link = np.r_[np.arange(n_los_links).repeat(n_copies), n_los_links + np.arange(30)]
    y = link >= n_los_links
    X = rng.normal(size=(link.max() + 1, 6))[link] + 0.1 * rng.normal(size=(len(link), 6))
    return X + 1.3 * y[:, None], y, link


@pytest.mark.parametrize("n_links", [2, 3, 5])
@pytest.mark.parametrize("is_named", [True, False])
def test_the_bound_holds_on_new_links_after_a_few(rng, n_links, is_named):
    new, rates = rng.normal(size=(1000, 6)), []
    for _ in range(80):
        X, y, link = near_copies(rng, n_links)
        model = MIBC(false_alarm=0.1).fit(X, y, link if is_named else None)
        rates.append([model.predict(new).mean(), model.predict(new + 1.3).mean()])
    false_alarm, recall = np.transpose(rates)
    assert false_alarm.mean() < 0.1 + 2 * false_alarm.std() / np.sqrt(80)
    assert recall.mean() > 0.25


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_stated_bound_is_that_of_refits_without_each_link(rng, kernel):
    X, y, link = near_copies(rng, 8, n_copies=10)
    squares = []
    for held_out in range(8):
        rest = MIBC(kernel).fit(X[link != held_out], y[link != held_out])
        squares.append(np.mean((rest.decision_function(X[link == held_out]) + 1) ** 2))
    expected = np.mean(squares) / (1 + np.mean(squares))
    found = MIBC(kernel).fit(X, y, link).false_alarm_bound_
    assert found == pytest.approx(expected, rel=1e-5 if kernel == "linear" else 0.15)


def test_groups_bring_the_quantile_rule_closer_to_its_rate(rng):
    new, model = rng.normal(size=(1000, 6)), MIBC(false_alarm=0.1, false_alarm_rule="quantile")
    rates = [model.fit(*near_copies(rng, 10)).predict(new).mean() for _ in range(40)]
    assert np.mean(rates) == pytest.approx(0.1, abs=0.05)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "modified-gaussian"])
def test_a_search_that_withholds_the_groups_raises_no_more_false_alarms(rng, kernel):
    new, rates = rng.normal(size=(1000, 6)), []
    model = MIBC(kernel, false_alarm=0.1, false_alarm_rule="quantile", n_landmarks=30)
    search = GridSearchCV(model, {"penalty": [1]}, cv=StratifiedGroupKFold(2))
    for _ in range(4):
        X, y, link = near_copies(rng, 8, n_copies=20)
        search.fit(X, y, groups=link)
        informed = model.fit(X, y, link).predict(new).mean()
        rates.append([search.predict(new).mean(), informed, search.predict(new + 1.3).mean()])
    false_alarm, with_groups, recall = np.mean(rates, axis=0)
    assert false_alarm < max(0.1, with_groups) + 0.02
    assert recall > 0.4


@pytest.mark.parametrize("n_links", [3, 45])
def test_batches_with_groups_give_the_model_of_one_fit(rng, n_links):
    X, y, link = near_copies(rng, n_links, n_copies=10)
    model = MIBC(false_alarm=0.1)
    for batch in np.array_split(np.arange(len(X)), 7):
        model.partial_fit(X[batch], y[batch], groups=link[batch])
    expected = MIBC(false_alarm=0.1).fit(X, y, link).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)
    assert len(model.link_moments_) == min(n_links, 20)


def test_a_batch_without_groups_joins_the_links_that_were_found(rng):
    X, y, link = near_copies(rng, 3)
    model = MIBC(false_alarm=0.1).fit(X[::2], y[::2]).partial_fit(X[1::2], y[1::2])
    expected = MIBC(false_alarm=0.1).fit(X, y, link).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_a_model_saved_without_links_takes_more_batches(draw):
    X, y = draw()
    model = MIBC().fit(X[100:], y[100:])
    del model.link_moments_
    np.testing.assert_allclose(model.partial_fit(X[:100], y[:100]).coef_, MIBC().fit(X, y).coef_)


def test_groups_that_cannot_serve_are_named(rng):
    X, y, link = near_copies(rng, 1)
    with pytest.raises(ValueError, match="two or more LOS groups"):
        MIBC(false_alarm=0.1).fit(X, y, link)
    with pytest.raises(ValueError, match="one name for each"):
        MIBC().fit(X, y, link[1:])
    with pytest.raises(ValueError, match="from the first batch on"):
        MIBC().fit(X, y).partial_fit(X, y, groups=link)


def test_text_labels_in_batches(draw):
    X, y = draw()
    X, labels = pd.DataFrame(X).add_prefix("f"), np.array(["LOS", "NLOS"])[y]
    with pytest.raises(ValueError, match="classes="):
        MIBC().partial_fit(X[:500], labels[:500])
    model = MIBC().partial_fit(X[:500], labels[:500], classes=["NLOS", "LOS"])
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert roc_auc_score(y, model.partial_fit(X[500:], labels[500:]).decision_function(X)) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "poly"}, "kernel must be one of"),
        ({"penalty": 0}, "penalty must be a number above 0"),
        ({"false_alarm": 5}, "between 0 and 1"),
        ({"kernel": "modified-gaussian", "false_alarm": 0.1}, "no bound"),
    ],
)
def test_bad_parameters_are_named(draw, options, message):
    with pytest.raises(ValueError, match=message):
        MIBC(**options).fit(*draw())
