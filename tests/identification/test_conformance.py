import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from uwbkit.identification import (
    LSSVM,
    MIBC,
    SVDD,
    NlosProbability,
    balanced_boosting,
    balanced_logistic,
)
from uwbkit.io import load_model, save_model

LEARNERS = [
    MIBC(),
    MIBC("rbf"),
    MIBC("modified-gaussian"),
    LSSVM(),
    SVDD(),
    NlosProbability(),
]
STANDARD = [balanced_logistic(), balanced_boosting()]


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_scikit_learns_checks(learner):
    results = check_estimator(learner, on_fail=None, on_skip=None)
    assert len(results) > 40
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # This check labels its classes "one" and "two", which do not say which of them is NLOS.
    assert "greater label is taken as NLOS" in str(failed.pop("check_classifiers_classes"))
    assert failed == {}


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


@pytest.mark.parametrize("learner", LEARNERS + STANDARD, ids=repr)
@pytest.mark.parametrize(
    "words", [("clear", "blocked"), ("los", "NLOS"), ("line-of-sight", "blocked link"), ("a", "b")]
)
def test_words_that_could_invert_the_classes_are_refused(draw, learner, words):
    X, y = draw()
    with pytest.raises(ValueError, match="greater label is taken as NLOS"):
        clone(learner).fit(X, np.array(words)[y])
    with pytest.raises(ValueError, match="greater label is taken as NLOS"):
        MIBC().partial_fit(X, np.array(words)[y])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learner", LEARNERS + STANDARD, ids=repr)
@pytest.mark.parametrize("words", [("LOS", "NLOS"), ("line of sight", "non-line-of-sight"), "01"])
def test_known_words_score_like_numbers_and_nothing_warns(draw, learner, words):
    X, y = draw()
    found = clone(learner).fit(X, np.array(list(words))[y]).decision_function(X)
    np.testing.assert_array_equal(found, clone(learner).fit(X, y).decision_function(X))
