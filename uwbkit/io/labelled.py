"""Labelled links to learn from: a table of CIRs, a table of features, or a list of CIR files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uwbkit.io.cir_table import CIR_COLUMNS, captures_of, has_cirs
from uwbkit.io.cirs import read_cirs
from uwbkit.io.decaranging import is_decaranging_log
from uwbkit.io.link_columns import ABOUT_A_LINK, GROUP, LABEL, link_spelling, read_link_rows
from uwbkit.io.schema import RANGE, Columns, header_pattern
from uwbkit.io.tables import Header, find_header, name_key, read_header
from uwbkit.recordings import Captures

FILE = "file"
_KNOWN = (*ABOUT_A_LINK, FILE, *CIR_COLUMNS)
_ROW_NUMBERS = re.compile(r"unnamed\d+")  # what pandas calls an index that it saved and read again


def read_labelled(
    source: Path | pd.DataFrame, columns: Columns = None, lead_taps: int | None = None
) -> tuple[Captures | pd.DataFrame, list[Path]]:
    """The links of a table, and the other files that were read for it. Its columns tell its kind.

    - With CIRs, it gives `Captures`, as `read_cirs` does.
    - With other numeric columns, it gives those features, after the columns `ABOUT_A_LINK`.
    - With only a column ``file``, it lists CIR files, and gives them all as one `Captures`.
    """
    if unknown := set(columns or {}) - set(_KNOWN):
        raise ValueError(f"`columns` cannot name {min(unknown)!r}: choose from {', '.join(_KNOWN)}")
    header = _header_of(source, header_pattern(_KNOWN, columns))
    if has_cirs(header, columns):
        return captures_of(header, columns, lead_taps), []
    about = {*map(name_key, [*ABOUT_A_LINK, *link_spelling(header, columns).values()])}
    features = [
        name
        for name in header.columns
        if name not in header.worded
        and name_key(name) not in about
        and not _ROW_NUMBERS.fullmatch(name_key(name))
    ]
    files = header.find((columns or {}).get(FILE, FILE))
    if features and files and _names_a_file(header, files, columns):
        raise ValueError(
            f"{header.path.name} may be a list of CIR files or a table of features: delete the "
            f"column {files!r} to use the features, or the columns {features} to use the files"
        )
    if features:
        if twice := {name for name in features if header.names.count(name) > 1}:
            raise ValueError(f"{header.path.name} has two columns named {min(twice)!r}: keep one")
        return read_link_rows(header, columns, features).dropna(axis="columns", how="all"), []
    if files:
        return _listed_captures(header, files, columns, lead_taps)
    raise ValueError(
        f"{header.path.name} has no CIR and no numeric feature: add the columns CIR0, CIR1, ..., "
        "or a column for each feature"
    )


def _header_of(source: Path | pd.DataFrame, expected: re.Pattern[str]) -> Header:
    if isinstance(source, pd.DataFrame):  # as text, so that it follows the same rules as a file
        text = source.to_csv(index=any(source.index.names), lineterminator="\n")
        header = find_header(text.split("\n"), expected, Path("the DataFrame"))
        return replace(header, body=text.partition("\n")[2])
    if is_decaranging_log(source):
        raise ValueError(
            f"{source.name} is a DecaRanging log, which has no group, label or true range: give "
            f"a table that lists each link's log, with the columns {FILE}, nlos and true_range_m"
        )
    return read_header(source, expected)


def _names_a_file(header: Header, files: str, columns: Columns) -> bool:
    names = read_link_rows(header, columns, text=[files])[files].dropna().head(1)
    return any((header.path.parent / name).is_file() for name in names)


def _listed_captures(
    header: Header, files: str, columns: Columns, lead_taps: int | None
) -> tuple[Captures, list[Path]]:
    """A row describes every capture of its file. A file that has no groups is one group."""
    rows = read_link_rows(header, columns, text=[files]).drop(columns=RANGE, errors="ignore")
    for problem, is_bad in (
        ("has an empty cell", rows.isna().any(axis=1)),
        ("lists a file for the second time", rows[files].duplicated()),
    ):
        if is_bad.any():
            raise ValueError(f"{header.path.name}: line {is_bad.idxmax()} {problem}")
    paths, parts = [header.path.parent / name for name in rows[files]], []
    for path, row in zip(paths, rows.to_dict("records"), strict=True):
        captures, name = read_cirs(path, columns=columns, lead_taps=lead_taps), row.pop(files)
        about: dict = {"is_nlos" if key == LABEL else key: value for key, value in row.items()}
        if captures.group is None:  # a file's own groups may also occur in other files
            about.setdefault(GROUP, name)
        repeated: dict = {key: np.full(len(captures), value) for key, value in about.items()}
        parts.append(replace(captures, **repeated))
    try:
        return Captures.join(parts), paths
    except ValueError:
        raise ValueError(
            f"the files that {header.path.name} lists differ in their columns or numbers of taps"
        ) from None
