"""Faults that no estimator should quietly absorb: wrong units, swapped ids, a mirror image."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from uwbkit.logtrack.calibration import calibrate
from uwbkit.logtrack.fixes import LEAST_TOLERANCE_M, find_fixes, windows
from uwbkit.logtrack.geometry import THIN_M, flatness, mirror_error
from uwbkit.logtrack.pools import pool_log
from uwbkit.logtrack.prepare import UNITS_PER_METRE, Unit
from uwbkit.logtrack.ranges import Ranges, Site, robust_sd
from uwbkit.logtrack.smoother import first_fit, refine
from uwbkit.logtrack.solution import Solution

_N_WINDOWS = 40  # spread over the log; enough to judge a fault that is there throughout
_GROSS_MISFIT = 0.03  # of the anchors' span
_SHORTEST_SHARE = 0.02  # of that span: the usual range is never shorter
_CLEARLY_BETTER = 3.0  # a repair must cut the misfit by this factor
_UNIT_NAMES = {1.0: "metres", 100.0: "centimetres", 1000.0: "millimetres", 1 / 0.3048: "feet"}
_SWAP_GAIN = 0.6  # a swap is suspected if undoing it leaves this share of the misfit
_FEW_REJECTED = 0.05
_MOST_PAIRS = 45  # the likeliest of them; all, for up to ten anchors
_DECISIVE = 5.0  # log odds between the two sides
_RANGES_FOR_A_SIDE = 20_000


def check_units(ranges: Ranges, unit: Unit) -> None:
    """Refuse ranges that fit the anchors badly as they are and well in another unit."""
    sample, bounds = _sample(ranges)
    site = ranges.site

    def misfit(factor: float) -> float:
        """With ranges divided by `factor`, and on one scale whichever of the two is wrong."""
        size_m = 10.0 / site.span_m
        resized = replace(site, position_m=site.position_m * size_m, rise_m=site.rise_m * size_m)
        trial = replace(sample, range_m=sample.range_m * size_m / factor, site=resized)
        fixes = find_fixes(trial, bounds, chained=False, tolerance_m=10.0 * _GROSS_MISFIT)
        return float(np.median(fixes.misfit_m)) / 10.0

    as_given = misfit(1.0)
    if as_given < _GROSS_MISFIT:
        return
    given = UNITS_PER_METRE[unit]
    causes = {
        per_metre / given: f"they seem to be in {name}: "
        + {"metres": "leave out --unit", "feet": "convert them to metres"}.get(
            name, f"give --unit {name[0]}m"
        )
        for per_metre, name in _UNIT_NAMES.items()
    }
    for per_metre, name in _UNIT_NAMES.items():
        cause = f"the anchors seem to be in {name}: give their positions in metres"
        causes.setdefault(1 / per_metre, cause)
    # Frequent error codes such as 65535 also fit better when everything shrinks to nothing.
    plausible = [f for f in causes if ranges.typical_m / f > _SHORTEST_SHARE * site.span_m]
    misfits = {factor: misfit(factor) for factor in [1.0, *plausible]}
    factor = min(misfits, key=misfits.__getitem__)
    # Any ranges fit a little better when stretched or shrunk, so feet need a close fit.
    close = misfits[factor] < _GROSS_MISFIT / 2 or not 0.2 < factor < 5
    if close and misfits[factor] * _CLEARLY_BETTER < as_given:
        raise ValueError(
            f"ranges of about {ranges.typical_m:.4g} m do not fit anchors {site.span_m:.4g} m "
            f"apart, and {causes[factor]}"
        )


def suspect_swaps(ranges: Ranges, solution: Solution) -> list[tuple[str, str]]:
    """The pair of anchors whose exchange cures a misfit, and any pair that cures it as well.

    In a symmetric layout two different swaps give mirror images, and no log can tell them apart.
    """
    calibration = solution.calibration
    signs_m = (
        np.ptp(calibration.offset_m) / 2,
        abs(calibration.offset_m.mean()) / 5,
        *solution.noise_m,
    )
    if (
        max(signs_m) < LEAST_TOLERANCE_M
        and solution.rejected.mean() < _FEW_REJECTED
        and not calibration.steps
    ):
        return []
    sample, bounds = _sample(ranges)
    site, tolerance_m = ranges.site, max(LEAST_TOLERANCE_M, ranges.change_m)

    def fitted(anchor: np.ndarray) -> tuple[float, np.ndarray]:
        """The misfit and each range's error, once an offset common to all is allowed for."""
        trial = replace(sample, anchor=anchor)
        for width_m in (3 * tolerance_m, 2 * tolerance_m, tolerance_m):
            fixes = find_fixes(trial, bounds, chained=False, tolerance_m=width_m)
            position_m = np.repeat(fixes.position_m, np.diff(bounds).ravel(), axis=0)
            error_m = trial.range_m - site.sight(position_m, anchor)[0]
            trial = replace(trial, range_m=np.abs(trial.range_m - np.median(error_m)))
        return float(fixes.misfit_m.mean()), np.abs(error_m)

    as_given_m, error_m = fitted(sample.anchor)
    if as_given_m < tolerance_m / 2:
        return []
    blame_m = [np.median(error_m[rows]) if len(rows) else 0.0 for rows in sample.by_anchor]
    everyone = range(len(site.names))
    pairs = sorted(combinations(everyone, 2), key=lambda p: -min(blame_m[p[0]], blame_m[p[1]]))
    cured_m = {}
    for first, second in pairs[:_MOST_PAIRS]:
        order = np.array(everyone)
        order[[first, second]] = second, first
        cured_m[site.names[first], site.names[second]] = fitted(order[sample.anchor])[0]
    best_m = min(cured_m.values())
    if best_m > _SWAP_GAIN * as_given_m:
        return []
    return sorted(pair for pair, m in cured_m.items() if m < 1.1 * best_m + 0.01 * tolerance_m)


def settle_side(ranges: Ranges) -> tuple[Site, float]:
    """Let the log choose a side of nearly flat anchors, or refuse if it cannot.

    Also returns the distance to a rival solution that is too close to be worth a refusal, or zero.
    """
    site = ranges.site
    layout = flatness(site.position_m)
    if site.side is not None or not layout.is_thin:
        return site, 0.0
    n_parts = -(-len(ranges) // _RANGES_FOR_A_SIDE)
    sample = ranges.select(np.arange(len(ranges)) // (50 * ranges.round_length) % n_parts == 0)
    sites = [replace(site, side=-layout.normal), replace(site, side=layout.normal), site]
    trials = [replace(sample, site=each) for each in sites]
    fits = [refine(trial, trial.range_m, first_fit(trial), 6) for trial in trials]
    noise_m = np.min([fit.noise_m for fit in fits], axis=0)
    evidence = [
        calibrate(
            pool_log(sample, fit.position_m, noise_m, place_m=fits[0].position_m), len(site.names)
        ).log_evidence
        for fit in fits
    ]
    misfit_m = [robust_sd(fit.residual_m) for fit in fits]
    best = int(misfit_m[1] < misfit_m[0])
    if abs(evidence[1] - evidence[0]) > _DECISIVE:
        best = int(evidence[1] > evidence[0])
    elif misfit_m[1 - best] < _CLEARLY_BETTER * misfit_m[best] + 1e-3:
        if evidence[2] > evidence[best] + _DECISIVE:
            return site, 0.0  # the tag goes to both sides
        apart_m = float(np.median(np.linalg.norm(fits[0].position_m - fits[1].position_m, axis=1)))
        if apart_m > max(THIN_M, 2 * layout.thickness_m):
            raise mirror_error(site)
        return (site, 0.0) if layout.thickness_m > THIN_M else (sites[best], apart_m)
    return (site if evidence[2] > evidence[best] + _DECISIVE else sites[best]), 0.0


def _sample(ranges: Ranges) -> tuple[Ranges, np.ndarray]:
    """The ranges of a few windows, end to end, and the windows' bounds among them."""
    bounds = windows(ranges)
    bounds = bounds[:: -(-len(bounds) // _N_WINDOWS)]
    length = np.diff(bounds).ravel()
    rows = np.concatenate([np.arange(first, end) for first, end in bounds])
    return ranges.select(rows), np.column_stack([length.cumsum() - length, length.cumsum()])
