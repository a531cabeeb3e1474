"""Which side of a flat layout the tag is on."""

from dataclasses import replace

import numpy as np

from uwbkit.logtrack.calibration import uncalibrated
from uwbkit.logtrack.fitting import calibrate
from uwbkit.logtrack.fixes import LEAST_TOLERANCE_M, find_fixes, rough_track
from uwbkit.logtrack.loss import robust_sd
from uwbkit.logtrack.pools import pool_log
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.sample import CLEARLY_BETTER, Sample
from uwbkit.logtrack.site import THIN_M, Site, flatness, mirror_error
from uwbkit.logtrack.smoother import first_fit, refine

_DECISIVE = 4.0  # log odds between the two sides
_RANGES_FOR_A_SIDE = 20_000


def sides_of(ranges: Ranges) -> list[Site]:
    """Let the log choose a side of nearly flat anchors, or refuse if it cannot.

    Both sides come back if they fit alike, and are too close to be worth a refusal.
    """
    site = ranges.site
    layout = flatness(site.position_m)
    if site.side is not None or not layout.is_thin:
        return [site]
    n_parts = -(-len(ranges) // _RANGES_FOR_A_SIDE)
    sample = ranges.select(np.arange(len(ranges)) // (50 * ranges.round_length) % n_parts == 0)
    height_m = (rough_track(sample).position_m - site.centre_m) @ layout.normal
    if layout.thickness_m > THIN_M and np.median(np.abs(height_m)) < layout.thickness_m / 2:
        return [site]  # the tag is among the anchors, as in a corridor
    sites = [replace(site, side=-layout.normal), replace(site, side=layout.normal), site]
    trials = [replace(sample, site=each) for each in sites]
    fits = [refine(trial, first_fit(trial), 6) for trial in trials]
    noise_m, blank = (
        np.min([fit.noise_m for fit in fits], axis=0),
        uncalibrated(site, ranges.tag + 1),
    )
    evidence = [
        calibrate(pool_log(sample, fit.position_m, noise_m, fits[0].position_m), blank).log_evidence
        for fit in fits
    ]
    misfit_m = [robust_sd(fit.residual_m) for fit in fits]
    best = int(misfit_m[1] < misfit_m[0])
    if abs(evidence[1] - evidence[0]) > _DECISIVE:
        best = int(evidence[1] > evidence[0])
    elif misfit_m[1 - best] < CLEARLY_BETTER * misfit_m[best] + 1e-3:
        if evidence[2] > evidence[best] + _DECISIVE:
            return [site]  # the tag goes to both sides
        apart_m = float(np.median(np.linalg.norm(fits[0].position_m - fits[1].position_m, axis=1)))
        if apart_m > max(THIN_M, 2 * layout.thickness_m):
            raise mirror_error(layout)
        return [site] if layout.thickness_m > THIN_M else [sites[best], sites[1 - best]]
    return [site if evidence[2] > evidence[best] + _DECISIVE else sites[best]]


def doubt_of_level_m(ranges: Ranges) -> float:
    """How far a tag may be off the plane of level anchors, if the ranges cannot tell it from there.

    If they can, it has a mirror image, and the log is refused.
    """
    sample, site = Sample(ranges), ranges.site
    fixes = find_fixes(sample.ranges, sample.bounds, sample.tolerance_m)
    height_m = np.repeat(fixes.position_m[:, 2] - site.centre_m[2], sample.length)
    range_m = sample.ranges.range_m
    if np.median(np.hypot(range_m, height_m) - range_m) > LEAST_TOLERANCE_M:
        raise mirror_error(flatness(site.position_m))
    return max(float(np.median(np.abs(height_m))), THIN_M / 2)
