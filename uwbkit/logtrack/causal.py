"""Running a causal filter over a whole log."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.logtrack.calibration import TERMS, Calibration
from uwbkit.logtrack.online import OnlineTracker
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.smoother import OUTLIER_SD
from uwbkit.logtrack.solution import Solution, last_of_each_time
from uwbkit.tracking import track_particles

_PARTICLE_SEED = 0  # the same log always gives the same track


def filter_log(ranges: Ranges, idle_s: np.ndarray, tracker: OnlineTracker, method: str) -> Solution:
    """Feed every range to the tracker. The track begins at its first fix."""
    own = pd.Index(tracker.site.names).get_indexer(ranges.site.names)
    place = np.searchsorted(ranges.time_s, idle_s)
    time_s = np.insert(ranges.time_s, place, idle_s)
    range_m = np.insert(ranges.range_m, place, np.nan)
    anchor = pd.Categorical.from_codes(np.insert(ranges.anchor, place, 0), ranges.site.names)
    fixes = tracker.update_many(time_s, anchor, range_m)
    rows = last_of_each_time(time_s)
    rows = rows[~np.isnan(fixes.position_m[rows, 0])]
    if not rows.size:
        raise ValueError("the online filter never heard enough anchors to start: track offline")
    usable, terms = ~np.isnan(range_m), np.ix_(np.r_[own, -1], np.r_[own, -1])
    calibration = tracker.calibration
    return Solution(
        method=method,
        time_s=time_s[rows],
        position_m=fixes.position_m[rows],
        velocity_m_s=fixes.velocity_m_s[rows],
        covariance_m2=fixes.covariance_m2[rows],
        residual_m=fixes.residual_m[usable],
        rejected=np.abs(fixes.surprise[usable]) > OUTLIER_SD,
        noise_m=tracker.noise_m[own],
        process_noise=tracker.process_noise,
        calibration=replace(
            calibration,
            offset_m=calibration.offset_m[own],
            covariance=calibration.covariance[terms],
        ),
        restarts_s=tuple(tracker.restarts_s),
    )


def filter_scatter(ranges: Ranges, law: ErrorLaw) -> Solution:
    """Track with the particle filter, whose likelihood is the whole law of the raw ranges."""
    site, n_anchors = ranges.site, len(ranges.site.names)
    flat = site.n_axes == 2
    anchor_m = np.column_stack([site.position_m, site.rise_m]) if flat else site.position_m
    track = track_particles(
        ranges.time_s,
        anchor_m[ranges.anchor],
        ranges.range_m,
        law,
        np.random.default_rng(_PARTICLE_SEED),
        height_m=0.0 if flat else None,
    )
    position_m = site.on_side(track.position_m)
    at_range_m = position_m[np.searchsorted(track.time_s, ranges.time_s)]
    distance_m = site.sight(at_range_m, ranges.anchor)[0]
    residual_m = ranges.range_m - distance_m - law.mean_error_m(distance_m)
    offset_m, scale = (0.0, law.mean) if law.is_proportional else (law.mean, 0.0)
    unused = (TERMS[0] if law.is_proportional else TERMS[1], TERMS[2])
    no_doubt = np.zeros((n_anchors + 1, n_anchors + 1))
    return Solution(
        method="particle filter on the survey's error law (causal)",
        time_s=track.time_s,
        position_m=position_m,
        velocity_m_s=track.velocity_m_s,
        covariance_m2=track.covariance_m2,
        residual_m=residual_m,
        rejected=np.abs(residual_m) > OUTLIER_SD * law.sd_error_m(distance_m),
        noise_m=np.full(n_anchors, float(law.sd_error_m(ranges.typical_m))),
        process_noise=np.nan,
        calibration=Calibration(np.full(n_anchors, offset_m), scale, no_doubt, 0.0, (), unused),
        restarts_s=tuple(track.time_s[track.restarted]),
    )
