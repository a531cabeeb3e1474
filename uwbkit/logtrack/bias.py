"""What bias adds to a position's covariance.

Bias outlasts any filter's memory, so it moves the track as it would move a fix from the last few
rounds. Three parts add up. The calibration's doubt and the ordinary local bias pass through that
fix's gain. Faults that leave no misfit add a circle. And any link may be blocked just now: each set
of blocked links implies its own position, and is weighed by how well it explains those rounds.
"""

from typing import NamedTuple

import numpy as np

from uwbkit.compiling import compiled
from uwbkit.geometry import sight_one
from uwbkit.kalman import copy_belief, invert, project, update
from uwbkit.logtrack.loss import weight
from uwbkit.logtrack.terms import N_COMMON, N_OWN, N_TOUCHED, gradient

# A link's states: share, mean bias in m, and its standard deviation.
_LINK_STATES = ((0.9, 0.0, 0.0), (0.09, 0.45, 0.35), (0.01, 0.0, 2.0))
ROUNDS_IN_A_SPELL = 4  # enough for a median to pass over a wild range
_N_SETS = 12  # the likeliest sets of blocked links are followed
_HOPELESS = 9.0  # in log odds
_FAR_M = 3.0  # how far off the track may be, and the largest misfit that tells anything


class Doubt(NamedTuple):
    """All that the covariance depends on, besides the ranges."""

    anchor_m: np.ndarray
    rise_m: np.ndarray
    noise_m: np.ndarray
    covariance: np.ndarray
    local_bias_m: float
    hidden_m: float
    tag: int


@compiled
def bias_covariances(
    axes: tuple[int, ...],
    position_m: np.ndarray,
    anchor: np.ndarray,
    residual_m: np.ndarray,
    scatter_m2: np.ndarray,
    length: int,
    doubt: Doubt,
) -> np.ndarray:
    """One covariance (D, D) for each position, from the next `length` ranges in turn."""
    covariance_m2 = np.empty((len(position_m), len(axes), len(axes)))
    for k in range(len(position_m)):
        first = max(min(k * length, len(anchor) - length), 0)
        rows = slice(first, first + length)
        one = bias_covariance(
            axes, position_m[k], anchor[rows], residual_m[rows], scatter_m2[rows], doubt
        )
        for i in range(len(axes)):
            for j in range(len(axes)):
                covariance_m2[k, i, j] = one[i, j]
    return covariance_m2


@compiled
def bias_covariance(
    axes: tuple[int, ...],
    position_m: np.ndarray,
    anchor: np.ndarray,
    residual_m: np.ndarray,
    scatter_m2: np.ndarray,
    doubt: Doubt,
) -> np.ndarray:
    """The covariance (D, D) at a position, given the residuals of a few rounds there."""
    d = len(axes)
    heard, misfit_m, variance_m2, say, local_m2 = _links(
        anchor, residual_m, scatter_m2, doubt.noise_m
    )
    distance_m, direction = np.empty(len(heard)), np.empty((len(heard), d))
    for k, a in enumerate(heard):
        distance_m[k] = sight_one(d, position_m, doubt.anchor_m, a, direction[k])
        local_m2[k] += doubt.local_bias_m**2
        variance_m2[k] += local_m2[k]
    covariance_m2 = np.zeros((d, d))
    for i in range(d):
        covariance_m2[i, i] = doubt.hidden_m**2
    _add_lasting(d, covariance_m2, heard, distance_m, direction, say, local_m2, doubt)
    _add_blocked(d, covariance_m2, direction, misfit_m, variance_m2)
    return covariance_m2


@compiled
def _links(
    anchor: np.ndarray, residual_m: np.ndarray, scatter_m2: np.ndarray, noise_m: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The anchors heard, best fitting first: median residual, its variance, say, and scatter."""
    n = len(anchor)
    heard, facts, values_m = np.empty(n, np.int64), np.empty((4, n)), np.empty(n)
    seen, n_heard = np.zeros(len(noise_m), np.bool_), 0
    for first, a in enumerate(anchor):
        if seen[a] or np.isnan(residual_m[first]):
            continue
        seen[a], count, say, total_m2 = True, 0, 0.0, 0.0
        for k in range(first, n):
            if anchor[k] == a and not np.isnan(residual_m[k]):
                variance_m2 = noise_m[a] ** 2 + scatter_m2[k]
                say += (weight(residual_m[k] / np.sqrt(variance_m2)) + 1e-3) / variance_m2
                total_m2 += scatter_m2[k]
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
        facts[1, place], facts[2, place] = 1.5 * noise_m[a] ** 2 / (count + 0.5), say
        facts[3, place] = total_m2 / count
    n = n_heard
    return heard[:n], facts[0, :n], facts[1, :n], facts[2, :n], facts[3, :n]


@compiled
def _add_lasting(
    d: int,
    covariance_m2: np.ndarray,
    heard: np.ndarray,
    distance_m: np.ndarray,
    direction: np.ndarray,
    say: np.ndarray,
    local_m2: np.ndarray,
    doubt: Doubt,
) -> None:
    inverse, gain = np.zeros((d, d)), np.empty(d)
    for k in range(len(heard)):
        for i in range(d):
            inverse[i, i] += 1e-5 * say[k]
            for j in range(d):
                inverse[i, j] += say[k] * direction[k, i] * direction[k, j]
    invert(d, inverse)
    size = N_COMMON + N_OWN * len(heard) + 1
    touched, response = np.zeros(size, np.int64), np.zeros((size, d))
    term, slope = np.empty(N_TOUCHED, np.int64), np.empty(N_TOUCHED)
    for k, a in enumerate(heard):
        gradient(d, distance_m[k], direction[k], doubt.rise_m, a, doubt.tag, 0.0, term, slope)
        for i in range(d):
            gain[i] = 0.0
            for j in range(d):
                gain[i] += inverse[i, j] * direction[k, j] * say[k]
        for t in range(N_TOUCHED):
            place = t if t < N_COMMON else size - 1 if t == N_TOUCHED - 1 else t + N_OWN * k
            touched[place] = term[t]
            for i in range(d):
                response[place, i] += gain[i] * slope[t]
        for i in range(d):
            for j in range(d):
                covariance_m2[i, j] += local_m2[k] * gain[i] * gain[j]
    for s in range(size):
        for i in range(d):
            spread = 0.0
            for t in range(size):
                spread += doubt.covariance[touched[s], touched[t]] * response[t, i]
            for j in range(d):
                covariance_m2[i, j] += spread * response[s, j]


@compiled
def _add_blocked(
    d: int,
    covariance_m2: np.ndarray,
    direction: np.ndarray,
    misfit_m: np.ndarray,
    variance_m2: np.ndarray,
) -> None:
    """Each set is a belief about the track's error. Link by link, every set branches by state."""
    bank, grown = np.zeros((_N_SETS, d + 1, d)), np.empty((_N_SETS, d + 1, d))
    odds, grown_odds = np.zeros(_N_SETS), np.empty(_N_SETS)
    reach, n_sets, clear, best = np.empty(d), 1, 0, 0.0
    for i in range(d):
        bank[0, 1 + i, i] = _FAR_M**2
    for k in range(len(misfit_m)):
        n_grown, best, was_clear, clear = 0, -np.inf, clear, -1
        for f in range(n_sets):
            spread = project(d, d, bank, f, direction[k], reach) + variance_m2[k]
            innovation = misfit_m[k]
            for i in range(d):
                innovation -= direction[k, i] * bank[f, 0, i]
            for s, (share, mean_m, sd_m) in enumerate(_LINK_STATES):
                left, shrink = innovation - mean_m, 1 / (spread + sd_m**2)
                child = odds[f] + np.log(share * np.sqrt(shrink)) - shrink * left**2 / 2
                slot = n_grown if n_grown < _N_SETS else int(np.argmin(grown_odds))
                if child < best - _HOPELESS or (slot < n_grown and child < grown_odds[slot]):
                    continue
                copy_belief(d, bank, f, grown, slot)
                update(d, grown, slot, reach, shrink * left, shrink)
                grown_odds[slot], best, n_grown = child, max(best, child), max(n_grown, slot + 1)
                clear = slot if f == was_clear and s == 0 else -1 if slot == clear else clear
        bank, grown, odds, grown_odds, n_sets = grown, bank, grown_odds, odds, n_grown
    total = 0.0
    for f in range(n_sets):
        odds[f] = np.exp(odds[f] - best)
        total += odds[f]
    for f in range(n_sets):
        if f != clear:  # with every link clear, the estimator's own covariance is right
            for i in range(d):
                for j in range(d):
                    apart_m2 = bank[f, 0, i] * bank[f, 0, j]
                    covariance_m2[i, j] += odds[f] / total * (apart_m2 + bank[f, 1 + i, j])
