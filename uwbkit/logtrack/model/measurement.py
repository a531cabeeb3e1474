"""The measurement model: all that the estimators know of what a radio measures.

    range = (1 + scale) * distance + fade * ln(distance / 5 m)
            + offset + anchor's offset + tag's offset + delay * p + local bias + noise

The distance runs to where the anchor really is, which is its listed position plus a move. The fade
describes a receiver that times strong signals early and faint ones late. If the log gives the
probability p that a link is blocked (NLOS), the delay is what a blocked link adds on average.

In 2-D, an anchor is listed at a height h above the tag, which may be wrong as well:

    distance^2 = horizontal distance^2 + h^2 + 2 * h * (rise + anchor's move in z) + lift

The rise is an error in the tag's height, to first order. The lift is a squared height that all
anchors share, as when they hang from a ceiling and their table has no heights.

A system that measures differences of arrival time (TDOA) gives, for a pair of anchors,

    difference = distance to the first - distance to the second + local bias + noise

The common terms cancel in it, and the others are not estimated.

These terms form one vector x. The estimators see a measurement only through this interface:

- `predict_measurement` gives the calibrated measurement h(p) of a tag at p, and its gradient dh/dp.
  `predict_measurements` does so for many.
- `term_gradient` gives the raw measurement's gradient in the terms, dh/dx.
- `distance_of` inverts the scale and the fade, to calibrate a raw measurement.

The fixes, the smoother, the online filter and the search for anchors all linearise through the
first. The calibration and the covariance due to bias also use the second. None of them assumes that
dh/dp has unit length.
"""

from typing import Any, TypeAlias

import numpy as np

from uwbkit.compiling import compiled, inlined
from uwbkit.geometry import range_and_gradient

_Metres: TypeAlias = Any  # one length or an array of them

# The places of the common terms in the vector. Each anchor's N_OWN terms follow (its offset, and
# its move in x, y and z), and then each tag's offset. In 2-D, RISE and LIFT correct the anchors'
# height h above the tag: its square gains 2 h RISE + LIFT.
OFFSET, SCALE, FADE, DELAY, RISE, LIFT, N_COMMON = range(7)
N_OWN = 4
# How many terms one range depends on.
N_TOUCHED = N_COMMON + N_OWN + 1


def moves_of(n_anchors: int, n_axes: int) -> np.ndarray:
    """The terms that hold the anchors' moves along the first axes, anchor by anchor."""
    return own_terms(np.arange(n_anchors))[:, 1 : 1 + n_axes].ravel()


def own_terms(anchors: np.ndarray | int) -> np.ndarray:
    """Each of these anchors' terms (A, 4): its offset, and its move in x, y and z."""
    return N_COMMON + N_OWN * np.asarray(anchors)[..., None] + np.arange(N_OWN)


@inlined
def is_difference(d: int, anchor_m: np.ndarray) -> bool:
    """Whether the links of this table are pairs of anchors."""
    return anchor_m.shape[1] > d + 1


@inlined
def predict_measurement(
    d: int, position_m: np.ndarray, anchor_m: np.ndarray, a: int, gradient: np.ndarray
) -> float:
    """h(p) on the link that row `a` of `anchor_m` describes. dh/dp goes into `gradient` (D,).

    The table is `Site.anchor_m`: an anchor's D coordinates, and its squared height above the tag.
    For a difference, the same follows for the second anchor.
    """
    distance_m = range_and_gradient(d, position_m, anchor_m, a, gradient)
    # For a range these loops are empty. Inside an `if` they would make numba count references to
    # the arrays at every call, which makes it four times slower.
    n_other, squared_m2 = d * is_difference(d, anchor_m), anchor_m[a, -1] + 1e-12
    for i in range(n_other):
        squared_m2 += (position_m[i] - anchor_m[a, d + 1 + i]) ** 2
    other_m = np.sqrt(squared_m2) if n_other else 0.0
    for i in range(n_other):
        gradient[i] -= (position_m[i] - anchor_m[a, d + 1 + i]) / other_m
    return distance_m - other_m


@compiled
def predict_measurements(
    position_m: np.ndarray, anchor_m: np.ndarray, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """h(p) (n,) and dh/dp (n, D) for each position (n, D) and its row `anchor` (n,)."""
    n, d = position_m.shape
    predicted_m, gradient = np.empty(n), np.empty((n, d))
    for k in range(n):
        predicted_m[k] = predict_measurement(d, position_m[k], anchor_m, anchor[k], gradient[k])
    return predicted_m, gradient


@compiled
def log_distance(distance_m: _Metres) -> _Metres:
    """The factor of the fade: ln(distance / 5 m), held constant below half a metre."""
    return np.log(np.maximum(distance_m, 0.5) / 5.0)


@inlined
def distance_of(range_m: _Metres, scale: float, fade_m: float) -> _Metres:
    """Solve ``range = (1 + scale) * d + fade * ln(d / 5 m)`` for d, by two fixed-point steps."""
    rough_m = (range_m - fade_m * log_distance(range_m)) / (1 + scale)
    return (range_m - fade_m * log_distance(rough_m)) / (1 + scale)


@inlined
def term_gradient(
    d: int,
    distance_m: float,
    direction: np.ndarray,
    rise_m: np.ndarray,
    a: int,
    tag: int,
    nlos: float,
    term: np.ndarray,
    slope: np.ndarray,
) -> None:
    """One sparse row of the Jacobian of the ranges in the terms.

    `term` (N_TOUCHED,) receives the places of the terms that a range from `tag` to anchor `a`
    depends on, and `slope` the range's derivative in each. `direction` is the distance's gradient
    in the tag's position. Zeros there mark a surveyed range, whose length no move can change.
    """
    for i in range(N_COMMON):
        term[i] = i
    for i in range(N_OWN):
        term[N_COMMON + i] = N_COMMON + N_OWN * a + i
    term[-1] = N_COMMON + N_OWN * len(rise_m) + tag
    slope[OFFSET], slope[SCALE], slope[N_COMMON], slope[-1] = 1.0, distance_m, 1.0, 1.0
    slope[FADE], slope[DELAY] = log_distance(distance_m), nlos
    # The derivative of the distance in its square. Heights are terms of this kind only in 2-D.
    per_m2 = (d == 2 and (direction[0] != 0 or direction[1] != 0)) / (2 * max(distance_m, 0.3))
    slope[LIFT] = per_m2
    slope[RISE] = slope[N_COMMON + 3] = 2 * rise_m[a] * per_m2
    for i in range(d):
        slope[N_COMMON + 1 + i] = -direction[i]
