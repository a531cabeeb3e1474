"""The site simulator: its share of the time that it simulates, and its growth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tools.speed.harness import Comparison, Growth, best_seconds
from uwbkit.simulate.floor_plan import read_floor_plan
from uwbkit.simulate.walk import SimulatedWalk, simulate_walk

_MINUTE_S = 60


def _walk(duration_s: int) -> Callable[[], SimulatedWalk]:
    site = read_floor_plan()
    site = replace(site, path=replace(site.path, duration_s=duration_s))
    return lambda: simulate_walk(site, np.random.default_rng(0))


def comparisons() -> list[Comparison]:
    """The speed rows: none, since the rival is the clock."""
    return []


def growths() -> list[Growth]:
    """The growth rows."""
    return [Growth("`simulate_walk`, seconds with six anchors at 10 Hz", _MINUTE_S // 10, _walk)]


def remarks() -> list[str]:
    """The simulator against real time."""
    (taken_s,) = best_seconds(_walk(_MINUTE_S))
    return [f"A minute's walk, with CIRs, takes {taken_s / _MINUTE_S:.0%} of a minute; target 10%."]
