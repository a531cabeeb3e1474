"""The built-in classifiers and regressors, and how any estimator is fitted and asked."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from uwbkit.identification import LSSVM, MIBC, SVDD, balanced_boosting, balanced_logistic
from uwbkit.mitigation import NoGainWarning, RangeErrorRegressor, paper_svr
from uwbkit.recordings import as_labels
from uwbkit.tasks.task import Score

AUC = Score("AUC", "A row without a score loses every comparison that it is in.", is_share=True)
KERNEL_WIDTH = 5.0  # the MIBC paper's, in standard deviations of the features
N_LANDMARKS = 50  # of each class: plenty for a kernel this wide
_FOREST = {"min_samples_leaf": 3, "max_features": "sqrt", "random_state": 0}
_WAYS_TO_ASK = ("decision_function", "predict_proba", "predict")


def classifiers(penalty: float = 1.0, kernel_width: float = KERNEL_WIDTH) -> dict[str, Any]:
    """The built-in classifiers. Plain "MIBC" has the Gaussian kernel, as in the paper."""
    fit: dict[str, Any] = {"penalty": penalty, "kernel_width": kernel_width}
    mibc = {"n_landmarks": N_LANDMARKS, **fit}
    return {
        "MIBC": MIBC("rbf", **mibc),
        "LS-SVM": LSSVM(**fit),
        "SVDD": SVDD(outside_share=1 / (1 + penalty), kernel_width=kernel_width),
        "weighted LS-SVM": LSSVM(class_weight="balanced", **fit),
        "linear MIBC": MIBC("linear", penalty=penalty),
        "modified-Gaussian MIBC": MIBC("modified-gaussian", **mibc),
        "logistic": balanced_logistic(),
        "boosting": balanced_boosting(),
    }


def has_penalty(method: Any) -> bool:
    """Whether `with_penalty` applies. In scikit-learn's own models, ``penalty`` is not a number."""
    is_number = isinstance(getattr(method, "penalty", None), int | float)
    return isinstance(method, BaseEstimator) and (is_number or isinstance(method, SVDD))


def with_penalty(method: Any, penalty: float) -> Any:
    """A copy with this penalty on its errors. SVDD's is 1 / `outside_share` - 1."""
    if isinstance(method, SVDD):
        return clone(method).set_params(outside_share=1 / (1 + penalty))
    return clone(method).set_params(penalty=penalty)


def regressors(coverage: float = 0.9) -> dict[str, Any]:
    """The built-in predictors of a range's error."""
    boosting = HistGradientBoostingRegressor(early_stopping=False, random_state=0)
    return {
        "no correction": DummyRegressor(strategy="constant", constant=0.0),
        "constant": DummyRegressor(strategy="median"),
        "SVR": paper_svr(),
        "boosting": boosting,
        "RangeErrorRegressor": RangeErrorRegressor(coverage),
    }


def shape_and_strength(windows: np.ndarray) -> np.ndarray:
    """Each window r of `cir_windows` as its shape, sqrt(r / max r), and its strength, log(max r).

    A radio's gain then moves one input and not all, and the root lets weak early taps count.
    """
    peak = windows.max(axis=1, keepdims=True)
    return np.column_stack([np.sqrt(windows / peak), np.log(peak)])


def cir_classifiers() -> dict[str, Any]:
    """The built-in classifiers of raw CIRs. Their settings were chosen on simulated links alone."""
    prepare = FunctionTransformer(shape_and_strength)
    network = MLPClassifier((64,), alpha=10, tol=1e-3, max_iter=1000, random_state=0)
    return {
        "CIR network": make_pipeline(prepare, StandardScaler(), network),
        "CIR forest": make_pipeline(prepare, ExtraTreesClassifier(**_FOREST)),
    }


def cir_regressors() -> dict[str, Any]:
    """The same for the range error. On simulated links, a network did worse than a constant."""
    forest = ExtraTreesRegressor(**_FOREST)
    return {"CIR forest": make_pipeline(FunctionTransformer(shape_and_strength), forest)}


def accept_estimator(method: Any, ways_to_ask: tuple[str, ...] = _WAYS_TO_ASK) -> Any:
    """An unfitted copy, seeded wherever its owner left that open, so that a score repeats."""
    if not hasattr(method, "fit") or not any(hasattr(method, way) for way in ways_to_ask):
        raise TypeError(f"it needs the methods fit and {' or '.join(ways_to_ask)}")
    fresh = clone(method, safe=False)
    parameters = fresh.get_params() if hasattr(fresh, "get_params") else {}
    seeds = {n: 0 for n, v in parameters.items() if n.endswith("random_state") and v is None}
    return fresh.set_params(**seeds) if seeds else fresh


def fitted(
    estimator: Any, features: np.ndarray, target: np.ndarray, groups: np.ndarray | None = None
) -> Any:
    """A fitted copy. It is given the groups if it takes them, or if its splitter `cv` does."""
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    takes_groups = has_fit_parameter(estimator, "groups") or splitter.consumes("split", ["groups"])
    extra = {"groups": groups} if takes_groups else {}
    model = clone(estimator, safe=False)
    # A fall back to the constant is a result here, and needs no warning.
    with warnings.catch_warnings(action="ignore", category=NoGainWarning):
        model.fit(features, target, **extra)
    return model


def raw_answers(model: Any, features: np.ndarray, ways: Sequence[str] = _WAYS_TO_ASK) -> np.ndarray:
    """A fitted model's number for each row, from the first of the methods `ways` that it has.

    Rows are asked in the order of their values, which reveals nothing about their labels.
    """
    n_rows, order = len(features), np.lexsort(features.T)
    way = next(way for way in ways if hasattr(model, way))
    values = np.asarray(getattr(model, way)(features[order]), dtype=float)
    if values.shape not in ((n_rows,), (n_rows, 2 if way == "predict_proba" else 1)):
        raise ValueError(f"{way} gave shape {values.shape} for {n_rows} rows")
    return values.reshape(n_rows, -1)[np.argsort(order), -1]


def answers(model: Any, features: np.ndarray) -> np.ndarray:
    """A classifier's `raw_answers`, moved so that they are above zero where it says NLOS."""
    values = raw_answers(model, features)
    return values if hasattr(model, "decision_function") else _above_half(values)


def classify(
    estimator: Any, training: tuple[np.ndarray, ...], features: np.ndarray
) -> pd.DataFrame:
    """Fit to `training` (features, labels and groups), and give each new row's ``answer``.

    ``bound`` is the false-alarm rate that the model promises, if it promises one.
    """
    model = fitted(estimator, *training)
    bound = getattr(model, "false_alarm_bound_", np.nan)
    return pd.DataFrame({"answer": answers(model, features), "bound": bound})


def regress(estimator: Any, training: tuple[np.ndarray, ...], features: np.ndarray) -> pd.DataFrame:
    """The same for range errors. A `RangeErrorRegressor` adds what it says of its own accuracy."""
    model = fitted(estimator, *training)
    error_m = raw_answers(model, features, ["predict"])
    table = pd.DataFrame({"answer": np.where(np.isfinite(error_m), error_m, np.nan)})
    if type(model) is not RangeErrorRegressor:
        return table
    interval = model.predict_interval(features)[["low_m", "high_m", "outside"]]
    own = {"expected_mae_m": model.held_out_mae_m_, "learned_share": model.learned_share_}
    return table.join(interval).assign(**own)


def given(answer: pd.DataFrame | None, n_rows: int) -> tuple[np.ndarray, str]:
    """The numbers of `classify` or `regress`, all NaN if it failed, and any problem with them."""
    values = np.full(n_rows, np.nan) if answer is None else answer["answer"].to_numpy()
    return values, "it answered NaN" if np.isnan(values).any() else ""


def _above_half(probability: np.ndarray) -> np.ndarray:
    """Ranks, counted from one half. Subtracting it would round tiny probabilities into ties."""
    ranks = stats.rankdata(np.r_[0.5, probability], nan_policy="omit")
    return ranks[1:] - ranks[0]


def placements(is_nlos: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class that it is rightly ranked against.

    A tie counts half, and a comparison with NaN is lost. The mean over either class is the AUC.
    """
    is_nlos, shares = as_labels(is_nlos), np.zeros(len(scores))
    for own, signed in ((is_nlos, scores), (~is_nlos, -scores)):
        rows, others = own & ~np.isnan(signed), np.sort(signed[~own & ~np.isnan(signed)])
        beaten = np.searchsorted(others, signed[rows]) + np.searchsorted(
            others, signed[rows], "right"
        )
        shares[rows] = beaten / 2 / (~own).sum()
    return shares


def auc(is_nlos: np.ndarray, scores: np.ndarray) -> float:
    """The chance that an NLOS row outscores a LOS row. NaN if a class is absent."""
    is_nlos = as_labels(is_nlos)
    if is_nlos.all() or not is_nlos.any():
        return np.nan
    return float(placements(is_nlos, scores)[is_nlos].mean())
