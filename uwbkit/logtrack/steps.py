"""Finding an anchor whose ranges jump and stay off, as when it is knocked or blocked."""

import numpy as np

from uwbkit.logtrack.calibration import Step
from uwbkit.logtrack.ranges import Ranges, robust_sd

LEAST_STEP_M = 0.2  # smaller shifts come and go with the antenna's bearing
_N_BLOCKS = 40
_LEAST_BLOCK = 3  # ranges; a block's median then ignores a lone outlier
_LEAST_SIDE = 5  # blocks on each side of a step
_STEADY = 0.8  # the share of each side's blocks that must lie nearer their own level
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
