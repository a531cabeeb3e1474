"""What each board prints: a pattern for a whole message, and a function that reads a match."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

# What loggers leave after a message: a CSV's quotes and empty cells, or Python's b'...\r\n'.
_ENDING = r"""(?:[\s"',;\0]|\\[rn])*+"""
# What may stand just before one. Anything else is the stump of another line.
_OPENING = r"""(?<![^\s"',;:>|)\]\0\ufeff])"""


@dataclass(slots=True)
class Message:
    """One tag's ranges at one time.

    `count` numbers the round, if the board does, and `time_s` is the board's own clock.
    `long_count` is a second counter, of 16 bits, which shows how often `count` has wrapped.
    """

    anchors: Sequence[str]
    ranges_m: Sequence[float]
    tag: str | None = None
    count: int | None = None
    time_s: float | None = None
    long_count: int = 0


@dataclass(frozen=True)
class Format:
    """A layout of lines.

    Attributes
    ----------
    name, board
        As `format` spells it, and as the report does.
    mark
        A pattern that begins a message. What precedes its first match is the logger's prefix.
    body
        A pattern for the whole message, as strict as the firmware allows.
    read
        The messages in a match of `body`, or none if it contradicts itself.
    is_round
        Whether a message is a whole round. If not, a round ends when an anchor comes again.
    wraps_at
        Where the count of rounds begins again, if it does.
    is_summary
        Whether a board may print these lines between those of another format, which then has the
        raw ranges and is preferred.
    """

    name: str
    board: str
    mark: str
    body: str
    read: Callable[[re.Match[str]], list[Message]]
    is_round: bool = True
    wraps_at: int = 0
    is_summary: bool = False

    @cached_property
    def line(self) -> re.Pattern[str]:
        """A whole line, with its prefix in group 1. Only the first mark is tried."""
        return re.compile(rf"(?>(.*?)(?={self.mark})){_OPENING}(?:{self.body}){_ENDING}", re.ASCII)

    def messages(self, line: str) -> list[Message]:
        """What a line says, or nothing unless it is whole."""
        match = self.line.fullmatch(line)
        return self.read(match) if match else []


# --- Decawave's DWM1001: its shell, after `les` or `lec` ---
# Each anchor is named with its position, as 1E03[0.00,6.00,2.50]. `places.py` takes that apart.

_DWM_ID, _METRES = "[0-9A-Fa-f]{4}", r"-?\d{1,7}\.\d\d"
_PLACE = f"{_METRES},{_METRES},{_METRES}"
_ESTIMATE = r"(?:[-\w.]+,){3}\d+"
_LES_LINK = rf"{_DWM_ID}\[{_PLACE}\]={_METRES}"


def _dwm_message(links: list[str], ranges: list[str]) -> list[Message]:
    is_sound = len({link[:4] for link in links}) == len(links)
    return [Message(links, list(map(float, ranges)))] if is_sound else []


def _read_les(match: re.Match[str]) -> list[Message]:
    words = match[2].replace("=", " ").split()
    return _dwm_message(words[::2], words[1::2])


def _read_lec(match: re.Match[str]) -> list[Message]:
    cells = match[3].split(",")[1:]
    if len(cells) != 6 * int(match[2]):
        return []
    places = zip(cells[1::6], cells[2::6], cells[3::6], cells[4::6], strict=True)
    return _dwm_message([f"{name}[{x},{y},{z}]" for name, x, y, z in places], cells[5::6])


DWM_LES = Format(
    "dwm1001-les",
    "DWM1001 shell",
    mark=rf"{_DWM_ID}\[-?\d+\.|\]=",  # the second is all that a line without its head may show
    body=rf"({_LES_LINK}(?:\s+{_LES_LINK})*+)(?:\s+le_us=\d+)?(?:\s+est\[{_ESTIMATE}\])?",
    read=_read_les,
)
DWM_LEC = Format(
    "dwm1001-lec",
    "DWM1001 shell",
    mark="DIST,",
    body=rf"DIST,(\d\d?)((?:,AN\d\d?,{_DWM_ID},{_PLACE},{_METRES})*+)(?:,POS,{_ESTIMATE})?",
    read=_read_lec,
)
# A listener, or a tag after `lep`, prints the positions that the tags computed, and no ranges.
DWM_POSITIONS = re.compile(rf"\bPOS,(?:\d+,\w+,)?{_ESTIMATE}|\w{{4}}\[{_ESTIMATE},x|loc_data")


# --- Decawave's TREK1000 and its copies: the serial port, and the logs of DecaRangeRTLS ---

_CLOCK = r"((?:[01]?\d|2[0-3])[0-5]\d[0-5]\d{4})"
_THEN = r"(?:\.0)?[\t ]+"
_HEX = "[0-9a-f]"


def _seconds(digits: str) -> float:
    """The clock is HHMMSSmmm, so 105959900 is followed by 110000100."""
    minutes, milliseconds = divmod(int(digits), 100_000)
    return ((minutes // 100 * 60 + minutes % 100) * 60_000 + milliseconds) / 1000


def _read_mc(match: re.Match[str]) -> list[Message]:
    _, mask, slots, long_count, count, tick_ms, tag, ulm_field = match.groups()
    # ULM1 and ULM3 boards end the line with one more field, and put an alarm in the mask's place.
    bits, ranges_mm = 0xFF if ulm_field else int(mask, 16), slots.split()
    heard = [k for k, each in enumerate(ranges_mm) if bits >> k & 1 and each != "ffffffff"]
    ids, ranges_m = list(map(str, heard)), [int(ranges_mm[k], 16) / 1000 for k in heard]
    time_s = int(tick_ms, 16) / 1000
    return [Message(ids, ranges_m, tag, int(count, 16), time_s, int(long_count, 16))]


def _read_rtls(match: re.Match[str]) -> list[Message]:
    _, clock, tag, anchor, range_mm = match.groups()
    return [Message((anchor,), (int(range_mm) / 1000,), tag, None, _seconds(clock))]


def _read_columns(match: re.Match[str]) -> list[Message]:
    ranges_m = [float(range_mm) / 1000 for range_mm in match[4].split()]
    return [Message("0123", ranges_m, match[3], None, _seconds(match[2]))]


TREK_SERIAL = Format(
    "trek1000-serial",
    "TREK1000 serial port",
    mark="mc ",
    body=rf"mc ({_HEX}{{2}})((?: +{_HEX}{{8}}){{4,8}}) ({_HEX}{{4}}) ({_HEX}{{2}}) "
    rf"({_HEX}{{1,8}}) [atl](\d{{1,3}}):\d+( {_HEX}{{1,8}})?",
    read=_read_mc,
    wraps_at=256,
)
TREK_RTLS = Format(
    "trek1000-rtls",
    "TREK1000 log of DecaRangeRTLS",
    mark=r"T:\d+:(?:RR|T:)",
    # The second range has the correction that the user typed into DecaRangeRTLS.
    body=rf"T:{_CLOCK}:RR:(\d{{1,3}}):(\d{{1,3}}):-?\d{{1,10}}:(-?\d{{1,10}}):\d+:\d+",
    read=_read_rtls,
    is_round=False,
)
TREK_COLUMNS = Format(
    "trek1000-tabs",
    "TREK1000 log in columns",
    mark=r"^\d+(?:\.0)?[\t ]",
    # Only the end of the line shows that the last range has all its digits.
    body=rf"{_CLOCK}{_THEN}(\d{{1,3}}){_THEN}((?:-?\d{{1,7}}{_THEN}){{3}}-?\d{{1,7}})"
    r"(?:\.0)?[\t ]*\n",
    read=_read_columns,
)


# --- Qorvo's QM33 and DWM3001CDK: the command-line firmware, and older versions' JSON ---

_ADDRESS = "0x[0-9A-Fa-f]{4}"
_HEAD = (
    r"SESSION_INFO_NTF: \{session_handle=\w+, sequence_number=\d+, block_index=\d{1,10}, "
    r"n_measurements=\d+"
)
_RESULT = (
    rf'\[mac_address={_ADDRESS}, status="+'
    r'(?:SUCCESS"+, distance\[cm\]=-?\d{1,7}|(?!SUCCESS)\w+"+)'
    r"(?:, (?!mac_|status)\w+(?:\[\w+\])?=[-\w.]+)*+\]"
)
_FACT = re.compile(rf'block_index=(\d+)|address=({_ADDRESS}), status="+SUCCESS"+, \S+=(-?\d+)')

_EXTRAS = r'(?:, ?"(?!Addr|Block)[\w%]+":"?[-\w.]+"?)*+'
_JSON_RESULT = (
    rf'\{{"Addr":"{_ADDRESS}","Status":"(?:Ok","D_cm":-?\d{{1,7}}(?:\.\d+)?|(?!Ok)\w+"){_EXTRAS}\}}'
)
_JSON_FACT = re.compile(rf'"({_ADDRESS})","Status":"Ok","D_cm":([-\d.]+)')


def _read_qm33(match: re.Match[str]) -> list[Message]:
    """A line holds a part of a round, or several rounds."""
    messages = []
    for block, anchor, range_cm in _FACT.findall(match[2]):
        if block:
            messages.append(Message((), (), None, int(block)))
        elif messages:
            last = messages[-1]
            last.anchors = (*last.anchors, anchor)
            last.ranges_m = (*last.ranges_m, int(range_cm) / 100)
        else:
            messages.append(Message((anchor,), (int(range_cm) / 100,)))
    return messages or [Message((), ())]


def _read_qm33_json(match: re.Match[str]) -> list[Message]:
    facts = _JSON_FACT.findall(match[3])
    ranges_m = [float(range_cm) / 100 for _, range_cm in facts]
    return [Message([anchor for anchor, _ in facts], ranges_m, None, int(match[2]))]


QM33_TEXT = Format(
    "qm33",
    "QM33 or DWM3001CDK",
    mark=r"SESSION_INFO|\[mac_",
    body=rf"((?:(?:{_HEAD}|{_RESULT})(?:[\s;}}]|\\[rn])*+)++)",
    read=_read_qm33,
    is_round=False,
)
QM33_JSON = Format(
    "qm33-json",
    "QM33 or DWM3001CDK, older firmware",
    mark=r'\{"Block',
    body=rf'\{{"Block":(\d{{1,10}}), ?"results":\[((?:{_JSON_RESULT},? ?)*+)\]{_EXTRAS}\}}',
    read=_read_qm33_json,
)


# --- Makerfabs' ESP32 with a DW1000: the Arduino library's lines, and the demo's JSON ---

_SHORT_ID = "[0-9A-Fa-f]{1,4}"
_LINK = rf'\{{"A": ?"({_SHORT_ID})", ?"R": ?"(-?\d{{1,7}}\.\d+)"\}}'
_LINKS = re.compile(_LINK)


def _read_from(match: re.Match[str]) -> list[Message]:
    return [Message((match[2],), (float(match[3]),))]


def _read_links(match: re.Match[str]) -> list[Message]:
    """Over a socket the messages come with no line end between them."""
    rounds = [_LINKS.findall(text) for text in match[2].split("links")[1:]]
    return [Message([a for a, _ in links], [float(r) for _, r in links]) for links in rounds]


MAKERFABS_SERIAL = Format(
    "makerfabs",
    "Makerfabs DW1000",
    mark="from:",
    body=rf"from: ({_SHORT_ID})\s+Range: (-?\d{{1,7}}\.\d\d+) m(?:\s+\w\w power: [-\w.]+ dBm)*+",
    read=_read_from,
    is_round=False,
)
MAKERFABS_JSON = Format(
    "makerfabs-json",
    "Makerfabs DW1000",
    mark=r'\{"links',
    body=rf'((?:\{{"links": ?\[(?:{_LINK},? ?)*+\]\}})++)',
    read=_read_links,
    is_summary=True,
)


# --- Makerfabs' MaUWB with a DW3000. Where a line has no `ancid`, a range's slot is its id ---

_WHOLE_NUMBERS = r"\((-?\d{1,7}(?:,-?\d{1,7}){0,15})\)"
_OTHER_FIELDS = r"(?:, ?(?!tid|mask|seq|range|ancid)[a-z]+:(?:\([-\d.,]*\)|[-\w.]+))*+"
_UP_TO_IDS = (
    rf"AT\+RANGE=tid:(\d{{1,4}}){_OTHER_FIELDS}, ?mask:([0-9A-Fa-f]{{1,4}}), ?seq: ?(\d{{1,10}})"
    rf", ?range: ?{_WHOLE_NUMBERS}{_OTHER_FIELDS}"
)


def _read_at_range(match: re.Match[str]) -> list[Message]:
    _, tag, mask, count, ranges, *named = match.groups()
    ranges_cm, bits = ranges.split(","), int(mask, 16)
    ids = named[0].split(",") if named else list(map(str, range(len(ranges_cm))))
    if len(ids) != len(ranges_cm):
        return []
    heard = [k for k, name in enumerate(ids) if bits >> k & 1 and name != "-1"]
    ranges_m = [int(ranges_cm[k]) / 100 for k in heard]
    return [Message([ids[k] for k in heard], ranges_m, tag, int(count))]


def _read_mauwb_json(match: re.Match[str]) -> list[Message]:
    slots = {str(k): int(cm) / 100 for k, cm in enumerate(match[3].split(",")) if int(cm)}
    return [Message(list(slots), list(slots.values()), match[2])]


MAUWB_NAMED = Format(
    "mauwb",
    "MaUWB",
    mark=r"AT\+RANGE",
    body=rf"{_UP_TO_IDS}, ?ancid: ?{_WHOLE_NUMBERS}{_OTHER_FIELDS}",
    read=_read_at_range,
    wraps_at=256,
)
# A format of its own, or a line cut before its ids would give ranges to the wrong anchors.
MAUWB_SLOTS = replace(MAUWB_NAMED, name="mauwb-slots", board="older MaUWB", body=_UP_TO_IDS)
MAUWB_JSON = Format(
    "mauwb-json",
    "MaUWB's demo",
    mark=r'\{"id"',
    body=r'\{"id": ?(\d{1,4}), ?"range": ?\[(-?\d{1,7}(?:, ?-?\d{1,7}){0,15})\]\}',
    read=_read_mauwb_json,
    is_summary=True,
)

FORMATS = {
    each.name: each
    for each in (
        *(DWM_LES, DWM_LEC, TREK_SERIAL, TREK_RTLS, TREK_COLUMNS, QM33_TEXT, QM33_JSON),
        *(MAKERFABS_SERIAL, MAKERFABS_JSON, MAUWB_NAMED, MAUWB_SLOTS, MAUWB_JSON),
    )
}
