"""Qorvo's QM33 and DWM3001CDK: the command-line firmware, and the JSON of its older versions."""

import re

from uwbkit.io.devices.layout import Format, Message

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


def _read_text(match: re.Match[str]) -> list[Message]:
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


def _read_json(match: re.Match[str]) -> list[Message]:
    facts = _JSON_FACT.findall(match[3])
    ranges_m = [float(range_cm) / 100 for _, range_cm in facts]
    return [Message([anchor for anchor, _ in facts], ranges_m, None, int(match[2]))]


TEXT = Format(
    "qm33",
    "QM33 or DWM3001CDK",
    mark=r"SESSION_INFO|\[mac_",
    body=rf"((?:(?:{_HEAD}|{_RESULT})(?:[\s;}}]|\\[rn])*+)++)",
    read=_read_text,
    is_round=False,
)
JSON = Format(
    "qm33-json",
    "QM33 or DWM3001CDK, older firmware",
    mark=r'\{"Block',
    body=rf'\{{"Block":(\d{{1,10}}), ?"results":\[((?:{_JSON_RESULT},? ?)*+)\]{_EXTRAS}\}}',
    read=_read_json,
)
