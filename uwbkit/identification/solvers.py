"""Two routes to MIBC's hyperplane (eq. 12 of the paper).

Both minimise ``w' S w / 2 + cost * sum(max(0, 1 - offsets @ w))``, where S (d, d) is the LOS
covariance and `offsets` (n, d) are the NLOS rows less the LOS mean. Both return w and the number
of iterations.
"""

import warnings

import numpy as np

from uwbkit.compiling import compiled
from uwbkit.identification.moments import whitener

TOLERANCE = 1e-9
MAX_SWEEPS = 20_000  # by now the general solver would have finished
_SWEEPS_BETWEEN_FULL = 10


def solve_dual(offsets: np.ndarray, covariance: np.ndarray, cost: float) -> tuple[np.ndarray, int]:
    """Coordinate descent on the dual (eq. 15), which has no equality constraint.

    In whitened coordinates, S is the identity matrix. Where many nearly equal rows lie on the
    margin, as under a narrow kernel, descent crawls, and the primal solver is tried too.
    """
    to_white = whitener(covariance, along_axes=False)
    white, weights = offsets @ to_white, np.zeros(len(covariance))
    n_sweeps = _descend(white, float(cost), MAX_SWEEPS, weights)
    if n_sweeps >= MAX_SWEEPS:
        # Such a problem can stall either solver, so the objective decides between them.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            rival, _ = solve_primal(white, np.eye(len(weights)), cost)
        weights = min(
            weights, rival, key=lambda w: w @ w / 2 + cost * np.maximum(0, 1 - white @ w).sum()
        )
    return to_white @ weights, n_sweeps


@compiled
def _descend(rows: np.ndarray, cost: float, max_sweeps: int, weights: np.ndarray) -> int:
    """Set each multiplier in turn to its best value in [0, cost], and return the number of sweeps.

    `weights` starts at zero, and is kept equal to the rows' sum, weighted by their multipliers. The
    descent ends when the Karush-Kuhn-Tucker conditions (eq. 16) hold within `TOLERANCE`.
    """
    n_rows, multipliers, order = len(rows), np.zeros(len(rows)), np.arange(len(rows))
    n_active, draw = n_rows, 1
    for sweep in range(max_sweeps):
        was_full, worst, place = n_active == n_rows, 0.0, 0
        while place < n_active:
            # A fixed order can take a hundred times as long, so Lehmer's generator shuffles it.
            draw = draw * 48271 % 2147483647
            pick = place + draw % (n_active - place)
            i, order[pick] = order[pick], order[place]
            shortfall, length = 1.0, 0.0
            for j in range(len(weights)):
                shortfall -= rows[i, j] * weights[j]
                length += rows[i, j] ** 2
            if multipliers[i] == (cost if shortfall > 0 else 0.0):  # at its limit, and rightly so
                n_active -= 1  # it rests until the next full sweep
                order[place], order[n_active] = order[n_active], i
                continue
            order[place], place, worst = i, place + 1, max(worst, abs(shortfall))
            best = min(max(multipliers[i] + shortfall / length, 0.0), cost)
            for j in range(len(weights)):
                weights[j] += (best - multipliers[i]) * rows[i, j]
            multipliers[i] = best
        if worst < TOLERANCE and was_full:
            return sweep + 1
        if worst < TOLERANCE or sweep % _SWEEPS_BETWEEN_FULL == 0:
            n_active = n_rows
    return max_sweeps


def solve_primal(
    offsets: np.ndarray, covariance: np.ndarray, cost: float
) -> tuple[np.ndarray, int]:
    """The primal as the paper writes it, handed to a general convex solver."""
    import cvxpy as cp  # takes a second to import, and is seldom needed

    weights = cp.Variable(offsets.shape[1])
    slack = cp.Variable(len(offsets), nonneg=True)
    problem = cp.Problem(
        cp.Minimize(cp.quad_form(weights, cp.psd_wrap(covariance)) / 2 + cost * cp.sum(slack)),
        [offsets @ weights >= 1 - slack],
    )
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    if weights.value is None:
        raise ValueError(f"cvxpy ended as {problem.status}: lower the penalty")
    return weights.value, problem.solver_stats.num_iters


SOLVERS = {"dual": solve_dual, "cvxpy": solve_primal}
