"""Tracking a log as it arrives: several tags, their clocks and a report, in bounded memory."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from uwbkit.io.devices.layout import Message
from uwbkit.io.schema import LONG
from uwbkit.logtrack.clock import LiveClock, TimeUnit, ticks_per_second
from uwbkit.logtrack.findings import anchor_faults
from uwbkit.logtrack.frames import place_of, quoted
from uwbkit.logtrack.loss import OUTLIER_SD
from uwbkit.logtrack.online import OnlineTracker
from uwbkit.logtrack.pipeline import track_log
from uwbkit.logtrack.ranges import LONGEST_RANGE_M
from uwbkit.logtrack.report import counted
from uwbkit.logtrack.screening import NotRangesError, Unit, units_per_metre
from uwbkit.logtrack.solution import fix_columns

MAX_TAGS = 128  # each takes up to 3 MB
_N_CHECKED = 400  # ranges: the first of these get the checks that a file gets
_N_STRAYS = 10  # unlisted ids that are remembered
_PATIENCE = 20  # messages that may pass before the boards have named enough anchors
_FASTEST_HZ = 5_000  # ranges a second that no radio reaches
_BURST_S, _USUAL_ROUND_S = 5e-4, 0.1  # an anchor heard again within the first had been queued
_MANY_REJECTED = 0.2


@dataclass
class _Tag:
    clock: LiveClock = field(default_factory=LiveClock)
    tracker: OnlineTracker | None = None
    heard_s: dict[int, float] = field(default_factory=dict)
    lead_s: float = 0.0

    def paced_s(self, time_s: float, anchor: int) -> float:
        """The filter's time. Queued lines have lost theirs, and the tag did not stand still."""
        if 0 < time_s - self.heard_s.get(anchor, -math.inf) < _BURST_S:
            self.lead_s += _USUAL_ROUND_S / len(self.heard_s)
        self.heard_s[anchor] = time_s
        return time_s + self.lead_s


class LiveTracker:
    """An `OnlineTracker` for each tag, behind the screening that a stream allows.

    `warn` gets each warning as soon as it is known. `options` go to `OnlineTracker`, and the rest
    is as for `track_log`. Printing it gives the report.
    """

    def __init__(
        self,
        warn: Callable[[str], None],
        *,
        unit: Unit = "m",
        time_unit: TimeUnit | None = None,
        tag: str | None = None,
        **options: Any,
    ) -> None:
        self._warn, self._options, self._only_tag = warn, options, tag
        self._unit, self._time_unit, self._per_metre = unit, time_unit, units_per_metre(unit)
        self._anchors: pd.DataFrame | None = None
        self._refusal: ValueError | None = None
        self._names: tuple[str, ...] = ()
        self._tags: dict[str | None, _Tag] = {}
        self._sample: list[tuple[float, str, float, str | None]] | None = []
        self._dropped, self._strays = Counter[str](), Counter[str]()
        self._n_ranges = self.n_fixes = self._n_waited = self._per_second = 0
        self._start_s, self._elapsed_s = math.nan, 0.0

    def set_anchors(self, anchors: pd.DataFrame, is_final: bool = True) -> None:
        """Track among these from now on. Unless they are final, a poor layout may yet improve."""
        try:
            self._names = OnlineTracker(anchors, **self._options).site.names
        except ValueError as refusal:
            if is_final:
                raise
            self._refusal = refusal
            return
        self._anchors, self._refusal = anchors, None
        for tag in self._tags.values():
            tag.tracker = None

    def take(self, message: Message) -> Iterator[dict[str, Any]]:
        """The rows of the track that this message brings: as a rule, one."""
        if self._only_tag not in (None, message.tag):
            return
        self._n_ranges += len(message.anchors)
        if self._anchors is None:
            self._n_waited += len(message.anchors) > 2
            self._dropped["before the anchors were known"] += len(message.anchors)
            if self._n_waited > _PATIENCE:
                self.close()
            return
        if message.tag not in self._tags:
            if len(self._tags) == MAX_TAGS:
                raise ValueError(f"the log has over {MAX_TAGS} tags: choose one with `tag`")
            self._tags[message.tag] = _Tag()
        tag = self._tags[message.tag]
        assert message.time_s is not None
        if not self._per_second:
            self._per_second = ticks_per_second(message.time_s, self._time_unit or "s")
        for due, time_s, is_restart in tag.clock.follow(message, message.time_s / self._per_second):
            tag.tracker = tag.tracker or OnlineTracker(self._anchors, **self._options)
            if is_restart:
                tag.tracker.restart()
            if row := self._row(due, time_s, tag):
                yield row
        if self._sample is not None and len(self._sample) >= _N_CHECKED:
            self._check()

    def close(self) -> None:
        """Check a log that ended early, and raise a ValueError if there never was a fix."""
        if self.n_fixes:
            return self._check()
        if self._refusal:
            raise self._refusal
        if self._only_tag is not None and not self._n_ranges:
            raise ValueError(f"the log has no `tag` {quoted([self._only_tag])}")
        strays = f": {quoted([*self._strays])} are not among the anchors" if self._strays else ""
        raise ValueError(f"the log never hears enough anchors for a fix{strays}")

    def _row(self, message: Message, time_s: float, tag: _Tag) -> dict[str, Any]:
        fix, tracker = None, tag.tracker
        assert tracker
        for anchor, value in zip(message.anchors, message.ranges_m, strict=True):
            if (place := place_of(anchor, self._names)) < 0:
                self._count_stray(anchor)
                continue
            if self._sample is not None:
                self._sample.append((message.time_s or 0, anchor, value, message.tag))
            range_m = value / self._per_metre
            self._start_s = time_s if math.isnan(self._start_s) else self._start_s
            fix = tracker.update(
                tag.paced_s(time_s, place), self._names[place], range_m, message.nlos_probability
            )
            if not 0 < range_m <= LONGEST_RANGE_M:
                self._dropped["zero, negative or impossibly long"] += 1
            elif fix and math.isnan(tracker.surprise):
                self._dropped["stale"] += 1
            elif fix and abs(tracker.surprise) > OUTLIER_SD:
                self._dropped["outliers"] += 1
        if fix is None:
            return {}
        self.n_fixes += 1
        self._elapsed_s = max(self._elapsed_s, time_s - self._start_s)
        return (
            {"time_s": message.stamp or round(message.time_s or 0, 6)}
            | fix_columns(*fix[1:])
            | {"elapsed_s": time_s - self._start_s}
            | ({} if self._only_tag is not None or message.tag is None else {"tag": message.tag})
        )

    def _count_stray(self, anchor: str) -> None:
        self._dropped["from an unlisted anchor"] += 1
        if anchor in self._strays or len(self._strays) < _N_STRAYS:
            self._strays[anchor] += 1
            if self._strays[anchor] == 3:  # once or twice is a garbled id
                self._warn(f"{quoted([anchor])} is not among the anchors, and is left out.")

    def _check(self) -> None:
        """Refuse wrong units, hidden tags and swapped ids. Of the rest, so few only warn."""
        if self._sample is None or self._anchors is None:
            return
        log, self._sample = pd.DataFrame(self._sample, columns=[*LONG, "tag"]), None
        if len(log) > _FASTEST_HZ * self._elapsed_s and len(log) >= _N_CHECKED:
            self._warn(
                "the ranges come faster than any radio measures, so speeds assume ten rounds a "
                "second. To replay a log with no clock, give `rate_hz`."
            )
            return
        time_unit = self._time_unit or (None if len(log) > _N_CHECKED / 10 else "s")  # too few tell
        units: dict[str, Any] = {"unit": self._unit, "time_unit": time_unit}
        try:
            report = track_log(log, self._anchors, online=True, **units, **self._options).report
        except NotRangesError:
            raise
        except ValueError as refusal:
            self._warn(f"as a file, the first ranges would be refused: {refusal}.")
            return
        if report.swaps:
            pairs = " or ".join(map(quoted, report.swaps))
            raise ValueError(f"the ids {pairs} seem to be swapped: exchange them in the anchors")

    def _warnings(self) -> Iterator[str]:
        if self._dropped["outliers"] > _MANY_REJECTED * self._n_ranges:
            yield "many ranges misfit. Check the anchors' ids and positions, and the units."
        for name, tag in self._tags.items():
            whose = f"tag {quoted([name])}: " if len(self._tags) > 1 else ""
            if tag.clock.n_restarts:
                yield f"{whose}the clock restarts or wraps: {tag.clock.n_restarts:,} in all."
            if tag.tracker:
                if n_lost := len(tag.tracker.restarts_s):
                    yield f"{whose}the filter lost the tag and found it again: {n_lost:,} in all."
                yield from (whose + text for text in anchor_faults(tag.tracker.calibration, False))

    def __str__(self) -> str:
        n_wild = sum(tag.clock.n_isolated for tag in self._tags.values())
        dropped = self._dropped + Counter({"isolated in time": n_wild})
        n_used = self._n_ranges - dropped.total()
        lines = [
            f"Ranges       {n_used:,} of {self._n_ranges:,} used, over {self._elapsed_s:.1f} s",
            f"Dropped      {counted(dropped)}",
            f"Fixes        {self.n_fixes:,}",
            *(f"Warning: {warning}" for warning in self._warnings()),
        ]
        return "\n".join(lines)
