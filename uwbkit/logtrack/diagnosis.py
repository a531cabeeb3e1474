"""Faults too gross for calibration's small steps: units, swapped ids, a mirror image, a blunder.

Each is a rival reading of the log, which is tried on a sample and weighed on snapshots.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from uwbkit.logtrack.accounts import accounts_of, strain_m, upset
from uwbkit.logtrack.calibration import Calibration, uncalibrated
from uwbkit.logtrack.guesses import MIX_UP_SHARE, ROUGH_M, Guess
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.sample import PLAUSIBLE_OFFSET_M, Sample
from uwbkit.logtrack.screening import Unit
from uwbkit.logtrack.sides import sides_of
from uwbkit.logtrack.site import Site, flatness
from uwbkit.logtrack.solution import Solution
from uwbkit.logtrack.units import check_units

_SWAP_GAIN = 0.6  # a swap is suspected if undoing it leaves this share of the misfit
_MOST_PAIRS = 45  # the likeliest of them; all, for up to ten anchors


@dataclass(frozen=True)
class Reading:
    """The `guesses` that fit the log alike, best first, and a rough offset to start from.

    There are several if `swaps` names several pairs of ids, if `is_mirrored`, or if a blunder has
    several accounts.
    """

    guesses: list[Guess]
    offset_m: float
    swaps: list[tuple[str, str]]
    is_mirrored: bool

    @property
    def has_rivals(self) -> bool:
        """Whether there are guesses besides swaps and mirror images."""
        return len(self.guesses) > max(len(self.swaps), 1) + self.is_mirrored


def diagnose(ranges: Ranges, unit: Unit) -> Reading:
    """Find how to read the log, or refuse it."""
    sample, site = Sample(ranges), ranges.site
    misfit_m, offset_m, error_m = sample.fit_with_offset(site)
    check_units(sample, unit, misfit_m, offset_m)
    misfits = misfit_m > sample.tolerance_m / 2
    swapped = _swaps(sample, misfit_m, error_m) if misfits else {}
    guesses = [Guess(each, share=MIX_UP_SHARE) for each in swapped.values()]
    offset_m = sample.fit_with_offset(guesses[0].site)[1] if guesses else offset_m
    offset_m = offset_m if abs(offset_m) > PLAUSIBLE_OFFSET_M / 2 else 0.0
    # One anchor's own fault can pass for a swap, or make the layout look flat.
    if swapped or (misfits and flatness(site.position_m).is_thin):
        accounts = accounts_of(ranges.less(offset_m), guesses)
        own = [each.guess for each in accounts if each.guess.site is site]
        # Some swap often suits a still tag by chance, so there it must have no rival.
        is_best = not accounts or accounts[0].guess.site is not site
        if swapped and is_best and (ranges.has_moved or (accounts and not own)):
            guesses += own
        else:
            rivals = [each.guess for each in accounts if each.guess.site is not site]
            guesses, swapped = own + rivals if upset(uncalibrated(site), None, accounts) else [], {}
    return _reading(ranges, guesses or [Guess(site)], offset_m, list(swapped))


def reconsider(ranges: Ranges, reading: Reading, fitted: Calibration, seen: Solution) -> Reading:
    """Read the log anew if a blunder explains it in a way that the smoother did not find."""
    is_calm = strain_m(fitted, float(seen.noise_m.max())) < ROUGH_M
    if not reading.swaps:
        accounts = accounts_of(ranges.less(reading.offset_m), (), seen, is_calm)
        if upset(fitted, seen.step, accounts):
            return _reading(ranges, [each.guess for each in accounts], reading.offset_m, [])
    return reading


def _reading(
    ranges: Ranges, guesses: list[Guess], offset_m: float, swaps: list[tuple[str, str]]
) -> Reading:
    best, *others = guesses
    start = best.start(uncalibrated(best.site, ranges.tag + 1))
    sides = [
        best._replace(site=replace(best.site, side=each.side))
        for each in sides_of(start.applied_to(ranges.less(offset_m)))
    ]
    return Reading([*sides, *others], offset_m, swaps, len(sides) > 1)


def _swaps(sample: Sample, misfit_m: float, error_m: np.ndarray) -> dict[tuple[str, str], Site]:
    """The pair of anchors whose exchange cures a misfit, and any pair that cures it as well.

    In a symmetric layout two different swaps give mirror images, and no log can tell them apart.
    """
    ranges, site = sample.ranges, sample.ranges.site
    heard = {a: rows for a, rows in enumerate(ranges.by_anchor) if len(rows)}
    blame_m = {a: np.median(np.abs(error_m[rows])) for a, rows in heard.items()}
    pairs = sorted(combinations(heard, 2), key=lambda pair: -min(map(blame_m.__getitem__, pair)))
    sites, cured_m = {}, {}
    for first, second in pairs[:_MOST_PAIRS]:
        order, pair = np.arange(len(site.names)), (site.names[first], site.names[second])
        order[[first, second]] = second, first
        sites[pair] = replace(site.only(order), names=site.names)
        cured_m[pair] = sample.fit_with_offset(sites[pair])[0]
    best_m = min(cured_m.values())
    alike_m = 1.1 * best_m + 0.01 * sample.tolerance_m
    cured = best_m < _SWAP_GAIN * misfit_m
    return {pair: sites[pair] for pair in sorted(sites) if cured and cured_m[pair] < alike_m}
