"""The one reader of delimited text, as people and spreadsheets save it.

It finds the separator, the decimal mark and the header, passes over titles, empty rows and repeated
headers, and matches column names whatever their case, spaces or punctuation: ``Time (s)`` is
``time_s``. Every fault is a one-line ValueError that names the file, and the line if there is one.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from uwbkit.io import cells

MAX_ROWS = 20_000_000
MAX_COLUMNS = 10_000  # several times the widest CIR
_SEPARATORS = (",", ";", "\t", "|", " ")
_SAMPLE_CHARACTERS = 500_000  # the header and the decimal mark are sought in this much text
_MAX_TITLE_LINES = 100
_SAMPLE_CELLS = 20_000
_CELLS_PER_CHUNK = 2_000_000  # bounds the memory that cells take while they are still text
# Files that people take for tables, by their first bytes.
_BINARY_KINDS = {
    b"MATLAB 5.0 MAT": "a MATLAB file",
    b"MATLAB 7.3 MAT": "a MATLAB file",
    b"#ROSBAG": "a ROS bag, which is read only as a log whose name ends in .bag",
    b"\x89MCAP": "a ROS bag, which is read only as a log whose name ends in .mcap",
    b"SQLite format": "an SQLite database",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy file",
    b"PAR1\x15": "a Parquet file",
    b"PK\x03\x04": "a workbook or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "a gzip archive",
}

Expected = Collection[str] | re.Pattern[str]  # columns' names, or a pattern for their `name_key`


def name_key(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Header:
    """How a file is laid out.

    `names` holds every field of the header line, empty ones too. `worded` holds those whose first
    rows are not numbers. A stream has no file to open, so its latest rows are given as `body`.
    """

    path: Path
    line: int
    names: tuple[str, ...]
    separator: str
    decimal: str
    n_fields: int
    worded: frozenset[str]
    body: str | None = None

    @property
    def columns(self) -> list[str]:
        """The named columns, in order, spelled as in the file."""
        return [name for name in self.names if name]

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of these names that it has, or None."""
        for name in names:
            alike = self._by_key.get(name_key(name), [])
            matches = [column for column in alike if column == name] or alike
            if len(matches) > 1:
                raise ValueError(f"{self.path.name} has two columns named {name!r}: keep one")
            if matches:
                return matches[0]
        return None

    def require(self, *names: str) -> str:
        """Like `find`, but an absent column is an error that lists the file's columns."""
        column = self.find(*names)
        if column is None:
            found = ", ".join(repr(name[:30]) for name in self.columns[:12])
            raise ValueError(
                f"{self.path.name} has no column {' or '.join(map(repr, names))}: line "
                f"{self.line} has {found}{', ...' if len(self.columns) > 12 else ''}"
            )
        return column

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for column in self.columns:
            columns.setdefault(name_key(column), []).append(column)
        return columns


def read_header(path: str | PathLike[str], expected: Expected) -> Header:
    """Find the header: the first line that holds the most of the `expected` column names."""
    path = Path(path).expanduser()
    with open_text(path) as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    if "\0" in sample[:32]:  # as UTF-16 has
        raise ValueError(f"{path.name} is not UTF-8 text: save it as 'CSV UTF-8'")
    if not sample.strip():
        raise ValueError(f"{path.name} is empty: it needs a header line and rows of values")
    return find_header(sample.split("\n"), expected, path)


def find_header(lines: Sequence[str], expected: Expected, path: Path) -> Header:
    """The same, among the first lines of a text."""
    if not isinstance(expected, re.Pattern):
        expected = re.compile("|".join(map(name_key, expected)))

    def fitness(candidate: tuple[int, str]) -> tuple[int, bool]:
        index, separator = candidate
        names = [name for name in _header_cells(lines[index], separator) if name]
        # Spaces also part the words of a title, so they count only where the next row agrees.
        if separator == " ":
            below = next((line for line in lines[index + 1 :] if line.strip()), lines[index])
            if len(split_fields(below, separator)) != len(names):
                return 0, False
        known = set(filter(expected.fullmatch, map(name_key, names)))
        return len(known), separator != " " and len(names) > 1

    filled = [index for index, line in enumerate(lines[:_MAX_TITLE_LINES]) if line.strip()] or [0]
    candidates = [(index, mark) for mark in _SEPARATORS for index in filled]
    index, separator = max(candidates, key=fitness)
    names = tuple(_header_cells(lines[index], separator))
    rows = [split_fields(line, separator) for line in lines[index + 1 :][: _SAMPLE_CELLS // 2]]
    n_fields = max(map(len, [names, *rows]))
    if n_fields > MAX_COLUMNS:
        raise ValueError(f"{path.name} has over {MAX_COLUMNS:,} columns: put one record on a line")
    decimal = cells.decimal_mark([cell for row in rows for cell in row][:_SAMPLE_CELLS], separator)
    columns = zip_longest(*rows[: _SAMPLE_CELLS // max(n_fields, 1)], fillvalue="")
    worded = [name for name, column in zip(names, columns, strict=False) if cells.is_text(column)]
    return Header(path, index + 1, names, separator, decimal, n_fields, frozenset(worded))


def read_table(
    source: str | PathLike[str] | Header,
    *,
    numbers: Sequence[str] = (),
    text: Sequence[str] = (),
    times: Sequence[str] = (),
    max_rows: int = MAX_ROWS,
) -> pd.DataFrame:
    """Read the named columns of a file. The index is each row's line number in the file.

    The result's columns are spelled as they were asked for. An empty cell is a missing value, and
    a row with none of the values is left out. A file without any row is an error.

    Parameters
    ----------
    source
        A path, or the result of `read_header` where the columns to read depend on the header.
    numbers
        Columns read as float64.
    text
        Columns read as categories of stripped text. ``0090``, ``1E10`` and ``NA`` stay as they are.
    times
        Columns read without loss: Int64 if every value is whole, datetime64[ns] for dates (in UTC
        if they have a zone), and otherwise float64. A time of day becomes seconds from midnight.
    max_rows
        A file with more lines below its header is refused before it is parsed.
    """
    wanted = [*times, *text, *numbers]
    header = source if isinstance(source, Header) else read_header(source, wanted)
    positions = {name: header.names.index(header.require(name)) for name in wanted}

    def at(names: Sequence[str]) -> set[int]:
        return {positions[name] for name in names}

    if header.body is None:
        refuse_long_file(header.path, max_rows, header.line)
    try:
        chunks = [
            _converted(chunk, header, positions, text, times)
            for chunk in _chunks(header, at(text), at(times))
        ]
        return _joined([chunk for chunk in chunks if len(chunk)], text)
    except ValueError as error:
        raise ValueError(f"{header.path.name}: {error}") from None


def open_text(path: Path) -> TextIO:
    """UTF-8, with any other byte shown as an escape."""
    file = path.open("rb")
    for signature, kind in _BINARY_KINDS.items():
        if file.peek().startswith(signature):
            file.close()
            raise ValueError(f"{path.name} is not UTF-8 text but {kind}: save it as 'CSV UTF-8'")
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="backslashreplace")


def split_fields(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    if separator == " ":
        return line.split()
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a field longer than any name or number
        return [line]
    return [field.strip() for field in row]


def _header_cells(line: str, separator: str) -> list[str]:
    """NumPy and MATLAB put a comment's mark before a header."""
    return split_fields(re.sub(r"^[#%] +", "", line), separator)


def refuse_long_file(path: Path, max_rows: int, n_header_lines: int = 0) -> None:
    """Count the lines, which is far quicker than parsing them."""
    n_feeds = n_returns = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            n_feeds += block.count(b"\n")
            n_returns += 0 if n_feeds else block.count(b"\r")
            if (n_feeds or n_returns) - n_header_lines > max_rows:
                raise ValueError(f"{path.name} has over {max_rows:,} rows: split it")


def _chunks(header: Header, text: set[int], times: set[int]) -> Iterator[pd.DataFrame]:
    """The rows below the header, indexed by line, with the columns numbered from 0."""
    # One spare column catches a row with too many fields, which would shift its values.
    fields = range(header.n_fields + 1)
    too_many = (
        f"has more fields than the header's {len(header.names)}: name every column, and do not "
        "use the separator as a decimal mark"
    )
    # The stubs do not know that a column's label can be a number.
    missing: dict[Any, Any] = {field: [""] if field in text else cells.MISSING for field in fields}
    with open_text(header.path) if header.body is None else io.StringIO(header.body) as file:
        for _ in range(header.line if header.body is None else 0):
            file.readline()
        try:
            for chunk in pd.read_csv(
                file,
                sep=r"\s+" if header.separator == " " else header.separator,
                names=fields,
                index_col=False,
                dtype=dict.fromkeys(text | times, object),
                decimal=header.decimal if header.decimal != header.separator else ".",
                keep_default_na=False,
                na_values=missing,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(1, _CELLS_PER_CHUNK // len(fields)),
            ):
                chunk.index += header.line + 1
                beyond = chunk.iloc[:, len(header.names) :].notna().any(axis=1)
                if beyond.any():
                    raise ValueError(f"line {beyond.idxmax()} {too_many}")
                yield _without_headers(chunk, header)
        except pd.errors.ParserError as error:
            if long_row := re.search(r"fields in line (\d+)", str(error)):
                raise ValueError(f"line {header.line + int(long_row[1])} {too_many}") from None
            if open_quote := re.search(r"string starting at row (\d+)", str(error)):
                line = header.line + 1 + int(open_quote[1])
                raise ValueError(f"line {line} opens a quotation and never closes it") from None
            raise


def _without_headers(chunk: pd.DataFrame, header: Header) -> pd.DataFrame:
    """Files that were joined repeat their header."""
    places = [k for k, name in enumerate(header.names) if name]
    suspect = np.zeros(len(chunk), bool)
    for k in places[:3]:
        if chunk[k].dtype.kind not in "fiu":
            suspect |= chunk[k].isin([header.names[k], header.names[k] + " "]).to_numpy()
    keys = [name_key(header.names[k]) for k in places]
    again = [
        line
        for line, *row in chunk.loc[suspect, places].itertuples()
        if [name_key(str(cell)) for cell in row] == keys
    ]
    return chunk.drop(index=again) if again else chunk


def _converted(
    chunk: pd.DataFrame,
    header: Header,
    positions: dict[str, int],
    text: Collection[str],
    times: Collection[str],
) -> pd.DataFrame:
    columns = {}
    for name, position in positions.items():
        column = chunk[position].rename(header.names[position])
        if name in text:
            columns[name] = cells.to_text(column)
        elif name in times:
            columns[name] = cells.to_times(column, header.decimal)
        else:
            columns[name] = cells.to_numbers(column, header.decimal)
    return pd.DataFrame(columns).dropna(how="all")


def _joined(chunks: list[pd.DataFrame], text: Collection[str]) -> pd.DataFrame:
    if not chunks:
        raise ValueError("there are no rows of values below the header")
    for name in text:
        categories = union_categoricals([chunk[name] for chunk in chunks]).categories
        for chunk in chunks:
            chunk[name] = chunk[name].cat.set_categories(categories)
    table = pd.concat(chunks).rename_axis("line")
    for name, dtype in zip(table.columns, table.dtypes, strict=True):
        if dtype == "Float64":  # whole numbers in one chunk, and fractions in another
            table[name] = table[name].astype(float)
        elif pd.api.types.is_object_dtype(dtype):
            raise ValueError(f"column {name!r} changes how it writes times: use one spelling")
    return table
