"""Reading range logs, anchors, surveys and true tracks.

Each reader takes `columns`, a mapping from our column names to the file's, such as
``{"time_s": "stamp"}``. One mapping can serve all the files: a name that a file lacks is ignored.
"""

from collections.abc import Mapping, Sequence
from os import PathLike

import pandas as pd

from uwbkit.io.tables import Header, name_key, read_header, read_table

MAX_RANGES = 10_000_000
TAG_COLUMNS = ("tag", "tag_id", "tag_name", "tid", "device", "device_id", "node", "node_id")

File = str | PathLike[str]
Columns = Mapping[str, str] | None


def read_log(path: File, columns: Columns = None) -> pd.DataFrame:
    """A long log (``time_s, anchor, range_m``), or a wide one with a column for each anchor."""
    header, spelling = _header(path, ["time_s", "anchor", "range_m"], columns)
    taken = {name_key(name) for name in spelling.values()}
    tags = ["tag"] if "tag" in spelling else []
    tags = tags or [n for n in TAG_COLUMNS if header.find(n) and name_key(n) not in taken]
    if header.find(spelling["anchor"], spelling["range_m"]):
        return _read(header, spelling, ["time_s"], ["anchor", *tags], ["range_m"])
    taken |= set(map(name_key, tags))
    renamed = [n for n in columns or {} if n not in ("time_s", "tag") and header.find(spelling[n])]
    anchors = [name for name in header.columns if name_key(name) not in taken]
    return _read(header, spelling, ["time_s"], tags, renamed + anchors)


def read_anchors(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor, x_m, y_m``, and whichever of ``z_m, sd_x_m, sd_y_m, sd_z_m`` the file has."""
    doubts = ["sd_x_m", "sd_y_m", "sd_z_m"]
    header, spelling = _header(path, ["anchor", "x_m", "y_m", "z_m", *doubts], columns)
    doubts = [name for name in doubts if header.find(spelling[name])]
    return _read(header, spelling, [], ["anchor"], _axes(header, spelling) + doubts)


def read_survey(path: File, columns: Columns = None) -> pd.DataFrame:
    """Ranges of known length: ``anchor, range_m, true_range_m``."""
    header, spelling = _header(path, ["anchor", "range_m", "true_range_m"], columns)
    return _read(header, spelling, [], ["anchor"], ["range_m", "true_range_m"])


def read_truth(path: File, columns: Columns = None) -> pd.DataFrame:
    """The true track: ``time_s, x_m, y_m``, and ``z_m`` if the file has it."""
    header, spelling = _header(path, ["time_s", "x_m", "y_m", "z_m"], columns)
    return _read(header, spelling, ["time_s"], [], _axes(header, spelling))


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


def _header(path: File, names: list[str], columns: Columns) -> tuple[Header, dict[str, str]]:
    """The file's header, and the name to look for in place of each of ours."""
    columns = columns or {}
    header = read_header(path, [*names, *columns.values()])
    present = {ours: theirs for ours, theirs in columns.items() if header.find(theirs)}
    return header, {name: name for name in (*names, *columns)} | present


def _axes(header: Header, spelling: dict[str, str]) -> list[str]:
    if header.find(spelling["z_m"]):
        return ["x_m", "y_m", "z_m"]
    if height := header.find("z", "height", "height_m"):  # ignoring it would flatten the site
        raise ValueError(
            f"{header.path.name} has a column {height!r} but no 'z_m': rename or remove it, or "
            f"give `columns` z_m={height}"
        )
    return ["x_m", "y_m"]


def _read(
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
            raise ValueError(f"{error}. Name the right one with `columns` {name}=NAME") from None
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
