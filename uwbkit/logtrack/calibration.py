"""What is known of a set-up: the value of each term of the range model, and the doubt in it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uwbkit.logtrack import terms
from uwbkit.logtrack.faults import Prior
from uwbkit.logtrack.pools import Pools
from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.site import Site
from uwbkit.logtrack.terms import DELAY, FADE, LIFT, N_COMMON, N_OWN, OFFSET, RISE, SCALE

USUAL_LOCAL_BIAS_M = 0.03  # give or take a factor of e


@dataclass(frozen=True)
class Calibration:
    """What is known of the terms of `uwbkit.logtrack.terms`, for the anchors as `listed`.

    `local_bias_m` is the standard deviation of the bias that changes from place to place, and
    `hidden_m` that of a position's error from faults that leave no misfit. `misplaced` (A,) is the
    probability that each anchor is. `evidence` holds normal equations from elsewhere, which every
    fit adds to its own. If it `has_rivals`, quite another set-up fits about as well.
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
        """By what share the ranges are too long."""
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
        return replace(
            listed,
            position_m=listed.position_m + self.move_m,
            lift_m2=lift_m2 if listed.n_axes == 2 else 0.0,
        )

    def reading_m(self, distance_m: np.ndarray, pools: Pools) -> np.ndarray:
        """What the model expects these pools to read at these distances."""
        fade_m = self.mean[FADE] * terms.faintness(distance_m)
        return (1 + self.scale) * distance_m + fade_m + self._offsets_m(pools)

    def applied_to(self, ranges: Ranges) -> Ranges:
        """The ranges without their known bias, to the anchors as fitted."""
        range_m = ranges.range_m - self._offsets_m(ranges)
        range_m = terms.distance_of(range_m, self.scale, self.mean[FADE])
        range_m = np.maximum(range_m, NOISE_FLOOR_M)
        return replace(ranges, range_m=range_m, site=self.site, delay_m=self.mean[DELAY])

    def undone(self, pools: Pools) -> Pools:
        """Pools of calibrated ranges, with the bias put back."""
        return pools._replace(range_m=self.reading_m(pools.range_m, pools))

    def of_anchors(self, anchors: np.ndarray) -> "Calibration":
        """What this says of some of the anchors, for one tag."""
        kept, listed = self._terms_of(anchors), self.listed.only(anchors)
        return replace(
            self,
            listed=listed,
            prior=terms.prior_of(listed, 1),
            mean=self.mean[kept],
            covariance=self.covariance[np.ix_(kept, kept)],
            misplaced=self.misplaced[anchors],
        )

    def among(self, site: Site, anchors: np.ndarray) -> "Calibration":
        """The reverse: these are some `anchors` of a `site` whose others are uncalibrated."""
        blank = uncalibrated(site)
        kept = blank._terms_of(anchors)
        blank.mean[kept], blank.covariance[np.ix_(kept, kept)] = self.mean, self.covariance
        blank.misplaced[anchors] = self.misplaced
        return replace(blank, local_bias_m=self.local_bias_m, hidden_m=self.hidden_m)

    def _offsets_m(self, links: Pools | Ranges) -> np.ndarray:
        tag_m = self.mean[N_COMMON + self._own.size + links.tag]
        return self.offset_m[links.anchor] + tag_m + self.mean[DELAY] * links.nlos

    def _terms_of(self, anchors: np.ndarray) -> np.ndarray:
        return np.r_[:N_COMMON, terms.own_terms(anchors).ravel(), N_COMMON + self._own.size]

    @property
    def _own(self) -> np.ndarray:
        return self.mean[N_COMMON:][: N_OWN * len(self.listed.names)].reshape(-1, N_OWN)


def uncalibrated(site: Site, n_tags: int = 1) -> Calibration:
    """No correction, and the doubt that an ordinary set-up leaves."""
    prior = terms.prior_of(site, n_tags)
    variance = prior.usual_sd**2
    return Calibration(site, prior, 0 * variance, np.diag(variance), np.zeros(len(site.names)))
