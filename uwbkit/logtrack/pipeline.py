"""One call from tables to a track and its report."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uwbkit.logtrack.causal import filter_log, filter_scatter
from uwbkit.logtrack.diagnosis import check_units, settle_side, suspect_swaps
from uwbkit.logtrack.frames import TimeUnit
from uwbkit.logtrack.geometry import MAX_ANCHORS, Side, flatness, read_site
from uwbkit.logtrack.offline import smooth_log
from uwbkit.logtrack.online import OnlineTracker
from uwbkit.logtrack.prepare import PreparedLog, Unit, prepare_log
from uwbkit.logtrack.report import Report, make_report
from uwbkit.logtrack.scoring import score_track
from uwbkit.logtrack.smoother import interpolate
from uwbkit.logtrack.solution import Solution
from uwbkit.logtrack.survey import learn_survey


@dataclass(frozen=True)
class TrackResult:
    """What `track_log` returns.

    Attributes
    ----------
    track
        One row for each distinct time, ascending: ``time_s`` as the log wrote it, ``x_m, y_m``,
        ``sd_x_m, sd_y_m, corr_xy``, ``vx_m_s, vy_m_s``, and ``elapsed_s`` from the first usable
        range. In 3-D also ``z_m, sd_z_m, vz_m_s``.
    ranges
        Each usable range: ``elapsed_s, anchor, range_m``, the track's ``distance_m`` to that
        anchor, the calibrated range's ``residual_m``, and whether it was ``rejected``.
    anchors
        ``anchor, x_m, y_m`` of the anchors that were heard.
    report
        What was wrong with the log. Print it.
    """

    track: pd.DataFrame
    ranges: pd.DataFrame
    anchors: pd.DataFrame
    report: Report


def track_log(
    log: pd.DataFrame,
    anchors: pd.DataFrame,
    *,
    height_m: float | None = None,
    side: Side | None = None,
    unit: Unit = "m",
    time_unit: TimeUnit = "s",
    survey: pd.DataFrame | None = None,
    truth: pd.DataFrame | None = None,
    online: bool = False,
    theta: float = 0.0,
) -> TrackResult:
    """Turn a range log into a track, with nothing to tune.

    Parameters
    ----------
    log
        ``time_s, anchor, range_m``, or ``time_s`` and a column for each anchor, in any order.
    anchors
        ``anchor, x_m, y_m`` and perhaps ``z_m``. Without ``z_m`` the track is in 2-D.
    height_m
        The tag's height, if known. With anchor heights and no `height_m`, the track is in 3-D.
    side
        In 3-D, whether the tag is "below" or "above" anchors that lie in one plane.
    unit
        That of the log's ranges: "m", "cm" or "mm". Every other table is in metres.
    time_unit
        That of times which are plain numbers. Dates, and counts since 1970, show their own.
    survey
        ``anchor, range_m, true_range_m``: ranges of known length, to calibrate on.
    truth
        ``time_s, x_m, y_m``. It adds a score to the report, and never changes the track.
    online
        Use only the past at each time, through `OnlineTracker`.
    theta
        With `online`, the caution of Zeng's game filter. Zero is Kalman's filter.

    Raises
    ------
    ValueError
        With one line that says what to do, if the tables cannot give a trustworthy track.
    """
    if theta and not online:
        raise ValueError("the game filter is causal: ask for it together with --online")
    whole_site = read_site(anchors, height_m)
    prepared = prepare_log(log, whole_site, side, unit, time_unit)
    ranges = prepared.ranges
    learned = None if survey is None else learn_survey(survey, ranges.site, whole_site.names)
    corrected = learned.calibration.applied_to(ranges) if learned else ranges
    check_units(corrected, unit)
    site, mirror_m = settle_side(corrected)
    ranges = replace(ranges, site=site)

    scatter = learned.scatter if learned else None
    if scatter:
        solution = filter_scatter(ranges, scatter)
    elif online:
        if len(whole_site.names) > MAX_ANCHORS:
            raise ValueError(
                f"--online takes {MAX_ANCHORS} anchors at most: list only those in use"
            )
        tracker = OnlineTracker(anchors, height_m=height_m, side=side, survey=survey, theta=theta)
        method = f"online game filter (theta {theta:g})" if theta else "online robust filter"
        solution = filter_log(ranges, prepared.idle_s, tracker, method)
    else:
        solution = smooth_log(ranges, prepared.idle_s, learned)
    if mirror_m:
        normal = flatness(site.position_m).normal
        doubt_m2 = mirror_m**2 / 2 * np.outer(normal, normal)
        solution = replace(solution, covariance_m2=solution.covariance_m2 + doubt_m2)

    track = _track_table(prepared, solution)
    report = make_report(
        prepared,
        solution,
        n_surveyed=learned.n_ranges if learned else 0,
        unheard=sorted(set(whole_site.names) - set(site.names)),
        swaps=[] if scatter else suspect_swaps(ranges, solution),
        mirror_m=mirror_m,
        score=None if truth is None else score_track(track, truth, time_unit=time_unit),
    )
    fates = {
        "elapsed_s": ranges.time_s - ranges.time_s[0],
        "anchor": pd.Categorical.from_codes(ranges.anchor, site.names),
        "range_m": ranges.range_m,
        "distance_m": site.sight(
            interpolate(ranges.time_s, solution.time_s, solution.position_m), ranges.anchor
        )[0],
        "residual_m": solution.residual_m,
        "rejected": solution.rejected,
    }
    heard = {"anchor": site.names, "x_m": site.position_m[:, 0], "y_m": site.position_m[:, 1]}
    return TrackResult(track, pd.DataFrame(fates), pd.DataFrame(heard), report)


def _track_table(log: PreparedLog, solution: Solution) -> pd.DataFrame:
    axes = "xyz"[: solution.position_m.shape[1]]
    sd_m = np.sqrt(np.einsum("nii->ni", solution.covariance_m2))
    stamps = log.stamps.iloc[np.searchsorted(log.stamps.index, solution.time_s)]
    return pd.DataFrame(
        {"time_s": stamps.reset_index(drop=True)}
        | {f"{axis}_m": solution.position_m[:, k] for k, axis in enumerate(axes)}
        | {f"sd_{axis}_m": sd_m[:, k] for k, axis in enumerate(axes)}
        | {"corr_xy": solution.covariance_m2[:, 0, 1] / (sd_m[:, 0] * sd_m[:, 1])}
        | {f"v{axis}_m_s": solution.velocity_m_s[:, k] for k, axis in enumerate(axes)}
        | {"elapsed_s": solution.time_s - log.ranges.time_s[0]}
    )
