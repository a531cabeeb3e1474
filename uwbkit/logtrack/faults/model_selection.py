"""Choosing how to read a log: its units, swapped ids, the tag's side, and any one blunder.

These faults are too gross for calibration, which is a local method. All four are handled alike.

1. A cheap test asks whether there is anything to explain. Most logs stop here.
2. A generator proposes hypotheses: `_units`, `_swaps`, `_sides`, or `hypotheses.propose`.
3. Each hypothesis is calibrated on the same data, and `judge` keeps the likely ones by

       log odds = log marginal likelihood + ln(prior odds) - penalty for anchors that still misfit

A log can be too short to calibrate on, and a factor of 100 is beyond calibration. Then the cheap
test's misfit decides alone.

`diagnose` runs before the log is tracked, and `reconsider` after. Wrong units are refused and never
corrected. If several hypotheses fit alike, all are kept, and the ellipses cover them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from uwbkit.logtrack.faults.hypotheses import MIX_UP_SHARE, ROUGH_M, Hypothesis, Snapshots, propose
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.screening import UNITS_PER_METRE, NotRangesError, Unit, tdoa_error
from uwbkit.logtrack.inputs.site import THIN_M, Hint, Site, check_layout, flatness, mirror_error
from uwbkit.logtrack.inputs.tables import quoted
from uwbkit.logtrack.model import measurement
from uwbkit.logtrack.model.binned_ranges import bin_log
from uwbkit.logtrack.model.loss import robust_sd
from uwbkit.logtrack.model.range_model import Calibration, uncalibrated
from uwbkit.logtrack.solve.calibration import LEAST_ROUNDS, calibrate
from uwbkit.logtrack.solve.fixes import (
    LEAST_TOLERANCE_M,
    find_fixes,
    rough_track,
    tolerance_of,
    windows,
)
from uwbkit.logtrack.solve.smoother import first_fit, refine
from uwbkit.logtrack.solve.solution import Solution
from uwbkit.logtrack.solve.steps import NOTABLE_M, Step, find_jumps

# A blunder is a fault over this fraction of the layout's span. _GROSS_M caps that threshold.
_GROSS, _GROSS_M = 0.1, 1.2
# With more anchors, the sound ones outvote a blunder, and no hypotheses are needed.
_MOST_ANCHORS = 12
_MOST_RANKED = 4
# Hypotheses within these log odds of the best (1 to 20) are kept, to suit a 95% ellipse.
_ALIKE = 3.0
# The penalty in log odds for an anchor that is always rejected, which Cauchy's loss finds too
# cheap.
_UNEXPLAINED = 4.0

# The windows of a `Sample`: enough to judge a fault that lasts for the whole log.
_N_WINDOWS = 40
# Where misfits decide, another unit or side must be better by this factor.
CLEARLY_BETTER = 3.0
# A common offset that is larger than this may be a wrong unit in disguise.
PLAUSIBLE_OFFSET_M = 2.0

# A swap is suspected if undoing it leaves no more than this fraction of the misfit.
_SWAP_GAIN = 0.6
# Only this many swaps are tried, among the anchors that misfit most. That is all, for ten anchors.
_MOST_PAIRS = 45

# A misfit over this fraction of the layout's span raises the question of units.
_GROSS_MISFIT = 0.03
_UNIT_NAMES = {1.0: "metres", 100.0: "centimetres", 1000.0: "millimetres", 1 / 0.3048: "feet"}
_UNIT_ADVICE = {"metres": "leave out `unit`", "feet": "convert them to metres"}

# The prior odds that a tag goes to both sides of flat anchors, against its keeping to a given one.
_CROSSING_ODDS = 0.02
_RANGES_FOR_A_SIDE = 20_000


class Scored(NamedTuple):
    """A hypothesis after calibration on the snapshots.

    `position_m` is the tag in each snapshot, and `calibration` is valid at the log's end, after any
    step. `n_left` counts the anchors that still misfit.
    """

    hypothesis: Hypothesis
    log_odds: float
    position_m: np.ndarray
    calibration: Calibration
    n_left: int


def judge(log_odds: Sequence[float] | np.ndarray) -> list[int]:
    """Which hypotheses remain, best first: those with odds of over 1 to 20 against the best."""
    order = np.argsort(np.negative(log_odds), kind="stable")
    return [k for k in order if log_odds[k] >= log_odds[order[0]] - _ALIKE]


def least_blunder_m(ranges: Ranges) -> float:
    """The smallest fault that needs a hypothesis. Calibration finds smaller ones by itself.

    It can do so only with a redundant anchor, so without one the threshold is at its floor.
    """
    site = ranges.site
    has_spare = len(site.names) > site.n_needed + (not ranges.has_moved)
    return float(np.clip(has_spare * _GROSS * site.span_m, ROUGH_M, _GROSS_M))


def fault_bound_m(ranges: Ranges, fitted: Calibration, misfit_m: float) -> float:
    """A rough upper bound on a blunder that a fit may have absorbed or left unexplained.

    It is the largest of three signs: the spread of the anchors' offsets, their moves, and the
    residuals beyond the noise. While it is small, the costly search for blunders is skipped.
    The factors are empirical.
    """
    moved_m = max(1.5 * np.abs(fitted.move_m).max(), _GROSS_M * min(fitted.misplaced.sum(), 0.9))
    left_m2 = max(4 * misfit_m**2, 9 * fitted.local_bias_m**2) - 16 * ranges.jitter_m**2
    return float(max(np.ptp(fitted.offset_m), moved_m, math.sqrt(max(left_m2, 0))))


def rank_hypotheses(
    ranges: Ranges,
    common_m: float = 0.0,
    given: Sequence[Hypothesis] = (),
    smoothed: Solution | None = None,
    steps_only: bool = False,
) -> list[Scored]:
    """The distinct hypotheses that are about as likely as the best, best first.

    `common_m` is a first estimate of the common offset. The `given` hypotheses compete with the
    proposed ones. If the log has been `smoothed`, that solution's step is tried, and its blockages
    are left out. With `steps_only`, no moves or offsets are proposed. The list is empty if there is
    no alternative to the listed site, or too little data to choose by.
    """
    n_anchors = len(ranges.site.names)
    if n_anchors > _MOST_ANCHORS or not (n_anchors > ranges.site.n_axes or ranges.has_moved):
        return []
    jumps, step = find_jumps(ranges.minus(common_m)), smoothed.step if smoothed else None
    if steps_only and not jumps and not step:
        return []
    blocked = smoothed.blocked if smoothed else np.empty(0, int)
    clear = ranges.select(np.delete(np.arange(len(ranges)), blocked))
    if len((snapshots := Snapshots(clear, common_m)).time_s) < LEAST_ROUNDS:
        return []
    # A still tag with no redundant anchor fits any fault, so none is sought unless its ranges
    # misfit.
    is_untested = n_anchors <= ranges.site.n_needed and not ranges.has_moved
    if is_untested and not _scored(snapshots, Hypothesis(ranges.site, common_m)).n_left:
        return []
    hypotheses = propose(snapshots, jumps, step, given, steps_only)
    if len(hypotheses) == 1:
        return []
    found = [_scored(snapshots, each) for each in hypotheses]
    kept: list[Scored] = []
    for each in (found[k] for k in judge([each.log_odds for each in found])):
        if all(
            _apart_m(each.calibration, each.hypothesis.step, old) > ROUGH_M
            and np.quantile(np.abs(each.position_m - old.position_m), 0.95) > NOTABLE_M / 2
            for old in kept
        ):
            kept.append(each)
    return kept[:_MOST_RANKED]


def disagreement_m(fitted: Calibration, step: Step | None, ranked: Sequence[Scored]) -> float:
    """The most that a hypothesis's anchor positions or offsets differ from those `fitted`.

    It is infinite if the two disagree about a step.
    """
    return max((_apart_m(fitted, step, each) for each in ranked), default=0.0)


def covering_rivals(ranked: Sequence[Scored]) -> Calibration:
    """The best hypothesis's calibration, with `hidden_m` raised to cover the others' tracks."""
    best = ranked[0]
    apart_m = max(np.linalg.norm(a.position_m - best.position_m, axis=1).max() for a in ranked)
    hidden_m = math.hypot(best.calibration.hidden_m, apart_m / 2)
    return replace(best.calibration, hidden_m=hidden_m, has_rivals=len(ranked) > 1)


def _scored(snapshots: Snapshots, hypothesis: Hypothesis) -> Scored:
    """Calibrate the snapshots from a hypothesis's starting point, and compute its log odds."""
    step = hypothesis.step
    snapshots = snapshots.split(step) if step else snapshots
    start = hypothesis._replace(site=snapshots.ranges.site) if step else hypothesis
    fitted = snapshots.calibrated(start.start(uncalibrated(start.site)))
    position_m, errors_m = snapshots.located(fitted)
    n_left = sum(np.median(each_m) > ROUGH_M for each_m in errors_m if len(each_m))
    log_odds = fitted.log_evidence - _UNEXPLAINED * n_left
    if step:
        # The last anchor is the copy made by `split`. Its offset refines the step's size.
        more_m = fitted.offset_m[-1] - fitted.offset_m[step.anchor]
        step = step._replace(size_m=step.size_m + (-more_m if step.ends_fault else more_m))
        hypothesis = hypothesis._replace(step=step if abs(step.size_m) > NOTABLE_M else None)
        fitted = fitted.of_anchors(np.arange(len(hypothesis.site.names)))
        fitted.mean[measurement.own_terms(step.anchor)[0]] += 0 if step.ends_fault else step.size_m
    return Scored(
        hypothesis,
        log_odds + math.log(hypothesis.prior_odds),
        position_m,
        hypothesis.end(fitted),
        n_left,
    )


def _apart_m(fitted: Calibration, step: Step | None, scored: Scored) -> float:
    other, other_step = scored.calibration, scored.hypothesis.step
    if step or other_step:
        return 0.0 if step and other_step and step.is_like(other_step) else np.inf
    moved_m = np.linalg.norm((fitted.site.position_m - other.site.position_m)[:, :2], axis=1)
    return float(max(moved_m.max(), np.ptp(fitted.offset_m - other.offset_m)))


class Sample:
    """About 40 windows from across a log, on which other units or ids can be tried quickly."""

    def __init__(self, ranges: Ranges) -> None:
        bounds = windows(ranges)
        bounds = bounds[:: -(-len(bounds) // _N_WINDOWS)]
        self.length = np.diff(bounds).ravel()
        self.bounds = np.column_stack([self.length.cumsum() - self.length, self.length.cumsum()])
        self.ranges = ranges.select(np.concatenate([np.arange(*each) for each in bounds]))
        self.whole, self.tolerance_m = ranges, tolerance_of(ranges)

    def fit(
        self, site: Site, range_m: np.ndarray, tolerance_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each window's misfit and each range's error, with other anchors or ranges."""
        trial = replace(self.ranges, site=site, range_m=range_m).minus(0.0)
        fixes = find_fixes(trial, self.bounds, tolerance_m)
        position_m = np.repeat(fixes.position_m, self.length, axis=0)
        return fixes.misfit_m, range_m - site.distance_m(position_m, trial.anchor)

    def fit_with_offset(self, site: Site) -> tuple[float, float, np.ndarray]:
        """Fit one offset common to all ranges. Returns the mean misfit, that offset, and residuals.

        A huge offset looks like a distant tag. So the search starts both from zero and from the
        offset that would put the tag in the middle of the layout. Differences have no such offset.
        Their misfit is the median, since whole stretches of them may mislead.
        """
        if site.is_tdoa:
            misfit_m, error_m = self.fit(site, self.ranges.range_m, self.tolerance_m)
            return float(np.median(misfit_m)), 0.0, error_m
        range_m, found = self.ranges.range_m, []
        middle_m = self.ranges.typical_m - site.span_m / 2
        for offset_m in (0.0, middle_m) if middle_m > PLAUSIBLE_OFFSET_M else (0.0,):
            for width in (5, 3, 2, 1):
                misfit_m, error_m = self.fit(site, range_m - offset_m, width * self.tolerance_m)
                offset_m += float(np.median(error_m))
            found.append((float(misfit_m.mean()), offset_m, error_m))
        return found[-1] if 2 * found[-1][0] < found[0][0] else found[0]


@dataclass(frozen=True)
class Diagnosis:
    """The `hypotheses` that fit the log about equally well, best first.

    There are several if several swaps fit, if the tag's side is undecided (`is_mirrored`), or if
    different blunders fit (`has_rivals`).
    """

    hypotheses: list[Hypothesis]
    is_mirrored: bool = False
    has_rivals: bool = False

    @property
    def swaps(self) -> list[tuple[str, str]]:
        """The ids that are taken to be swapped, and then any others that fit as well."""
        pairs = dict.fromkeys(each.swap for each in self.hypotheses if each.swap)
        return list(pairs) if self.hypotheses[0].swap else []


def diagnose(ranges: Ranges, unit: Unit, hint: Hint) -> Diagnosis:
    """Before tracking: check the units, look for swapped ids, and choose the tag's side."""
    sample, site = Sample(ranges), ranges.site
    if site.is_tdoa:
        return _with_side(ranges, Diagnosis(_read_differences(sample)), hint)
    misfit_m, offset_m, error_m = sample.fit_with_offset(site)
    check_units(sample, unit, misfit_m, offset_m)
    misfits = misfit_m > sample.tolerance_m / 2
    # A triangle with a swap has the shape of one with a misplaced corner, and may misfit little.
    is_triangle = len(site.names) == site.n_axes + 1 and ranges.has_moved
    most_m = misfit_m if is_triangle else _SWAP_GAIN * misfit_m
    swaps = _swaps(sample, most_m, error_m) if misfits or is_triangle else []
    hypotheses = [Hypothesis(site, _common_m(offset_m))]
    # One anchor's own fault can pass for a swap, or make the layout look flat.
    if swaps or (misfits and flatness(site.position_m).is_thin):
        hypotheses = _weighed(ranges, hypotheses[0], swaps)
    return _with_side(ranges, _diagnosis_of(hypotheses), hint)


def reconsider(
    ranges: Ranges, diagnosis: Diagnosis, hint: Hint, fitted: Calibration, smoothed: Solution | None
) -> Diagnosis:
    """After tracking: a new diagnosis if the fit points to one, and otherwise the same object.

    It changes if a blunder explains the log better than the `fitted` calibration, or if the anchors
    turn out to lie in a plane once fitted. Blunders are sought only if the ranges were `smoothed`.
    """
    if smoothed and not (diagnosis.swaps or ranges.site.is_tdoa):
        steps_only = fault_bound_m(ranges, fitted, float(smoothed.noise_m.max())) < ROUGH_M
        ranked = rank_hypotheses(ranges, diagnosis.hypotheses[0].common_m, (), smoothed, steps_only)
        used = [fitted]
        # Blockages were sought before calibration, and a blunder can look like one. So the
        # hypotheses are also compared with the uncalibrated start.
        if smoothed.blocked.size:
            used.append(diagnosis.hypotheses[0].start(uncalibrated(ranges.site)))
        apart_m = max(disagreement_m(each, smoothed.step, ranked) for each in used)
        if apart_m > least_blunder_m(ranges):
            other = _diagnosis_of([each.hypothesis for each in ranked])
            return _with_side(ranges, other, hint, ranked[0].calibration.site)
    was_thin, is_thin = (flatness(each.position_m).is_thin for each in (ranges.site, fitted.site))
    if is_thin and not was_thin and fitted.site.side is None and fitted.misplaced.max() > 0.5:
        return _with_side(ranges, diagnosis, hint, fitted.site)
    return diagnosis


def _read_differences(sample: Sample) -> list[Hypothesis]:
    """Refuse differences in another unit or of the wrong sign, and look for swapped ids."""
    ranges, site = sample.whole, sample.whole.site
    # By the triangle inequality, a difference is at most the distance between its anchors.
    apart_m = np.linalg.norm(np.diff(site.position_m[site.ends], axis=1)[:, 0], axis=1)
    size_m = np.quantile(np.abs(ranges.range_m), 0.75)
    share = np.quantile(np.abs(ranges.range_m) / (apart_m + ROUGH_M)[ranges.anchor], 0.75)
    # A small share is right for a tag in the middle, unless one of the two sizes is absurd too.
    if share > 1.25 or (share < 0.01 and (site.span_m > 100 or 0 < size_m < 1e-5)):
        raise NotRangesError(
            f"differences of about {size_m:.4g} m do not fit anchors {site.span_m:.4g} m apart: "
            "give the anchors in metres, and the differences as lengths, with their `unit`"
        )
    # In a symmetric layout, the opposite sign fits a mirrored track nearly as well. So the two are
    # compared window by window, and only near the anchors: on the ground, any reading may win.
    given, flipped = (
        find_fixes(replace(sample.ranges, range_m=each_m), sample.bounds, sample.tolerance_m)
        for each_m in (sample.ranges.range_m, -sample.ranges.range_m)
    )
    beyond_m = site.beyond_m(np.array([given.position_m, flipped.position_m]))
    is_near = (np.abs(beyond_m) < 1).all(axis=(0, 2))
    if is_near.sum() < _N_WINDOWS / 4 or not ranges.has_moved:
        return [Hypothesis(site)]
    lead = np.sign(given.misfit_m - flipped.misfit_m)[is_near]
    if lead.sum() > 3 * math.sqrt(len(lead)) and len(site.names) > site.n_axes + 1:  # a sign test
        raise NotRangesError(
            "the differences seem to have the wrong sign: each must be the distance to anchor "
            "minus that to other_anchor. Exchange those two columns"
        )
    misfit_m, sound_m = float(np.median(given.misfit_m)), 2.5 * sample.tolerance_m
    if misfit_m < sound_m:
        return [Hypothesis(site)]
    swaps = _swaps(sample, min(_SWAP_GAIN * misfit_m, sound_m), sample.fit_with_offset(site)[2])
    return swaps or [Hypothesis(site)]


def _diagnosis_of(hypotheses: list[Hypothesis]) -> Diagnosis:
    return Diagnosis(
        hypotheses, has_rivals=len(hypotheses) > 1 and not all(each.swap for each in hypotheses)
    )


def _common_m(offset_m: float) -> float:
    """The common offset to start from: zero if it is small enough for calibration to find."""
    return offset_m if abs(offset_m) > PLAUSIBLE_OFFSET_M / 2 else 0.0


def _weighed(ranges: Ranges, plain: Hypothesis, swaps: list[Hypothesis]) -> list[Hypothesis]:
    """Choose between the swaps and the ids as listed, with or without a blunder. Best first."""
    site, ranked = ranges.site, rank_hypotheses(ranges, plain.common_m, swaps)
    as_listed = [each for each in ranked if not each.hypothesis.swap]
    # Some swap often fits a still tag by chance, so a swap must be the only likely hypothesis.
    if not ranges.has_moved:
        is_swapped = bool(ranked) and not as_listed
    elif ranked:
        is_swapped = bool(ranked[0].hypothesis.swap)
    else:
        # With no ranking, a swap is believed only if there are anchors enough to make it unique.
        is_swapped = bool(swaps) and len(site.names) > site.n_axes + 1
    if is_swapped:
        return swaps + [each.hypothesis for each in as_listed]
    if disagreement_m(uncalibrated(site), None, as_listed[:1]) < least_blunder_m(ranges):
        return [plain]
    return sorted(
        (each.hypothesis for each in ranked), key=lambda hypothesis: bool(hypothesis.swap)
    )


def _with_side(
    ranges: Ranges, diagnosis: Diagnosis, hint: Hint, fitted: Site | None = None
) -> Diagnosis:
    """The diagnosis with the tag's side set, if the anchors are flat where they really stand."""
    best, *others = diagnosis.hypotheses
    start = best.start(uncalibrated(best.site, ranges.tag + 1))
    placed = start.applied_to(ranges)
    site = fitted or placed.site
    moved_m = np.linalg.norm(site.position_m - best.site.position_m, axis=1)
    try:
        site = check_layout(site, hint) if moved_m.any() and site.side is None else site
        sides = _sides(replace(placed, site=site))
    except ValueError as refusal:
        if moved_m.max() < ROUGH_M:
            raise
        name = quoted([site.names[moved_m.argmax()]])
        raise ValueError(f"anchor {name} seems misplaced. With it put right, {refusal}") from None
    sided = [best._replace(site=replace(best.site, side=each.side)) for each in sides]
    return replace(diagnosis, hypotheses=sided + others, is_mirrored=len(sides) > 1)


def _swaps(sample: Sample, most_m: float, error_m: np.ndarray) -> list[Hypothesis]:
    """The exchange of two ids that leaves least misfit, under `most_m`, and any that does as well.

    In a symmetric layout two different swaps give mirror images, and no log can tell them apart.
    """
    ranges, site = sample.ranges, sample.ranges.site
    ends = site.ends[ranges.anchor]
    heard = {a: (ends == a).any(axis=1) for a in np.unique(ends).tolist()}
    blame_m = {a: np.median(np.abs(error_m[rows])) for a, rows in heard.items()}
    pairs = sorted(combinations(heard, 2), key=lambda pair: -min(map(blame_m.__getitem__, pair)))
    tried = []
    for pair in sorted(pairs[:_MOST_PAIRS]):
        swap = Hypothesis.of_swap(site, *pair)
        cured_m, offset_m, _ = sample.fit_with_offset(swap.site)
        tried.append((cured_m, swap._replace(common_m=_common_m(offset_m))))
    best_m = min(cured_m for cured_m, _ in tried)
    alike_m = 1.1 * best_m + 0.01 * sample.tolerance_m
    return [swap for cured_m, swap in tried if cured_m < alike_m and best_m < most_m]


def check_units(sample: Sample, unit: Unit, misfit_m: float, offset_m: float) -> None:
    """Refuse ranges that fit the anchors badly as they are, and well in another unit.

    `misfit_m` is what they leave as they are, once the common `offset_m` is subtracted. A factor of
    100 or 1,000 is decided by the misfit alone. Feet must also win on the marginal likelihood,
    where that can be computed.
    """
    ranges, site = sample.ranges, sample.ranges.site
    # From afar, the tag's bearing can take up most of a wrong scale.
    is_hidden = sample.whole.is_afar and misfit_m > sample.tolerance_m
    is_gross = misfit_m > _GROSS_MISFIT * site.span_m or abs(offset_m) > PLAUSIBLE_OFFSET_M
    if not (is_hidden or is_gross):
        return

    def misfit(factor: float) -> float:
        """With ranges divided by `factor`, as a share of the anchors' span."""
        left_m = sample.fit(site, ranges.range_m / factor, _GROSS_MISFIT * site.span_m)[0]
        return float(np.median(left_m)) / site.span_m

    as_given = misfit(1.0)
    if as_given < _GROSS_MISFIT and not is_hidden:
        return
    is_out_of_reach = np.median(np.abs(site.rise_m)) > 2 * ranges.typical_m
    if is_out_of_reach and site.span_m < 10 * ranges.typical_m:
        raise NotRangesError(
            "the anchors stand further above or below the tag than its ranges reach: give "
            "`height_m` in metres, from the same zero as the anchors' z_m"
        )
    causes = {
        per_metre / UNITS_PER_METRE[unit]: f"they seem to be in {name}: "
        + _UNIT_ADVICE.get(name, f"give `unit` {name[0]}m")
        for per_metre, name in _UNIT_NAMES.items()
    }
    for per_metre, name in _UNIT_NAMES.items():
        cause = f"the anchors seem to be in {name}: give their positions in metres"
        causes.setdefault(1 / per_metre, cause)
    # Frequent error codes such as 65535 also fit better when everything shrinks to nothing.
    plausible = [f for f in causes if ranges.typical_m / f > _GROSS_MISFIT * site.span_m]
    misfits = {factor: misfit(factor) for factor in [1.0, *plausible]}
    factor = min(misfits, key=misfits.__getitem__)
    sizes = f"ranges of about {ranges.typical_m:.4g} m do not fit anchors {site.span_m:.4g} m apart"
    is_better = misfits[factor] * CLEARLY_BETTER < as_given
    slight = [each for each in causes if 0.2 < each < 5]
    if not is_better or factor in slight:
        # Any ranges fit a little better when stretched or shrunk, so feet need more proof.
        is_close = is_better and misfits[factor] < _GROSS_MISFIT / 2
        feet = [each for each in slight if each != 1]
        factor = _units(sample.whole, offset_m, feet) or (factor if is_close else 1.0)
    if factor != 1:
        raise NotRangesError(f"{sizes}, and {causes[factor]}")
    # By the triangle inequality, two ranges add up to at least the distance between their anchors.
    apart_m = np.linalg.norm(np.diff(site.position_m[ranges.anchor], axis=0), axis=1)
    if np.median(apart_m - ranges.range_m[1:] - ranges.range_m[:-1]) > PLAUSIBLE_OFFSET_M / 2:
        raise tdoa_error(f"{sizes}, and are too short for their circles to meet")


def _units(ranges: Ranges, offset_m: float, factors: list[float]) -> float | None:
    """The likeliest scale among 1 and `factors`, or None if the log does not decide.

    It does not if even that scale fits badly, or if a reading in metres fits about as well.
    """
    site = ranges.site
    sites = {
        factor: replace(site, position_m=site.position_m * factor, rise_m=site.rise_m * factor)
        for factor in factors
    }
    hypotheses = [Hypothesis(each, prior_odds=MIX_UP_SHARE) for each in sites.values()]
    if ranges.has_moved and (ranked := rank_hypotheses(ranges, offset_m, hypotheses)):
        factor_of = {id(scaled): factor for factor, scaled in sites.items()}
        factor, *rivals = (factor_of.get(id(each.hypothesis.site), 1.0) for each in ranked)
        if factor != 1 and 1 in rivals:
            return None
        fitted, in_metres = ranked[0].calibration, 1 / max(factor, 1)
        if fitted.local_bias_m * in_metres < NOTABLE_M and fitted.misplaced.sum() < 1.5:
            return factor
    return None


def _sides(ranges: Ranges) -> list[Site]:
    """The site with the tag's side of nearly flat anchors set, as the ranges decide it.

    There are three hypotheses: either side, and both. Sides differ by less than the noise of a
    snapshot, so each is calibrated on the binned ranges along its own smoothed track. If both sides
    remain, they are returned when their tracks are close, and the log is refused when they are not.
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
    noise_m = np.min([fit.noise_m for fit in fits], axis=0)
    blank = uncalibrated(site, ranges.tag + 1)
    bins = (bin_log(sample, fit.position_m, noise_m, fits[0].position_m) for fit in fits)
    if site.is_tdoa:  # the Gaussian log likelihood, if each window of a sample is one residual
        log_odds = [-_N_WINDOWS * math.log(fit.noise_m[0]) for fit in fits]
    else:
        log_odds = [calibrate(each, blank).log_evidence for each in bins]
    log_odds[2] += math.log(_CROSSING_ODDS)
    misfit_m = [robust_sd(fit.residual_m) for fit in fits[:2]]
    if len(judge(log_odds[:2])) == 2 and max(misfit_m) > CLEARLY_BETTER * min(misfit_m) + 1e-3:
        log_odds[np.argmax(misfit_m)] = -math.inf
    kept = judge(log_odds)
    if kept[0] == 2 or not {0, 1} <= set(kept):
        return [sites[kept[0]]]
    apart_m = float(np.median(np.linalg.norm(fits[0].position_m - fits[1].position_m, axis=1)))
    if apart_m > max(THIN_M, 2 * layout.thickness_m):
        raise mirror_error(layout)
    return [site] if layout.thickness_m > THIN_M else [sites[k] for k in kept if k < 2]


def sd_of_level_m(ranges: Ranges) -> float:
    """The sd of the height of a tag that is, as far as ranges show, in the plane of the anchors.

    A tag that is clearly off that plane has a mirror image, so its log is refused.
    """
    sample, site = Sample(ranges), ranges.site
    fixes = find_fixes(sample.ranges, sample.bounds, sample.tolerance_m)
    height_m = np.repeat(fixes.position_m[:, 2] - site.centre_m[2], sample.length)
    range_m = sample.ranges.range_m
    if np.median(np.hypot(range_m, height_m) - range_m) > LEAST_TOLERANCE_M:
        raise mirror_error(flatness(site.position_m))
    return max(float(np.median(np.abs(height_m))), THIN_M / 2)
