"""The one reader of range logs, whether they are files or streams, tables or a board's lines.

It recognises the format from the first lines, and then turns each batch of lines into a batch of
the log: a DataFrame, indexed by line. Files are a single batch, and a stream gives one whenever
lines have come. The same code reads both, so they give the same ranges and times.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

import pandas as pd

from uwbkit.io import bags, schema, tables
from uwbkit.io.devices.formats import DWM_POSITIONS, FORMATS, Format, Message
from uwbkit.io.devices.scanner import Line, Scanner, is_settled, recognise
from uwbkit.io.devices.timing import Rounds
from uwbkit.io.schema import (
    ANCHOR,
    DIFFERENCE,
    LONG,
    MAX_RANGES,
    NLOS,
    OTHER,
    RANGE,
    TDOA,
    TIME,
    Columns,
    roles_of,
)
from uwbkit.io.tables import Header, name_key

TABLE = "table"
LONGEST_LINE = 1_000_000  # characters
_STREAM = Path("the input")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 2_000, 500_000  # of a file, to tell its format
_PATIENCE = 500  # lines of a stream in no known format: a board's help text is shorter
_MOST_DAMAGED = 20  # more than the whole rows of a stream's table: the fault is then no accident
_ROS_TIME = "%time"  # as `rostopic echo -p` heads its first column
_ROS_LINK = {ANCHOR: "field.id", RANGE: "field.distanceFromTag"}


def check_format(name: str | None) -> None:
    """Refuse a name that is no format's."""
    if name not in (None, TABLE, *FORMATS):
        raise ValueError(f"`format` must be one of {', '.join([TABLE, *FORMATS])}, not {name!r}")


class LogReader:
    """Reads one log. Printing it says what it has read. The arguments are those of `read_log`."""

    def __init__(
        self, columns: Columns = None, format: str | None = None, rate_hz: float | None = None
    ) -> None:
        check_format(format)
        if rate_hz is not None and not 0 < rate_hz < math.inf:
            raise ValueError(f"`rate_hz` must be a positive number of rounds a second: {rate_hz}")
        self._columns, self._format, self._rate_hz = dict(columns or {}), format, rate_hz
        self._expected = schema.header_pattern([*LONG, *TDOA], columns)
        self._rounds: Rounds | None = None
        self._kind, self._tally, self._is_clockless = TABLE, Counter[str](), False

    def read_files(self, paths: Sequence[Path], topic: str | None = None) -> pd.DataFrame:
        """The files, end to end, as one batch."""
        if not paths:
            raise ValueError("a log needs at least one file")
        if all(map(bags.is_bag, paths)):
            log = _joined([self._bag(path, topic) for path in paths])
            log.attrs["source"] = "ROS bag"
            return log
        if topic:
            raise ValueError(
                "`topic` needs ROS bags: .bag, .db3 or .mcap files, or ROS 2's folders"
            )
        samples = [_first_lines(path) for path in paths]
        layouts = [self._layout(*each) for each in zip(paths, samples, strict=True)]
        for other, layout in zip(paths, layouts, strict=True):
            if layout != layouts[0]:
                raise ValueError(
                    f"{paths[0].name} and {other.name} differ in format: give one kind"
                )
        if layouts[0] is None:
            log = self._timed(_joined(list(map(self._table_file, paths, samples))))
        else:
            scanner = self._scanner(layouts[0], samples[0])
            if any(
                Scanner(layouts[0], s, None).is_stamped != scanner.is_stamped for s in samples[1:]
            ):
                raise ValueError("only some of the log's files have time stamps: give one kind")
            if scanner.is_clockless:
                raise ValueError(
                    f"{paths[0].name} holds {layouts[0].name} lines, which have no clock: give the "
                    "number of rounds a second as `rate_hz`"
                )
            for path in paths:
                tables.refuse_long_file(path, MAX_RANGES)
            log = scanner.read(chain.from_iterable(map(_lines, paths)))
        log.attrs["source"] = str(self)
        return log

    def read_stream(
        self, pieces: Iterable[Sequence[tuple[str, float]]], anchor_ids: Sequence[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """A batch for each piece of a stream that brings ranges.

        A piece is some whole lines, each with its time of arrival. `anchor_ids` picks the columns
        of a wide table.
        """
        numbers, first, layout, header = count(1), list[Line](), None, None
        batches = (
            [(next(numbers), _checked(text, _STREAM), at_s) for text, at_s in piece]
            for piece in filter(None, pieces)
        )
        self._expected = schema.header_pattern([*LONG, *TDOA, *anchor_ids], self._columns)
        sample: list[str] = []
        for lines in batches:
            first = first[-_PATIENCE:] + lines
            sample = [text for _, text, _ in first[:_SAMPLE_LINES]]
            layout = self._layout(_STREAM, sample)
            header = None if layout else self._stream_header(sample, anchor_ids)
            # A table's first rows show its decimal mark. A long one needs three for a fix anyway.
            n_rows = (
                len(sample) - header.line - 2 * (ANCHOR in self._spelling(header)) if header else 0
            )
            if is_settled(layout, sample) if layout else n_rows > 0 or len(first) >= _PATIENCE:
                break
        if layout:
            logs: Iterable[pd.DataFrame] = map(
                self._scanner(layout, sample).read, chain([first], batches)
            )
        elif header:
            self._tally["other"] = sum(bool(text.strip()) for text in sample[: header.line - 1])
            rows = partial(self._stream_rows, header)
            logs = chain.from_iterable(map(rows, chain([first[header.line :]], batches)))
        else:
            raise self._unknown(_STREAM, sample)
        for log in filter(len, logs):
            log.attrs |= {"is_live": True, "is_clockless": self._is_clockless}
            yield log

    def __str__(self) -> str:
        clock = "by their arrival" if self._is_clockless else "by their stamps"
        if self._rate_hz:
            rate = f"at {self._rate_hz:g} rounds a second"
            clock = rate if self._rounds else f"{clock} and not by the rate"
        if not (tally := self._tally):  # a table in a file is read whole, or refused
            return self._kind + f", timed {clock}" * bool(self._rate_hz)
        return (
            f"{self._kind}: {tally['whole']:,} lines read, timed {clock}; {tally['damaged']:,} "
            f"damaged and {tally['other']:,} other lines left out"
        )

    def _layout(self, path: Path, sample: list[str]) -> Format | None:
        """The board's format, or None for a table. A header with our names settles it."""
        layout = None if self._format == TABLE else recognise(sample, self._format)
        if layout and not self._format:
            with suppress(ValueError):
                # A boot message may hold the word "anchor", and a board's lines may sit in a table.
                found = self._spelling(tables.find_header(sample[:100], self._expected, path))
                if (TIME in found and len(found) > 3) or (ANCHOR in found and RANGE in found):
                    return None
        return layout

    def _unknown(self, path: Path, sample: Sequence[str]) -> ValueError:
        """What to say of lines that no format reads, or that the stated one does not."""
        first = next((line.strip()[:80] for line in sample if line.strip()), "")
        if not first:
            problem = "is empty: check the port, and that the board prints"
        elif self._format in FORMATS:
            problem = f"begins {first!r}, with no whole {self._format} line: check `format`"
        elif any(map(DWM_POSITIONS.search, sample)):
            problem = (
                "holds positions and no ranges, as a DWM1001 listener or `lep` prints them: "
                "connect the tag itself, and type `les` or `lec` in its shell"
            )
        else:
            problem = (
                f"begins {first!r}, and is in no known format. Those of boards are "
                f"{', '.join(FORMATS)}. A table needs a header with 'time_s', or else `columns` "
                "time_s=NAME, or `rate_hz` if it has no clock"
            )
        return ValueError(f"{path.name} {problem}")

    def _scanner(self, layout: Format, sample: Sequence[str]) -> Scanner:
        scanner = Scanner(layout, sample, self._rate_hz)
        self._kind = f"{layout.name} ({layout.board})"
        self._tally, self._rounds = scanner.tally, scanner.rounds
        self._is_clockless = scanner.is_clockless
        return scanner

    def _spelling(self, header: Header) -> dict[str, str]:
        """Our name for each column of a log that is to be read, and the file's."""
        given = self._columns
        if stamp := next((name for name in header.names if name.lower() == _ROS_TIME), None):
            is_link = all(map(header.find, _ROS_LINK.values()))
            given = {TIME: stamp} | (_ROS_LINK if is_link else {}) | given
        ours = {name: schema.find_column(header, name, given) for name in (*TDOA, RANGE, NLOS)}
        # A lone 'id' or 'distance' is a wide log's extra.
        if not (ours[ANCHOR] and (ours[RANGE] or ours[DIFFERENCE])):
            ours |= {name: header.find(given.get(name, name), name) for name in (*TDOA[1:], RANGE)}
        named = {name: header.find(theirs) for name, theirs in given.items()}
        spelling = {name: theirs for name, theirs in (named | ours).items() if theirs}
        rest = [name for name in header.columns if name not in spelling.values()]
        ids = {name: schema.LAST_WORD.sub("", name) for name in rest if schema.unit_of(RANGE, name)}
        # 'A1 [mm]' is anchor A1, if three are named so. Else an id merely ends like a unit.
        ids = ids if len({*ids.values()} - {*rest}) == len(ids) > 2 else {}
        spelling = spelling | {ids.get(name, name): name for name in rest} | spelling
        names, roles = list(spelling), roles_of(spelling)
        tags = ["tag"] if named.get("tag") else [names[k] for k in roles.tags]
        others = (
            [*(TDOA if roles.is_tdoa else [*LONG, NLOS])[1:], *tags]
            if roles.is_long
            else [*tags, *(names[k] for k in roles.others)]
        )
        return {name: spelling[name] for name in (TIME, *others) if name in spelling}

    def _table(self, header: Header) -> pd.DataFrame:
        """The rows of a file, or those in the header's `body`."""
        spelling = self._spelling(header)
        names, roles = list(spelling), roles_of(spelling)
        text = [names[k] for k in roles.tags]
        if roles.is_tdoa:
            text, numbers = [ANCHOR, OTHER, *text], [DIFFERENCE]
        elif roles.is_long:
            text, numbers = [ANCHOR, *text], [RANGE] + [NLOS] * (NLOS in spelling)
        else:
            text += [names[k] for k in roles.others if spelling[names[k]] in header.worded]
            numbers = [names[k] for k in roles.others if names[k] not in text]
        self._kind = f"{'long' if roles.is_long else 'wide'} table"
        self._kind += " of differences" * roles.is_tdoa
        self._kind += " of rostopic" * (header.names[0].lower() == _ROS_TIME)
        times = [TIME] if TIME in spelling or not (self._rate_hz or header.body) else []
        return schema.read_columns(header, spelling, times + text + numbers, text)

    def _bag(self, path: Path, topic: str | None) -> pd.DataFrame:
        header, spelling = bags.bag_table(path, topic, self._columns)
        log = schema.read_columns(header, spelling, list(spelling), [ANCHOR, OTHER, "tag"])
        if RANGE not in log or not (is_range := log[RANGE] > 0).any():
            return log
        # A message of fixed size pads its spare places, which are no anchors.
        return log[log[ANCHOR].isin(log[ANCHOR][is_range].unique())]

    def _table_file(self, path: Path, sample: list[str]) -> pd.DataFrame:
        header = tables.read_header(path, self._expected)
        is_wide = len({*header.columns} - header.worded) > 2 and not DWM_POSITIONS.search(
            "".join(sample[:100])
        )
        is_log = {TIME, RANGE, DIFFERENCE} & set(self._spelling(header)) or (
            self._rate_hz and is_wide
        )
        if self._format in FORMATS or not is_log:
            raise self._unknown(path, sample)
        return self._table(header)

    def _stream_header(self, sample: list[str], ids: Sequence[str]) -> Header | None:
        """The header of a long log, or of a wide one that names a few of the anchors."""
        with suppress(ValueError):
            header = tables.find_header(sample, self._expected, _STREAM)
            found = self._spelling(header)
            is_wide = len({*map(name_key, found)} & {*map(name_key, (TIME, *ids))}) > 2
            is_long = ANCHOR in found and (RANGE in found or DIFFERENCE in found)
            if (is_wide or is_long) and self._format not in FORMATS:
                return header
        return None

    def _stream_rows(self, header: Header, lines: list[Line]) -> Iterator[pd.DataFrame]:
        """A file with a bad row is refused, since it can be corrected. A stream must go on.

        So a batch that cannot be read is halved until its bad rows stand alone.
        """
        cells = (
            tables.split_fields(text.strip("\ufeff\r\n#"), header.separator) for _, text, _ in lines
        )
        lines = [
            line
            for line, row in zip(lines, cells, strict=True)
            if any(row) and (*row,) != header.names
        ]
        if not lines:
            return
        try:
            log = self._table(
                replace(header, line=lines[0][0] - 1, body="".join(text for _, text, _ in lines))
            )
            if len(log) < len(lines):
                raise ValueError(f"{_STREAM} has rows without values")
            if NLOS in log and not log[NLOS].fillna(0).between(0, 1).all():
                raise ValueError(schema.NO_PROBABILITY)
        except ValueError:
            if half := len(lines) // 2:
                yield from self._stream_rows(header, lines[:half])
                yield from self._stream_rows(header, lines[half:])
            elif self._tally["damaged"] < self._tally["whole"] + _MOST_DAMAGED:
                self._tally["damaged"] += 1
            else:
                raise
        else:
            self._tally["whole"] += len(lines)
            yield self._timed(log, [at_s for _, _, at_s in lines])

    def _timed(self, log: pd.DataFrame, times_s: Sequence[float] = ()) -> pd.DataFrame:
        """A table with no clock gets its times from the rate, or else those of its arrival."""
        if TIME in log:
            return log
        if self._rate_hz:
            roles = roles_of(log)
            self._rounds = rounds = self._rounds or Rounds(self._rate_hz, not roles.is_long)
            tags = log.iloc[:, roles.tags[0]].astype(str) if roles.tags else [""] * len(log)
            ids = log.get(ANCHOR, tags)
            ids = log[ANCHOR].astype(str) + " " + log[OTHER].astype(str) if roles.is_tdoa else ids
            links = zip(ids, tags, strict=True)
            times_s = [rounds.time_s(Message((anchor,), (), tag)) for anchor, tag in links]
        self._is_clockless = not self._rate_hz
        log.insert(0, TIME, list(times_s))
        return log


def _joined(logs: list[pd.DataFrame]) -> pd.DataFrame:
    """The tables end to end."""
    if sum(map(len, logs)) > MAX_RANGES:
        raise ValueError(schema.TOO_LONG)
    kinds = {(RANGE in t, OTHER in t, TIME in t and 1 + (t[TIME].dtype.kind == "M")) for t in logs}
    spellings = {name_key(str(name)): name for each in reversed(logs) for name in each}
    log = pd.concat(
        logs[:1] + [t.rename(columns=lambda n: spellings[name_key(n)]) for t in logs[1:]]
    )
    if len(kinds) > 1 or (TIME in log and pd.api.types.is_object_dtype(log[TIME])):
        raise ValueError("the log's files differ in their columns or clocks: give one kind")
    log.attrs = max((each.attrs for each in logs), key=len)
    return log


def _first_lines(path: Path) -> list[str]:
    """Enough of a file to tell its format."""
    if path.is_fifo() or path.is_char_device():  # what is sampled could not be read again
        raise ValueError(f"{path} is a port or a pipe: save its output, or track it live")
    sample, size = [], 0
    for _, line, _ in islice(_lines(path), _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break
    return sample


def _lines(path: Path) -> Iterator[Line]:
    with tables.open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
            yield number, _checked(line, path), 0.0


def _checked(line: str, path: Path) -> str:
    """Refuse a line that was read up to the limit and has not ended."""
    if len(line) >= LONGEST_LINE:
        raise ValueError(
            f"{path.name} has a line of {LONGEST_LINE:,} characters or more, so it is not a log: "
            "check the port's baud rate, and that lines end"
        )
    return line
