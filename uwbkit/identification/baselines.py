"""The two classifiers that the MIBC paper compares itself with. Both standardise the features."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.svm import OneClassSVM
from sklearn.utils.class_weight import compute_sample_weight

from uwbkit.identification.base import Identifier, check_between, feature_scale, gaussian_kernel

MAX_LSSVM_ROWS = 10_000  # its kernel matrix then takes 0.8 GB


class LSSVM(Identifier):
    """The least-squares support vector machine, as in Marano et al., doi:10.1109/JSAC.2010.100907.

    Parameters
    ----------
    penalty
        The cost of squared error, often written gamma.
    kernel_width
        The Gaussian kernel's standard deviation, in standard deviations of the features.
    class_weight
        ``"balanced"`` gives each class half of the total weight.
    """

    def __init__(
        self,
        *,
        penalty: float = 1.0,
        kernel_width: float = 5.0,
        class_weight: Literal["balanced"] | dict | None = None,
    ) -> None:
        self.penalty = penalty
        self.kernel_width = kernel_width
        self.class_weight = class_weight

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from features `X` (n, n_features) and labels `y` (n,), by one linear system."""
        check_between("penalty", self.penalty, 0)
        check_between("kernel_width", self.kernel_width, 0)
        rows, is_nlos = self._training_rows(X, y)
        if len(rows) > MAX_LSSVM_ROWS:
            raise ValueError(
                f"LS-SVM takes at most {MAX_LSSVM_ROWS:,} rows: subsample, or use MIBC"
            )
        self.scale_ = feature_scale(rows)
        self.rows_ = rows / self.scale_
        weights = compute_sample_weight(self.class_weight, self.classes_[is_nlos.astype(int)])
        system = gaussian_kernel(self.rows_, self.rows_, self.kernel_width)
        system[np.diag_indices_from(system)] += 1 / (self.penalty * weights)
        factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
        sides = np.column_stack([np.where(is_nlos, 1.0, -1.0), np.ones(len(rows))])
        for_labels, for_ones = linalg.cho_solve(factor, sides, check_finite=False).T
        self.intercept_ = for_labels.sum() / for_ones.sum()  # makes the coefficients sum to zero
        self.dual_coef_ = for_labels - self.intercept_ * for_ones
        return self

    def _score(self, rows: np.ndarray) -> np.ndarray:
        kernel = gaussian_kernel(rows / self.scale_, self.rows_, self.kernel_width)
        return kernel @ self.dual_coef_ + self.intercept_


class SVDD(Identifier):
    """Support vector data description, as in Tian, Zhao and Li, doi:10.1155/2014/963418.

    It encloses the LOS rows in a ball, in the space of a Gaussian kernel, and calls everything
    outside NLOS. With that kernel it equals the one-class SVM. NLOS rows only name their label.

    Parameters
    ----------
    outside_share
        The share of the LOS rows that the ball leaves out, often written nu.
    kernel_width
        The kernel's standard deviation, in standard deviations of the LOS features.
    """

    def __init__(self, *, outside_share: float = 0.1, kernel_width: float = 5.0) -> None:
        self.outside_share = outside_share
        self.kernel_width = kernel_width

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the LOS rows of features `X` (n, n_features), given labels `y` (n,)."""
        check_between("outside_share", self.outside_share, 0, 1)
        check_between("kernel_width", self.kernel_width, 0)
        rows, is_nlos = self._training_rows(X, y)
        los = rows[~is_nlos]
        self.mean_, self.scale_ = los.mean(axis=0), feature_scale(los)
        gamma = 1 / (2 * self.kernel_width**2)
        self.ball_ = OneClassSVM(nu=self.outside_share, gamma=gamma, tol=1e-6)
        self.ball_.fit((los - self.mean_) / self.scale_)
        return self

    def _score(self, rows: np.ndarray) -> np.ndarray:
        ball, standardised = self.ball_, (rows - self.mean_) / self.scale_
        kernel = gaussian_kernel(standardised, ball.support_vectors_, (2 * ball.gamma) ** -0.5)
        # Divided by the sum of the multipliers, scores are comparable between training sets.
        return -(kernel @ ball.dual_coef_[0] + ball.intercept_) / ball.dual_coef_.sum()
