"""The distance from a tag to an anchor, its gradient, and the mirror image that it cannot see.

A tag has D coordinates, 2 or 3. A row of `anchor_m` (A, D + 1) holds an anchor's D coordinates and
then its squared height above the tag, which is zero in 3-D. Kernels take D as the length of a
tuple, `axes`, so that their loops unroll.
"""

import numpy as np

from uwbkit.compiling import compiled, inlined

_TOUCHING_M2 = 1e-12


@inlined
def range_and_gradient(
    d: int, position_m: np.ndarray, anchor_m: np.ndarray, a: int, direction: np.ndarray
) -> float:
    """The distance to anchor `a`. Its gradient in the tag's position goes into `direction`."""
    squared_m2 = _TOUCHING_M2
    for i in range(d):
        direction[i] = position_m[i] - anchor_m[a, i]
        squared_m2 += direction[i] * direction[i]
    # A fitted squared height may be a little negative, which must not swallow a short distance.
    distance_m = np.sqrt(max(squared_m2 + anchor_m[a, d], squared_m2 / 2))
    for i in range(d):
        direction[i] *= 1 / distance_m
    return distance_m


@inlined
def depth_behind(d: int, position_m: np.ndarray, plane: np.ndarray) -> float:
    """How far a position lies on the wrong side of `plane` (2, D): a point, and a unit normal."""
    depth_m = 0.0
    for i in range(d):
        depth_m += (plane[0, i] - position_m[i]) * plane[1, i]
    return max(depth_m, 0.0)


@compiled
def on_side(position_m: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Positions (n, D), with those behind `plane` mirrored. A zero normal leaves all alone."""
    n, d = position_m.shape
    mirrored_m = position_m.copy()
    for k in range(n):
        depth_m = depth_behind(d, position_m[k], plane)
        for i in range(d):
            mirrored_m[k, i] += 2 * depth_m * plane[1, i]
    return mirrored_m
