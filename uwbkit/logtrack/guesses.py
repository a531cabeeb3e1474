"""Guesses at a blunder: one anchor that is far from its place, or reads far too long.

Calibration takes small steps, and a blunder can leave it in the wrong valley, with the track
turned or mirrored. So each suspect is left out in turn, and found again from the others' fixes.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from uwbkit.logtrack import terms
from uwbkit.logtrack.calibration import Calibration
from uwbkit.logtrack.fixes import LEAST_TOLERANCE_M, candidate_fixes, misfit_of
from uwbkit.logtrack.loss import CAUCHY_WIDTH, loss
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.site import Site
from uwbkit.logtrack.snapshots import Snapshots, bounds_of
from uwbkit.logtrack.steps import Jump, Step

ROUGH_M = 0.3  # how good a guess is
_N_SUSPECTS, _N_EACH = 4, 3  # anchors that are left out, and offsets and places tried for each
_N_JUMPS, _N_STEPS = 16, 3  # the clearest jumps are tried, and the best fitting kept
_FOUND_CLARITY = 3.0  # a step that a fit has found counts as the faintest jump
_CURED_SHARE, _CURED_M = 0.6, 0.08  # of the misfit, or a healthy radio's
_USUAL_DELAY_M = 0.5
# Prior probabilities.
MIX_UP_SHARE = 0.003  # that a given pair of ids is swapped, or that a file is in feet
_MOVE_SHARE = 0.01  # that an anchor is off by a given length, within a factor of e
_STEP_SHARE, _JUMP_SHARE = 5e-5, 0.3  # of a step at a given time; at most, where a jump shows
_ODD_SHARE = 0.03  # that a fault makes ranges short, or that a slight step lasts


class Guess(NamedTuple):
    """A `site` whose ranges are all long by about `common_m`, and at most one blunder.

    An `anchor` may read `offset_m` long or stand `move_m` away, as x + iy, or the ranges may have a
    `step`, or the site may be the listed one with a `swap` of two ids undone. `share` holds the
    prior odds that calibration does not count.
    """

    site: Site
    common_m: float = 0.0
    anchor: int = 0
    offset_m: float = 0.0
    move_m: complex = 0.0
    step: Step | None = None
    swap: tuple[str, str] | None = None
    share: float = 1.0

    def start(self, before: Calibration) -> Calibration:
        """Where calibration is to begin. A moved anchor is listed anew, as only roughly known."""
        site, mean, term = self.site, before.mean.copy(), terms.own_terms(self.anchor)[0]
        if self.move_m:
            position_m = site.position_m.copy()
            sd_m = np.zeros((len(site.names), 3)) if site.sd_m is None else site.sd_m.copy()
            position_m[self.anchor, :2] += self.move_m.real, self.move_m.imag
            sd_m[self.anchor, :2] = ROUGH_M
            site = replace(site, position_m=position_m, sd_m=sd_m)
        prior = terms.prior_of(site, before.n_tags)
        sd = prior.sd.copy()
        mean[terms.OFFSET] += self.common_m
        mean[term], sd[term] = mean[term] + self.offset_m, np.maximum(sd[term], abs(self.offset_m))
        return replace(before, listed=site, prior=prior._replace(sd=sd), mean=mean)

    def end(self, fitted: Calibration) -> Calibration:
        """A calibration from that start, in terms of the site as it was listed."""
        mean, misplaced = fitted.mean.copy(), fitted.misplaced.copy()
        mean[terms.own_terms(self.anchor)[1:3]] += self.move_m.real, self.move_m.imag
        misplaced[self.anchor] = max(misplaced[self.anchor], bool(self.move_m))
        return replace(fitted, listed=self.site, mean=mean, misplaced=misplaced)


def swap_of(site: Site, first: int, second: int) -> Guess:
    """The guess that two anchors have each other's ids."""
    order, pair = np.arange(len(site.names)), (site.names[first], site.names[second])
    order[[first, second]] = second, first
    swapped = replace(site.only(order), names=site.names)
    return Guess(swapped, swap=pair, share=MIX_UP_SHARE)


def lasting_faults(snapshots: Snapshots) -> list[Guess]:
    """The moves and offsets of one anchor that leave about the least misfit."""
    ranges, blame_m = snapshots.ranges, [each_m.sum() for each_m in snapshots.located()[1]]
    suspects = [
        a
        for a in np.argsort(blame_m)[-_N_SUSPECTS:]
        if len(rows := ranges.by_anchor[a]) > 2
        and np.median(ranges.range_m[rows]) < 2 * ranges.reach_m  # or it is just broken
    ]
    # With few anchors, a delay that is common to all bends every guess.
    is_few = ranges.round_length <= ranges.site.n_needed + 1
    commons_m = sorted({0.0, is_few * _USUAL_DELAY_M, snapshots.common_m})
    found = [each for m in commons_m for a in suspects for each in _faults_of(ranges, m, a)]
    least_m = min((misfit_m for misfit_m, _ in found), default=np.inf)
    # A guess that leaves more misfit has met many faults, and not one blunder.
    if least_m > max(_CURED_SHARE * snapshots.misfit_m, _CURED_M, snapshots.noise_m):
        return []
    most_m = 1.5 * least_m + LEAST_TOLERANCE_M / 2
    return [
        guess
        for misfit_m, guess in found
        if misfit_m < most_m and abs(guess.offset_m + guess.move_m) > ROUGH_M
    ]


def lasting_jumps(snapshots: Snapshots, jumps: list[Jump], found: Step | None) -> list[Guess]:
    """The jumps that leave no more misfit if they last, a step `found` by a fit, and its rivals."""
    first_s, last_s = np.quantile(snapshots.time_s, [0.05, 0.95])
    jumps = [
        Jump(clarity, step._replace(is_cure=step.size_m < 0))
        for clarity, step in sorted(jumps, reverse=True)
        if first_s < step.time_s < last_s
    ]
    most_m = 1.1 * snapshots.misfit_m

    def best_fitting(some: list[Jump]) -> list[Jump]:
        tried = sorted((snapshots.split(each.step).misfit_m, each) for each in some)
        return [each for misfit_m, each in tried[:_N_STEPS] if misfit_m < most_m]

    chosen = best_fitting(jumps[:_N_JUMPS])
    if found:  # a fit dates a step well, but may lay it on the wrong anchor
        others = [
            Jump(_FOUND_CLARITY, Step(size_m, found.time_s, a, is_cure=size_m < 0))
            for a in range(len(snapshots.ranges.site.names))
            for size_m in (found.size_m, -found.size_m)
            if a != found.anchor
        ]
        chosen += [Jump(_FOUND_CLARITY, found), *best_fitting(others)]
    guesses = []
    for clarity, step in chosen:
        # Noise makes more faint jumps than a Gaussian would, so a jump's odds grow more slowly.
        share = math.exp(min(math.log(_STEP_SHARE) + clarity**2 / 3, math.log(_JUMP_SHARE)))
        share *= 1 if abs(step.size_m) > ROUGH_M else _ODD_SHARE
        guesses.append(Guess(snapshots.ranges.site, snapshots.common_m, step=step, share=share))
        if step.is_cure:
            short = step._replace(is_cure=False)
            guesses.append(guesses[-1]._replace(step=short, share=share * _ODD_SHARE))
    return guesses


def _faults_of(ranges: Ranges, common_m: float, a: int) -> Iterator[tuple[float, Guess]]:
    """One anchor's best offsets and places, each with the misfit that it leaves."""
    site, rows, ranges = ranges.site, ranges.by_anchor[a], ranges.less(common_m)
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
    # Each share is the prior's density there, over that which `Guess.start` puts in its place.
    for left_m, offset_m in _best(long_m.ravel(), misfit_m(long_m - long_m.reshape(-1, 1, 1))):
        widened = NormalDist(0, max(abs(offset_m), ROUGH_M))
        share = terms.offset_density(offset_m) / widened.pdf(offset_m)
        share = max(share, _MOVE_SHARE * (1 if offset_m > 0 else _ODD_SHARE))
        yield left_m, Guess(site, common_m, a, offset_m=offset_m, share=share)
    moves_m = _crossings(tag_m, np.sqrt(np.maximum(range_m**2 - rise_m**2, 1e-6)))
    error_m = range_m - np.hypot(np.abs(tag_m - moves_m[:, None, None]), rise_m)
    for left_m, move_m in _best(moves_m, misfit_m(error_m)):
        share = _MOVE_SHARE * (ROUGH_M / max(abs(move_m), ROUGH_M)) ** 2
        yield left_m, Guess(site, common_m, a, move_m=move_m, share=share)


def _best(faults_m: np.ndarray, misfit_m: np.ndarray) -> Iterator[tuple[float, Any]]:
    """The few distinct faults that leave the least misfit, each after that misfit."""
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
