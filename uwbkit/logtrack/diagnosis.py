"""Faults too gross for calibration's small steps: units, swapped ids, a mirror image, a blunder.

Each is a rival reading of the log, which is tried on a sample and weighed on snapshots.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from uwbkit.logtrack.accounts import accounts_of, furthest_m, gross_m, strain_m
from uwbkit.logtrack.calibration import Calibration, uncalibrated
from uwbkit.logtrack.frames import quoted
from uwbkit.logtrack.guesses import ROUGH_M, Guess, swap_of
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

    There are several if several swaps fit, if `is_mirrored`, or if a blunder `has_rivals`.
    """

    guesses: list[Guess]
    is_mirrored: bool = False
    has_rivals: bool = False

    @property
    def swaps(self) -> list[tuple[str, str]]:
        """The ids that are taken to be swapped, and then any others that fit as well."""
        pairs = dict.fromkeys(each.swap for each in self.guesses if each.swap)
        return list(pairs) if self.guesses[0].swap else []


def diagnose(ranges: Ranges, unit: Unit, hint: Hint) -> Reading:
    """Find how to read the log, or refuse it."""
    sample, site = Sample(ranges), ranges.site
    misfit_m, offset_m, error_m = sample.fit_with_offset(site)
    check_units(sample, unit, misfit_m, offset_m)
    misfits = misfit_m > sample.tolerance_m / 2
    # A triangle with a swap has the shape of one with a misplaced corner, and may misfit little.
    is_triangle = len(site.names) == site.n_axes + 1 and ranges.has_moved
    most_m = misfit_m if is_triangle else _SWAP_GAIN * misfit_m
    swaps = _swaps(sample, most_m, error_m) if misfits or is_triangle else []
    guesses = [Guess(site, _common_m(offset_m))]
    # One anchor's own fault can pass for a swap, or make the layout look flat.
    if swaps or (misfits and flatness(site.position_m).is_thin):
        guesses = _weighed(ranges, guesses[0], swaps)
    return _with_side(ranges, _reading_of(guesses), hint)


def reconsider(
    ranges: Ranges, reading: Reading, hint: Hint, fitted: Calibration, seen: Solution | None
) -> Reading:
    """Read the log anew if the anchors are flat once fitted, or a blunder explains it better.

    Blunders are sought only behind a smoothed track of these ranges, which was `seen`.
    """
    if seen and not reading.swaps:
        is_calm = strain_m(ranges, fitted, float(seen.noise_m.max())) < ROUGH_M
        accounts = accounts_of(ranges, reading.guesses[0].common_m, (), seen, is_calm)
        used = [fitted]
        if seen.blocked.size:  # they were sought before calibration, and a blunder can fake one
            used.append(reading.guesses[0].start(uncalibrated(ranges.site)))
        if max(furthest_m(each, seen.step, accounts) for each in used) > gross_m(ranges):
            other = _reading_of([each.guess for each in accounts])
            return _with_side(ranges, other, hint, accounts[0].calibration.site)
    was_thin, is_thin = (flatness(each.position_m).is_thin for each in (ranges.site, fitted.site))
    if is_thin and not was_thin and fitted.site.side is None and fitted.misplaced.max() > 0.5:
        return _with_side(ranges, reading, hint, fitted.site)
    return reading


def _reading_of(guesses: list[Guess]) -> Reading:
    return Reading(guesses, has_rivals=len(guesses) > 1 and not all(each.swap for each in guesses))


def _common_m(offset_m: float) -> float:
    """Calibration finds a small offset unaided."""
    return offset_m if abs(offset_m) > PLAUSIBLE_OFFSET_M / 2 else 0.0


def _weighed(ranges: Ranges, plain: Guess, swaps: list[Guess]) -> list[Guess]:
    """The swaps lead if they beat every account of the anchors as listed."""
    site, accounts = ranges.site, accounts_of(ranges, plain.common_m, swaps)
    as_listed = [each for each in accounts if not each.guess.swap]
    if not ranges.has_moved:  # some swap often suits a still tag by chance
        is_swapped = bool(accounts) and not as_listed
    elif accounts:
        is_swapped = bool(accounts[0].guess.swap)
    else:
        is_swapped = bool(swaps) and len(site.names) > site.n_axes + 1  # or other ids may fit
    if is_swapped:
        return swaps + [each.guess for each in as_listed]
    if furthest_m(uncalibrated(site), None, as_listed[:1]) < gross_m(ranges):
        return [plain]
    return sorted((each.guess for each in accounts), key=lambda guess: bool(guess.swap))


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


def _swaps(sample: Sample, most_m: float, error_m: np.ndarray) -> list[Guess]:
    """The exchange of two ids that leaves least misfit, under `most_m`, and any that does as well.

    In a symmetric layout two different swaps give mirror images, and no log can tell them apart.
    """
    ranges, site = sample.ranges, sample.ranges.site
    heard = {a: rows for a, rows in enumerate(ranges.by_anchor) if len(rows)}
    blame_m = {a: np.median(np.abs(error_m[rows])) for a, rows in heard.items()}
    pairs = sorted(combinations(heard, 2), key=lambda pair: -min(map(blame_m.__getitem__, pair)))
    tried = []
    for pair in sorted(pairs[:_MOST_PAIRS]):
        swap = swap_of(site, *pair)
        cured_m, offset_m, _ = sample.fit_with_offset(swap.site)
        tried.append((cured_m, swap._replace(common_m=_common_m(offset_m))))
    best_m = min(cured_m for cured_m, _ in tried)
    alike_m = 1.1 * best_m + 0.01 * sample.tolerance_m
    return [swap for cured_m, swap in tried if cured_m < alike_m and best_m < most_m]
