"""The measurement model: its terms, their priors, a range's gradient in them, and their estimate.

    range = (1 + scale) * distance + fade * ln(distance / 5 m)
            + offset + anchor's offset + tag's offset + delay * p + local bias + noise

The distance runs to where the anchor really is, which is its listed position plus a move. The fade
describes a receiver that times strong signals early and faint ones late. If the log gives the
probability p that a link is blocked (NLOS), the delay is what a blocked link adds on average.

In 2-D, an anchor is listed at a height h above the tag, which may be wrong as well:

    distance^2 = horizontal distance^2 + h^2 + 2 * h * (rise + anchor's move in z) + lift

The rise is an error in the tag's height, to first order. The lift is a squared height that all
anchors share, as when they hang from a ceiling and their table has no heights.

All the terms form one vector. `Calibration` holds its mean and covariance, and predicts ranges from
it. `gradient` gives a range's derivatives in it.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

from uwbkit.compiling import compiled, inlined
from uwbkit.logtrack.binned_ranges import BinnedRanges
from uwbkit.logtrack.mixture_prior import Prior
from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.site import Site

_Metres: TypeAlias = Any  # one length or an array of them

# The places of the common terms in the vector. Each anchor's N_OWN terms follow (its offset, and
# its move in x, y and z), and then each tag's offset.
OFFSET, SCALE, FADE, DELAY, RISE, LIFT, N_COMMON = range(7)
N_OWN = 4
# How many terms one range depends on.
N_TOUCHED = N_COMMON + N_OWN + 1

# What calibration leaves of a radio's delay. A DW1000 drifts by 2 mm a degree (Decawave's manual),
# and stays within 2 to 3 cm once that is compensated (Time Domain's guide to the P330).
_CALIBRATED_M = 0.015
# The mixture prior of each kind of group. A state is (probability, means, standard deviations).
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
# The kind of the groups that hold an anchor's move, and the first state that counts as misplaced.
MOVE, FAULTY = list(_PRIORS).index("move"), 2

# The median of the log-normal prior on the local bias's sd.
USUAL_LOCAL_BIAS_M = 0.03


def moves_of(n_anchors: int, n_axes: int) -> np.ndarray:
    """The terms that hold the anchors' moves along the first axes, anchor by anchor."""
    return own_terms(np.arange(n_anchors))[:, 1 : 1 + n_axes].ravel()


def own_terms(anchors: np.ndarray | int) -> np.ndarray:
    """Each of these anchors' terms (A, 4): its offset, and its move in x, y and z."""
    return N_COMMON + N_OWN * np.asarray(anchors)[..., None] + np.arange(N_OWN)


def offset_density(offset_m: float) -> float:
    """The prior's probability density, in 1/m, of an anchor's own offset."""
    states = _PRIORS["anchor's offset"]
    return sum(
        probability * NormalDist(mean[0], sd[0]).pdf(offset_m) for probability, mean, sd in states
    )


def prior_of(site: Site, n_tags: int) -> Prior:
    """The prior of all the terms. An sd that the site states is a floor for that anchor's move."""
    usual = _usual_prior(len(site.names), n_tags)
    if site.sd_m is None:
        return usual
    least_m = np.pad(np.insert(site.sd_m, 0, 0, axis=1).ravel(), (N_COMMON, n_tags))
    return usual._replace(sd=np.maximum(usual.sd, least_m[:, None]))


@cache
def _usual_prior(n_anchors: int, n_tags: int) -> Prior:
    groups = ["offset", "scale", "fade", "delay", "height"]
    groups += ["anchor's offset", "move"] * n_anchors
    groups += ["tag's offset" if n_tags > 1 else "only tag's offset"] * n_tags
    probability, mean, sd = (
        np.vstack([np.transpose([state[k] for state in _PRIORS[name]]) for name in groups])
        for k in range(3)
    )
    first = np.cumsum([0] + [len(_PRIORS[name][0][1]) for name in groups])
    kind = np.array([list(_PRIORS).index(name) for name in groups])
    return Prior(
        first, kind, *(np.ascontiguousarray(each, float) for each in (probability, mean, sd))
    )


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


@dataclass(frozen=True)
class Calibration:
    """A Gaussian estimate of the range model's terms, relative to the anchors as `listed`.

    - `mean` and `covariance` are those of the vector of terms, and `prior` is its prior.
    - `misplaced` (A,) is the probability that each anchor is misplaced.
    - `local_bias_m` is the sd of the local bias.
    - `log_evidence` is the log marginal likelihood of the last fit, by which hypotheses are ranked.
    - `evidence` holds normal equations from other measurements, such as ranges between anchors.
      Every fit adds them to its own.
    - `hidden_m` is the sd of the position error from faults that leave no residual.
    - `has_rivals` says that a quite different set-up fits about as well.
    """

    listed: Site
    prior: Prior
    mean: np.ndarray
    covariance: np.ndarray
    misplaced: np.ndarray
    local_bias_m: float = USUAL_LOCAL_BIAS_M
    log_evidence: float = 0.0
    evidence: np.ndarray | float = 0.0
    hidden_m: float = USUAL_LOCAL_BIAS_M
    has_rivals: bool = False

    @property
    def scale(self) -> float:
        """The fraction by which the ranges are too long."""
        return float(self.mean[SCALE])

    @property
    def offset_m(self) -> np.ndarray:
        """Each anchor's offset (A,), the common one included."""
        return self.mean[OFFSET] + self._own[:, 0]

    @property
    def move_m(self) -> np.ndarray:
        """From each anchor's listed place to its fitted one (A, D)."""
        return self._own[:, 1 : 1 + self.listed.n_axes]

    @property
    def n_tags(self) -> int:
        """How many tags have offsets of their own."""
        return len(self.mean) - N_COMMON - self._own.size

    @cached_property
    def site(self) -> Site:
        """The anchors as fitted."""
        listed = self.listed
        lift_m2 = self.mean[LIFT] + 2 * listed.rise_m * (self.mean[RISE] + self._own[:, 3])
        lift_m2 = lift_m2 if listed.n_axes == 2 else 0.0
        return replace(listed, position_m=listed.position_m + self.move_m, lift_m2=lift_m2)

    def predicted_m(self, distance_m: np.ndarray, bins: BinnedRanges) -> np.ndarray:
        """The range that the model predicts for each bin, at these distances."""
        fade_m = self.mean[FADE] * log_distance(distance_m)
        return (1 + self.scale) * distance_m + fade_m + self._offsets_m(bins)

    def applied_to(self, ranges: Ranges) -> Ranges:
        """The inverse model: the ranges without their estimated bias, to the anchors as fitted."""
        range_m = ranges.range_m - self._offsets_m(ranges)
        range_m = distance_of(range_m, self.scale, self.mean[FADE])
        range_m = np.maximum(range_m, NOISE_FLOOR_M)
        return replace(ranges, range_m=range_m, site=self.site, delay_m=self.mean[DELAY])

    def with_bias(self, bins: BinnedRanges) -> BinnedRanges:
        """Turn bins of calibrated ranges back into raw ones, to fit the terms anew."""
        return bins._replace(range_m=self.predicted_m(bins.range_m, bins))

    def of_anchors(self, anchors: np.ndarray) -> "Calibration":
        """The marginal estimate for some of the anchors, and for the first tag."""
        kept, listed = self._terms_of(anchors), self.listed.only(anchors)
        return replace(
            self,
            listed=listed,
            prior=prior_of(listed, 1),
            mean=self.mean[kept],
            covariance=self.covariance[np.ix_(kept, kept)],
            misplaced=self.misplaced[anchors],
        )

    def embedded_in(self, site: Site, anchors: np.ndarray) -> "Calibration":
        """The reverse of `of_anchors`: these are `anchors` of a `site` with uncalibrated others."""
        blank = uncalibrated(site)
        kept = blank._terms_of(anchors)
        blank.mean[kept], blank.covariance[np.ix_(kept, kept)] = self.mean, self.covariance
        blank.misplaced[anchors] = self.misplaced
        return replace(blank, local_bias_m=self.local_bias_m, hidden_m=self.hidden_m)

    def _offsets_m(self, links: BinnedRanges | Ranges) -> np.ndarray:
        tag_m = self.mean[N_COMMON + self._own.size + links.tag]
        return self.offset_m[links.anchor] + tag_m + self.mean[DELAY] * links.nlos

    def _terms_of(self, anchors: np.ndarray) -> np.ndarray:
        return np.r_[:N_COMMON, own_terms(anchors).ravel(), N_COMMON + self._own.size]

    @property
    def _own(self) -> np.ndarray:
        return self.mean[N_COMMON:][: N_OWN * len(self.listed.names)].reshape(-1, N_OWN)


def uncalibrated(site: Site, n_tags: int = 1) -> Calibration:
    """The estimate before any data: no correction, and each prior's likeliest variance."""
    prior = prior_of(site, n_tags)
    variance = prior.usual_sd**2
    return Calibration(site, prior, 0 * variance, np.diag(variance), np.zeros(len(site.names)))
