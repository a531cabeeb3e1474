"""A log as it comes off a board's serial port."""

import pandas as pd

_BOOT = ["ets Jun  8 2016 00:22:57", "ranging init; 1 device added ! ->  short:A1"]
_FIRST_SPLICE, _SPLICE_EVERY = 3, 400  # lines


def serial_capture(log: pd.DataFrame) -> str:
    """A Makerfabs DW1000's lines behind a terminal's stamps, with some spliced and the last cut.

    `log` is long, and its anchors' ids are hexadecimal.
    """
    stamps = pd.to_datetime(log["time_s"].round(3), unit="s").dt.round("ms")
    lines = [
        f"{stamp:%H:%M:%S.%f}"[:-3]
        + f" -> from: {anchor}\t Range: {range_m:.2f} m\t RX power: {-70 - abs(range_m):.2f} dBm\n"
        for stamp, anchor, range_m in zip(stamps, log["anchor"], log["range_m"], strict=True)
    ]
    for k in [*range(_FIRST_SPLICE, len(lines), _SPLICE_EVERY), -1]:
        lines[k] = lines[k][: lines[k].index(" m\t") - 1]
    return "".join(f"00:00:00.000 -> {line}\n" for line in _BOOT) + "".join(lines)
