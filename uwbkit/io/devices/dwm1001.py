"""The shell of Decawave's DWM1001, after ``les`` or ``lec``.

Each anchor is named with its place, as ``1E03[0.00,6.00,2.50]``, which `places.py` takes apart.
"""

import re

from uwbkit.io.devices.layout import Format, Message

_ID, _METRES = "[0-9A-Fa-f]{4}", r"-?\d{1,7}\.\d\d"
_PLACE = f"{_METRES},{_METRES},{_METRES}"
_ESTIMATE = r"(?:[-\w.]+,){3}\d+"
_LES_LINK = rf"{_ID}\[{_PLACE}\]={_METRES}"


def _message(links: list[str], ranges: list[str]) -> list[Message]:
    is_sound = len({link[:4] for link in links}) == len(links)
    return [Message(links, list(map(float, ranges)))] if is_sound else []


def _read_les(match: re.Match[str]) -> list[Message]:
    words = match[2].replace("=", " ").split()
    return _message(words[::2], words[1::2])


def _read_lec(match: re.Match[str]) -> list[Message]:
    cells = match[3].split(",")[1:]
    if len(cells) != 6 * int(match[2]):
        return []
    places = zip(cells[1::6], cells[2::6], cells[3::6], cells[4::6], strict=True)
    return _message([f"{name}[{x},{y},{z}]" for name, x, y, z in places], cells[5::6])


LES = Format(
    "dwm1001-les",
    "DWM1001 shell",
    mark=rf"{_ID}\[-?\d+\.|\]=",  # the second is all that a line without its head may show
    body=rf"({_LES_LINK}(?:\s+{_LES_LINK})*+)(?:\s+le_us=\d+)?(?:\s+est\[{_ESTIMATE}\])?",
    read=_read_les,
)
LEC = Format(
    "dwm1001-lec",
    "DWM1001 shell",
    mark="DIST,",
    body=rf"DIST,(\d\d?)((?:,AN\d\d?,{_ID},{_PLACE},{_METRES})*+)(?:,POS,{_ESTIMATE})?",
    read=_read_lec,
)
