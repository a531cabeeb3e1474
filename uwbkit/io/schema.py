"""What the columns of users' tables mean: their names, their units, and their roles in a log.

A long log has a range in each row, or a difference of two (TDOA). A wide one has a time in each
row, and a column for each anchor.

A file may spell a column in its own way, and state a unit in the name: ``Distance_cm`` is our
``range_m``. The values are then converted, and the table's ``attrs`` remember it. ``"columns"``
says in words what was done, and ``"units"`` maps each converted column to the file's unit.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from os import PathLike
from typing import NamedTuple

import pandas as pd

from uwbkit.io.tables import Header, name_key, read_header, read_table

File = str | PathLike[str]
Columns = Mapping[str, str] | None  # our names for columns, and the file's

LONG = TIME, ANCHOR, RANGE = "time_s", "anchor", "range_m"
OTHER, DIFFERENCE = "other_anchor", "difference_m"
TDOA = TIME, ANCHOR, OTHER, DIFFERENCE  # the distance to `anchor` minus that to `other_anchor`
ODOMETRY = TIME, "speed_m_s", "turn_rad_s"
NLOS = "nlos_probability"  # optional, in a long log
AXES = ["x_m", "y_m", "z_m"]
LINK_COLUMNS = [ANCHOR, OTHER, RANGE]  # ranges between anchors
TAG_COLUMNS = ("tag", "tag_id", "tag_name", "tid", "device", "device_id", "node", "node_id")
MAX_RANGES = 10_000_000
TOO_LONG = f"the log has over {MAX_RANGES:,} ranges: split it"
NO_PROBABILITY = f"an {NLOS} must lie between 0 and 1: divide percentages by 100"

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH_S = (5e8, 5e9)  # 1985 to 2128: a count in this span, in some unit, is time since 1970
_PER_SI_UNIT = PER_SECOND | {"m": 1, "cm": 100, "mm": 1000, "ft": 1 / 0.3048, "in": 1 / 0.0254}
_UNIT_WORDS = {  # as patterns for a `name_key`
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|millisecs?|milliseconds?",
    "us": "[u\N{GREEK SMALL LETTER MU}]s(?:ecs?)?|micros|microsecs?|microseconds?",
    "ns": "ns|nsecs?|nanos|nanosecs?|nanoseconds?",
    "m": "m|met(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "mm": "mm|millimet(?:er|re)s?",
    "ft": "ft|feet|foot",
    "in": "in|inch|inches",
}
_NAME_WORDS = {  # likewise, without the unit
    TIME: "t|time|timestamp|stamp|datetime|(?=milli|micro|seconds)",
    ANCHOR: "anchor|anchorid|anchorname|id",
    RANGE: "(?:measured)?(?:range|distance|dist)",
    OTHER: "otheranchor(?:id)?",
    DIFFERENCE: "(?:range|distance)?difference",
    "true_range_m": "true(?:range|distance|dist)",
    "nlos": "(?:is)?nlos|label",
    "x_m": "x|posx|xpos",
    "y_m": "y|posy|ypos",
    "z_m": "z|posz|zpos|height",
}
LAST_WORD = re.compile(r"(?<=[^\W_])[\W_]+([^\W_]+)\W*$")  # where any other name has its unit
_LONG_KEYS, _TAG_KEYS = list(map(name_key, LONG)), list(map(name_key, TAG_COLUMNS))


class Roles(NamedTuple):
    """The places of the columns that may tell tags apart, and of those that may be anchors."""

    is_long: bool
    tags: list[int]
    others: list[int]
    is_tdoa: bool


def roles_of(names: Iterable[object]) -> Roles:
    """What the columns of a log hold, by their names."""
    keys = [name_key(str(name)) for name in names]
    return Roles(
        is_long=any(key in keys for key in _LONG_KEYS[1:]),
        tags=[k for k, key in enumerate(keys) if key in _TAG_KEYS],
        others=[k for k, key in enumerate(keys) if key not in _TAG_KEYS + _LONG_KEYS],
        # Beside ranges, a lone column of differences may be anything.
        is_tdoa=name_key(DIFFERENCE) in keys
        and (name_key(OTHER) in keys or name_key(RANGE) not in keys),
    )


@lru_cache(maxsize=256)
def _spellings(ours: str) -> re.Pattern[str]:
    """Every `name_key` that means our column. The unit, if there is one, is the group's name."""
    words = _NAME_WORDS.get(ours) or name_key(ours.removesuffix("_m"))
    units = [unit for unit in _UNIT_WORDS if (unit in PER_SECOND) == (ours == TIME)]
    unit = "|".join(f"(?P<{each}>{_UNIT_WORDS[each]})" for each in units)
    return re.compile(f"(?:{words})(?:(?:in)?(?:{unit}))?" if ours[-2:] in ("_m", "_s") else words)


def unit_of(ours: str, theirs: str) -> str | None:
    """The unit that a file's name for our column states, by a known spelling or its last word."""
    if match := _spellings(ours).fullmatch(name_key(theirs)):
        return match.lastgroup
    word = LAST_WORD.search(theirs)
    like = TIME if ours == TIME else "x_m"
    match = _spellings(like).fullmatch(like[0] + name_key(word[1])) if word else None
    return match.lastgroup if match else None


def header_pattern(names: Iterable[str], columns: Columns) -> re.Pattern[str]:
    """The keys by which a header with these columns is told from a title."""
    patterns = [re.sub(r"\?P<\w+>", "", _spellings(name).pattern) for name in names]
    return re.compile("|".join([*patterns, *map(name_key, (columns or {}).values())]))


def find_column(header: Header, ours: str, columns: Columns = None) -> str | None:
    """The file's name for our column: the one in `columns`, else ours, else another spelling."""
    if found := header.find((columns or {}).get(ours, ours), ours):
        return found
    taken = set(map(name_key, (columns or {}).values()))
    free = [name for name in header.columns if name_key(name) not in taken]
    alike = [name for name in free if _spellings(ours).fullmatch(name_key(name))]
    if len(alike) > 1:
        raise ValueError(
            f"{header.path.name} has both {alike[0]!r} and {alike[1]!r}: name the right one with "
            f"`columns` {ours}=NAME"
        )
    return alike[0] if alike else None


def read_named(
    path: File, columns: Columns, required: Sequence[str], optional: Sequence[str] = ()
) -> pd.DataFrame:
    """The `required` columns of a file and the `optional` ones that it has, under our names."""
    names = [*required, *optional]
    header = read_header(path, header_pattern(names, columns))
    spelling = {name: found for name in names if (found := find_column(header, name, columns))}
    names = [name for name in names if name in required or name in spelling]
    return read_columns(header, spelling, names, LINK_COLUMNS[:2])


def read_columns(
    header: Header, spelling: Mapping[str, str], names: Sequence[str], text: Sequence[str]
) -> pd.DataFrame:
    """The columns with our `names`, in seconds and metres. Those in `text` are not numbers."""
    theirs = {}
    for name in names:
        try:
            theirs[name] = header.require(spelling.get(name, name))
        except ValueError as error:
            advice = f"Name the right one with `columns` {name}=NAME"
            advice += (
                ", or give `rate_hz`" if name == TIME and {RANGE, DIFFERENCE} & {*names} else ""
            )
            raise ValueError(f"{error}. {advice}") from None
    if len(set(theirs.values())) < len(theirs):
        raise ValueError(f"one column of {header.path.name} is given two meanings: check `columns`")
    table = read_table(
        header,
        times=[theirs[name] for name in names if name == TIME],
        text=[theirs[name] for name in names if name in text],
        numbers=[theirs[name] for name in names if name != TIME and name not in text],
        max_rows=MAX_RANGES,
    ).rename(columns={column: name for name, column in theirs.items()})
    respelled = {ours: name for ours, name in theirs.items() if name_key(name) != name_key(ours)}
    return _in_si_units(table, respelled, header)


def _in_si_units(table: pd.DataFrame, respelled: dict[str, str], header: Header) -> pd.DataFrame:
    is_measure = {name: table[name].dtype.kind in "fi" and name != NLOS for name in respelled}
    units = {name: unit_of(name, respelled[name]) for name in respelled if is_measure[name]}
    bare = [respelled[name] for name, unit in units.items() if name != TIME and not unit]
    if bare and (other := {*units.values()} - {None, "m", *PER_SECOND}):
        raise ValueError(
            f"{header.path.name} has lengths in {other.pop()}, but {bare[0]!r} states no unit: "
            "add its unit to that name"
        )
    converted = {}
    for name, unit in units.items():
        if unit and (per := _PER_SI_UNIT[unit]) != 1:
            values = table[name].astype(float) / per
            # A count since 1970 shows its unit by its size, and would lose digits as a float.
            if not (name == TIME and EPOCH_S[0] < values.median() < EPOCH_S[1]):
                table[name], converted[name] = values, unit
    notes = [
        f"{theirs!r} as {name}" + (f" (from {converted[name]})" if name in converted else "")
        for name, theirs in respelled.items()
    ]
    table.attrs = {"columns": ", ".join(notes), "units": converted} if notes else {}
    return table


def as_written(table: pd.DataFrame, unit: str = "m", time_unit: str | None = None) -> pd.DataFrame:
    """Undo the conversion of columns whose unit the caller states too, so that it is done once."""
    for name, named in table.attrs.get("units", {}).items():
        stated = time_unit if name == TIME else unit
        if stated not in (None, "s", "m") and name in table:
            if stated != named:
                option = "time_unit" if name == TIME else "unit"
                raise ValueError(f"a column's name says {named}, but `{option}` says {stated}")
            table = table.assign(**{name: (table[name] * _PER_SI_UNIT[named]).round(6)})
            table.attrs["units"] = {k: v for k, v in table.attrs["units"].items() if k != name}
    return table


def column_notes(tables: Mapping[str, pd.DataFrame | None]) -> str:
    """A report's lines about the columns that these tables' files spelled in their own way."""
    notes = {what: each.attrs.get("columns") for what, each in tables.items() if each is not None}
    return "".join(f"Columns      {what}: {note}\n" for what, note in notes.items() if note)
