# For type checkers, which cannot follow the late imports of __init__.py.

from uwbkit.positioning.bound import position_bound_m
from uwbkit.positioning.least_squares import (
    bias_corrected_least_squares,
    cauchy_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)
from uwbkit.positioning.posterior import NoFixWarning, Posterior, posterior_position

__all__ = [
    "NoFixWarning",
    "Posterior",
    "bias_corrected_least_squares",
    "cauchy_least_squares",
    "linear_least_squares",
    "nonlinear_least_squares",
    "position_bound_m",
    "posterior_position",
]
