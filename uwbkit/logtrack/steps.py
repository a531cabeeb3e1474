"""Finding where an anchor's ranges jump and stay off, as when something comes in between."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.loss import OUTLIER_SD, robust_sd
from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges

NOTABLE_M = 0.2  # smaller errors come and go with the antenna's bearing
_EDGE_M = 0.3  # the least that a blockage adds, if it is to be found
_LEAST_RANGES = 50
_THICKEST_M = 3.0  # no obstacle delays a range by more
_NEAR_SIDE, _FAR_SIDE = 4, 10  # ranges on each side of a jump, which give its size


class Step(NamedTuple):
    """From `time_s` on, an anchor reads `size_m` longer than before.

    It was right before, unless the step `is_cure`.
    """

    size_m: float
    time_s: float
    anchor: int
    is_cure: bool = False

    def bias_m(self, time_s: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """What the step adds to each of these ranges."""
        is_later = time_s >= self.time_s
        return self.size_m * (anchor == self.anchor) * (is_later - float(self.is_cure))

    def is_like(self, other: "Step") -> bool:
        """Whether the two are one and the same, as far as steps can be found."""
        apart = abs(self.size_m - other.size_m) / NOTABLE_M + abs(self.time_s - other.time_s)
        return (self.anchor, self.is_cure) == (other.anchor, other.is_cure) and apart < 1


class Jump(NamedTuple):
    """A sudden change of one anchor, which need not last, and its size in standard deviations."""

    clarity: float
    step: Step


def find_jumps(ranges: Ranges) -> list[Jump]:
    """Each anchor's jumps in turn, from the ranges alone, since a track can bend to hide one."""
    return [jump for a in range(len(ranges.site.names)) for jump in _jumps_of(ranges, a)]


def find_step(ranges: Ranges, residual_m: np.ndarray) -> Step | None:
    """The one lasting change of level. If several anchors shift alike, none is to blame."""
    steps = [Step(0.0, 0.0, 0)] * 2
    for a, rows in enumerate(ranges.by_anchor):
        if len(rows) > _LEAST_RANGES:
            size_m, k = _change_of_level(residual_m[rows])
            steps.append(Step(size_m, float(ranges.time_s[rows[k]]), a))
    first, second = sorted(steps, key=lambda step: -abs(step.size_m))[:2]
    return first if abs(first.size_m) > max(NOTABLE_M, 2 * abs(second.size_m)) else None


def find_blockages(ranges: Ranges) -> tuple[np.ndarray, np.ndarray]:
    """What each range (n,) seems to have gained between a sudden rise and a like fall.

    Two blocked links can mimic a move of the tag, but no move is that sudden. The second answer
    also lets the log begin or end behind a wall, which shows as one that always adds the same.
    """
    closed_m, open_m = np.zeros((2, len(ranges)))
    for a, rows in enumerate(ranges.by_anchor):
        edges, time_s = _edges(ranges, a), ranges.time_s[rows]
        sizes_m = []
        for rise, fall in pairwise(edges):
            if _undoes(rise, fall):
                sizes_m.append((rise.size_m - fall.size_m) / 2)
                first, end = np.searchsorted(time_s, [rise.time_s, fall.time_s])
                closed_m[rows[first:end]] = sizes_m[-1]
        if sizes_m and np.allclose(-edges[0].size_m, sizes_m, rtol=1 / 3, atol=NOTABLE_M / 2):
            open_m[rows[time_s < edges[0].time_s]] = np.mean(sizes_m)
        if sizes_m and np.allclose(edges[-1].size_m, sizes_m, rtol=1 / 3, atol=NOTABLE_M / 2):
            open_m[rows[time_s >= edges[-1].time_s]] = np.mean(sizes_m)
    return closed_m, closed_m + open_m


def largest_edge(ranges: Ranges) -> Step | None:
    """The largest clear jump that no other undoes, and that leaves ranges on both sides."""
    lone, (first_s, last_s) = [], np.quantile(ranges.time_s, [0.05, 0.95])
    for a in range(len(ranges.site.names)):
        edges = _edges(ranges, a)
        paired = {edge for pair in pairwise(edges) if _undoes(*pair) for edge in pair}
        lone += [edge for edge in edges if edge not in paired and first_s < edge.time_s < last_s]
    return max(lone, key=lambda edge: abs(edge.size_m), default=None)


def _edges(ranges: Ranges, a: int) -> list[Step]:
    """An anchor's clear jumps, and the faint ones that begin or end a spell with a clear one."""
    jumps = list(_jumps_of(ranges, a))
    clear = {step for clarity, step in jumps if clarity > OUTLIER_SD and abs(step.size_m) > _EDGE_M}
    for (_, rise), (_, fall) in pairwise(jumps):
        if _undoes(rise, fall) and clear & {rise, fall}:
            clear |= {rise, fall}
    return [step for _, step in jumps if step in clear]


def _undoes(rise: Step, fall: Step) -> bool:
    return 0.6 * rise.size_m < -fall.size_m < rise.size_m / 0.6


def _jumps_of(ranges: Ranges, a: int) -> Iterator[Jump]:
    time_s, range_m = ranges.time_s[ranges.by_anchor[a]], ranges.range_m[ranges.by_anchor[a]]
    if len(time_s) <= _LEAST_RANGES:
        return
    views_m, side = [range_m], _NEAR_SIDE
    if ranges.is_afar and len(time_s) < len(ranges):  # a swerve cancels between two anchors
        others = [rows for b, rows in enumerate(ranges.by_anchor) if b != a and len(rows)]
        others = sorted(others, key=len)[-3:]
        views_m = [range_m - np.interp(time_s, ranges.time_s[k], ranges.range_m[k]) for k in others]
        side = _FAR_SIDE
    lapse_s = np.maximum(np.diff(time_s), ranges.round_s / 10)
    jump_m = np.median([_jumps_m(view_m, lapse_s, side) for view_m in views_m], axis=0)
    size_m, sd_m = np.abs(jump_m), max(robust_sd(jump_m), NOISE_FLOOR_M)
    is_jump = size_m == ndimage.maximum_filter1d(size_m, 2 * side + 1)
    is_jump &= (size_m > max(NOTABLE_M, 3 * sd_m)) & (size_m < _THICKEST_M)
    for k in np.flatnonzero(is_jump & np.r_[False, lapse_s < (side - 0.5) * ranges.round_s]):
        yield Jump(size_m[k] / sd_m, Step(float(jump_m[k]), float(time_s[k]), a))


def _jumps_m(range_m: np.ndarray, lapse_s: np.ndarray, side: int) -> np.ndarray:
    """The step just before each range that, on top of a slope, best fits the ranges about it."""
    change_m, lag = np.diff(range_m), np.arange(-side, side)
    pace_m_s = ndimage.uniform_filter1d(ndimage.median_filter(change_m / lapse_s, 9), 2 * side + 1)
    level_m = np.r_[0, np.cumsum(change_m - pace_m_s * lapse_s)]
    # A lone outlier jumps straight back, which a median takes out.
    steady_m = ndimage.median_filter(level_m, side + 1, mode="mirror")
    level_m = np.where(np.abs(level_m - steady_m) > NOTABLE_M, steady_m, level_m)
    kernel = np.linalg.pinv(np.column_stack([lag >= 0, np.vander(lag, 2)]))[0]
    return ndimage.correlate1d(level_m, kernel, mode="nearest")


def _change_of_level(residual_m: np.ndarray) -> tuple[float, int]:
    """Its size and place, by cumulative sums. The size is zero if the levels are unsteady."""
    n, tame_m = len(residual_m), residual_m.clip(*np.quantile(residual_m, [0.1, 0.9]))
    k = int(np.clip(np.abs(np.cumsum(tame_m - tame_m.mean())).argmax() + 1, n // 10, n * 9 // 10))
    sides_m = np.split(residual_m, [k])
    size_m = float(np.median(sides_m[1]) - np.median(sides_m[0]))
    wander_m = max(np.quantile(np.abs(side - np.median(side)), 0.75) for side in sides_m)
    if abs(size_m) <= 3 * wander_m:
        return 0.0, k
    # Each range votes for the nearer level. The step is where the tally turns.
    vote = np.clip((residual_m - np.median(sides_m[0])) / size_m, 0, 1) - 0.5
    return size_m, min(int(np.cumsum(vote).argmin()) + 1, n - 1)
