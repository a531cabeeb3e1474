"""The columns that describe a link, in a table of CIRs or of features: label, group and ranges."""

from collections.abc import Sequence

import pandas as pd

from uwbkit.io.cells import refuse
from uwbkit.io.schema import RANGE, Columns, find_column, read_columns, unit_of
from uwbkit.io.tables import Header

ABOUT_A_LINK = GROUP, LABEL, _, TRUE_RANGE = "group", "nlos", RANGE, "true_range_m"
_MAX_RANGE_M = 150  # few links are longer, and in cm or mm few are shorter
_MAX_WHOLE_RANGE_M = 20  # radios resolve centimetres, so whole numbers count a smaller unit
_IS_NLOS = {
    **dict.fromkeys(["los", "false", "no"], False),
    **dict.fromkeys(["nlos", "true", "yes"], True),
}


def link_spelling(header: Header, columns: Columns) -> dict[str, str]:
    """The file's name for each of `ABOUT_A_LINK` that it has."""
    return {ours: name for ours in ABOUT_A_LINK if (name := find_column(header, ours, columns))}


def read_link_rows(
    header: Header, columns: Columns, numbers: Sequence[str] = (), text: Sequence[str] = ()
) -> pd.DataFrame:
    """Those of `ABOUT_A_LINK` that hold any value, and the file's columns `numbers` and `text`.

    Ranges are in metres. The label is 1 for NLOS, 0 for LOS, and NaN where the cell is empty.
    """
    spelling = link_spelling(header, columns)
    table = read_columns(header, spelling, [*spelling, *numbers, *text], [GROUP, LABEL, *text])
    try:
        for ours, theirs in spelling.items():
            filled = table[ours].dropna().rename(theirs)
            if filled.empty:  # an empty column says nothing, just as an absent one does
                del table[ours]
            elif ours == LABEL:
                table[ours] = _is_nlos(filled)
            elif ours != GROUP and not unit_of(ours, theirs):
                _refuse_smaller_unit(filled, ours)
    except ValueError as error:
        raise ValueError(f"{header.path.name}: {error}") from None
    return table


def _refuse_smaller_unit(ranges: pd.Series, ours: str) -> None:
    limit_m = _MAX_WHOLE_RANGE_M if (ranges % 1 == 0).all() else _MAX_RANGE_M
    if ranges.median() > limit_m:
        stem = ours.removesuffix("_m")
        raise ValueError(
            f"the ranges in {ranges.name!r}, about {ranges.median():g}, look like mm or cm: put "
            f"their unit in the column's name, as in {stem}_mm, {stem}_cm or {ours}"
        )


def _is_nlos(labels: pd.Series) -> pd.Series:
    words = labels.astype(str).str.casefold()
    numbers = pd.to_numeric(words.str.replace(",", "."), errors="coerce")
    meaning = words.map(_IS_NLOS).where(numbers.isna(), numbers.map({0: False, 1: True}))
    if meaning.isna().any():
        refuse(labels, meaning.isna().idxmax(), "is not a label: write 0 or LOS, and 1 or NLOS")
    return meaning.astype(float)
