"""Two routes to MIBC's hyperplane (eq. 12 of the paper).

Both minimise ``w' S w / 2 + cost * sum(max(0, 1 - offsets @ w))``, where S (d, d) is the LOS
covariance and `offsets` (n, d) are the NLOS rows less the LOS mean. Both return w and the number
of iterations.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from uwbkit.identification.moments import whitener

TOLERANCE = 1e-9
MAX_SWEEPS = 20_000  # by now the general solver would have finished


def solve_dual(offsets: np.ndarray, covariance: np.ndarray, cost: float) -> tuple[np.ndarray, int]:
    """Coordinate descent on the dual (eq. 15), which has no equality constraint.

    In whitened coordinates the problem is a linear SVM through the origin, so liblinear solves it.
    It wants two classes: a row mirrored through the origin with the other label is the same
    constraint again, and the two copies share the cost. Where many nearly equal rows lie on the
    margin, as under a narrow kernel, descent crawls, and the primal solver is tried too.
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
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        machine.fit(np.vstack([white, -white]), np.repeat([1, -1], len(white)))
    weights = machine.coef_[0]
    if machine.n_iter_ >= MAX_SWEEPS:
        # Such a problem can stall either solver, so the objective decides between them.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            rival, _ = solve_primal(white, np.eye(len(weights)), cost)
        weights = min(
            weights, rival, key=lambda w: w @ w / 2 + cost * np.maximum(0, 1 - white @ w).sum()
        )
    return to_white @ weights, int(machine.n_iter_)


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
