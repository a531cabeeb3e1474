"""Faults too gross for calibration's small steps: units, swapped ids, a mirror image, a blunder.

Each is a rival reading of the log, which is tried on a sample and weighed on snapshots.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from uwbkit.logtrack.accounts import accounts_of, furthest_m, gross_m, strain_m
from uwbkit.logtrack.calibration import Calibration, uncalibrated
from uwbkit.logtrack.frames import quoted
from uwbkit.logtrack.guesses import MIX_UP_SHARE, ROUGH_M, Guess
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.sample import PLAUSIBLE_OFFSET_M, Sample
from uwbkit.logtrack.screening import Unit
from uwbkit.logtrack.sides import sides_of
from uwbkit.logtrack.site import Hint, Site, check_layout, flatness
from uwbkit.logtrack.solution import Solution
from uwbkit.logtrack.units import check_units

_SWAP_GAIN = 0.6  # a swap is suspected if undoing it leaves this share of the misfit
_MOST_PAIRS = 45  # the likeliest of them; all, for up to ten anchors


@dataclass(frozen=True)
class Reading:
    """The `guesses` that fit the log alike, best first.

    There are several if `swaps` names several pairs of ids, if `is_mirrored`, or if a blunder
    `has_rivals`.
    """

    guesses: list[Guess]
    swaps: list[tuple[str, str]] = field(default_factory=list)
    is_mirrored: bool = False
    has_rivals: bool = False


def diagnose(ranges: Ranges, unit: Unit, hint: Hint) -> Reading:
    """Find how to read the log, or refuse it."""
    sample, site = Sample(ranges), ranges.site
    misfit_m, offset_m, error_m = sample.fit_with_offset(site)
    check_units(sample, unit, misfit_m, offset_m)
    misfits = misfit_m > sample.tolerance_m / 2
    swapped = _swaps(sample, misfit_m, error_m) if misfits else {}
    reading = Reading([_guess(site, offset_m)])
    # One anchor's own fault can pass for a swap, or make the layout look flat.
    if swapped or (misfits and flatness(site.position_m).is_thin):
        reading = _weighed(ranges, reading.guesses[0], swapped)
    return _with_side(ranges, reading, hint)


def reconsider(
    ranges: Ranges, reading: Reading, hint: Hint, fitted: Calibration, seen: Solution | None
) -> Reading:
    """Read the log anew if the anchors are flat once fitted, or a blunder explains it better.

    Blunders are sought only behind a smoothed track of these ranges, which was `seen`.
    """
    if seen and not reading.swaps:
        is_calm = strain_m(ranges, fitted, float(seen.noise_m.max())) < ROUGH_M
        accounts = accounts_of(ranges, reading.guesses[0].delay_m, (), seen, is_calm)
        if accounts and furthest_m(fitted, seen.step, accounts) > gross_m(ranges):
            guesses = [each.guess for each in accounts]
            other = Reading(guesses, has_rivals=len(guesses) > 1)
            return _with_side(ranges, other, hint, accounts[0].calibration.site)
    was_thin, is_thin = (flatness(each.position_m).is_thin for each in (ranges.site, fitted.site))
    if is_thin and not was_thin and fitted.site.side is None and fitted.misplaced.max() > 0.5:
        return _with_side(ranges, reading, hint, fitted.site)
    return reading


def _guess(site: Site, offset_m: float, share: float = 1.0) -> Guess:
    """Calibration finds a small offset unaided."""
    return Guess(site, offset_m * (abs(offset_m) > PLAUSIBLE_OFFSET_M / 2), share=share)


def _weighed(ranges: Ranges, plain: Guess, swapped: dict[tuple[str, str], Guess]) -> Reading:
    """The reading with the swaps, if they beat every account of the anchors as listed."""
    site, swaps = ranges.site, list(swapped.values())
    accounts = accounts_of(ranges, (swaps or [plain])[0].delay_m, swaps)
    as_listed = [each for each in accounts if each.guess.site is site]
    if not ranges.has_moved:  # some swap often suits a still tag by chance
        is_swapped = bool(accounts) and not as_listed
    elif accounts:
        is_swapped = accounts[0].guess.site is not site
    else:
        is_swapped = bool(swaps) and len(site.names) > site.n_axes  # or any ids fit
    if is_swapped:
        guesses = swaps + [each.guess for each in as_listed]
        return Reading(guesses, list(swapped), has_rivals=bool(as_listed))
    if furthest_m(uncalibrated(site), None, as_listed[:1]) < gross_m(ranges):
        return Reading([plain])
    accounts.sort(key=lambda each: each.guess.site is not site)
    return Reading([each.guess for each in accounts], has_rivals=len(accounts) > 1)


def _with_side(ranges: Ranges, reading: Reading, hint: Hint, fitted: Site | None = None) -> Reading:
    """The reading with the tag's side set, if its anchors are flat where they really stand."""
    best, *others = reading.guesses
    start = best.start(uncalibrated(best.site, ranges.tag + 1))
    placed = start.applied_to(ranges)
    site = fitted or placed.site
    moved_m = np.linalg.norm(site.position_m - best.site.position_m, axis=1)
    try:
        site = check_layout(site, hint) if moved_m.any() and site.side is None else site
        sides = [
            replace(best.site, side=each.side) for each in sides_of(replace(placed, site=site))
        ]
    except ValueError as refusal:
        if moved_m.max() < ROUGH_M:
            raise
        name = quoted([site.names[moved_m.argmax()]])
        raise ValueError(f"anchor {name} seems misplaced. With it put right, {refusal}") from None
    guesses = [*(best._replace(site=side) for side in sides), *others]
    return replace(reading, guesses=guesses, is_mirrored=len(sides) > 1)


def _swaps(sample: Sample, misfit_m: float, error_m: np.ndarray) -> dict[tuple[str, str], Guess]:
    """The pair of anchors whose exchange cures a misfit, and any pair that cures it as well.

    In a symmetric layout two different swaps give mirror images, and no log can tell them apart.
    """
    ranges, site = sample.ranges, sample.ranges.site
    heard = {a: rows for a, rows in enumerate(ranges.by_anchor) if len(rows)}
    blame_m = {a: np.median(np.abs(error_m[rows])) for a, rows in heard.items()}
    pairs = sorted(combinations(heard, 2), key=lambda pair: -min(map(blame_m.__getitem__, pair)))
    swaps, cured_m = {}, {}
    for first, second in pairs[:_MOST_PAIRS]:
        order, pair = np.arange(len(site.names)), (site.names[first], site.names[second])
        order[[first, second]] = second, first
        swapped = replace(site.only(order), names=site.names)
        cured_m[pair], offset_m, _ = sample.fit_with_offset(swapped)
        swaps[pair] = _guess(swapped, offset_m, MIX_UP_SHARE)
    best_m = min(cured_m.values())
    alike_m = 1.1 * best_m + 0.01 * sample.tolerance_m
    cured = best_m < _SWAP_GAIN * misfit_m
    return {pair: swaps[pair] for pair in sorted(swaps) if cured and cured_m[pair] < alike_m}
