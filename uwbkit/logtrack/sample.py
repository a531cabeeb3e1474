"""A few windows of a log, on which a rival reading of it is quickly tried."""

from dataclasses import replace

import numpy as np

from uwbkit.logtrack.fixes import find_fixes, tolerance_of, windows
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.site import Site

_N_WINDOWS = 40  # spread over the log; enough to judge a fault that is there throughout
CLEARLY_BETTER = 3.0  # a repair must cut the misfit by this factor
PLAUSIBLE_OFFSET_M = 2.0


class Sample:
    """The ranges of a few windows, end to end."""

    def __init__(self, ranges: Ranges) -> None:
        bounds = windows(ranges)
        bounds = bounds[:: -(-len(bounds) // _N_WINDOWS)]
        self.length = np.diff(bounds).ravel()
        self.bounds = np.column_stack([self.length.cumsum() - self.length, self.length.cumsum()])
        self.ranges = ranges.select(np.concatenate([np.arange(*each) for each in bounds]))
        self.whole, self.tolerance_m = ranges, tolerance_of(ranges)

    def fit(
        self, site: Site, range_m: np.ndarray, tolerance_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each window's misfit and each range's error, with other anchors or ranges."""
        trial = replace(self.ranges, site=site, range_m=np.abs(range_m))
        fixes = find_fixes(trial, self.bounds, tolerance_m)
        position_m = np.repeat(fixes.position_m, self.length, axis=0)
        return fixes.misfit_m, range_m - site.sight(position_m, trial.anchor)[0]

    def fit_with_offset(self, site: Site) -> tuple[float, float, np.ndarray]:
        """The mean misfit, the offset common to all that leaves it, and each range's error.

        A huge offset passes for a tag far away, so the search also starts from a tag in the middle.
        """
        range_m, found = self.ranges.range_m, []
        middle_m = self.ranges.typical_m - site.span_m / 2
        for offset_m in (0.0, middle_m) if middle_m > PLAUSIBLE_OFFSET_M else (0.0,):
            for width in (5, 3, 2, 1):
                misfit_m, error_m = self.fit(site, range_m - offset_m, width * self.tolerance_m)
                offset_m += float(np.median(error_m))
            found.append((float(misfit_m.mean()), offset_m, error_m))
        return found[-1] if 2 * found[-1][0] < found[0][0] else found[0]
