"""One position from one set of ranges."""

from importlib import import_module
from typing import Any

from uwbkit.positioning.least_squares import (
    bias_corrected_least_squares,
    cauchy_least_squares,
    linear_least_squares,
    nonlinear_least_squares,
)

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


def __getattr__(name: str) -> Any:
    """Import the others at their first use, so that least squares does not wait for numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "bound" if name == "position_bound_m" else "posterior"
    return getattr(import_module(f"{__name__}.{module}"), name)
