"""What the LOS and NLOS classifiers share: two classes, and a score that is positive for NLOS."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

BATCH_ROWS = 2048  # bounds the memory of kernel matrices
_LOS_WORDS = {"0", "false", "los", "line-of-sight", "clear", "direct", "open"}
_NLOS_WORDS = {"1", "true", "nlos", "non-line-of-sight", "non-los", "obstructed", "occluded"}


class Identifier(ClassifierMixin, BaseEstimator):
    """A classifier whose greater label (1, True or "NLOS") is NLOS."""

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A score for each row of `X` (n, n_features), positive where the link seems NLOS."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=np.float64)
        return np.concatenate([self._score(rows[b]) for b in gen_batches(len(rows), BATCH_ROWS)])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The label of each row."""
        is_nlos = self.decision_function(X) > 0
        return self.classes_[is_nlos.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _score(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _training_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The checked features, and which rows are NLOS. Sets `classes_`."""
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_ = two_classes(labels)
        return rows, labels == self.classes_[1]


def two_classes(labels: np.ndarray) -> np.ndarray:
    """The LOS label, then the NLOS label."""
    classes = np.unique(labels)
    if labels.dtype.kind not in "biu":  # whole numbers always pass, and the check is slow
        check_classification_targets(classes[:3] if labels.dtype.kind != "f" else labels)
    if len(classes) == 1:
        raise ValueError(f"the labels hold one class, {classes[0]}: give both LOS and NLOS rows")
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported: merge the {len(classes)} labels into LOS "
            "and NLOS"
        )
    # A sorted pair of unknown words has an even chance of being the wrong way round.
    lesser, greater = (str(label).strip().casefold().replace(" ", "-") for label in classes)
    if isinstance(classes[0], str) and not (lesser in _LOS_WORDS and greater in _NLOS_WORDS):
        raise ValueError(
            f"the labels are '{classes[0]}' and '{classes[1]}', and the greater label is taken as "
            "NLOS: use False and True, 0 and 1, or 'LOS' and 'NLOS'"
        )
    return classes


def check_between(name: str, value: object, low: float, high: float = np.inf) -> None:
    """Refuse a parameter that is not a number strictly between the bounds."""
    if not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if np.isinf(high) else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a parameter that is not one of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def feature_scale(rows: np.ndarray) -> np.ndarray:
    """Each feature's standard deviation, or 1 if it is constant."""
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)


def gaussian_kernel(rows: np.ndarray, others: np.ndarray, width: float) -> np.ndarray:
    """``exp(-distance**2 / (2 * width**2))`` for every pair, shape (len(rows), len(others))."""
    # The exponent is x'y - x'x / 2 - y'y / 2, which two more columns make one matrix product.
    x, y = ((points - others[0]) / width for points in (rows, others))
    left = np.column_stack([x, np.vecdot(x, x) / -2, np.ones(len(x))])
    exponent = left @ np.column_stack([y, np.ones(len(y)), np.vecdot(y, y) / -2]).T
    return np.exp(exponent, out=exponent)
