"""Checking the users' tables: their columns, numbers, anchor ids and clocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from uwbkit.io import cells
from uwbkit.io.tables import name_key

TimeUnit = Literal["s", "ms", "us", "ns"]
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH_S = (5e8, 5e9)  # 1985 to 2128: a count in this span, in some unit, is time since 1970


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
            raise ValueError(f"the {what} has no column {name!r}: it has {quoted(table.columns)}")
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


def as_stamps(column: pd.Series, what: str) -> pd.Series:
    """A time column as numbers or dates, parsed if it is text."""
    if column.dtype.kind in "iufM":
        return column
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    try:
        return cells.to_times(column.astype(str).where(column.notna()).astype(object), ".")
    except ValueError as error:
        raise ValueError(f"the {what}'s times cannot be read: {error}") from None


@dataclass(frozen=True)
class Clock:
    """Turns time stamps into seconds from a nearby whole second, so that no digit is lost.

    `unit` is that of plain numbers. Dates, and counts since 1970, show their own.
    """

    origin_s: int
    unit: TimeUnit = "s"

    @classmethod
    def of(cls, stamps: pd.Series, unit: TimeUnit = "s") -> Self:
        """The clock of these stamps. A few wild ones do not disturb it."""
        if unit not in _TICKS_PER_SECOND:
            raise ValueError(f"the time unit must be s, ms, us or ns, not {unit!r}")
        seconds = cls(0, unit).seconds(stamps)
        seconds = seconds[np.isfinite(seconds)]
        middle_s = np.quantile(seconds, 0.5, method="lower") if seconds.size else 0
        return cls(int(middle_s) if 1e6 < abs(middle_s) < 1e15 else 0, unit)

    def seconds(self, stamps: pd.Series) -> np.ndarray:
        """Seconds from the origin, with NaN for a missing stamp."""
        known = stamps.notna().to_numpy()
        seconds = np.full(len(stamps), np.nan)
        if not known.any():
            return seconds
        if stamps.dtype.kind == "M":
            ticks, per_second = pd.DatetimeIndex(stamps[known]).as_unit("ns").asi8, 10**9
        else:
            ticks = stamps[known].to_numpy(dtype=float if stamps.dtype.kind == "f" else np.int64)
            middle = float(np.median(ticks))
            epochs = (
                n for n in _TICKS_PER_SECOND.values() if _EPOCH_S[0] < middle / n < _EPOCH_S[1]
            )
            per_second = _TICKS_PER_SECOND[self.unit]
            per_second = next(epochs, 1) if self.unit == "s" else per_second
        whole, part = np.divmod(np.where(np.isfinite(ticks), ticks, 0), per_second)
        seconds[known] = np.where(
            np.isfinite(ticks), (whole - self.origin_s) + part / per_second, np.nan
        )
        return seconds
