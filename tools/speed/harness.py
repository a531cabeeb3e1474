"""Timing two ways of doing the same work, and one way at two sizes."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_ROUNDS = 5
_ROUND_S = 0.2
_BUDGET_S = 15  # slow work gets fewer rounds


@dataclass(frozen=True)
class Comparison:
    """`ours` and `baseline` take the same input. `target` is the least speed-up wanted."""

    work: str
    against: str
    ours: Callable[[], Any]
    baseline: Callable[[], Any]
    agree: Callable[[Any, Any], bool]
    target: float


@dataclass(frozen=True)
class Growth:
    """``prepare(size)`` builds the input, and returns the call to measure."""

    work: str
    usual_size: int
    prepare: Callable[[int], Callable[[], Any]]


def best_seconds(*calls: Callable[[], Any]) -> list[float]:
    """Each call's best mean time. The calls take turns, so that they meet the same load."""
    best = [float("inf")] * len(calls)
    deadline_s = time.perf_counter() + _BUDGET_S
    for _ in range(_ROUNDS):
        for index, call in enumerate(calls):
            start_s, count = time.perf_counter(), 0
            while not count or time.perf_counter() - start_s < _ROUND_S:
                call()
                count += 1
            best[index] = min(best[index], (time.perf_counter() - start_s) / count)
        if time.perf_counter() > deadline_s:
            break
    return best


def peak_megabytes(call: Callable[[], Any]) -> float:
    """The most that the call holds at once in Python objects and NumPy or numba arrays."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def compare(pair: Comparison) -> dict[str, str]:
    """One row of the speed table. The first calls also compile and warm up."""
    agree = pair.agree(pair.ours(), pair.baseline())
    ours_s, baseline_s = best_seconds(pair.ours, pair.baseline)
    ratio = baseline_s / ours_s
    return {
        "Work": pair.work,
        "Against": pair.against,
        "Ours, ms": _figure(ours_s * 1e3),
        "Theirs, ms": _figure(baseline_s * 1e3),
        "Speed-up": f"{_figure(ratio)}x",
        "Target": f"{_figure(pair.target)}x" + ("" if ratio >= pair.target else ", missed"),
        "Peak MB": " / ".join(_figure(peak_megabytes(c)) for c in (pair.ours, pair.baseline)),
        "Agree": "yes" if agree else "NO",
    }


def grow(growth: Growth) -> dict[str, str]:
    """One row of the growth table: ten times the input should cost at most ten times as much."""
    usual, large = growth.prepare(growth.usual_size), growth.prepare(10 * growth.usual_size)
    usual()
    usual_s, large_s = best_seconds(usual, large)
    usual_mb, large_mb = peak_megabytes(usual), peak_megabytes(large)
    return {
        "Work": growth.work,
        "Sizes": f"{growth.usual_size:,} to {10 * growth.usual_size:,}",
        "Time": f"{large_s / usual_s:.1f}x",
        "Memory": f"{large_mb / usual_mb:.1f}x",
        "Large, s": _figure(large_s),
        "Large, peak MB": _figure(large_mb),
    }


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"
