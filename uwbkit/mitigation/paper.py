"""The mitigation step of Yin et al. (2015), doi:10.3390/s150511701."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVR
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

GRID_STEP = 2.0**-16  # 0.015 mm in a label, and as small a share of a scaled feature's span


class RepeatableSVR(SVR):
    """scikit-learn's SVR, trained on features and labels that are rounded to `GRID_STEP`.

    LIBSVM improves one pair of rows at a time, and stops anywhere within `tol` of the optimum.
    Each step leaves its two rows tied, so the last bit of the data chooses later pairs, and with
    them the stopping point. Rounding removes those bits. On a binary grid the kernel's dot products
    are also exact in any order, so every processor takes the same steps.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from features `X` that are scaled to [0, 1], and labels `y` in metres."""
        rounded = (np.round(np.asarray(a, float) / GRID_STEP) * GRID_STEP for a in (X, y))
        return super().fit(*rounded, sample_weight)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """LIBSVM's sum over the support vectors, as matrix products, which is faster."""
        check_is_fitted(self)
        if self.kernel != "rbf" or isinstance(self.gamma, str) or not self.support_.size:
            return super().predict(X)
        rows = validate_data(self, X, reset=False, dtype=np.float64)
        # -|x - s|^2 = 2 x.s - |s|^2 - |x|^2, as one product.
        vectors = self.support_vectors_
        right = self.gamma * np.c_[2 * vectors, -np.sum(vectors**2, axis=1), -np.ones(len(vectors))]
        left = np.c_[rows, np.ones(len(rows)), np.sum(rows**2, axis=1)]
        sums = [
            np.exp(left[some] @ right.T) @ self.dual_coef_[0] for some in gen_batches(len(rows), 16)
        ]
        return np.concatenate(sums) + self.intercept_


def paper_svr(gamma: float = 2.0, epsilon_m: float = 0.003, penalty: float = 1.0) -> Pipeline:
    """Features scaled to [0, 1], then support vector regression with a Gaussian kernel.

    The defaults are the paper's; `penalty` is its C. Features arrive already logged, and labels
    are range errors in metres.
    """
    svr = RepeatableSVR(gamma=gamma, epsilon=epsilon_m, C=penalty)
    return Pipeline([("minmaxscaler", MinMaxScaler()), ("svr", svr)])
