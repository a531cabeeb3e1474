"""Finding an anchor whose ranges jump and stay off, as when it is knocked or blocked."""

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.calibration import Step
from uwbkit.logtrack.ranges import Ranges, robust_sd

LEAST_STEP_M = 0.2  # smaller shifts come and go with the antenna's bearing
_N_BLOCKS = 40
_LEAST_BLOCK = 3  # ranges; a block's median then ignores a lone outlier
_LEAST_SIDE = 5  # blocks on each side of a step
_STEADY = 0.8  # the share of each side's blocks that must lie nearer their own level
_JUMP_RANGES = 5  # averaged on each side of a jump
_NEAR_ROUNDS = 60  # a jump is sought this near the change of level, or within two blocks
_SUDDEN = 5.0  # standard deviations that make a jump
_CLEAR = 3.0  # a step must be this many times the scatter of the blocks about their two levels


def suspect_steps(ranges: Ranges, residual_m: np.ndarray) -> list[Step]:
    """The clearest change of level in each anchor's residuals, where there is one, largest first.

    A track splits one anchor's fault among its neighbours, so these are only suspects, and
    changes of half the least size count.
    """
    found = []
    for anchor, rows in enumerate(ranges.by_anchor):
        size = max(len(rows) // _N_BLOCKS, _LEAST_BLOCK)
        n_blocks = len(rows) // size
        if n_blocks < 2 * _LEAST_SIDE + 1:
            continue
        level_m = np.median(residual_m[rows[: n_blocks * size]].reshape(n_blocks, size), axis=1)
        n_before = np.arange(_LEAST_SIDE, n_blocks - _LEAST_SIDE + 1)
        excess_m = np.cumsum(level_m - level_m.mean())[n_before - 1]
        split = n_before[np.argmax(excess_m**2 / (n_before * (n_blocks - n_before)))]
        before_m, after_m = np.median(level_m[:split]), np.median(level_m[split:])
        scatter_m = robust_sd(np.r_[level_m[:split] - before_m, level_m[split:] - after_m])
        wander_m = max(
            np.quantile(np.abs(side_m - np.median(side_m)), _STEADY)
            for side_m in np.split(level_m, [split])
        )
        if abs(after_m - before_m) > max(LEAST_STEP_M / 2, _CLEAR * scatter_m, 2 * wander_m):
            # Each range votes for the nearer level. The step is where the tally turns.
            vote = np.clip((residual_m[rows] - before_m) / (after_m - before_m), 0, 1) - 0.5
            first = rows[min(int(np.cumsum(vote).argmin()) + 1, len(rows) - 1)]
            found.append(Step(anchor, float(ranges.time_s[first]), float(after_m - before_m)))
    return sorted(found, key=lambda step: -abs(step.size_m))


def sudden_step(ranges: Ranges, range_m: np.ndarray, near_s: float) -> Step | None:
    """The largest jump in any anchor's own ranges near a time, if it is too sudden for a move."""
    # The change of mean across a point, less the changes before and after it: blind to a curve.
    stencil = np.repeat([1, -3, 3, -1], _JUMP_RANGES) / (2 * _JUMP_RANGES)
    middle = np.searchsorted(ranges.time_s, near_s)
    reach = min(_NEAR_ROUNDS * ranges.round_length, 2 * len(ranges) / _N_BLOCKS)
    found = []
    for anchor, rows in enumerate(ranges.by_anchor):
        if len(rows) < 2 * len(stencil):
            continue
        steady_m = ndimage.median_filter(range_m[rows], 5, mode="nearest")
        jump_m = np.correlate(steady_m, stencil)
        after = rows[len(stencil) // 2 :][: len(jump_m)]
        near = np.abs(after - middle) < reach
        k = int(np.argmax(np.abs(jump_m) * near))
        if near[k] and abs(jump_m[k]) > max(LEAST_STEP_M, _SUDDEN * robust_sd(jump_m)):
            found.append(Step(anchor, float(ranges.time_s[after[k]]), float(jump_m[k])))
    return max(found, key=lambda step: abs(step.size_m), default=None)
