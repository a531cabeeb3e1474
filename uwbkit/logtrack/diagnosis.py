"""Faults too gross for calibration's small steps: units, swapped ids, a mirror image.

Each is a rival reading of the log, judged by how well rough fixes then fit a sample of it.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from uwbkit.logtrack.calibration import Calibration, uncalibrated
from uwbkit.logtrack.fitting import calibrate
from uwbkit.logtrack.fixes import LEAST_TOLERANCE_M, find_fixes, rough_track, tolerance_of, windows
from uwbkit.logtrack.frames import quoted
from uwbkit.logtrack.loss import robust_sd
from uwbkit.logtrack.pools import pool_log
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.screening import TDOA, UNITS_PER_METRE, NotRangesError, Unit
from uwbkit.logtrack.site import THIN_M, Site, flatness, mirror_error
from uwbkit.logtrack.smoother import first_fit, refine
from uwbkit.logtrack.steps import NOTABLE_M

_N_WINDOWS = 40  # spread over the log; enough to judge a fault that is there throughout
_GROSS_MISFIT = 0.03  # of the anchors' span
_CLEARLY_BETTER = 3.0  # a repair must cut the misfit by this factor
_PLAUSIBLE_OFFSET_M = 2.0
_UNIT_NAMES = {1.0: "metres", 100.0: "centimetres", 1000.0: "millimetres", 1 / 0.3048: "feet"}
_SWAP_GAIN = 0.6  # a swap is suspected if undoing it leaves this share of the misfit
_MOST_PAIRS = 45  # the likeliest of them; all, for up to ten anchors
_DECISIVE = 4.0  # log odds between the two sides
_RANGES_FOR_A_SIDE = 20_000
_WEAK_DILUTION = 3.0  # about where the tag has left the anchors behind


@dataclass(frozen=True)
class Reading:
    """The `sites` that fit the log alike, best first, and a rough offset to start from.

    There are several if `swaps` names several pairs of ids, or if `is_mirrored`.
    """

    sites: list[Site]
    offset_m: float
    swaps: list[tuple[str, str]]
    is_mirrored: bool


def diagnose(ranges: Ranges, unit: Unit) -> Reading:
    """Find how to read the log, or refuse it."""
    sample = _Sample(ranges)
    misfit_m, offset_m, error_m = sample.fit_with_offset(ranges.site)
    if misfit_m > _GROSS_MISFIT * ranges.site.span_m or abs(offset_m) > _PLAUSIBLE_OFFSET_M:
        _check_units(sample, unit)
    sites, swaps = [ranges.site], []
    if misfit_m > sample.tolerance_m / 2 and (swapped := _swaps(sample, misfit_m, error_m)):
        swaps, sites = list(swapped), list(swapped.values())
        offset_m = sample.fit_with_offset(sites[0])[1]
    offset_m = offset_m if abs(offset_m) > _PLAUSIBLE_OFFSET_M / 2 else 0.0
    sides = _sides(replace(ranges, range_m=np.abs(ranges.range_m - offset_m), site=sites[0]))
    return Reading([*sides, *sites[1:]], offset_m, swaps, len(sides) > 1)


def check_mended(calibration: Calibration, fates: pd.DataFrame, hdop: float) -> None:
    """Refuse a weak layout that was fitted anew and still misfits: it may face any way at all."""
    if hdop > _WEAK_DILUTION and calibration.misplaced.sum() > 0.9:
        late = fates[fates["elapsed_s"] >= fates["elapsed_s"].median()]
        misfit_m = late["residual_m"].abs().groupby(late["anchor"], observed=True).quantile(0.75)
        if misfit_m.max() > max(NOTABLE_M / 2, _CLEARLY_BETTER * misfit_m.min()):
            raise ValueError(
                f"an anchor seems misplaced, the ranges to {quoted([misfit_m.idxmax()])} misfit "
                f"even so, and the layout multiplies errors by about {hdop:.0f}: measure the "
                "anchors' positions again, and check that their links are clear"
            )


def doubt_of_level_m(ranges: Ranges) -> float:
    """How far a tag may be off the plane of level anchors, if the ranges cannot tell it from there.

    If they can, it has a mirror image, and the log is refused.
    """
    sample, site = _Sample(ranges), ranges.site
    fixes = find_fixes(sample.ranges, sample.bounds, sample.tolerance_m)
    height_m = np.repeat(fixes.position_m[:, 2] - site.centre_m[2], sample.length)
    range_m = sample.ranges.range_m
    if np.median(np.hypot(range_m, height_m) - range_m) > LEAST_TOLERANCE_M:
        raise mirror_error(flatness(site.position_m))
    return max(float(np.median(np.abs(height_m))), THIN_M / 2)


class _Sample:
    """The ranges of a few windows, end to end."""

    def __init__(self, ranges: Ranges) -> None:
        bounds = windows(ranges)
        bounds = bounds[:: -(-len(bounds) // _N_WINDOWS)]
        self.length = np.diff(bounds).ravel()
        self.bounds = np.column_stack([self.length.cumsum() - self.length, self.length.cumsum()])
        self.ranges = ranges.select(np.concatenate([np.arange(*each) for each in bounds]))
        self.tolerance_m = tolerance_of(ranges)

    def fit(
        self, site: Site, range_m: np.ndarray, tolerance_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each window's misfit and each range's error, with other anchors or ranges."""
        trial = replace(self.ranges, site=site, range_m=np.abs(range_m))
        fixes = find_fixes(trial, self.bounds, tolerance_m)
        position_m = np.repeat(fixes.position_m, self.length, axis=0)
        return fixes.misfit_m, range_m - site.sight(position_m, trial.anchor)[0]

    def fit_with_offset(self, site: Site) -> tuple[float, float, np.ndarray]:
        """The mean misfit, the offset common to all that leaves it, and each range's error.

        A huge offset passes for a tag far away, so the search also starts from a tag in the middle.
        """
        range_m, found = self.ranges.range_m, []
        middle_m = self.ranges.typical_m - site.span_m / 2
        for offset_m in (0.0, middle_m) if middle_m > _PLAUSIBLE_OFFSET_M else (0.0,):
            for width in (5, 3, 2, 1):
                misfit_m, error_m = self.fit(site, range_m - offset_m, width * self.tolerance_m)
                offset_m += float(np.median(error_m))
            found.append((float(misfit_m.mean()), offset_m, error_m))
        return found[-1] if 2 * found[-1][0] < found[0][0] else found[0]


def _check_units(sample: _Sample, unit: Unit) -> None:
    """Refuse ranges that fit the anchors badly as they are and well in another unit."""
    ranges, site = sample.ranges, sample.ranges.site

    def misfit(factor: float) -> float:
        """With ranges divided by `factor`, as a share of the anchors' span."""
        misfit_m = sample.fit(site, ranges.range_m / factor, _GROSS_MISFIT * site.span_m)[0]
        return float(np.median(misfit_m)) / site.span_m

    as_given = misfit(1.0)
    if as_given < _GROSS_MISFIT:
        return
    if (
        np.median(np.abs(site.rise_m)) > 2 * ranges.typical_m
        and site.span_m < 10 * ranges.typical_m
    ):
        raise NotRangesError(
            "the anchors stand further above or below the tag than its ranges reach: give "
            "`height_m` in metres, from the same zero as the anchors' z_m"
        )
    causes = {
        per_metre / UNITS_PER_METRE[unit]: f"they seem to be in {name}: "
        + {"metres": "leave out `unit`", "feet": "convert them to metres"}.get(
            name, f"give `unit` {name[0]}m"
        )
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
    # Any ranges fit a little better when stretched or shrunk, so feet need a close fit.
    close = misfits[factor] < _GROSS_MISFIT / 2 or not 0.2 < factor < 5
    if close and misfits[factor] * _CLEARLY_BETTER < as_given:
        raise NotRangesError(f"{sizes}, and {causes[factor]}")
    apart_m = np.linalg.norm(np.diff(site.position_m[ranges.anchor], axis=0), axis=1)
    if np.median(apart_m - ranges.range_m[1:] - ranges.range_m[:-1]) > _PLAUSIBLE_OFFSET_M / 2:
        raise NotRangesError(
            TDOA.format(sign=f"{sizes}, and are too short for their circles to meet")
        )


def _swaps(sample: _Sample, misfit_m: float, error_m: np.ndarray) -> dict[tuple[str, str], Site]:
    """The pair of anchors whose exchange cures a misfit, and any pair that cures it as well.

    In a symmetric layout two different swaps give mirror images, and no log can tell them apart.
    Some swap often suits a still tag by chance, so the tag must move.
    """
    ranges, site = sample.ranges, sample.ranges.site
    heard = {a: rows for a, rows in enumerate(ranges.by_anchor) if len(rows)}
    travel_m = [np.ptp(np.quantile(ranges.range_m[rows], [0.2, 0.8])) for rows in heard.values()]
    if np.median(travel_m) < 3 * sample.tolerance_m:
        return {}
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


def _sides(ranges: Ranges) -> list[Site]:
    """Let the log choose a side of nearly flat anchors, or refuse if it cannot.

    Both sides come back if they fit alike, and are too close to be worth a refusal.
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
    noise_m, blank = (
        np.min([fit.noise_m for fit in fits], axis=0),
        uncalibrated(site, ranges.tag + 1),
    )
    evidence = [
        calibrate(pool_log(sample, fit.position_m, noise_m, fits[0].position_m), blank).log_evidence
        for fit in fits
    ]
    misfit_m = [robust_sd(fit.residual_m) for fit in fits]
    best = int(misfit_m[1] < misfit_m[0])
    if abs(evidence[1] - evidence[0]) > _DECISIVE:
        best = int(evidence[1] > evidence[0])
    elif misfit_m[1 - best] < _CLEARLY_BETTER * misfit_m[best] + 1e-3:
        if evidence[2] > evidence[best] + _DECISIVE:
            return [site]  # the tag goes to both sides
        apart_m = float(np.median(np.linalg.norm(fits[0].position_m - fits[1].position_m, axis=1)))
        if apart_m > max(THIN_M, 2 * layout.thickness_m):
            raise mirror_error(layout)
        return [site] if layout.thickness_m > THIN_M else [sites[best], sites[1 - best]]
    return [site if evidence[2] > evidence[best] + _DECISIVE else sites[best]]
