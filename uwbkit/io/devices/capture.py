"""Files of a board's lines, as one long log."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from uwbkit.io.devices.places import sound_links, split_link
from uwbkit.io.devices.scanner import Scanner
from uwbkit.io.schema import LONG, MAX_RANGES, TOO_LONG
from uwbkit.io.tables import open_text, refuse_long_file

LONGEST_LINE = 1_000_000  # characters
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 2_000, 500_000


def check_length(line: str, source: str) -> None:
    """Refuse a line that was read up to the limit and has not ended."""
    if len(line) >= LONGEST_LINE:
        raise ValueError(
            f"{source} has a line of {LONGEST_LINE:,} characters or more, so it is not a log: "
            "check the port's baud rate, and that lines end"
        )


def first_lines(path: Path) -> list[str]:
    """Enough of a file to tell its format."""
    sample, size = [], 0
    for line in _lines(path):
        sample.append(line)
        size += len(line)
        if len(sample) == _SAMPLE_LINES or size > _SAMPLE_CHARACTERS:
            break
    return sample


def read_capture(paths: Sequence[Path], scanner: Scanner) -> pd.DataFrame:
    """``time_s, anchor, range_m``, and ``tag`` if the format has one, indexed by line."""
    for path in paths:
        refuse_long_file(path, MAX_RANGES)
    link_code: dict[str, int] = defaultdict(count().__next__)
    tag_code: dict[str | None, int] = defaultdict(count().__next__)
    links, ranges_m, facts = array("i"), array("d"), array("d")
    for path in paths:
        for number, line in enumerate(_lines(path), 1):
            for message in scanner.read(line):
                links.extend(map(link_code.__getitem__, message.anchors))
                ranges_m.extend(message.ranges_m)
                facts.extend((number, message.time_s or 0, tag_code[message.tag], len(links)))
            if len(links) > MAX_RANGES:
                raise ValueError(TOO_LONG)
    line_number, time_s, tag, end = np.reshape(facts, (-1, 4)).T
    row = np.repeat(np.arange(len(end)), np.diff(end, prepend=0).astype(int))
    link = np.asarray(links)
    sound = sound_links(dict(zip(link_code, np.bincount(link).tolist(), strict=True)))
    garbled = np.unique(row[~np.isin(link, [link_code[each] for each in sound])])
    scanner.n_whole -= len(garbled)
    scanner.n_damaged += len(garbled)
    keep = ~np.isin(row, garbled)
    row = row[keep]
    anchor = pd.Categorical([split_link(each)[0] for each in link_code]).take(link[keep])
    columns = time_s[row], anchor.remove_unused_categories(), np.asarray(ranges_m)[keep]
    log = pd.DataFrame(dict(zip(LONG, columns, strict=True)))
    if None not in tag_code:
        log["tag"] = pd.Categorical(list(tag_code)).take(tag[row].astype(int))
    log.index = pd.Index(line_number[row].astype(int), name="line")
    log.attrs = {
        "source": str(scanner),
        "is_capture": True,
        "places": [each for each in sound if split_link(each)[1]],
    }
    return log


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for line in iter(partial(file.readline, LONGEST_LINE), ""):
            check_length(line, path.name)
            yield line
