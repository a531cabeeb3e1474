"""What ranges of known length teach: pools to calibrate on, and the law of wide errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.logtrack.frames import anchor_indices, columns_of, numbers
from uwbkit.logtrack.loss import robust_sd
from uwbkit.logtrack.pools import Pools, pool_survey
from uwbkit.logtrack.site import Site

_LEAST_RANGES_FOR_A_LAW, _LEAST_POOLS_FOR_A_LAW = 200, 12  # fewer show only their own quirks
# Errors this wide, as a share of the distance and in metres, are scatter and not a radio's noise.
_SCATTER_SHARE, _SCATTER_M = 0.02, 2.0
_UNIT_RATIO = 3.0  # readings this many times too long or short are in another unit


@dataclass(frozen=True)
class Survey:
    """A digested survey.

    `scatter` is the law of the raw ranges if their errors are too wide for a linearised filter.
    """

    n_ranges: int
    pools: Pools
    scatter: ErrorLaw | None


def learn_survey(table: pd.DataFrame, site: Site, known_names: tuple[str, ...]) -> Survey:
    """Digest ``anchor, range_m, true_range_m``. Only the site's anchors among the known count."""
    table = columns_of(table, "survey", ["anchor", "range_m", "true_range_m"]).dropna()
    known = anchor_indices(table["anchor"], known_names, "survey")
    anchor = np.append(pd.Index(site.names).get_indexer(pd.Index(known_names)), -1)[known]
    range_m, true_m = (numbers(table[name], "survey") for name in ("range_m", "true_range_m"))
    usable = (anchor >= 0) & np.isfinite(range_m + true_m) & (range_m > 0) & (true_m > 0)
    if not usable.any():
        raise ValueError("the survey has no positive range to an anchor in the log: add some")
    anchor, range_m, true_m = anchor[usable], range_m[usable], true_m[usable]
    _check_units(range_m, true_m, site)

    pools = pool_survey(anchor, range_m, true_m, site.n_axes)
    error_m, scatter = range_m - true_m, None
    if len(anchor) >= _LEAST_RANGES_FOR_A_LAW and len(pools.cell) >= _LEAST_POOLS_FOR_A_LAW:
        left_m = error_m - np.polyval(np.polyfit(true_m, error_m, 1), true_m)
        if robust_sd(left_m - np.median(left_m)) > max(
            _SCATTER_M, _SCATTER_SHARE * np.median(true_m)
        ):
            scatter = ErrorLaw.fit(range_m, true_m)
    return Survey(len(anchor), pools, scatter)


def _check_units(range_m: np.ndarray, true_m: np.ndarray, site: Site) -> None:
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
