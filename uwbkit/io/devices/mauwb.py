"""Makerfabs' MaUWB with a DW3000. Older firmware has no ``ancid``, so a slot is an id."""

import re
from dataclasses import replace

from uwbkit.io.devices.layout import Format, Message

_WHOLE_NUMBERS = r"\((-?\d{1,7}(?:,-?\d{1,7}){0,15})\)"
_OTHER_FIELDS = r"(?:, ?(?!tid|mask|seq|range|ancid)[a-z]+:(?:\([-\d.,]*\)|[-\w.]+))*+"
_UP_TO_IDS = (
    rf"AT\+RANGE=tid:(\d{{1,4}}){_OTHER_FIELDS}, ?mask:([0-9A-Fa-f]{{1,4}}), ?seq: ?(\d{{1,10}})"
    rf", ?range: ?{_WHOLE_NUMBERS}{_OTHER_FIELDS}"
)


def _read(match: re.Match[str]) -> list[Message]:
    _, tag, mask, count, ranges, *named = match.groups()
    ranges_cm, bits = ranges.split(","), int(mask, 16)
    ids = named[0].split(",") if named else list(map(str, range(len(ranges_cm))))
    if len(ids) != len(ranges_cm):
        return []
    heard = [k for k, name in enumerate(ids) if bits >> k & 1 and name != "-1"]
    ranges_m = [int(ranges_cm[k]) / 100 for k in heard]
    return [Message([ids[k] for k in heard], ranges_m, tag, int(count))]


NAMED = Format(
    "mauwb",
    "MaUWB",
    mark=r"AT\+RANGE",
    body=rf"{_UP_TO_IDS}, ?ancid: ?{_WHOLE_NUMBERS}{_OTHER_FIELDS}",
    read=_read,
    wraps_at=256,
)
# A format of its own, or a line cut before its ids would give ranges to the wrong anchors.
SLOTS = replace(NAMED, name="mauwb-slots", board="MaUWB, older firmware", body=_UP_TO_IDS)
