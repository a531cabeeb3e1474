"""One position from one set of ranges."""

from uwbkit.positioning.least_squares import (
    bias_corrected_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)
from uwbkit.positioning.posterior import Posterior, posterior_position

__all__ = [
    "Posterior",
    "bias_corrected_least_squares",
    "linear_least_squares",
    "nonlinear_least_squares",
    "posterior_position",
]
