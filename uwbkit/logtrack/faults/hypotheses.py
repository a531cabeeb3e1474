"""Fault hypotheses, and the snapshots of the log from which they are proposed.

Calibration is a local method. After a blunder, such as an anchor listed metres from its place, it
can converge to a wrong minimum, with the track rotated or mirrored. A `Hypothesis` is another
starting point for it, with at most one blunder undone. `model_selection` scores them.

To propose one, a suspect anchor is left out and the tag is located by the other anchors. The
suspect's own ranges from those positions then give its offset or its true position.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.site import Site
from uwbkit.logtrack.model import measurement
from uwbkit.logtrack.model import range_model as model
from uwbkit.logtrack.model.binned_ranges import BinnedRanges, cell_size_m
from uwbkit.logtrack.model.loss import CAUCHY_WIDTH, loss
from uwbkit.logtrack.model.range_model import USUAL_LOCAL_BIAS_M, Calibration
from uwbkit.logtrack.solve.calibration import calibrate
from uwbkit.logtrack.solve.fixes import (
    LEAST_TOLERANCE_M,
    Fixes,
    candidate_fixes,
    find_fixes,
    misfit_of,
)
from uwbkit.logtrack.solve.steps import Jump, Step

_N_SNAPSHOTS = 40

# The accuracy of a proposed offset or position. A smaller fault needs no hypothesis.
ROUGH_M = 0.3
# How many anchors are left out in turn, and how many offsets and positions are tried for each.
_N_SUSPECTS, _N_EACH = 4, 3
_N_JUMPS, _N_STEPS = 16, 3  # the clearest jumps are tried, and the best fitting kept
# The z-score given to a step that the smoother has found: that of the faintest jump.
_FOUND_Z_SCORE = 3.0
# One blunder explains a log if undoing it leaves this fraction of the misfit, or a sound radio's.
_CURED_SHARE, _CURED_M = 0.6, 0.08
# The common offset of uncalibrated boards.
_USUAL_DELAY_M = 0.5
# The prior probability that a given pair of ids is swapped, or that a file is in feet.
MIX_UP_SHARE = 0.003
# The prior probability that an anchor is off by a given length, within a factor of e.
_MOVE_SHARE = 0.01
# The prior probability of a step at a given time, and its cap where the ranges show a clear jump.
_STEP_SHARE, _JUMP_SHARE = 5e-5, 0.3
# A factor for unlikely faults: one that shortens ranges, or a slight step that lasts.
_ODD_SHARE = 0.03


class Snapshots:
    """The ranges of all anchors, median-filtered and interpolated to about 40 instants of the log.

    Each snapshot has one position, so no motion model is needed, and every hypothesis can be scored
    quickly on the same data. In `ranges`, the time is the snapshot's number, and `time_s` holds the
    real times. Snapshots with too few anchors are left out. Until they are calibrated, all ranges
    are taken to be long by `common_m`. `n_places` counts the distinct cells that they visit.
    """

    def __init__(self, log: Ranges, common_m: float) -> None:
        self.common_m = common_m
        at_s = np.unique(np.quantile(log.time_s, np.linspace(0.01, 0.99, _N_SNAPSHOTS)))
        table_m = np.full((len(at_s), len(log.site.names)), np.nan)
        for a, rows in enumerate(log.by_anchor):
            if len(rows) > 1:
                time_s = log.time_s[rows]
                lapse_s = np.diff(time_s, prepend=-np.inf, append=np.inf)
                is_heard = lapse_s[np.searchsorted(time_s, at_s)] < 3 * log.round_s
                steady_m = ndimage.median_filter(log.range_m[rows], 5, mode="nearest")
                table_m[is_heard, a] = np.interp(at_s[is_heard], time_s, steady_m)
        is_enough = np.isfinite(table_m).sum(axis=1) > log.site.n_axes
        self.time_s, table_m = at_s[is_enough], table_m[is_enough]
        self.number, anchor = map(np.ascontiguousarray, np.nonzero(np.isfinite(table_m)))
        self.ranges = Ranges(1.0 * self.number, anchor, table_m[self.number, anchor], log.site)
        places = np.nan_to_num((table_m - table_m[:1]) / cell_size_m(log.minus(common_m))).round()
        # The median filter leaves about 0.6 of the noise.
        self.noise_m = math.hypot(USUAL_LOCAL_BIAS_M, 0.6 * log.jitter_m)
        self.n_places = len(np.unique(places + 0.0, axis=0))

    @property
    def misfit_m(self) -> float:
        """The mean misfit of the snapshots' fixes, before calibration."""
        return float(self.fixes().misfit_m.mean())

    def split(self, step: Step) -> "Snapshots":
        """The snapshots minus a step, whose exact size calibration can then estimate.

        For that, the affected ranges go to a copy of their anchor, which has an offset of its own.
        """
        ranges, n_anchors, other = self.ranges, len(self.ranges.site.names), copy(self)
        bias_m = step.bias_m(self.time_s[self.number], ranges.anchor)
        other.ranges = replace(
            ranges.minus(bias_m),
            anchor=np.where(bias_m, n_anchors, ranges.anchor),
            site=ranges.site.only(np.r_[:n_anchors, step.anchor]),
        )
        return other

    def fixes(self, calibration: Calibration | None = None) -> Fixes:
        """The tag's position in each snapshot."""
        return find_fixes(self._read(calibration), bounds_of(self.ranges), LEAST_TOLERANCE_M)

    def located(
        self, calibration: Calibration | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Those positions, and each anchor's absolute residuals against them."""
        ranges, position_m = self._read(calibration), self.fixes(calibration).position_m
        error_m = ranges.residual_m(position_m[self.number])
        return position_m, [np.abs(error_m[rows]) for rows in ranges.by_anchor]

    def calibrated(self, now: Calibration) -> Calibration:
        """Alternate fixes and calibration. Snapshots of one place share a bias, so count as one."""
        none = np.zeros(len(self.number))
        for _ in range(2):
            bins = BinnedRanges(
                cell=self.number,
                anchor=self.ranges.anchor,
                tag=0 * self.number,
                place_m=self.fixes(now).position_m[self.number],
                known_m=none + np.nan,
                range_m=self.ranges.range_m,
                variance_m2=none + self.noise_m**2,
                nlos=none,
            )
            now = calibrate(bins, now, 3, 1000, n_copies=(self.number[-1] + 1) / self.n_places)
        return now

    def _read(self, calibration: Calibration | None) -> Ranges:
        ranges = self.ranges
        return calibration.applied_to(ranges) if calibration else ranges.minus(self.common_m)


def bounds_of(snapshots: Ranges) -> np.ndarray:
    """The first and past-the-last rows (W, 2) of each snapshot."""
    edges = np.flatnonzero(np.diff(snapshots.time_s, prepend=-1, append=np.inf))
    return np.column_stack([edges[:-1], edges[1:]])


class Hypothesis(NamedTuple):
    """A `site` whose ranges are all long by about `common_m`, with at most one blunder.

    - The `anchor` reads `offset_m` too long.
    - The `anchor` stands `move_m` from its listed position. The move is the complex number x + iy.
    - The ranges have a `step`.
    - Two ids were exchanged. `swap` names them, and `site` has them put right.

    `prior_odds` are those against no blunder, as far as calibration's own prior does not count
    them.
    """

    site: Site
    common_m: float = 0.0
    anchor: int = 0
    offset_m: float = 0.0
    move_m: complex = 0.0
    step: Step | None = None
    swap: tuple[str, str] | None = None
    prior_odds: float = 1.0

    @staticmethod
    def of_swap(site: Site, first: int, second: int) -> "Hypothesis":
        """The hypothesis that two anchors have each other's ids."""
        order, pair = np.arange(len(site.names)), (site.names[first], site.names[second])
        order[[first, second]] = second, first
        swapped = replace(site.only(order), names=site.names)
        return Hypothesis(swapped, swap=pair, prior_odds=MIX_UP_SHARE)

    @property
    def has_blunder(self) -> bool:
        """Whether anything but the common offset is taken to be wrong."""
        return bool(self.offset_m or self.move_m or self.step or self.swap)

    def start(self, before: Calibration) -> Calibration:
        """The starting point for calibration, with the blunder undone and its prior widened.

        A moved anchor is listed at its proposed position, with an sd of `ROUGH_M`.
        """
        site, mean, term = self.site, before.mean.copy(), measurement.own_terms(self.anchor)[0]
        if self.move_m:
            position_m = site.position_m.copy()
            sd_m = np.zeros((len(site.names), 3)) if site.sd_m is None else site.sd_m.copy()
            position_m[self.anchor, :2] += self.move_m.real, self.move_m.imag
            sd_m[self.anchor, :2] = ROUGH_M
            site = replace(site, position_m=position_m, sd_m=sd_m)
        prior = model.prior_of(site, before.n_tags)
        sd = prior.sd.copy()
        mean[measurement.OFFSET] += self.common_m
        mean[term], sd[term] = mean[term] + self.offset_m, np.maximum(sd[term], abs(self.offset_m))
        return replace(before, listed=site, prior=prior._replace(sd=sd), mean=mean)

    def end(self, fitted: Calibration) -> Calibration:
        """Express a calibration that began at `start` relative to the anchors as first listed."""
        mean, misplaced = fitted.mean.copy(), fitted.misplaced.copy()
        mean[measurement.own_terms(self.anchor)[1:3]] += self.move_m.real, self.move_m.imag
        misplaced[self.anchor] = max(misplaced[self.anchor], bool(self.move_m))
        return replace(fitted, listed=self.site, mean=mean, misplaced=misplaced)


def propose(
    snapshots: Snapshots,
    jumps: list[Jump],
    found: Step | None,
    given: Sequence[Hypothesis],
    steps_only: bool,
) -> list[Hypothesis]:
    """Every hypothesis worth scoring: no blunder, steps, those `given`, and one faulty anchor."""
    plain = Hypothesis(snapshots.ranges.site, snapshots.common_m)
    hypotheses = [plain, *_step_hypotheses(snapshots, jumps, found)]
    if plain.common_m:  # a blunder can mimic a common offset, so each is also tried without it
        hypotheses += [each._replace(common_m=0.0) for each in hypotheses]
    return [*hypotheses, *given, *([] if steps_only else _anchor_hypotheses(snapshots))]


def _anchor_hypotheses(snapshots: Snapshots) -> list[Hypothesis]:
    """Moves and offsets of one anchor that leave about the least misfit, if that is small."""
    ranges, blame_m = snapshots.ranges, [each_m.sum() for each_m in snapshots.located()[1]]
    suspects = [
        a
        for a in np.argsort(blame_m)[-_N_SUSPECTS:]
        if len(rows := ranges.by_anchor[a]) > 2
        # An anchor whose ranges are far too long for the site is broken, and not misplaced.
        and np.median(ranges.range_m[rows]) < 2 * ranges.reach_m
    ]
    # With few anchors, a common offset distorts every proposal, so the usual one is tried too.
    is_few = ranges.round_length <= ranges.site.n_needed + 1
    commons_m = sorted({0.0, is_few * _USUAL_DELAY_M, snapshots.common_m})
    found = [each for m in commons_m for a in suspects for each in _faults_of(ranges, m, a)]
    least_m = min((misfit_m for misfit_m, _ in found), default=np.inf)
    # If even the best leaves much misfit, the log has many faults and not one blunder.
    if least_m > max(_CURED_SHARE * snapshots.misfit_m, _CURED_M, snapshots.noise_m):
        return []
    most_m = 1.5 * least_m + LEAST_TOLERANCE_M / 2
    good = [each for misfit_m, each in found if misfit_m < most_m]
    return [each for each in good if abs(each.offset_m + each.move_m) > ROUGH_M]


def _step_hypotheses(
    snapshots: Snapshots, jumps: list[Jump], found: Step | None
) -> list[Hypothesis]:
    """Steps at the jumps that fit best, at a step `found` by the smoother, and at its time.

    A falling step is tried both ways: as the end of a long reading, and as the start of a short
    one.
    """
    first_s, last_s = np.quantile(snapshots.time_s, [0.05, 0.95])
    jumps = [
        Jump(z_score, step._replace(ends_fault=step.size_m < 0))
        for z_score, step in sorted(jumps, reverse=True)
        if first_s < step.time_s < last_s
    ]
    most_m = 1.1 * snapshots.misfit_m

    def best_fitting(some: list[Jump]) -> list[Jump]:
        tried = sorted((snapshots.split(each.step).misfit_m, each) for each in some)
        return [each for misfit_m, each in tried[:_N_STEPS] if misfit_m < most_m]

    chosen = best_fitting(jumps[:_N_JUMPS])
    if found:  # a fit dates a step well, but may lay it on the wrong anchor
        others = [
            Jump(_FOUND_Z_SCORE, Step(size_m, found.time_s, a, ends_fault=size_m < 0))
            for a in range(len(snapshots.ranges.site.names))
            for size_m in (found.size_m, -found.size_m)
            if a != found.anchor
        ]
        chosen += [Jump(_FOUND_Z_SCORE, found), *best_fitting(others)]
    hypotheses = []
    for z_score, step in chosen:
        # Real noise has heavier tails than a Gaussian, so the odds grow as exp(z^2 / 3), not
        # exp(z^2 / 2).
        prior_odds = math.exp(min(math.log(_STEP_SHARE) + z_score**2 / 3, math.log(_JUMP_SHARE)))
        prior_odds *= 1 if abs(step.size_m) > ROUGH_M else _ODD_SHARE
        hypotheses.append(
            Hypothesis(snapshots.ranges.site, snapshots.common_m, step=step, prior_odds=prior_odds)
        )
        if step.ends_fault:
            short = step._replace(ends_fault=False)
            hypotheses.append(
                hypotheses[-1]._replace(step=short, prior_odds=prior_odds * _ODD_SHARE)
            )
    return hypotheses


def _faults_of(ranges: Ranges, common_m: float, a: int) -> Iterator[tuple[float, Hypothesis]]:
    """The best offsets and positions of anchor `a`, each with the misfit that it leaves.

    Every residual of the anchor, against fixes made without it, is a candidate offset. Every
    crossing of two of its range circles, drawn around those fixes, is a candidate position.
    """
    site, rows, ranges = ranges.site, ranges.by_anchor[a], ranges.minus(common_m)
    others, heard = ranges.select(ranges.anchor != a), ranges.time_s[rows].astype(int)
    # Too few others leave a mirror image, so each snapshot keeps all its solutions.
    fix_m, cost = candidate_fixes(others, bounds_of(others), LEAST_TOLERANCE_M)
    cost *= np.diff(bounds_of(others))
    elsewhere = np.delete(cost, heard, axis=0).min(axis=1).sum()

    def misfit_m(error_m: np.ndarray) -> np.ndarray:
        own = loss(error_m * (CAUCHY_WIDTH / LEAST_TOLERANCE_M))
        total = (cost[heard] + own).min(axis=2).sum(axis=1) + elsewhere
        return misfit_of(total / len(ranges), LEAST_TOLERANCE_M)

    away_m, range_m = fix_m[heard] - site.position_m[a], ranges.range_m[rows, None]
    tag_m, rise_m = away_m[..., :2] @ [1, 1j], away_m[..., 2:].sum(axis=2) + site.rise_m[a]
    long_m = range_m - np.hypot(np.abs(tag_m), rise_m)
    # The prior odds are the true prior's density at the fault, over the density of the wider prior
    # that `Hypothesis.start` puts in its place.
    for left_m, offset_m in _best(long_m.ravel(), misfit_m(long_m - long_m.reshape(-1, 1, 1))):
        widened = NormalDist(0, max(abs(offset_m), ROUGH_M))
        prior_odds = model.offset_density(offset_m) / widened.pdf(offset_m)
        prior_odds = max(prior_odds, _MOVE_SHARE * (1 if offset_m > 0 else _ODD_SHARE))
        yield left_m, Hypothesis(site, common_m, a, offset_m=offset_m, prior_odds=prior_odds)
    if site.sd_m is not None and site.sd_m[a, :2].any():
        return  # the user has said how far off this anchor can be, and calibration allows for that
    moves_m = _crossings(tag_m, np.sqrt(np.maximum(range_m**2 - rise_m**2, 1e-6)))
    error_m = range_m - np.hypot(np.abs(tag_m - moves_m[:, None, None]), rise_m)
    for left_m, move_m in _best(moves_m, misfit_m(error_m)):
        prior_odds = _MOVE_SHARE * (ROUGH_M / max(abs(move_m), ROUGH_M)) ** 2
        yield left_m, Hypothesis(site, common_m, a, move_m=move_m, prior_odds=prior_odds)


def _best(faults_m: np.ndarray, misfit_m: np.ndarray) -> Iterator[tuple[float, Any]]:
    """Yield (misfit, fault) for the few best faults that are well apart from each other."""
    for _ in range(_N_EACH):
        k = misfit_m.argmin()
        yield misfit_m[k], faults_m[k]
        misfit_m = np.where(np.abs(faults_m - faults_m[k]) < 3 * ROUGH_M, np.inf, misfit_m)


def _crossings(centre_m: np.ndarray, radius_m: np.ndarray) -> np.ndarray:
    """Where circles (W, S) cross those of a later snapshot, or come nearest, as x + iy."""
    other_m, other_radius_m = (
        np.roll(each, len(each) // 3, axis=0)[:, None] for each in (centre_m, radius_m)
    )
    centre_m, radius_m = centre_m[..., None], radius_m[..., None]
    away_m = other_m - centre_m + 1e-9
    cosine = (radius_m**2 + np.abs(away_m) ** 2 - other_radius_m**2) / (2 * radius_m * abs(away_m))
    angle = np.angle(away_m) + np.multiply.outer([1, -1], np.arccos(cosine.clip(-1, 1)))
    return np.unique((centre_m + radius_m * np.exp(1j * angle)).round(1))
