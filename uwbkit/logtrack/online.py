"""The causal tracker: one range in, one fix out.

`online_kernel` filters each range. This module does the rare work around it. It starts the filters
from a first fix, and moves them to a fresh fix if they lose the tag. It also calibrates on the
remembered ranges and looks for a blunder, each time that the count of ranges has grown by half.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uwbkit.kalman import N_WHEEL, WHEEL_SD
from uwbkit.logtrack import online_kernel as kernel
from uwbkit.logtrack.faults import model_selection
from uwbkit.logtrack.faults.odometry_checks import check_odometry, read_wheels
from uwbkit.logtrack.inputs.clock import Clock
from uwbkit.logtrack.inputs.odometry import Odometry, motion_of
from uwbkit.logtrack.inputs.ranges import LONGEST_RANGE_M, Ranges, probabilities
from uwbkit.logtrack.inputs.site import Side, Site, hint_of, online_site
from uwbkit.logtrack.inputs.tables import link_indices
from uwbkit.logtrack.model.binned_ranges import BinnedRanges, bin_log, join_bins, learn_survey
from uwbkit.logtrack.model.loss import CAUCHY_WIDTH, OUTLIER_SD, SKEW, loss
from uwbkit.logtrack.model.measurement import DELAY, FADE, OFFSET
from uwbkit.logtrack.model.range_model import Calibration, uncalibrated
from uwbkit.logtrack.online_kernel import NLOS, RANGE, RESIDUAL, STATE, SURPRISE, TIME
from uwbkit.logtrack.solve.calibration import LEAST_ROUNDS, calibrate
from uwbkit.logtrack.solve.fixes import LEAST_TOLERANCE_M, Fixes, find_fixes, misfit_of
from uwbkit.logtrack.solve.smoother import DECAY_S

_CAPACITY = 16_384  # ranges remembered; older ones are thinned, so memory is bounded
_LONGEST_ROUND = 8  # a tag seldom asks more anchors in turn than this
# Differences come in any pairs, and more are wild. A round of them is taken to be this much longer.
_TDOA_ROUNDS = 3
# The least step of the running noise sd. Differences come at hundreds a second, and a run of wild
# ones must not raise the noise until they are accepted.
_NOISE_STEP, _TDOA_NOISE_STEP = 0.01, 0.001
_MOST_CALIBRATED = 24  # anchors, the last heard: more would hold up an update
_MOST_SPARE = 1  # anchors beyond those that a fix needs: more outvote a blunder
# A fresh fix this far from the filters shows that the remembered track is unfit to calibrate on.
_DIVERGED_M = 1.0
_NEVER_S = -1e15  # the time of a row that stands in for odometry which has not begun
_WHEEL_ROWS = 2048  # of live odometry, remembered for its checks
_N_CHECKED = 5000  # ranges, after which the odometry is no longer checked
_LATEST_START_S = 3600.0  # odometry that begins later than this is on another clock
_RESTART_S = 100.0  # stands for the time lost when the clock goes back
# If a bin reads long by more than _EXCESS_M, this fraction of the excess is added to its sd.
_EXCESS_M, _EXCESS_SHARE = 1.0, 0.5
_START_NOISE_M, _START_SPEED_M_S = 0.15, 2.0  # before anything has been learned


class Fix(NamedTuple):
    """The belief after one range: position (D,), velocity (D,), covariance (D, D) with bias.

    The heading is anticlockwise from the x axis, and NaN without odometry.
    """

    time_s: float
    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    heading_rad: float = math.nan


class FixSeries(NamedTuple):
    """The fields of `Fix` for n ranges, NaN before the first fix, and each range's misfit.

    `residual_m` (n,) is the calibrated range less its prediction, and `surprise` (n,) the same in
    standard deviations. With odometry, `wheels` (n, 5) holds the states of `uwbkit.kalman.drive`.
    """

    position_m: np.ndarray
    velocity_m_s: np.ndarray
    covariance_m2: np.ndarray
    residual_m: np.ndarray
    surprise: np.ndarray
    heading_rad: np.ndarray | None = None
    wheels: np.ndarray | None = None


class OnlineTracker:
    """Follows one tag as its ranges arrive, using nothing from the future.

    It needs no starting point and no noise levels, calibrates itself as the tag moves, skips stale
    ranges, and finds the tag again if it loses it. Memory is bounded.

    Parameters
    ----------
    anchors, height_m, side, near_m, survey
        As for `track_log`.
    theta
        The caution of Zeng's game filter, at least 0 and below 1. Zero is Kalman's filter.
    tdoa
        Whether the measurements are differences. Each `anchor` is then a pair of ids, and each
        `range_m` the distance to the first minus that to the second.
    odometry
        True if `update_odometry` will bring wheel odometry. Or a recorded table of ``time_s,
        speed_m_s, turn_rad_s``, of which each update uses the rows up to its own time.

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
        near_m: Sequence[float] | None = None,
        survey: pd.DataFrame | None = None,
        theta: float = 0.0,
        tdoa: bool = False,
        odometry: pd.DataFrame | bool = False,
    ) -> None:
        site = online_site(anchors, height_m, hint_of(side, near_m))
        start = uncalibrated(site := site.paired() if tdoa else site)
        surveyed = [] if survey is None else [learn_survey(survey, site, site.names).bins]
        wheels = (
            Odometry(np.array([_NEVER_S]), np.zeros(1), np.zeros(1)) if odometry is True else None
        )
        if isinstance(odometry, pd.DataFrame):
            wheels = read_wheels(odometry, Clock(0))[0]
        self._set_up(calibrate(surveyed[0], start) if surveyed else start, surveyed, theta, wheels)
        self._is_odometry_checked = False

    @classmethod
    def from_calibration(
        cls,
        start: Calibration,
        surveyed: list[BinnedRanges],
        theta: float,
        odometry: Odometry | None = None,
    ) -> "OnlineTracker":
        """A tracker for a site that has been checked already."""
        tracker = cls.__new__(cls)
        tracker._set_up(start, surveyed, theta, odometry)
        return tracker

    def _set_up(
        self,
        start: Calibration,
        surveyed: list[BinnedRanges],
        theta: float,
        odometry: Odometry | None,
    ) -> None:
        if not 0 <= theta < 1:
            raise ValueError(f"`theta` must be at least 0 and below 1, not {theta}")
        self.site: Site = start.listed
        self.restarts_s: list[float] = []
        self._start, self._surveyed, self._has_diverged = start, surveyed, False
        self._index: dict[object, int] = {}
        d, n_anchors, n_filters = self.site.n_axes, len(self.site.names), len(kernel.PROCESS_NOISES)
        self._odometry, self._is_odometry_checked, m = (
            odometry,
            True,
            2 * d + N_WHEEL * bool(odometry),
        )
        self._d, self._round = d, min(n_anchors, _LONGEST_ROUND)
        self._round *= _TDOA_ROUNDS if self.site.is_tdoa else 1
        self._rows = np.empty((_CAPACITY, STATE + m + d * d))
        # A view of each row's position, velocity and covariance.
        self._beliefs = self._rows[:, STATE : STATE + (2 + d) * d].reshape(_CAPACITY, 2 + d, d)
        self._anchor = np.empty(_CAPACITY, np.intp)
        self._bank = np.zeros((n_filters + 1, m + 1, m))
        self._filters = np.full((7, max(n_filters, m)), 1 / n_filters)
        self._links = np.zeros(len(self.site.ends) + 1, kernel.LINK)  # the last is the link -1
        self._links["last_m"] = self._links["nlos"] = np.nan
        self._statuses = np.zeros(1, kernel.STATUS)
        self._status = status = self._statuses[0]  # a view
        status["theta"], status["round_length"] = theta, self._round
        status["noise_m"], status["tick_m"] = _START_NOISE_M, np.inf
        status["decay_hz"], status["skew"] = 1 / DECAY_S, 1.0 if self.site.is_tdoa else SKEW
        status["noise_step"] = _TDOA_NOISE_STEP if self.site.is_tdoa else _NOISE_STEP
        self._n_rows = self._n_taken = self._recover_from = 0
        self._calibrate_at = LEAST_ROUNDS * self._round
        self._adopt(start)
        self.restart()

    @property
    def noise_m(self) -> np.ndarray:
        """The present estimate of the range noise, which all anchors (A,) share."""
        return np.full(len(self.site.ends), self._status["noise_m"])

    @property
    def process_noise(self) -> float:
        """The process noise, in m^2/s^3, that has lately predicted best."""
        noises = kernel.SLIP_NOISES if self._odometry else kernel.PROCESS_NOISES
        return float(noises[self._filters[kernel.SHARE, : len(noises)].argmax()])

    @property
    def surprise(self) -> float:
        """The last fix's range less its prediction, in standard deviations. NaN if skipped."""
        return float(self._rows[self._n_rows - 1, SURPRISE]) if self._n_rows else math.nan

    def restart(self) -> None:
        """Forget the time and the tag's place, as after a reboot, and keep the calibration."""
        self._last_s = -math.inf
        # Each link's latest time and range until the first fix, and None from then on.
        self._waiting: dict[int, tuple[float, float]] | None = {}

    def update(
        self, time_s: float, anchor: object, range_m: float, nlos_probability: float = 0.0
    ) -> Fix | None:
        """Take one range. Returns None until enough anchors have been heard for a first fix.

        A range that is NaN, zero, negative or stale is skipped, and the fix is a prediction.
        What a `nlos_probability` is worth is learned from the ranges. NaN counts as zero.
        """
        a = self._index.get(anchor)
        if a is None:
            a = self._index[anchor] = int(self._indices([anchor])[0])
        if not (self._last_s <= time_s and math.isfinite(time_s)):
            raise _disorder(time_s, self._last_s)
        if not 0 <= nlos_probability <= 1:
            nlos_probability = float(probabilities([nlos_probability])[0])
        if self._odometry:
            return self._fix_after(time_s, a, range_m, nlos_probability)
        self._last_s = time_s
        if self._waiting is not None and not self._try_to_start(time_s, a, range_m):
            return None
        k = self._n_rows
        is_lost = kernel.take_one(
            float(time_s),
            a,
            float(range_m),
            float(nlos_probability),
            None,
            k,
            *self._kernel_arguments,
        )
        belief = self._beliefs[k].copy()
        self._advance(1, is_lost)
        return Fix(time_s, self.site.with_site_prior(belief[0], belief[2:]), belief[1], belief[2:])

    def update_odometry(self, time_s: float, speed_m_s: float, turn_rad_s: float) -> Fix | None:
        """Take the mean speed and the mean turn rate, anticlockwise, since the call before.

        Returns the fix at that time, or None if there is none yet, or if a later range has come
        already. A row with NaN is skipped.
        """
        if not (old := self._odometry):
            raise ValueError("to use odometry, create the tracker with odometry=True")
        if not math.isfinite(time_s + speed_m_s + turn_rad_s):
            return None
        end = np.searchsorted(old.time_s, time_s)
        kept = slice(max(end - _WHEEL_ROWS, int(old.time_s[0] == _NEVER_S)), end)
        rows = np.array([old.time_s[kept], old.speed_m_s[kept], old.turn_rad_s[kept]])
        self._odometry = Odometry(*np.column_stack([rows, [time_s, speed_m_s, turn_rad_s]]))
        return self._fix_after(time_s, -1, math.nan, 0.0) if time_s >= self._last_s else None

    def _fix_after(self, time_s: float, a: int, range_m: float, nlos: float) -> Fix | None:
        """`update_links` on one row."""
        times_s, ranges_m, chances = np.array([[time_s], [range_m], [nlos]], float)
        fixes = self.update_links(times_s, np.array([a], np.intp), ranges_m, chances)
        assert fixes.heading_rad is not None
        fix = Fix(
            time_s,
            fixes.position_m[0],
            fixes.velocity_m_s[0],
            fixes.covariance_m2[0],
            float(fixes.heading_rad[0]),
        )
        return None if self._waiting is not None else fix

    def update_many(
        self,
        time_s: ArrayLike,
        anchor: ArrayLike,
        range_m: ArrayLike,
        nlos_probability: ArrayLike | None = None,
    ) -> FixSeries:
        """`update` on each range in turn, only faster. Arguments are (n,), and pairs (n, 2)."""
        times_s, ranges_m = np.array(time_s, dtype=float), np.array(range_m, dtype=float)
        indices = self._indices(anchor)
        nlos = probabilities(0 * indices if nlos_probability is None else nlos_probability)
        if not times_s.shape == ranges_m.shape == indices.shape == nlos.shape:
            raise ValueError("times, anchors and ranges must be equally many")
        return self.update_links(times_s, indices, ranges_m, nlos)

    def update_links(
        self, times_s: np.ndarray, indices: np.ndarray, ranges_m: np.ndarray, nlos: np.ndarray
    ) -> FixSeries:
        """`update_many` on checked arrays, with the numbers of the site's links for anchors."""
        earlier_s = np.r_[self._last_s, times_s[:-1]]
        for k in np.flatnonzero(~(np.isfinite(times_s) & (times_s >= earlier_s)))[:1]:
            raise _disorder(times_s[k], earlier_s[k])
        out, done, d = np.full((len(times_s), self._rows.shape[1]), np.nan), 0, self._d
        before_s = max(self._last_s, _NEVER_S)
        steps = self._odometry.steps(times_s, before_s, is_causal=True) if self._odometry else None
        while done < len(out):
            first, count = self._n_rows, 1
            if self._waiting is None or self._try_to_start(
                times_s[done], indices[done], ranges_m[done]
            ):
                # The kernel runs until a calibration is due, or the history is full.
                due = slice(done, None)
                n_due = min(self._calibrate_at - self._n_taken, _CAPACITY - first)
                n_unchecked = self._recover_from - self._n_taken - 1
                batch: tuple = times_s[due], indices[due], ranges_m[due], nlos[due]
                batch += (
                    None if steps is None else steps[due],
                    out[due],
                    first,
                    n_due,
                    n_unchecked,
                )
                count, n_ranges, is_lost = kernel.take_many(*batch, *self._kernel_arguments)
                self._advance(n_ranges, is_lost)
            done += count
            self._last_s = float(times_s[done - 1])
        beliefs = out[:, STATE : STATE + (2 + d) * d].reshape(-1, 2 + d, d)
        misfits = out[:, RESIDUAL], out[:, SURPRISE]
        position_m = self.site.with_site_prior(beliefs[:, 0], beliefs[:, 2:])
        if steps is None:
            return FixSeries(position_m, beliefs[:, 1], beliefs[:, 2:], *misfits)
        velocity_m_s, heading_rad = motion_of(wheels := out[:, -N_WHEEL:], steps, beliefs[:, 1])
        return FixSeries(position_m, velocity_m_s, beliefs[:, 2:], *misfits, heading_rad, wheels)

    def _indices(self, anchor: Any) -> np.ndarray:
        ends = [ids for _, ids in pd.DataFrame(anchor).items()] or [pd.Series()]
        if len(ends[0]) and len(ends) != self.site.ends.shape[1]:
            raise ValueError("a range has one anchor. A difference has a pair, and needs `tdoa`")
        indices = link_indices(ends, self.site.names)
        if (indices < 0).any():
            raise ValueError("a range has no anchor id: give each range one, and a difference two")
        return indices

    def _advance(self, count: int, is_lost: bool) -> None:
        """Count the ranges just taken, and do whatever rare work is due."""
        self._n_rows += count
        self._n_taken += count
        if self._n_taken >= self._calibrate_at:
            self._calibrate()
        if is_lost and self._n_taken >= self._recover_from:
            self._recover()
        if self._n_rows == _CAPACITY:
            # Thin by runs of rows: every other row could be every other anchor.
            keep = np.arange(_CAPACITY)[::-1] // (8 * self._round) % 2 == 0
            self._n_rows = int(keep.sum())
            for column in (self._rows, self._anchor):
                column[: self._n_rows] = column[keep]

    def _remembered(self, count: int) -> tuple[Ranges, np.ndarray]:
        """The usable ranges among the last `count`, calibrated, and their rows."""
        recent = slice(max(self._n_rows - count, 0), self._n_rows)
        usable = ~np.isnan(self._rows[recent, RANGE])
        rows, anchor = self._rows[recent][usable], self._anchor[recent][usable]
        ranges = Ranges(rows[:, TIME], anchor, rows[:, RANGE], self.site, 0, rows[:, NLOS].copy())
        return self.calibration.applied_to(ranges), rows

    def _try_to_start(self, time_s: float, a: int, range_m: float) -> bool:
        """Start once the anchors' latest ranges allow a fix."""
        assert self._waiting is not None
        if 0 < (abs(range_m) if self.site.is_tdoa else range_m) <= LONGEST_RANGE_M:
            self._waiting[a] = time_s, range_m
        anchor = np.array(list(self._waiting), np.intp)
        if not self.site.can_fix(anchor):
            return False
        times_s, ranges_m = np.array(list(self._waiting.values())).T
        ranges = self.calibration.applied_to(Ranges(times_s, anchor, ranges_m, self.site))
        self._reset_to(ranges, _fix_of(ranges).position_m[0])
        self._waiting, self._status["now_s"], self._status["age"] = None, time_s, 0
        return True

    def _reset_to(self, ranges: Ranges, position_m: np.ndarray) -> None:
        """Reset every filter to this position, at rest, with the covariance of one round."""
        d, heard = self._d, np.unique(ranges.anchor)
        direction = ranges.site.predict(np.tile(position_m, (len(heard), 1)), heard)[1]
        information = direction.T @ direction / _START_NOISE_M**2 + np.eye(d) / ranges.reach_m**2
        self._bank[:] = 0
        self._bank[:, 0, :d] = position_m
        self._bank[:, 1 : 1 + d, :d] = np.linalg.inv(information)
        sd = np.r_[[_START_SPEED_M_S] * d, WHEEL_SD if self._odometry else []]
        self._bank[:, 1 + d :, d:] = np.diag(sd**2)
        self._status["rejected"] = self._status["mirrored"] = 0.0
        self._links["last_s"] = -np.inf

    def _recover(self) -> None:
        """Reset the filters to a fresh fix of the last two rounds, if that fits much better."""
        self._recover_from = self._n_taken + self._round
        age = int(self._status["age"])
        ranges, rows = self._remembered(min(2 * self._round, age))
        is_settled = age > 3 * LEAST_ROUNDS * self._round
        # A lone link that reads long is blocked, even if a jump of the tag would explain it too.
        is_off = np.abs(rows[:, SURPRISE]) > OUTLIER_SD
        is_off &= ~np.isin(ranges.anchor, ranges.anchor[~is_off])  # a lone outlier does not count
        is_blocked = len(set(ranges.anchor[is_off])) == 1 and (rows[is_off, SURPRISE] > 0).all()
        if (is_settled and is_blocked) or not self.site.can_fix(ranges.anchor):
            return
        tolerance_m = max(LEAST_TOLERANCE_M, self._status["change_m"])
        fix = _fix_of(ranges, tolerance_m)
        ours_m = misfit_of(loss(CAUCHY_WIDTH / tolerance_m * rows[:, RESIDUAL]).mean(), tolerance_m)
        if self.site.is_at_limit(fix.position_m[0]):
            return
        if self._status["is_far"] or 2 * fix.misfit_m[0] < min(ours_m, 4 * tolerance_m):
            moved_m = math.dist(fix.position_m[0], self._bank[-1, 0, : self._d])
            if is_settled and moved_m > 10 * tolerance_m:
                self.restarts_s.append(float(self._status["now_s"]))
            self._reset_to(ranges, fix.position_m[0])
            self._recover_from += 2 * self._round

    def _check_odometry(self, ranges: Ranges) -> None:
        """Refuse odometry that disagrees with the remembered ranges, early in the log."""
        wheels = self._odometry
        if self._is_odometry_checked or not wheels or len(wheels.time_s) < 2 or not len(ranges):
            return
        self._is_odometry_checked = self._n_taken > _N_CHECKED
        # Recorded odometry may yet begin, and a clock that has restarted compares with nothing.
        is_to_come = 0 < wheels.time_s[0] - ranges.time_s[-1] < _LATEST_START_S
        if not is_to_come and (np.diff(ranges.time_s) >= 0).all():
            check_odometry(ranges, wheels)

    def _calibrate(self) -> None:
        """Calibrate on the remembered ranges, about the places at which the filters had the tag."""
        self._calibrate_at = self._n_taken + min(self._n_taken // 2, _CAPACITY)
        ranges, rows = self._remembered(_CAPACITY)
        self._check_odometry(ranges)
        if len(ranges) < LEAST_ROUNDS or self.site.is_tdoa:
            return
        d, before = self._d, self.calibration
        bins = before.with_bias(bin_log(ranges, rows[:, STATE : STATE + d], self.noise_m))
        # On a short history, a reflection that replaces a blocked path looks like a moved anchor.
        # So bins that read very long get a larger variance.
        listed_m = self.site.distance_m(bins.place_m, bins.anchor)
        long_m = bins.range_m - listed_m - before.mean[OFFSET]
        bins.variance_m2[:] += (_EXCESS_SHARE * np.maximum(long_m - _EXCESS_M, 0)) ** 2
        bins = join_bins([bins, *self._surveyed])
        anchors = np.sort(pd.unique(ranges.anchor[::-1])[:_MOST_CALIBRATED])
        is_kept = np.isin(bins.anchor, anchors)
        bins = BinnedRanges(*(each[is_kept] for each in bins))
        bins = bins._replace(anchor=np.searchsorted(anchors, bins.anchor))
        # A moving tag's history has few cells, and neighbours share their local bias. So each bin
        # counts as half.
        n_copies = 2 if ranges.has_moved else 1
        part = calibrate(
            bins, before.of_anchors(anchors), n_steps=2, n_draws=2000, n_copies=n_copies
        )
        self._adopt(part.embedded_in(self._start, anchors))
        if len(anchors) <= self.site.n_needed + _MOST_SPARE + ranges.is_afar:
            self._look_for_blunder(ranges, rows)

    def _look_for_blunder(self, ranges: Ranges, rows: np.ndarray) -> None:
        """Rank the fault hypotheses, and restart from the best if it contradicts the calibration.

        In a weak layout, or if the restart moves the tag far, the remembered track is wrong. The
        tracker then counts as diverged, and takes its later calibrations from the hypotheses too.
        """
        fitted, late = self.calibration, slice(2 * len(rows) // 3, None)
        error_m = pd.Series(np.abs(rows[late, RESIDUAL])).groupby(ranges.anchor[late])
        blunder_m = model_selection.least_blunder_m(replace(ranges, site=self.site))
        least_m = -1.0 if self._has_diverged else blunder_m
        bound_m = model_selection.fault_bound_m(ranges, fitted, error_m.quantile(0.75).max())
        # With no anchor to spare, the track absorbs about half of a blunder's misfit.
        if bound_m * (1 if len(self.site.names) > self.site.n_needed else 2) < least_m:
            return
        known = replace(self._start, mean=self._start.mean.copy())
        # Without a survey, the starting offset was only a guess, so the hypotheses fit it anew.
        guess_m = 0.0 if self._surveyed else known.mean[OFFSET]
        known.mean[OFFSET], known.mean[DELAY] = known.mean[OFFSET] - guess_m, fitted.mean[DELAY]
        lapse_s = np.diff(ranges.time_s, prepend=ranges.time_s[0])
        time_s = np.where(lapse_s < 0, _RESTART_S, lapse_s).cumsum()
        raw = replace(ranges, time_s=time_s, range_m=rows[:, RANGE])
        ranked = model_selection.rank_hypotheses(known.applied_to(raw), guess_m)
        if not ranked or model_selection.disagreement_m(fitted, None, ranked) < least_m:
            return
        best = model_selection.covering_rivals(ranked)
        # A tag that has not moved cannot tell a blunder from a link that is blocked for a while.
        is_early = ranked[0].hypothesis.has_blunder and not ranges.has_moved
        if is_early or any(
            model_selection.disagreement_m(fitted, None, [each]) < least_m for each in ranked
        ):
            self._adopt(replace(fitted, hidden_m=best.hidden_m, has_rivals=True))
            return
        self._adopt(replace(best, listed=self.site, mean=best.mean + known.mean))
        self._has_diverged |= ranges.is_afar or len(self.site.names) <= self.site.n_needed
        ranges = self._remembered(2 * self._round)[0]
        if self.site.can_fix(ranges.anchor):
            fix_m = _fix_of(ranges).position_m[0]
            self._has_diverged |= math.dist(fix_m, self._bank[-1, 0, : self._d]) > _DIVERGED_M
            self._reset_to(ranges, fix_m)

    def _adopt(self, calibration: Calibration) -> None:
        """Put a calibration to use, and gather the arguments of every call to the kernel."""
        self.calibration, site = calibration, calibration.site
        self._links["offset_m"][:-1], status = calibration.offset_m[site.ends[:, 0]], self._status
        status["scale"], status["fade_m"] = calibration.scale, calibration.mean[FADE]
        status["delay_m"] = calibration.mean[DELAY]
        status["local_bias_m"], status["hidden_m"] = calibration.local_bias_m, calibration.hidden_m
        self._kernel_arguments = (
            *((0,) * self._d, self._rows, self._anchor, self._bank, self._filters, self._statuses),
            *(self._links, site.anchor_m, site.rise_m, site.limits, calibration.covariance),
        )


def follow(ranges: Ranges, odometry: Odometry) -> FixSeries:
    """A new tracker's fixes of screened ranges, with odometry."""
    tracker = OnlineTracker.from_calibration(uncalibrated(ranges.site), [], 0.0, odometry)
    return tracker.update_links(ranges.time_s, ranges.anchor, ranges.range_m, 0 * ranges.nlos)


def _fix_of(ranges: Ranges, tolerance_m: float = _START_NOISE_M) -> Fixes:
    """The one robust fix of all these ranges."""
    return find_fixes(ranges, np.array([[0, len(ranges)]]), tolerance_m)


def _disorder(time_s: float, earlier_s: float) -> ValueError:
    return ValueError(
        f"times must be finite and in order, but {time_s} follows {earlier_s}: sort the ranges, "
        "or call restart() where the clock restarts"
    )
