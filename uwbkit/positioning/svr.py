"""Zeng's learned map from ranges to position: one SVR for each coordinate, bagged or not.

With the kernel matrix K and the targets y, an SVR's coefficients c solve its dual (eq. 4 and 5)::

    minimise  c'Kc / 2 - y'c + epsilon sum |c_j|   subject to  sum c_j = 0  and  |c_j| <= C.

A point that a bootstrap sample holds k times has the limit k C instead. So all the members of the
ensemble share K, and differ only in their limits. `_solve_duals` uses that to fit them together.
"""

import warnings
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

MAX_TRAINING_POINTS = 10_000  # under a narrow kernel, each matrix then takes 800 MB

# Shares of the training positions' standard deviation, which is 182 m in the paper.
_EPSILON_SHARE = 0.005  # the paper's 1 m
_TOLERANCE_SHARE = 2e-4  # of the solver's residual: solving on moves a fix by about 0.1 m in 600
_KERNEL_ERROR_SHARE = 1e-5  # of what one coefficient at its limit adds through the kernel's error
_PREDICTION_BATCH = 1000

# These two set only how fast ADMM converges (Boyd et al. 2011, doi:10.1561/2200000016).
_RHO, _RELAXATION = 0.2, 1.8
_MAX_ITERATIONS = 20_000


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

        Their mean is the expansion with the mean coefficients, so predicting costs no more than
        with one SVR.
        """
        ranges, positions = validate_data(
            self, X, y, dtype=np.float64, multi_output=True, y_numeric=True
        )
        self._check_settings(len(ranges))
        targets = np.asarray(positions, dtype=float).reshape(len(ranges), -1)
        size_m = float(np.sqrt(targets.var(axis=0).mean())) or 1.0
        width_m = self.kernel_width_m or float(np.sqrt(ranges.var(axis=0).sum() / 2)) or 1.0
        penalty = self.C or size_m
        epsilon_m = _EPSILON_SHARE * size_m if self.epsilon_m is None else self.epsilon_m
        self.gamma_, self.training_ranges_m_ = 0.5 / width_m**2, ranges.copy()
        kernel_error = _KERNEL_ERROR_SHARE * min(1, size_m / penalty)
        factor = _kernel_factor(ranges / width_m, kernel_error)
        limits = penalty * self._draw_counts(len(ranges))
        coefficients, intercepts = _solve_duals(factor, targets.T, limits, epsilon_m, size_m)
        self.dual_coef_ = coefficients.mean(axis=1).T.reshape(positions.shape)
        self.intercept_ = intercepts.mean(axis=1)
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


def _kernel_factor(points: np.ndarray, largest_error: float) -> np.ndarray:
    """F, of shape (rank, n_points), for which F'F is the Gaussian kernel matrix of width 1.

    This is Cholesky's method, which always takes the point that is worst explained so far, and
    stops early. More points on the same site raise the rank little, so the cost is about linear.
    """
    factor, unexplained = np.empty((len(points), len(points))), np.ones(len(points))
    coordinates = points.T.copy()
    for rank in range(len(points)):
        pivot = unexplained.argmax()
        if unexplained[pivot] < largest_error:
            return factor[:rank]
        kernel = np.exp(-((coordinates - points[pivot, :, None]) ** 2).sum(axis=0) / 2)
        factor[rank] = (kernel - factor[:rank, pivot] @ factor[:rank]) / unexplained[pivot] ** 0.5
        unexplained -= factor[rank] ** 2
    return factor


def _solve_duals(
    factor: np.ndarray, targets: np.ndarray, limits: np.ndarray, epsilon_m: float, size_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (n_axes, n_members, n_points) and intercepts (n_axes, n_members).

    `targets` has a row for each axis, and `limits` one for each member. The alternating direction
    method of multipliers (ADMM) keeps two copies of the coefficients, and pulls them together. The
    first minimises the quadratic terms, by one linear system that all the problems share. The
    second pays for epsilon and keeps to the limits, which it can do one entry at a time.
    """
    rho = _RHO * max(1, size_m / limits.mean())
    root = linalg.cholesky(factor @ factor.T + rho * np.eye(len(factor)), lower=True)
    basis = linalg.solve_triangular(root, factor, lower=True)
    # At a high rank, one square matrix is quicker to apply than its two factors.
    matrices = [basis.T @ basis] if 2 * len(basis) > basis.shape[1] else [basis.T, basis]

    def solve(rows: np.ndarray) -> np.ndarray:
        """Each row times rho (K + rho I)^-1, by Woodbury's identity."""
        return rows - reduce(np.matmul, matrices, rows)

    shape = len(targets), len(limits), -1
    scaled, limits = targets.repeat(len(limits), axis=0) / rho, np.tile(limits, (len(targets), 1))
    for_ones, bounded, multiplier = solve(np.ones(scaled.shape[1])), *np.zeros((2, *scaled.shape))
    for _ in range(_MAX_ITERATIONS):
        free = solve(scaled + bounded - multiplier)
        shift = free.sum(axis=1, keepdims=True) / for_ones.sum()  # so that each row sums to zero
        free -= shift * for_ones
        wanted, before = multiplier + bounded + _RELAXATION * (free - bounded), bounded
        bounded = (wanted - wanted.clip(-epsilon_m / rho, epsilon_m / rho)).clip(-limits, limits)
        multiplier = wanted - bounded
        gap = np.hypot(np.linalg.norm(free - bounded), np.linalg.norm(bounded - before))
        if rho * gap < _TOLERANCE_SHARE * size_m * np.sqrt(1 + np.count_nonzero(bounded)):
            break
    else:
        warnings.warn("the SVR did not converge: lower C", ConvergenceWarning, stacklevel=3)
    return free.reshape(shape), rho * shift.reshape(shape[:2])
