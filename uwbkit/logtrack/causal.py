"""Running a causal filter over a whole log."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.geometry import on_side
from uwbkit.logtrack.calibration import Calibration
from uwbkit.logtrack.loss import MAD_TO_SD, OUTLIER_SD
from uwbkit.logtrack.online import OnlineTracker
from uwbkit.logtrack.pools import Pools
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.screening import Piece, ScreenedLog
from uwbkit.logtrack.solution import Solution, last_of_each_time
from uwbkit.logtrack.steps import find_step
from uwbkit.logtrack.terms import OFFSET, SCALE
from uwbkit.tracking import track_particles

_PARTICLE_SEED = 0  # the same log always gives the same track


def filter_log(
    log: ScreenedLog, start: Calibration, surveyed: list[Pools], theta: float
) -> tuple[list[Solution], Calibration]:
    """Each piece's track from its first fix, and the last calibration of the busiest tag."""
    solutions, trackers = [], {}
    start = start.of_anchors(np.arange(len(start.listed.names)))
    for piece in log.pieces:
        if piece.ranges.tag not in trackers:
            trackers[piece.ranges.tag] = OnlineTracker.from_calibration(start, surveyed, theta)
        solutions.append(_filter_piece(piece, trackers[piece.ranges.tag]))
    if not any(len(solution.time_s) for solution in solutions):
        raise ValueError("the online filter never heard enough anchors to start: track offline")
    return solutions, trackers[log.pieces[log.longest].ranges.tag].calibration


def _filter_piece(piece: Piece, tracker: OnlineTracker) -> Solution:
    ranges, n_lost = piece.ranges, len(tracker.restarts_s)
    time_s = piece.padded(ranges.time_s, piece.idle_s)
    range_m = piece.padded(ranges.range_m, np.nan)
    anchor = pd.Categorical.from_codes(piece.padded(ranges.anchor, 0), pd.Index(ranges.site.names))
    tracker.restart()
    fixes = tracker.update_many(time_s, anchor, range_m, piece.padded(ranges.nlos, 0))
    rows, usable = last_of_each_time(time_s), ~np.isnan(range_m)
    rows = rows[~np.isnan(fixes.position_m[rows, 0])]
    surprise = fixes.surprise[usable]
    # The filter has one noise for all. The report wants to know which anchors exceed it.
    usual = pd.Series(np.abs(surprise)).groupby(ranges.anchor).median()
    excess = MAD_TO_SD * usual.reindex(range(len(ranges.site.names))).to_numpy()
    return Solution(
        time_s=time_s[rows],
        position_m=fixes.position_m[rows],
        velocity_m_s=fixes.velocity_m_s[rows],
        covariance_m2=fixes.covariance_m2[rows],
        residual_m=fixes.residual_m[usable],
        rejected=np.abs(surprise) > OUTLIER_SD,
        noise_m=tracker.noise_m * np.fmax(excess, 1),
        process_noise=tracker.process_noise,
        restarts_s=tuple(tracker.restarts_s[n_lost:]),
        step=find_step(ranges, np.nan_to_num(fixes.residual_m[usable])),
    )


def filter_scatter(
    log: ScreenedLog, blank: Calibration, law: ErrorLaw
) -> tuple[list[Solution], Calibration]:
    """Track with the particle filter, whose likelihood is the whole law of the raw ranges."""
    mean = np.zeros_like(blank.mean)
    mean[SCALE if law.is_proportional else OFFSET] = law.mean
    calibration = replace(blank, mean=mean, covariance=0 * blank.covariance)
    solutions = [_particles(replace(piece.ranges, site=blank.listed), law) for piece in log.pieces]
    return solutions, calibration


def _particles(ranges: Ranges, law: ErrorLaw) -> Solution:
    site = ranges.site
    flat = site.n_axes == 2
    anchor_m = np.column_stack([site.position_m, site.rise_m]) if flat else site.position_m
    track = track_particles(
        ranges.time_s,
        anchor_m[ranges.anchor],
        ranges.range_m,
        law,
        np.random.default_rng(_PARTICLE_SEED),
        height_m=0.0 if flat else None,
        side_m=None if site.side is None else site.plane.sum(axis=0),
    )
    position_m = on_side(track.position_m, site.plane)
    at_range_m = position_m[np.searchsorted(track.time_s, ranges.time_s)]
    distance_m = site.sight(at_range_m, ranges.anchor)[0]
    residual_m = ranges.range_m - distance_m - law.mean_error_m(distance_m)
    return Solution(
        time_s=track.time_s,
        position_m=position_m,
        velocity_m_s=track.velocity_m_s,
        covariance_m2=track.covariance_m2,
        residual_m=residual_m,
        rejected=np.abs(residual_m) > OUTLIER_SD * law.sd_error_m(distance_m),
        noise_m=np.full(len(site.names), float(law.sd_error_m(ranges.typical_m))),
        process_noise=np.nan,
        restarts_s=tuple(track.time_s[track.restarted]),
    )
