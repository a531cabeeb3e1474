"""Decawave's TREK1000: its serial port, the log of DecaRangeRTLS, and that log as columns."""

import re

from uwbkit.io.devices.layout import Format, Message

_CLOCK = r"((?:[01]?\d|2[0-3])[0-5]\d[0-5]\d{4})"
_THEN = r"(?:\.0)?[\t ]+"
_HEX = "[0-9a-f]"


def _seconds(digits: str) -> float:
    """The clock is HHMMSSmmm, so 105959900 is followed by 110000100."""
    minutes, milliseconds = divmod(int(digits), 100_000)
    return ((minutes // 100 * 60 + minutes % 100) * 60_000 + milliseconds) / 1000


def _read_serial(match: re.Match[str]) -> list[Message]:
    mask, slots = int(match[2], 16), match[3].split()
    heard = [k for k in range(len(slots)) if mask >> k & 1]
    ranges_m = [int(slots[k], 16) / 1000 for k in heard]
    return [Message(list(map(str, heard)), ranges_m, match[5], int(match[4], 16))]


def _read_rtls(match: re.Match[str]) -> list[Message]:
    _, clock, tag, anchor, range_mm = match.groups()
    return [Message((anchor,), (int(range_mm) / 1000,), tag, None, _seconds(clock))]


def _read_columns(match: re.Match[str]) -> list[Message]:
    ranges_m = [float(range_mm) / 1000 for range_mm in match[4].split()]
    return [Message("0123", ranges_m, match[3], None, _seconds(match[2]))]


SERIAL = Format(
    "trek1000-serial",
    "TREK1000 serial port",
    mark="mc ",
    body=rf"mc ({_HEX}{{2}})((?: +{_HEX}{{8}}){{4,8}}) {_HEX}{{4}} ({_HEX}{{2}}) {_HEX}{{1,8}} "
    rf"[atl](\d{{1,3}}):\d+(?: {_HEX}{{4}})?",
    read=_read_serial,
    wraps_at=256,
)
RTLS = Format(
    "trek1000-rtls",
    "TREK1000 log of DecaRangeRTLS",
    mark=r"T:\d+:(?:RR|T:)",
    # The second range has the correction that the user typed into DecaRangeRTLS.
    body=rf"T:{_CLOCK}:RR:(\d{{1,3}}):(\d{{1,3}}):-?\d{{1,10}}:(-?\d{{1,10}}):\d+:\d+",
    read=_read_rtls,
    is_round=False,
)
COLUMNS = Format(
    "trek1000-tabs",
    "TREK1000 log in columns",
    mark=r"^\d+(?:\.0)?[\t ]",
    # Only the end of the line shows that the last range has all its digits.
    body=rf"{_CLOCK}{_THEN}(\d{{1,3}}){_THEN}((?:-?\d{{1,7}}{_THEN}){{3}}-?\d{{1,7}})"
    r"(?:\.0)?[\t ]*\n",
    read=_read_columns,
)
