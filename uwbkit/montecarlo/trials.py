"""A grid of cells, many trials in each, and a seed for every trial."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from uwbkit.montecarlo.tasks import run_tasks

MAX_TOTAL_TRIALS = 20_000_000  # the result is one table in memory

Cell = TypeVar("Cell")
Rows = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def trial_rng(seed: int, cell: Any, trial: int) -> np.random.Generator:
    """The generator that `run_trials` gives to one trial, so that any trial can be replayed."""
    return _generator(seed, _stream(cell), trial)


def check_trial_count(n_trials: int, n_cells: int) -> None:
    """Refuse a study that is empty or could not fit in memory."""
    if not 1 <= n_trials * n_cells <= MAX_TOTAL_TRIALS:
        raise ValueError(
            f"{n_trials:,} trials in each of {n_cells:,} cells: "
            f"a study takes 1 to {MAX_TOTAL_TRIALS:,} trials in all"
        )


def run_trials(
    trial: Callable[[Cell, np.random.Generator], Rows],
    cells: Sequence[Cell],
    *,
    n_trials: int,
    seed: int,
    label: str = "trials",
    chunk_size: int = 25,
    first_trial: int = 0,
) -> pd.DataFrame:
    """Call ``trial(cell, rng)`` `n_trials` times for each cell, a frozen dataclass.

    A trial returns one row or a list of rows. The table also has the cell's scalar fields and
    the trial's number. A trial's generator depends on the seed, the cell's values and that
    number alone, so more trials, more cells or more workers never change an earlier value.
    A field with ``metadata={"keeps_seed": True}`` has no say in it, so a sweep of it is paired.
    """
    check_trial_count(n_trials, len(cells))
    stop = first_trial + n_trials
    # Chunks end on multiples of their size, so that runs of different lengths share them.
    inner_edges = range((first_trial // chunk_size + 1) * chunk_size, stop, chunk_size)
    spans = list(pairwise([first_trial, *inner_edges, stop]))
    tasks = [(trial, cell, seed, *span) for cell in cells for span in spans]
    return pd.concat(run_tasks(_run_chunk, tasks, label=label), ignore_index=True)


def _run_chunk(
    trial: Callable[[Any, np.random.Generator], Rows], cell: Any, seed: int, start: int, stop: int
) -> pd.DataFrame:
    labels = {name: value for name, value in dataclasses.asdict(cell).items() if np.isscalar(value)}
    stream = _stream(cell)
    rows = []
    for number in range(start, stop):
        result = trial(cell, _generator(seed, stream, number))
        for row in [result] if isinstance(result, Mapping) else result:
            rows.append({**labels, "trial": number, **row})
    return pd.DataFrame(rows)


def _generator(seed: int, stream: int, trial: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, trial)))


def _stream(cell: Any) -> int:
    kept = {f.name: f.default for f in dataclasses.fields(cell) if f.metadata.get("keeps_seed")}
    text = json.dumps(_plain(dataclasses.asdict(cell) | kept), sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _plain(value: Any) -> Any:
    """The same spelling for 10, 10.0 and NumPy's 10, so that they draw the same numbers."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list | np.ndarray):
        return [_plain(item) for item in value]
    return float(value) + 0.0 if isinstance(value, Real) else value
