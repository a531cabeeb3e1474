"""What ranges of known length teach: a calibration, and the law of the error that remains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.logtrack.calibration import Calibration, calibrate
from uwbkit.logtrack.frames import anchor_indices, columns_of, numbers
from uwbkit.logtrack.pools import Pools, pool_survey
from uwbkit.logtrack.ranges import NOISE_FLOOR_M, Ranges, Site, robust_sd
from uwbkit.logtrack.smoother import IGNORED_SD, cauchy_weight

_LEAST_RANGES_FOR_A_SHAPE, _LEAST_POOLS_FOR_A_SHAPE = 200, 12  # fewer show only their own quirks
# Errors this wide, as a share of the distance and in metres, are scatter and not a radio's noise.
_SCATTER_SHARE, _SCATTER_M = 0.02, 2.0
_UNIT_RATIO = 3.0  # readings this many times too long or short are in another unit


@dataclass(frozen=True)
class Shape:
    """The smoother's weights under a learned law, whose peak lies `peak_m` above its median."""

    surprise: np.ndarray
    weight: np.ndarray
    peak_m: float

    def __call__(self, surprise: np.ndarray) -> np.ndarray:
        return np.interp(surprise, self.surprise, self.weight)


@dataclass(frozen=True)
class Survey:
    """A digested survey.

    `shape` is None if there are too few ranges to learn one. `scatter` is the law of the raw
    ranges if their errors are too wide for a linearised filter.
    """

    n_ranges: int
    pools: Pools
    calibration: Calibration
    shape: Shape | None
    scatter: ErrorLaw | None


def learn_survey(table: pd.DataFrame, site: Site, known_names: tuple[str, ...]) -> Survey:
    """Digest ``anchor, range_m, true_range_m``. Only the site's anchors among the known count."""
    table = columns_of(table, "survey", ["anchor", "range_m", "true_range_m"]).dropna()
    known = anchor_indices(table["anchor"], known_names, "survey")
    anchor = np.append(pd.Index(site.names).get_indexer(known_names), -1)[known]
    range_m, true_m = (numbers(table[name], "survey") for name in ("range_m", "true_range_m"))
    usable = (anchor >= 0) & np.isfinite(range_m + true_m) & (range_m > 0) & (true_m > 0)
    if not usable.any():
        raise ValueError("the survey has no positive range to an anchor in the log: add some")
    anchor, range_m, true_m = anchor[usable], range_m[usable], true_m[usable]
    _check_units(range_m, true_m, site)

    pools = pool_survey(anchor, range_m, true_m, site.n_axes)
    calibration = calibrate(pools, len(site.names))
    shape = scatter = None
    if len(anchor) >= _LEAST_RANGES_FOR_A_SHAPE and len(pools.cell) >= _LEAST_POOLS_FOR_A_SHAPE:
        corrected_m = calibration.correct(Ranges(np.zeros(len(anchor)), anchor, range_m, site))
        typical_m = float(np.median(true_m))
        sd_m = max(robust_sd(corrected_m - true_m), NOISE_FLOOR_M)
        if sd_m > max(_SCATTER_M, _SCATTER_SHARE * typical_m):
            scatter = ErrorLaw.fit(range_m, true_m)  # offsets of single anchors would blur its edge
        else:
            shape = _shape(ErrorLaw.fit(corrected_m, true_m), typical_m, sd_m)
    return Survey(len(anchor), pools, calibration, shape, scatter)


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


def _shape(law: ErrorLaw, typical_m: float, sd_m: float) -> Shape:
    """A weight is the slope of the law's loss against half the squared error.

    It is held within a factor of two of Cauchy's, since the survey's day is not the log's.
    """

    def loss(error_m: np.ndarray) -> np.ndarray:
        return -law.log_likelihood(typical_m + error_m, typical_m)

    near_m = sd_m * np.linspace(-1, 1, 41)
    peak_m = float(np.average(near_m, weights=np.exp(-4 * (loss(near_m) - loss(near_m).min()))))
    edges = np.arange(-IGNORED_SD, IGNORED_SD + 1)
    middles = edges[:-1] + 0.5
    slope = np.diff(loss(peak_m + sd_m * edges)) / middles
    usual = cauchy_weight(middles)
    return Shape(middles, np.clip(slope, usual / 2, 2 * usual), peak_m)
