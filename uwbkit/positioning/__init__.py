"""One position from one set of ranges."""

from uwbkit.positioning.least_squares import (
    bias_corrected_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)

__all__ = ["bias_corrected_least_squares", "linear_least_squares", "nonlinear_least_squares"]
