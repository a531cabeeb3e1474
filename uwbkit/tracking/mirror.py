"""Anchors in or near one line or plane, in which the tag has a mirror image."""

from typing import NamedTuple

import numpy as np

from uwbkit.error_law import ErrorLaw

_THIN_SHARE = 0.15  # of their span: thicker anchors leave no likely mirror image
_FLAT_SDS = 3  # of a range: the ranges hardly tell the sides of thinner ones apart


class Mirror(NamedTuple):
    """A line or plane, through a point and with a unit normal."""

    point_m: np.ndarray
    normal: np.ndarray
    is_flat: bool  # an image in it fits as well as the tag
    is_unique: bool  # false for one anchor, or a line of them in space: many mirrors hold those

    def height_m(self, position_m: np.ndarray) -> np.ndarray:
        """How far each position (..., 2 or 3) lies on the normal's side."""
        return (position_m - self.point_m) @ self.normal


def mirror_of(anchor_m: np.ndarray, law: ErrorLaw) -> Mirror | None:
    """The line or plane that the anchors (n, 2 or 3) lie in or near, if there is one."""
    centred_m = anchor_m - anchor_m.mean(axis=0)
    axes = np.linalg.eigh(centred_m.T @ centred_m)[1]
    extent_m = np.ptp(centred_m @ axes, axis=0)
    is_thin = extent_m <= _THIN_SHARE * extent_m[-1]
    is_flat = is_thin & (extent_m <= _FLAT_SDS * law.sd_error_m(extent_m[-1]))
    if not is_thin[0]:
        return None
    return Mirror(anchor_m.mean(axis=0), axes[:, 0], bool(is_flat[0]), not is_flat[1])
