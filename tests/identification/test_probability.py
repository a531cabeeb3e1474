import numpy as np
import pytest
from scipy.special import expit, logit

from uwbkit.identification import MIBC, NlosProbability, balanced_boosting


@pytest.mark.parametrize("estimator", [None, MIBC()], ids=["logistic", "MIBC"])
def test_probabilities_are_those_of_bayes_rule(rng, estimator):
    y = rng.random(20_000) < 0.06
    X = rng.normal(2 * y)[:, None]  # the log-likelihood ratio is 2 x - 2
    model, x = NlosProbability(estimator).fit(X, y), np.linspace(-1, 4, 11)
    for share, stated in ((0.06, None), (0.5, 0.5)):
        found = model.set_params(nlos_share=stated).predict_proba(x[:, None])[:, 1]
        np.testing.assert_allclose(found, expit(2 * x - 2 + logit(share)), atol=0.03)


def test_groups_stop_near_copies_from_vouching_for_each_other(rng):
    link = rng.permutation(np.repeat(np.arange(40), 25))
    X, y = rng.normal(size=(40, 4))[link] + rng.normal(0, 0.01, (1000, 4)), link % 2
    new = rng.normal(size=(500, 4))  # the features say nothing, so the right answer is one half

    def confidence(groups):
        model = NlosProbability(balanced_boosting()).fit(X, y, groups)
        return np.abs(model.predict_proba(new)[:, 1] - 0.5).mean()

    assert confidence(link) < 0.2
    assert confidence(None) > 0.35


def test_separable_classes_do_not_give_certainty():
    X, y = np.repeat([[0.0], [1.0]], 8, axis=0), np.repeat([0, 1], 8)
    found = NlosProbability().fit(X, y).predict_proba([[0], [1]])[:, 1]
    np.testing.assert_allclose(found, [0.1, 0.9], atol=0.02)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({}, np.repeat([1, 2, 3], [250, 250, 30]), "two or more groups"),
        ({}, [1, 2], "one name for each of the 530 rows"),
        ({"nlos_share": 30}, None, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(draw, options, groups, message):
    with pytest.raises(ValueError, match=message):
        NlosProbability(**options).fit(*draw(), groups)
