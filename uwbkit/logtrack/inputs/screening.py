"""From a log as a table to what the estimators take: tags, clocks, and repeated or stale ranges.

The result is a list of pieces, and a count of all that was left out. A piece holds one tag's usable
ranges, on a clock that only runs forwards.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy import ndimage

from uwbkit.io.schema import EPOCH_S, TIME, as_written
from uwbkit.io.tables import name_key
from uwbkit.logtrack.inputs.clock import Clock, TimeUnit, follow_clock
from uwbkit.logtrack.inputs.odometry import Odometry
from uwbkit.logtrack.inputs.ranges import LONGEST_RANGE_M, Ranges, probabilities
from uwbkit.logtrack.inputs.site import Hint, Site, check_layout
from uwbkit.logtrack.inputs.tables import LongForm, anchor_id, long_form, quoted
from uwbkit.logtrack.solve.fixes import windows

Unit = Literal["m", "cm", "mm"]
UNITS_PER_METRE = {"m": 1, "cm": 100, "mm": 1000}
INCOMPLETE = "without a time, an anchor or a tag"
BLIND = "while too few anchors were heard"
# An anchor with less than this fraction of the median count does not count towards the geometry.
_SELDOM = 0.01
_ISOLATED_ROUNDS = 100  # a range this long from any fix has a wild time stamp, or is of no use
_MOVED_M = 0.3
_LONGEST_SPAN_S = 1e15

# A run of repeats that is less likely than this by chance is stale.
_STALE_P_VALUE = 1e-5
# A change between successive ranges that is too large for noise.
_LEAP_M = 0.3
# The ranges over which such changes are counted, in the test for a hidden second tag.
_LEAPS_JUDGED = 200


class NotRangesError(ValueError):
    """The values are not one tag's ranges in the stated units, so any track would be wrong."""


@dataclass(frozen=True)
class Piece:
    """One tag's ranges between two restarts of its clock.

    `stamps` holds the log's own stamp for each distinct time, with or without a usable range, and
    is indexed by that time on the ranges' clock. The times of the `odometry` are among them.
    """

    ranges: Ranges
    stamps: pd.Series
    odometry: Odometry | None = None

    @cached_property
    def idle_s(self) -> np.ndarray:
        """The times that have no usable range, but get a row of the track."""
        return np.setdiff1d(self.stamps.index, self.ranges.time_s)

    def with_odometry(self, odometry: Odometry, stamps: pd.Series) -> "Piece":
        """The piece with odometry, and with a row for each of its `stamps`, in the log's form."""
        own, start_s = self.stamps, self.stamps.index[0]
        first, is_date = own.iloc[0], own.dtype.kind == "M"
        # Dates and counts since 1970, in any unit, can stand for the same times.
        if is_date or stamps.dtype.kind == "M":
            is_alike = own.dtype == stamps.dtype
        else:
            is_alike = first < EPOCH_S[0] or 0.5 < stamps.iloc[0] / first < 2
        if not is_alike:
            per_s = (own.iloc[-1] - first) / max(own.index[-1] - start_s, 1e-9)
            lapse = pd.Series(stamps.index - start_s, stamps.index) * per_s
            stamps = first + (lapse if is_date else lapse.astype(own.dtype))
        stamps = pd.concat([own, stamps])
        return Piece(self.ranges, stamps[~stamps.index.duplicated()].sort_index(), odometry)

    def padded(self, values: np.ndarray, idle: np.ndarray | float) -> np.ndarray:
        """One value for each range, with `idle` put in at the idle times."""
        return np.insert(values, np.searchsorted(self.ranges.time_s, self.idle_s), idle, axis=0)


@dataclass(frozen=True)
class ScreenedLog:
    """The pieces, by tag and then by time, on the anchors that were heard.

    `tags` is empty for a log of one tag. `stale` counts each anchor's stale ranges. `restarts_s`
    holds the times at which a clock went back, and `shift_s` what the first tag's stamps lack of
    the ranges' clock, before the first restart and after each. `source` says how the log was read,
    and `left_out` names the columns, or stray ids, that are not anchors.
    """

    pieces: list[Piece]
    tags: list[str]
    clock: Clock
    n_ranges: int
    dropped: dict[str, int]
    stale: dict[str, int]
    restarts_s: list[float]
    shift_s: np.ndarray
    is_spread: bool
    source: str
    left_out: list[str]

    @property
    def start_s(self) -> float:
        """The time of the first usable range."""
        return min(float(piece.ranges.time_s[0]) for piece in self.pieces)

    @property
    def longest(self) -> int:
        """Which piece has most ranges."""
        return int(np.argmax([len(piece.ranges) for piece in self.pieces]))


def units_per_metre(unit: Unit) -> int:
    """The size of a checked unit of range."""
    if unit not in UNITS_PER_METRE:
        raise ValueError(f"the unit must be m, cm or mm, not {unit!r}")
    return UNITS_PER_METRE[unit]


def tick_unit(log: pd.DataFrame, clock: Clock) -> TimeUnit:
    """The unit in which the log's clock counted, even if the reader has converted it."""
    return log.attrs.get("units", {}).get(TIME, clock.unit)


def screen_log(
    log: pd.DataFrame,
    site: Site,
    side: Hint = None,
    unit: Unit = "m",
    time_unit: TimeUnit | None = None,
    only_tag: object = None,
) -> ScreenedLog:
    """Check a long or wide log, and cut it into pieces."""
    log = as_written(log, unit, time_unit)
    per_metre, table = units_per_metre(unit), long_form(log, site.names)
    clock = Clock.of(table.stamps, time_unit or "s")
    (tags, tag), nlos = _tags(table, only_tag), probabilities(table.nlos)
    rows = pd.DataFrame(
        {
            "tag": tag,
            "stamp_s": clock.seconds(table.stamps)[table.row],
            "anchor": table.anchor,
            "range_m": table.range_m / per_metre,
            "row": table.row,
        }
    )[tag > -2]
    n_ranges, dropped = len(rows), Counter[str]()
    whole = (rows.stamp_s.abs() < _LONGEST_SPAN_S) & (rows.anchor >= 0) & (rows.tag >= 0)
    dropped[INCOMPLETE] = int((~whole).sum())
    rows = _without_copies(rows[whole], dropped)
    if not site.is_tdoa:
        refuse_differences(rows.range_m.to_numpy())
    rows["range_m"] = usable_m(rows.range_m.to_numpy(), dropped, site.is_tdoa)
    if rows.range_m.isna().all():
        causes = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise ValueError(f"the log has no usable range ({causes or 'it is empty'}): check the file")
    site, place = _heard(site, side, rows.anchor[rows.range_m.notna()].to_numpy())

    is_absolute = clock.is_absolute(table.stamps)
    pieces, restarts_s, shifts_s, is_spread = [], [], [], False
    stale = np.zeros(len(site.ends), int)
    for _, own in rows.groupby("tag"):
        stamp_s, anchor, range_m, row = (own[name].to_numpy() for name in own.columns[1:])
        line = follow_clock(stamp_s, anchor, tick_unit(log, clock), is_absolute)
        time_s, anchor = line.time_s, place[anchor]
        if len(table.stamps) < len(table.row):  # the ranges of a wide row share its time
            time_s = pd.Series(time_s).groupby(row).transform("min").to_numpy()
        is_spread |= not np.array_equal(time_s, stamp_s + line.shift_s[line.stretch])
        restarts_s += pd.Series(time_s).groupby(line.stretch).min().tolist()[1:]
        shifts_s.append(line.shift_s)
        for places in own.groupby(np.cumsum(line.is_cut)[line.stretch]).indices.values():
            part = np.asarray(places)
            part = part[np.lexsort((range_m[part], anchor[part], time_s[part]))]
            usable = part[~np.isnan(range_m[part])]
            ranges = Ranges(time_s[usable], anchor[usable], range_m[usable], site)
            ranges = replace(ranges, tag=int(own.tag.iloc[0]), nlos=nlos[row[usable]])
            is_stale = find_stale(ranges)
            stale += np.bincount(ranges.anchor[is_stale], minlength=len(stale))
            ranges = ranges.select(~is_stale)
            stamps = table.stamps.iloc[row[part]].set_axis(time_s[part])
            pieces += _trackable(ranges, stamps, bool(is_stale.any()), dropped)
    _check_pieces(pieces)
    if not is_absolute:
        _check_pace(max((piece.ranges for piece in pieces), key=len), time_unit)
    dropped["stale"] = int(stale.sum())
    return ScreenedLog(
        pieces=pieces,
        tags=tags if len(tags) > 1 else [],
        clock=clock,
        n_ranges=n_ranges,
        dropped=dict(+dropped),
        stale={str(link): int(n) for link, n in zip(site.links, stale, strict=True) if n},
        restarts_s=sorted(restarts_s),
        shift_s=shifts_s[0],
        is_spread=is_spread,
        source=str(log.attrs.get("source", "")),
        left_out=table.left_out,
    )


def usable_m(range_m: np.ndarray, dropped: Counter[str], is_tdoa: bool) -> np.ndarray:
    """The ranges, with NaN for those that cannot be. They are counted as `dropped`."""
    faults = {
        "empty": np.isnan(range_m),
        "zero or negative": (range_m <= 0) & (not is_tdoa),
        "impossibly long": (np.abs(range_m) if is_tdoa else range_m) > LONGEST_RANGE_M,
    }
    dropped.update({reason: int(is_bad.sum()) for reason, is_bad in faults.items()})
    return np.where(np.any([*faults.values()], axis=0), np.nan, range_m)


def _trackable(
    ranges: Ranges, stamps: pd.Series, had_stale: bool, dropped: Counter[str]
) -> list[Piece]:
    """The one piece that can be tracked, or none. The other ranges are counted as `dropped`."""
    if len(ranges) and not _can_fix(ranges):
        dropped[BLIND] += len(ranges)
        return []
    near_a_fix = _near_a_fix(ranges)
    dropped["isolated in time"] += int((~near_a_fix).sum())
    if not near_a_fix.any():
        return []
    ranges = ranges if near_a_fix.all() else ranges.select(near_a_fix)
    # A log that ends on stale ranges still gets its last rows, unless they are many.
    first_s, last_s = ranges.time_s[[0, -1]]
    last_s += had_stale * _ISOLATED_ROUNDS * ranges.round_s
    is_new = np.diff(stamps.index, prepend=-np.inf) > 0
    return [Piece(ranges, stamps[is_new & (stamps.index >= first_s) & (stamps.index <= last_s)])]


def _check_pieces(pieces: list[Piece]) -> None:
    """Refuse a log with no trackable piece, with no usable clock, or with a hidden second tag."""
    if not pieces:
        raise ValueError(
            "the log never hears enough anchors at about the same time for a fix: check that "
            "all anchors share one clock"
        )
    for piece in pieces:
        if len(piece.stamps) == 1 and _spread_m(piece.ranges) > _MOVED_M:
            raise ValueError(
                "the tag moves, but all its ranges have one time stamp: give finer ones"
            )
        if is_interleaved(piece.ranges):
            raise NotRangesError(
                "the ranges leap to and fro between two places, as when a log holds several tags: "
                "add a column 'tag' that tells them apart, or name it in `columns` as tag=NAME"
            )


def _tags(table: LongForm, only_tag: object) -> tuple[list[str], np.ndarray]:
    """The tags' ids, and each range's number among them: -1 if it has none, -2 if unwanted."""
    ids: list[str] = []
    tag = np.zeros(len(table.row), np.intp)
    for _, column in table.tags.items():
        codes, found = pd.factorize(column)
        # A column such as 'device' may name the anchor's end of the link instead.
        heard = pd.Series(table.anchor).groupby(codes[table.row]).nunique()
        if len(found) > len(ids) and (heard.max() >= 3 or name_key(str(column.name))[:3] == "tag"):
            renumber, named = pd.factorize(pd.Series([*map(anchor_id, found)]), sort=True)
            ids = list(named)
            tag = np.append(renumber, -1 if len(named) > 1 else 0)[codes[table.row]]
    if only_tag is None:
        return ids, tag
    if anchor_id(only_tag) not in ids:
        raise ValueError(f"the log has no `tag` {quoted([only_tag])}: its tags are {quoted(ids)}")
    return [], np.where(tag == ids.index(anchor_id(only_tag)), 0, -2)


def _without_copies(rows: pd.DataFrame, dropped: Counter[str]) -> pd.DataFrame:
    """Drop lines that were logged twice, unless a coarse or restarted clock can explain them."""
    slot = rows.groupby(["tag", "stamp_s", "anchor"], sort=False).ngroup()
    if slot.is_unique:
        return rows.copy()
    is_copy = pd.DataFrame({"slot": slot, "range_m": rows.range_m}).duplicated()
    if slot[~is_copy].duplicated().mean() > 0.05:
        is_copy &= is_copy.mean() >= 0.5
    dropped["repeated"] = int(is_copy.sum())
    return rows[~is_copy].copy()


def refuse_differences(range_m: np.ndarray) -> None:
    """Refuse TDOA logs, which hold many distinct negative values. An error code is only one."""
    negative_m = range_m[range_m < -0.5]
    if len(negative_m) > len(range_m) / 8 and len(np.unique(negative_m)) > 5:
        raise tdoa_error(f"{len(negative_m) / len(range_m):.0%} of the values are negative")


def tdoa_error(sign: str) -> NotRangesError:
    """The refusal of a log that shows this `sign` of holding differences, and not ranges."""
    return NotRangesError(
        f"{sign}, so they seem to be differences of arrival time (TDOA): name the columns "
        "anchor, other_anchor and difference_m, or use `columns`"
    )


def _heard(site: Site, side: Hint, anchor: np.ndarray) -> tuple[Site, np.ndarray]:
    """The anchors that were heard, by name, and each listed link's place among those heard."""
    count = np.bincount(site.ends[anchor].ravel(), minlength=len(site.names))
    heard = np.array(sorted(np.flatnonzero(count), key=site.names.__getitem__))
    place = np.zeros(len(count), np.intp)
    place[heard] = np.arange(len(heard))
    kept = check_layout(site.only(heard), side, _in_use(count[heard]))
    if site.is_tdoa:
        links = np.unique(anchor)
        links = links[np.lexsort(place[site.ends[links]].T[::-1])]
        kept = replace(kept, pairs=place[site.ends[links]])
        place = np.zeros(len(site.ends), np.intp)
        place[links] = np.arange(len(links))
    return kept, place


def _in_use(count: np.ndarray) -> np.ndarray:
    """Which anchors, by their counts of ranges, are heard often enough to help a fix."""
    return count >= _SELDOM * np.median(count[count > 0])


def _spread_m(ranges: Ranges) -> float:
    """The median over the anchors of the interquartile range of their ranges."""
    quartiles_m = pd.Series(ranges.range_m).groupby(ranges.anchor).quantile(np.array([0.25, 0.75]))
    return float(np.median(np.diff(quartiles_m)[::2]))


def _can_fix(ranges: Ranges) -> bool:
    """Whether this piece's own anchors allow a fix. It may hear fewer than the whole log does."""
    return ranges.site.can_fix(np.flatnonzero(_in_use(np.bincount(ranges.anchor))))


def _near_a_fix(ranges: Ranges) -> np.ndarray:
    """Whether each range lies in, or soon before or after, a stretch that has a fix."""
    if len(ranges) < ranges.site.n_needed:
        return np.zeros(len(ranges), bool)
    silence_s = np.diff(ranges.time_s, prepend=ranges.time_s[0])
    stretch = np.cumsum(silence_s > _ISOLATED_ROUNDS * ranges.round_s)
    return np.isin(stretch, stretch[windows(ranges)[:, 0]])


def _check_pace(ranges: Ranges, time_unit: TimeUnit | None) -> None:
    """Refuse times that make the tag creep for hours, or outrun an aeroplane."""
    speed_m_s = ranges.change_m / ranges.round_s
    if (time_unit is None and ranges.round_s >= 5 and speed_m_s < 0.02) or (
        ranges.round_s < 0.01 and (speed_m_s > 200 or ranges.round_s < 2e-4)
    ):
        raise NotRangesError(
            f"read as {time_unit or 'seconds'}, the times put {ranges.round_s:.3g} s between "
            "rounds of the anchors: give their real unit as `time_unit` (s, ms, us or ns)"
        )


def find_stale(ranges: Ranges) -> np.ndarray:
    """Whether each range (n,) only repeats its anchor's last, because no new one had come.

    A fresh range repeats with a chance of about the log's resolution over the usual change. So
    the repeats of a still tag, logged coarsely, are honest, and are kept.
    """
    stale = np.zeros(len(ranges), bool)
    changes_m = [np.abs(np.diff(ranges.range_m[rows])) for rows in ranges.by_anchor]
    change_m = np.concatenate(changes_m)
    if change_m.all() or not change_m.any():
        return stale
    tick_m, usual_m = np.quantile(change_m[change_m > 0], [0.02, 0.5], method="lower")
    for rows, change_m in zip(ranges.by_anchor, changes_m, strict=True):
        if change_m.all():
            continue
        is_new = np.r_[True, change_m > 0]
        run, value_m = np.cumsum(is_new) - 1, ranges.range_m[rows[is_new]]
        # The change that ends each run of repeats. It is the smaller of the changes to the next two
        # values, so that one wild range cannot pass for it.
        later_m = np.r_[value_m, value_m[-1] + usual_m, value_m[-1] + usual_m]
        leap_m = np.minimum(np.abs(later_m[1:-1] - value_m), np.abs(later_m[2:] - value_m))
        n_repeats = np.bincount(run) - 1
        chance = np.minimum(tick_m / np.maximum(leap_m, tick_m), 1).round(9)
        # A logger that polls faster than the radio measures repeats most values.
        is_polled = (n_repeats > 0).mean() > 0.2 + 2 * tick_m / usual_m and len(value_m) > 10
        stale[rows] = ~is_new & (is_polled | (chance**n_repeats < _STALE_P_VALUE))[run]
    return stale


def is_interleaved(ranges: Ranges) -> bool:
    """Whether the ranges alternate between two tracks for a while, as those of two tags would.

    Then nearly every large change returns to a value of a few ranges before. Of the large changes
    that outliers cause, only half do.
    """
    leaps, returns = np.zeros((2, len(ranges)))
    for rows in ranges.by_anchor:
        range_m = ranges.range_m[rows]
        if len(rows) > 8:
            apart_m = [np.abs(range_m[5:] - range_m[5 - lag : -lag]) for lag in range(1, 6)]
            leap = (apart_m[0] > _LEAP_M) & (apart_m[0] < 2 * ranges.site.span_m)
            back_m = np.min(apart_m[1:], axis=0)
            leaps[rows[5:]] = leap
            returns[rows[5:]] = leap & (back_m > 0) & (5 * back_m < apart_m[0])
    # Near the ground, one tag's differences can alternate between two paths for seconds.
    n_judged = max(len(ranges) // 2 * ranges.site.is_tdoa, _LEAPS_JUDGED)
    leaps, returns = ndimage.uniform_filter1d([leaps, returns], n_judged, mode="constant")
    return bool(((leaps > 0.35) & (returns > 0.75 * leaps)).any())
