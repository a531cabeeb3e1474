import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from uwbkit.identification import LSSVM, MIBC, SVDD, NlosProbability, balanced_boosting
from uwbkit.io import load_model, save_model

LEARNERS = [
    MIBC(),
    MIBC("rbf"),
    MIBC("modified-gaussian", penalty=10),
    LSSVM(),
    SVDD(),
    NlosProbability(),
]


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_scikit_learns_checks(learner):
    results = check_estimator(learner, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_a_single_class_is_named(draw, learner):
    with pytest.raises(ValueError, match="one class, 0: give both LOS and NLOS"):
        clone(learner).fit(*draw(n_nlos=0))


@pytest.mark.parametrize(
    "learner", [*LEARNERS, NlosProbability(MIBC()), NlosProbability(balanced_boosting())], ids=repr
)
def test_a_saved_model_scores_exactly_as_before(draw, tmp_path, learner):
    X, y = draw()
    X = pd.DataFrame(X).add_prefix("feature_")
    model = clone(learner).fit(X, y)
    save_model(model, tmp_path / "model.skops")
    restored = load_model(tmp_path / "model.skops")
    np.testing.assert_array_equal(restored.decision_function(X), model.decision_function(X))


def test_a_saved_mibc_takes_more_batches(draw, tmp_path):
    X, y = draw()
    save_model(MIBC().partial_fit(X[:300], y[:300]), tmp_path / "model.skops")
    resumed = load_model(tmp_path / "model.skops").partial_fit(X[300:], y[300:])
    np.testing.assert_allclose(resumed.coef_, MIBC().fit(X, y).coef_, atol=1e-7)


@pytest.mark.parametrize("words", [("clear", "blocked"), ("los", "NLOS")])
def test_words_that_would_invert_the_classes_are_refused(words, rng):
    with pytest.raises(ValueError, match="greater label is taken as NLOS"):
        MIBC().fit(rng.normal(size=(20, 2)), list(words) * 10)
