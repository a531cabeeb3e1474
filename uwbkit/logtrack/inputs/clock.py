"""A log's clock: its unit, its restarts, and stamps too coarse to tell rounds apart."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import chain, groupby
from statistics import median_low
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import ndimage

from uwbkit.io import cells
from uwbkit.io.schema import EPOCH_S, PER_SECOND

TimeUnit = Literal["s", "ms", "us", "ns"]
_LEAST_RUN = 8  # rows: if time runs forwards for fewer, they were shuffled
_LATE_S = 1.0  # a stamp may lag the one before by this much without a restart
_QUICKEST_ROUND_S = 0.004  # an anchor heard again sooner was stamped by a host, in a batch
_LONGEST_BATCH_S = 0.25  # a very fast radio never pauses, and its ranges must not wait for that
_MOST_HELD = 2_000  # ranges of a stream that may wait for their clock to move on
_USUAL_ROUND_S = 0.1  # most boards are shipped with this, so it serves until the pace is measured
_LONGEST_BURST_S = 1.0  # lines that keep coming quickly for longer are those of a fast radio
_ENDED = -1  # among the anchors heard in a round, once it has ended
# Times that ran ahead return to the arrivals with this time constant. Until they have, speeds read
# high by the lead divided by it, so it is long beside the few seconds that a lead can reach.
_CATCH_UP_S = 30.0


def as_stamps(column: pd.Series, what: str) -> pd.Series:
    """A time column as numbers or dates, parsed if it is text."""
    if column.dtype.kind in "iufM":
        return column
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    try:
        return cells.to_times(column.astype(str).where(column.notna()).astype(object), ".")
    except ValueError as error:
        raise ValueError(f"the {what}'s times cannot be read: {error}") from None


@dataclass(frozen=True)
class Clock:
    """Turns time stamps into seconds from a nearby whole second, so that no digit is lost.

    `unit` is that of plain numbers. Dates, and counts since 1970, show their own.
    """

    origin_s: int
    unit: TimeUnit = "s"

    @classmethod
    def of(cls, stamps: pd.Series, unit: TimeUnit = "s") -> Self:
        """The clock of these stamps. A few wild ones do not disturb it."""
        if unit not in PER_SECOND:
            raise ValueError(f"the time unit must be s, ms, us or ns, not {unit!r}")
        seconds = cls(0, unit).seconds(stamps)
        seconds = seconds[np.isfinite(seconds)]
        middle_s = np.quantile(seconds, 0.5, method="lower") if seconds.size else 0
        return cls(int(middle_s) if 1e6 < abs(middle_s) < 1e15 else 0, unit)

    def is_absolute(self, stamps: pd.Series) -> bool:
        """Whether the stamps are dates or counts since 1970, whose unit is beyond doubt."""
        return stamps.dtype.kind == "M" or EPOCH_S[0] < self.origin_s < EPOCH_S[1]

    def seconds(self, stamps: pd.Series) -> np.ndarray:
        """Seconds from the origin, with NaN for a missing stamp."""
        known = stamps.notna().to_numpy()
        seconds = np.full(len(stamps), np.nan)
        if not known.any():
            return seconds
        if stamps.dtype.kind == "M":
            ticks, per_second = pd.DatetimeIndex(stamps[known]).as_unit("ns").asi8, 10**9
        else:
            ticks = stamps[known].to_numpy(dtype=float if stamps.dtype.kind == "f" else np.int64)
            middle = float(np.median(ticks))  # a count since 1970 shows its unit by its size
            epochs = (n for n in PER_SECOND.values() if EPOCH_S[0] < middle / n < EPOCH_S[1])
            per_second = next(epochs, 1) if self.unit == "s" else PER_SECOND[self.unit]
        whole, part = np.divmod(np.where(np.isfinite(ticks), ticks, 0), per_second)
        seconds[known] = np.where(
            np.isfinite(ticks), (whole - self.origin_s) + part / per_second, np.nan
        )
        return seconds


class Timeline(NamedTuple):
    """One tag's rows on a clock that only runs forwards.

    Row k belongs to `stretch[k]`, whose stamps are `shift_s[stretch[k]]` behind `time_s[k]`.
    `is_cut` says for each stretch whether an unknown time passed before it.
    """

    time_s: np.ndarray
    stretch: np.ndarray
    shift_s: np.ndarray
    is_cut: np.ndarray


def follow_clock(
    stamp_s: np.ndarray, anchor: np.ndarray, unit: TimeUnit, is_absolute: bool
) -> Timeline:
    """Follow ranges in the order written. A clock that goes back has wrapped or restarted."""
    stretch = stretches(stamp_s, anchor)
    if is_absolute and stretch.any():
        spans_s = pd.Series(stamp_s).groupby(stretch).agg(["min", "max"]).sort_values("min")
        if (np.diff(spans_s.to_numpy().ravel()) >= 0).all():  # files in another order
            stretch[:] = 0
    time_s, shift_s, is_cut = stamp_s.copy(), [0.0], [False]
    end_s, round_s = -np.inf, 0.0
    for rows in pd.Series(stretch).groupby(stretch).indices.values():
        own_s = _spread(stamp_s[rows], anchor[rows])
        steady_s = np.sort(ndimage.median_filter(own_s, 3, mode="mirror"))  # without wild stamps
        steps_s = np.diff(np.unique(steady_s))
        step_s = float(np.median(steps_s)) if steps_s.size else 1.0
        round_s = step_s * len(np.unique(anchor[rows]))
        sane_s = own_s[np.abs(own_s - own_s.clip(steady_s[0], steady_s[-1])) < 100 * round_s]
        if end_s > -np.inf:
            wrap_s = _wrap_s(sane_s.min() + shift_s[-1] - end_s, round_s, unit)
            is_cut.append(not wrap_s)
            shift_s.append(shift_s[-1] + wrap_s if wrap_s else end_s + step_s - sane_s.min())
        time_s[rows], end_s = own_s + shift_s[-1], sane_s.max() + shift_s[-1]
    return Timeline(time_s, stretch, np.array(shift_s), np.array(is_cut))


def _wrap_s(step_s: float, round_s: float, unit: TimeUnit) -> float:
    """The period of a clock that has wrapped with this step back, or zero if it has restarted.

    Clocks wrap at the hour, at midnight, or at a whole number of bytes of their unit. A board's
    32 bits of milliseconds may have been turned into seconds already.
    """
    periods_s = np.r_[3600, 86_400, 2.0 ** np.arange(8, 65, 8) / PER_SECOND[unit], 2**32 / 1000]
    lapse_s = step_s + periods_s
    wraps = (lapse_s > -round_s) & (lapse_s < np.minimum(periods_s / 100, 10) + round_s)
    return float(periods_s[wraps][0]) if wraps.any() else 0.0


def stretches(stamp_s: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """How often the clock has gone back before each row.

    Shuffled rows, a lone wild stamp and files of different anchors laid end to end do not count.
    """
    step_s = np.diff(stamp_s)
    if (step_s < 0).sum() * _LEAST_RUN > len(stamp_s) or (step_s < 0).sum() > (step_s > 0).sum():
        return np.zeros(len(stamp_s), np.intp)
    late_s = max(_LATE_S, 3 * float(np.median(step_s[step_s > 0]))) if step_s.any() else _LATE_S
    firsts = [
        k
        for k in np.flatnonzero(step_s < -late_s) + 1
        if np.median(stamp_s[k : k + 5]) < np.median(stamp_s[max(k - 5, 0) : k]) - late_s
    ]
    stretch, latest = np.empty(len(stamp_s), np.intp), np.full(anchor.max() + 1, -1)
    for first, end in zip([0, *firsts], [*firsts, len(stamp_s)], strict=True):
        heard = anchor[first:end]
        stretch[first:end] = latest[heard] = latest[heard].max() + 1
    return stretch


def _spread(stamp_s: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """Where several rounds share a stamp, or all but, space them evenly up to the next."""
    if stamp_s[-1] < stamp_s[0] and np.all(np.diff(stamp_s) <= 0):  # newest first
        return _spread(stamp_s[::-1], anchor[::-1])[::-1]
    order = np.argsort(stamp_s, kind="stable")
    sorted_s, anchor = stamp_s[order], anchor[order]
    is_first = np.diff(sorted_s, prepend=-np.inf) > _QUICKEST_ROUND_S
    batch, start_s = np.cumsum(is_first) - 1, sorted_s[is_first]
    link = pd.Series(batch).groupby(batch * (anchor.max() + 1) + anchor)
    turn = link.cumcount().to_numpy()
    if len(start_s) < 2 or (turn > 0).mean() < 0.2:
        return stamp_s
    period_s = float(np.median(np.diff(start_s)))
    if np.median(sorted_s - start_s[batch]) > period_s / 4:
        return stamp_s  # a very fast radio
    if (np.diff(stamp_s) < 0).sum() * _LEAST_RUN > len(stamp_s):
        raise ValueError(
            "several rounds share each time stamp, and the rows are out of order, so their times "
            "are lost: give the rows in the order in which they were written"
        )
    count = np.bincount(batch)
    usual = max(np.median(count), count[0], count[-1])
    if (anchor[1:] == anchor[:-1]).mean() > 0.5:  # one anchor after another
        share = turn / link.transform("size").to_numpy()
    else:
        share = (np.arange(len(batch)) - (np.cumsum(count) - count)[batch]) / count[batch]
    # The log may begin late in its first stamp, and end early in its last.
    share = np.where(batch == 0, 1 - (1 - share) * count[0] / usual, share)
    share = np.where(batch == batch[-1], share * count[-1] / usual, share)
    span_s = np.diff(start_s, append=np.inf)
    span_s[span_s > 1.5 * period_s] = period_s
    spread_s = np.empty(len(order))
    spread_s[order] = start_s[batch] + share * span_s[batch]
    return spread_s


class LiveRange(NamedTuple):
    """A range of a stream. `stamp` is its time as the log wrote it. It may end a whole round."""

    time_s: float
    anchor: int
    range_m: float
    nlos: float
    stamp: Any
    ends_round: bool


class LiveClock:
    """`follow_clock` for one tag of a stream. It holds ranges back until their time is known.

    As a rule that is at once. A stamp that jumps waits for the next, which tells a restart or a
    silence from a wild stamp. Rounds that share a stamp wait for the next too, and are then spread
    as in a file. `due` gives the ranges of one time after another, and None at a restart.
    """

    def __init__(self, n_anchors: int, unit: TimeUnit, is_wide: bool) -> None:
        self.due: deque[list[LiveRange] | None] = deque()
        self.n_restarts = self.n_wild = self.n_copies = 0
        self._n_anchors, self._unit, self._is_wide = n_anchors, unit, is_wide
        self._jumped: list[LiveRange] = []
        self._held: list[LiveRange] = []
        self._batch: list[LiveRange] = []  # those stamped at once, or all but, held or not
        self._earlier: deque[list[LiveRange]] = deque(maxlen=4)
        self._steps_s: deque[float] = deque(maxlen=25)
        self._stamp_s, self._time_s, self._shift_s = math.nan, -math.inf, 0.0
        self._n_together, self._is_coarse = 1, False

    def take(self, new: LiveRange, may_be_wild: bool) -> None:
        """Take the next range, whose `time_s` is its stamp in seconds."""
        if self._jumped and (
            new.time_s != self._jumped[0].time_s or len(self._jumped) > _MOST_HELD
        ):
            self._settle(abs(new.time_s - self._jumped[0].time_s) < abs(new.time_s - self._stamp_s))
        step_s = new.time_s - self._stamp_s
        is_far = may_be_wild and step_s > max(_LATE_S, 10 * max(self._steps_s, default=60))
        if is_far or step_s < -_LATE_S:
            self._jumped.append(new)
        else:
            self._accept(new)

    def close(self) -> None:
        """Give up what is held. A last jump is believed if it may be a silence of some minutes."""
        self._settle(bool(self._jumped) and 0 < self._jumped[0].time_s - self._stamp_s < 600)
        self._release()

    def _settle(self, is_true: bool) -> None:
        jumped, self._jumped = self._jumped, []
        self.n_wild += 0 if is_true else len(jumped)
        if is_true and (step_s := jumped[0].time_s - self._stamp_s) < 0:
            self._release()
            usual_s = median_low(self._steps_s or [_USUAL_ROUND_S])
            wrap_s = _wrap_s(step_s, usual_s * self._n_anchors, self._unit)
            self._shift_s = (
                self._shift_s + wrap_s if wrap_s else self._time_s + usual_s - jumped[0].time_s
            )
            self.due.extend([] if wrap_s else [None])
            self.n_restarts += 1
            self._earlier.clear()
            self._batch = []
        for each in jumped * is_true:
            self._accept(each)

    def _accept(self, new: LiveRange) -> None:
        step_s, self._stamp_s = new.time_s - self._stamp_s, new.time_s
        self._steps_s.extend([step_s] if step_s > 0 else [])
        span_s = new.time_s - self._batch[0].time_s if self._batch else 0
        if (
            abs(step_s) > _QUICKEST_ROUND_S
            or span_s > _LONGEST_BATCH_S
            or len(self._batch) > _MOST_HELD
        ):
            self._release(new)
            self._is_coarse = len({each.anchor for each in self._batch}) < len(self._batch)
            self._earlier.append(self._batch)
            self._batch = []
        elif not self._is_coarse and new in self._batch:
            self.n_copies += 1
            return
        self._is_coarse = self._is_coarse or any(each.anchor == new.anchor for each in self._batch)
        self._batch.append(new)
        self._held.append(new)
        if not self._is_coarse:
            # A time is complete once it has as many ranges as any before it.
            n_together = sum(each.time_s == new.time_s for each in self._batch)
            self._n_together = max(self._n_together, n_together)
            if new.ends_round or n_together >= (
                self._n_together if len(self._steps_s) > 1 else self._n_anchors
            ):
                self._release()

    def _release(self, *following: LiveRange) -> None:
        held, self._held = self._held, []
        times_s = [each.time_s for each in held]
        if held and self._is_coarse:
            around = [*chain(*self._earlier), *self._batch, *following]
            stamp_s, anchor = np.array([each[:2] for each in around]).T
            spread_s = _spread(np.maximum.accumulate(stamp_s), anchor.astype(int))
            times_s = spread_s[: len(around) - len(following)][-len(held) :].tolist()
            for k in range(1, len(held) * self._is_wide):  # the ranges of a row share its time
                times_s[k] = times_s[k] if held[k - 1].ends_round else times_s[k - 1]
        for time_s, group in groupby(zip(times_s, held, strict=True), lambda pair: pair[0]):
            self._time_s = max(self._time_s, time_s + self._shift_s)
            self.due.append([each._replace(time_s=self._time_s) for _, each in group])


class Pace:
    """Evens out the arrivals of one tag's rounds, in a stream that has no clock.

    A radio ranges at a steady pace, but a Bluetooth or Wi-Fi bridge hands its lines over in
    bursts. So a round is timed at its arrival, but no sooner than a period after the last:

        time[k] = max(arrival[k], time[k - 1] + period)

    A burst holds the rounds made since the burst before, so each burst measures the period. The
    median of the last few is used, which a silence cannot disturb. Evenly spaced rounds
    measure their own spacing, and so keep their times of arrival.
    """

    def __init__(self, arrival_s: float) -> None:
        self._periods_s, self._step_s = deque([_USUAL_ROUND_S], maxlen=5), _USUAL_ROUND_S
        self._time_s = self._first_s = self._last_s = arrival_s
        self._last_burst_s, self._n_rounds, self._heard = math.nan, 1, set[int]()

    def timed(self, new: LiveRange) -> LiveRange:
        """The next range, with its time in place of its arrival."""
        arrival_s, gap_s = new.time_s, new.time_s - self._last_s
        if new.anchor in self._heard or _ENDED in self._heard:
            is_pause = gap_s > min(self._step_s, _USUAL_ROUND_S) / 2
            # A pause soon after a burst began may be a hiccup within it, and measures nothing.
            if arrival_s - self._first_s > _LONGEST_BURST_S / (2 if is_pause else 1):
                self._begin_burst(arrival_s)
            step_s = min(self._step_s, gap_s) if gap_s > _USUAL_ROUND_S / 2 else self._step_s
            self._time_s, self._last_s = max(arrival_s, self._time_s + step_s), arrival_s
            self._n_rounds, self._heard = self._n_rounds + 1, set()
        self._heard.add(_ENDED if new.ends_round else new.anchor)
        return new._replace(time_s=self._time_s + (arrival_s - self._last_s))

    def _begin_burst(self, arrival_s: float) -> None:
        span_s = self._last_s - self._last_burst_s
        if math.isnan(span_s):  # no burst came before the first, so the pause after it serves
            span_s = arrival_s - self._first_s
        if span_s > self._n_rounds * _QUICKEST_ROUND_S:
            self._periods_s.append(span_s / self._n_rounds)
            ahead = min(max(self._time_s - arrival_s, 0) / _CATCH_UP_S, 1)
            self._step_s = median_low(self._periods_s) / (1 + ahead)
        self._last_burst_s, self._first_s, self._n_rounds = self._last_s, arrival_s, 0
