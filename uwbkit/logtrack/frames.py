"""Checking the users' tables: their columns, numbers and anchor ids."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uwbkit.io.tables import name_key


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


def anchor_indices(ids: pd.Series, names: Sequence[str], what: str) -> np.ndarray:
    """Each id's place in `names`, or -1 if it is empty. Case matters only where it must."""
    codes, found = pd.factorize(ids)
    folded = [name.casefold() for name in names]
    place = {name: k for k, name in enumerate(folded)} if len(set(folded)) == len(names) else {}
    exact = {name: k for k, name in enumerate(names)}
    spelled = [anchor_id(value) for value in found]
    indices = [exact.get(name, place.get(name.casefold(), -1)) for name in spelled]
    if unknown := [name for name, k in zip(spelled, indices, strict=True) if k < 0]:
        raise ValueError(
            f"the {what} has ranges to {quoted(unknown)}, but the anchors are {quoted(names)}: "
            "add what is missing to the anchors, or remove those ranges"
        )
    return np.array([*indices, -1])[codes]


def quoted(names: Sequence[object]) -> str:
    """A short list of users' names that is safe to print on one line."""
    shown = ", ".join(repr(str(name)[:40]) for name in names[:10])
    return (shown or "none") + (", ..." if len(names) > 10 else "")
