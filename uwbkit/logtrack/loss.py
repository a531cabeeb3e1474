"""The one loss: Cauchy's, of an error in standard deviations, flattened for wild errors."""

from typing import Any

import numpy as np

from uwbkit.compiling import inlined

CAUCHY_WIDTH = 2.4  # 95% efficient when errors are Gaussian
MEAN_WEIGHT = 0.87  # of Gaussian errors: dividing by it gives healthy ranges their full say
OUTLIER_SD = 5.0  # a range this far from its prediction is counted as rejected
IGNORED_SD = 12.0  # the loss is flat from here on, so a wild range leaves no trace
MAD_TO_SD = 1.4826


@inlined
def loss(surprise: Any) -> Any:
    """Cauchy's loss. Near zero it is half the square."""
    return CAUCHY_WIDTH**2 / 2 * np.log1p((surprise / CAUCHY_WIDTH) ** 2)


@inlined
def cauchy_weight(surprise: np.ndarray) -> np.ndarray:
    """The slope of `loss` over its argument: the weight of an error in least squares."""
    return 1 / (1 + (surprise / CAUCHY_WIDTH) ** 2)


@inlined
def weight(surprise: np.ndarray) -> np.ndarray:
    """`cauchy_weight`, tapered to nothing at `IGNORED_SD`."""
    return cauchy_weight(surprise) * np.maximum(1 - (surprise / IGNORED_SD) ** 2, 0)


def robust_sd(values: np.ndarray) -> float:
    """The standard deviation of zero-mean values, as their median size gives it."""
    return MAD_TO_SD * float(np.median(np.abs(values)))
