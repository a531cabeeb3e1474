"""What was wrong with a log, and what was done about it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.logtrack import terms
from uwbkit.logtrack.calibration import Calibration
from uwbkit.logtrack.diagnosis import Reading
from uwbkit.logtrack.findings import LEAST_GAP_S, log_warnings, piece_warnings, setup_warnings, some
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.scoring import Score
from uwbkit.logtrack.screening import ScreenedLog
from uwbkit.logtrack.site import dilution
from uwbkit.logtrack.solution import Solution


@dataclass(frozen=True)
class Report:
    """Print it to read it. Times are seconds from the log's first usable range.

    `dropped` counts the ranges left out, by reason. `gaps_s` holds the start and end of each
    silence. `anchors` has a row for each anchor heard: ``anchor, ranges, rejected, offset_m,
    residual_m, noise_m, moved_m``. `declined` names the terms that the geometry cannot show.
    `swaps` holds the pair of ids that was found swapped, and then any pair that fits as well.
    `source` says which format `read_log` found, and `columns` how other names and units were read.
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

    def __str__(self) -> str:
        longest = sorted(self.gaps_s, key=lambda gap: gap[0] - gap[1])
        gaps = some([f"{end - start:.1f} s from {start:.1f} s" for start, end in longest])
        tuned = (
            ""
            if np.isnan(self.process_noise)
            else f", process noise {self.process_noise:.1g} m^2/s^3"
        )
        vertical = "" if np.isnan(self.vdop) else f", VDOP {self.vdop:.2f}"
        lines = [
            *([f"Format       {self.source}"] if self.source else []),
            *self.columns.splitlines(),
            f"Method       {self.method}{tuned}",
            *range_lines(self.n_ranges, self.dropped, self.duration_s),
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
    reading: Reading,
    solutions: list[Solution],
    calibration: Calibration,
    *,
    method: str,
    n_surveyed: int,
    unheard: list[str],
    score: Score | None,
    columns: str,
) -> Report:
    """Gather the report."""
    logs = [piece.ranges for piece in log.pieces]
    longest = max(range(len(logs)), key=lambda k: len(solutions[k].time_s))
    anchors = _anchor_table(logs, solutions, solutions[longest].noise_m, calibration)
    rejected = int(anchors["rejected"].sum())
    hdop, vdop = _dilution(logs[longest], solutions[longest], calibration)
    gaps_s = [
        (float(ranges.time_s[k - 1]) - log.start_s, float(ranges.time_s[k]) - log.start_s)
        for ranges in logs
        for k in ranges.after_gap
    ]
    has_walls = any(solution.blocked.size for solution in solutions)
    sd = np.sqrt(np.diag(calibration.covariance))
    # A common offset that the geometry hides is the one term whose doubt dwarfs the others'.
    is_hidden = sd[terms.OFFSET] > calibration.prior.usual_sd[terms.OFFSET] / 2
    source = f"a survey of {n_surveyed:,} ranges" if n_surveyed else "the log itself"
    text = (
        f"from {source}: common offset {calibration.mean[terms.OFFSET]:+z.3f} m (sd "
        f"{sd[terms.OFFSET]:.3f}), scale {calibration.scale:+z.1%} (sd {sd[terms.SCALE]:.1%}), "
        f"fade {calibration.mean[terms.FADE]:+z.3f} m (sd {sd[terms.FADE]:.3f})"
    )
    if any(ranges.nlos.any() for ranges in logs):
        delay = f"{calibration.mean[terms.DELAY]:z.2f} m (sd {sd[terms.DELAY]:.2f})"
        text += f"\n{'':13}a blocked link adds {delay}"
    if is_hidden:
        text += f"\n{'':13}this geometry hides the common offset (a survey would help)"
    return Report(
        method=method,
        n_ranges=log.n_ranges,
        n_used=int(anchors["ranges"].sum()) - rejected,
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
        swaps=reading.swaps,
        warnings=[
            *log_warnings(log, unheard),
            *setup_warnings(reading, calibration, anchors, hdop, has_walls),
            *(
                (f"tag {log.tags[ranges.tag]!r}: " if log.tags else "") + warning
                for ranges, solution in zip(logs, solutions, strict=True)
                for warning in piece_warnings(ranges, solution, log.start_s)
            ),
        ],
        score=score,
        source=log.source,
        columns=columns,
    )


def _anchor_table(
    logs: list[Ranges], solutions: list[Solution], noise_m: np.ndarray, calibration: Calibration
) -> pd.DataFrame:
    names = calibration.listed.names
    anchor = np.concatenate([ranges.anchor for ranges in logs])
    rejected = np.concatenate([solution.rejected for solution in solutions])
    residual_m = pd.Series(np.concatenate([solution.residual_m for solution in solutions]))
    return pd.DataFrame(
        {
            "anchor": names,
            "ranges": np.bincount(anchor, minlength=len(names)),
            "rejected": np.bincount(anchor[rejected], minlength=len(names)),
            "offset_m": calibration.offset_m,
            "residual_m": residual_m.groupby(anchor).median().reindex(range(len(names))),
            "noise_m": noise_m,
            "moved_m": np.linalg.norm(calibration.move_m, axis=1),
        }
    )


def _dilution(ranges: Ranges, solution: Solution, calibration: Calibration) -> tuple[float, float]:
    """At up to 500 times, with the anchors heard within a few rounds of each."""
    rows = np.arange(0, len(solution.time_s), -(-len(solution.time_s) // 500))
    middle = np.searchsorted(ranges.time_s, solution.time_s[rows])
    near = middle[:, None] + np.arange(-3 * ranges.round_length, 3 * ranges.round_length)
    heard = np.zeros((len(rows), len(ranges.site.names)), bool)
    np.put_along_axis(heard, ranges.anchor.take(near, mode="clip"), True, axis=1)
    return dilution(calibration.site, solution.position_m[rows], heard)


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
