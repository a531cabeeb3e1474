"""The distribution of the range error, learned from ranges of known length, as a likelihood.

The error, in metres or as a share of the distance, is centred, scaled to t and squeezed into
(-1, 1) by w = t / sqrt(1 + t^2). The density is a smoothed histogram of w. One table so covers
every possible error, and the smoothing widens in the sparse tails. A flat floor under the table is
Student's t with two degrees of freedom, which keeps an outlier from vetoing the right position.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import fft, special

RESOLUTION_M = 0.01  # no UWB radio repeats better, so no survey may claim a sharper peak
FLOOR_SHARE = 0.01  # probability kept for errors unlike any in the survey

_N_BINS = 1024
_BIN_WIDTH = 2 / _N_BINS
_BIN_EDGES = np.linspace(-1, 1, _N_BINS + 1)
_N_FOLDS = 8
_N_BANDWIDTHS = 12
_SPREAD_TAILS = (0.25, 0.05)  # the quartiles suit a narrow core, the wider span a broad one
_MIN_SPREAD = 5  # in resolutions: leaves the table room around a survey with no spread
_GROSS_SPREADS = 10  # errors further out than this would swamp the mean and the sd
MIN_SCALE_M = 0.1  # keeps a proportional density finite at an anchor
_PROPORTIONAL_P_VALUE = 0.001  # radios are additive, so the other kind needs strong evidence


@dataclass(frozen=True, eq=False)
class ErrorLaw:
    """Density of a measured range given the true one. Make one with `ErrorLaw.fit`.

    Attributes
    ----------
    is_proportional
        Whether errors grow in proportion to distance. If so, `centre`, `spread`, `mean` and `sd`
        are shares of the distance; if not, metres.
    centre
        The median error.
    spread
        The scale that, with `centre`, turns an error into t.
    mean
        The mean error, without gross outliers.
    sd
        Its standard deviation, likewise.
    log_table
        Log density of w at the centres of equal bins across (-1, 1).
    typical_log_density
        Mean log density of held-out errors, in the unit of `centre`.
    """

    is_proportional: bool
    centre: float
    spread: float
    mean: float
    sd: float
    log_table: np.ndarray
    typical_log_density: float

    @classmethod
    def fit(cls, measured_m: ArrayLike, true_m: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from measured ranges and their true lengths (or one length for all).

        Errors may be additive, or proportional to distance. The kind and the smoothing are those
        that best predict held-out `groups` (a label for each range, such as its link or position).
        By default, ranges of equal true length form a group, since repeats on one link are near
        copies.
        """
        measured, true, fold = _checked_survey(measured_m, true_m, groups)
        additive, additive_scores = cls._fit_kind(measured, true, fold, is_proportional=False)
        proportional, scores = cls._fit_kind(measured, true, fold, is_proportional=True)
        return proportional if _is_clear_gain(scores - additive_scores) else additive

    def log_likelihood(self, measured_m: ArrayLike, true_m: ArrayLike) -> np.ndarray:
        """Log density, per metre, of the measured range given the true one. They broadcast."""
        t, width_m = self._standardised(measured_m, true_m)
        root = np.sqrt(1 + t * t)
        place = np.maximum(t / root * (_N_BINS / 2) + (_N_BINS - 1) / 2, 0)
        with np.errstate(invalid="ignore"):  # a NaN range gives a NaN, through `place`
            below = place.astype(np.intp)
        low = self.log_table.take(below, mode="clip")
        high = self.log_table.take(below + 1, mode="clip")
        return low + (place - below) * (high - low) - np.log(root * root * root * width_m)

    def cumulative(self, measured_m: ArrayLike, true_m: ArrayLike) -> np.ndarray:
        """The probability of reading no more than the measured range. They broadcast."""
        t, _ = self._standardised(measured_m, true_m)
        return np.interp(t / np.sqrt(1 + t * t), _BIN_EDGES, self.cumulative_table)

    @property
    def cumulative_table(self) -> np.ndarray:
        """The distribution function of w at the edges of equal bins across (-1, 1)."""
        return np.append(0, np.exp(self.log_table).cumsum() * _BIN_WIDTH)

    def typical_log_likelihood(self, true_m: ArrayLike) -> np.ndarray:
        """What `log_likelihood` averages at the true position: the yardstick for a misfit."""
        return self.typical_log_density - np.log(self._scale_like(true_m))

    def mean_error_m(self, true_m: ArrayLike) -> np.ndarray:
        """Mean of measured minus true range, at each true range."""
        return self.mean * self._scale_like(true_m)

    def sd_error_m(self, true_m: ArrayLike) -> np.ndarray:
        """Standard deviation of the measured range, at each true range."""
        return self.sd * self._scale_like(true_m)

    def unbiased_range_m(self, measured_m: ArrayLike) -> np.ndarray:
        """The true range whose mean reading is the measured one."""
        measured = np.asarray(measured_m, dtype=float)
        return measured / (1 + self.mean) if self.is_proportional else measured - self.mean

    def _standardised(self, measured_m: ArrayLike, true_m: ArrayLike) -> tuple[np.ndarray, Any]:
        """The error as t, and the metres in one unit of t."""
        true = np.asarray(true_m, dtype=float)
        width_m = self.spread * _scale(true, self.is_proportional)
        error_m = np.asarray(measured_m, dtype=float) - true
        return error_m / width_m - self.centre / self.spread, width_m

    def _scale_like(self, true_m: ArrayLike) -> np.ndarray:
        true = np.asarray(true_m, dtype=float)
        return np.broadcast_to(_scale(true, self.is_proportional), true.shape)

    @classmethod
    def _fit_kind(
        cls, measured: np.ndarray, true: np.ndarray, fold: np.ndarray, *, is_proportional: bool
    ) -> tuple[Self, np.ndarray]:
        """The best fit of one kind, and each fold's mean held-out log likelihood under it."""
        scale = _scale(true, is_proportional)
        error = (measured - true) / scale
        resolution = RESOLUTION_M / float(np.median(scale))
        centre = float(np.median(error))
        spreads = [max(_half_span(error, tail), _MIN_SPREAD * resolution) for tail in _SPREAD_TAILS]
        tables = [_fit_table(error - centre, spread, resolution, fold) for spread in spreads]
        best = int(np.argmax([scores.sum() for _, scores in tables]))
        log_table, scores = tables[best]
        usual = error[np.abs(error - centre) <= _GROSS_SPREADS * max(spreads)]
        law = cls(
            is_proportional=is_proportional,
            centre=centre,
            spread=spreads[best],
            mean=float(usual.mean()),
            sd=float(np.hypot(usual.std(), resolution)),
            log_table=log_table,
            typical_log_density=float(scores.sum() / error.size),
        )
        log_scales = np.bincount(fold, np.broadcast_to(np.log(scale), fold.shape))
        return law, (scores - log_scales) / np.bincount(fold)


def _scale(true_m: np.ndarray, is_proportional: bool) -> np.ndarray | float:
    return np.maximum(true_m, MIN_SCALE_M) if is_proportional else 1.0


def _half_span(error: np.ndarray, tail: float) -> float:
    # Rounding inwards keeps a lone outlier out of a small survey's spread.
    low = np.quantile(error, tail, method="higher")
    high = np.quantile(error, 1 - tail, method="lower")
    return abs(float(high - low)) / 2


def _fit_table(
    centred: np.ndarray, spread: float, resolution: float, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log table at the best bandwidth, and each fold's summed held-out log density."""
    t = centred / spread
    root = np.sqrt(1 + t * t)
    bins = np.minimum(((t / root + 1) / _BIN_WIDTH).astype(np.intp), _N_BINS - 1)
    n_folds = fold.max() + 1
    counts = np.bincount(fold * _N_BINS + bins, minlength=n_folds * _N_BINS).reshape(n_folds, -1)
    total = counts.sum(axis=0)
    narrowest = max(resolution / spread, 2 * _BIN_WIDTH)
    bandwidths = np.geomspace(narrowest, 1, _N_BANDWIDTHS)
    held_out = _log_density(total - counts, bandwidths[:, None, None])
    scores = (held_out * counts).sum(axis=-1) - np.bincount(fold, np.log(root**3 * spread))
    best = np.argmax(scores.sum(axis=1))
    return _log_density(total, bandwidths[best]), scores[best]


def _log_density(counts: np.ndarray, bandwidth: np.ndarray) -> np.ndarray:
    """Histograms of w, blurred by a Gaussian that reflects at both ends, above the floor."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    frequency = np.pi / 2 * np.arange(_N_BINS)
    blurred = fft.idct(fft.dct(shares) * np.exp(-0.5 * (frequency * bandwidth) ** 2))
    return np.log((1 - FLOOR_SHARE) * blurred / _BIN_WIDTH + FLOOR_SHARE / 2)


def _is_clear_gain(gain_by_fold: np.ndarray) -> bool:
    critical = -special.stdtrit(gain_by_fold.size - 1, _PROPORTIONAL_P_VALUE)
    standard_error = gain_by_fold.std(ddof=1) / np.sqrt(gain_by_fold.size)
    # At a single distance the two kinds are the same, and differ by rounding alone.
    return bool(gain_by_fold.mean() > critical * standard_error + 1e-6)


def _checked_survey(
    measured_m: ArrayLike, true_m: ArrayLike, groups: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flat measured and true ranges, and the fold of each."""
    columns = [np.asarray(measured_m, dtype=float), np.asarray(true_m, dtype=float)]
    columns.append(columns[1] if groups is None else np.asarray(groups))
    try:
        measured, true, labels = (np.broadcast_to(c, columns[0].shape).ravel() for c in columns)
    except ValueError:
        raise ValueError("give one true range, and one group, for each measured range") from None
    if measured.size == 0:
        raise ValueError("the survey is empty: give at least one range of known length")
    if not (np.isfinite(measured).all() and np.isfinite(true).all()):
        raise ValueError("the survey holds NaN or infinite ranges: drop those rows")
    if (true < 0).any():
        raise ValueError("the survey holds negative true ranges: give distances, in metres")
    if measured.size == 1:  # as good as two equal readings, which can be split into folds
        return measured.repeat(2), true.repeat(2), np.arange(2)
    if pd.isna(labels).any():
        raise ValueError("some ranges have no group: label them all, or give no groups")
    group = np.unique(labels, return_inverse=True)[1]
    if group.max() == 0:  # split by rank, so that the order of the rows does not matter
        group = measured.argsort().argsort()
    return measured, true, group % _N_FOLDS
