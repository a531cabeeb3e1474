"""Reading range logs, anchors, surveys and true tracks.

Each reader takes `columns`, a mapping from our column names to the file's, such as
``{"time_s": "stamp"}``. One mapping can serve all the files: a name that a file lacks is ignored.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import pandas as pd

from uwbkit.io.devices.capture import first_lines, read_capture
from uwbkit.io.devices.layout import Format, Message
from uwbkit.io.devices.places import anchor_table
from uwbkit.io.devices.rounds import Rounds
from uwbkit.io.devices.scanner import FORMATS, Scanner, recognise
from uwbkit.io.schema import ANCHOR, LONG, MAX_RANGES, NLOS, RANGE, TIME, TOO_LONG, roles_of
from uwbkit.io.tables import Header, find_header, name_key, read_header, read_table

TABLE = "table"
_ROS_TIME = "%time"  # as `rostopic echo -p` heads its first column
_ROS_LINK = {ANCHOR: "field.id", RANGE: "field.distanceFromTag"}

File = str | PathLike[str]
Columns = Mapping[str, str] | None


def read_log(
    path: File | Sequence[File],
    columns: Columns = None,
    *,
    format: str | None = None,
    rate_hz: float | None = None,
) -> pd.DataFrame:
    """A log from a table or from what a board printed. Several files make one log.

    A table is long (``time_s, anchor, range_m``), or wide with a column for each anchor. A board's
    lines give a long log in seconds and metres. ``attrs["source"]`` says what was found.

    Parameters
    ----------
    format
        "table" or a board's format, such as "dwm1001-les". By default the content tells.
    rate_hz
        Rounds of the anchors a second, for a log with no clock, or lines stamped in whole seconds.
    """
    paths = [Path(p).expanduser() for p in ([path] if isinstance(path, str | PathLike) else path)]
    check_format(format)
    if not paths:
        raise ValueError("a log needs at least one file")
    for each in paths:
        if each.is_fifo() or each.is_char_device():  # what is sampled could not be read again
            raise ValueError(f"{each} is a port or a pipe: save its output, or track it live")
    samples = [first_lines(each) for each in paths]
    layouts = [_layout(*each, columns, format) for each in zip(paths, samples, strict=True)]
    for other, layout in zip(paths, layouts, strict=True):
        if layout != layouts[0]:
            raise ValueError(f"{paths[0].name} and {other.name} differ in format: give one kind")
    if layouts[0] is None:
        tables = [_read_log_table(each, columns, rate_hz) for each in paths]
        is_ros = samples[0][0].startswith(_ROS_TIME)
        return _joined(tables, "table of rostopic" if is_ros else TABLE, rate_hz)
    scanner, *others = (Scanner(layouts[0], sample, rate_hz) for sample in samples)
    if any(other.is_stamped != scanner.is_stamped for other in others):
        raise ValueError("only some of the log's files have time stamps: give one kind")
    if scanner.is_clockless:
        raise ValueError(
            f"{paths[0].name} holds {layouts[0].name} lines, which have no clock: give the number "
            "of rounds a second as `rate_hz`"
        )
    return read_capture(paths, scanner)


def anchors_in(log: pd.DataFrame) -> pd.DataFrame:
    """The anchors' positions that `read_log` found in a DWM1001's lines."""
    table = anchor_table(log.attrs.get("places", []))
    if table[ANCHOR].duplicated().any():
        name = table[ANCHOR][table[ANCHOR].duplicated()].iloc[0]
        raise ValueError(f"the log puts anchor {name} in two places: split it, or give `anchors`")
    return table


def read_anchors(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor, x_m, y_m``, and whichever of ``z_m, sd_x_m, sd_y_m, sd_z_m`` the file has."""
    doubts = ["sd_x_m", "sd_y_m", "sd_z_m"]
    header, spelling = header_of(path, ["anchor", "x_m", "y_m", "z_m", *doubts], columns)
    doubts = [name for name in doubts if header.find(spelling[name])]
    return read_columns(header, spelling, [], ["anchor"], axes_of(header, spelling) + doubts)


def read_survey(path: File, columns: Columns = None) -> pd.DataFrame:
    """Ranges of known length: ``anchor, range_m, true_range_m``."""
    header, spelling = header_of(path, ["anchor", "range_m", "true_range_m"], columns)
    return read_columns(header, spelling, [], ["anchor"], ["range_m", "true_range_m"])


def read_truth(path: File, columns: Columns = None) -> pd.DataFrame:
    """The true track: ``time_s, x_m, y_m``, and ``z_m`` if the file has it."""
    header, spelling = header_of(path, ["time_s", "x_m", "y_m", "z_m"], columns)
    return read_columns(header, spelling, ["time_s"], [], axes_of(header, spelling))


def column_names(pairs: Sequence[str]) -> dict[str, str]:
    """The `columns` mapping for words such as ``time_s=stamp``."""
    columns: dict[str, str] = {}
    for pair in pairs:
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not (ours and theirs):
            raise ValueError(f"`columns` takes OURS=YOURS, such as time_s=stamp, not {pair!r}")
        if columns.setdefault(ours, theirs) != theirs:
            raise ValueError(f"`columns` names {ours!r} twice: use one name in all the files")
    return columns


def check_format(name: str | None) -> None:
    """Refuse a name that is no format's."""
    if name not in (None, TABLE, *FORMATS):
        raise ValueError(f"`format` must be one of {', '.join([TABLE, *FORMATS])}, not {name!r}")


def unknown_format(source: str, sample: Sequence[str], name: str | None) -> ValueError:
    """What to say of lines that no format reads, or that the one called `name` does not."""
    first = next((line.strip()[:80] for line in sample if line.strip()), "")
    if name in FORMATS:
        return ValueError(f"{source} begins {first!r}, with no whole {name} line: check `format`")
    return ValueError(
        f"{source} begins {first!r}, and is in no known format. Those of boards are "
        f"{', '.join(FORMATS)}. A table needs a header with 'time_s', or else `columns` "
        "time_s=NAME, or `rate_hz` if it has no clock"
    )


def log_names(columns: Columns) -> list[str]:
    """The names by which a log's header is found."""
    return [*LONG, _ROS_TIME, *(columns or {}).values()]


def log_spelling(header: Header, columns: Columns) -> dict[str, str]:
    """Our name for each column of a log that is to be read, and the file's."""
    given = dict(columns or {})
    if stamp := next((name for name in header.names if name.lower() == _ROS_TIME), None):
        is_link = all(map(header.find, _ROS_LINK.values()))
        given = {TIME: stamp} | (_ROS_LINK if is_link else {}) | given
    spelling = {ours: found for ours, theirs in given.items() if (found := header.find(theirs))}
    taken = set(spelling.values())
    spelling |= {n: found for n in (*LONG, NLOS) if n not in spelling and (found := header.find(n))}
    taken |= set(spelling.values())
    rest = [name for name in header.columns if name not in taken]
    spelling |= {name: name for name in rest if name not in spelling}
    names, roles = list(spelling), roles_of(spelling)
    tags = ["tag"] if "tag" in given and "tag" in spelling else [names[k] for k in roles.tags]
    wanted = (
        [*LONG, NLOS, *tags] if roles.is_long else [TIME, *tags, *(names[k] for k in roles.others)]
    )
    return {name: spelling[name] for name in wanted if name in spelling}


def _layout(path: Path, sample: list[str], columns: Columns, name: str | None) -> Format | None:
    """The board's format, or None for a table. A header with one of our names settles it."""
    if name == TABLE:
        return None
    layout = recognise(sample, name)
    if name and layout is None:
        raise unknown_format(path.name, sample, name)
    if layout and not name:
        with suppress(ValueError):
            header = find_header(sample[:100], log_names(columns), path)
            # A boot message may hold the word "anchor", and a board's lines may sit in a table.
            found = log_spelling(header, columns)
            if (TIME in found and len(found) > 3) or (ANCHOR in found and RANGE in found):
                return None
    return layout


def _read_log_table(path: Path, columns: Columns, rate_hz: float | None) -> pd.DataFrame:
    header = read_header(path, log_names(columns))
    spelling = log_spelling(header, columns)
    names, roles = list(spelling), roles_of(spelling)
    times = [TIME] if TIME in spelling or rate_hz is None else []
    tags = [names[k] for k in roles.tags]
    if RANGE in spelling or (roles.is_long and TIME in spelling):
        return read_columns(
            header, spelling, times, [ANCHOR, *tags], [RANGE] + [NLOS] * (NLOS in spelling)
        )
    worded = [names[k] for k in roles.others if spelling[names[k]] in header.worded]
    numbers = [names[k] for k in roles.others if names[k] not in worded]
    if TIME not in spelling and (rate_hz is None or len(numbers) < 3):
        raise unknown_format(path.name, first_lines(path), None)
    return read_columns(header, spelling, times, tags + worded, numbers)


def _joined(tables: list[pd.DataFrame], kind: str, rate_hz: float | None) -> pd.DataFrame:
    """The tables end to end, with times from the rate if they have none."""
    if sum(map(len, tables)) > MAX_RANGES:
        raise ValueError(TOO_LONG)
    kinds = {(RANGE in t, TIME in t and 1 + (t[TIME].dtype.kind == "M")) for t in tables}
    spellings = {name_key(str(name)): name for table in reversed(tables) for name in table}
    tables = tables[:1] + [t.rename(columns=lambda n: spellings[name_key(n)]) for t in tables[1:]]
    log = pd.concat(tables)
    if len(kinds) > 1 or (TIME in log and pd.api.types.is_object_dtype(log[TIME])):
        raise ValueError("the log's files differ in their columns or clocks: give one kind")
    roles, source = roles_of(log), f"{'long' if RANGE in log else 'wide'} {kind}"
    if TIME not in log and rate_hz is not None:
        rounds = Rounds(rate_hz, is_round=not roles.is_long)
        tags = log.iloc[:, roles.tags[0]].astype(str) if roles.tags else [""] * len(log)
        links = zip(log.get(ANCHOR, tags), tags, strict=True)
        log.insert(0, TIME, [rounds.time_s(Message((a,), (), tag)) for a, tag in links])
        source += f", timed at {rate_hz:g} rounds a second"
    elif rate_hz is not None:
        source += ", timed by its stamps and not by the rate"
    log.attrs["source"] = source
    return log


def header_of(path: File, names: list[str], columns: Columns) -> tuple[Header, dict[str, str]]:
    """The file's header, and the name to look for in place of each of ours."""
    columns = columns or {}
    header = read_header(path, [*names, *columns.values()])
    present = {ours: theirs for ours, theirs in columns.items() if header.find(theirs)}
    return header, {name: name for name in (*names, *columns)} | present


def axes_of(header: Header, spelling: dict[str, str]) -> list[str]:
    if header.find(spelling["z_m"]):
        return ["x_m", "y_m", "z_m"]
    if height := header.find("z", "height", "height_m"):  # ignoring it would flatten the site
        raise ValueError(
            f"{header.path.name} has a column {height!r} but no 'z_m': rename or remove it, or "
            f"give `columns` z_m={height}"
        )
    return ["x_m", "y_m"]


def read_columns(
    header: Header,
    spelling: dict[str, str],
    times: Sequence[str],
    text: Sequence[str],
    numbers: Sequence[str],
) -> pd.DataFrame:
    theirs = {}
    for name in (*times, *text, *numbers):
        try:
            theirs[name] = header.require(spelling.get(name, name))
        except ValueError as error:
            advice = f"Name the right one with `columns` {name}=NAME"
            advice += ", or give `rate_hz`" if name == TIME and RANGE in numbers else ""
            raise ValueError(f"{error}. {advice}") from None
    if len(set(theirs.values())) < len(theirs):
        raise ValueError(f"one column of {header.path.name} is given two meanings: check `columns`")
    table = read_table(
        header,
        times=[theirs[name] for name in times],
        text=[theirs[name] for name in text],
        numbers=[theirs[name] for name in numbers],
        max_rows=MAX_RANGES,
    )
    return table.rename(columns={column: name for name, column in theirs.items()})
