"""Times for a board's lines: from a logger's stamps, or from the rate of rounds."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache

from uwbkit.io.devices.formats import Message

_SILENCE_S = 2.0  # a stamp of whole seconds this far ahead shows that rounds were lost
_MOST_TAGS = 4096  # whose rounds are remembered, so that an endless stream fits in memory

_STAMP = re.compile(
    r"(?<![\d.])(?:"
    r"((?:\d{4}[-/]\d\d[-/]\d\d[T _])?\d\d?:\d\d:\d\d)(?:[.:](\d+)|,(\d{3,}))?(Z|[-+]\d\d:?\d\d)?"
    r"|([12]\d{9})(?:\.?(\d{3}|\d{6}|\d{9})|\.(\d+))?(?![\w.])"  # since 1970, in s, ms, us or ns
    # Seconds from any start. A whole number may count lines, and "4.18 " may end a cut range.
    r"|^\[? *(\d{1,9}\.(?:\d{3,}+|\d++(?! )))(?![\w.])"
    r")",
    re.ASCII,
)


@lru_cache(maxsize=1)  # the lines of a round often share one
def read_stamp(prefix: str) -> float | None:
    """Seconds since 1970 if there is a date, and else from midnight or the logger's own start.

    A stamp that gives only whole seconds comes back as an int.
    """
    match = _STAMP.search(prefix)
    if match is None:
        return None
    clock, point, comma, zone, epoch, ticks, fraction, plain = match.groups()
    if plain:
        return float(plain)
    whole_s = _whole_seconds(clock, zone) if clock else int(epoch)
    digits = point or comma or ticks or fraction
    return float(f"{whole_s}.{digits}") if digits and whole_s is not None else whole_s


@lru_cache(maxsize=16)  # many lines share a second
def _whole_seconds(clock: str, zone: str | None) -> int | None:
    text = clock.replace("/", "-")
    day, time = (text[:10], text[11:]) if "-" in text else ("1970-01-01", text)
    try:
        moment = datetime.fromisoformat(f"{day}T{time:0>8}{zone if zone and '-' in text else ''}")
    except ValueError:
        return None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


@dataclass(slots=True)
class _Tag:
    origin_s: float
    number: int = 0
    count: int | None = None
    long_count: int = 0
    heard: set[str] = field(default_factory=set)


class Rounds:
    """Counts each tag's rounds. `is_round` and `wraps_at` are those of a `Format`."""

    def __init__(self, rate_hz: float, is_round: bool, wraps_at: int = 0) -> None:
        self.rate_hz, self._is_round, self._wraps_at = rate_hz, is_round, wraps_at
        self._tags: dict[str | None, _Tag] = {}
        self._now_s, self._n_lost = 0.0, 0

    def lose_one(self) -> None:
        """A damaged message took its time too."""
        self._n_lost += self._is_round

    def time_s(self, message: Message, stamp_s: float | None = None) -> float:
        """The time of the next message. A coarse stamp gives the start, and shows silences."""
        tag, count = self._tags.pop(message.tag, None), message.count
        if tag is None:
            tag, step = _Tag(self._now_s if stamp_s is None else stamp_s), 0
            if len(self._tags) == _MOST_TAGS:
                del self._tags[next(iter(self._tags))]
        elif count is not None and tag.count is not None:
            step = count - tag.count or self._is_round
            if self._wraps_at:
                # The long counter is believed if it went forwards and agrees with the short one.
                long_step = (message.long_count - tag.long_count) % 2**16
                agrees = (long_step - count + tag.count) % self._wraps_at == 0
                step = long_step if agrees and 0 < long_step < 2**15 else step % self._wraps_at
        elif self._is_round or count is not None:
            step = 1 + self._n_lost
        else:
            step = not tag.heard.isdisjoint(message.anchors)
        if step:
            tag.number += step
            tag.heard.clear()
        tag.heard.update(message.anchors)
        tag.count = tag.count + step if count is None and tag.count is not None else count
        self._tags[message.tag], tag.long_count, self._n_lost = tag, message.long_count, 0
        self._now_s = tag.origin_s + tag.number / self.rate_hz
        if stamp_s is not None and (stamp_s > self._now_s + _SILENCE_S or step < 0):
            self._now_s = tag.origin_s = stamp_s
            tag.number = 0
        return self._now_s
