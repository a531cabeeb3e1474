"""Finding biases that come and go in one anchor's ranges, as when an obstacle blocks its link.

A robust loss rejects lone outliers, but a bias that lasts can bend the whole track. The functions
here only propose such biases. `offline` subtracts one if the log then fits better.

- A jump is a sudden change in one anchor's ranges. An edge is a jump that is clearly real.
- A blockage is the interval between a rising edge and a falling one of about the same size.
- A step is a change of level that lasts to the end of the log.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.inputs.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.model.loss import OUTLIER_SD, robust_sd

# Smaller biases come and go with the antenna's bearing, and are not reported as faults.
NOTABLE_M = 0.2
_EDGE_M = 0.3  # the least that a blockage adds, if it is to be found
_LEAST_RANGES = 50
_THICKEST_M = 3.0  # no obstacle delays a range by more
_NEAR_SIDE, _FAR_SIDE = 4, 10  # ranges on each side of a jump, which give its size


class Step(NamedTuple):
    """From `time_s` on, an anchor reads `size_m` longer than before.

    The ranges are wrong after that time, unless the step `ends_fault`: then they were wrong before.
    """

    size_m: float
    time_s: float
    anchor: int
    ends_fault: bool = False

    def bias_m(self, time_s: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """What the step adds to each of these ranges."""
        is_later = time_s >= self.time_s
        return self.size_m * (anchor == self.anchor) * (is_later - float(self.ends_fault))

    def is_like(self, other: "Step") -> bool:
        """Whether two steps are the same, within the accuracy with which steps are found."""
        apart = abs(self.size_m - other.size_m) / NOTABLE_M + abs(self.time_s - other.time_s)
        return (self.anchor, self.ends_fault) == (other.anchor, other.ends_fault) and apart < 1


class Jump(NamedTuple):
    """A sudden change of one anchor, which need not last, and its size in standard deviations."""

    z_score: float
    step: Step


def find_jumps(ranges: Ranges) -> list[Jump]:
    """Each anchor's jumps in turn, from the ranges alone, since a track can bend to hide one."""
    return [jump for a in range(len(ranges.site.names)) for jump in _jumps_of(ranges, a)]


def find_step(ranges: Ranges, residual_m: np.ndarray) -> Step | None:
    """The one anchor whose residuals change level, if its change is over twice any other's."""
    steps = [Step(0.0, 0.0, 0)] * 2
    for a, rows in enumerate(ranges.by_anchor):
        if len(rows) > _LEAST_RANGES:
            size_m, k = _change_of_level(residual_m[rows])
            steps.append(Step(size_m, float(ranges.time_s[rows[k]]), a))
    first, second = sorted(steps, key=lambda step: -abs(step.size_m))[:2]
    return first if abs(first.size_m) > max(NOTABLE_M, 2 * abs(second.size_m)) else None


def find_blockages(ranges: Ranges) -> tuple[np.ndarray, np.ndarray]:
    """Two proposals for the bias (n,) that blockages have added to each range.

    Two blocked links can mimic a move of the tag, but no move is so sudden. The first proposal has
    only the intervals with both edges in the log. The second also lets the log begin or end in a
    blockage, if the lone edge is as large as that anchor's other blockages.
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
    """The largest edge that belongs to no blockage, and lies in the middle 90% of the log."""
    lone, (first_s, last_s) = [], np.quantile(ranges.time_s, [0.05, 0.95])
    for a in range(len(ranges.site.names)):
        edges = _edges(ranges, a)
        paired = {edge for pair in pairwise(edges) if _undoes(*pair) for edge in pair}
        lone += [edge for edge in edges if edge not in paired and first_s < edge.time_s < last_s]
    return max(lone, key=lambda edge: abs(edge.size_m), default=None)


def _edges(ranges: Ranges, a: int) -> list[Step]:
    """An anchor's clear jumps, and any faint one that forms a blockage with a clear one."""
    jumps = list(_jumps_of(ranges, a))
    clear = {step for z_score, step in jumps if z_score > OUTLIER_SD and abs(step.size_m) > _EDGE_M}
    for (_, rise), (_, fall) in pairwise(jumps):
        if _undoes(rise, fall) and clear & {rise, fall}:
            clear |= {rise, fall}
    return [step for _, step in jumps if step in clear]


def _undoes(rise: Step, fall: Step) -> bool:
    """Whether a fall is about as large as the rise before it."""
    return 0.6 * rise.size_m < -fall.size_m < rise.size_m / 0.6


def _jumps_of(ranges: Ranges, a: int) -> Iterator[Jump]:
    """One anchor's jumps: the local maxima of `_jumps_m` that are over three sd and plausible."""
    time_s, range_m = ranges.time_s[ranges.by_anchor[a]], ranges.range_m[ranges.by_anchor[a]]
    if len(time_s) <= _LEAST_RANGES:
        return
    views_m, side = [range_m], _NEAR_SIDE
    # From afar, the tag's own movement nearly cancels in the difference between two anchors.
    if ranges.is_afar and len(time_s) < len(ranges):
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
    """The size of a jump just before each range, by a least-squares fit of a line plus a step.

    The fit uses `side` ranges on each side, after the tag's smoothed range rate is taken out.
    """
    change_m, lag = np.diff(range_m), np.arange(-side, side)
    pace_m_s = ndimage.uniform_filter1d(ndimage.median_filter(change_m / lapse_s, 9), 2 * side + 1)
    level_m = np.r_[0, np.cumsum(change_m - pace_m_s * lapse_s)]
    # A lone outlier jumps straight back, which a median takes out.
    steady_m = ndimage.median_filter(level_m, side + 1, mode="mirror")
    level_m = np.where(np.abs(level_m - steady_m) > NOTABLE_M, steady_m, level_m)
    kernel = np.linalg.pinv(np.column_stack([lag >= 0, np.vander(lag, 2)]))[0]
    return ndimage.correlate1d(level_m, kernel, mode="nearest")


def _change_of_level(residual_m: np.ndarray) -> tuple[float, int]:
    """The size and row of a change in the median, by CUSUM. The size is zero if it is not clear."""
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
