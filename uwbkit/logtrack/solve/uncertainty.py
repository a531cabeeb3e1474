"""The covariance that bias adds to a position, on top of the Kalman filter's own.

A filter averages noise away, but bias lasts longer than its memory. So bias moves the track as it
would move a weighted least-squares fix from the last few rounds. With U the directions to the
anchors and W their weights, that fix has the gain K = (U^T W U)^-1 U^T W, and

    covariance = K (J C J^T + local bias^2 I) K^T + hidden^2 I + mirror + blocked

J is the ranges' Jacobian in the terms of the range model, and C is the terms' covariance. `hidden`
allows for faults that leave no residual (see `calibration`). `mirror` allows for the mirror image
that too few anchors leave (see `_add_mirror`), and `blocked` for links that may be blocked at this
moment (see `_add_blocked`). In 3-D, the height's variance also allows for the antennas' patterns.

Differences (TDOA) have no terms, and do not say which of their two paths is at fault. So for them
the local bias and `hidden` are both the size of the window's residuals. In place of the last two
parts, the sd grows as the track nears the limit of `Site.box_m`, where it only knows a direction.
"""

import math
from typing import NamedTuple

import numpy as np

from uwbkit.compiling import compiled
from uwbkit.kalman import copy_belief, invert, project, update
from uwbkit.logtrack.inputs.site import FLAT_M
from uwbkit.logtrack.model.loss import weight
from uwbkit.logtrack.model.measurement import (
    N_COMMON,
    N_OWN,
    N_TOUCHED,
    is_difference,
    predict_measurement,
    term_gradient,
)

# A link is clear, blocked or wild. Each state has a probability, and a bias's mean and sd in
# metres.
_LINK_STATES = ((0.9, 0.0, 0.0), (0.09, 0.45, 0.35), (0.01, 0.0, 2.0))
# The rounds that make one window: enough for a median to ignore a wild range.
BIAS_ROUNDS = 4
# The beam search keeps this many assignments of states to links.
_N_SETS = 12
# It drops an assignment whose log odds are this far below the best.
_PRUNED = 9.0
# The prior sd of the track's error, and the size at which residuals are clipped.
_FAR_M = 3.0
# With odometry: that prior sd, and the share of a window's information that earlier places lend to
# the direction that it cannot see.
_DRIVEN_M, _DRIVEN_SHARE = 0.3, 0.05
# An antenna's bias of b * sin(elevation) is exactly what a tag that is b higher would measure, so
# no log can show it. Against the truth of five measured runs in 3-D, b is from 0.03 to 0.15 m.
ELEVATION_BIAS_M = 0.15


class ErrorBudget(NamedTuple):
    """All that the covariance depends on, besides the ranges.

    The first three are those of the `Site`, and `noise_m` (A,) is each anchor's noise sd.
    The next three are those of the `Calibration`, in which the tag has the number `tag`.
    The track `is_driven` if it has odometry that does not slip, and so has no mirror image.
    """

    anchor_m: np.ndarray
    rise_m: np.ndarray
    limits: np.ndarray
    noise_m: np.ndarray
    covariance: np.ndarray
    local_bias_m: float
    hidden_m: float
    tag: int
    is_driven: bool


@compiled
def bias_covariances(
    axes: tuple[int, ...],
    position_m: np.ndarray,
    anchor: np.ndarray,
    residual_m: np.ndarray,
    nlos_m2: np.ndarray,
    length: int,
    budget: ErrorBudget,
) -> np.ndarray:
    """`bias_covariance` (W, D, D) at W positions. Window w is the w-th run of `length` ranges."""
    covariance_m2, mirrored = np.empty((len(position_m), len(axes), len(axes))), 0.0
    for w in range(len(position_m)):
        first = max(min(w * length, len(anchor) - length), 0)
        rows = slice(first, first + length)
        window_m2, mirrored = bias_covariance(
            axes, position_m[w], anchor[rows], residual_m[rows], nlos_m2[rows], budget, mirrored
        )
        for i in range(len(axes) ** 2):
            covariance_m2[w].flat[i] = window_m2.flat[i]
    return covariance_m2


@compiled
def bias_covariance(
    axes: tuple[int, ...],
    position_m: np.ndarray,
    anchor: np.ndarray,
    residual_m: np.ndarray,
    nlos_m2: np.ndarray,
    budget: ErrorBudget,
    mirrored: float,
) -> tuple[np.ndarray, float]:
    """The covariance (D, D) at one position, from the residuals of the window around it.

    `nlos_m2` is what a possible blockage adds to each range's variance. `mirrored` is the
    probability that the track was its own mirror image in the window before. Its new value is
    returned too. D is the length of `axes`.
    """
    d, total_m2 = len(axes), np.zeros((len(axes), len(axes)))
    heard, misfit_m, variance_m2, precision, local_m2 = _link_statistics(
        anchor, residual_m, nlos_m2, budget.noise_m
    )
    distance_m, direction = np.empty(len(heard)), np.empty((len(heard), d))
    is_tdoa, bias_m2 = is_difference(d, budget.anchor_m), budget.local_bias_m**2
    if is_tdoa:  # two thirds of Gaussian errors are within one sd
        bias_m2 = max(bias_m2, misfit_m[2 * len(heard) // 3] ** 2)
    for k, a in enumerate(heard):
        distance_m[k] = predict_measurement(d, position_m, budget.anchor_m, a, direction[k])
        local_m2[k] += bias_m2
        variance_m2[k] += local_m2[k]
    for i in range(d):
        total_m2[i, i] = budget.hidden_m**2 + (i == 2) * ELEVATION_BIAS_M**2
    _add_calibration(d, total_m2, heard, distance_m, direction, precision, local_m2, budget)
    if is_tdoa:
        for i in range(d):
            low_m, high_m = budget.limits[2, i], budget.limits[3, i]
            # Zero in the inner two thirds of the box, and half its size at its faces.
            out_m = 3 * abs(position_m[i] - (low_m + high_m) / 2) - (high_m - low_m)
            total_m2[i, i] += bias_m2 - budget.local_bias_m**2 + max(out_m, 0) ** 2
        return total_m2, 0.0
    if not budget.is_driven:  # a mirror image would turn the other way
        mirrored = _add_mirror(d, total_m2, position_m, heard, budget, mirrored)
    _add_blocked(
        d, total_m2, direction, misfit_m, variance_m2, _DRIVEN_M if budget.is_driven else _FAR_M
    )
    return total_m2, mirrored


@compiled
def _add_mirror(
    d: int,
    covariance_m2: np.ndarray,
    position_m: np.ndarray,
    heard: np.ndarray,
    budget: ErrorBudget,
    mirrored: float,
) -> float:
    """Add p (2 v) (2 v)^T, and return p, the probability that the track is on the wrong side.

    Too few anchors lie in a line (in 3-D, a plane), and v is the tag's offset from it, by
    Gram-Schmidt. The track can change sides only where v is small beside its own uncertainty. It
    does so with the probability c = Phi(-|v| / sd) in each window, so p <- p (1 - c) + (1 - p) c.
    Hearing an anchor off the line sets p to zero.
    """
    rows_m, anchor_m = np.zeros((len(heard) + 1, d)), budget.anchor_m
    for i in range(d):
        rows_m[0, i] = budget.limits[1, i]  # a known side is as good as an anchor off the plane
        for k in range(1, len(heard) + 1):
            end_m = anchor_m[heard[k], i] if k < len(heard) else position_m[i]
            rows_m[k, i] = end_m - anchor_m[heard[0], i]
    for k in range(len(heard)):
        length_m2 = _dot(d, rows_m[k], rows_m[k])
        for later in range(k + 1, len(rows_m) * (length_m2 > FLAT_M**2)):
            part = _dot(d, rows_m[k], rows_m[later]) / length_m2
            for i in range(d):
                rows_m[later, i] -= part * rows_m[k, i]
    off_m, spread_m4 = rows_m[-1], 0.0
    if _dot(d, off_m, off_m) < 1e-18:
        return 0.0
    for i in range(d):
        spread_m4 += off_m[i] * _dot(d, covariance_m2[i], off_m)
    crossed = math.erfc(_dot(d, off_m, off_m) / math.sqrt(2 * spread_m4)) / 2
    mirrored += crossed * (1 - 2 * mirrored)
    for i in range(d):
        for j in range(d):
            covariance_m2[i, j] += 4 * mirrored * off_m[i] * off_m[j]
    return mirrored


@compiled
def _dot(d: int, first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(d):
        total += first[i] * second[i]
    return total


@compiled
def _link_statistics(
    anchor: np.ndarray, residual_m: np.ndarray, nlos_m2: np.ndarray, noise_m: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Summarise a window by anchor, smallest median residual first.

    Returns the anchors heard, their median residuals, the variances of those medians, their summed
    robust precisions, and their mean NLOS variances. Both sorts are insertion sorts, since the
    lists are short and this runs in the online filter's inner loop.
    """
    n = len(anchor)
    heard, facts, values_m = np.empty(n, np.int64), np.empty((4, n)), np.empty(n)
    seen, n_heard = np.zeros(len(noise_m), np.bool_), 0
    for first, a in enumerate(anchor):
        if seen[a] or np.isnan(residual_m[first]):
            continue
        seen[a], count, precision, total_m2 = True, 0, 0.0, 0.0
        for k in range(first, n):
            if anchor[k] == a and not np.isnan(residual_m[k]):
                variance_m2 = noise_m[a] ** 2 + nlos_m2[k]
                precision += (weight(residual_m[k] / np.sqrt(variance_m2)) + 1e-3) / variance_m2
                total_m2 += nlos_m2[k]
                place, count = count, count + 1
                while place and values_m[place - 1] > residual_m[k]:
                    values_m[place], place = values_m[place - 1], place - 1
                values_m[place] = residual_m[k]
        median_m = (values_m[(count - 1) // 2] + values_m[count // 2]) / 2
        place, n_heard = n_heard, n_heard + 1
        while place and abs(facts[0, place - 1]) > abs(median_m):
            heard[place], place = heard[place - 1], place - 1
            for i in range(4):
                facts[i, place + 1] = facts[i, place]
        heard[place], facts[0, place] = a, min(max(median_m, -_FAR_M), _FAR_M)
        facts[1, place], facts[2, place] = 1.5 * noise_m[a] ** 2 / (count + 0.5), precision
        facts[3, place] = total_m2 / count
    n = n_heard
    return heard[:n], facts[0, :n], facts[1, :n], facts[2, :n], facts[3, :n]


@compiled
def _add_calibration(
    d: int,
    covariance_m2: np.ndarray,
    heard: np.ndarray,
    distance_m: np.ndarray,
    direction: np.ndarray,
    precision: np.ndarray,
    local_m2: np.ndarray,
    budget: ErrorBudget,
) -> None:
    """Add K (J C J^T + diag(local_m2)) K^T. `response` is (K J)^T, for the terms in use."""
    inverse, gain = np.zeros((d, d)), np.empty(d)
    for k in range(len(heard)):
        for i in range(d):
            inverse[i, i] += (_DRIVEN_SHARE if budget.is_driven else 1e-5) * precision[k]
            for j in range(d):
                inverse[i, j] += precision[k] * direction[k, i] * direction[k, j]
    invert(d, inverse)
    has_terms = not is_difference(d, budget.anchor_m)
    size = has_terms * (N_COMMON + N_OWN * len(heard) + 1)
    touched, response = np.zeros(size, np.int64), np.zeros((size, d))
    term, slope = np.empty(N_TOUCHED, np.int64), np.empty(N_TOUCHED)
    for k, a in enumerate(heard):
        if has_terms:
            term_gradient(
                d, distance_m[k], direction[k], budget.rise_m, a, budget.tag, 0.0, term, slope
            )
        for i in range(d):
            gain[i] = 0.0
            for j in range(d):
                gain[i] += inverse[i, j] * direction[k, j] * precision[k]
        for t in range(has_terms * N_TOUCHED):
            place = t if t < N_COMMON else size - 1 if t == N_TOUCHED - 1 else t + N_OWN * k
            touched[place] = term[t]
            for i in range(d):
                response[place, i] += gain[i] * slope[t]
        for i in range(d):
            for j in range(d):
                covariance_m2[i, j] += local_m2[k] * gain[i] * gain[j]
    for s in range(size):
        for i in range(d):
            variance = 0.0
            for t in range(size):
                variance += budget.covariance[touched[s], touched[t]] * response[t, i]
            for j in range(d):
                covariance_m2[i, j] += variance * response[s, j]


@compiled
def _add_blocked(
    d: int,
    covariance_m2: np.ndarray,
    direction: np.ndarray,
    misfit_m: np.ndarray,
    variance_m2: np.ndarray,
    prior_m: float,
) -> None:
    """Add the mean squared error that links which are blocked just now may be causing.

    Each assignment of `_LINK_STATES` to the links implies a Gaussian estimate of the track's error,
    and has a posterior probability given the residuals. The assignments are built link by link in a
    beam search: every kept one branches by state, and each branch gets a Kalman update. The result
    is the sum of probability * (mean mean^T + covariance) over the assignments.
    """
    bank, grown = np.zeros((_N_SETS, d + 1, d)), np.empty((_N_SETS, d + 1, d))
    log_odds, grown_odds = np.zeros(_N_SETS), np.empty(_N_SETS)
    cross_covariance, n_sets, clear, best = np.empty(d), 1, 0, 0.0
    for i in range(d):
        bank[0, 1 + i, i] = prior_m**2
    for k in range(len(misfit_m)):
        n_grown, best, was_clear, clear = 0, -np.inf, clear, -1
        for f in range(n_sets):
            variance = project(d, d, bank, f, direction[k], cross_covariance) + variance_m2[k]
            innovation = misfit_m[k]
            for i in range(d):
                innovation -= direction[k, i] * bank[f, 0, i]
            for s, (share, mean_m, sd_m) in enumerate(_LINK_STATES):
                left, shrink = innovation - mean_m, 1 / (variance + sd_m**2)
                child = log_odds[f] + np.log(share * np.sqrt(shrink)) - shrink * left**2 / 2
                slot = n_grown if n_grown < _N_SETS else int(np.argmin(grown_odds))
                if child < best - _PRUNED or (slot < n_grown and child < grown_odds[slot]):
                    continue
                copy_belief(d, bank, f, grown, slot)
                update(d, grown, slot, cross_covariance, shrink * left, shrink)
                grown_odds[slot], best, n_grown = child, max(best, child), max(n_grown, slot + 1)
                clear = slot if f == was_clear and s == 0 else -1 if slot == clear else clear
        bank, grown, log_odds, grown_odds, n_sets = grown, bank, grown_odds, log_odds, n_grown
    total = 0.0
    for f in range(n_sets):
        log_odds[f] = np.exp(log_odds[f] - best)
        total += log_odds[f]
    for f in range(n_sets):
        if f != clear:  # with every link clear, the estimator's own covariance is right
            for i in range(d):
                for j in range(d):
                    apart_m2 = bank[f, 0, i] * bank[f, 0, j]
                    covariance_m2[i, j] += log_odds[f] / total * (apart_m2 + bank[f, 1 + i, j])
