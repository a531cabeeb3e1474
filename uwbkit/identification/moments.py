"""The mean and covariance of rows that may arrive in batches."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

# Of a feature's variance. Directions with less are redundant features, or rounding error.
MIN_VARIANCE_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Moments:
    """A count, a mean (d,) and a covariance (d, d) that is divided by the count."""

    count: int
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Moments":
        """The moments of rows (n, d), where n may be 0."""
        count = len(rows)
        shares = np.full(count, 1 / max(count, 1))
        # Measured from the first row, a constant feature has no variance at all.
        origin = rows[0] if count else 0.0
        centred = rows - origin
        shift = shares @ centred
        centred -= shift
        return cls(count, origin + shift, centred.T @ centred / max(count, 1))

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, within the sets plus between them."""
        count = self.count + other.count
        share = other.count / max(count, 1)
        gap = other.mean - self.mean
        within = (1 - share) * self.covariance + share * other.covariance
        between = share * (1 - share) * np.outer(gap, gap)
        return Moments(count, self.mean + share * gap, within + between)


def whitener(covariance: np.ndarray, *, along_axes: bool = True) -> np.ndarray:
    """A matrix A with ``A.T @ covariance @ A = I``, whatever the units of the features.

    Its columns are the principal axes. If they need not be, Cholesky's method is ten times as fast,
    and serves unless some feature is redundant.
    """
    scale = np.sqrt(np.diag(covariance))
    scale = np.where(scale > 0, scale, 1.0)
    correlation = covariance / np.outer(scale, scale)
    if not along_axes:
        root, failed = lapack.dpotrf(correlation)
        if not failed and root.diagonal().min() ** 2 > MIN_VARIANCE_SHARE * len(root):
            return lapack.dtrtri(root)[0] / scale[:, None]
    variances, axes = np.linalg.eigh(correlation)
    return axes / np.sqrt(np.maximum(variances, MIN_VARIANCE_SHARE)) / scale[:, None]
