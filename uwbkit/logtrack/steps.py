"""Finding where an anchor's ranges jump and stay off, as when something comes in between."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.loss import OUTLIER_SD, robust_sd
from uwbkit.logtrack.ranges import Ranges

NOTABLE_M = 0.2  # smaller errors come and go with the antenna's bearing
_LEAST_RANGES = 50
_LASTING = _LEAST_RANGES // 2
_THICKEST_M = 3.0  # no obstacle delays a range by more


class Step(NamedTuple):
    """From `time_s` on, an anchor reads `size_m` longer than before."""

    size_m: float
    time_s: float
    anchor: int

    def rows(self, ranges: Ranges) -> np.ndarray:
        """Whether each range is affected."""
        return (ranges.anchor == self.anchor) & (ranges.time_s >= self.time_s)


def find_step(ranges: Ranges, residual_m: np.ndarray) -> Step | None:
    """The one lasting change of level. If several anchors shift alike, none is to blame."""
    steps = [Step(0.0, 0.0, 0)] * 2
    for a, rows in enumerate(ranges.by_anchor):
        if len(rows) > _LEAST_RANGES:
            size_m, k = _change_of_level(residual_m[rows])
            steps.append(Step(size_m, float(ranges.time_s[rows[k]]), a))
    first, second = sorted(steps, key=lambda step: -abs(step.size_m))[:2]
    return first if abs(first.size_m) > max(NOTABLE_M, 2 * abs(second.size_m)) else None


def find_blockages(ranges: Ranges) -> np.ndarray:
    """What each range (n,) seems to have gained between a sudden rise and a like fall.

    Two blocked links can mimic a move of the tag, but no move is that sudden.
    """
    excess_m = np.zeros(len(ranges))
    for rows in ranges.by_anchor:
        if len(rows) <= _LEAST_RANGES:
            continue
        edges, jump_m, _ = _edges(ranges, rows)
        spells: list[tuple[Any, Any, float]] = [
            (rise, fall, (jump_m[rise] - jump_m[fall]) / 2)
            for rise, fall in pairwise(edges)
            if 0.6 * jump_m[rise] < -jump_m[fall] < jump_m[rise] / 0.6
        ]
        # The log may begin or end behind a wall, which shows as one that always adds the same.
        sizes_m = np.array([size_m for *_, size_m in spells])
        if spells and np.all(np.abs(sizes_m + jump_m[edges[0]]) < sizes_m / 3):
            spells.append((-1, edges[0], sizes_m.mean()))
        if spells and np.all(np.abs(sizes_m - jump_m[edges[-1]]) < sizes_m / 3):
            spells.append((edges[-1], len(rows), sizes_m.mean()))
        for rise, fall, size_m in spells:
            excess_m[rows[rise + 1 : fall + 1]] = size_m
    return excess_m


def guess_step(ranges: Ranges) -> Step | None:
    """The largest jump that lasts, from the ranges alone, since a track can bend to hide it."""
    steps = []
    for a, rows in enumerate(ranges.by_anchor):
        if len(rows) <= _LEAST_RANGES:
            continue
        edges, jump_m, level_m = _edges(ranges, rows)
        for k in edges[(edges >= _LASTING) & (edges < len(rows) - _LASTING)] + 1:
            kept_m = np.median(level_m[k : k + _LASTING]) - np.median(level_m[k - _LASTING : k])
            if 0.6 < kept_m / jump_m[k - 1] < 1 / 0.6:
                steps.append(Step(float(jump_m[k - 1]), float(ranges.time_s[rows[k]]), a))
    return max(steps, key=lambda step: abs(step.size_m), default=None)


def _edges(ranges: Ranges, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where one anchor's ranges jump and stay; each change less the tag's pace; and their sum."""
    change_m = np.diff(ranges.range_m[rows])
    jump_m = change_m - ndimage.median_filter(change_m, 9)
    least_m, size_m = max(OUTLIER_SD * robust_sd(jump_m), 1.5 * NOTABLE_M), np.abs(jump_m)
    # A lone outlier jumps straight back, which a median takes out.
    level_m = ndimage.median_filter(np.r_[0, np.cumsum(jump_m)], 5, mode="nearest")
    is_edge = (size_m > least_m) & (size_m < _THICKEST_M) & (np.abs(np.diff(level_m)) > least_m / 2)
    is_edge &= np.diff(ranges.time_s[rows]) < 3 * ranges.round_s
    return np.flatnonzero(is_edge), jump_m, level_m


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
