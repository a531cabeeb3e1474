"""Zeng's learned map from ranges to position: one SVR a coordinate, bagged or not."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

MAX_TRAINING_POINTS = 10_000  # the shared kernel matrix then takes 800 MB

# Shares of the training positions' standard deviation, which is 182 m in the paper.
_EPSILON_SHARE = 0.005  # the paper's 1 m
_TOLERANCE_SHARE = 0.001  # solving on to the default of libsvm moves a fix by 0.1 m in 600
_PREDICTION_BATCH = 1000


class SVRPositioner(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Position from raw ranges, by the paper's SVR or by its ensemble, SVRM (Algorithm 1).

    `fit` takes ranges (n_points, n_anchors) and positions (n_points, n_coordinates), in metres.
    Settings left at None follow the size of the site, in about the paper's proportions.

    Parameters
    ----------
    n_bootstraps
        Members of the ensemble. 0 fits one SVR to all the points.
    kernel_width_m
        The sigma of the kernel exp(-d^2 / (2 sigma^2)).
    C
        The penalty on errors beyond `epsilon_m`.
    epsilon_m
        Errors up to this size cost nothing.
    random_state
        Seeds the bootstrap samples.
    """

    def __init__(
        self,
        n_bootstraps: int = 25,
        *,
        kernel_width_m: float | None = None,
        C: float | None = None,
        epsilon_m: float | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_bootstraps = n_bootstraps
        self.kernel_width_m = kernel_width_m
        self.C = C
        self.epsilon_m = epsilon_m
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit every member, and merge them into one kernel expansion.

        A point drawn k times is the same problem as that point with k times the penalty, so each
        member solves on its distinct points, and all share one kernel matrix. Their mean is the
        expansion with the mean coefficients, so predicting costs no more than with one SVR.
        """
        ranges, positions = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        self._check_settings(len(ranges))
        targets = np.asarray(positions, dtype=float).reshape(len(ranges), -1)
        size_m = float(np.sqrt(targets.var(axis=0).mean())) or 1.0
        width_m = self.kernel_width_m or float(np.sqrt(ranges.var(axis=0).sum() / 2)) or 1.0
        member = SVR(
            kernel="precomputed",
            C=self.C or size_m,
            epsilon=_EPSILON_SHARE * size_m if self.epsilon_m is None else self.epsilon_m,
            tol=_TOLERANCE_SHARE * size_m,
        )
        gamma = 0.5 / width_m**2
        kernel = rbf_kernel(ranges, gamma=gamma)
        samples = self._draw_counts(len(ranges))
        coefficients, intercept = np.zeros(targets.shape), np.zeros(targets.shape[1])
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for counts in samples:
                drawn = np.flatnonzero(counts)
                block = kernel[drawn].take(drawn, axis=1)
                for axis, target in enumerate(targets[drawn].T):
                    member.fit(block, target, sample_weight=counts[drawn])
                    coefficients[drawn[member.support_], axis] += member.dual_coef_[0]
                    intercept[axis] += member.intercept_[0]
        self.gamma_, self.training_ranges_m_ = gamma, ranges.copy()
        self.dual_coef_ = coefficients.reshape(positions.shape) / len(samples)
        self.intercept_ = intercept / len(samples)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Positions in metres, one for each row of ranges."""
        check_is_fitted(self)
        ranges = validate_data(self, X, dtype=np.float64, reset=False)
        parts = [
            rbf_kernel(ranges[rows], self.training_ranges_m_, gamma=self.gamma_) @ self.dual_coef_
            for rows in gen_batches(len(ranges), _PREDICTION_BATCH)
        ]
        return np.concatenate(parts) + self.intercept_

    def _draw_counts(self, n_points: int) -> np.ndarray:
        """How often each member's sample holds each point."""
        if self.n_bootstraps == 0:
            return np.ones((1, n_points))
        chances = np.full(n_points, 1 / n_points)
        return check_random_state(self.random_state).multinomial(
            n_points, chances, self.n_bootstraps
        )

    def _check_settings(self, n_points: int) -> None:
        if n_points > MAX_TRAINING_POINTS:
            raise ValueError(f"{n_points:,} training points: keep {MAX_TRAINING_POINTS:,} at most")
        if not isinstance(self.n_bootstraps, int | np.integer) or self.n_bootstraps < 0:
            raise ValueError(f"n_bootstraps must be a count, 0 or more; got {self.n_bootstraps!r}")
        for name, value in ("kernel_width_m", self.kernel_width_m), ("C", self.C):
            if value is not None and not 0 < value < np.inf:
                raise ValueError(f"{name} must be positive, or None; got {value}")
        if self.epsilon_m is not None and not 0 <= self.epsilon_m < np.inf:
            raise ValueError(f"epsilon_m must be 0 or more, or None; got {self.epsilon_m}")
