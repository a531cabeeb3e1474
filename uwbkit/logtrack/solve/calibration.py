"""Estimating the terms x of the range model from binned ranges: of a log, a survey or both.

Linearised about the present estimate, bin g in cell c has the residual

    e_g = J_g @ dx + u_g @ dp_c + error,    var(error) = noise variance + local bias^2

where J_g is `measurement.term_gradient`, u_g is the range's gradient in the tag's position, and
dp_c corrects the tag's position in that cell. Each dp_c is a nuisance parameter, which a Schur
complement eliminates. So only a residual that no move of the tag can explain is evidence on x. The
motion model is left out on purpose: it always prefers a smaller track, and would bias x.

A term that the data cannot determine stays near its prior, and its variance reaches the track's
ellipse through `uncertainty`.
"""

import math
from dataclasses import replace

import numpy as np

from uwbkit.compiling import compiled
from uwbkit.logtrack.inputs.ranges import nlos_m2
from uwbkit.logtrack.model import measurement
from uwbkit.logtrack.model import range_model as model
from uwbkit.logtrack.model.binned_ranges import BinnedRanges
from uwbkit.logtrack.model.loss import MEAN_WEIGHT, cauchy_weight, robust_sd, skewed
from uwbkit.logtrack.model.measurement import N_TOUCHED, term_gradient
from uwbkit.logtrack.model.mixture_prior import mixture_posterior
from uwbkit.logtrack.model.range_model import USUAL_LOCAL_BIAS_M, Calibration

# With fewer rounds than this, a bias cannot be told from an outlier.
LEAST_ROUNDS = 10
# The grid on which the posterior of the local bias's sd is computed.
_LOCAL_BIASES_M = np.geomspace(0.0005, 3.0, 30)
# In that posterior, this fraction of the bins is taken to be blocked, with this extra sd.
_BLOCKED_SHARE, _BLOCKED_M = 0.1, 0.5
# The ratio of the bins' upper tail to their lower that chance can give, and the cap on the skew.
_EVEN_TAILS, _MOST_SKEW = 1.3, 3.0
# Many walls give a local bias of at least this. Below it, a long tail is one anchor's fault.
_WALLS_M = 0.1
_LEAST_BINS_FOR_SKEW = 60  # so that each 5% tail holds three
# The cap on the allowance for anchor moves that the log has neither shown nor ruled out.
_UNTESTED_M = 0.12
# From this many spans of the layout away, a common offset cannot be told from a step outwards.
_FLAT_SPANS = 3
# The cap on the allowance for a sloppy layout: the accuracy of one that was paced out.
_PACED_M = 0.2


def calibrate(
    bins: BinnedRanges,
    start: Calibration,
    n_steps: int = 4,
    n_draws: int = 6000,
    n_copies: float = 1,
) -> Calibration:
    """Take `n_steps` robust Gauss-Newton steps from `start`, re-estimating the local bias in each.

    A blocked link spoils whole bins, so each bin gets a Cauchy weight. The last step draws
    `n_draws` states of the mixture prior's groups, and the other steps a quarter of that. If the
    bins hold the same ranges `n_copies` times, on shifted grids, their information is divided by
    that.
    """
    now, place_m, skew = start, bins.place_m, start.skew
    distance_m, direction, error_m = _misfit(bins, now, place_m)
    local_bias_m, redundancy = max(now.local_bias_m, robust_sd(error_m)), np.ones(len(error_m))
    for steps_left in range(n_steps - 1, -1, -1):
        noise_m2 = bins.variance_m2 + nlos_m2(bins.nlos, now.mean[measurement.DELAY])
        variance_m2 = noise_m2 + local_bias_m**2
        surprise = error_m / np.sqrt(variance_m2 * redundancy)
        # A skewed loss lowers the local bias, so a skew that has been found is kept under review.
        skew = _skew_of(surprise) if local_bias_m > _WALLS_M or skew > 1 else 1.0
        # A long bin's surprise is multiplied by the skew, and a short one's divided by it.
        precision = cauchy_weight(skewed(surprise / skew, skew**2)) / variance_m2
        precision = np.minimum(precision / MEAN_WEIGHT, 1 / variance_m2)
        normal, coupling, cell_information = _normal_equations(
            bins, distance_m, direction, now.listed.rise_m, error_m, precision, now.mean
        )
        # Eliminate the cells' positions: N <- N - B^T C^-1 B. The last column of N is the
        # right-hand side.
        damping = np.eye(direction.shape[1]) / distance_m.mean() ** 2
        cell_m2 = np.linalg.inv(cell_information + damping)
        response = cell_m2 @ coupling
        normal -= coupling.reshape(-1, len(normal)).T @ response.reshape(-1, len(normal))
        normal /= n_copies
        own, normal = normal[:-1, :-1], normal + now.extra_normal
        n_sweeps = max(n_draws // (4 if steps_left else 1) // len(now.prior.kind), 10)
        posterior = mixture_posterior(normal[:-1, :-1], normal[:-1, -1], now.prior, n_sweeps)
        # A bin's remaining degrees of freedom: one minus its leverage on its cell's position.
        free = 1 - precision * np.einsum("gi,gij,gj->g", direction, cell_m2[bins.cell], direction)
        log_evidence = posterior.log_evidence - normal[-1, -1] / 2
        log_evidence += free @ np.log(precision) / (2 * n_copies)
        of_moves = posterior.probability[now.prior.kind == model.MOVE]
        now = replace(
            now,
            mean=posterior.mean,
            covariance=posterior.covariance,
            misplaced=of_moves[:, model.FAULTY :].sum(axis=1),
            log_evidence=float(log_evidence),
        )
        # Residuals from two misplaced anchors can be taken for a large local bias, which then hides
        # the two faults. So the local bias is also estimated under the "faulty" prior of every
        # term. If that value is less than half, the next step uses it.
        wide_m2 = np.linalg.inv(normal[:-1, :-1] + np.diag(now.prior.sd[:, model.FAULTY] ** -2))
        found_m = []
        for each in (replace(now, mean=wide_m2 @ normal[:-1, -1], covariance=wide_m2), now):
            moved_m = place_m + (response @ np.r_[-each.mean, 1])[bins.cell]
            # trace(covariance @ information): the degrees of freedom that the terms use up.
            spent = np.vdot(each.covariance, own)
            redundancy = np.maximum(free * (1 - spent * n_copies / free.sum()), 0.02)
            distance_m, direction, error_m = _misfit(bins, each, moved_m)
            found_m.append(
                local_bias_of(error_m / np.sqrt(redundancy), redundancy / n_copies, noise_m2)
            )
        place_m, (least_m, local_bias_m) = moved_m, found_m
        if steps_left and 2 * least_m < local_bias_m:
            local_bias_m = least_m
    now = replace(now, local_bias_m=local_bias_m, skew=skew)
    typical_m = float(np.median(distance_m))
    hidden_m = _hidden_m(now, typical_m, float(np.mean(noise_m2 - bins.variance_m2)))
    # Among the anchors, `hidden_m` is enough to cover a rotation. From outside it is not.
    if typical_m > now.listed.span_m > 0:
        now = replace(now, covariance=now.covariance + _rotation_covariance(now))
    if typical_m > _FLAT_SPANS * now.listed.span_m > 0:
        calibrated_share = posterior.probability[measurement.OFFSET, 0]
        now = replace(now, covariance=now.covariance + _offset_covariance(now, calibrated_share))
    return replace(now, hidden_m=hidden_m)


def _skew_of(surprise: np.ndarray) -> float:
    """How lopsided the bins' loss should be: 1 for even tails, and up to 3 behind many walls.

    Walls only lengthen ranges, while a misplaced anchor reads long from one side and short from the
    other. So a long upper tail is evidence of walls, and its bins must not move the anchors.
    """
    if len(surprise) < _LEAST_BINS_FOR_SKEW:
        return 1.0
    low, middle, high = np.quantile(surprise, [0.05, 0.5, 0.95])
    tails = (high - middle + 0.1) / (middle - low + 0.1)
    return float(np.clip((tails / _EVEN_TAILS) ** 2, 1, _MOST_SKEW))


def _offset_covariance(fitted: Calibration, calibrated_share: float) -> np.ndarray:
    """Extra covariance along the common offset, for a geometry that cannot observe that offset.

    The mixture averages the variances of calibrated and uncalibrated boards. This raises the
    average to that of uncalibrated ones, by a factor of two at most.
    """
    with_offset = fitted.covariance[measurement.OFFSET]
    more = 1 / max(1 - calibrated_share, 0.5) - 1
    return more * np.outer(with_offset, with_offset) / with_offset[measurement.OFFSET]


def _rotation_covariance(fitted: Calibration) -> np.ndarray:
    """Extra covariance for a rotation of the whole layout, which no range can observe.

    A layout whose shape was wrong is probably rotated by as much. So the angle's variance is the
    anchors' median squared move over their mean squared distance from the centre.
    """
    away_m = (fitted.listed.position_m - fitted.listed.centre_m)[:, :2]
    turn, moves = np.zeros(len(fitted.mean)), measurement.moves_of(len(away_m), 2)
    turn[moves] = (away_m @ [[0, 1], [-1, 0]]).ravel()
    usual_m2 = np.median((fitted.move_m[:, :2] ** 2).sum(axis=1))
    return usual_m2 / (away_m**2).sum(axis=1).mean() * np.outer(turn, turn)


def _hidden_m(fitted: Calibration, typical_m: float, blocked_m2: float) -> float:
    """The sd of the position error from faults that leave no residual.

    Residuals show only the part of a fault that no move of the tag can mimic. The other part is
    taken to be about as large. Three causes add up: the local bias, a layout in which most anchors
    are a little off, and walls, whose delays the scale fits only on average. The factors were set
    on simulated sites.
    """
    moves = measurement.moves_of(len(fitted.misplaced), 2)
    open_m2 = np.maximum(fitted.covariance[moves, moves] - fitted.prior.sd[moves, 0] ** 2, 0)
    found_m, untested_m = (
        2.5 * math.sqrt(np.median(each_m2.reshape(-1, 2).sum(axis=1)))
        for each_m2 in (fitted.mean[moves] ** 2, open_m2)
    )
    untested_m = min(untested_m, max(_UNTESTED_M, fitted.local_bias_m))
    sloppy_m = min(math.hypot(found_m, untested_m), _PACED_M)
    walls_m = max(fitted.scale - 0.02, 0) * typical_m  # up to 2% may be the radio's own
    local_m2 = fitted.local_bias_m**2
    return math.sqrt(local_m2 + walls_m * math.sqrt(local_m2 + blocked_m2) + sloppy_m**2)


def _misfit(
    bins: BinnedRanges, calibration: Calibration, place_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bin's distance, its range's gradient in the tag's position, and its residual."""
    distance_m, direction = calibration.site.predict(place_m, bins.anchor)
    surveyed = ~np.isnan(bins.known_m)
    distance_m[surveyed], direction[surveyed] = bins.known_m[surveyed], 0.0
    error_m = bins.range_m - calibration.predicted_m(distance_m, bins)
    return distance_m, (1 + calibration.scale) * direction, error_m


def local_bias_of(error_m: np.ndarray, worth: np.ndarray, noise_m2: np.ndarray) -> float:
    """The posterior root mean square of the local bias's sd, given residuals and their noise.

    Each residual is a mixture of two Gaussians, for a clear and a blocked link. Its log likelihood
    is multiplied by `worth`, the degrees of freedom that the fit has left in it.
    """
    variance_m2 = noise_m2[:, None] + _LOCAL_BIASES_M**2
    squared_m2 = np.minimum(error_m**2, 10 * (variance_m2.T + _BLOCKED_M**2)).T
    blocked_m2 = variance_m2 + _BLOCKED_M**2
    clear = (1 - _BLOCKED_SHARE) * np.exp(-squared_m2 / (2 * variance_m2)) / np.sqrt(variance_m2)
    blocked = _BLOCKED_SHARE * np.exp(-squared_m2 / (2 * blocked_m2)) / np.sqrt(blocked_m2)
    ratio = np.log(_LOCAL_BIASES_M / USUAL_LOCAL_BIAS_M)
    # A simulated log may have no local bias at all, so the prior does not fall far on that side.
    log_prior = -np.where(ratio < 0, np.minimum(ratio**2, 3), ratio**2) / 2
    log_posterior = worth @ np.log(clear + blocked) + log_prior
    share = np.exp(log_posterior - log_posterior.max())
    return float(np.sqrt(np.average(_LOCAL_BIASES_M**2, weights=share)))


@compiled
def _normal_equations(
    bins: BinnedRanges,
    distance_m: np.ndarray,
    direction: np.ndarray,
    rise_m: np.ndarray,
    error_m: np.ndarray,
    precision: np.ndarray,
    mean: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three blocks of the weighted normal equations: J^T W J, U^T W J and U^T W U.

    J is the Jacobian in the terms, with the linearised observation ``error + J @ mean`` as an extra
    last column. U is the Jacobian in the cells' positions, so the last two blocks have one entry
    for each cell.
    """
    n, d, n_cells = len(mean) + 1, direction.shape[1], bins.cell.max() + 1
    normal, coupling = np.zeros((n, n)), np.zeros((n_cells, d, n))
    cell_information = np.zeros((n_cells, d, d))
    term, slope = np.full(N_TOUCHED + 1, n - 1), np.empty(N_TOUCHED + 1)
    for g, cell in enumerate(bins.cell):
        a, tag, nlos = bins.anchor[g], bins.tag[g], bins.nlos[g]
        term_gradient(d, distance_m[g], direction[g], rise_m, a, tag, nlos, term[:-1], slope[:-1])
        slope[-1] = error_m[g]
        for i in range(N_TOUCHED):
            slope[-1] += slope[i] * mean[term[i]]
        for i in range(N_TOUCHED + 1):
            for j in range(N_TOUCHED + 1):
                normal[term[i], term[j]] += precision[g] * slope[i] * slope[j]
            for j in range(d):
                coupling[cell, j, term[i]] += precision[g] * slope[i] * direction[g, j]
        for i in range(d):
            for j in range(d):
                cell_information[cell, i, j] += precision[g] * direction[g, i] * direction[g, j]
    return normal, coupling, cell_information
