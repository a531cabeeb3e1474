"""Offset and scale of the ranges, from a survey, from the log's own redundancy, or from both.

The model is ``range = distance + offset[anchor] + scale * distance + local bias + noise``. A term
that the evidence cannot pin down is declined: it stays at zero, and widens the uncertainty.
"""

from dataclasses import dataclass, replace

import numpy as np

from uwbkit.logtrack.pools import Pools
from uwbkit.logtrack.regression import USUAL_LOCAL_BIAS_M, USUAL_SPREAD_M, Design, regress

TERMS = ("common offset", "scale", "offsets of single anchors")

# What is believed of a UWB radio before any evidence.
_OFFSET_SD_M = 0.3  # a nanosecond of antenna delay
_SCALE_SD = (0.02, 0.05)  # on a field and on a table: bias follows the log of the signal's strength
_STEP_SD_M = 1.0
_SUPPORTED = 0.75  # a term is supported if the evidence cuts its standard deviation to this share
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
    then the scale. `declined` names those of `TERMS` that the evidence cannot support, and
    `not_needed` those that it cannot tell from zero.
    """

    offset_m: np.ndarray
    scale: float
    covariance: np.ndarray
    local_bias_m: float
    declined: tuple[str, ...] = ()
    not_needed: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    log_evidence: float = 0.0

    def correct(self, time_s: np.ndarray, anchor: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """The ranges without their known bias."""
        offset_m = self.offset_m[anchor]
        for step in self.steps:
            offset_m = offset_m + step.size_m * ((anchor == step.anchor) & (time_s >= step.time_s))
        return (range_m - offset_m) / (1 + self.scale)


def uncalibrated(n_anchors: int, typical_m: float) -> Calibration:
    """No correction, and the bias that an unknown radio may have."""
    prior_sd = np.array([_OFFSET_SD_M, _scale_sd(typical_m)] + [USUAL_SPREAD_M] * n_anchors)
    factor = _per_anchor(n_anchors, typical_m, len(prior_sd)) * prior_sd
    return Calibration(np.zeros(n_anchors), 0.0, factor @ factor.T, USUAL_LOCAL_BIAS_M, TERMS)


def calibrate(pools: Pools, n_anchors: int, steps: tuple[Step, ...] = ()) -> Calibration:
    """Estimate what the pools support, and the sizes of the given `steps`."""
    pivot_m = float(pools.distance_m.mean())  # at this distance, offset and scale are least tangled
    design = _design(pools, n_anchors, pivot_m, steps)
    posterior = regress(pools, design)
    mean, covariance = posterior.mean, posterior.covariance
    sd = np.sqrt(np.diag(covariance))
    supported = [
        sd[0] < _SUPPORTED * _OFFSET_SD_M,
        sd[1] < _SUPPORTED * design.prior_sd[1],
        sd[design.own].min() < _SUPPORTED * max(posterior.spread_m, USUAL_SPREAD_M),
    ]
    # Seen from outside the anchors, a centimetre's error in their positions passes for offset and
    # scale. So the log alone must show these two clearly, with that error allowed for.
    surveyed = np.isinf(pools.time_s).any()
    needed = surveyed or mean[:2] @ np.linalg.solve(covariance[:2, :2], mean[:2]) > _SIGNIFICANT
    held = np.zeros(len(mean), bool)
    held[:2] = [not (needed and ok) for ok in supported[:2]]
    held[design.own], held[design.misplaced] = not supported[2], True
    # The best values of the other terms, given that the held ones stay at zero.
    applied = mean - covariance[:, held] @ np.linalg.solve(covariance[held][:, held], mean[held])
    applied[held] = 0

    to_anchors = _per_anchor(n_anchors, pivot_m, len(mean))
    missed = to_anchors @ (mean - applied)
    sizes_m = applied[design.own.stop : design.misplaced.start]
    return Calibration(
        offset_m=to_anchors[:-1] @ applied,
        scale=float(applied[1]),
        covariance=to_anchors @ covariance @ to_anchors.T + np.outer(missed, missed),
        local_bias_m=posterior.local_bias_m,
        declined=tuple(term for term, ok in zip(TERMS, supported, strict=True) if not ok),
        not_needed=tuple(TERMS[k] for k in (0, 1) if supported[k] and not needed),
        steps=tuple(replace(s, size_m=float(m)) for s, m in zip(steps, sizes_m, strict=True)),
        log_evidence=posterior.log_evidence,
    )


def _scale_sd(typical_m: float) -> float:
    return float(np.clip(_OFFSET_SD_M / typical_m, *_SCALE_SD))


def _design(pools: Pools, n_anchors: int, pivot_m: float, steps: tuple[Step, ...]) -> Design:
    """Columns: common offset, scale, own offsets, steps, and errors in the anchors' positions."""
    of_anchor = pools.anchor[:, None] == np.arange(n_anchors)
    moves = [*pools.direction.T, pools.slope] if pools.slope.any() else pools.direction.T
    columns = np.column_stack(
        [
            np.ones(len(pools.anchor)),
            pools.distance_m - pivot_m,
            of_anchor,
            *[of_anchor[:, step.anchor] & (pools.time_s >= step.time_s) for step in steps],
            *[of_anchor * move[:, None] for move in moves],
        ]
    )
    prior_sd = np.full(columns.shape[1], _STEP_SD_M)
    # Boards with no antenna delay set are metres off, and the prior must not fight that.
    prior_sd[:2] = np.hypot(_OFFSET_SD_M, 3 * np.median(pools.error_m)), _scale_sd(pivot_m)
    own = slice(2, 2 + n_anchors)
    return Design(columns, prior_sd, own, misplaced=slice(own.stop + len(steps), None))


def _per_anchor(n_anchors: int, pivot_m: float, n_terms: int) -> np.ndarray:
    """The matrix from the terms to each anchor's offset at zero distance, and then the scale."""
    matrix = np.zeros((n_anchors + 1, n_terms))
    matrix[:-1, :2] = 1, -pivot_m
    matrix[:-1, 2 : 2 + n_anchors] = np.eye(n_anchors)
    matrix[-1, 1] = 1
    return matrix
