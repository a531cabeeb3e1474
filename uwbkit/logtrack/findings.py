"""The report's warnings. They describe what the estimator met, and never change the track."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from uwbkit.logtrack.calibration import Calibration
from uwbkit.logtrack.diagnosis import Reading
from uwbkit.logtrack.frames import quoted
from uwbkit.logtrack.loss import robust_sd
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.screening import BLIND, ScreenedLog
from uwbkit.logtrack.solution import Solution
from uwbkit.logtrack.steps import NOTABLE_M

LEAST_GAP_S = 1.0
_SILENT_ROUNDS = 50  # an anchor unheard for this many rounds of the others has dropped out
MANY_REJECTED = 0.2
_POOR_DILUTION = 6.0
_N_SHOWN = 4  # of a long list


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
    reading: Reading, calibration: Calibration, anchors: pd.DataFrame, hdop: float, has_walls: bool
) -> Iterator[str]:
    """What is wrong with the anchors or the boards."""
    if reading.swaps:
        first, *others = (f"{quoted(pair[:1])} and {quoted(pair[1:])}" for pair in reading.swaps)
        yield f"the ids {first} seem to be swapped, and were exchanged for this track." + (
            f" Exchanging {some(others)} fits as well, and the ellipses cover that too."
            if others
            else ""
        )
    if reading.is_mirrored:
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
    if hdop > _POOR_DILUTION:
        yield (
            f"the layout multiplies range errors by about {hdop:.0f}. Spread the anchors around "
            "the track."
        )


def anchor_faults(calibration: Calibration, has_walls: bool) -> Iterator[str]:
    """The anchors that calibration moved or corrected."""
    site, chance, names = calibration.site, calibration.misplaced, np.array(calibration.site.names)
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
    modelled = np.isnan(solution.process_noise)  # the survey's law expects wide errors
    if not modelled and (
        misfit_m > max(1.5 * NOTABLE_M, 0.02 * ranges.typical_m)
        or solution.rejected.mean() > MANY_REJECTED
    ):
        yield (
            f"the ranges misfit the track by {misfit_m:.2f} m, and {solution.rejected.mean():.0%} "
            "were rejected. Check the anchors' ids and positions, the height and the units."
        )
    if solution.blocked.size:
        blocked = [names[a] for a in np.unique(ranges.anchor[solution.blocked])]
        yield (
            f"links to {quoted(blocked)} were blocked, for "
            f"{solution.blocked.size / len(ranges):.0%} of the ranges. The delay was taken out."
        )
    if step := solution.step:
        how = "long" if (step.size_m > 0) != step.is_cure else "short"
        at = f"{step.time_s - start_s:.1f} s"
        when = f"until {at}" if step.is_cure else f"from {at} on"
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
    """On a large site the tag asks only the nearest anchors, so the others are silent."""
    return len(ranges.site.names) <= 1.25 * ranges.round_length + 0.5


def _silences(ranges: Ranges) -> Iterator[tuple[int, float, float]]:
    """Each anchor's longest silence, if the tag then heard fewer anchors than it usually does."""
    for a, rows in enumerate(ranges.by_anchor):
        heard = np.r_[0, rows, len(ranges) - 1]
        k = np.diff(heard).argmax()
        first, last = heard[k : k + 2]
        from_s, to_s = ranges.time_s[[first, last]]
        long = last - first > min(_SILENT_ROUNDS * ranges.round_length, len(ranges) / 4)
        if long and to_s - from_s > max(2 * LEAST_GAP_S, 10 * ranges.round_s) and _asks_all(ranges):
            yield a, from_s, to_s
