"""Refusing ranges or anchors that are in another unit, or are no ranges at all."""

from dataclasses import replace

import numpy as np

from uwbkit.logtrack.accounts import accounts_of
from uwbkit.logtrack.fixes import LEAST_TOLERANCE_M
from uwbkit.logtrack.guesses import MIX_UP_SHARE, Guess
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.sample import CLEARLY_BETTER, PLAUSIBLE_OFFSET_M, Sample
from uwbkit.logtrack.screening import TDOA, UNITS_PER_METRE, NotRangesError, Unit

_GROSS_MISFIT = 0.03  # of the anchors' span
_UNIT_NAMES = {1.0: "metres", 100.0: "centimetres", 1000.0: "millimetres", 1 / 0.3048: "feet"}


def check_units(sample: Sample, unit: Unit, misfit_m: float, offset_m: float) -> None:
    """Refuse ranges that fit the anchors badly as they are and well in another unit.

    As they are, and less the common `offset_m`, they leave `misfit_m`.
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
    is_better = misfits[factor] * CLEARLY_BETTER < as_given
    slight = [each for each in causes if 0.2 < each < 5]
    if not is_better or factor in slight:
        # Any ranges fit a little better when stretched or shrunk, so feet need more proof.
        is_close = is_better and misfits[factor] < _GROSS_MISFIT / 2
        feet = [each for each in slight if each != 1]
        factor = _likeliest(sample.whole, offset_m, feet) or (factor if is_close else 1.0)
    if factor != 1:
        raise NotRangesError(f"{sizes}, and {causes[factor]}")
    apart_m = np.linalg.norm(np.diff(site.position_m[ranges.anchor], axis=0), axis=1)
    if np.median(apart_m - ranges.range_m[1:] - ranges.range_m[:-1]) > PLAUSIBLE_OFFSET_M / 2:
        raise NotRangesError(
            TDOA.format(sign=f"{sizes}, and are too short for their circles to meet")
        )


def _likeliest(ranges: Ranges, offset_m: float, factors: list[float]) -> float | None:
    """Whichever of one and these factors has most evidence, if the log then fits well."""
    site = ranges.site
    sites = {
        factor: replace(site, position_m=site.position_m * factor, rise_m=site.rise_m * factor)
        for factor in factors
    }
    guesses = [Guess(each, share=MIX_UP_SHARE) for each in sites.values()]
    if ranges.has_moved and (accounts := accounts_of(ranges, offset_m, guesses)):
        factor = next((each for each in sites if sites[each] is accounts[0].guess.site), 1.0)
        fitted, in_metres = accounts[0].calibration, 1 / max(factor, 1)
        if fitted.local_bias_m * in_metres < LEAST_TOLERANCE_M and fitted.misplaced.sum() < 1.5:
            return factor
    return None
