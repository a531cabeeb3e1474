"""Time of arrival: when the first path reaches the receiver."""

from uwbkit.toa.estimate import METHODS, estimate_toa

__all__ = ["METHODS", "estimate_toa"]
