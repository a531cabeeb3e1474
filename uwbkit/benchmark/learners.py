"""The built-in classifiers and regressors, and how any estimator is fitted and asked."""

import warnings
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils.validation import has_fit_parameter

from uwbkit.benchmark.task import Method, Score, attempt
from uwbkit.identification import LSSVM, MIBC, SVDD, balanced_boosting, balanced_logistic
from uwbkit.mitigation import NoGainWarning, RangeErrorRegressor, paper_svr
from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, PURPLE, REPAIRED, SKY

AUC = Score("AUC", "A row without a score loses every comparison that it is in.", is_share=True)
KERNEL_WIDTH = 5.0  # the MIBC paper's, in standard deviations of the features
N_LANDMARKS = 50  # of each class: plenty for a kernel this wide
UNTUNED = ("logistic", "boosting")  # they keep the settings that the package ships
_WAYS_TO_ASK = ("decision_function", "predict_proba", "predict")


def classifiers(penalty: float = 1.0, kernel_width: float = KERNEL_WIDTH) -> dict[str, Method]:
    """The built-in classifiers. Plain "MIBC" has the Gaussian kernel, as in the paper."""
    fit: dict[str, Any] = {"penalty": penalty, "kernel_width": kernel_width}
    mibc = {"n_landmarks": N_LANDMARKS, **fit}
    return {
        "MIBC": Method(MIBC("rbf", **mibc), PAPER),
        "LS-SVM": Method(LSSVM(**fit), SKY),
        "SVDD": Method(SVDD(outside_share=1 / (1 + penalty), kernel_width=kernel_width), GREY),
        "weighted LS-SVM": Method(LSSVM(class_weight="balanced", **fit), REPAIRED, "--"),
        "linear MIBC": Method(MIBC("linear", penalty=penalty), PAPER, "--"),
        "modified-Gaussian MIBC": Method(MIBC("modified-gaussian", **mibc), PAPER, ":"),
        "logistic": Method(balanced_logistic(), BEST),
        "boosting": Method(balanced_boosting(), PURPLE),
    }


def regressors(coverage: float = 0.9) -> dict[str, Method]:
    """The built-in predictors of a range's error."""
    boosting = HistGradientBoostingRegressor(early_stopping=False, random_state=0)
    return {
        "no correction": Method(DummyRegressor(strategy="constant", constant=0.0), GREY),
        "constant": Method(DummyRegressor(strategy="median"), ORANGE, "--"),
        "SVR": Method(paper_svr(), PAPER),
        "boosting": Method(boosting, PURPLE),
        "RangeErrorRegressor": Method(RangeErrorRegressor(coverage), BEST),
    }


def accept_estimator(method: Any, ways_to_ask: tuple[str, ...] = _WAYS_TO_ASK) -> Any:
    """An unfitted copy, seeded wherever its owner left that open, so that a score repeats."""
    if not hasattr(method, "fit") or not any(hasattr(method, way) for way in ways_to_ask):
        raise TypeError(f"it needs the methods fit and {' or '.join(ways_to_ask)}")
    fresh = clone(method, safe=False)
    parameters = fresh.get_params() if hasattr(fresh, "get_params") else {}
    seeds = {n: 0 for n, v in parameters.items() if n.endswith("random_state") and v is None}
    return fresh.set_params(**seeds) if seeds else fresh


def fitted(estimator: Any, features: np.ndarray, target: np.ndarray, groups: np.ndarray) -> Any:
    """A fitted copy, which is told the groups if it can use them."""
    extra = {"groups": groups} if has_fit_parameter(estimator, "groups") else {}
    model = clone(estimator, safe=False)
    # A fall back to the constant is a result here, and needs no warning.
    with warnings.catch_warnings(action="ignore", category=NoGainWarning):
        model.fit(features, target, **extra)
    return model


def answers(
    entry: Any, training: tuple[np.ndarray, ...], features: np.ndarray
) -> tuple[np.ndarray, Any, str]:
    """A number for each row of `features` (NaN for a failure), the fitted model, and any problem.

    `training` is features, target and groups. For a boolean target the number is above zero where
    the model says True. Rows are asked in the order of their values, which tells nothing.
    """
    order = np.lexsort(features.T)
    outcome, problem = attempt(entry, _fit_and_ask, training, features[order])
    in_order, model = outcome or (np.nan, None)
    values = np.empty(len(features))
    values[order] = in_order
    return values, model, problem or ("it answered NaN" if np.isnan(values).any() else "")


def _fit_and_ask(
    estimator: Any, training: tuple[np.ndarray, ...], features: np.ndarray
) -> tuple[np.ndarray, Any]:
    n_rows, is_classifier = len(features), training[1].dtype == bool
    model = fitted(estimator, *training)
    way = next(way for way in _WAYS_TO_ASK if hasattr(model, way)) if is_classifier else "predict"
    values = np.asarray(getattr(model, way)(features), dtype=float)
    if values.shape not in ((n_rows,), (n_rows, 2 if way == "predict_proba" else 1)):
        raise ValueError(f"{way} gave shape {values.shape} for {n_rows} rows")
    values = values.reshape(n_rows, -1)[:, -1]
    if not is_classifier:
        return np.where(np.isfinite(values), values, np.nan), model
    return values if way == "decision_function" else _above_half(values), model


def _above_half(probability: np.ndarray) -> np.ndarray:
    """Ranks, counted from one half. Subtracting it would round tiny probabilities into ties."""
    ranks = stats.rankdata(np.r_[0.5, probability], nan_policy="omit")
    return ranks[1:] - ranks[0]


def placements(is_nlos: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class that it is rightly ranked against.

    A tie counts half, and a comparison with NaN is lost. The mean over either class is the AUC.
    """
    shares = np.zeros(len(scores))
    for own, signed in ((is_nlos, scores), (~is_nlos, -scores)):
        rows, others = own & ~np.isnan(signed), np.sort(signed[~own & ~np.isnan(signed)])
        beaten = np.searchsorted(others, signed[rows]) + np.searchsorted(
            others, signed[rows], "right"
        )
        shares[rows] = beaten / 2 / (~own).sum()
    return shares


def auc(is_nlos: np.ndarray, scores: np.ndarray) -> float:
    """The chance that an NLOS row outscores a LOS row. NaN if a class is absent."""
    if is_nlos.all() or not is_nlos.any():
        return np.nan
    return float(placements(is_nlos, scores)[is_nlos].mean())
