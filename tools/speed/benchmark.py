"""The benchmark: what a user's method costs, and ten times the rows of a user's table."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from tools.speed.harness import Comparison, Growth
from tools.speed.waits import Sandbox
from uwbkit import benchmark

_ROWS_PER_GROUP = 100
_TRIVIAL = """
from sklearn.dummy import DummyClassifier

def zero(frames, **receiver):
    return 0.0
"""
_TRIVIAL_RUNS = {"toa-yin": "zero", "nlos-simulated": "DummyClassifier"}


def _cold_comparison(table: pd.DataFrame) -> benchmark.Result:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, UWBKIT_CACHE=cache):
        return benchmark.run("nlos-measured", data=table, jobs=1, n_fold_seeds=1)


def _on_a_table(n_rows: int) -> Callable[[], benchmark.Result]:
    rng, group = np.random.default_rng(0), np.arange(n_rows) // _ROWS_PER_GROUP
    table = pd.DataFrame(rng.normal(group[:, None] % 2, 2, (n_rows, 6))).add_prefix("feature ")
    return partial(_cold_comparison, table.assign(group=group, nlos=group % 2))


def comparisons() -> list[Comparison]:
    """The speed rows: none, since the cost of a user's method has a table of its own."""
    return []


def growths() -> list[Growth]:
    """The growth row."""
    return [Growth("`nlos-measured` on a user's table, rows", 10_000, _on_a_table)]


def remarks() -> Iterator[str]:
    """The processor time of a trivial method, once the built-in methods' scores are cached.

    If UWBKIT_AGAINST names another checkout, brackets hold our time over its time. The target is
    for a release that ran the method in the caller's process.
    """
    pythons = [Path(sys.executable)]
    if other := os.environ.get("UWBKIT_AGAINST"):
        pythons.append(Path(other, ".venv/bin/python").absolute())
    yield "| `compare`, with a trivial method | Processor time, s | Target |\n| --- | --- | --- |"
    with tempfile.TemporaryDirectory() as scratch:
        boxes = [Sandbox(python, Path(scratch, str(k))) for k, python in enumerate(pythons)]
        for task, name in _TRIVIAL_RUNS.items():
            command = f"-m uwbkit compare {task} --method mine.py:{name} --jobs 1 --out out"
            times_s = []
            for box in boxes:
                (box.folder / "mine.py").write_text(_TRIVIAL, encoding="utf-8")
                times_s.append(min(box.run(command)[0] for _ in range(3)))
            ratio = f" ({times_s[0] / times_s[1]:.2f}x)" if other else ""
            yield f"| `{task}` | {times_s[0]:.1f}{ratio} | at most 2x |"
    yield ""
