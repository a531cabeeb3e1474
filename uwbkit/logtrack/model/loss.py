"""The robust loss that every estimator uses: Cauchy's, of the surprise z = residual / sd.

It is minimised by iteratively reweighted least squares, with the weight loss'(z) / z.
"""

from typing import Any

import numpy as np

from uwbkit.compiling import inlined

# The width c. With this value the estimate is 95% efficient when errors are Gaussian.
CAUCHY_WIDTH = 2.4
# The mean weight of Gaussian errors. Dividing by it gives sound ranges a mean weight of one.
MEAN_WEIGHT = 0.87
# Obstacles only lengthen ranges, so the tracking filters trust a long range less: see `skewed`.
SKEW = 2.0
# A difference has two paths that may be blocked, with opposite signs. So the smoother's loss for
# differences is even, and narrower by this factor.
TDOA_NARROWING = 2.0
OUTLIER_SD = 5.0  # a range this far from its prediction is counted as rejected
IGNORED_SD = 12.0  # `weight` is zero from here on, so a wild range leaves no trace
# The sd of a Gaussian over its median absolute deviation.
MAD_TO_SD = 1.4826


@inlined
def loss(surprise: Any) -> Any:
    """Cauchy's loss, c^2 / 2 * ln(1 + z^2 / c^2). Near zero it is z^2 / 2."""
    return CAUCHY_WIDTH**2 / 2 * np.log1p((surprise / CAUCHY_WIDTH) ** 2)


@inlined
def cauchy_weight(surprise: np.ndarray) -> np.ndarray:
    """The least-squares weight of Cauchy's loss: loss'(z) / z = 1 / (1 + z^2 / c^2)."""
    return 1 / (1 + (surprise / CAUCHY_WIDTH) ** 2)


@inlined
def weight(surprise: np.ndarray) -> np.ndarray:
    """`cauchy_weight` times max(1 - (z / IGNORED_SD)^2, 0), so that a wild range has no effect."""
    return cauchy_weight(surprise) * np.maximum(1 - (surprise / IGNORED_SD) ** 2, 0)


@inlined
def skewed(surprise: Any, skew: float) -> Any:
    """The argument of a two-piece loss: z * skew for a long range, and z for a short one."""
    return surprise * (1 + (skew - 1) * (surprise > 0))


def robust_sd(values: np.ndarray) -> float:
    """The sd of zero-mean values, estimated as 1.4826 times their median absolute value."""
    return MAD_TO_SD * float(np.median(np.abs(values)))
