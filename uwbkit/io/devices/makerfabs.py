"""Makerfabs' ESP32 boards with a DW1000: the Arduino library's lines, and the demo's JSON."""

import re

from uwbkit.io.devices.layout import Format, Message

_ID = "[0-9A-Fa-f]{1,4}"
_LINK = rf'\{{"A": ?"({_ID})", ?"R": ?"(-?\d{{1,7}}\.\d+)"\}}'
_LINKS = re.compile(_LINK)


def _read_serial(match: re.Match[str]) -> list[Message]:
    return [Message((match[2],), (float(match[3]),))]


def _read_json(match: re.Match[str]) -> list[Message]:
    """Over a socket the messages come with no line end between them."""
    rounds = [_LINKS.findall(text) for text in match[2].split("links")[1:]]
    return [Message([a for a, _ in links], [float(r) for _, r in links]) for links in rounds]


SERIAL = Format(
    "makerfabs",
    "Makerfabs DW1000",
    mark="from:",
    body=rf"from: ({_ID})\s+Range: (-?\d{{1,7}}\.\d\d+) m(?:\s+\w\w power: [-\w.]+ dBm)*+",
    read=_read_serial,
    is_round=False,
)
JSON = Format(
    "makerfabs-json",
    "Makerfabs DW1000",
    mark=r'\{"links',
    body=rf'((?:\{{"links": ?\[(?:{_LINK},? ?)*+\]\}})++)',
    read=_read_json,
)
