"""What was wrong with a log, and what was done about it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.logtrack.calibration import TERMS, Step
from uwbkit.logtrack.frames import quoted
from uwbkit.logtrack.geometry import dilution
from uwbkit.logtrack.prepare import PreparedLog
from uwbkit.logtrack.ranges import Ranges, robust_sd
from uwbkit.logtrack.scoring import Score
from uwbkit.logtrack.solution import Solution
from uwbkit.logtrack.steps import LEAST_STEP_M, suspect_steps

_LEAST_GAP_S = 1.0
_SILENT_ROUNDS = 50  # an anchor unheard for this many rounds of the others has dropped out
_MISFIT_M, _MISFIT_SHARE = 0.3, 0.02  # beyond both, in metres and of the range, no radio is healthy
_MANY_REJECTED = 0.2
_ODD_ANCHOR = 3.0  # times the others' noise
_ODD_OFFSET_M = 0.3  # from the others' offsets
_POOR_DILUTION = 6.0
_FAR_SPANS = 15
_N_SHOWN = 4  # of a long list


@dataclass(frozen=True)
class Report:
    """Print it to read it. Times are seconds from the log's first usable range.

    `dropped` counts the ranges left out, by reason. `gaps_s` holds the start and end of each
    silence. `anchors` has a row for each anchor heard: ``anchor, ranges, rejected, offset_m,
    residual_m, noise_m``. `declined` names the calibration terms that could not be supported.
    `swaps` holds the pair of ids that seems to be swapped, or several if they fit equally.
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

    def __str__(self) -> str:
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        longest = sorted(self.gaps_s, key=lambda gap: gap[0] - gap[1])
        gaps = _some([f"{end - start:.1f} s from {start:.1f} s" for start, end in longest])
        tuned = (
            ""
            if np.isnan(self.process_noise)
            else f", process noise {self.process_noise:.1g} m^2/s^3"
        )
        vertical = "" if np.isnan(self.vdop) else f", VDOP {self.vdop:.2f}"
        lines = [
            f"Method       {self.method}{tuned}",
            f"Ranges       {self.n_used:,} of {self.n_ranges:,} used, over {self.duration_s:.1f} s",
            f"Dropped      {dropped or 'none'}",
            f"Gaps         {gaps or 'none'}",
            f"Geometry     median dilution of precision: HDOP {self.hdop:.2f}{vertical}",
            f"Calibration  {self.calibration}",
            "",
            self.anchors.assign(anchor=self.anchors["anchor"].map(_printable)).to_string(
                index=False, float_format="{:z.3f}".format
            ),
            "",
            *(f"Warning: {warning}" for warning in self.warnings),
            *(_score_lines(self.score) if self.score else []),
        ]
        return "\n".join(lines).rstrip()


def make_report(
    log: PreparedLog,
    solution: Solution,
    *,
    n_surveyed: int,
    unheard: list[str],
    swaps: list[tuple[str, str]],
    mirror_m: float,
    score: Score | None,
) -> Report:
    """Gather the report. `mirror_m` is the distance to a mirror image that may be the truth."""
    ranges, start_s = log.ranges, float(log.ranges.time_s[0])
    anchors = _anchor_table(ranges, solution)
    early, rejected = int(np.isnan(solution.residual_m).sum()), int(solution.rejected.sum())
    dropped = log.dropped | ({"outliers": rejected} if rejected else {})
    ends_s = np.column_stack([ranges.time_s[ranges.after_gap - 1], ranges.time_s[ranges.after_gap]])
    hdop, vdop = _dilution(ranges, solution)
    warnings = [
        *_fit_warnings(ranges, solution, swaps),
        *_anchor_warnings(ranges, solution, anchors),
    ]
    if unheard:
        warnings.append(f"no usable range came from {quoted(unheard)}.")
    if mirror_m:
        warnings.append(
            f"a mirror image {mirror_m:.1f} m away, across the anchors, fits about as well. The "
            "uncertainty covers it."
        )
    if hdop > _POOR_DILUTION:
        warnings.append(
            f"the layout multiplies range errors by about {hdop:.0f}. Spread the anchors around "
            "the track."
        )
    if hdop > _POOR_DILUTION and ranges.typical_m > _FAR_SPANS * ranges.site.span_m:
        warnings.append(
            f"the ranges put the tag {ranges.typical_m:.0f} m from the anchors. If it was among "
            "them, check the antenna delay and the units, or give a survey."
        )
    if early and solution.time_s[0] > start_s + 2 * ranges.round_s:
        warnings.append(f"the first fix came only after {solution.time_s[0] - start_s:.1f} s.")
    if solution.restarts_s:
        times = _some([f"{time_s - start_s:.1f} s" for time_s in solution.restarts_s])
        warnings.append(f"the filter lost the tag and restarted at {times}.")
    return Report(
        method=solution.method,
        n_ranges=log.n_ranges,
        n_used=len(ranges) - rejected,
        dropped=dropped,
        duration_s=float(ranges.time_s[-1]) - start_s,
        gaps_s=[(a, b) for a, b in (ends_s - start_s).tolist() if b - a >= _LEAST_GAP_S],
        anchors=anchors,
        scale=solution.calibration.scale,
        calibration=_calibration_text(solution, n_surveyed),
        declined=solution.calibration.declined,
        process_noise=solution.process_noise,
        hdop=hdop,
        vdop=vdop,
        swaps=swaps,
        warnings=warnings,
        score=score,
    )


def _anchor_table(ranges: Ranges, solution: Solution) -> pd.DataFrame:
    residuals_m = [solution.residual_m[rows] for rows in ranges.by_anchor]
    residuals_m = [each[~np.isnan(each)] for each in residuals_m]
    return pd.DataFrame(
        {
            "anchor": ranges.site.names,
            "ranges": [len(rows) for rows in ranges.by_anchor],
            "rejected": [int(solution.rejected[rows].sum()) for rows in ranges.by_anchor],
            "offset_m": solution.calibration.offset_m,
            "residual_m": [np.median(each) if each.size else np.nan for each in residuals_m],
            "noise_m": solution.noise_m,
        }
    )


def _dilution(ranges: Ranges, solution: Solution) -> tuple[float, float]:
    """At up to 500 times, with the anchors heard within a few rounds of each."""
    rows = np.arange(0, len(solution.time_s), -(-len(solution.time_s) // 500))
    middle = np.searchsorted(ranges.time_s, solution.time_s[rows])
    near = middle[:, None] + np.arange(-3 * ranges.round_length, 3 * ranges.round_length)
    heard = np.zeros((len(rows), len(ranges.site.names)), bool)
    np.put_along_axis(heard, ranges.anchor.take(near, mode="clip"), True, axis=1)
    return dilution(ranges.site, solution.position_m[rows], heard)


def _calibration_text(solution: Solution, n_surveyed: int) -> str:
    calibration = solution.calibration
    values = [
        f"common offset {calibration.offset_m.mean():+z.3f} m",
        f"scale {calibration.scale:+z.1%}",
        TERMS[2],
    ]
    left_out = calibration.declined + calibration.not_needed
    applied = [value for term, value in zip(TERMS, values, strict=True) if term not in left_out]
    source = f"a survey of {n_surveyed:,} ranges" if n_surveyed else "the log itself"
    parts = [f"from {source}: {', '.join(applied)}"] if applied else []
    if calibration.not_needed:
        parts.append(f"not clearly needed: {', '.join(calibration.not_needed)}")
    if calibration.declined:
        cure = "a wider survey" if n_surveyed else "a survey"
        parts.append(
            f"declined, as this geometry cannot support it: {', '.join(calibration.declined)} "
            f"({cure} would help)"
        )
    return ("\n" + " " * 13).join(parts)


def _fit_warnings(ranges: Ranges, solution: Solution, swaps: list[tuple[str, str]]) -> list[str]:
    """Signs that the whole track is wrong."""
    warnings = []
    calibration, residual_m = solution.calibration, solution.residual_m
    misfit_m = robust_sd(residual_m[~np.isnan(residual_m)])
    if swaps:
        first, *others = (f"{quoted(pair[:1])} and {quoted(pair[1:])}" for pair in swaps)
        alike = f" (or {_some(others)}, which fits as well)" if others else ""
        warnings.append(
            f"the ranges misfit the anchors, and fit once {first}{alike} change places. Those ids "
            "seem to be swapped: correct them and run again."
        )
    modelled = np.isnan(solution.process_noise)  # the survey's law expects wide errors
    if not modelled and misfit_m > max(_MISFIT_M, _MISFIT_SHARE * ranges.typical_m):
        warnings.append(
            f"the ranges misfit the track by {misfit_m:.2f} m, more than a UWB radio should. Check "
            "the anchors' ids and positions, the height and the units."
        )
    if solution.rejected.mean() > _MANY_REJECTED:
        warnings.append(
            f"{solution.rejected.mean():.0%} of the ranges misfit and were rejected. Check the "
            "anchors' ids and positions, and distrust the track."
        )
    if not modelled and (abs(calibration.offset_m.mean()) > 1 or abs(calibration.scale) > 0.1):
        warnings.append(
            "the calibration is unusually large. Check the antenna delay, the anchors' positions "
            "and the height."
        )
    return warnings


def _anchor_warnings(ranges: Ranges, solution: Solution, table: pd.DataFrame) -> list[str]:
    names, start_s = ranges.site.names, ranges.time_s[0]

    def shifted(step: Step, outcome: str) -> str:
        return (
            f"anchor {quoted([names[step.anchor]])} reads {abs(step.size_m):.2f} m "
            f"{'long' if step.size_m > 0 else 'short'} from {step.time_s - start_s:.1f} s on. "
            + outcome
        )

    warnings = [shifted(step, "That was corrected.") for step in solution.calibration.steps]
    # When several anchors shift alike, it is a causal filter's calibration that has changed.
    left = suspect_steps(ranges, np.nan_to_num(solution.residual_m))
    if left and abs(left[0].size_m) > max([LEAST_STEP_M] + [2 * abs(s.size_m) for s in left[1:]]):
        warnings.append(shifted(left[0], "That was not corrected."))
    silent = []
    for anchor, rows in zip(table.itertuples(), ranges.by_anchor, strict=True):
        name = quoted([anchor.anchor])
        apart_m = anchor.offset_m - table["offset_m"].median()
        if abs(apart_m) > _ODD_OFFSET_M:
            warnings.append(f"anchor {name} reads {apart_m:+.2f} m against the others throughout.")
        noisy = anchor.noise_m > _ODD_ANCHOR * table["noise_m"].median()
        if noisy or anchor.rejected > _MANY_REJECTED * anchor.ranges:
            warnings.append(
                f"anchor {name} misfits, by {max(anchor.noise_m, abs(anchor.residual_m)):.2f} m "
                f"and with {anchor.rejected / anchor.ranges:.0%} rejected. It may be blocked, "
                "stuck or misplaced."
            )
        heard = np.r_[0, rows, len(ranges) - 1]
        k = np.diff(heard).argmax()
        from_s, to_s = ranges.time_s[heard[k : k + 2]] - start_s
        long = heard[k + 1] - heard[k] > min(_SILENT_ROUNDS * ranges.round_length, len(ranges) / 4)
        if long and to_s - from_s > max(2 * _LEAST_GAP_S, 10 * ranges.round_s):
            silent.append(f"{name} from {from_s:.1f} s to {to_s:.1f} s")
    if silent:
        warnings.append(f"silent while others were heard: anchor {_some(silent)}.")
    return warnings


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


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _N_SHOWN:,} more" if len(items) > _N_SHOWN else ""
    return ", ".join(items[:_N_SHOWN]) + more


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
