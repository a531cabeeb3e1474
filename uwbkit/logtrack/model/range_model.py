"""What is known of the terms of the range model: their priors, and their estimate.

`measurement` defines the terms. `Calibration` holds their mean and covariance, and corrects ranges.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from uwbkit.logtrack.inputs.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.inputs.site import Site
from uwbkit.logtrack.model.binned_ranges import BinnedRanges
from uwbkit.logtrack.model.measurement import (
    DELAY,
    FADE,
    LIFT,
    N_COMMON,
    N_OWN,
    OFFSET,
    RISE,
    SCALE,
    distance_of,
    log_distance,
    own_terms,
)
from uwbkit.logtrack.model.mixture_prior import Prior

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
        (0.6, [0], [0.03]),  # calibrated, each for itself
        (0.33, [0], [0.12]),  # as they come, all with one antenna delay
        (0.06, [0.4], [0.3]),  # behind a wall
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


def offset_density(offset_m: float) -> float:
    """The prior's probability density, in 1/m, of an anchor's own offset."""
    states = _PRIORS["anchor's offset"]
    return sum(
        probability * NormalDist(mean[0], sd[0]).pdf(offset_m) for probability, mean, sd in states
    )


def prior_of(site: Site, n_tags: int) -> Prior:
    """The prior of all the terms. An sd that the site states replaces that move's mixture."""
    usual = _usual_prior(len(site.names), n_tags)
    if site.sd_m is None:
        return usual
    stated_m = np.pad(np.insert(site.sd_m, 0, 0, axis=1).ravel(), (N_COMMON, n_tags))
    return usual._replace(sd=np.where(stated_m[:, None] > 0, stated_m[:, None], usual.sd))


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


@dataclass(frozen=True)
class Calibration:
    """A Gaussian estimate of the range model's terms, relative to the anchors as `listed`.

    - `mean` and `covariance` are those of the vector of terms, and `prior` is its prior.
    - `misplaced` (A,) is the probability that each anchor is misplaced.
    - `local_bias_m` is the sd of the local bias.
    - `log_evidence` is the log marginal likelihood of the last fit, by which hypotheses are ranked.
    - `extra_normal` holds normal equations from other measurements, such as ranges between anchors.
      Every fit adds them to its own.
    - `hidden_m` is the sd of the position error from faults that leave no residual.
    - `has_rivals` says that a quite different set-up fits about as well.
    - `skew` is that of the bins' loss. Well above 1, it shows that many links pass through walls.
    """

    listed: Site
    prior: Prior
    mean: np.ndarray
    covariance: np.ndarray
    misplaced: np.ndarray
    local_bias_m: float = USUAL_LOCAL_BIAS_M
    log_evidence: float = 0.0
    extra_normal: np.ndarray | float = 0.0
    hidden_m: float = USUAL_LOCAL_BIAS_M
    has_rivals: bool = False
    skew: float = 1.0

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
        if self.listed.is_tdoa:
            return replace(ranges, site=self.site)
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

    def embedded_in(self, whole: "Calibration", anchors: np.ndarray) -> "Calibration":
        """The reverse of `of_anchors`: these are `anchors` of `whole`, which gives the others."""
        blank = uncalibrated(whole.listed, whole.n_tags)
        kept = blank._terms_of(anchors)
        others = np.setdiff1d(np.arange(len(blank.mean)), kept)
        block = np.ix_(others, others)
        blank.mean[others], blank.covariance[block] = whole.mean[others], whole.covariance[block]
        blank.mean[kept], blank.covariance[np.ix_(kept, kept)] = self.mean, self.covariance
        blank.misplaced[anchors] = self.misplaced
        return replace(
            blank, local_bias_m=self.local_bias_m, hidden_m=self.hidden_m, skew=self.skew
        )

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
