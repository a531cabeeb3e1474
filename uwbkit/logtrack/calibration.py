"""Offset and scale of the ranges, from a survey, from the log's own redundancy, or from both.

The model is ``range = distance + offset[anchor] + scale * distance + local bias + noise``. A term
that the evidence cannot pin down is declined: it stays at zero, and widens the uncertainty.
"""

from dataclasses import dataclass, replace

import numpy as np

from uwbkit.logtrack.pools import Pools
from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.regression import (
    MISPLACED_M,
    USUAL_LOCAL_BIAS_M,
    USUAL_SPREAD_M,
    Design,
    regress,
)

TERMS = ("common offset", "scale", "offsets of single anchors")

# What is believed of a UWB radio before any evidence.
_OFFSET_SD_M = 0.3  # a nanosecond of antenna delay
_SCALE_SD = (0.02, 0.05)  # on a field and on a table: bias follows the log of the signal's strength
_STEP_SD_M = 1.0
_CALIBRATED_ODDS = 0.25  # that offset and scale have been taken out before the log was written
_SUPPORTED = 0.75  # a term is supported if the evidence cuts its standard deviation to this share
_OWN_SUPPORTED = 0.9  # the anchors' own offsets are small, so their prior keeps them harmless
_SIGNIFICANT = 11.8  # chi-squared of offset and scale together at three standard deviations


@dataclass(frozen=True)
class Step:
    """From `time_s` on, the anchor with index `anchor` reads `size_m` longer than before."""

    anchor: int
    time_s: float
    size_m: float = 0.0


@dataclass(frozen=True)
class Calibration:
    """How the ranges are corrected, and how much bias may remain.

    `offset_m` is (A,). `covariance` (A + 1, A + 1) is the mean squared error of the offsets and
    then the scale, and `local_bias_m` the standard deviation of the bias that changes from place to
    place. `declined` names those of `TERMS` that the evidence cannot support, and `not_needed`
    those that it cannot tell from zero.
    """

    offset_m: np.ndarray
    scale: float
    covariance: np.ndarray
    local_bias_m: float
    declined: tuple[str, ...] = ()
    not_needed: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    log_evidence: float = 0.0

    def correct(self, ranges: Ranges) -> np.ndarray:
        """The ranges' lengths (n,) without their known bias."""
        offset_m = self.offset_m[ranges.anchor]
        for step in self.steps:
            offset_m[(ranges.anchor == step.anchor) & (ranges.time_s >= step.time_s)] += step.size_m
        return np.maximum((ranges.range_m - offset_m) / (1 + self.scale), NOISE_FLOOR_M)

    def applied_to(self, ranges: Ranges) -> Ranges:
        """The same log, corrected."""
        return replace(ranges, range_m=self.correct(ranges))


def uncalibrated(n_anchors: int, typical_m: float) -> Calibration:
    """No correction, and the bias that an unknown radio may have."""
    prior_sd = np.array([_OFFSET_SD_M, _scale_sd(typical_m)] + [USUAL_SPREAD_M] * n_anchors)
    factor = _per_anchor(n_anchors, len(prior_sd)) * prior_sd
    return Calibration(np.zeros(n_anchors), 0.0, factor @ factor.T, USUAL_LOCAL_BIAS_M, TERMS)


def calibrate(pools: Pools, n_anchors: int, steps: tuple[Step, ...] = ()) -> Calibration:
    """Estimate what the pools support, and the sizes of the given `steps`."""
    design = _design(pools, n_anchors, steps)
    posterior = regress(pools, design)
    mean, covariance = posterior.mean, posterior.covariance
    sd = np.sqrt(np.diag(covariance))
    # Seen from outside the anchors, a centimetre's error in their positions passes for offset and
    # scale. So the log alone must show these two clearly, with that error allowed for.
    surveyed = np.isinf(pools.time_s).any()
    chi_squared = mean[:2] @ np.linalg.solve(covariance[:2, :2], mean[:2])
    needed = surveyed or chi_squared > _SIGNIFICANT
    left = sd[:2] / [_OFFSET_SD_M, design.prior_sd[1]]
    supported = [*((left < _SUPPORTED) | (np.abs(mean[:2]) > 3 * sd[:2]))]
    if needed and not any(supported):  # one distance shows the sum of the two, and no more
        supported[int(left.argmin())] = True
    supported.append(
        sd[design.own].min() < _OWN_SUPPORTED * max(posterior.spread_m, USUAL_SPREAD_M)
    )
    held = np.zeros(len(mean), bool)
    held[:2] = [not (needed and ok) for ok in supported[:2]]
    held[design.own], held[design.misplaced] = not supported[2], True
    applied = _given_zero(mean, covariance, held)[0]

    squared_error = covariance + np.outer(mean - applied, mean - applied)
    if not needed:  # the boards may have been calibrated already: Savage and Dickey's odds
        odds = _CALIBRATED_ODDS * np.exp(-chi_squared / 2) * _OFFSET_SD_M * design.prior_sd[1]
        odds /= np.sqrt(np.linalg.det(covariance[:2, :2]))
        if_so, doubt = _given_zero(mean, covariance, np.arange(len(mean)) < 2)
        doubt += np.outer(if_so - applied, if_so - applied)
        squared_error = (squared_error + odds * doubt) / (1 + odds)
    to_anchors = _per_anchor(n_anchors, len(mean))
    sizes_m = applied[design.own.stop : design.misplaced.start]
    misplaced_m = min(posterior.local_bias_m, MISPLACED_M)
    return Calibration(
        offset_m=to_anchors[:-1] @ applied,
        scale=float(applied[1]),
        covariance=to_anchors @ squared_error @ to_anchors.T,
        local_bias_m=float(np.hypot(posterior.local_bias_m, misplaced_m)),
        declined=tuple(term for term, ok in zip(TERMS, supported, strict=True) if not ok),
        not_needed=tuple(TERMS[k] for k in (0, 1) if supported[k] and not needed),
        steps=tuple(replace(s, size_m=float(m)) for s, m in zip(steps, sizes_m, strict=True)),
        log_evidence=posterior.log_evidence,
    )


def _given_zero(
    mean: np.ndarray, covariance: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian's mean and covariance, given that the `held` terms are zero."""
    gain = np.linalg.solve(covariance[held][:, held], covariance[held]).T
    return (mean - gain @ mean[held]) * ~held, covariance - gain @ covariance[held]


def _scale_sd(typical_m: float) -> float:
    return float(np.clip(_OFFSET_SD_M / typical_m, *_SCALE_SD))


def _design(pools: Pools, n_anchors: int, steps: tuple[Step, ...]) -> Design:
    """Columns: common offset, scale, own offsets, steps, and errors in the anchors' positions."""
    of_anchor = pools.anchor[:, None] == np.arange(n_anchors)
    moves = [*pools.direction.T, pools.slope] if pools.slope.any() else pools.direction.T
    columns = np.column_stack(
        [
            np.ones(len(pools.anchor)),
            pools.distance_m,
            of_anchor,
            *[of_anchor[:, step.anchor] & (pools.time_s >= step.time_s) for step in steps],
            *[of_anchor * move[:, None] for move in moves],
        ]
    )
    prior_sd = np.full(columns.shape[1], _STEP_SD_M)
    # Boards with no antenna delay set are metres off, and the prior must not fight that.
    prior_sd[:2] = (
        np.hypot(_OFFSET_SD_M, 3 * np.median(pools.error_m)),
        _scale_sd(float(pools.distance_m.mean())),
    )
    own = slice(2, 2 + n_anchors)
    return Design(columns, prior_sd, own, misplaced=slice(own.stop + len(steps), None))


def _per_anchor(n_anchors: int, n_terms: int) -> np.ndarray:
    """The matrix from the terms to each anchor's offset, and then the scale."""
    matrix = np.zeros((n_anchors + 1, n_terms))
    matrix[:-1, 0] = 1
    matrix[:-1, 2 : 2 + n_anchors] = np.eye(n_anchors)
    matrix[-1, 1] = 1
    return matrix
