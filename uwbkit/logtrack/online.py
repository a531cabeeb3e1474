"""The causal tracker: one range in, one fix out."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uwbkit.logtrack import online_kernel as kernel
from uwbkit.logtrack.calibration import Calibration, calibrate, uncalibrated
from uwbkit.logtrack.fixes import find_fixes, windows
from uwbkit.logtrack.frames import anchor_indices
from uwbkit.logtrack.geometry import (
    THIN_M,
    Side,
    check_layout,
    flatness,
    mirror_error,
    read_site,
    spans_space,
)
from uwbkit.logtrack.online_kernel import ANCHOR, RANGE, RESIDUAL, STATE, SURPRISE, TIME
from uwbkit.logtrack.pools import POOLED_SD, pool_log
from uwbkit.logtrack.ranges import LONGEST_RANGE_M, Ranges
from uwbkit.logtrack.smoother import CAUCHY_WIDTH, IGNORED_SD, first_fit, refine, smooth
from uwbkit.logtrack.survey import learn_survey

_CAPACITY = 32_768  # ranges remembered; older ones are thinned, so memory is bounded
_LONGEST_ROUND = 8  # a tag seldom asks more anchors in turn than this
_CHECKED_ROUNDS = 12  # how far back a check looks
_CLEAR_LOSS = 0.5  # mean loss that marks a misfit; a healthy fit has 0.15
_QUICK_PASSES = 4
_ROUNDS_BETWEEN_CHECKS = 100
_FIRST_CALIBRATION_ROUNDS = 10  # and then each time the log has doubled
_LARGE_CORRECTION_M, _MAX_REPEATS = 0.5, 5
_START_NOISE_M, _START_SPEED_M_S = 0.15, 2.0  # before anything has been learned


class Fix(NamedTuple):
    """The belief after one range: position (D,), velocity (D,), covariance (D, D) with bias."""

    time_s: float
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray


class OnlineTracker:
    """Follows a tag as its ranges arrive, using nothing from the future.

    It needs no starting point and no noise levels, calibrates itself as the tag moves, and
    restarts if it loses the tag. Memory is bounded.

    Parameters
    ----------
    anchors, height_m, side, survey
        As for `track_log`.
    theta
        The caution of Zeng's game filter, at least 0 and below 1. Zero is Kalman's filter.

    Attributes
    ----------
    calibration
        The correction now in use. Its arrays follow the rows of `anchors`.
    restarts_s
        The times at which the tag was lost and found again.
    """

    def __init__(
        self,
        anchors: pd.DataFrame,
        *,
        height_m: float | None = None,
        side: Side | None = None,
        survey: pd.DataFrame | None = None,
        theta: float = 0.0,
    ) -> None:
        if not 0 <= theta < 1:
            raise ValueError(f"theta must be at least 0 and below 1, not {theta}")
        self.site = site = check_layout(read_site(anchors, height_m), side)
        layout = flatness(site.position_m)
        if (
            site.n_axes == 3
            and site.side is None
            and layout.is_thin
            and layout.thickness_m < THIN_M
        ):
            raise mirror_error(site)
        self._survey = None if survey is None else learn_survey(survey, site, site.names)
        self._index: dict[object, int] = {name: k for k, name in enumerate(site.names)}
        self.restarts_s: list[float] = []

        d, n_anchors, n_filters = site.n_axes, len(site.names), len(kernel.PROCESS_NOISES)
        self._round = min(n_anchors, _LONGEST_ROUND)
        self._rows = np.empty((_CAPACITY, STATE + 2 * d + d * d))
        self._n_rows = self._n_taken = self._calm_until = 0
        self._last_s, self._started, self._doubted = -math.inf, False, False
        self._check_at, self._calibrate_at = 0, _FIRST_CALIBRATION_ROUNDS * self._round
        self._bank, self._score = np.zeros((n_filters, 2 * d + 1, 2 * d)), np.zeros(n_filters)
        self._status, self._table = np.zeros(kernel.N_STATUS), np.zeros((kernel.N_FACTS, n_anchors))
        self._status[[kernel.THETA, kernel.ROUND]] = theta, self._round
        self._status[kernel.POOLED_NOISE] = self._table[kernel.NOISE] = _START_NOISE_M
        self._bias_covariance = np.zeros((n_anchors + 1, n_anchors + 1))
        plane = np.array([site.centre_m, np.zeros(d) if site.side is None else site.side])
        self._axes = (0,) * d
        self._memory = (
            *(self._bank, self._score, self._status, self._table),
            *(site.position_m, site.rise_m, plane, self._bias_covariance, np.zeros((d, d))),
        )
        self._adopt(
            self._survey.calibration if self._survey else uncalibrated(n_anchors, site.span_m)
        )

    @property
    def noise_m(self) -> np.ndarray:
        """The present estimate of each anchor's range noise."""
        return np.maximum(self._table[kernel.NOISE], self._status[kernel.POOLED_NOISE])

    @property
    def process_noise(self) -> float:
        """The process noise, in m^2/s^3, that has lately predicted best."""
        return float(kernel.PROCESS_NOISES[self._score.argmax()])

    def update(self, time_s: float, anchor: object, range_m: float) -> Fix | None:
        """Take one range. Returns None until enough anchors have been heard for a first fix.

        A range that is NaN, zero or negative is skipped, and the fix is a prediction.
        """
        if anchor not in self._index:
            self._index[anchor] = int(self._indices([anchor])[0])
        if not self._last_s <= time_s < math.inf or time_s == -math.inf:
            raise ValueError(f"times must be finite and in order: {time_s} follows {self._last_s}")
        self._last_s = time_s
        row = self._rows[self._n_rows]
        row[TIME], row[ANCHOR] = time_s, self._index[anchor]
        row[RANGE] = range_m if 0 < range_m <= LONGEST_RANGE_M else math.nan
        self._take(1)
        belief, d = row[STATE:].copy(), len(self._axes)
        started = self._started
        self._tend()
        if not started:
            return None
        return Fix(time_s, belief[:d], belief[d : 2 * d], belief[2 * d :].reshape(d, d))

    def update_many(self, time_s: ArrayLike, anchor: ArrayLike, range_m: ArrayLike) -> "FixSeries":
        """The same as `update` on each range in turn, only faster. Arguments are (n,)."""
        times_s, ranges_m = np.asarray(time_s, dtype=float), np.asarray(range_m, dtype=float)
        ranges_m = np.where((ranges_m > 0) & (ranges_m <= LONGEST_RANGE_M), ranges_m, np.nan)
        given = np.column_stack([times_s, self._indices(anchor), ranges_m])
        if not (np.isfinite(times_s).all() and (np.diff(times_s, prepend=self._last_s) >= 0).all()):
            raise ValueError("times must be finite and in order: sort the ranges")
        out, done = np.empty((len(given), self._rows.shape[1])), 0
        while done < len(given):
            first = self._n_rows
            due = min(self._check_at, self._calibrate_at) - self._n_taken if self._started else 1
            count = min(due, len(given) - done, _CAPACITY - first)
            self._rows[first : first + count, :RESIDUAL] = given[done : done + count]
            count = self._take(count)
            out[done : done + count] = self._rows[first : first + count]
            done += count
            self._last_s = float(times_s[done - 1])
            self._tend()
        d = len(self._axes)
        position_m, velocity_m_s, flat_m2 = np.split(out[:, STATE:], [d, 2 * d], axis=1)
        covariance_m2 = flat_m2.reshape(-1, d, d)
        return FixSeries(
            position_m, velocity_m_s, covariance_m2, out[:, RESIDUAL], out[:, SURPRISE]
        )

    def _indices(self, anchor: ArrayLike | list[object]) -> np.ndarray:
        indices = anchor_indices(pd.Series(anchor), self.site.names, "log")
        if (indices < 0).any():
            raise ValueError("a range has no anchor id: give each range one")
        return indices

    def _take(self, count: int) -> int:
        """Run the filters over up to `count` new rows, and return how many they took."""
        first = self._n_rows
        if not self._started:
            self._rows[first, RESIDUAL:] = np.nan
            self._try_to_start(first + 1)
        if self._started:
            alarmed = self._status[kernel.ALARM]
            end = kernel.take_ranges(self._axes, self._rows, first, first + count, *self._memory)
            count = end - first
            if self._status[kernel.ALARM] != alarmed:
                soon = max(self._n_taken + count + 2 * self._round, self._calm_until)
                self._check_at = min(self._check_at, soon)
        self._n_rows += count
        self._n_taken += count
        return count

    def _tend(self) -> None:
        """Do whatever rare work is due."""
        if self._started and self._n_taken >= self._check_at:
            self._check()
        if self._started and self._n_taken >= self._calibrate_at:
            self._calibrate()
        if self._n_rows == _CAPACITY:
            # Thin by runs of rows: every other row could be every other anchor.
            keep = np.arange(_CAPACITY)[::-1] // (8 * self._round) % 2 == 0
            self._n_rows = int(keep.sum())
            self._rows[: self._n_rows] = self._rows[keep]

    def _as_ranges(self, rows: np.ndarray) -> Ranges:
        return Ranges(rows[:, TIME], rows[:, ANCHOR].astype(np.intp), rows[:, RANGE], self.site)

    def _recent(self, end: int, n_rounds: int) -> np.ndarray:
        """The latest rows that hold a usable range."""
        rows = self._rows[max(end - n_rounds * self._round, 0) : end]
        return rows[~np.isnan(rows[:, RANGE])]

    def _can_fix(self, ranges: Ranges) -> bool:
        heard_m = self.site.position_m[np.unique(ranges.anchor)]
        return spans_space(heard_m if self.site.side is None else heard_m[:, :2])

    def _try_to_start(self, end: int) -> None:
        ranges = self._as_ranges(self._recent(end, _ROUNDS_BETWEEN_CHECKS))
        if not self._can_fix(ranges):
            return
        latest = np.sort([rows[-1] for rows in ranges.by_anchor if len(rows)])
        ranges = self.calibration.applied_to(ranges.select(latest))
        position_m = find_fixes(ranges, np.array([[0, len(ranges)]])).position_m[0]
        self._restart(ranges, position_m, np.zeros_like(position_m))
        self._started, self._check_at = True, self._n_taken + self._round
        self._calibrate_at += self._n_taken

    def _restart(self, ranges: Ranges, position_m: np.ndarray, velocity_m_s: np.ndarray) -> None:
        """Put every filter at this state, with the doubt of one round of ranges."""
        d = len(self._axes)
        direction = self.site.sight(position_m[None], np.unique(ranges.anchor))[1]
        information = direction.T @ direction / _START_NOISE_M**2 + np.eye(d) / ranges.reach_m**2
        self._bank[:] = 0
        self._bank[:, 0] = np.r_[position_m, velocity_m_s]
        self._bank[:, 1 : 1 + d, :d] = np.linalg.inv(information)
        self._bank[:, 1 + d :, d:] = _START_SPEED_M_S**2 * np.eye(d)
        self._status[[kernel.NOW, kernel.REJECTED]] = ranges.time_s[-1], 0.0
        self._table[kernel.SUSPECT] = 0.0
        self._table[kernel.SAY, ranges.anchor] += 1 / _START_NOISE_M**2

    def _check(self) -> None:
        """Restart if smoothing the latest ranges afresh finds a track that fits them far better.

        Without an alarm it takes two such checks in a row: one anchor may be briefly wrong.
        """
        alarmed, self._status[kernel.ALARM] = self._status[kernel.ALARM], 0.0
        doubted, self._doubted = self._doubted, False
        wait = _ROUNDS_BETWEEN_CHECKS * self._round
        age = self._status[kernel.COUNT]
        self._check_at = self._n_taken + int(min(age, wait))
        rows, d = self._recent(self._n_rows, _CHECKED_ROUNDS), len(self._axes)
        ranges = self.calibration.applied_to(self._as_ranges(rows))
        judged = slice(-2 * self._round, None)
        our_m = self.site.sight(rows[:, STATE : STATE + d], ranges.anchor)[0]
        our_loss = _loss((ranges.range_m - our_m)[judged], self._status[kernel.POOLED_NOISE])
        if not (our_loss > _CLEAR_LOSS and self._can_fix(ranges) and len(windows(ranges))):
            return
        fit = refine(ranges, ranges.range_m, first_fit(ranges), _QUICK_PASSES)
        if (
            our_loss - _loss(fit.residual_m[judged], self._status[kernel.POOLED_NOISE])
            < _CLEAR_LOSS
        ):
            self._calm_until = self._n_taken + _CHECKED_ROUNDS * self._round
        elif alarmed or doubted or age < wait:
            self._restart(ranges, *np.split(smooth(ranges, ranges.range_m, fit)[0].state[-1], 2))
            if age > _CHECKED_ROUNDS * self._round:
                self.restarts_s.append(self._last_s)
        else:
            self._doubted, self._check_at = True, self._n_taken + wait // 4

    def _calibrate(self) -> None:
        self._calibrate_at = self._n_taken + min(self._n_taken, _CAPACITY)
        d, rows = len(self._axes), self._rows[: self._n_rows]
        # At first the filters may have believed the wrong anchors, so their track is not used.
        refit = self._status[kernel.COUNT] < 3 * _FIRST_CALIBRATION_ROUNDS * self._round
        for _ in range(_MAX_REPEATS):
            if refit:
                self._refit(rows)
            kept = rows[np.abs(rows[:, SURPRISE]) < POOLED_SD]
            if len(kept) < _FIRST_CALIBRATION_ROUNDS * self._round / 2:
                return
            ranges, before = self._as_ranges(kept), self.calibration
            pools = pool_log(ranges, kept[:, STATE : STATE + d], self.noise_m, scale=before.scale)
            pools = pools.joined(self._survey.pools if self._survey else None)
            self._adopt(calibrate(pools, len(self.site.names)))
            moved_m2 = np.mean((self.calibration.correct(ranges) - before.correct(ranges)) ** 2)
            self._bank[:, 1 : 1 + d, :d] += moved_m2 * np.eye(d)
            refit = moved_m2 > _LARGE_CORRECTION_M**2
            if not refit:
                return

    def _refit(self, rows: np.ndarray) -> None:
        """Smooth the remembered ranges afresh, under the present calibration."""
        usable = np.flatnonzero(~np.isnan(rows[:, RANGE]))
        ranges = self.calibration.applied_to(self._as_ranges(rows[usable]))
        if len(windows(ranges)):
            fit = refine(ranges, ranges.range_m, first_fit(ranges), _QUICK_PASSES)
            rows[usable, STATE : STATE + len(self._axes)] = fit.position_m
            rows[usable, SURPRISE] = fit.surprise
            state = smooth(ranges, ranges.range_m, fit)[0].state[-1]
            if (
                np.abs(state - self._bank[self._score.argmax(), 0])[: len(self._axes)].max()
                > _LARGE_CORRECTION_M
            ):
                self._restart(ranges, *np.split(state, 2))
            self._status[kernel.POOLED_NOISE] = self._table[kernel.NOISE] = fit.noise_m.min()

    def _adopt(self, calibration: Calibration) -> None:
        self.calibration = calibration
        self._table[kernel.OFFSET] = calibration.offset_m
        self._status[[kernel.SCALE, kernel.LOCAL_BIAS]] = (
            calibration.scale,
            calibration.local_bias_m,
        )
        self._bias_covariance[:] = calibration.covariance


def _loss(residual_m: np.ndarray, noise_m: float) -> float:
    """Mean Cauchy loss, capped so that one wild range cannot outvote the rest."""
    squared = np.square(residual_m[~np.isnan(residual_m)] / min(noise_m, _START_NOISE_M))
    return float(np.log1p(np.minimum(squared, IGNORED_SD**2) / CAUCHY_WIDTH**2).sum()) / max(
        len(squared), 1
    )


class FixSeries(NamedTuple):
    """The fields of `Fix` for n ranges, NaN before the first fix, and each range's misfit.

    `residual_m` (n,) is the calibrated range less its prediction, and `surprise` (n,) the same in
    standard deviations.
    """

    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    residual_m: np.ndarray
    surprise: np.ndarray
