"""The report: what was wrong with a log, and what was done about it.

Its warnings describe what the estimator met, and never change the track.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.logtrack.faults.model_selection import Diagnosis
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.screening import BLIND, Piece, ScreenedLog
from uwbkit.logtrack.inputs.site import Site
from uwbkit.logtrack.inputs.tables import quoted
from uwbkit.logtrack.model.loss import robust_sd
from uwbkit.logtrack.model.measurement import DELAY, FADE, OFFSET, SCALE
from uwbkit.logtrack.model.range_model import Calibration
from uwbkit.logtrack.scoring import Score
from uwbkit.logtrack.solve.solution import Solution
from uwbkit.logtrack.solve.steps import NOTABLE_M

LEAST_GAP_S = 1.0
_SILENT_ROUNDS = 50  # an anchor unheard for this many rounds of the others has dropped out
MANY_REJECTED = 0.2
_POOR_DILUTION = 6.0
_OFTEN_BLIND = 0.1
_WALLS_SKEW = 1.5  # of the calibration: its upper tail is then too long for chance
_N_SHOWN = 4  # of a long list


@dataclass(frozen=True)
class Report:
    """Print it to read it. Times are seconds from the log's first usable range.

    `dropped` counts the ranges left out, by reason. `gaps_s` holds the start and end of each
    silence. `anchors` has a row for each anchor heard: ``anchor, ranges, rejected, offset_m,
    residual_m, noise_m, moved_m``. `declined` names the terms that the geometry cannot show.
    `swaps` holds the pair of ids that was found swapped, and then any pair that fits as well.
    `source` says which format `read_log` found, and `columns` how other names and units were read.
    `odometry` says what was learned about it.
    """

    method: str
    n_ranges: int
    n_used: int
    dropped: dict[str, int]
    duration_s: float
    gaps_s: list[tuple[float, float]]
    anchors: pd.DataFrame
    scale: float
    calibration: str
    declined: tuple[str, ...]
    process_noise: float
    hdop: float
    vdop: float
    swaps: list[tuple[str, str]]
    warnings: list[str]
    score: Score | None
    source: str = ""
    columns: str = ""
    odometry: str = ""

    def __str__(self) -> str:
        longest = sorted(self.gaps_s, key=lambda gap: gap[0] - gap[1])
        gaps = some([f"{end - start:.1f} s from {start:.1f} s" for start, end in longest])
        tuned = "" if np.isnan(q := self.process_noise) else f", process noise {q:.1g} m^2/s^3"
        vertical = "" if np.isnan(self.vdop) else f", VDOP {self.vdop:.2f}"
        lines = [
            *([f"Format       {self.source}"] if self.source else []),
            *self.columns.splitlines(),
            f"Method       {self.method}{tuned}",
            *range_lines(self.n_ranges, self.dropped, self.duration_s),
            f"Gaps         {gaps or 'none'}",
            f"Geometry     median dilution of precision: HDOP {self.hdop:.2f}{vertical}",
            f"Calibration  {self.calibration}",
            *([f"Odometry     {self.odometry}"] if self.odometry else []),
            "",
            self.anchors.assign(anchor=self.anchors["anchor"].map(_printable)).to_string(
                index=False, float_format="{:z.3f}".format
            ),
            "",
            *(f"Warning: {warning}" for warning in self.warnings),
            *(_score_lines(self.score) if self.score else []),
        ]
        return "\n".join(lines).rstrip()


def range_lines(n_ranges: int, dropped: dict[str, int], duration_s: float) -> list[str]:
    """How many ranges were used, and why the others were not."""
    n_used = n_ranges - sum(dropped.values())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    return [
        f"Ranges       {n_used:,} of {n_ranges:,} used, over {duration_s:.1f} s",
        f"Dropped      {reasons or 'none'}",
    ]


def make_report(
    log: ScreenedLog,
    diagnosis: Diagnosis,
    solutions: list[Solution],
    calibration: Calibration,
    *,
    method: str,
    delay_s: float,
    n_surveyed: int,
    unheard: list[str],
    score: Score | None,
    columns: str,
) -> Report:
    """Gather the report. `delay_s` was added to the odometry's times before tracking."""
    logs = [piece.ranges for piece in log.pieces]
    longest = max(range(len(logs)), key=lambda k: len(solutions[k].time_s))
    anchors = _anchor_table(logs, solutions, solutions[longest].noise_m, calibration)
    rejected = sum(int(solution.rejected.sum()) for solution in solutions)
    hdop, vdop, blind_share = _dilution(logs[longest], solutions[longest], calibration.site)
    if log.pieces[0].odometry:  # it carries the track while too few anchors are heard
        blind_share = 0.0
    gaps_s = [
        (float(ranges.time_s[k - 1]) - log.start_s, float(ranges.time_s[k]) - log.start_s)
        for ranges in logs
        for k in ranges.after_gap
    ]
    has_walls = any(solution.blocked.size for solution in solutions)
    sd = np.sqrt(np.diag(calibration.covariance))
    # The geometry hides the common offset if the data have not even halved its prior sd.
    is_hidden = sd[OFFSET] > calibration.prior.usual_sd[OFFSET] / 2
    source = f"a survey of {n_surveyed:,} ranges" if n_surveyed else "the log itself"
    text = (
        f"from {source}: common offset {calibration.mean[OFFSET]:+z.3f} m (sd "
        f"{sd[OFFSET]:.3f}), scale {calibration.scale:+z.1%} (sd {sd[SCALE]:.1%}), "
        f"fade {calibration.mean[FADE]:+z.3f} m (sd {sd[FADE]:.3f})"
    )
    if any(ranges.nlos.any() for ranges in logs):
        delay = f"{calibration.mean[DELAY]:z.2f} m (sd {sd[DELAY]:.2f})"
        text += f"\n{'':13}a blocked link adds {delay}"
    if calibration.listed.is_tdoa:
        text, is_hidden = "none: offsets and delays mostly cancel in differences (TDOA)", False
    if is_hidden:
        text += f"\n{'':13}this geometry hides the common offset (a survey would help)"
    return Report(
        method=method,
        n_ranges=log.n_ranges,
        n_used=sum(map(len, logs)) - rejected,
        dropped=log.dropped | ({"outliers": rejected} if rejected else {}),
        duration_s=max(float(ranges.time_s[-1]) for ranges in logs) - log.start_s,
        gaps_s=[(start, end) for start, end in gaps_s if end - start >= LEAST_GAP_S],
        anchors=anchors,
        scale=calibration.scale,
        calibration=text,
        declined=("common offset",) if is_hidden else (),
        process_noise=solutions[longest].process_noise,
        hdop=hdop,
        vdop=vdop,
        swaps=diagnosis.swaps,
        warnings=[
            *log_warnings(log, unheard),
            *setup_warnings(diagnosis, calibration, anchors, hdop, blind_share, has_walls),
            *(
                (f"tag {log.tags[ranges.tag]!r}: " if log.tags else "") + warning
                for ranges, solution in zip(logs, solutions, strict=True)
                for warning in piece_warnings(ranges, solution, log.start_s)
            ),
        ],
        score=score,
        source=log.source,
        columns=columns,
        odometry=_odometry_text(log.pieces[0], solutions[0], delay_s),
    )


def _odometry_text(piece: Piece, solution: Solution, delay_s: float) -> str:
    """How much of the log the odometry covers, and the last estimates of its errors."""
    if not piece.odometry or solution.wheels is None:
        return ""
    share = np.isfinite(piece.odometry.at(piece.ranges.time_s).stretch).mean()
    bias_rad_s, scale, left_s = solution.wheels[-1, 2:]
    early_s = delay_s + left_s
    return (
        f"at {share:.0%} of the ranges: turn rate's bias {bias_rad_s:+z.4f} rad/s and scale "
        f"{1 / (1 + scale) - 1:+z.1%}, stamps {abs(early_s):.2f} s "
        + ("late" if early_s < 0 else "early")
    )


def _anchor_table(
    logs: list[Ranges], solutions: list[Solution], noise_m: np.ndarray, calibration: Calibration
) -> pd.DataFrame:
    """The rows of `Report.anchors`."""
    names, ends = calibration.listed.names, calibration.listed.ends
    # A difference counts for both its anchors, and for the second with the opposite sign.
    anchor = ends[np.concatenate([ranges.anchor for ranges in logs])].ravel()
    sign = [1, -1][: ends.shape[1]]
    rejected = np.concatenate([solution.rejected for solution in solutions]).repeat(len(sign))
    each_m = np.concatenate([solution.residual_m for solution in solutions])
    residual_m = pd.Series(np.outer(each_m, sign).ravel())
    return pd.DataFrame(
        {
            "anchor": names,
            "ranges": np.bincount(anchor, minlength=len(names)),
            "rejected": np.bincount(anchor[rejected], minlength=len(names)),
            "offset_m": calibration.offset_m,
            "residual_m": residual_m.groupby(anchor).median().reindex(range(len(names))),
            "noise_m": pd.Series(noise_m.repeat(len(sign))).groupby(ends.ravel()).median(),
            "moved_m": np.linalg.norm(calibration.move_m, axis=1),
        }
    )


def _dilution(ranges: Ranges, solution: Solution, site: Site) -> tuple[float, ...]:
    """The median horizontal and vertical dilution of precision. The second is NaN in 2-D.

    That is position error over range error: the root of the diagonal of (U^T U)^-1, summed over x
    and y, where U holds the directions to the anchors. It is computed at up to 500 times, with the
    anchors heard within three rounds of each. A third value is the share of those times at which
    too few anchors were heard for a fix. The medians leave them out.
    """
    rows = np.arange(0, len(solution.time_s), -(-len(solution.time_s) // 500))
    middle = np.searchsorted(ranges.time_s, solution.time_s[rows])
    near = middle[:, None] + np.arange(-3 * ranges.round_length, 3 * ranges.round_length)
    heard = np.zeros((len(rows), len(ranges.site.ends)), bool)
    np.put_along_axis(heard, ranges.anchor.take(near, mode="clip"), True, axis=1)
    place, anchor = np.nonzero(heard)
    direction = np.zeros((*heard.shape, site.n_axes))
    direction[place, anchor] = site.predict(solution.position_m[rows][place], anchor)[1]
    information = np.einsum("nai,naj->nij", direction, direction) + 1e-12 * np.eye(site.n_axes)
    is_blind = heard.sum(axis=1) < min(site.n_needed, heard.sum(axis=1).max())
    variance = np.einsum("nii->ni", np.linalg.inv(information[~is_blind]))
    vertical = np.median(np.sqrt(variance[:, 2])) if site.n_axes == 3 else np.nan
    return float(np.median(np.sqrt(variance[:, :2].sum(axis=1)))), float(vertical), is_blind.mean()


def _score_lines(score: Score) -> list[str]:
    vertical_m = score.vertical_rmse_m
    lines = [
        f"Truth        horizontal RMSE {score.rmse_m:.3f} m, p95 {score.p95_m:.3f} m, mean "
        f"{score.mean_m:.3f} m, at {score.n_times:,} times"
        + ("" if np.isnan(vertical_m) else f"; vertical RMSE {vertical_m:.3f} m"),
        f"Coverage     the 95% ellipse holds the truth {score.coverage:.0%} of the time; its "
        f"median long half-axis is {score.half_axis_m:.2f} m",
    ]
    if score.clock_shift_s:
        lines.append(
            f"Clock shift  the track fits the truth of {abs(score.clock_shift_s):.2f} s "
            f"{'earlier' if score.clock_shift_s > 0 else 'later'} better (RMSE "
            f"{score.shifted_rmse_m:.3f} m). This was not applied."
        )
    return lines


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def some(items: list[str]) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - _N_SHOWN:,} more" if len(items) > _N_SHOWN else ""
    return ", ".join(items[:_N_SHOWN]) + more


def log_warnings(log: ScreenedLog, unheard: list[str]) -> Iterator[str]:
    """What the screening found."""
    if log.left_out:
        yield f"not among the anchors, and left out: {quoted(log.left_out)}."
    if log.restarts_s:
        times = some([f"{time_s - log.start_s:.1f} s" for time_s in log.restarts_s])
        yield f"the clock restarts or wraps at {times}. Rows were followed in the order written."
    if log.is_spread:
        yield "several rounds share each time stamp. They were spread evenly over it, in order."
    if sum(log.stale.values()) > log.n_ranges / 500:
        counts = some([f"{n:,} of {quoted([name])}" for name, n in log.stale.items()])
        yield f"the logger repeated stale ranges, which were dropped: {counts}."
    tracked = {piece.ranges.tag for piece in log.pieces}
    if lost := [name for tag, name in enumerate(log.tags) if tag not in tracked]:
        yield f"tag {quoted(lost)} never heard enough anchors for a fix."
    if n_blind := log.dropped.get(BLIND):
        yield f"{n_blind:,} ranges have no track, as their anchors were too few or in a line."
    if unheard and _asks_all(log.pieces[0].ranges):
        yield f"no usable range came from {quoted(unheard)}."


def setup_warnings(
    diagnosis: Diagnosis,
    calibration: Calibration,
    anchors: pd.DataFrame,
    hdop: float,
    blind_share: float,
    has_walls: bool,
) -> Iterator[str]:
    """What is wrong with the anchors or the boards."""
    if diagnosis.swaps:
        first, *others = (f"{quoted(pair[:1])} and {quoted(pair[1:])}" for pair in diagnosis.swaps)
        text = f"the ids {first} seem to be swapped, and were exchanged for this track."
        also = f" Exchanging {some(others)} fits as well, and the ellipses cover that too."
        yield text + also if others else text
    if diagnosis.is_mirrored:
        yield "a mirror image across the anchors fits about as well. The uncertainty covers it."
    yield from anchor_faults(calibration, has_walls)
    site = calibration.site
    noisy = anchors["noise_m"] > max(3 * anchors["noise_m"].median(), NOTABLE_M / 2)
    share = anchors["rejected"] / anchors["ranges"]
    for a in np.flatnonzero(noisy | (share > MANY_REJECTED))[:_N_SHOWN]:
        yield (
            f"anchor {quoted([site.names[a]])} misfits, with {share[a]:.0%} rejected and a noise "
            f"of {anchors['noise_m'][a]:.2f} m. It may be blocked or faulty."
        )
    if abs(anchors["offset_m"].median()) > 1:
        yield "the offset is unusually large, and was corrected. Check the antenna delay."
    if blind_share > _OFTEN_BLIND:
        yield (
            f"for {blind_share:.0%} of the track, too few anchors were heard for a fix. There it "
            "may have drifted around an anchor, or be a mirror image, and the ellipses are wide."
        )
    if hdop > _POOR_DILUTION:
        yield (
            f"the layout multiplies range errors by about {hdop:.0f}. Spread the anchors around "
            "the track."
        )


def anchor_faults(calibration: Calibration, has_walls: bool) -> Iterator[str]:
    """The anchors that calibration moved or corrected."""
    site, chance, names = calibration.site, calibration.misplaced, np.array(calibration.site.names)
    if calibration.skew > _WALLS_SKEW:
        yield (
            "many ranges read long and few read short, so many links seem blocked, as by walls. "
            "The anchors' positions cannot be checked against such ranges."
        )
        return
    if calibration.has_rivals:
        yield (
            "the log cannot say what is wrong with the anchors: several faults fit it, each with "
            "its own track. The ellipses cover them all. Measure the anchors again, and check "
            "that their links are clear."
        )
    moved_m = np.linalg.norm(calibration.move_m, axis=1)
    apart_m = calibration.offset_m - np.median(calibration.offset_m)
    named, odd = (chance > 0.9) & (moved_m > NOTABLE_M), np.abs(apart_m) > 1.5 * NOTABLE_M
    if has_walls and (named | odd).any():
        yield f"anchor {quoted([*names[named | odd]])} may be misplaced, or behind a wall."
        return
    for a in np.flatnonzero(named):
        place = ", ".join(f"{value:z.2f}" for value in site.position_m[a])
        yield (
            f"anchor {quoted([names[a]])} seems misplaced by {moved_m[a]:.2f} m, and was fitted at "
            f"({place})."
        )
    suspect = ~named & (chance > 0.15)
    if chance[suspect].sum() > 0.9 and moved_m.max() > NOTABLE_M / 2:
        yield (
            "some anchors seem misplaced, and the log cannot say which of "
            f"{quoted([*names[suspect]])}. The ellipses allow for each."
        )
    elif (either := suspect & ~odd & (moved_m + np.abs(apart_m) > 1.5 * NOTABLE_M)).any():
        yield f"anchor {quoted([*names[either]])} may be misplaced, or have an offset of its own."
    if odd.any():
        reads = [f"{quoted([names[a]])} reads {apart_m[a]:+.2f} m" for a in np.flatnonzero(odd)]
        yield f"anchor {some(reads)} against the others. That was corrected."


def piece_warnings(ranges: Ranges, solution: Solution, start_s: float) -> Iterator[str]:
    """What happened along one piece of the log."""
    if not len(solution.time_s):
        return
    names, residual_m = ranges.site.names, np.nan_to_num(solution.residual_m)
    misfit_m = max(robust_sd(residual_m), float(np.median(solution.noise_m)))
    # Only the particle filter has no process noise, and it expects wide errors.
    modelled = np.isnan(solution.process_noise)
    if not modelled and (
        misfit_m > max(1.5 * NOTABLE_M, 0.02 * ranges.typical_m) * ranges.site.ends.shape[1]
        or solution.rejected.mean() > MANY_REJECTED
    ):
        yield (
            f"the ranges misfit the track by {misfit_m:.2f} m, and {solution.rejected.mean():.0%} "
            "were rejected. Check the anchors' ids and positions, the height and the units."
        )
    if ranges.site.is_tdoa:
        sd_m = np.sqrt(solution.covariance_m2.diagonal(axis1=1, axis2=2))
        is_lost = (sd_m > np.diff(ranges.site.box_m, axis=0) / 6).any(axis=1)
        if is_lost.mean() > 0.01:
            yield (
                f"for {is_lost.mean():.0%} of the track the differences cannot place the tag, as "
                "on the ground or far outside the anchors. The uncertainty is large there."
            )
    if solution.is_slipping:
        yield (
            "for most of the log the odometry is missing or disagrees with the ranges, so it helps "
            "little. Check its clock, its units and the wheels' grip."
        )
    if solution.blocked.size:
        blocked = [names[a] for a in np.unique(ranges.anchor[solution.blocked])]
        yield (
            f"links to {quoted(blocked)} were blocked, for "
            f"{solution.blocked.size / len(ranges):.0%} of the ranges. The delay was taken out."
        )
    if step := solution.step:
        how = "long" if (step.size_m > 0) != step.ends_fault else "short"
        at = f"{step.time_s - start_s:.1f} s"
        when = f"until {at}" if step.ends_fault else f"from {at} on"
        yield f"anchor {quoted([names[step.anchor]])} reads {abs(step.size_m):.2f} m {how} {when}."
    if silent := [
        f"{quoted([names[a]])} from {from_s - start_s:.1f} s to {to_s - start_s:.1f} s"
        for a, from_s, to_s in _silences(ranges)
    ]:
        yield f"silent while others were heard: anchor {some(silent)}."
    if solution.time_s[0] > ranges.time_s[0] + 2 * ranges.round_s:
        yield f"the first fix came only after {solution.time_s[0] - ranges.time_s[0]:.1f} s."
    if solution.restarts_s:
        times = some([f"{time_s - start_s:.1f} s" for time_s in solution.restarts_s])
        yield f"the filter lost the tag and restarted at {times}."


def _asks_all(ranges: Ranges) -> bool:
    """Whether the tag asks every anchor. On a large site it asks only the nearest."""
    return len(ranges.site.names) <= 1.25 * ranges.round_length + 0.5


def _silences(ranges: Ranges) -> Iterator[tuple[int, float, float]]:
    """Each anchor's longest silence, if the tag then heard fewer anchors than it usually does."""
    ends = ranges.site.ends[ranges.anchor].T
    for a in range(len(ranges.site.names) * _asks_all(ranges)):
        rows = np.flatnonzero((ends == a).any(axis=0))
        heard = np.r_[0, rows, len(ranges) - 1]
        k = np.diff(heard).argmax()
        first, last = heard[k : k + 2]
        from_s, to_s = ranges.time_s[[first, last]]
        long = last - first > min(_SILENT_ROUNDS * ranges.round_length, len(ranges) / 4)
        if long and to_s - from_s > max(2 * LEAST_GAP_S, 10 * ranges.round_s):
            yield a, from_s, to_s
