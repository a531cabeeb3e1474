"""Times for a log that has no clock, or a coarse one, from its rate of rounds."""

import math
from dataclasses import dataclass, field

from uwbkit.io.devices.layout import Message

_SILENCE_S = 2.0  # a stamp of whole seconds this far ahead shows that rounds were lost


@dataclass(slots=True)
class _Tag:
    origin_s: float
    number: int = 0
    count: int | None = None
    heard: set[str] = field(default_factory=set)


class Rounds:
    """Counts each tag's rounds. `is_round` and `wraps_at` are those of a `Format`."""

    def __init__(self, rate_hz: float, is_round: bool, wraps_at: int = 0) -> None:
        if not 0 < rate_hz < math.inf:
            raise ValueError(f"`rate_hz` must be a positive number of rounds a second: {rate_hz}")
        self.rate_hz, self._is_round, self._wraps_at = rate_hz, is_round, wraps_at
        self._tags: dict[str | None, _Tag] = {}
        self._now_s, self._n_lost = 0.0, 0

    def lose_one(self) -> None:
        """A damaged message took its time too."""
        self._n_lost += self._is_round

    def time_s(self, message: Message, stamp_s: float | None = None) -> float:
        """The time of the next message. A coarse stamp gives the start, and shows silences."""
        tag, count = self._tags.get(message.tag), message.count
        if tag is None:
            tag = self._tags[message.tag] = _Tag(self._now_s if stamp_s is None else stamp_s)
            step = 0
        elif count is not None and tag.count is not None:
            step = count - tag.count or self._is_round
            if step < 0 and self._wraps_at:
                step %= self._wraps_at
        elif self._is_round or count is not None:
            step = 1 + self._n_lost
        else:
            step = not tag.heard.isdisjoint(message.anchors)
        if step:
            tag.number += step
            tag.heard.clear()
        tag.heard.update(message.anchors)
        tag.count = tag.count + step if count is None and tag.count is not None else count
        self._now_s, self._n_lost = tag.origin_s + tag.number / self.rate_hz, 0
        if stamp_s is not None and (stamp_s > self._now_s + _SILENCE_S or step < 0):
            self._now_s = tag.origin_s = stamp_s
            tag.number = 0
        return self._now_s
