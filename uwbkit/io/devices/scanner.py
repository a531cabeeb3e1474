"""From a board's lines to a long log, a batch of lines at a time."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np
import pandas as pd

from uwbkit.io.devices.formats import FORMATS, Format, Message
from uwbkit.io.devices.places import sound_links, split_link
from uwbkit.io.devices.timing import Rounds, read_stamp
from uwbkit.io.schema import LONG, MAX_RANGES, TOO_LONG

Line = tuple[int, str, float]  # its number, its text, and its time of arrival in a stream
_STAMPED_SHARE = 0.1  # a logger may stamp only the first of a round's nine lines


def recognise(sample: Sequence[str], name: str | None = None) -> Format | None:
    """The format that reads the most of these lines, if any reads one. `name` leaves no choice."""
    text = "\n".join(sample)  # one search of it rules most formats out
    formats = [FORMATS[name]] if name else list(FORMATS.values())
    formats = [each for each in formats if re.search(each.mark, text, re.MULTILINE)]
    counts = [sum(bool(each.messages(line)) for line in sample) for each in formats]
    # One line of raw ranges outweighs any number of summaries.
    ranks = [(n > 0 and not each.is_summary, n) for each, n in zip(formats, counts, strict=True)]
    return formats[ranks.index(max(ranks))] if any(counts) else None


def is_settled(layout: Format, sample: Sequence[str]) -> bool:
    """Whether a stream's first lines show its format and clock, or the next may change them.

    As a rule, one message with ranges does. But raw ranges may follow a summary, and a tick of
    zero may be a clock that starts or one that never runs.
    """
    ranged = [each for line in sample for each in layout.messages(line) if each.anchors]
    return len(ranged) > (layout.is_summary or any(each.time_s == 0 for each in ranged))


class Scanner:
    """Reads lines in order, and counts those that are whole, damaged, and about something else.

    The `sample` of lines shows which clock there is. The board's own comes first, then a logger's
    stamps unless they are coarse and there is a rate, then the rate, then the time of arrival.
    """

    def __init__(self, layout: Format, sample: Sequence[str], rate_hz: float | None) -> None:
        self.layout, self.tally, self._links = layout, Counter[str](), Counter[str]()
        whole = [match for match in map(layout.line.fullmatch, sample) if match]
        stamps_s = [s for match in whole if (s := read_stamp(match[1])) is not None]
        ticks = [bool(each.time_s) for match in whole[:20] for each in layout.read(match)]
        has_clock = 2 * sum(ticks) >= len(ticks) > 0
        self.is_stamped = not has_clock and len(stamps_s) > _STAMPED_SHARE * len(whole)
        is_fine = self.is_stamped and any(isinstance(s, float) for s in stamps_s)
        self.is_clockless = not (has_clock or self.is_stamped or rate_hz)
        rounds = Rounds(rate_hz, layout.is_round, layout.wraps_at) if rate_hz else None
        self.rounds = None if has_clock or is_fine else rounds
        self._mark = re.compile(layout.mark)
        self._stamp_s: float | None = None

    def read(self, lines: Iterable[Line]) -> pd.DataFrame:
        """``time_s, anchor, range_m``, and ``tag`` if the format has one, indexed by line."""
        link_code: dict[str, int] = defaultdict(count().__next__)
        tag_code: dict[str | None, int] = defaultdict(count().__next__)
        links, ranges_m, facts, n_whole = array("i"), array("d"), array("d"), 0
        for number, line, arrival_s in lines:
            messages = self._messages(line, arrival_s)
            n_whole += bool(messages)
            for each in messages:
                links.extend(map(link_code.__getitem__, each.anchors))
                ranges_m.extend(each.ranges_m)
                facts.extend((number, each.time_s or 0, tag_code[each.tag], len(links)))
            if len(links) > MAX_RANGES:
                raise ValueError(TOO_LONG)
        line_number, time_s, tag, end = np.reshape(facts, (-1, 4)).T
        row = np.repeat(np.arange(len(end)), np.diff(end, prepend=0).astype(int))
        link = np.asarray(links)
        counts = dict(zip(link_code, np.bincount(link).tolist(), strict=True))
        self._links.update({each: n for each, n in counts.items() if "[" in each})
        places = sound_links(self._links)
        unsound = [link_code[each] for each in counts.keys() - places if "[" in each]
        garbled = np.unique(row[np.isin(link, unsound)])
        self.tally.update(whole=n_whole - len(garbled), damaged=len(garbled))
        keep = ~np.isin(row, garbled)
        row = row[keep]
        anchor = pd.Categorical([split_link(each)[0] for each in link_code]).take(link[keep])
        columns = time_s[row], anchor.remove_unused_categories(), np.asarray(ranges_m)[keep]
        index = pd.Index(line_number[row].astype(int), name="line")
        log = pd.DataFrame(dict(zip(LONG, columns, strict=True)), index)
        if None not in tag_code:
            log["tag"] = pd.Categorical(list(tag_code)).take(tag[row].astype(int))
        log.attrs = {"is_capture": True, "is_round": self.layout.is_round, "places": places}
        return log

    def _messages(self, line: str, arrival_s: float) -> list[Message]:
        """The line's messages, each with its time."""
        match = self.layout.line.fullmatch(line)
        messages = self.layout.read(match) if match else []
        if match and self.is_stamped and (match[1].strip() or self.layout.is_round):
            self._stamp_s = read_stamp(match[1])  # the rest of a round may come without one
        if not messages or (self.is_stamped and self._stamp_s is None):
            is_damaged = self._mark.search(line)
            self.tally["damaged" if is_damaged else "other"] += bool(line.strip())
            if is_damaged and self.rounds:
                self.rounds.lose_one()
            return []
        for message in messages:
            if self.rounds:
                message.time_s = self.rounds.time_s(message, self._stamp_s)
            elif self.is_stamped or self.is_clockless:
                message.time_s = self._stamp_s if self.is_stamped else arrival_s
        return messages
