"""CIR tables: one capture a row, with its magnitudes in CIR0, CIR1, ... or listed in one cell."""

import re
import statistics
from dataclasses import replace

import numpy as np
import pandas as pd

from uwbkit.io.cells import refuse
from uwbkit.io.link_columns import GROUP, LABEL, TRUE_RANGE, read_link_rows
from uwbkit.io.schema import RANGE, Columns
from uwbkit.io.tables import Header, name_key, refuse_long_file
from uwbkit.recordings import STEPS_PER_TAP, Captures

MAX_VALUES = 250_000_000  # 2 GB of magnitudes: about 245,000 captures of 1,016 taps
_WHOLE_CIR_TAPS, _LONGEST_CIR_TAPS = 992, 1016  # the accumulator at 16 and at 64 MHz
_CHIP_FIRST_PATH_TAPS = (700, 790)  # where the chip usually puts the first path in its accumulator
_EDGE_TAPS, _EDGE_SHARE = 8, 0.2  # a mean CIR reaches this share of its peak soon after it begins
_EARLIEST_PEAK_TAPS = -2  # from the first path: no echo comes before it
_FLAT_TAPS, _FLAT_PEAK = 128, 2.3  # in this many taps, even noise peaks higher over its median
_MAX_SIGNED_16_BIT = 2**15 * 2**0.5
_ROWS_INSPECTED = 200
_SLIDE_TAPS = 200  # a first path moves less than this between frames

CIR_COLUMNS = ("CIR0", "CIR", "FP_INDEX", "FP_IDX", "RXPACC")


def has_cirs(header: Header, columns: Columns) -> bool:
    """Whether a table holds CIRs."""
    return bool(header.find("CIR0", "CIR1", *_names(columns, "CIR")))


def captures_of(header: Header, columns: Columns, lead_taps: int | None) -> Captures:
    """Every row that holds a usable capture. The others are counted."""
    path, count_names = header.path, _names(columns, "RXPACC")
    listed = None if header.find("CIR0") else header.find(*_names(columns, "CIR"))
    taps = [] if listed else _tap_columns(header)
    first_path = header.require(*_names(columns, "FP_INDEX", "FP_IDX"), *["idx"] * bool(listed))
    preamble_count = header.find(*count_names) if listed else header.require(*count_names)
    if header.body is None:
        refuse_long_file(path, MAX_VALUES // (len(taps) or _LONGEST_CIR_TAPS), header.line)
    numbers = [name for name in (*taps, first_path, preamble_count) if name]
    table = read_link_rows(header, columns, numbers, [listed] if listed else [])
    try:
        cir = _from_lists(table[listed]) if listed else table[taps].to_numpy()
        index = table[first_path].to_numpy()
        if (negative := np.argwhere(cir < 0)).size:
            row, tap = negative[0]
            problem = "has a negative value" if listed else "is negative"
            refuse(
                table[listed or taps[tap]], table.index[row], f"{problem}: give linear magnitudes"
            )
        _refuse_flat(cir)
        captures = Captures(
            cir=cir,
            first_path_tap=_first_path_tap(index, cir)
            if lead_taps is None
            else _tap_in_window(index, cir, lead_taps),
            preamble_count=table[preamble_count].to_numpy()
            if preamble_count
            else np.ones(len(cir)),
            range_m=table[RANGE].to_numpy() if RANGE in table else None,
            true_range_m=table[TRUE_RANGE].to_numpy() if TRUE_RANGE in table else None,
        )
        whole = captures.usable() & table.filter([LABEL, GROUP]).notna().all(axis=1)
        return replace(
            captures if whole.all() else captures[whole.to_numpy()],
            is_nlos=table.loc[whole, LABEL].to_numpy() if LABEL in table else None,
            group=table.loc[whole, GROUP].to_numpy(dtype=object) if GROUP in table else None,
            n_skipped=int((~whole).sum()),
        )
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _names(columns: Columns, *ours: str) -> list[str]:
    """The names to look for: the user's, and then ours."""
    return [*(theirs for name, theirs in (columns or {}).items() if name in ours), *ours]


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


def _from_lists(column: pd.Series) -> np.ndarray:
    """Cells such as ``[48, 28, 89]`` as rows. One that is cut short is all NaN."""
    lists = {}
    for row, (line, cell) in enumerate(column.items()):
        if isinstance(cell, str) and (cell[0] in "[(") == (cell[-1] in "])"):
            try:
                lists[row] = np.array(cell.strip("[()]").replace(",", " ").split(), dtype=float)
            except ValueError:
                refuse(column, line, "is not a list of numbers: give every tap's magnitude")
    n_taps = max(statistics.multimode(map(len, lists.values())), default=0)
    if not 0 < n_taps * len(column) <= MAX_VALUES:
        raise ValueError(f"column {column.name!r} must list from 1 to {MAX_VALUES:,} magnitudes")
    cir = np.full((len(column), n_taps), np.nan)
    for row, values in lists.items():
        if len(values) == n_taps:
            cir[row] = values
    return cir


def _some(cir: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """An even sample of the eligible rows, with 0 for a missing value."""
    rows = np.flatnonzero(eligible)
    return np.nan_to_num(cir[rows[:: max(1, rows.size // _ROWS_INSPECTED)]], posinf=0)


def _refuse_flat(cir: np.ndarray) -> None:
    """Refuse values in which no path stands out, as one does in any linear magnitudes."""
    some = _some(cir, np.count_nonzero(cir, axis=1) > 0)
    is_flat = some.max(axis=1) < _FLAT_PEAK * np.median(some, axis=1)
    if 2 * is_flat.sum() <= len(some):
        return
    if some.max() > _MAX_SIGNED_16_BIT:
        raise ValueError(
            f"most taps are about {np.median(some):,.0f}, as when I and Q are read as unsigned "
            "numbers: read them as signed, then take the magnitudes"
        )
    if cir.shape[1] >= _FLAT_TAPS:
        raise ValueError("no path stands out of the CIRs: give linear magnitudes, not decibels")


def _first_path_tap(index: np.ndarray, cir: np.ndarray) -> np.ndarray:
    """The index in taps. One that points beyond the CIR must count in 64ths of a tap."""
    n_taps = cir.shape[1]
    given = index > 0  # a failed reception leaves 0
    typical = np.quantile(index[given], 0.5, method="lower") if given.any() else 0
    steps_per_tap = STEPS_PER_TAP if typical >= n_taps else 1
    if given.any() and not _fits(typical, steps_per_tap, _some(cir, given)):
        raise ValueError(
            f"the first-path index, about {typical:g}, does not fit a CIR of {n_taps} taps, or may "
            "be the chip's own beside a window cut from its CIR: count it from the column CIR0, "
            "in taps, or give the window's `lead_taps`"
        )
    if n_taps < _WHOLE_CIR_TAPS:
        return index / steps_per_tap
    # Joined files may have both units. An index that fits neither is a failed reception's.
    tap = np.where(index < n_taps, index, index / STEPS_PER_TAP)
    in_usual_unit = tap == index / steps_per_tap
    in_usual_place = np.abs(tap - typical / steps_per_tap) < _SLIDE_TAPS
    return np.where((index > 0) & (in_usual_unit | in_usual_place), tap, np.nan)


def _tap_in_window(index: np.ndarray, cir: np.ndarray, lead_taps: int) -> np.ndarray:
    """The lead, plus the fraction of a tap that the chip's own index gives."""
    if lead_taps not in range(cir.shape[1]):
        raise ValueError(f"`lead_taps` must be a whole number below the {cir.shape[1]} taps")
    if (index > 0).any() and not _begins_at(int(lead_taps), _some(cir, index > 0)):
        raise ValueError(f"the signal does not begin near tap {lead_taps}: check `lead_taps`")
    tap = np.where(index < _LONGEST_CIR_TAPS, index, index / STEPS_PER_TAP)
    return np.where(index > 0, lead_taps + tap % 1, np.nan)


def _begins_at(tap: int, cir: np.ndarray) -> bool:
    profile = cir.mean(axis=0)
    profile -= profile[: max(1, tap // 2)].min()
    return bool(tap - 1 <= np.argmax(profile > _EDGE_SHARE * profile.max()) < tap + _EDGE_TAPS)


def _fits(index: float, steps_per_tap: int, cir: np.ndarray) -> bool:
    """Whether the signal bears out this reading of the typical index, and leaves no other."""
    tap = int(index // steps_per_tap)
    if tap >= cir.shape[1] or np.median(cir.argmax(axis=1)) - tap < _EARLIEST_PEAK_TAPS:
        return False
    if steps_per_tap == 1 or index >= _LONGEST_CIR_TAPS:
        return True
    # So small a count of 64ths could also be taps of the whole accumulator. The chip's usual 745
    # is tap 11.6, which no signal can tell from a window that starts 10 or 12 taps early.
    lowest, highest = _CHIP_FIRST_PATH_TAPS
    return _begins_at(tap, cir) and not lowest <= index <= highest
