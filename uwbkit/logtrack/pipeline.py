"""One call from tables to a track and its report.

`track_log` screens the log, diagnoses gross faults, and runs one of three estimators: the smoother,
the online filter or the particle filter. It runs that estimator again for each rival hypothesis,
and widens the ellipses to cover the rivals' tracks.

Differences (TDOA) take the same path, with a pair of anchors in the place of each anchor. Odometry
is checked against the log, and then becomes the input of the estimator's motion model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.geometry import on_side
from uwbkit.io.schema import LONG, TDOA, as_written, column_notes, roles_of
from uwbkit.logtrack.faults.hypotheses import Hypothesis
from uwbkit.logtrack.faults.model_selection import diagnose, reconsider, sd_of_level_m
from uwbkit.logtrack.faults.odometry_checks import WRONG_SIGN, check_odometry, read_wheels
from uwbkit.logtrack.inputs.clock import TimeUnit, as_stamps, stretches
from uwbkit.logtrack.inputs.odometry import Odometry
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.screening import Piece, ScreenedLog, Unit, screen_log
from uwbkit.logtrack.inputs.site import Side, Site, hint_of, is_level_plane, read_site
from uwbkit.logtrack.inputs.tables import columns_of, numbers
from uwbkit.logtrack.model.binned_ranges import BinnedRanges, learn_survey
from uwbkit.logtrack.model.loss import MAD_TO_SD, OUTLIER_SD
from uwbkit.logtrack.model.measurement import OFFSET, SCALE
from uwbkit.logtrack.model.range_model import Calibration, uncalibrated
from uwbkit.logtrack.online import OnlineTracker, follow
from uwbkit.logtrack.report import Report, make_report
from uwbkit.logtrack.scoring import Score, score_track
from uwbkit.logtrack.solve.calibration import calibrate
from uwbkit.logtrack.solve.offline import smooth_log
from uwbkit.logtrack.solve.smoother import first_fit
from uwbkit.logtrack.solve.solution import Solution, fix_columns, last_of_each_time
from uwbkit.logtrack.solve.steps import find_step
from uwbkit.metrics import interpolate
from uwbkit.tracking import track_particles

_START_ROUND_S = 0.5  # with odometry, more rounds add nothing to a first track but time
_N_SETTLING = 200  # ranges, well over what a filter needs to find its heading and calibration
_PARTICLE_SEED = 0  # the same log always gives the same track


@dataclass(frozen=True)
class TrackResult:
    """What `track_log` returns.

    Attributes
    ----------
    track
        One row for each distinct time: ``time_s`` as the log wrote it, ``x_m, y_m``,
        ``sd_x_m, sd_y_m, corr_xy``, ``vx_m_s, vy_m_s``, and ``elapsed_s``, which ascends from the
        first usable range. In 3-D also ``z_m, sd_z_m, vz_m_s``. Several tags follow one another,
        and a last column, ``tag``, names them.
    ranges
        Each usable range: ``elapsed_s, anchor, range_m``, the track's ``distance_m`` to that
        anchor, the calibrated range's ``residual_m``, and whether it was ``rejected``. Differences
        keep their own columns, and ``distance_m`` is then the track's difference.
    anchors
        ``anchor, x_m, y_m`` of the anchors that were heard, as fitted.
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
    near_m: Sequence[float] | None = None,
    unit: Unit = "m",
    time_unit: TimeUnit | None = None,
    tag: object = None,
    survey: pd.DataFrame | None = None,
    truth: pd.DataFrame | None = None,
    odometry: pd.DataFrame | None = None,
    online: bool = False,
    theta: float = 0.0,
) -> TrackResult:
    """Turn a range log into a track, with nothing to tune.

    Parameters
    ----------
    log
        ``time_s, anchor, range_m``, or ``time_s`` and a column for each anchor. A column such
        as ``tag``, ``tid`` or ``device`` tells several tags apart. A long log may have each
        range's ``nlos_probability``, whose worth is learned from the ranges. A log of differences
        (TDOA) has ``time_s, anchor, other_anchor, difference_m``: the distance to the first anchor
        minus that to the other.
    anchors
        ``anchor, x_m, y_m`` and perhaps ``z_m``. Without ``z_m`` the track is in 2-D.
    height_m
        The tag's height, if known. With anchor heights and no `height_m`, the track is in 3-D.
    side
        In 3-D, whether the tag is "below" or "above" anchors that lie in one plane. A tag
        that is in their plane, as far as its ranges show, needs none.
    near_m
        The x and y of a point on the tag's side of anchors that stand in a line or along a wall.
    unit
        That of the log's ranges: "m", "cm" or "mm". Every other table is in metres.
    time_unit
        That of times which are plain numbers: seconds, if that is plausible. Dates, and counts
        since 1970, show their own.
    tag
        The id of the one tag to follow, in a log of several.
    survey
        ``anchor, range_m, true_range_m``: ranges of known length, to calibrate on.
    truth
        ``time_s, x_m, y_m``. It adds a score to the report, and never changes the track.
    odometry
        ``time_s, speed_m_s, turn_rad_s`` of a wheeled robot, on the log's clock. Each is the mean
        since the row before, and a turn is positive anticlockwise. The track then has
        ``heading_rad``, and a row at each time of either table.
    online
        Filter causally, through `OnlineTracker`. The checks of units, ids, side and odometry, and
        the starting offset, still use the whole log.
    theta
        With `online`, the caution of Zeng's game filter. Zero is Kalman's filter.

    Raises
    ------
    ValueError
        With one line that says what to do, if the tables cannot give a trustworthy track.
    """
    if theta and not online:
        raise ValueError("the game filter is causal: give `theta` together with `online`")
    listed, hint, level_columns = read_site(anchors, height_m), hint_of(side, near_m), {}
    if roles_of(log).is_tdoa:
        listed = listed.paired()
    elif hint is None and is_level_plane(listed):
        # With no side given, the tag must be level with the anchors, and is tracked in 2-D.
        below = screen_log(log, listed, "below", unit, time_unit, tag).pieces
        sd_z_m = max(sd_of_level_m(piece.ranges) for piece in below)
        level_columns = {"z_m": listed.centre_m[2], "sd_z_m": sd_z_m, "vz_m_s": 0.0}
        listed = read_site(anchors, listed.centre_m[2])
    screened = screen_log(log, listed, hint, unit, time_unit, tag)
    if truth is not None and screened.tags:
        raise ValueError("a truth is one tag's, and the log has several: choose one with `tag`")
    longest = screened.pieces[screened.longest].ranges
    learned = None if survey is None else learn_survey(survey, longest.site, listed.names)
    scatter, surveyed = (learned.scatter, [learned.bins]) if learned else (None, [])
    if scatter and theta:
        raise ValueError(
            "the survey's errors are so wide that the particle filter must track this log, and "
            "that has no game option: leave out `theta`"
        )
    # Faults are diagnosed on the longest piece, corrected by the survey if there is one.
    start = uncalibrated(longest.site, max(len(screened.tags), 1))
    start = calibrate(learned.bins, start) if learned else start
    sample = replace(start.applied_to(longest), site=longest.site)
    diagnosis, delay_s = diagnose(sample, unit, hint), 0.0
    if odometry is not None:
        if screened.tags or screened.restarts_s or scatter:
            raise ValueError(
                "`odometry` needs one tag (choose it with `tag`), a clock that does not restart, "
                "and no survey whose errors are so wide that they need the particle filter"
            )
        wheels, stamps = read_wheels(as_written(odometry, "m", time_unit), screened.clock)
        calibrated = diagnosis.hypotheses[0].start(start).applied_to(longest)
        delay_s = _checked_delay_s(calibrated, wheels) * (not online)  # it needs the whole log
        piece = screened.pieces[0].with_odometry(
            replace(wheels, time_s=wheels.time_s + delay_s), stamps
        )
        screened = replace(screened, pieces=[piece])

    method = "online robust filter" if online else "robust smoother"
    if scatter:
        method = "particle filter on the survey's error law (causal)"
    elif theta:
        method = f"online game filter (theta {theta:g})"

    def solve(hypothesis: Hypothesis) -> tuple[list[Solution], Calibration]:
        first = hypothesis.start(start)
        if scatter:
            solutions, fitted = filter_scatter(screened, first, scatter)
        elif online:
            solutions, fitted = filter_log(screened, first, surveyed, theta)
        else:
            steps = {screened.longest: hypothesis.step}
            guess_m = _starting_track_m(first.applied_to(longest), screened.pieces[0].odometry)
            solutions, fitted = smooth_log(screened.pieces, first, surveyed, steps, guess_m)
        return solutions, hypothesis.end(fitted)

    solutions, calibration = solve(diagnosis.hypotheses[0])
    smoothed = solutions[screened.longest]
    # Blunders are sought on the longest piece alone. A still tag among others cannot reveal them.
    is_representative = not (scatter or online) and (len(solutions) == 1 or longest.has_moved)
    other = reconsider(
        sample, diagnosis, hint, calibration, smoothed if is_representative else None
    )
    if other is not diagnosis:
        diagnosis = other
        solutions, calibration = solve(diagnosis.hypotheses[0])
    for rival in diagnosis.hypotheses[1:]:
        solutions = list(map(Solution.widened, solutions, solve(rival)[0]))
    calibration = replace(calibration, has_rivals=calibration.has_rivals or diagnosis.has_rivals)
    parts = list(zip(screened.pieces, solutions, strict=True))
    track = pd.concat([_track_table(screened, *part) for part in parts], ignore_index=True)
    for name, value in level_columns.items():
        track.insert(list(track).index(name.replace("z", "y")) + 1, name, value)
    site = calibration.site
    ranges = pd.concat([_range_table(screened, site, *part) for part in parts], ignore_index=True)
    report = make_report(
        screened,
        diagnosis,
        solutions,
        calibration,
        method=method,
        delay_s=delay_s,
        n_surveyed=learned.n_ranges if learned else 0,
        unheard=sorted(set(listed.names) - set(longest.site.names)),
        score=None if truth is None else _score(screened, track, as_written(truth, "m", time_unit)),
        columns=column_notes(
            {"log": log, "anchors": anchors, "survey": survey, "truth": truth, "odometry": odometry}
        ),
    )
    fitted = {"anchor": site.names, "x_m": site.position_m[:, 0], "y_m": site.position_m[:, 1]}
    return TrackResult(track, ranges, pd.DataFrame(fitted), report)


def _starting_track_m(ranges: Ranges, wheels: Odometry | None) -> np.ndarray | None:
    """With odometry, the smoother starts from the online filter's track, since fixes may be few.

    A filter that has yet to find its heading can follow a mirror image, which the smoother would
    keep. So the first ranges are filtered backwards in time, by a filter that has settled by then.
    """
    if not wheels:
        return None
    few = ranges.thinned(1, _START_ROUND_S)
    found_m, n = follow(few, wheels).position_m, min(_N_SETTLING, len(few) // 2)
    early = few.select(np.arange(2 * n)[::-1])
    backwards = follow(replace(early, time_s=-early.time_s), wheels.reversed())
    found_m[:n] = backwards.position_m[::-1][:n]
    if not (is_found := np.isfinite(found_m[:, 0])).any():
        return first_fit(ranges).position_m
    return interpolate(ranges.time_s, few.time_s[is_found], found_m[is_found])


def _checked_delay_s(ranges: Ranges, wheels: Odometry) -> float:
    """`check_odometry`. If fixes cannot judge the sign, the sign that predicts ranges best does."""
    if (delay_s := check_odometry(ranges, wheels)) is not None:
        return delay_s
    few = ranges.thinned(1, _START_ROUND_S).select(slice(2000))
    given_m, flipped_m = (
        np.abs(follow(few, replace(wheels, turn_rad_s=sign * wheels.turn_rad_s)).residual_m)
        for sign in (1, -1)
    )
    lead = np.nan_to_num(np.sign(given_m - flipped_m))
    if lead.sum() > 5 * np.sqrt(len(few)):  # a sign test, strict because errors come in runs
        raise ValueError(f"the odometry's {WRONG_SIGN}")
    return 0.0


def _track_table(log: ScreenedLog, piece: Piece, solution: Solution) -> pd.DataFrame:
    """One piece's rows of `TrackResult.track`."""
    stamps = piece.stamps.iloc[np.searchsorted(piece.stamps.index, solution.time_s)]
    return pd.DataFrame(
        {"time_s": stamps.reset_index(drop=True)}
        | fix_columns(solution.position_m, solution.velocity_m_s, solution.covariance_m2)
        | ({} if solution.heading_rad is None else {"heading_rad": solution.heading_rad})
        | {"elapsed_s": solution.time_s - log.start_s}
        | ({"tag": log.tags[piece.ranges.tag]} if log.tags else {})
    )


def _range_table(log: ScreenedLog, site: Site, piece: Piece, solution: Solution) -> pd.DataFrame:
    """One piece's rows of `TrackResult.ranges`."""
    ranges, distance_m = piece.ranges, np.full(len(piece.ranges), np.nan)
    if len(solution.time_s):
        position_m = interpolate(ranges.time_s, solution.time_s, solution.position_m)
        distance_m = site.distance_m(position_m, ranges.anchor)
    columns = TDOA if site.is_tdoa else LONG
    ends = [pd.Categorical.from_codes(a, pd.Index(site.names)) for a in site.ends[ranges.anchor].T]
    return pd.DataFrame(
        {
            "elapsed_s": ranges.time_s - log.start_s,
            **dict(zip(columns[1:], [*ends, ranges.range_m], strict=True)),
            "distance_m": distance_m,
            "residual_m": solution.residual_m,
            "rejected": solution.rejected,
        }
        | ({"tag": log.tags[ranges.tag]} if log.tags else {})
    )


def _score(log: ScreenedLog, track: pd.DataFrame, truth: pd.DataFrame) -> Score:
    """Score on the ranges' clock. If the log's clock restarts, the truth's may do so too."""
    truth = columns_of(truth, "truth", ["time_s", "x_m", "y_m"], ["z_m"]).dropna(subset="time_s")
    true_s = log.clock.seconds(as_stamps(truth["time_s"], "truth"))
    if log.restarts_s and len(truth):
        stretch = stretches(true_s, np.zeros(len(true_s), int))
        # A truth with fewer restarts than the log does not say after which of them it begins.
        first = np.arange(max(len(log.shift_s) - stretch.max(), 1))[:, None]
        some = slice(None, None, len(truth) // 100 + 1)
        at_s = true_s[some] + log.shift_s.take(first + stretch[some], mode="clip") - log.start_s
        apart_m = sum(
            np.abs(np.interp(at_s, track["elapsed_s"], track[x]) - numbers(truth[x], "truth")[some])
            for x in ("x_m", "y_m")
        )
        true_s += log.shift_s.take(np.nansum(apart_m, axis=1).argmin() + stretch, mode="clip")
    return score_track(
        track.assign(time_s=track["elapsed_s"]), truth.assign(time_s=true_s - log.start_s)
    )


def filter_log(
    log: ScreenedLog, start: Calibration, surveyed: list[BinnedRanges], theta: float
) -> tuple[list[Solution], Calibration]:
    """Run the online filter. Returns each piece's track, and the busiest tag's last calibration."""
    solutions, trackers = [], {}
    start = start.of_anchors(np.arange(len(start.listed.names)))
    for piece in log.pieces:
        if piece.ranges.tag not in trackers:
            trackers[piece.ranges.tag] = OnlineTracker.from_calibration(
                start, surveyed, theta, piece.odometry
            )
        solutions.append(_filter_piece(piece, trackers[piece.ranges.tag]))
    if not any(len(solution.time_s) for solution in solutions):
        raise ValueError("the online filter never heard enough anchors to start: track offline")
    return solutions, trackers[log.pieces[log.longest].ranges.tag].calibration


def _filter_piece(piece: Piece, tracker: OnlineTracker) -> Solution:
    """Feed one piece to a tracker, which keeps its calibration from the tag's earlier pieces."""
    ranges, n_lost = piece.ranges, len(tracker.restarts_s)
    time_s = piece.padded(ranges.time_s, piece.idle_s)
    range_m = piece.padded(ranges.range_m, np.nan)
    tracker.restart()
    fixes = tracker.update_links(
        time_s,
        piece.padded(ranges.anchor, -1 if piece.odometry else 0),
        range_m,
        piece.padded(ranges.nlos, 0),
    )
    rows, usable = last_of_each_time(time_s), ~np.isnan(range_m)
    rows = rows[~np.isnan(fixes.position_m[rows, 0])]
    surprise = fixes.surprise[usable]
    # The filter has one noise for all. The report wants to know which anchors exceed it.
    usual = pd.Series(np.abs(surprise)).groupby(ranges.anchor).median()
    excess = MAD_TO_SD * usual.reindex(range(len(ranges.site.ends))).to_numpy()
    return Solution(
        time_s=time_s[rows],
        position_m=fixes.position_m[rows],
        velocity_m_s=fixes.velocity_m_s[rows],
        covariance_m2=fixes.covariance_m2[rows],
        residual_m=fixes.residual_m[usable],
        rejected=np.abs(surprise) > OUTLIER_SD,
        noise_m=tracker.noise_m * np.fmax(excess, 1),
        process_noise=tracker.process_noise,
        heading_rad=None if fixes.heading_rad is None else fixes.heading_rad[rows],
        wheels=None if fixes.wheels is None else fixes.wheels[rows],
        restarts_s=tuple(tracker.restarts_s[n_lost:]),
        step=None
        if ranges.site.is_tdoa
        else find_step(ranges, np.nan_to_num(fixes.residual_m[usable])),
    )


def filter_scatter(
    log: ScreenedLog, blank: Calibration, law: ErrorLaw
) -> tuple[list[Solution], Calibration]:
    """Run the particle filter, whose likelihood is the survey's whole error distribution."""
    mean = np.zeros_like(blank.mean)
    mean[SCALE if law.is_proportional else OFFSET] = law.mean
    calibration = replace(blank, mean=mean, covariance=0 * blank.covariance)
    solutions = [_particles(replace(piece.ranges, site=blank.listed), law) for piece in log.pieces]
    return solutions, calibration


def _particles(ranges: Ranges, law: ErrorLaw) -> Solution:
    """The particle filter's track of one piece."""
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
        side_m=None if site.side is None else site.limits.sum(axis=0),
    )
    position_m = on_side(track.position_m, site.limits)
    at_range_m = position_m[np.searchsorted(track.time_s, ranges.time_s)]
    distance_m = site.distance_m(at_range_m, ranges.anchor)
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
