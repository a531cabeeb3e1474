"""Rough positions from a few rounds of ranges at a time, with no initial guess.

A window of ranges can have several solutions: a mirror image, or one that believes a wrong
anchor. Each window keeps several, and the Viterbi algorithm picks the chain that fits best and
jumps least.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from uwbkit.logtrack.ranges import Ranges

_ROUNDS_IN_A_WINDOW = 3  # enough to outvote a single wild range of each anchor
LEAST_TOLERANCE_M = 0.1  # a healthy, uncalibrated radio is this far off
_MOST_WINDOWS_A_SECOND = 4  # denser starting points add time and nothing else
_MAX_STEPS = 12
_JUMP_COST = 2.0  # a jump costs as much as a misfit of that size in this many whole windows
_PATIENCE = 20.0  # summed loss by which the stubborn solution may trail before it gives up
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
    """One position (W, D) for each window, its middle row, and the ranges' usual misfit (W,)."""

    row: np.ndarray
    position_m: np.ndarray
    misfit_m: np.ndarray


def windows(ranges: Ranges) -> np.ndarray:
    """First and past-the-last rows (W, 2) of short stretches that hear enough anchors for a fix."""
    length = ranges.round_length * (1 if ranges.is_sparse else _ROUNDS_IN_A_WINDOW)
    stride = length
    if not ranges.is_sparse:
        per_second = ranges.round_length / ranges.round_s
        stride = int(np.clip(per_second / _MOST_WINDOWS_A_SECOND, length, 10 * length))
    edges = np.concatenate([[0], ranges.after_gap, [len(ranges)]])
    return _windows(ranges.anchor, edges, length, stride, ranges.site.n_needed)


def find_fixes(
    ranges: Ranges, bounds: np.ndarray, *, chained: bool = True, tolerance_m: float | None = None
) -> Fixes:
    """Solve each of the `windows` in `bounds`. Unless `chained`, each stands alone.

    Misfits well beyond `tolerance_m` count as outliers. By default it follows the log.
    """
    site = ranges.site
    tolerance_m = tolerance_m or max(LEAST_TOLERANCE_M, ranges.change_m)
    candidate_m, cost = _solve_windows(
        (0,) * site.n_axes,
        site.position_m[ranges.anchor],
        site.rise_m[ranges.anchor],
        np.ascontiguousarray(ranges.range_m),
        np.ascontiguousarray(bounds),
        _BEARINGS[site.n_axes],
        tolerance_m,
        site.centre_m,
        np.zeros(site.n_axes) if site.side is None else site.side,
    )
    chosen = cost.argmin(axis=1)
    if chained and len(bounds) > 1:
        best_m = candidate_m[np.arange(len(bounds)), chosen]
        stride_m = float(np.median(np.linalg.norm(np.diff(best_m, axis=0), axis=1)))
        chosen = _cheapest_chain(candidate_m, cost, 2 * max(stride_m, tolerance_m))
    each = np.arange(len(bounds))
    misfit_m = tolerance_m * np.sqrt(np.expm1(cost[each, chosen]))
    return Fixes(bounds.sum(axis=1) // 2, candidate_m[each, chosen], misfit_m)


@njit(cache=True)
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


@njit(cache=True, error_model="numpy")
def _solve_windows(
    axes: tuple[int, ...],
    anchor_m: np.ndarray,
    rise_m: np.ndarray,
    range_m: np.ndarray,
    bounds: np.ndarray,
    bearings: np.ndarray,
    tolerance_m: float,
    centre_m: np.ndarray,
    side: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Local minima (W, S, D) of the mean Cauchy loss, and that loss (W, S).

    From each bearing, Gauss-Newton steps tighten the loss from wide to `tolerance_m`. Two more
    starts take the tight loss at once: the previous window's best, and a stubborn one that follows
    its own last solution, and so keeps ignoring an anchor that has gone wrong for a while.
    """
    d, n_starts = len(axes), len(bearings) + 2
    candidate_m, cost = np.empty((len(bounds), n_starts, d)), np.empty((len(bounds), n_starts))
    x, away, system = np.empty(d), np.empty(d), np.empty((d, d + 1))
    best, trailing = 0, 0.0
    for w in range(len(bounds)):
        first, end = bounds[w, 0], bounds[w, 1]
        nearest = second = first
        for k in range(first + 1, end):
            if range_m[k] < range_m[nearest]:
                nearest, second = k, nearest
            elif second == nearest or range_m[k] < range_m[second]:
                second = k
        for s in range(n_starts):
            origin = second if s % 2 else nearest  # the shortest range may be a wild one
            width_m = range_m[origin] + tolerance_m
            for i in range(d):
                if s < len(bearings):
                    x[i] = anchor_m[origin, i] + range_m[origin] * bearings[s, i]
                else:
                    stubborn = s == n_starts - 1 and w > 1 and trailing < _PATIENCE
                    x[i] = candidate_m[max(w - 1, 0), s if stubborn else best, i]
                    width_m = tolerance_m
            shrink = (tolerance_m / width_m) ** (1.5 / _MAX_STEPS)
            for _ in range(_MAX_STEPS):
                for i in range(d):
                    for j in range(d + 1):
                        system[i, j] = 0.0
                for k in range(first, end):
                    squared = rise_m[k] * rise_m[k] + 1e-18
                    for i in range(d):
                        away[i] = x[i] - anchor_m[k, i]
                        squared += away[i] * away[i]
                    distance = np.sqrt(squared)
                    error = range_m[k] - distance
                    weight = 1 / ((width_m * width_m + error * error) * squared)
                    for i in range(d):
                        system[i, d] += weight * away[i] * error * distance
                        system[i, i] += 1e-4 * weight * squared  # damps a blind direction
                        for j in range(d):
                            system[i, j] += weight * away[i] * away[j]
                for c in range(d):
                    for i in range(d):
                        if i != c:
                            factor = system[i, c] / system[c, c]
                            for j in range(d + 1):
                                system[i, j] -= factor * system[c, j]
                step_m = depth_m = 0.0
                for i in range(d):
                    step_m += (system[i, d] / system[i, i]) ** 2
                step_m = np.sqrt(step_m)
                trust = min(1.0, (range_m[second] + tolerance_m) / (step_m + 1e-18))
                for i in range(d):
                    x[i] += trust * system[i, d] / system[i, i]
                    depth_m += (x[i] - centre_m[i]) * side[i]
                for i in range(d):
                    x[i] -= 2 * min(depth_m, 0.0) * side[i]
                if width_m == tolerance_m and step_m < 0.02 * tolerance_m:
                    break
                width_m = max(tolerance_m, width_m * shrink)
            loss = 0.0
            for k in range(first, end):
                squared = rise_m[k] * rise_m[k]
                for i in range(d):
                    squared += (x[i] - anchor_m[k, i]) ** 2
                loss += np.log1p(((range_m[k] - np.sqrt(squared)) / tolerance_m) ** 2)
            cost[w, s] = loss / (end - first)
            for i in range(d):
                candidate_m[w, s, i] = x[i]
        best = int(np.argmin(cost[w]))
        behind = cost[w, -1] - cost[w, best]
        trailing = trailing + behind if behind > 0.01 else 0.0
    return candidate_m, cost


@njit(cache=True)
def _cheapest_chain(candidate_m: np.ndarray, cost: np.ndarray, stride_m: float) -> np.ndarray:
    n_windows, n_starts, d = candidate_m.shape
    total, came_from = cost.copy(), np.zeros(cost.shape, np.int64)
    for w in range(1, n_windows):
        for s in range(n_starts):
            least = np.inf
            for before in range(n_starts):
                squared = 0.0
                for i in range(d):
                    squared += (candidate_m[w, s, i] - candidate_m[w - 1, before, i]) ** 2
                price = total[w - 1, before] + _JUMP_COST * np.log1p(squared / stride_m**2)
                if price < least:
                    least, came_from[w, s] = price, before
            total[w, s] += least
    chosen = np.empty(n_windows, np.int64)
    chosen[-1] = np.argmin(total[-1])
    for w in range(n_windows - 1, 0, -1):
        chosen[w - 1] = came_from[w, chosen[w]]
    return chosen
