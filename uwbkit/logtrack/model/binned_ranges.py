"""The data that calibration works on: one median range for each anchor and spatial cell.

Part of a range's error (antenna pattern, multipath) is the same each time the tag returns to a
place. So a thousand ranges from one place say little more than ten, and treating them as
independent would make the calibration overconfident. Each bin therefore counts as one measurement,
with the variance of a median plus that of the local bias.

A survey, whose ranges have known lengths, is binned by length instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.logtrack.inputs.ranges import NOISE_FLOOR_M, Ranges
from uwbkit.logtrack.inputs.site import Site
from uwbkit.logtrack.inputs.tables import anchor_indices, columns_of, numbers
from uwbkit.logtrack.model.loss import robust_sd

# A cell's side over the median range. Across a cell, an anchor's bearing changes by about 15
# degrees.
_CELL_SHARE = 0.25
_MAX_CELLS = 400  # beyond this, cells grow: more of them would add time and no knowledge

# A survey needs this many ranges and bins before an error distribution is fitted to it.
_LEAST_RANGES_FOR_A_LAW, _LEAST_BINS_FOR_A_LAW = 200, 12
# Errors this wide, as a share of the distance and in metres, are scatter and not a radio's noise.
_SCATTER_SHARE, _SCATTER_M = 0.02, 2.0
_UNIT_RATIO = 3.0  # readings this many times too long or short are in another unit


class BinnedRanges(NamedTuple):
    """G bins, each with the typical range from one tag in one cell to one anchor.

    `place_m` (G, D) is the tag's mean position in the bin. In a survey, the true length `known_m`
    is given instead; elsewhere that is NaN. `variance_m2` is the variance of `range_m` due to
    noise, and `nlos` the mean probability of a blocked link. All but `place_m` are (G,).
    """

    cell: np.ndarray
    anchor: np.ndarray
    tag: np.ndarray
    place_m: np.ndarray
    known_m: np.ndarray
    range_m: np.ndarray
    variance_m2: np.ndarray
    nlos: np.ndarray


def join_bins(parts: Sequence[BinnedRanges]) -> BinnedRanges:
    """Concatenate sets of bins, and renumber their cells so that no two sets share one."""
    before = np.cumsum([0] + [part.cell.max() + 1 for part in parts])
    apart = [part._replace(cell=part.cell + n) for part, n in zip(parts, before, strict=False)]
    return BinnedRanges(*map(np.concatenate, zip(*apart, strict=True)))


def cell_size_m(ranges: Ranges) -> float:
    """The side of a cell: about how far the tag must go before its local bias changes."""
    # The cap keeps a distant tag's cells from being larger than the whole layout.
    return min(_CELL_SHARE * ranges.typical_m, ranges.site.span_m)


def bin_log(
    ranges: Ranges,
    position_m: np.ndarray,
    noise_m: np.ndarray,
    cells_m: np.ndarray | None = None,
    shift: float = 0.0,
) -> BinnedRanges:
    """Bin ranges along a track (n, D), given each anchor's noise sd (A,).

    A bin's range is the distance from its mean position, plus the median of its residuals. The
    cells follow the track `cells_m` if it is given, so that two tracks can be compared on the same
    bins. The grid is moved by the fraction `shift` of a cell.
    """
    site = ranges.site
    away_m = (position_m if cells_m is None else cells_m) - site.centre_m
    size_m = cell_size_m(ranges)
    while True:
        index = np.clip(np.floor(away_m / size_m + shift), -500, 499).astype(np.int64)
        cell, found = pd.factorize(index @ 1000 ** np.arange(site.n_axes))
        if len(found) <= _MAX_CELLS:
            break
        size_m *= 1.5
    bin_of, key = pd.factorize(cell * len(site.names) + ranges.anchor)
    cell, anchor = np.divmod(key, len(site.names))
    count = np.bincount(bin_of)
    place_m = np.column_stack([np.bincount(bin_of, axis) / count for axis in position_m.T])
    error_m = _medians(ranges.residual_m(position_m), bin_of)
    return BinnedRanges(
        cell=cell,
        anchor=anchor,
        tag=np.full(len(key), ranges.tag),
        place_m=place_m,
        known_m=np.full(len(key), np.nan),
        range_m=site.distance_m(place_m, anchor) + error_m,
        variance_m2=_median_variance(noise_m[anchor], count),
        nlos=np.bincount(bin_of, ranges.nlos) / count,
    )


def bin_survey(
    anchor: np.ndarray, range_m: np.ndarray, true_m: np.ndarray, n_axes: int
) -> BinnedRanges:
    """Bin ranges of known length by anchor and by length."""
    # A survey has no places, so bands of length stand in. Each cuts across several cells.
    band = np.minimum(true_m // (_CELL_SHARE / 4 * np.median(true_m)), _MAX_CELLS).astype(np.int64)
    bin_of, key = pd.factorize(anchor * (_MAX_CELLS + 1) + band)
    count = np.bincount(bin_of)
    known_m, error_m = np.bincount(bin_of, true_m) / count, _medians(range_m - true_m, bin_of)
    scatter_m = (range_m - true_m - error_m[bin_of])[count[bin_of] > 3]
    noise_m = max(robust_sd(scatter_m), NOISE_FLOOR_M) if scatter_m.size else NOISE_FLOOR_M
    return BinnedRanges(
        cell=np.zeros_like(key),
        anchor=key // (_MAX_CELLS + 1),
        tag=np.zeros_like(key),
        place_m=np.zeros((len(key), n_axes)),
        known_m=known_m,
        range_m=known_m + error_m,
        variance_m2=_median_variance(noise_m, count),
        nlos=np.zeros(len(key)),
    )


def _median_variance(noise_m: np.ndarray | float, count: np.ndarray) -> np.ndarray:
    """The variance of a median of Gaussian values: sd^2 for one, and pi / 2 * sd^2 / n for many."""
    return np.pi / 2 * noise_m**2 / (count + np.pi / 2 - 1)


def _medians(values: np.ndarray, bin_of: np.ndarray) -> np.ndarray:
    """The median of the values in each bin."""
    count = np.bincount(bin_of)
    first, by_value = count.cumsum() - count, np.argsort(values)
    key = bin_of[by_value].astype(np.min_scalar_type(len(count)))  # a small type sorts by radix
    ordered = values[by_value[np.argsort(key, kind="stable")]]
    return (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) / 2


@dataclass(frozen=True)
class Survey:
    """A checked and binned survey.

    `scatter` is the distribution of the raw ranges' errors, if these are too wide for a linearised
    filter. The particle filter then tracks the log.
    """

    n_ranges: int
    bins: BinnedRanges
    scatter: ErrorLaw | None


def learn_survey(table: pd.DataFrame, site: Site, known_names: tuple[str, ...]) -> Survey:
    """Read ``anchor, range_m, true_range_m``. All ids must be known. Only the site's are used."""
    if site.is_tdoa:
        raise ValueError("a `survey` calibrates ranges, and the log has differences: leave it out")
    table = columns_of(table, "survey", ["anchor", "range_m", "true_range_m"]).dropna()
    known = anchor_indices(table["anchor"], known_names, "survey")
    anchor = np.append(pd.Index(site.names).get_indexer(pd.Index(known_names)), -1)[known]
    range_m, true_m = (numbers(table[name], "survey") for name in ("range_m", "true_range_m"))
    usable = (anchor >= 0) & np.isfinite(range_m + true_m) & (range_m > 0) & (true_m > 0)
    if not usable.any():
        raise ValueError("the survey has no positive range to an anchor in the log: add some")
    anchor, range_m, true_m = anchor[usable], range_m[usable], true_m[usable]
    _check_units(range_m, true_m, site)

    bins = bin_survey(anchor, range_m, true_m, site.n_axes)
    error_m, scatter = range_m - true_m, None
    if len(anchor) >= _LEAST_RANGES_FOR_A_LAW and len(bins.cell) >= _LEAST_BINS_FOR_A_LAW:
        left_m = error_m - np.polyval(np.polyfit(true_m, error_m, 1), true_m)
        sd_m = robust_sd(left_m - np.median(left_m))
        if sd_m > max(_SCATTER_M, _SCATTER_SHARE * np.median(true_m)):
            scatter = ErrorLaw.fit(range_m, true_m)
    return Survey(len(anchor), bins, scatter)


def _check_units(range_m: np.ndarray, true_m: np.ndarray, site: Site) -> None:
    """Refuse a survey whose two columns differ in unit, or whose lengths dwarf the site."""
    ratio = float(np.median(range_m / true_m))
    constant_offset = np.ptp(true_m) > 1 and np.std(range_m - true_m) < 0.2 * np.std(true_m)
    if not (1 / _UNIT_RATIO < ratio < _UNIT_RATIO or constant_offset):
        raise ValueError(
            f"the survey's ranges are {ratio:.3g} times their true lengths: give both in metres"
        )
    if np.median(true_m) > max(30 * site.span_m, 100):
        raise ValueError(
            f"the survey's true ranges are about {np.median(true_m):.0f} m, among anchors "
            f"{site.span_m:.1f} m apart: give the survey in metres"
        )
