"""A log's clock: its unit, its restarts, and stamps too coarse to tell rounds apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import ndimage

from uwbkit.io import cells
from uwbkit.io.devices.layout import Message

TimeUnit = Literal["s", "ms", "us", "ns"]
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH_S = (5e8, 5e9)  # 1985 to 2128: a count in this span, in some unit, is time since 1970
_LEAST_RUN = 8  # rows: if time runs forwards for fewer, they were shuffled
_LATE_S = 1.0  # a stamp may lag the one before by this much without a restart
_JUMP_S = 600.0  # live, a longer step forwards may be a wild stamp; a shorter one must not wait
_QUICKEST_ROUND_S = 0.004  # an anchor heard again sooner was stamped by a host, in a batch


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


def ticks_per_second(stamp: float, unit: TimeUnit) -> int:
    """That of the `unit`. If that is seconds, a count since 1970 shows its own by its size."""
    epochs = (n for n in _TICKS_PER_SECOND.values() if _EPOCH_S[0] < stamp / n < _EPOCH_S[1])
    return next(epochs, 1) if unit == "s" else _TICKS_PER_SECOND[unit]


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
        if unit not in _TICKS_PER_SECOND:
            raise ValueError(f"the time unit must be s, ms, us or ns, not {unit!r}")
        seconds = cls(0, unit).seconds(stamps)
        seconds = seconds[np.isfinite(seconds)]
        middle_s = np.quantile(seconds, 0.5, method="lower") if seconds.size else 0
        return cls(int(middle_s) if 1e6 < abs(middle_s) < 1e15 else 0, unit)

    def is_absolute(self, stamps: pd.Series) -> bool:
        """Whether the stamps are dates or counts since 1970, whose unit is beyond doubt."""
        return stamps.dtype.kind == "M" or _EPOCH_S[0] < self.origin_s < _EPOCH_S[1]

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
            per_second = ticks_per_second(float(np.median(ticks)), self.unit)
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
    periods_s = np.r_[3600, 86_400, 2.0 ** np.arange(8, 65, 8) / _TICKS_PER_SECOND[unit]]
    end_s, round_s = -np.inf, 0.0
    for rows in pd.Series(stretch).groupby(stretch).indices.values():
        own_s = _spread(stamp_s[rows], anchor[rows])
        steady_s = np.sort(ndimage.median_filter(own_s, 3, mode="mirror"))  # without wild stamps
        steps_s = np.diff(np.unique(steady_s))
        step_s = float(np.median(steps_s)) if steps_s.size else 1.0
        round_s = step_s * len(np.unique(anchor[rows]))
        sane_s = own_s[np.abs(own_s - own_s.clip(steady_s[0], steady_s[-1])) < 100 * round_s]
        if end_s > -np.inf:
            lapse_s = sane_s.min() + shift_s[-1] + periods_s - end_s
            wraps = (lapse_s > -round_s) & (lapse_s < np.minimum(periods_s / 100, 10) + round_s)
            is_cut.append(not wraps.any())
            shift_s.append(
                shift_s[-1] + periods_s[wraps][0] if wraps.any() else end_s + step_s - sane_s.min()
            )
        time_s[rows], end_s = own_s + shift_s[-1], sane_s.max() + shift_s[-1]
    return Timeline(time_s, stretch, np.array(shift_s), np.array(is_cut))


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


class LiveClock:
    """What `follow_clock` does, without the future.

    A message whose stamp jumps waits for the next one, which tells a restart or a silence from a
    wild stamp. Rounds that share a stamp are spaced as those of the stamp before.
    """

    def __init__(self) -> None:
        self.n_restarts = self._n_wild = self._turn = 0
        self._held: tuple[Message, float] | None = None
        self._heard: set[str] = set()
        self._stamp_s, self._time_s, self._tick_s = math.nan, -math.inf, math.inf
        self._shift_s = self._round_s = 0.0

    @property
    def n_isolated(self) -> int:
        """How many ranges had a stamp that no other bore out."""
        return self._n_wild + (len(self._held[0].anchors) if self._held else 0)

    def follow(self, message: Message, stamp_s: float) -> Iterator[tuple[Message, float, bool]]:
        """The messages now due, each with its time, and whether the clock restarted before it."""
        held, self._held = self._held, None
        if held and abs(stamp_s - held[1]) < abs(stamp_s - self._stamp_s):
            yield self._accept(*held)
        elif held:
            self._n_wild += len(held[0].anchors)
        step_s = stamp_s - self._stamp_s
        if step_s < -_LATE_S or step_s > _JUMP_S:
            self._held = message, stamp_s
        else:
            yield self._accept(message, stamp_s)

    def _accept(self, message: Message, stamp_s: float) -> tuple[Message, float, bool]:
        step_s = stamp_s - self._stamp_s
        if is_restart := step_s < -_LATE_S:
            self.n_restarts += 1
            self._shift_s = self._time_s + self._round_s - stamp_s
        elif step_s > 0:
            self._tick_s = min(self._tick_s, step_s)
            self._round_s = self._tick_s / (self._turn + 1)
        if step_s != 0 or not self._heard.isdisjoint(message.anchors):
            self._turn = self._turn + 1 if step_s == 0 else 0
            self._heard.clear()
        self._heard.update(message.anchors)
        self._stamp_s, within_s = stamp_s, min(self._turn * self._round_s, self._tick_s)
        self._time_s = max(self._time_s, stamp_s + self._shift_s + within_s)
        return message, self._time_s, is_restart
