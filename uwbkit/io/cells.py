"""Numbers and times as people and spreadsheets spell them.

Each function takes one column, named as in the file and indexed by line number, so that a
ValueError can point at the cell.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd

MISSING = ("", "-", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaT")
_MISSING = {spelling.casefold() for spelling in MISSING}

_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234: one and a bit, or a thousand
_DECIMAL = re.compile(r"[-+]?(?:\d*|[1-9]\d{0,2}(?:[., ']\d{3})+)([.,])\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_NUMBER_LIKE = re.compile(r"[-+]?(?:[\d., ']+(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE)
_DATE_LIKE = re.compile(r"\d:\d\d|\d[-/.]\d+[-/.]\d\d?\b|^\d+([-/.])\d\d?\1\d{4}|\d{8}T\d")
_YEAR_LAST = r"^(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b,?"
_ZONE = r"(?i)(?::\d\d|T\d+)(?:\.\d+)?\s*(?:[AP]M\s*)?(?:Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)$"
# GMT+0100 means +0100, but pandas would turn its sign round. JavaScript adds the zone's name.
_WORDED_OFFSET = re.compile(r"(?:GMT|UTC) ?([-+][\d:]+)(?: \(.*\))?$")
_TIME_OF_DAY = r"\d\d?:\d\d:\d\d(?:\.\d+)?"


def refuse(cells: pd.Series, line: Any, problem: str) -> NoReturn:
    """Raise a ValueError that shows one cell and where it is."""
    raise ValueError(f"line {line}, column {cells.name!r}: {str(cells[line])[:60]!r} {problem}")


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that a sample of a file's cells shows: a point, unless it shows a comma."""
    certain: Counter[str] = Counter()
    possible = set()
    for cell in map(_plain, cells):
        if either_way := _EITHER_WAY.fullmatch(cell):
            possible.add(either_way[1])
        elif (decimal := _DECIMAL.fullmatch(cell)) and cell.count(decimal[1]) == 1:
            certain[decimal[1]] += 1
    # Semicolons separate fields for the very reason that the comma is the decimal mark.
    by_convention = separator == ";" and possible == {","} and not certain
    return "," if certain[","] > certain["."] or by_convention else "."


def is_text(cells: Iterable[str]) -> bool:
    """Whether a sample of a column holds more words than a few slips would explain."""
    filled = [cell for cell in map(_plain, cells) if cell.casefold() not in _MISSING]
    return sum(not _NUMBER_LIKE.fullmatch(cell) for cell in filled) > len(filled) / 10


def to_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Floats, with NaN for a missing value."""
    if cells.dtype.kind in "fiu":
        return cells.astype(float)
    return _respelled(cells.dropna().astype(str), decimal).astype(float).reindex(cells.index)


def to_text(cells: pd.Series) -> pd.Series:
    """Categories of text without the spaces around it. Only an empty cell is missing."""
    spelling, spellings = pd.factorize(cells)
    tidy = [unicodedata.normalize("NFC", cell).strip() or None for cell in spellings]
    # The extra None is where the code of a missing cell, -1, lands.
    tidy_codes, names = pd.factorize(np.array([*tidy, None], dtype=object))
    codes, categories = tidy_codes[spelling], pd.Index(names, dtype=str)
    return pd.Series(pd.Categorical.from_codes(codes, categories), index=cells.index)


def to_times(cells: pd.Series, decimal: str) -> pd.Series:
    """Whole numbers as Int64, other numbers and times of day as floats, dates as datetime64."""
    filled = cells.dropna()
    if len(filled) and _DATE_LIKE.search(filled.iloc[0]):
        return _to_dates(filled).reindex(cells.index)
    if decimal == ".":
        with suppress(ValueError):  # the usual spelling needs no look at each cell
            return _exact_numbers(filled).reindex(cells.index)
    return _exact_numbers(_respelled(filled, decimal).dropna()).reindex(cells.index)


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def _respelled(cells: pd.Series, decimal: str) -> pd.Series:
    """The cells as text that `float` reads, or None where the value is missing."""
    other_mark = "." if decimal == "," else ","

    def respell(line: int, cell: str) -> str | None:
        if other_mark not in cell and "_" not in cell:
            with suppress(ValueError):
                float(usual := cell.replace(decimal, "."))
                return usual
        cell = _plain(cell)
        if cell.casefold() in _MISSING:
            return None
        if either_way := _EITHER_WAY.fullmatch(cell):
            if either_way[1] == other_mark:
                readings = f"{cell.replace(other_mark, '')} or {cell.replace(other_mark, '.')}"
                refuse(cells, line, f"may be {readings}: save without thousands separators")
        elif grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        with suppress(ValueError):
            float(usual := cell.replace(",", ".").replace("_", "?"))
            return usual
        refuse(cells, line, "is not a number: correct the cell, empty it or delete the line")

    spelled = list(map(respell, cells.index.tolist(), cells.tolist()))
    return pd.Series(spelled, index=cells.index, dtype=object)


def _exact_numbers(cells: pd.Series) -> pd.Series:
    """A float holds 16 digits, and nanoseconds since 1970 have 19, so whole numbers stay whole."""
    values = cells.to_numpy(dtype=object)
    with suppress(ValueError, OverflowError):
        return pd.Series(values.astype(np.int64), index=cells.index, dtype="Int64")
    numbers = pd.Series(values.astype(float), index=cells.index)
    if numbers.abs().max() > 2**53:
        with suppress(ValueError, OverflowError):
            whole = cells.str.replace(r"\.0*\s*$", "", regex=True).to_numpy(dtype=object)
            return pd.Series(whole.astype(np.int64), index=cells.index, dtype="Int64")
    return numbers


def _to_dates(cells: pd.Series) -> pd.Series:
    text = cells.str.strip()
    text = text[text != ""]
    if "," in text.iloc[0]:
        text = text.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if re.fullmatch(_TIME_OF_DAY, text.iloc[0]):
        return _seconds_of_day(text)
    if re.match(_YEAR_LAST, text.iloc[0]):
        text = _year_first(text)
    if _WORDED_OFFSET.search(text.iloc[0]):
        text = text.str.replace(_WORDED_OFFSET, r"\1", regex=True)
    zoned = text.str.contains(_ZONE)
    has_zone = bool(zoned.iloc[0])
    if (zoned != has_zone).any():
        problem = "is not spelled like the times above it, which {} a time zone"
        refuse(cells, (zoned != has_zone).idxmax(), problem.format("have" if has_zone else "lack"))
    try:
        dates = pd.to_datetime(text, format="ISO8601", utc=has_zone, errors="coerce")
        # Month names and AM or PM take a slower parser, which would guess at anything vaguer.
        worded = text[dates.isna()]
        worded = worded[worded.str.contains(r"^\d{4}\D.*\d:\d\d|[A-Za-z]{3}.*\d{4}.*\d:\d\d")]
        worded = worded[~worded.str.contains(r"(?:GMT|UTC) ?[-+]")]
        if not has_zone:  # a last word is then a zone's name, such as CET, which pandas 2 drops
            worded = worded[worded.str.contains(r"(?i)(?:[^a-z]|[ap]\.?m)$")]
        if len(worded):
            slow = pd.to_datetime(worded, format="mixed", utc=has_zone, errors="coerce")
            dates = dates.dt.as_unit("ns").fillna(slow.dt.as_unit("ns"))
        dates = dates.dt.as_unit("ns")
    except pd.errors.OutOfBoundsDatetime:
        refuse(cells, (dates - dates.median()).abs().idxmax(), "is centuries off: correct it")
    except (ValueError, TypeError, AttributeError):  # each from some mix of zones
        refuse(cells, cells.index[0], "begins times whose time zones are unclear: write +01:00")
    if dates.isna().any():
        refuse(cells, dates.isna().idxmax(), "is not a date and time: write 2024-01-31 12:00:00.5")
    return dates


def _year_first(text: pd.Series) -> pd.Series:
    """Rewrite 31/01/2024 or 01/31/2024 as 2024-01-31, if the column shows which it holds."""
    parts = text.str.extract(_YEAR_LAST + "(.*)")
    if parts[0].isna().any():
        refuse(text, parts[0].isna().idxmax(), "is not spelled like the dates above it")
    first, mark, second, year, clock = (parts[column] for column in parts)
    if first.astype(int).max() > 12 or (mark == ".").all() or first.equals(second):
        day, month = first, second
    elif second.astype(int).max() > 12:
        day, month = second, first
    else:
        refuse(text, text.index[0], "may have the day or the month first: write it as 2024-01-31")
    dates = year.where(year.str.len() == 4, "20" + year) + "-" + month.str.zfill(2)
    dates += "-" + day.str.zfill(2)
    if len(year.iloc[0]) == 2:
        # A short year may lead. With dashes it often does, and so it does where the dates then
        # lie closer together.
        others = "20" + first + "-" + second.str.zfill(2) + "-" + year
        is_likely = mark.iloc[0] == "-" or _span(others) < _span(dates)
        if is_likely and pd.notna(_span(others)) and not others.equals(dates):
            problem = f"is ambiguous, {others.iloc[0]} or {dates.iloc[0]}: write the year in full"
            refuse(text, text.index[0], problem)
    return dates + clock


def _span(dates: pd.Series) -> pd.Timedelta:
    """From the earliest to the latest, or NaT unless all are dates."""
    days = pd.to_datetime(dates.drop_duplicates(), format="%Y-%m-%d", errors="coerce")
    return days.max(skipna=False) - days.min()


def _seconds_of_day(text: pd.Series) -> pd.Series:
    well_formed = text.str.fullmatch(_TIME_OF_DAY)
    if not well_formed.all():
        refuse(text, well_formed.idxmin(), "is not a time of day, as the times above it are")
    return pd.to_timedelta(text) / pd.Timedelta(seconds=1)
