"""CIR tables: one capture a row, with its magnitudes in the columns CIR0, CIR1, ..."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uwbkit.io.captures import STEPS_PER_TAP, Captures
from uwbkit.io.cells import refuse
from uwbkit.io.tables import Header, name_key, read_header, read_table

MAX_VALUES = 250_000_000  # 2 GB of magnitudes: about 245,000 captures of 1,016 taps
_WHOLE_CIR_TAPS, _LONGEST_CIR_TAPS = 992, 1016  # the accumulator at 16 and at 64 MHz
_EDGE_TAPS, _EDGE_SHARE = 8, 0.2  # a mean CIR reaches this share of its peak soon after it begins
_SLIDE_TAPS = 200  # a first path moves less than this between frames

_FIRST_PATH = ("FP_INDEX", "FP_IDX")
_PREAMBLE_COUNT = ("RXPACC",)
_LABEL = ("NLOS", "label")
_RANGE = ("RANGE", "Distance", "range_m", "distance_m")
_RANGE_IN_OTHER_UNITS = ("range_cm", "range_mm", "distance_cm", "distance_mm")
_GROUP = ("group",)
_IS_NLOS = {
    **dict.fromkeys(["los", "false", "no"], False),
    **dict.fromkeys(["nlos", "true", "yes"], True),
}


def read_cir_table(path: Path) -> Captures:
    """Every row that holds a usable capture. The others are counted."""
    header = read_header(path, ["CIR0", *_FIRST_PATH, *_PREAMBLE_COUNT])
    taps = _tap_columns(header)
    first_path, preamble_count = header.require(*_FIRST_PATH), header.require(*_PREAMBLE_COUNT)
    label, distance, group = header.find(*_LABEL), header.find(*_RANGE), header.find(*_GROUP)
    if not distance and (other := header.find(*_RANGE_IN_OTHER_UNITS)):
        raise ValueError(f"{path.name}: give {other!r} in metres, and name it RANGE")
    table = read_table(
        header,
        numbers=[name for name in (*taps, first_path, preamble_count, distance) if name],
        text=[name for name in (label, group) if name],
        max_rows=MAX_VALUES // len(taps),
    )
    # An empty label or group column says nothing, just as an absent one does.
    label, group = (name if name and table[name].notna().any() else None for name in (label, group))
    cir = table[taps].to_numpy()
    try:
        if (negative := np.argwhere(cir < 0)).size:
            row, tap = negative[0]
            refuse(table[taps[tap]], table.index[row], "is negative: give linear magnitudes")
        captures = Captures(
            cir=cir,
            first_path_tap=_first_path_tap(table[first_path].to_numpy(), cir),
            preamble_count=table[preamble_count].to_numpy(),
            range_m=table[distance].to_numpy() if distance else None,
        )
        whole = captures.usable() & table[[n for n in (label, group) if n]].notna().all(axis=1)
        return replace(
            captures if whole.all() else captures[whole.to_numpy()],
            is_nlos=_is_nlos(table.loc[whole, label]) if label else None,
            group=table.loc[whole, group].to_numpy(dtype=object) if group else None,
            n_skipped=int((~whole).sum()),
        )
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _tap_columns(header: Header) -> list[str]:
    """The CIR columns in the order of their numbers, which must run from 0 without a gap."""
    numbered = sorted(
        (int(match[1]), column)
        for column in header.columns
        if (match := re.fullmatch(r"cir(\d+)", name_key(column)))
    )
    for expected, (number, column) in enumerate(numbered):
        if number < expected:
            raise ValueError(f"{header.path.name} has two columns named {column!r}: keep one")
        if number > expected:
            raise ValueError(f"{header.path.name} has {column!r} but no column 'CIR{expected}'")
    return [column for _, column in numbered] or [header.require("CIR0")]


def _first_path_tap(index: np.ndarray, cir: np.ndarray) -> np.ndarray:
    """The index in taps. One that points beyond the CIR must count in 64ths of a tap."""
    n_taps = cir.shape[1]
    given = index[index > 0]  # a failed reception leaves 0
    typical = np.quantile(given, 0.5, method="lower") if given.size else 0
    # An index into the whole accumulator, beside a CIR cut from it, could pass for 64ths.
    if typical >= n_taps * STEPS_PER_TAP or (
        n_taps <= typical < _LONGEST_CIR_TAPS
        and not _signal_begins_at(int(typical // STEPS_PER_TAP), cir)
    ):
        raise ValueError(
            f"the first-path index, about {typical:g}, does not fit a CIR of {n_taps} taps: "
            "count it from the column CIR0"
        )
    steps_per_tap = STEPS_PER_TAP if typical >= n_taps else 1
    if n_taps < _WHOLE_CIR_TAPS:
        return index / steps_per_tap
    # Joined files may have both units. An index that fits neither is a failed reception's.
    tap = np.where(index < n_taps, index, index / STEPS_PER_TAP)
    in_usual_unit = tap == index / steps_per_tap
    in_usual_place = np.abs(tap - typical / steps_per_tap) < _SLIDE_TAPS
    return np.where((index > 0) & (in_usual_unit | in_usual_place), tap, np.nan)


def _signal_begins_at(tap: int, cir: np.ndarray) -> bool:
    profile = np.nan_to_num(cir).mean(axis=0)
    before, edge = profile[: max(0, tap - 2)], profile[tap : tap + _EDGE_TAPS].max()
    return bool(edge > max(_EDGE_SHARE * profile.max(), 2 * before.mean() if before.size else 0))


def _is_nlos(labels: pd.Series) -> np.ndarray:
    words = labels.astype(str).str.casefold()
    numbers = pd.to_numeric(words.str.replace(",", "."), errors="coerce")
    meaning = words.map(_IS_NLOS).where(numbers.isna(), numbers.map({0: False, 1: True}))
    if meaning.isna().any():
        refuse(labels, meaning.isna().idxmax(), "is not a label: write 0 or LOS, and 1 or NLOS")
    return meaning.to_numpy(dtype=bool)
