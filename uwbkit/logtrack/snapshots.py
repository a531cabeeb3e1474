"""A log at a few instants: the common ground on which rival set-ups are weighed."""

import math
from copy import copy
from dataclasses import replace

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.calibration import USUAL_LOCAL_BIAS_M, Calibration
from uwbkit.logtrack.fitting import calibrate
from uwbkit.logtrack.fixes import LEAST_TOLERANCE_M, Fixes, find_fixes
from uwbkit.logtrack.pools import Pools, cell_size_m
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.steps import Step

_N_SNAPSHOTS = 40


class Snapshots:
    """What each anchor would have read at each instant, so that no movement blurs the fit.

    In `ranges`, the time is the snapshot's number. Those that hear too few anchors are left out.
    Until they are calibrated, they are read as if all were long by `common_m`.
    """

    def __init__(self, log: Ranges, common_m: float) -> None:
        self.common_m = common_m
        at_s = np.unique(np.quantile(log.time_s, np.linspace(0.01, 0.99, _N_SNAPSHOTS)))
        table_m = np.full((len(at_s), len(log.site.names)), np.nan)
        for a, rows in enumerate(log.by_anchor):
            if len(rows) > 1:
                time_s = log.time_s[rows]
                lapse_s = np.diff(time_s, prepend=-np.inf, append=np.inf)
                is_heard = lapse_s[np.searchsorted(time_s, at_s)] < 3 * log.round_s
                steady_m = ndimage.median_filter(log.range_m[rows], 5, mode="nearest")
                table_m[is_heard, a] = np.interp(at_s[is_heard], time_s, steady_m)
        is_enough = np.isfinite(table_m).sum(axis=1) > log.site.n_axes
        self.time_s, table_m = at_s[is_enough], table_m[is_enough]
        self.number, anchor = np.nonzero(np.isfinite(table_m))
        self.ranges = Ranges(1.0 * self.number, anchor, table_m[self.number, anchor], log.site)
        places = np.nan_to_num((table_m - table_m[:1]) / cell_size_m(log.less(common_m))).round()
        self.noise_m = math.hypot(USUAL_LOCAL_BIAS_M, 0.6 * log.jitter_m)  # what the median leaves
        self.n_places = len(np.unique(places + 0.0, axis=0))

    @property
    def misfit_m(self) -> float:
        """How far the ranges usually miss their fixes, as they stand."""
        return float(self.fixes().misfit_m.mean())

    def split(self, step: Step) -> "Snapshots":
        """The same without the step. The ranges that it spoiled go to a further anchor."""
        ranges, n_anchors, other = self.ranges, len(self.ranges.site.names), copy(self)
        bias_m = step.bias_m(self.time_s[self.number], ranges.anchor)
        other.ranges = replace(
            ranges.less(bias_m),
            anchor=np.where(bias_m, n_anchors, ranges.anchor),
            site=ranges.site.only(np.r_[:n_anchors, step.anchor]),
        )
        return other

    def fixes(self, calibration: Calibration | None = None) -> Fixes:
        """The tag's position in each snapshot."""
        return find_fixes(self._read(calibration), bounds_of(self.ranges), LEAST_TOLERANCE_M)

    def located(
        self, calibration: Calibration | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Those positions, and the size of each anchor's errors against them."""
        ranges, position_m = self._read(calibration), self.fixes(calibration).position_m
        error_m = ranges.range_m - ranges.site.sight(position_m[self.number], ranges.anchor)[0]
        return position_m, [np.abs(error_m[rows]) for rows in ranges.by_anchor]

    def calibrated(self, now: Calibration) -> Calibration:
        """Fixes and calibration in turn. Snapshots of one place share errors, and count as one."""
        none = np.zeros(len(self.number))
        for _ in range(2):
            pools = Pools(
                cell=self.number,
                anchor=self.ranges.anchor,
                tag=0 * self.number,
                place_m=self.fixes(now).position_m[self.number],
                known_m=none + np.nan,
                range_m=self.ranges.range_m,
                variance_m2=none + self.noise_m**2,
                nlos=none,
            )
            now = calibrate(pools, now, 3, 1000, n_copies=(self.number[-1] + 1) / self.n_places)
        return now

    def _read(self, calibration: Calibration | None) -> Ranges:
        return (
            calibration.applied_to(self.ranges) if calibration else self.ranges.less(self.common_m)
        )


def bounds_of(snapshots: Ranges) -> np.ndarray:
    """The first and past-the-last rows (W, 2) of each snapshot."""
    edges = np.flatnonzero(np.diff(snapshots.time_s, prepend=-1, append=np.inf))
    return np.column_stack([edges[:-1], edges[1:]])
