"""The Bayesian regression behind calibration.

Each pool's error is a linear function of the calibration's terms, plus a free move of its cell,
plus a local bias. Leaving the cells free means that only a misfit which no move of the tag can
explain counts as evidence. The motion model has no say, since it always prefers a smaller track.
Two spreads are unknown, and are averaged over: the local bias's, and that of the anchors' own
offsets.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from uwbkit.logtrack.pools import Pools

USUAL_SPREAD_M = 0.04  # of the anchors' offsets about their mean, give or take a factor of e
USUAL_LOCAL_BIAS_M = 0.03  # likewise
MISPLACED_M = 0.05  # a tape measure puts an anchor no further from its place than about this
_SPREADS_M = np.geomspace(0.0005, 1.0, 18)
_LOCAL_BIASES_M = np.concatenate([[0.0005, 0.001, 0.002], np.geomspace(0.003, 3.0, 19)])
_FLAWLESS = 0.2  # prior density, against the peak's, of any spread far below the usual
_NEGLIGIBLE = 5.0  # in log evidence: the search over local biases stops this far below its peak
_TRUSTED_SD = 2.5  # a pool further out than this is given the variance that it shows
_ROBUST_ROUNDS = 3


@dataclass(frozen=True)
class Design:
    """The terms' columns (G, K) and prior standard deviations (K,).

    Those in `own` have the unknown spread instead, and those in `misplaced` the local bias: a log
    that fits to millimetres was not made with carelessly measured anchors.
    """

    columns: np.ndarray
    prior_sd: np.ndarray
    own: slice
    misplaced: slice


@dataclass(frozen=True)
class Posterior:
    """The terms' mean (K,) and covariance (K, K), the two spreads, and the log evidence."""

    mean: np.ndarray
    covariance: np.ndarray
    local_bias_m: float
    spread_m: float
    log_evidence: float


def regress(pools: Pools, design: Design) -> Posterior:
    """The posterior. A blocked anchor spoils whole pools, so they too get robust weights."""
    trust, local_bias_m = np.ones(len(pools.cell)), USUAL_LOCAL_BIAS_M
    for _ in range(_ROBUST_ROUNDS):
        posterior = _averaged(pools, design, trust, local_bias_m)
        local_bias_m = posterior.local_bias_m
        root = np.sqrt(trust / (pools.variance_m2 + local_bias_m**2))
        misfit_m = pools.error_m - design.columns @ posterior.mean
        left, leverage, _ = _beyond_moves(pools, root, misfit_m[:, None])
        misfit, spare = left[:, 0], np.maximum(1 - leverage, 0.05)
        revised = np.minimum(1, _TRUSTED_SD**2 * spare * trust / np.maximum(misfit**2, 1e-12))
        if np.abs(revised - trust).max() < 0.3:
            break
        trust = revised
    return posterior


def _averaged(pools: Pools, design: Design, trust: np.ndarray, start_m: float) -> Posterior:
    """Climb the grid of local biases from `start_m`, and average over its peak."""
    start = int(np.abs(np.log(_LOCAL_BIASES_M / start_m)).argmin())
    found: list[Posterior] = []
    for grid_m in (_LOCAL_BIASES_M[start:], _LOCAL_BIASES_M[:start][::-1]):
        for local_bias_m in grid_m:
            found.append(_given_local_bias(pools, design, trust, float(local_bias_m)))
            if found[-1].log_evidence < max(each.log_evidence for each in found) - _NEGLIGIBLE:
                break
    log_evidence = np.array([each.log_evidence for each in found])
    total = float(np.logaddexp.reduce(log_evidence))
    share = np.exp(log_evidence - total)
    means = np.array([each.mean for each in found])
    mean = share @ means
    within = sum(part * each.covariance for part, each in zip(share, found, strict=True))
    return Posterior(
        mean=mean,
        covariance=within + (means - mean).T * share @ (means - mean),
        local_bias_m=float(np.sqrt(share @ [each.local_bias_m**2 for each in found])),
        spread_m=float(np.sqrt(share @ [each.spread_m**2 for each in found])),
        log_evidence=total,
    )


def _given_local_bias(
    pools: Pools, design: Design, trust: np.ndarray, local_bias_m: float
) -> Posterior:
    """Solve once, at the widest spread.

    A narrower spread is the same as observing that the anchors' own offsets are zero, which is a
    cheap update in their eigenbasis.
    """
    root = np.sqrt(trust / (pools.variance_m2 + local_bias_m**2))
    columns = np.column_stack([design.columns, pools.error_m])
    whitened, _, cell_cost = _beyond_moves(pools, root, columns)
    gram = whitened.T @ whitened
    prior_sd, own = design.prior_sd.copy(), design.own
    prior_sd[own], prior_sd[design.misplaced] = _SPREADS_M[-1], min(local_bias_m, MISPLACED_M)
    prior = np.outer(prior_sd, prior_sd)
    precision = gram[:-1, :-1] * prior + np.eye(len(prior))
    covariance = np.linalg.inv(precision) * prior
    mean = covariance @ gram[:-1, -1]
    deviance = gram[-1, -1] - mean @ gram[:-1, -1] + np.linalg.slogdet(precision)[1]
    deviance += (
        cell_cost - 2 * np.log(root).sum() + _prior_deviance(local_bias_m / USUAL_LOCAL_BIAS_M)
    )

    variance_m2, axes = np.linalg.eigh(covariance[own, own])
    variance_m2 = np.maximum(variance_m2, 0)
    tighter = (1 / _SPREADS_M**2 - 1 / _SPREADS_M[-1] ** 2)[:, None]
    gain = tighter / (1 + tighter * variance_m2)
    along_m, coupling = axes.T @ mean[own], covariance[:, own] @ axes
    deviance += gain @ along_m**2 + np.log1p(tighter * variance_m2).sum(axis=1)
    deviance += 2 * len(along_m) * np.log(_SPREADS_M / _SPREADS_M[-1])
    deviance += _prior_deviance(_SPREADS_M / USUAL_SPREAD_M)
    log_evidence = float(np.logaddexp.reduce(-deviance / 2))
    share = np.exp(-deviance / 2 - log_evidence)
    means = mean - (gain * along_m) @ coupling.T
    mean = share @ means
    covariance += (means - mean).T * share @ (means - mean) - coupling * (share @ gain) @ coupling.T
    spread_m = float(np.sqrt(share @ _SPREADS_M**2))
    return Posterior(mean, covariance, local_bias_m, spread_m, log_evidence)


def _prior_deviance(ratio: np.ndarray | float) -> np.ndarray:
    """Of a spread that is `ratio` times the usual one."""
    return -2 * np.log(np.maximum(np.exp(-(np.log(ratio) ** 2) / 2), _FLAWLESS * (ratio < 1)))


def _beyond_moves(
    pools: Pools, root: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """What no move of the cells can explain of `columns` (G, K), once weighted by `root` (G,).

    Also returns each pool's leverage, and the log determinant that the free moves cost.
    """
    n_axes = pools.direction.shape[1]
    matrix = np.column_stack([pools.direction, columns]) * root[:, None]
    faint = 1 / (10 * pools.distance_m.max()) ** 2  # keeps a cell with one anchor solvable
    leverage, cost = _sweep(matrix, pools.cell, n_axes, faint)
    return matrix[:, n_axes:], leverage, cost


@njit(cache=True)
def _sweep(
    matrix: np.ndarray, cell: np.ndarray, n_axes: int, faint: float
) -> tuple[np.ndarray, float]:
    """Gram-Schmidt in place: within each cell, take the first `n_axes` columns out of the rest."""
    n_pools, n_columns = matrix.shape
    leverage, cost = np.zeros(n_pools), 0.0
    for axis in range(n_axes):
        dots = np.zeros((cell.max() + 1, n_columns))
        for g in range(n_pools):
            for j in range(axis, n_columns):
                dots[cell[g], j] += matrix[g, axis] * matrix[g, j]
        for g in range(n_pools):
            share = matrix[g, axis] / (dots[cell[g], axis] + faint)
            leverage[g] += share * matrix[g, axis]
            for j in range(axis + 1, n_columns):
                matrix[g, j] -= share * dots[cell[g], j]
        for c in range(len(dots)):
            cost += np.log(dots[c, axis] + faint)
    return leverage, cost
