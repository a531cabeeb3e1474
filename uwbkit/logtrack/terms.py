"""The range model: its terms, their priors, and a range's gradient in them.

    range = (1 + scale) * distance + fade * ln(distance / 5 m)
            + offset + anchor's offset + tag's offset + delay * p + local bias + noise

The distance runs to where the anchor really is: its listed place plus a move. With a known tag
height, the squared height of the anchors above the tag may be wrong as well. The fade is a
receiver's habit of timing strong signals early and faint ones late. If the log gives the
probability p that a link is blocked, the delay is what a blocked link adds on average.
"""

from functools import cache
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from uwbkit.compiling import compiled, inlined
from uwbkit.logtrack.faults import Prior
from uwbkit.logtrack.site import Site

_Metres: TypeAlias = Any  # one length or an array of them

# The common terms. Each anchor's offset and move in x, y and z follow, and then each tag's offset.
OFFSET, SCALE, FADE, DELAY, RISE, LIFT, N_COMMON = range(7)
N_OWN = 4
N_TOUCHED = N_COMMON + N_OWN + 1  # by one range

# What calibration leaves of a radio's delay. A DW1000 drifts by 2 mm a degree (Decawave's manual),
# and stays within 2 to 3 cm once that is compensated (Time Domain's guide to the P330).
_CALIBRATED_M = 0.015
# What is believed of a set-up before any evidence. A state is (share, means, standard deviations).
_PRIORS: dict[str, tuple[tuple[float, list[float], list[float]], ...]] = {
    "offset": (
        (0.48, [0], [_CALIBRATED_M]),
        (0.5, [0], [0.3]),  # a nanosecond of antenna delay
        (0.015, [0], [2]),
        (0.005, [0], [100]),  # no antenna delay was set at all
    ),
    "scale": ((0.8, [0], [2e-4]), (0.1, [0], [0.006]), (0.09, [0], [0.02]), (0.01, [0], [0.03])),
    "fade": (
        (0.45, [0], [0.002]),  # corrected by the firmware
        (0.03, [0], [0.03]),
        (0.49, [0.07], [0.025]),  # the DW1000's, by Decawave's note APS011
        (0.03, [0.07], [0.04]),
    ),
    "delay": (
        (0.7, [0], [0.002]),  # the probabilities say nothing
        (0.1, [0.2], [0.05]),  # narrow, since no obstacle shortens a range
        (0.14, [0.5], [0.12]),
        (0.06, [1.2], [0.3]),
    ),
    "height": (
        (0.87, [0, 0], [0.1, 0.002]),  # a carried tag bobs, and the ground is not level
        (0.05, [0, 0], [0.3, 0.1]),
        (0.06, [0, 1.5], [0.5, 1.5]),  # the anchors are on the ceiling, and nobody said so
        (0.02, [0, 10], [2, 10]),
    ),
    "anchor's offset": (
        (0.15, [0], [_CALIBRATED_M]),
        (0.76, [0], [0.04]),
        (0.08, [0.4], [0.3]),  # behind a wall
        (0.01, [0.5], [1.5]),
    ),
    "move": (
        (0.85, [0] * 3, [0.015] * 3),  # measured with care
        (0.11, [0] * 3, [0.06] * 3),
        (0.03, [0] * 3, [0.35] * 3),  # misplaced: paced out, or knocked
        (0.01, [0] * 3, [2.5] * 3),  # misplaced: mistyped
    ),
    "tag's offset": (
        (0.3, [0], [_CALIBRATED_M]),
        (0.5, [0], [0.06]),
        (0.19, [0], [0.3]),
        (0.01, [0], [100]),
    ),
    "only tag's offset": ((0.25, [0.0], [1e-4]),) * 4,  # the common offset stands for it
}
MOVE, FAULTY = list(_PRIORS).index("move"), 2  # a kind of group, and the first state at fault


def moves_of(n_anchors: int, n_axes: int) -> np.ndarray:
    """The terms that hold the anchors' moves along the first axes, anchor by anchor."""
    return own_terms(np.arange(n_anchors))[:, 1 : 1 + n_axes].ravel()


def own_terms(anchors: np.ndarray | int) -> np.ndarray:
    """Each of these anchors' terms (A, 4): its offset, and its move in x, y and z."""
    return N_COMMON + N_OWN * np.asarray(anchors)[..., None] + np.arange(N_OWN)


def offset_density(offset_m: float) -> float:
    """The prior's density, for each metre, of an anchor's own offset."""
    states = _PRIORS["anchor's offset"]
    return sum(share * NormalDist(mean[0], sd[0]).pdf(offset_m) for share, mean, sd in states)


def prior_of(site: Site, n_tags: int) -> Prior:
    """The prior of all the terms. No anchor is taken to be known better than the site says."""
    usual = _usual_prior(len(site.names), n_tags)
    if site.sd_m is None:
        return usual
    least_m = np.r_[
        np.zeros(N_COMMON), np.insert(site.sd_m, 0, 0, axis=1).ravel(), np.zeros(n_tags)
    ]
    return usual._replace(sd=np.maximum(usual.sd, least_m[:, None]))


@cache
def _usual_prior(n_anchors: int, n_tags: int) -> Prior:
    groups = [
        "offset",
        "scale",
        "fade",
        "delay",
        "height",
        *["anchor's offset", "move"] * n_anchors,
    ]
    groups += ["tag's offset" if n_tags > 1 else "only tag's offset"] * n_tags
    share, mean, sd = (
        np.vstack([np.transpose([state[k] for state in _PRIORS[name]]) for name in groups])
        for k in range(3)
    )
    first = np.cumsum([0] + [len(_PRIORS[name][0][1]) for name in groups])
    kind = np.array([list(_PRIORS).index(name) for name in groups])
    return Prior(first, kind, *(np.ascontiguousarray(each, float) for each in (share, mean, sd)))


@compiled
def faintness(distance_m: _Metres) -> _Metres:
    """What the fade multiplies."""
    return np.log(np.maximum(distance_m, 0.5) / 5.0)


@inlined
def distance_of(range_m: _Metres, scale: float, fade_m: float) -> _Metres:
    """The model solved for the distance, given a range without its offsets."""
    rough_m = (range_m - fade_m * faintness(range_m)) / (1 + scale)
    return (range_m - fade_m * faintness(rough_m)) / (1 + scale)


@compiled
def scatter_m2(nlos: _Metres, delay_m: float) -> _Metres:
    """The variance that the delay leaves: the link may be clear, and obstacles differ."""
    return delay_m**2 * nlos * (1.4 - nlos)


@inlined
def gradient(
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
    """List the terms that a range to anchor `a` depends on, and its slope in each.

    A `direction` of zeros marks a range of known length, which no move can change.
    """
    for i in range(N_COMMON):
        term[i] = i
    for i in range(N_OWN):
        term[N_COMMON + i] = N_COMMON + N_OWN * a + i
    term[-1] = N_COMMON + N_OWN * len(rise_m) + tag
    slope[OFFSET], slope[SCALE], slope[N_COMMON], slope[-1] = 1.0, distance_m, 1.0, 1.0
    slope[FADE], slope[DELAY] = faintness(distance_m), nlos
    per_m2 = (d == 2 and (direction[0] != 0 or direction[1] != 0)) / (2 * max(distance_m, 0.3))
    slope[LIFT] = per_m2
    slope[RISE] = slope[N_COMMON + 3] = 2 * rise_m[a] * per_m2
    for i in range(d):
        slope[N_COMMON + 1 + i] = -direction[i]
