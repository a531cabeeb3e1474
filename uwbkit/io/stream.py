"""A log that is still being written: a board's lines, or the rows of a table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from uwbkit.io import cells
from uwbkit.io.devices.capture import check_length
from uwbkit.io.devices.layout import Message
from uwbkit.io.devices.places import LivePlaces
from uwbkit.io.devices.rounds import Rounds
from uwbkit.io.devices.scanner import Scanner, recognise
from uwbkit.io.devices.stamps import read_stamp
from uwbkit.io.logs import TABLE, Columns, check_format, log_names, log_spelling, unknown_format
from uwbkit.io.schema import ANCHOR, NLOS, RANGE, TIME, roles_of
from uwbkit.io.tables import Header, find_header, name_key, split_fields

_SOURCE = "the input"
_PATIENCE = 500  # lines: a board's help text is shorter
_WIDEST_HEADER = 10_000  # characters


class Stream:
    """Turns lines into messages as they arrive. Printing it says what it has read.

    `anchor_ids` picks the columns of a wide table. The other arguments are those of `read_log`.
    """

    def __init__(
        self,
        anchor_ids: Sequence[str] = (),
        columns: Columns = None,
        format: str | None = None,
        rate_hz: float | None = None,
    ) -> None:
        check_format(format)
        self._ids, self._columns, self._format, self._rate_hz = anchor_ids, columns, format, rate_hz
        self._reader: Scanner | _Rows | None = None
        self.places = LivePlaces()

    def read(self, lines: Iterable[tuple[str, float]]) -> Iterator[Message]:
        """Each message of these lines, which come with their times of arrival."""
        first: list[str] = []
        for line, arrival_s in lines:
            check_length(line, _SOURCE)
            if self._reader is None:
                self._reader = self._recognise(line)
                if self._reader is None:
                    first.extend([line[:100]] if line.strip() else [])
                    if len(first) == _PATIENCE:
                        break
                    continue
                self._reader.n_other = len(first)
            for message in self._reader.read(line, arrival_s):
                if self.places.confirm(message):
                    yield message
                else:
                    self._reader.n_whole -= 1
                    self._reader.n_damaged += 1
        if self._reader is None:
            if not first:
                raise ValueError(f"{_SOURCE} is empty: check the port, and that the board prints")
            raise unknown_format(_SOURCE, first, self._format)

    def _recognise(self, line: str) -> "Scanner | _Rows | None":
        if self._format != TABLE and (layout := recognise([line], self._format)):
            return Scanner(layout, [line], self._rate_hz)
        if self._format in (None, TABLE) and len(line) < _WIDEST_HEADER:
            with suppress(ValueError):
                expected = [*log_names(self._columns), *self._ids]
                header = find_header([line.strip("\r\n")], expected, Path(_SOURCE))
                spelling = log_spelling(header, self._columns)
                keys = set(map(name_key, self._ids))
                anchors = [name for name in spelling if name_key(name) in keys]
                is_wide = len(anchors) > (1 if TIME in spelling else 2)
                if is_wide or {ANCHOR, RANGE} <= set(spelling):
                    return _Rows(header, spelling, anchors, self._rate_hz)
        return None

    def __str__(self) -> str:
        return str(self._reader)


class _Rows:
    """Reads a table's rows as a `Scanner` reads lines. A bad row cannot stop a live track."""

    def __init__(
        self, header: Header, spelling: dict[str, str], anchors: list[str], rate_hz: float | None
    ) -> None:
        self._header, self._anchors = header, anchors
        self._place = {ours: header.names.index(theirs) for ours, theirs in spelling.items()}
        names, roles = list(spelling), roles_of(spelling)
        self._is_long = roles.is_long
        self._tag = min((names[k] for k in roles.tags), key=_is_vague, default=None)
        is_counted = rate_hz is not None and TIME not in spelling
        self._rounds = Rounds(rate_hz or 0, not roles.is_long) if is_counted else None
        self.n_whole = self.n_damaged = self.n_other = 0

    def read(self, line: str, arrival_s: float) -> list[Message]:
        row = split_fields(line.strip("\ufeff\r\n"), self._header.separator)
        if tuple(row) == self._header.names or not any(row):
            return []
        try:
            if len(row) != len(self._header.names) or not line.endswith("\n"):
                raise ValueError
            message = self._message({name: row[k] for name, k in self._place.items()}, arrival_s)
        except ValueError:
            self.n_damaged += 1
            return []
        self.n_whole += 1
        return [message]

    def _message(self, row: dict[str, str], arrival_s: float) -> Message:
        links = {row[ANCHOR]: row[RANGE]} if self._is_long else {a: row[a] for a in self._anchors}
        links = {anchor: cell for anchor, cell in links.items() if cell not in cells.MISSING}
        ranges_m = [float(cell.replace(",", ".")) for cell in links.values()]
        message = Message(list(links), ranges_m, row[self._tag] if self._tag else None)
        if self._is_long and row.get(NLOS, "") not in cells.MISSING:
            message.nlos_probability = float(row[NLOS].replace(",", "."))
        if TIME in row:
            text = row[TIME]
            message.stamp = text if ":" in text else text.replace(",", ".")
            message.time_s = read_stamp(text) if ":" in text else float(message.stamp)
        else:
            message.time_s = self._rounds.time_s(message) if self._rounds else arrival_s
        if message.time_s is None or not math.isfinite(message.time_s):
            raise ValueError
        return message

    def __str__(self) -> str:
        return (
            f"{'long' if self._is_long else 'wide'} table: {self.n_whole:,} rows read; "
            f"{self.n_damaged:,} damaged and {self.n_other:,} other lines left out"
        )


def _is_vague(tag_column: str) -> bool:
    """A column such as 'device' may name the anchor's end of the link instead."""
    return not name_key(tag_column).startswith("t")
