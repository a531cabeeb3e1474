"""From a capture's lines to timed messages, one line at a time, for files and streams alike."""

import re
from collections.abc import Sequence

from uwbkit.io.devices import dwm1001, makerfabs, mauwb, qm33, trek1000
from uwbkit.io.devices.layout import Format, Message
from uwbkit.io.devices.rounds import Rounds
from uwbkit.io.devices.stamps import read_stamp

FORMATS = {
    each.name: each
    for each in (
        *(dwm1001.LES, dwm1001.LEC, trek1000.SERIAL, trek1000.RTLS, trek1000.COLUMNS),
        *(qm33.TEXT, qm33.JSON, makerfabs.SERIAL, makerfabs.JSON, mauwb.NAMED, mauwb.SLOTS),
    )
}
_STAMPED_SHARE = 0.1  # a logger may stamp only the first of a round's nine lines


def recognise(sample: Sequence[str], name: str | None = None) -> Format | None:
    """The format that reads the most of these lines, if any reads one. `name` leaves no choice."""
    formats = [FORMATS[name]] if name else list(FORMATS.values())
    counts = [sum(bool(each.messages(line)) for line in sample) for each in formats]
    return formats[counts.index(max(counts))] if any(counts) else None


class Scanner:
    """Reads lines in order, and counts those that are whole, damaged, and about something else.

    The `sample` of lines shows which clock there is. The board's own comes first, then a logger's
    stamps unless they are coarse and there is a rate, then the rate, then the time of arrival.
    """

    def __init__(self, layout: Format, sample: Sequence[str], rate_hz: float | None) -> None:
        self.layout = layout
        self.n_whole = self.n_damaged = self.n_other = 0
        whole = [match for match in map(layout.line.fullmatch, sample) if match]
        stamps_s = [s for match in whole if (s := read_stamp(match[1])) is not None]
        has_clock = any(m.time_s is not None for match in whole[:1] for m in layout.read(match))
        self.is_stamped = not has_clock and len(stamps_s) > _STAMPED_SHARE * len(whole)
        is_fine = self.is_stamped and any(isinstance(s, float) for s in stamps_s)
        rounds = None if rate_hz is None else Rounds(rate_hz, layout.is_round, layout.wraps_at)
        self._rounds = None if has_clock or is_fine else rounds
        self.is_clockless = not (has_clock or self.is_stamped or rounds)
        self._mark = re.compile(layout.mark)
        self._stamp_s: float | None = None

    def read(self, line: str, arrival_s: float | None = None) -> list[Message]:
        """The line's messages, each with its time."""
        match = self.layout.line.fullmatch(line)
        messages = self.layout.read(match) if match else []
        if match and self.is_stamped and (match[1].strip() or self.layout.is_round):
            self._stamp_s = read_stamp(match[1])  # the rest of a round may come without one
        if not messages or (self.is_stamped and self._stamp_s is None):
            self._pass_over(line)
            return []
        self.n_whole += 1
        for message in messages:
            if self._rounds:
                message.time_s = self._rounds.time_s(message, self._stamp_s)
            elif message.time_s is None:
                message.time_s = self._stamp_s if self.is_stamped else arrival_s
        return messages

    def _pass_over(self, line: str) -> None:
        if self._mark.search(line):
            self.n_damaged += 1
            if self._rounds:
                self._rounds.lose_one()
        elif line.strip():
            self.n_other += 1

    def __str__(self) -> str:
        clock = "by their arrival" if self.is_clockless else "by their stamps"
        clock = f"at {self._rounds.rate_hz:g} rounds a second" if self._rounds else clock
        return (
            f"{self.layout.name} ({self.layout.board}): {self.n_whole:,} lines read, timed "
            f"{clock}; {self.n_damaged:,} damaged and {self.n_other:,} other lines left out"
        )
