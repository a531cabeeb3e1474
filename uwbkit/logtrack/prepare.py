"""From a log as a table to sorted, usable ranges, with a count of all that was left out."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from uwbkit.io.logs import MAX_RANGES, TAG_COLUMNS
from uwbkit.io.tables import name_key
from uwbkit.logtrack.fixes import windows
from uwbkit.logtrack.frames import Clock, TimeUnit, anchor_indices, as_stamps, columns_of, numbers
from uwbkit.logtrack.geometry import Side, check_layout
from uwbkit.logtrack.ranges import LONGEST_RANGE_M, Ranges, Site

Unit = Literal["m", "cm", "mm"]
UNITS_PER_METRE = {"m": 1, "cm": 100, "mm": 1000}
_SELDOM = 0.01  # an anchor with less than this share of the usual count cannot settle a mirror
_ISOLATED_ROUNDS = 100  # a range this long from any fix has a wild time stamp, or is of no use
_LONGEST_SPAN_S = 1e15


@dataclass(frozen=True)
class PreparedLog:
    """`ranges` has only the anchors that were heard, and `idle_s` the times with no usable range.

    `stamps` holds the log's own time stamp for each distinct time, indexed by seconds on `clock`.
    """

    ranges: Ranges
    idle_s: np.ndarray
    stamps: pd.Series
    clock: Clock
    n_ranges: int
    dropped: dict[str, int]


def prepare_log(
    log: pd.DataFrame, site: Site, side: Side | None, unit: Unit, time_unit: TimeUnit
) -> PreparedLog:
    """Check a long or wide log. The order of its rows makes no difference."""
    if unit not in UNITS_PER_METRE:
        raise ValueError(f"the unit must be m, cm or mm, not {unit!r}")
    stamps, row, anchor, range_m = _long_form(log, site)
    clock = Clock.of(stamps, time_unit)
    row_s = clock.seconds(stamps)
    time_s, range_m = row_s[row], range_m / UNITS_PER_METRE[unit]
    order = np.lexsort((range_m, anchor, time_s))
    time_s, anchor, range_m = time_s[order], anchor[order], range_m[order]

    keep, dropped = np.ones(len(order), bool), {}
    same = [values[1:] == values[:-1] for values in (time_s, anchor, range_m)]
    for reason, is_bad in (
        ("without a time or an anchor", ~(np.abs(time_s) < _LONGEST_SPAN_S) | (anchor < 0)),
        ("empty", np.isnan(range_m)),
        ("zero or negative", range_m <= 0),
        ("impossibly long", range_m > LONGEST_RANGE_M),
        ("repeated", np.r_[False, np.logical_and.reduce(same)][: len(order)]),
    ):
        dropped[reason] = int((keep & is_bad).sum())
        keep &= ~is_bad
    if not keep.any():
        causes = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise ValueError(f"the log has no usable range ({causes or 'it is empty'}): check the file")

    ranges = _on_heard_anchors(Ranges(time_s[keep], anchor[keep], range_m[keep], site), side)
    near_a_fix = _near_a_fix(ranges)
    dropped["isolated in time"] = int((~near_a_fix).sum())
    if not near_a_fix.all():
        ranges = _on_heard_anchors(ranges.select(near_a_fix), side)

    distinct_s, first_row = np.unique(row_s, return_index=True)
    inside = (distinct_s >= ranges.time_s[0]) & (distinct_s <= ranges.time_s[-1])
    return PreparedLog(
        ranges=ranges,
        idle_s=np.setdiff1d(distinct_s[inside], ranges.time_s),
        stamps=stamps.iloc[first_row[inside]].set_axis(distinct_s[inside]),
        clock=clock,
        n_ranges=len(order),
        dropped={reason: count for reason, count in dropped.items() if count},
    )


def _long_form(
    log: pd.DataFrame, site: Site
) -> tuple[pd.Series, np.ndarray, np.ndarray, np.ndarray]:
    """The rows' time stamps, and each range's row, anchor and length."""
    keys = [name_key(str(column)) for column in log]
    is_tag = [key in map(name_key, TAG_COLUMNS) for key in keys]
    if any(log.iloc[:, k].nunique() > 1 for k in np.flatnonzero(is_tag)):
        raise ValueError("the log holds several tags: split it, and track one tag at a time")
    too_long = ValueError(f"the log has over {MAX_RANGES:,} ranges: split it")
    if len(log) > MAX_RANGES:
        raise too_long
    if name_key("anchor") in keys or name_key("range_m") in keys:
        table = columns_of(log, "log", ["time_s", "anchor", "range_m"])
        anchor = anchor_indices(table["anchor"], site.names, "log")
        stamps = as_stamps(table["time_s"], "log")
        return stamps, np.arange(len(table)), anchor, numbers(table["range_m"], "log")

    log = log.reset_index(drop=True)
    stamps = as_stamps(columns_of(log, "log", ["time_s"])["time_s"].reindex(log.index), "log")
    wide = log.iloc[:, [k for k, key in enumerate(keys) if key != "times" and not is_tag[k]]]
    wide = wide.dropna(axis="columns", how="all")
    if wide.count().sum() > MAX_RANGES:
        raise too_long
    of_column = anchor_indices(pd.Series(wide.columns), site.names, "log")
    table_m = np.empty(wide.shape)
    for k in range(wide.shape[1]):
        table_m[:, k] = numbers(wide.iloc[:, k], "log")
    row, column = np.nonzero(~np.isnan(table_m))  # here an empty cell is just an anchor not asked
    return stamps, row, of_column[column], table_m[row, column]


def _on_heard_anchors(ranges: Ranges, side: Side | None) -> Ranges:
    site = ranges.site
    count = np.bincount(ranges.anchor, minlength=len(site.names))
    heard = sorted(np.flatnonzero(count), key=site.names.__getitem__)
    index = np.zeros(len(count), np.intp)
    index[heard] = np.arange(len(heard))
    site = Site(tuple(site.names[k] for k in heard), site.position_m[heard], site.rise_m[heard])
    site = check_layout(site, side, count[heard] >= _SELDOM * np.median(count[heard]))
    anchor = index[ranges.anchor]
    order = np.lexsort((anchor, ranges.time_s))
    return replace(ranges, anchor=anchor, site=site).select(order)


def _near_a_fix(ranges: Ranges) -> np.ndarray:
    """Whether each range lies in, or soon before or after, a stretch that has a fix."""
    bounds = windows(ranges)
    if not len(bounds):
        raise ValueError(
            "the log never hears enough anchors at about the same time for a fix: check that "
            "all anchors share one clock"
        )
    silence_s = np.diff(ranges.time_s, prepend=ranges.time_s[0])
    stretch = np.cumsum(silence_s > _ISOLATED_ROUNDS * ranges.round_s)
    return np.isin(stretch, stretch[bounds[:, 0]])
