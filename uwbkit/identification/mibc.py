"""The moment-based imbalanced binary classifier of doi:10.1155/2018/1580147."""

from copy import copy
from dataclasses import replace
from itertools import accumulate
from typing import Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from uwbkit.identification.base import (
    BATCH_ROWS,
    Identifier,
    check_between,
    check_choice,
    feature_scale,
    gaussian_kernel,
    two_classes,
)
from uwbkit.identification.groups import checked_groups, clustered_links, deal_folds, nearest_links
from uwbkit.identification.moments import Moments, whitener
from uwbkit.identification.solvers import SOLVERS

KERNELS = ("linear", "rbf", "modified-gaussian")
# Rows on the margin count as NLOS, as in the paper, and rounding must not tip them over.
_MARGIN = 1 - 1e-7
_PAPERS_WIDTH = 5.0
_SMALLEST_DIRECTION = 1e-12  # of the landmarks' largest eigenvalue


def _needs_only_moments(model: "MIBC") -> bool:
    if model.kernel == "rbf":
        raise AttributeError("kernel='rbf' draws landmarks from all the rows: use fit, or 'linear'")
    return True


class MIBC(Identifier):
    """Separates a few NLOS rows from the mean and covariance of many LOS rows.

    The hyperplane keeps the NLOS rows on its far side, as far as the penalty allows, and minimises
    the worst false-alarm rate of any distribution with the LOS moments.

    Parameters
    ----------
    kernel
        ``"rbf"`` takes the moments after a Gaussian kernel map of the standardised features, by
        Nystroem's method. ``"modified-gaussian"`` is our guess at the paper's kernel: a Gaussian
        of the Mahalanobis distance, centred on the LOS mean. It has no false-alarm bound.
    penalty
        The cost of slack, shared among the NLOS rows: the paper's C times their number.
    kernel_width
        The Gaussian's standard deviation, in standard deviations of the features.
    ridge
        Added to the covariance after the ``"rbf"`` map, where it is otherwise singular. For a
        kernel wider than the paper's 5 it is scaled by (5 / `kernel_width`)^2.
    n_landmarks
        The most rows of each class that span a kernel map.
    false_alarm
        The share of LOS links that may be called NLOS. None keeps the paper's threshold.
    false_alarm_rule
        ``"bound"`` holds that share for every distribution with the LOS moments. ``"quantile"``
        holds it on the LOS training rows, and catches more NLOS links. Both allow for how much
        further a held-out link lies than those that were fitted.
    solver
        ``"dual"`` is fast. ``"cvxpy"`` solves the primal as it is written.
    random_state
        Seeds the choice of landmarks.

    Attributes
    ----------
    coef_ : (1, n_features), or one weight for each direction of a kernel map
        With ``intercept_`` (1,), the hyperplane: the score is ``x @ coef_[0] + intercept_[0]``.
    false_alarm_bound_
        Chebyshev's bound on the false-alarm rate: from held-out links where they are known, and
        otherwise for new links with the same LOS moments.
    los_moments_
        The count, mean and covariance of the LOS rows, which is all that is kept of them.
    link_moments_
        The same for each LOS link, or for 20 sets of links. Empty if the links are unknown.
    """

    projection_: np.ndarray
    # Models saved without it fall back on this, which is never changed in place.
    link_moments_: dict[str, Moments] = {}  # noqa: RUF012

    def __init__(
        self,
        kernel: Literal["linear", "rbf", "modified-gaussian"] = "linear",
        *,
        penalty: float = 1.0,
        kernel_width: float = 5.0,
        ridge: float = 0.01,
        n_landmarks: int = 100,
        false_alarm: float | None = None,
        false_alarm_rule: Literal["bound", "quantile"] = "bound",
        solver: Literal["dual", "cvxpy"] = "dual",
        random_state: int | None = 0,
    ) -> None:
        self.kernel = kernel
        self.penalty = penalty
        self.kernel_width = kernel_width
        self.ridge = ridge
        self.n_landmarks = n_landmarks
        self.false_alarm = false_alarm
        self.false_alarm_rule = false_alarm_rule
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from features `X` (n, n_features) and labels `y` (n,), the greater being NLOS.

        `groups` (n,) names each row's link. Without it, clusters of LOS rows stand in for the links
        when `false_alarm` is set: always under the ``"quantile"`` rule, which has no slack to
        spare, and under the ``"bound"`` rule if there are a few distinct clusters.
        """
        self._check_parameters()
        rows, is_nlos = self._training_rows(X, y)
        los_rows = rows.compress(~is_nlos, axis=0)
        links = None if groups is None else checked_groups(groups, len(rows))[~is_nlos]
        if self.false_alarm is not None and links is None:
            links = clustered_links(los_rows, always=self.false_alarm_rule == "quantile")
        if self.false_alarm is not None and links is not None and (links == links[0]).all():
            raise ValueError("false_alarm needs two or more LOS groups: record another LOS link")
        self.los_moments_, self.nlos_rows_ = Moments.of(los_rows), rows[is_nlos]
        self.link_moments_ = {}
        self._solve(los_rows, [] if links is None else self._add_links(los_rows, links))
        return self

    @available_if(_needs_only_moments)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add a batch, which may hold a single class. The result is that of one `fit` to them all.

        Memory does not grow with the LOS rows. The model can predict once it has seen both
        classes. `classes` names the two labels, if the first batch lacks one and they are not
        0 and 1. Give `groups` from the first batch on, unless the rows are independent: unlike
        `fit`, this cannot look for clusters. Later rows without them join the nearest link.
        """
        self._check_parameters()
        if self.false_alarm is not None and self.false_alarm_rule == "quantile":
            raise ValueError("partial_fit keeps no LOS rows: use false_alarm_rule='bound'")
        is_first = not hasattr(self, "los_moments_")
        rows, labels = validate_data(self, X, y, dtype=np.float64, reset=is_first)
        known = _first_classes(labels, classes) if is_first else self.classes_
        if len(unknown := labels[~np.isin(labels, known)]):
            raise ValueError(f"the label {unknown[0]} is neither {known[0]} nor {known[1]}")
        links = None if groups is None else checked_groups(groups, len(rows))[labels == known[0]]
        if links is None and self.link_moments_:
            links = nearest_links(rows[labels == known[0]], self.link_moments_)
        elif not (links is None or is_first or self.link_moments_) and self.los_moments_.count:
            raise ValueError("the earlier rows had no groups: give groups from the first batch on")
        if is_first:
            self.classes_, self.nlos_rows_ = known, rows[:0]
            self.los_moments_ = Moments.of(rows[:0])
        self.los_moments_ += Moments.of(rows[labels == known[0]])
        self.nlos_rows_ = np.vstack([self.nlos_rows_, rows[labels == known[1]]])
        if links is not None:
            self._add_links(rows[labels == known[0]], links)
        needs_a_link = self.false_alarm is not None and len(self.link_moments_) == 1
        if self.los_moments_.count and len(self.nlos_rows_) and not needs_a_link:
            self._solve(los_rows=rows[:0], by_link=[])
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("solver", self.solver, tuple(SOLVERS))
        check_choice("false_alarm_rule", self.false_alarm_rule, ("bound", "quantile"))
        for name in ("penalty", "kernel_width", "ridge", "n_landmarks"):
            check_between(name, getattr(self, name), 0)
        if self.false_alarm is not None:
            check_between("false_alarm", self.false_alarm, 0, 1)
            if self.kernel == "modified-gaussian" and self.false_alarm_rule == "bound":
                raise ValueError("this kernel has no bound: use false_alarm_rule='quantile'")

    def _add_links(self, los_rows: np.ndarray, links: np.ndarray) -> list[np.ndarray]:
        """Add the rows to their links' moments, and return the rows of each."""
        names, fold = deal_folds(links, list(self.link_moments_))
        by_link, none = [los_rows[fold == k] for k in range(len(names))], Moments.of(los_rows[:0])
        self.link_moments_ = {
            name: self.link_moments_.get(name, none) + Moments.of(rows)
            for name, rows in zip(names, by_link, strict=True)
        }
        return by_link

    def _solve(self, los_rows: np.ndarray, by_link: list[np.ndarray]) -> None:
        """Set the hyperplane. Only the rbf kernel and the quantile rule look at the rows."""
        centre, covariance = self._learn_map(los_rows)
        weights, self.n_iter_ = self._weights(centre, covariance)
        variance = max(float(weights @ covariance @ weights), 0.0)
        # Holding out a link of the modified Gaussian takes its rows, and serves only a threshold.
        is_held_out = self.kernel != "modified-gaussian" or self.false_alarm is not None
        n_links = len(self.link_moments_) if is_held_out else 0
        if n_links > 1:
            variance = max(variance, self._held_out_variance(by_link))
        # A variance from few links is itself uncertain, which gives a new one Student's tails.
        n_student_sds = 0.0
        if n_links > 1 and self.false_alarm is not None:
            n_student_sds = -special.stdtrit(n_links - 1, self.false_alarm)
        if self.false_alarm is None:
            margin = _MARGIN
        elif self.false_alarm_rule == "bound":
            n_sds = np.sqrt((1 - self.false_alarm) / self.false_alarm)
            margin = np.sqrt(variance) * max(n_sds, n_student_sds)
        else:
            scores = [(self._mapped(batch) - centre) @ weights for batch in _batches(los_rows)]
            margin = np.quantile(np.concatenate(scores), 1 - self.false_alarm, method="higher")
            margin += (1 - _MARGIN) * np.sqrt(variance)  # the row at the quantile stays LOS
            if n_links > 1:
                margin = max(margin, np.sqrt(variance) * n_student_sds)
        self.coef_ = weights[None]
        self.intercept_ = np.array([-(weights @ centre) - margin])
        bound = variance / (variance + margin**2) if margin > 0 and n_links != 1 else 1.0
        if n_links > 1 and variance:
            bound = max(bound, special.stdtr(n_links - 1, -margin / np.sqrt(variance)))
        self.false_alarm_bound_ = np.nan if self.kernel == "modified-gaussian" else float(bound)

    def _weights(self, centre: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, int]:
        offsets = self._mapped(self.nlos_rows_) - centre
        return SOLVERS[self.solver](offsets, covariance, self.penalty / len(offsets))

    def _held_out_variance(self, by_link: list[np.ndarray]) -> float:
        """The mean square score of each link, about the LOS mean of a fit to the others."""
        links, ridge = list(self.link_moments_.values()), np.zeros(1)
        if self.kernel == "rbf":
            links = [self._mapped_moments(rows) for rows in by_link]
            ridge = self._ridge()
        squares, none = [], replace(links[0], count=0)
        before, after = (list(accumulate(links[::step], initial=none)) for step in (1, -1))
        for index, link in enumerate(links):
            rest = before[index] + after[-2 - index]
            model, centre, covariance = self, rest.mean, rest.covariance + ridge
            if self.kernel == "modified-gaussian":  # its map is made from the LOS moments
                model = copy(self)
                model.los_moments_ = rest
                centre, covariance = model._learn_map(by_link[index][:0])
                link = model._mapped_moments(by_link[index])
            weights, _ = model._weights(centre, covariance)
            squares.append(
                weights @ link.covariance @ weights + (weights @ (link.mean - centre)) ** 2
            )
        return float(np.mean(squares))

    def _ridge(self) -> np.ndarray:
        """A wide kernel's features have variances of order 1 / width^2. A ridge that did not
        shrink with them would swamp the covariance, and no row would reach the margin.
        """
        shrinkage = min(1.0, _PAPERS_WIDTH / self.kernel_width) ** 2
        return self.ridge * shrinkage * np.eye(self.projection_.shape[1])

    def _mapped_moments(self, rows: np.ndarray) -> Moments:
        first, *others = (Moments.of(self._mapped(batch)) for batch in _batches(rows))
        return sum(others, first)

    def _learn_map(self, los_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Choose the feature map, and return the LOS mean and covariance after it."""
        los = self.los_moments_
        if self.kernel == "linear":
            self.landmarks_: np.ndarray | None = None
            return los.mean, los.covariance
        rng = check_random_state(self.random_state)

        def some(rows: np.ndarray) -> np.ndarray:
            return rows[rng.permutation(len(rows))[: int(self.n_landmarks)]]

        if self.kernel == "rbf":
            self.scaling_ = np.diag(1 / feature_scale(np.vstack([los_rows, self.nlos_rows_])))
            self._span(np.vstack([some(los_rows), some(self.nlos_rows_)]))
            mapped = self._mapped_moments(los_rows)
            return mapped.mean, mapped.covariance + self._ridge()
        self.scaling_ = whitener(los.covariance)
        self._span(np.vstack([los.mean, some(self.nlos_rows_)]))
        centre = self._mapped(los.mean[None])[0]
        # The centred kernel gives the direction, but no threshold: it takes the LOS rows for one
        # point, and its scale shrinks as 1 / width^2. So the map keeps that direction alone, and
        # the usual problem is solved on this one feature, with its own LOS mean and variance.
        self.projection_ = self.projection_ @ self._weights(centre, np.eye(len(centre)))[0][:, None]
        return self._moments_if_gaussian()

    def _moments_if_gaussian(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance after the map, if the whitened LOS rows z are Gaussian.

        For a coordinate of variance v, E exp(-(z - l)^2 / (2 s)) = exp(-l^2 / (2 (s + v))) /
        sqrt(1 + v / s). The product of two kernels is a kernel with half that s at their midpoint.
        """
        marks, width = cast(np.ndarray, self.landmarks_), self.kernel_width
        variance = np.diag(self.scaling_.T @ self.los_moments_.covariance @ self.scaling_)

        def expected(points: np.ndarray, s: float) -> np.ndarray:
            return np.exp(-(points**2 / (s + variance) + np.log1p(variance / s)).sum(axis=-1) / 2)

        mean = expected(marks, width**2)
        products = expected((marks + marks[:, None]) / 2, width**2 / 2)
        products *= gaussian_kernel(marks, marks, np.sqrt(2) * width)
        covariance = products - np.outer(mean, mean)
        return mean @ self.projection_, abs(self.projection_.T @ covariance @ self.projection_)

    def _span(self, landmarks: np.ndarray) -> None:
        """Nystroem's map, without the directions that a wide kernel leaves to rounding error."""
        self.landmarks_ = self._scaled(landmarks)
        kernel = gaussian_kernel(self.landmarks_, self.landmarks_, self.kernel_width)
        sizes, axes = np.linalg.eigh(kernel)
        kept = sizes > _SMALLEST_DIRECTION * sizes[-1]
        self.projection_ = axes[:, kept] / np.sqrt(sizes[kept])

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.los_moments_.mean) @ self.scaling_

    def _mapped(self, rows: np.ndarray) -> np.ndarray:
        if self.landmarks_ is None:
            return rows
        kernel = gaussian_kernel(self._scaled(rows), self.landmarks_, self.kernel_width)
        return kernel @ self.projection_

    def _score(self, rows: np.ndarray) -> np.ndarray:
        return self._mapped(rows) @ self.coef_[0] + self.intercept_[0]


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[batch] for batch in gen_batches(len(rows), BATCH_ROWS)]


def _first_classes(labels: np.ndarray, classes: ArrayLike | None) -> np.ndarray:
    if classes is not None:
        return two_classes(np.asarray(classes))
    if labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all():
        return np.array([0, 1], dtype=labels.dtype)
    if len(np.unique(labels)) == 1:
        raise ValueError("the first batch holds one class: name both labels with classes=")
    return two_classes(labels)
