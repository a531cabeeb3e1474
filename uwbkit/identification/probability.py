"""Probabilities of NLOS that can be taken at face value on new links."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from uwbkit.identification.base import Identifier, check_between, two_classes
from uwbkit.identification.groups import checked_groups

N_FOLDS = 5
MAX_GROUPS = 200  # more are merged, which keeps the folds quick to deal and splits no group


class CheckedLogistic(LogisticRegression):
    """Logistic regression that refuses labels which do not say which class is NLOS."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from features `X` and labels `y`, the greater being NLOS."""
        two_classes(np.ravel(y))
        return super().fit(X, y, sample_weight)


class CheckedBoosting(HistGradientBoostingClassifier):
    """Gradient boosting that refuses the same labels."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Learn from features `X` and labels `y`, the greater being NLOS."""
        two_classes(np.ravel(y))
        return super().fit(X, y, sample_weight, **options)


def balanced_logistic() -> Pipeline:
    """Logistic regression on standardised features, in which both classes weigh the same."""
    logistic = CheckedLogistic(class_weight="balanced")
    return Pipeline([("standardscaler", StandardScaler()), ("logisticregression", logistic)])


def balanced_boosting() -> HistGradientBoostingClassifier:
    """Class-weighted gradient boosting, with trees small enough for a few dozen NLOS rows."""
    return CheckedBoosting(
        class_weight="balanced",
        max_iter=50,
        max_depth=3,
        max_bins=32,
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    )


class NlosProbability(Identifier):
    """Turns any classifier's score into the probability that a link is NLOS.

    A sigmoid fitted to the scores of held-out groups gives the log-likelihood ratio, and Bayes'
    rule adds the prior odds. A class-weighted learner's own `predict_proba` skips both steps: it
    assumes that half of all links are NLOS, and it is too sure of rows like those it has seen.

    Parameters
    ----------
    estimator
        Any classifier with a `decision_function`. None means `balanced_logistic()`.
    nlos_share
        The share of NLOS links where the model will be used. None means the share in training.
        It can be changed after fitting.
    """

    def __init__(
        self, estimator: BaseEstimator | None = None, *, nlos_share: float | None = None
    ) -> None:
        self.estimator = estimator
        self.nlos_share = nlos_share

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from features `X` (n, n_features) and labels `y` (n,), the greater being NLOS.

        `groups` (n,) names each row's link, position or room. Without it, runs of consecutive
        rows are held out, which is sound only if no link has rows far apart.
        """
        rows, is_nlos = self._training_rows(X, y)
        self.training_share_ = float(is_nlos.mean())
        self._prior_log_odds()  # refuses a bad share before the work starts
        estimator = balanced_logistic() if self.estimator is None else self.estimator
        held_out = np.empty(len(rows))
        for train, test in _folds(is_nlos, groups):
            model = clone(estimator).fit(rows[train], is_nlos[train])
            held_out[test] = model.decision_function(rows[test])
        self.slope_, self.offset_ = _log_likelihood_ratio(held_out, is_nlos)
        self.estimator_ = clone(estimator).fit(rows, is_nlos)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probabilities of LOS and of NLOS, shape (n, 2)."""
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def _score(self, rows: np.ndarray) -> np.ndarray:
        evidence = self.slope_ * self.estimator_.decision_function(rows) + self.offset_
        return evidence + self._prior_log_odds()

    def _prior_log_odds(self) -> float:
        share = self.training_share_ if self.nlos_share is None else self.nlos_share
        check_between("nlos_share", share, 0, 1)
        return logit(share)


def _folds(is_nlos: np.ndarray, groups: ArrayLike | None) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows, with both classes in every training part."""
    codes = np.arange(len(is_nlos))
    if groups is not None:
        codes = pd.factorize(checked_groups(groups, len(is_nlos)))[0] % MAX_GROUPS
    n_folds = min(N_FOLDS, *(len(np.unique(codes[is_nlos == side])) for side in (False, True)))
    if n_folds >= 2:
        splits = (
            StratifiedKFold(n_folds).split(codes, is_nlos)
            if groups is None
            else StratifiedGroupKFold(n_folds).split(codes, is_nlos, codes)
        )
        folds = [(train, test) for train, test in splits if len(test)]
        if all(0 < is_nlos[train].mean() < 1 for train, _ in folds):
            return folds
    raise ValueError("calibration needs each class in two or more groups: record more links")


def _log_likelihood_ratio(scores: np.ndarray, is_nlos: np.ndarray) -> tuple[float, float]:
    """Slope and offset of Platt's sigmoid, less the log odds of the training rows."""
    n_nlos, n_los = is_nlos.sum(), (~is_nlos).sum()
    # Platt's soft labels keep the slope finite when the scores separate the classes.
    target = np.where(is_nlos, (n_nlos + 1) / (n_nlos + 2), 1 / (n_los + 2))
    centre, scale = scores.mean(), scores.std() or 1.0
    design = np.column_stack([(scores - centre) / scale, np.ones(len(scores))])

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ line
        cross_entropy = np.mean(np.logaddexp(0, log_odds) - target * log_odds)
        return cross_entropy, (expit(log_odds) - target) @ design / len(design)

    line = minimize(loss_and_gradient, np.zeros(2), jac=True, tol=1e-9).x
    slope = float(line[0] / scale)
    if slope <= 0:  # on held-out groups the score carried no information, so only the prior is left
        return 0.0, 0.0
    return slope, float(line[1] - slope * centre - np.log(n_nlos / n_los))
