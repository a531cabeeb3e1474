"""Two routes to MIBC's hyperplane (eq. 12 of the paper).

Both minimise ``w' S w / 2 + cost * sum(max(0, 1 - offsets @ w))``, where S (d, d) is the LOS
covariance and `offsets` (n, d) are the NLOS rows less the LOS mean. Both return w and the number
of iterations.
"""

import numpy as np
from sklearn.svm import LinearSVC

from uwbkit.identification.moments import whitener

TOLERANCE = 1e-9
MAX_SWEEPS = 1_000_000  # a late sweep visits only the few rows that lie on the margin


def solve_dual(offsets: np.ndarray, covariance: np.ndarray, cost: float) -> tuple[np.ndarray, int]:
    """Coordinate descent on the dual (eq. 15), which has no equality constraint.

    In whitened coordinates the problem is a linear SVM through the origin, so liblinear solves it.
    It wants two classes: a row mirrored through the origin with the other label is the same
    constraint again, and the two copies share the cost.
    """
    to_white = whitener(covariance)
    white = offsets @ to_white
    machine = LinearSVC(
        loss="hinge",
        dual=True,
        fit_intercept=False,
        C=cost / 2,
        tol=TOLERANCE,
        max_iter=MAX_SWEEPS,
        random_state=0,
    ).fit(np.vstack([white, -white]), np.repeat([1, -1], len(white)))
    return to_white @ machine.coef_[0], int(machine.n_iter_)


def solve_primal(
    offsets: np.ndarray, covariance: np.ndarray, cost: float
) -> tuple[np.ndarray, int]:
    """The primal as the paper writes it, handed to a general convex solver."""
    import cvxpy as cp  # takes a second to import, and only this check needs it

    weights = cp.Variable(offsets.shape[1])
    slack = cp.Variable(len(offsets), nonneg=True)
    problem = cp.Problem(
        cp.Minimize(cp.quad_form(weights, cp.psd_wrap(covariance)) / 2 + cost * cp.sum(slack)),
        [offsets @ weights >= 1 - slack],
    )
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    if weights.value is None:
        raise ValueError(f"cvxpy ended as {problem.status}: use solver='dual'")
    return weights.value, problem.solver_stats.num_iters


SOLVERS = {"dual": solve_dual, "cvxpy": solve_primal}
