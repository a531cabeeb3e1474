"""Checking the users' tables: their columns, numbers and anchor ids."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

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
    TOO_LONG,
    roles_of,
)
from uwbkit.io.tables import name_key
from uwbkit.logtrack.inputs.clock import as_stamps

_STRAY = 0.05  # of the busiest anchor's count: a rarer id in a board's lines was garbled


class LongForm(NamedTuple):
    """The rows' stamps and tags, each range's row, anchor and length, and what is no anchor.

    `nlos` is each row's probability of a blocked link. In a log of differences, `anchor` numbers
    the pair, as `Site.paired` does.
    """

    stamps: pd.Series
    tags: pd.DataFrame
    row: np.ndarray
    anchor: np.ndarray
    range_m: np.ndarray
    left_out: list[str]
    nlos: np.ndarray


def long_form(log: pd.DataFrame, names: Sequence[str]) -> LongForm:
    """The ranges of a long or wide log, to the anchors that have these `names`."""
    if len(log) > MAX_RANGES:
        raise ValueError(TOO_LONG)
    log, roles = log.reset_index(drop=True), roles_of(log)
    is_live = log.attrs.get("is_live", False)
    if roles.is_long:
        table = columns_of(log, "log", *([TDOA] if roles.is_tdoa else [LONG, [NLOS]]))
        ends, strays = [table[name] for name in (ANCHOR, OTHER) if name in table], []
        for ids in ends if log.attrs.get("is_capture") or is_live else []:
            counts = ids.value_counts()  # a stream cannot wait to see what is rare
            rare = counts.index[(counts > 0) & (is_live | (counts <= _STRAY * counts.max()))]
            strays += [name for name in rare if place_of(name, names) < 0]
        return LongForm(
            as_stamps(table[TIME], "log"),
            log.iloc[table.index, roles.tags],
            np.arange(len(table)),
            link_indices([ids.mask(ids.isin(strays)) if strays else ids for ids in ends], names),
            numbers(table[DIFFERENCE if roles.is_tdoa else RANGE], "log"),
            strays,
            numbers(table[NLOS], "log") if NLOS in table else np.zeros(len(table)),
        )
    stamps = as_stamps(columns_of(log, "log", [TIME])[TIME].reindex(log.index), "log")
    wide = log.iloc[:, roles.others].dropna(axis="columns", how="all")
    of_column = np.array([place_of(name, names) for name in wide], np.intp)
    left_out = [str(name) for name in wide.columns[of_column < 0]]
    if left_out and not is_live and (of_column >= 0).sum() < min(3, len(names)):
        raise ValueError(
            f"the log has the columns {quoted([*wide])}, but the anchors are {quoted(names)}: name "
            "them alike, or give `columns` anchor=NAME and range_m=NAME for a long log"
        )
    wide, of_column = wide.loc[:, of_column >= 0], of_column[of_column >= 0]
    if wide.count().sum() > MAX_RANGES:
        raise ValueError(TOO_LONG)
    table_m = np.empty(wide.shape)
    for k in range(wide.shape[1]):
        table_m[:, k] = numbers(wide.iloc[:, k], "log")
    row, column = np.nonzero(~np.isnan(table_m))  # here an empty cell is just an anchor not asked
    tags = log.iloc[:, roles.tags]
    return LongForm(
        stamps, tags, row, of_column[column], table_m[row, column], left_out, np.zeros(len(log))
    )


def columns_of(
    table: pd.DataFrame, what: str, required: Sequence[str], optional: Sequence[str] = ()
) -> pd.DataFrame:
    """The named columns, whatever their case or spaces, without rows that are wholly empty."""
    found = {}
    for name in (*required, *optional):
        alike = [k for k, column in enumerate(table) if name_key(str(column)) == name_key(name)]
        if len(alike) > 1:
            raise ValueError(f"the {what} has two columns named {name!r}: keep one")
        if alike:
            found[name] = table.iloc[:, alike[0]].reset_index(drop=True)
        elif name in required:
            raise ValueError(f"the {what} has no column {name!r}: it has {quoted([*table])}")
    return pd.DataFrame(found, copy=False).dropna(how="all")


def numbers(column: pd.Series, what: str) -> np.ndarray:
    """A column as floats, with NaN where it is empty."""
    try:
        return pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan, copy=True)
    except (ValueError, TypeError):
        raise ValueError(f"column {column.name!r} of the {what} must hold only numbers") from None


def anchor_id(value: object) -> str:
    """An id as text. A number that pandas has made a float is whole again."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def place_of(value: object, names: Sequence[str]) -> int:
    """An id's place in `names`, or -1. Case matters only where it must, and 7.0 is 7."""
    exact, folded = _places(tuple(names))
    name = anchor_id(value)
    return exact.get(name, folded.get(name.casefold().removesuffix(".0"), -1))


@lru_cache(maxsize=4)
def _places(names: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    folded = {name.casefold(): k for k, name in enumerate(names)}
    return {name: k for k, name in enumerate(names)}, folded if len(folded) == len(names) else {}


def anchor_indices(ids: pd.Series, names: Sequence[str], what: str) -> np.ndarray:
    """Each id's place in `names`, or -1 if it is empty. An unknown id is an error."""
    codes, found = pd.factorize(ids)
    indices = [place_of(value, names) for value in found]
    if unknown := [anchor_id(value) for value, k in zip(found, indices, strict=True) if k < 0]:
        raise ValueError(
            f"the {what} has ranges to {quoted(unknown)}, but the anchors are {quoted(names)}: "
            "add what is missing to the anchors, or remove those ranges"
        )
    return np.array([*indices, -1])[codes]


def link_indices(ends: Sequence[pd.Series], names: Sequence[str]) -> np.ndarray:
    """Each measurement's link, from the ids of its one or two anchors, or -1 if it has none."""
    first, *others = (anchor_indices(ids, names, "log") for ids in ends)
    for second in others:
        first = np.where(
            (first < 0) | (second < 0) | (first == second), -1, first * len(names) + second
        )
    return first


def quoted(names: Sequence[object]) -> str:
    """A short list of users' names that is safe to print on one line."""
    shown = ", ".join(repr(str(name)[:40]) for name in names[:10])
    return (shown or "none") + (", ..." if len(names) > 10 else "")
