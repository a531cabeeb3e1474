"""Rough positions from short windows of ranges, with no initial guess. They start the smoother.

A window's robust loss can have several minima, such as a mirror image, or a position that trusts a
wrong anchor. So each window is solved from several starts, and keeps all the solutions. The Viterbi
algorithm then picks one for each window, to minimise

    sum over windows of (mean loss + _JUMP_COST * loss of the jump from the previous window)

The chain may also skip windows at a fixed cost, as when all ranges are wild for a while.

Here the loss has a width in metres, the tolerance: a residual of that size gets half weight.
"""

from dataclasses import dataclass

import numpy as np

from uwbkit.compiling import compiled
from uwbkit.geometry import depth_behind
from uwbkit.kalman import invert
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.model.loss import CAUCHY_WIDTH, cauchy_weight, loss
from uwbkit.logtrack.model.measurement import predict_measurement

_ROUNDS_IN_A_WINDOW = 3  # enough to outvote a single wild range of each anchor
LEAST_TOLERANCE_M = 0.1  # a healthy, uncalibrated radio is this far off
_MOST_WINDOWS_A_SECOND = 4  # denser starting points add time and nothing else
# The tolerance grows with the tag's speed up to this one, unless the tag is always faster.
_FASTEST_M_S = 10.0
_MAX_STEPS = 12
_JUMP_COST = 2.0  # a jump costs as much as a misfit of that size in this many whole windows
_SKIP_COST = 8.0  # a window is passed over if its mean loss is this far above the usual
_MOST_FAR = 0.9  # of the windows
# The persistent start of `_solve_windows` is reset once it trails the best by this summed loss.
_PATIENCE = 60.0
# Starting points lie in these directions from the nearest anchor. None is level or along an axis.
_BEARINGS = {
    2: np.array([[0.94, 0.34], [-0.34, 0.94], [-0.94, -0.34], [0.34, -0.94]]),
    3: np.array(
        [
            [0.8, 0.3, 0.52],
            [-0.3, 0.8, -0.52],
            [-0.8, -0.3, 0.52],
            [0.3, -0.8, -0.52],
            [0.3, -0.8, 0.52],
            [-0.8, -0.3, -0.52],
        ]
    ),
}


@dataclass(frozen=True)
class Fixes:
    """One position (W, D) for each window, and the size of its residuals (W,): see `misfit_of`."""

    position_m: np.ndarray
    misfit_m: np.ndarray


@dataclass(frozen=True)
class Chain:
    """The chosen fixes' times (W,) and positions (W, D). `is_wild` (n,) marks skipped stretches."""

    time_s: np.ndarray
    position_m: np.ndarray
    is_wild: np.ndarray


def windows(ranges: Ranges) -> np.ndarray:
    """First and past-the-last rows (W, 2) of short stretches that hear enough anchors for a fix."""
    length = ranges.round_length * (1 if ranges.is_sparse else _ROUNDS_IN_A_WINDOW)
    stride = length
    if not ranges.is_sparse:
        per_second = ranges.round_length / ranges.round_s
        stride = int(np.clip(per_second / _MOST_WINDOWS_A_SECOND, length, 10 * length))
    edges = np.concatenate([[0], ranges.after_gap, [len(ranges)]])
    return _windows(ranges.anchor, edges, length, stride, ranges.site.n_needed)


def find_fixes(ranges: Ranges, bounds: np.ndarray, tolerance_m: float) -> Fixes:
    """The best fix of each window in `bounds`. Misfits beyond the tolerance count less."""
    candidate_m, cost = candidate_fixes(ranges, bounds, tolerance_m)
    best = np.arange(len(bounds)), cost.argmin(axis=1)
    return Fixes(candidate_m[best], misfit_of(cost[best], tolerance_m))


def rough_track(ranges: Ranges) -> Chain:
    """The chain of fixes with the least total cost."""
    bounds, usual_m = windows(ranges), tolerance_of(ranges)
    # A short sprint in a slow log is no fault, so the tolerance follows the local speed.
    near = bounds[:, :1] + np.arange(-2 * ranges.round_length, 5 * ranges.round_length)
    pace_m = np.median(ranges.changes_m.take(near, mode="clip"), axis=1)
    tolerance_m = pace_m.clip(usual_m, max(usual_m, _FASTEST_M_S * ranges.round_s))
    candidate_m, cost = candidate_fixes(ranges, bounds, tolerance_m)
    skip_cost = np.median(cost.min(axis=1)) + _SKIP_COST
    # A fix that only the limit has stopped is no fix. If nearly all are such, they must serve.
    is_far = ranges.site.is_at_limit(candidate_m)
    if is_far[np.arange(len(bounds)), cost.argmin(axis=1)].mean() < _MOST_FAR:
        cost[is_far] += skip_cost
    best_m = candidate_m[np.arange(len(bounds)), cost.argmin(axis=1)]
    moved_m = np.linalg.norm(np.diff(best_m, axis=0, append=best_m[-1:]), axis=1)
    # The jump between two windows that counts as ordinary.
    stride_m = 2 * max(float(np.median(moved_m)), usual_m) * (2 * tolerance_m / usual_m - 1)
    chosen = _cheapest_chain(candidate_m, cost, stride_m, skip_cost)
    is_kept, middle = chosen < cost.shape[1], bounds.sum(axis=1) // 2
    kept = np.flatnonzero(is_kept)
    is_wild = np.interp(np.arange(len(ranges)), middle, ~is_kept) > 0
    return Chain(ranges.time_s[middle[kept]], candidate_m[kept, chosen[kept]], is_wild)


def tolerance_of(ranges: Ranges) -> float:
    """A fix's normal residual: the radio's own error, or the movement in one round."""
    return max(LEAST_TOLERANCE_M, ranges.change_m)


def misfit_of(mean_loss: np.ndarray, tolerance_m: float) -> np.ndarray:
    """The inverse of the loss: the residual, in metres, whose loss is `mean_loss`."""
    return tolerance_m * np.sqrt(np.expm1(2 * mean_loss / CAUCHY_WIDTH**2))


def candidate_fixes(
    ranges: Ranges, bounds: np.ndarray, tolerance_m: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Several solutions (W, S, D) of each window, which may coincide, and their mean loss."""
    site, tolerance_m = ranges.site, np.full(len(bounds), tolerance_m)
    anchor, range_m, bounds = map(np.ascontiguousarray, (ranges.anchor, ranges.range_m, bounds))
    axes, bearings = (0,) * site.n_axes, _BEARINGS[site.n_axes]
    # A difference does not say how far its anchors are.
    away_m = np.full(len(ranges), ranges.typical_m) if site.is_tdoa else range_m
    return _solve_windows(
        axes, site.anchor_m, anchor, range_m, away_m, bounds, bearings, tolerance_m, site.limits
    )


@compiled
def _windows(
    anchor: np.ndarray, edges: np.ndarray, length: int, stride: int, n_needed: int
) -> np.ndarray:
    """A window that hears too few anchors grows, up to a gap or to four times its length."""
    bounds = np.empty((len(anchor) // stride + len(edges), 2), np.int64)
    last_seen = np.full(anchor.max() + 1, -1)
    count = 0
    for piece in range(len(edges) - 1):
        for start in range(edges[piece], edges[piece + 1], stride):
            first = max(edges[piece], min(start, edges[piece + 1] - length))
            end, heard = first, 0
            while end < min(edges[piece + 1], first + 4 * length):
                if heard >= n_needed and end >= first + length:
                    break
                heard += last_seen[anchor[end]] != start
                last_seen[anchor[end]] = start
                end += 1
            if heard >= n_needed:
                bounds[count, 0], bounds[count, 1] = first, end
                count += 1
    return bounds[:count]


@compiled
def _solve_windows(
    axes: tuple[int, ...],
    anchor_m: np.ndarray,
    anchor: np.ndarray,
    range_m: np.ndarray,
    away_m: np.ndarray,
    bounds: np.ndarray,
    bearings: np.ndarray,
    tolerances_m: np.ndarray,
    limits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Local minima (W, S, D) of each window's mean loss, from S starts, and that loss (W, S).

    Most starts lie at the `bearings` from one of the two nearest anchors, at its distance `away_m`.
    From these, Gauss-Newton narrows the loss step by step down to the tolerance (graduated
    non-convexity). Two more starts use the narrow loss at once. One is the previous window's best
    solution. The other is persistent: it continues from its own last solution, and so keeps
    ignoring an anchor that has gone wrong for a while.
    """
    d, n_starts = len(axes), len(bearings) + 2
    candidate_m, cost = np.empty((len(bounds), n_starts, d)), np.zeros((len(bounds), n_starts))
    x, direction, rhs, normal = np.empty(d), np.empty(d), np.empty(d), np.empty((d, d))
    best, trailing = 0, 0.0
    for w in range(len(bounds)):
        first, end, tolerance_m = bounds[w, 0], bounds[w, 1], tolerances_m[w]
        nearest = second = first
        for k in range(first + 1, end):
            if away_m[k] < away_m[nearest]:
                nearest, second = k, nearest
            elif second == nearest or away_m[k] < away_m[second]:
                second = k
        for s in range(n_starts):
            origin = second if s % 2 else nearest  # the shortest range may be a wild one
            width_m = away_m[origin] + tolerance_m
            for i in range(d):
                if s < len(bearings):
                    x[i] = anchor_m[anchor[origin], i] + away_m[origin] * bearings[s, i]
                else:
                    persists = s == n_starts - 1 and w > 1 and trailing < _PATIENCE
                    x[i] = candidate_m[max(w - 1, 0), s if persists else best, i]
                    width_m = tolerance_m
            shrink = (tolerance_m / width_m) ** (1.5 / _MAX_STEPS)
            for _ in range(_MAX_STEPS):
                rhs[:], normal[:] = 0.0, 0.0
                for k in range(first, end):
                    error_m = range_m[k] - predict_measurement(d, x, anchor_m, anchor[k], direction)
                    weight = cauchy_weight(error_m * (CAUCHY_WIDTH / width_m))
                    for i in range(d):
                        rhs[i] += weight * direction[i] * error_m
                        normal[i, i] += 1e-4 * weight  # damps a blind direction
                        for j in range(d):
                            normal[i, j] += weight * direction[i] * direction[j]
                invert(d, normal)
                step_m2 = 1e-18
                for i in range(d):
                    direction[i] = 0.0
                    for j in range(d):
                        direction[i] += normal[i, j] * rhs[j]
                    step_m2 += direction[i] ** 2
                step_share = min(1, (away_m[second] + tolerance_m) / np.sqrt(step_m2))
                for i in range(d):
                    x[i] += step_share * direction[i]
                depth_m = depth_behind(d, x, limits)
                for i in range(d):
                    x[i] = min(max(x[i] + 2 * depth_m * limits[1, i], limits[2, i]), limits[3, i])
                if width_m == tolerance_m and step_m2 < (0.02 * tolerance_m) ** 2:
                    break
                width_m = max(tolerance_m, width_m * shrink)
            for k in range(first, end):
                error_m = range_m[k] - predict_measurement(d, x, anchor_m, anchor[k], direction)
                cost[w, s] += loss(error_m * (CAUCHY_WIDTH / tolerance_m)) / (end - first)
            for i in range(d):
                candidate_m[w, s, i] = x[i]
        best = int(np.argmin(cost[w]))
        behind = cost[w, -1] - cost[w, best]
        trailing = trailing + behind if behind > 0.03 else 0.0
    return candidate_m, cost


@compiled
def _cheapest_chain(
    candidate_m: np.ndarray, cost: np.ndarray, stride_m: np.ndarray, skip_cost: float
) -> np.ndarray:
    """Viterbi's choice of a candidate for each window. The index S means that it is skipped.

    After skipped windows, the jump is measured from the last chosen fix, and may be longer in
    proportion.
    """
    n_windows, skip, d = candidate_m.shape
    total, came_from = np.empty((n_windows, skip + 1)), np.zeros((n_windows, skip + 1), np.int64)
    waiting_m, n_waited = np.zeros(d), np.inf
    for w in range(n_windows):
        for s in range(skip + 1):
            least = np.inf if w else 0.0
            for before in range(skip + 1 if w else 0):
                price = total[w - 1, before]
                if s < skip and price < least:
                    from_m = waiting_m if before == skip else candidate_m[w - 1, before]
                    squared_m2 = 0.0
                    for i in range(d):
                        squared_m2 += (candidate_m[w, s, i] - from_m[i]) ** 2
                    n_steps = 1 + n_waited if before == skip else 1
                    strides = np.sqrt(squared_m2) / stride_m[w] / n_steps
                    price += _JUMP_COST * loss(CAUCHY_WIDTH * strides)
                if price < least:
                    least, came_from[w, s] = price, before
            total[w, s] = least + (cost[w, s] if s < skip else skip_cost)
        n_waited += 1
        if w and came_from[w, skip] < skip:
            waiting_m, n_waited = candidate_m[w - 1, came_from[w, skip]], 1.0
    chosen = np.empty(n_windows, np.int64)
    chosen[-1] = np.argmin(total[-1])
    for w in range(n_windows - 1, 0, -1):
        chosen[w - 1] = came_from[w, chosen[w]]
    return chosen
