"""Reading a million lines of each board's format, against tracking what was read."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from tools import boards
from tools.speed.harness import Comparison, Growth
from uwbkit.io.logs import read_log
from uwbkit.logtrack import track_log

N_LINES = 1_000_000
_FOLDER = tempfile.TemporaryDirectory()


def _capture(name: str, n_lines: int) -> tuple[Callable[[], pd.DataFrame], np.ndarray]:
    """A call that reads so many lines, and the ranges in them. Those that can have stamps do."""
    rng = np.random.default_rng(0)
    lines_a_round = len(boards.printed(name, boards.circle(1, rng)[1])[0])
    range_cm = boards.circle(n_lines // lines_a_round, rng)[1]
    rounds = boards.printed(name, range_cm)
    if not name.startswith("trek1000"):
        times = pd.date_range("2024-01-31", periods=len(rounds), freq=f"{1000 // boards.RATE_HZ}ms")
        stamps = times.astype(str)
        rounds = [[f"[{t}] {line}" for line in own] for t, own in zip(stamps, rounds, strict=True)]
    path = Path(_FOLDER.name, f"{n_lines}.txt")
    path.write_text("\n".join(chain(*rounds, [""])), encoding="utf-8")
    return partial(read_log, path), range_cm


def comparisons() -> list[Comparison]:
    """None: at this size each call is timed once, in `remarks`."""
    return []


def growths() -> list[Growth]:
    """The format with the shortest lines."""
    return [Growth("Reading a capture, lines", 20_000, lambda n: _capture("trek1000-rtls", n)[0])]


def remarks() -> Iterator[str]:
    """A table of its own, in processor time. Formats that hold the same ranges share one track."""
    yield "\n| Format | Ranges | Read, s | Tracked, s | Ratio |\n| --- | --- | --- | --- | --- |"
    track_s: dict[int, float] = {}
    for name, (_, ids) in boards.BOARDS.items():
        read, range_cm = _capture(name, N_LINES)
        start_s = time.process_time()
        log = read()
        read_s, n = time.process_time() - start_s, len(log)
        if round(100 * log["range_m"].sum()) != range_cm.sum():
            raise SystemExit(f"{name} did not read back")
        if n not in track_s:
            anchors = pd.DataFrame(boards.ANCHORS_M, columns=["x_m", "y_m"]).assign(anchor=ids)
            track_log(log[:2000], anchors)  # compiles
            start_s = time.process_time()
            track_log(log, anchors)
            track_s[n] = time.process_time() - start_s
        ratio = f"{track_s[n] / read_s:.1f}x" + ("" if track_s[n] > read_s else ", missed")
        yield f"| `{name}` | {n:,} | {read_s:.1f} | {track_s[n]:.1f} | {ratio} |"
