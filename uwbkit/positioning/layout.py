"""The anchors' layout: their coordinates and ids, and the line or plane that they lie near.

Anchors in one plane (in 2-D, one line) are as far from a tag as from its mirror image in that
plane. If they lie only near a plane, the two sets of ranges differ a little, and the noise decides
whether a solver can tell the two sides apart.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

SIDE_ODDS = 100.0  # a fix needs these odds for its side of the anchors against the other side
# A layout has two sides only if it is much longer than it is thick. In a rounder one, no plane
# stands out, and a second minimum of the cost is a sign of gross errors, not a mirror image.
_MIN_ELONGATION = 3.0


class Plane(NamedTuple):
    """The least-squares line or plane through the anchors of each fix."""

    point_m: np.ndarray  # (..., 2 or 3)
    normal: np.ndarray  # (..., 2 or 3), of length 1
    thickness_m: np.ndarray  # the anchors' extent along the normal
    has_sides: np.ndarray

    @classmethod
    def through(cls, anchor_m: np.ndarray, weight: np.ndarray) -> Self:
        """Fit anchors (..., n_anchors, 2 or 3), with weights (..., n_anchors), 0 if unheard."""
        share = weight / np.maximum(weight.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
        point_m = np.einsum("...a,...ad->...d", share, anchor_m)
        centred_m = (anchor_m - point_m[..., None, :]) * (share > 0)[..., None]
        variance_m2, axes = np.linalg.eigh((centred_m * share[..., None]).mT @ centred_m)
        thickness_m = np.ptp(np.vecdot(centred_m, axes[..., None, :, 0]), axis=-1)
        has_sides = _MIN_ELONGATION**2 * variance_m2[..., 0] < variance_m2[..., -1]
        return cls(point_m, axes[..., 0], thickness_m, has_sides)

    def height_m(self, position_m: np.ndarray) -> np.ndarray:
        """The signed distance of each position from the plane."""
        return np.vecdot(position_m - self.point_m, self.normal)

    def mirrored(self, position_m: np.ndarray) -> np.ndarray:
        """The mirror image of each position."""
        return position_m - 2 * self.height_m(position_m)[..., None] * self.normal


def checked_odds(side_odds: float) -> float:
    """Refuse odds that would favour the less likely side."""
    if not 1 <= side_odds < np.inf:
        raise ValueError(f"side_odds must be 1 or more; got {side_odds}")
    return side_odds


def coordinates(anchor_m: Any) -> Any:
    """Only the coordinates of an anchor table, indexed by its ids. Arrays pass unchanged.

    The table is that of `uwbkit.io.read_anchors`, or one of its rows: ``anchor, x_m, y_m``, perhaps
    ``z_m``, and other columns, which are dropped.
    """
    if isinstance(anchor_m, pd.Series):
        return anchor_m.filter(["x_m", "y_m", "z_m"]) if "x_m" in anchor_m else anchor_m
    if not isinstance(anchor_m, pd.DataFrame):
        return anchor_m
    table = anchor_m.set_index("anchor") if "anchor" in anchor_m else anchor_m
    return table.filter(["x_m", "y_m", "z_m"]) if "x_m" in table else table


def in_anchor_order(values: ArrayLike, anchor_m: ArrayLike, name: str) -> ArrayLike:
    """`values` (..., n_anchors) in the order of the anchors' rows, with NaN for any it lacks.

    Values are paired by position if either side has no labels, or if theirs are row numbers.
    """
    if not (isinstance(anchor_m, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame)):
        return values
    labels, ids = values.axes[-1], coordinates(anchor_m).index
    given, known = labels.astype(str), ids.astype(str)
    if given.equals(known):
        return values
    is_known = given.isin(known)
    may_be_rows = (
        pd.api.types.is_integer_dtype(labels)
        and len(labels) == len(known)
        and (labels.name is None or labels.name != ids.name)
        # Labels with gaps, of which some are ids, are more likely ids with a mistake.
        and ((np.diff(labels) == 1).all() or not is_known.any())
    )
    if may_be_rows and not is_known.all():
        return values
    if is_known.all() and given.is_unique and known.is_unique and not may_be_rows:
        return values.T.set_axis(given).reindex(known).T
    raise ValueError(
        f"{name} is labelled {', '.join(given[:8])}, and the anchors {', '.join(known[:8])}: index "
        "both by the anchors' ids, under one name, or give arrays that are in one order"
    )
