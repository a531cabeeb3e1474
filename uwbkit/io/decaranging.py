"""The text logs of Decawave's DecaRanging application, with accumulator logging switched on."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from uwbkit.recordings import STEPS_PER_TAP, Captures

MAX_LOG_BYTES = 1_000_000_000  # about 100,000 frames; a log is read whole

_OPENED, _RECEIVED, _FAILED = " Rx time =", "RX OK", "\nRX E"
_FRAME = re.compile(
    r"[^\n]*HLP\((?P<first_path>\d+\.?\d*)\), *PSC\((?P<preamble_count>\d+)\)[^\n]*\s+"
    # Only samples on finished lines count: a cut may fall in the middle of a number.
    r"Accum Len (?P<n_taps>\d+)(?P<samples>[-0-9, \n]*\n)"
)
_RANGE = re.compile(r" Dist: *(-?\d+\.?\d*) m")


def is_decaranging_log(path: Path) -> bool:
    """Whether the file starts like such a log."""
    with path.open("rb") as file:
        start = file.read(65_536)
    return any(mark in start for mark in (b"created by DecaRanging", b"Accum Len", b"RX OK "))


def read_decaranging_log(path: Path) -> Captures:
    """Every whole frame of a log. Failed receptions and frames cut short are counted."""
    if path.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MAX_LOG_BYTES:,} bytes: split it")
    text = path.read_text(encoding="utf-8", errors="replace")
    received = text.split(_RECEIVED)[1:]
    n_begun = max(text.count(_OPENED), len(received)) + text.count(_FAILED)
    frames = [frame for frame in map(_whole_frame, received) if frame is not None]
    if not frames:
        raise ValueError(
            f"{path.name} has no whole CIR in its {n_begun} frames: "
            "record with DecaRanging's channel response logging switched on"
        )
    cirs, *readings = zip(*frames, strict=True)
    if len(set(map(len, cirs))) > 1:
        raise ValueError(f"{path.name} mixes CIRs of different lengths: split it by radio setting")
    first_path_tap, preamble_count, range_m = map(np.array, readings)
    captures = Captures(np.array(cirs), first_path_tap, preamble_count, range_m)
    captures = captures[captures.usable()]
    return replace(captures, n_skipped=n_begun - len(captures))


def _whole_frame(text: str) -> tuple[np.ndarray, float, float, float] | None:
    """CIR, first path, preamble count and range, from the text that follows one ``RX OK``."""
    frame = _FRAME.match(text)
    if frame is None:
        return None
    try:
        parts = np.fromstring(frame["samples"].replace(",", " "), dtype=np.int32, sep=" ")
    except ValueError:
        return None
    if not parts.size or parts.size != 2 * int(frame["n_taps"]):
        return None
    # A range that comes after another frame has begun is not this frame's.
    distance = _RANGE.search(text[frame.end() - 1 :].partition(_FAILED)[0].partition(_OPENED)[0])
    return (
        parts.astype(np.float32).view(np.complex64),  # exact, for 16-bit samples
        round(float(frame["first_path"]) * STEPS_PER_TAP) / STEPS_PER_TAP,
        float(frame["preamble_count"]),
        float(distance[1]) if distance else np.nan,
    )
