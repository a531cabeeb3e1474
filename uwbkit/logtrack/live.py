"""Tracking a log as it arrives: several tags, their clocks and a report, in bounded memory.

The filter gets what `track_log` gives it for a file, in the same order, and so gives the same
track. Only the steps that must look ahead are missing.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.io.devices.places import anchors_in
from uwbkit.io.schema import LONG, TDOA, as_written, column_notes, roles_of
from uwbkit.logtrack.inputs import screening
from uwbkit.logtrack.inputs.clock import Clock, LiveClock, LiveRange, Pace, TimeUnit
from uwbkit.logtrack.inputs.screening import (
    INCOMPLETE,
    NotRangesError,
    Unit,
    tick_unit,
    units_per_metre,
)
from uwbkit.logtrack.inputs.tables import long_form, quoted
from uwbkit.logtrack.model.loss import OUTLIER_SD
from uwbkit.logtrack.online import Fix, OnlineTracker
from uwbkit.logtrack.pipeline import track_log
from uwbkit.logtrack.report import MANY_REJECTED, anchor_faults, range_lines
from uwbkit.logtrack.solve.solution import fix_columns
from uwbkit.progress import waiting

MAX_TAGS = 128  # followed at once: each takes up to 3 MB
_SILENT_S = 5.0  # a tag unheard for this long gives its place to a new one, if that is needed
_N_CHECKED = 400  # the first tag to have this many ranges gets the checks that a file gets
_N_STRAYS = 10  # unlisted ids that are named
_PATIENCE = 80  # ranges that may pass while the boards have not named a usable layout
_FASTEST_HZ = 5_000  # ranges a second that no radio reaches


@dataclass
class _Tag:
    name: str
    tracker: OnlineTracker
    clock: LiveClock
    pace: Pace
    heard_s: float = math.nan
    sample: list[LiveRange] = field(default_factory=list)


class LiveTracker:
    """An `OnlineTracker` for each tag, behind the screening that a stream allows.

    Without `anchors`, those that the log names are used. `warn` gets each warning as soon as it is
    known. `options` go to `OnlineTracker`, and the rest is as for `track_log`. Printing it gives
    the report. It `is_checked` once the first ranges have passed a file's checks.
    """

    def __init__(
        self,
        anchors: pd.DataFrame | None,
        warn: Callable[[str], None],
        *,
        unit: Unit = "m",
        time_unit: TimeUnit | None = None,
        tag: str | None = None,
        **options: Any,
    ) -> None:
        self._warn, self._options, self._only_tag, self._is_tdoa = warn, options, tag, False
        self._unit, self._time_unit, self._is_listed = unit, time_unit, anchors is not None
        self._tags: dict[str, _Tag] = {}  # the longest silent first
        self._rows: list[tuple[Any, str, Fix]] = []
        self._first_m: list[float] = []  # as written, while a tag's sample has lost the negatives
        self._places: list[str] | None = None
        self._refusal: ValueError | None = None
        self._clock: Clock | None = None
        self._dropped, self._strays, self._names = Counter[str](), list[str](), tuple[str, ...]()
        self._n_ranges = self.n_fixes = self._n_waited = 0
        self._start_s, self._end_s = math.inf, -math.inf
        self.has_heard = self.is_checked = False
        if anchors is not None:
            self._set_anchors(anchors)

    def follow(self, batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """The rows of the track that each batch of `LogReader.read_stream` brings."""
        for log in batches:
            self.has_heard, self._log = True, as_written(log, self._unit, self._time_unit)
            if self._is_listed and roles_of(log).is_tdoa != self._is_tdoa:
                self._is_tdoa = True
                self._set_anchors(self._anchors)
            if self._is_listed or self._has_layout(log):
                with self._compiling():
                    self._take(self._log)
            yield from self._new_rows()
        with self._compiling():
            for tag in sorted(self._tags.values(), key=lambda tag: -len(tag.sample)):
                self._close(tag)
        yield from self._new_rows()
        if self.n_fixes:
            return
        if self._only_tag is not None and self._names and not self._n_ranges:
            raise ValueError(f"the log has no `tag` {quoted([self._only_tag])}")
        strays = f": {quoted(self._strays)} are not among the anchors" if self._strays else ""
        raise self._refusal or ValueError(f"the log never hears enough anchors for a fix{strays}")

    def _compiling(self) -> AbstractContextManager[None]:
        """Explain a long wait. Once the first ranges are checked, nothing is left to compile."""
        return nullcontext() if self.is_checked else waiting("compiling, on a first run")

    def _set_anchors(self, anchors: pd.DataFrame) -> None:
        anchors = anchors.sort_values("anchor", key=lambda ids: ids.astype(str))  # as for a file
        site = OnlineTracker(anchors, tdoa=self._is_tdoa, **self._options).site
        for tag in self._tags.values():
            tag.clock.close()
            self._filter(tag)
        self._anchors, self._site, self._names, self._tags = anchors, site, site.names, {}

    def _has_layout(self, log: pd.DataFrame) -> bool:
        """Adopt the anchors that the boards have named so far. A poor layout may yet improve."""
        if (places := log.attrs.get("places", [])) != self._places:
            try:
                self._set_anchors(anchors_in(log))
                self._places, self._refusal, self._n_waited = places, None, 0
            except ValueError as refusal:
                self._refusal, self._n_waited = refusal, self._n_waited + len(log)
                if not places or (len(places) > 2 and self._n_waited > _PATIENCE):
                    raise
        if not self._names:
            self._n_ranges += len(log)
            self._dropped["before the anchors were known"] += len(log)
        return bool(self._names)

    def _take(self, log: pd.DataFrame) -> None:
        table, is_wide = long_form(log, self._names), not roles_of(log).is_long
        for name in table.left_out:
            if name not in self._strays and len(self._strays) < _N_STRAYS:
                self._strays.append(name)
                self._warn(f"{quoted([name])} is not among the anchors, and is left out.")
        self._clock = clock = self._clock or Clock.of(table.stamps, self._time_unit or "s")
        # A column such as 'device' may name the anchor's end of the link instead.
        column = min(table.tags, key=lambda name: str(name)[0] not in "tT", default=None)
        tags = [""] * len(log) if column is None else table.tags[column].astype(object).fillna("")
        names, stamp_s = np.asarray(tags)[table.row], clock.seconds(table.stamps)[table.row]
        wanted = np.array([self._only_tag in (None, name) for name in names], bool)
        keep = wanted & np.isfinite(stamp_s) & (table.anchor >= 0)
        self._n_ranges += int(wanted.sum())
        self._dropped[INCOMPLETE] += int((wanted & ~keep).sum())
        row, per_metre = table.row[keep], units_per_metre(self._unit)
        written_m = table.range_m[keep] / per_metre
        self._first_m += written_m[: _N_CHECKED - len(self._first_m)].tolist()
        range_m = screening.usable_m(written_m, self._dropped, self._is_tdoa)
        ends = np.diff(log.index[row], append=0).astype(bool) & log.attrs.get("is_round", is_wide)
        measured = stamp_s[keep], table.anchor[keep], range_m, table.nlos[row]
        fields = [each.tolist() for each in (*measured, table.stamps.array[row], ends)]
        for name, new in zip(names[keep], map(LiveRange, *fields), strict=True):
            tag = self._tags.pop(name) if name in self._tags else self._new_tag(name, new, is_wide)
            self._tags[name], tag.heard_s = tag, new.time_s
            new = tag.pace.timed(new) if log.attrs["is_clockless"] else new
            tag.clock.take(new, may_be_wild=not log.attrs["is_clockless"])
            self._filter(tag)
            if not self.is_checked:
                tag.sample.append(new)
                if len(tag.sample) == _N_CHECKED:
                    self._check(tag.sample)

    def _new_tag(self, name: str, first: LiveRange, is_wide: bool) -> _Tag:
        if len(self._tags) == MAX_TAGS:
            silent = self._tags.pop(next(iter(self._tags)))
            if 0 <= first.time_s - silent.heard_s < _SILENT_S:
                raise ValueError(f"the log has over {MAX_TAGS} tags at once: choose one with `tag`")
            self._close(silent)
        assert self._clock
        clock = LiveClock(len(self._names), tick_unit(self._log, self._clock), is_wide)
        tracker = OnlineTracker(self._anchors, tdoa=self._is_tdoa, **self._options)
        return _Tag(name, tracker, clock, Pace(first.time_s))

    def _close(self, tag: _Tag) -> None:
        tag.clock.close()
        self._filter(tag)
        self._dropped.update({"isolated in time": tag.clock.n_wild, "repeated": tag.clock.n_copies})
        if tag.sample and self.n_fixes and not self.is_checked:
            self._check(tag.sample)

    def _filter(self, tag: _Tag) -> None:
        """Give the filter the ranges that are due. Each time gets one row."""
        while tag.clock.due:
            if (ranges := tag.clock.due.popleft()) is None:
                tag.tracker.restart()
                continue
            usable = sorted(each for each in ranges if not math.isnan(each.range_m))
            self._start_s = min(self._start_s, ranges[0].time_s if usable else math.inf)
            for new in usable or ranges[:1]:
                fix = tag.tracker.update(new.time_s, self._site.links[new.anchor], *new[2:4])
                if fix and usable:
                    self._dropped["stale"] += math.isnan(tag.tracker.surprise)
                    self._dropped["outliers"] += abs(tag.tracker.surprise) > OUTLIER_SD
            if fix:
                self._rows.append((new.stamp, tag.name, fix))
                self.n_fixes, self._end_s = self.n_fixes + 1, max(self._end_s, fix.time_s)

    def _new_rows(self) -> Iterator[pd.DataFrame]:
        if self._rows:
            (stamps, tags, fixes), self._rows = zip(*self._rows, strict=True), []
            time_s, *belief, _ = map(np.array, zip(*fixes, strict=True))
            is_tagged = self._only_tag is None and roles_of(self._log).tags
            yield pd.DataFrame(
                {"time_s": stamps, **fix_columns(*belief), "elapsed_s": time_s - self._start_s}
                | ({"tag": tags} if is_tagged else {})
            )

    def _check(self, sample: list[LiveRange]) -> None:
        """Refuse differences, wrong units, hidden tags and swapped ids. Other faults only warn."""
        if not self._is_tdoa:
            screening.refuse_differences(np.array(self._first_m))
        is_clockless, first, last = self._log.attrs["is_clockless"], sample[0], sample[-1]
        if is_clockless and len(sample) == _N_CHECKED > _FASTEST_HZ * (last.stamp - first.stamp):
            self._warn(
                "the ranges come faster than any radio measures, so speeds assume ten rounds a "
                "second. To replay a log with no clock, give `rate_hz`."
            )
        per_metre = units_per_metre(self._unit)
        rows = [
            (
                r.time_s if is_clockless else r.stamp,
                *(self._names[a] for a in self._site.ends[r.anchor]),
                r.range_m * per_metre,
            )
            for r in sample
        ]
        # A few ranges cannot show that the unit of time is implausible, so seconds are stated.
        time_unit = self._time_unit or (None if len(rows) > _N_CHECKED / 10 else "s")
        options = {"unit": self._unit, "time_unit": time_unit, **self._options}
        try:
            log = pd.DataFrame(rows, columns=TDOA if self._is_tdoa else LONG)
            swaps = track_log(log, self._anchors, online=True, **options).report.swaps
        except NotRangesError:
            raise
        except ValueError as refusal:
            self._warn(f"as a file, the first ranges would be refused: {refusal}.")
            swaps = []
        if swaps:
            pairs = " or ".join(map(quoted, swaps))
            raise ValueError(f"the ids {pairs} seem to be swapped: exchange them in the anchors")
        self.is_checked = True

    def _warnings(self) -> Iterator[str]:
        if self._dropped["outliers"] > MANY_REJECTED * self._n_ranges:
            yield "many ranges misfit. Check the anchors' ids and positions, and the units."
        for name, tag in self._tags.items():
            whose = f"tag {quoted([name])}: " if len(self._tags) > 1 else ""
            if tag.clock.n_restarts:
                yield f"{whose}the clock restarts or wraps: {tag.clock.n_restarts:,} in all."
            if n_lost := len(tag.tracker.restarts_s):
                yield f"{whose}the filter lost the tag and found it again: {n_lost:,} in all."
            yield from (whose + text for text in anchor_faults(tag.tracker.calibration, False))

    def __str__(self) -> str:
        tables = {"log": self._log, "anchors": self._anchors, "survey": self._options.get("survey")}
        lines = range_lines(self._n_ranges, +self._dropped, self._end_s - self._start_s)
        lines += [f"Fixes        {self.n_fixes:,}", *map("Warning: {}".format, self._warnings())]
        return column_notes(tables) + "\n".join(lines)
