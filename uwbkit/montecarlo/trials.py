"""A grid of cells, many trials in each, and a seed for every trial."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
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


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Some consecutive trials of one cell: the unit of parallel work and of the cache."""

    cell: Any
    seed: int
    start: int
    stop: int

    def __iter__(self) -> Iterator[tuple[dict[str, Any], np.random.Generator]]:
        """For each trial: the cell's scalar fields with the trial's number, and its generator."""
        labels = {name: v for name, v in dataclasses.asdict(self.cell).items() if np.isscalar(v)}
        stream = _stream(self.cell)
        for number in range(self.start, self.stop):
            yield labels | {"trial": number}, _generator(self.seed, stream, number)


def chunks(
    cells: Sequence[Any], *, n_trials: int, seed: int, chunk_size: int = 25, first_trial: int = 0
) -> list[Chunk]:
    """`n_trials` trials for each cell, which is a frozen dataclass.

    A trial's generator depends on the seed, the cell's values and the trial's number alone, so
    more trials, more cells or more workers never change an earlier value. A field with
    ``metadata={"keeps_seed": True}`` has no say in it, so a sweep of that field is paired.
    """
    check_trial_count(n_trials, len(cells))
    stop = first_trial + n_trials
    # Chunks end on multiples of their size, so that runs of different lengths share them.
    inner_edges = range((first_trial // chunk_size + 1) * chunk_size, stop, chunk_size)
    spans = list(pairwise([first_trial, *inner_edges, stop]))
    return [Chunk(cell, seed, *span) for cell in cells for span in spans]


def run_trials(
    trial: Callable[[Cell, np.random.Generator], Rows],
    cells: Sequence[Cell],
    *,
    label: str = "trials",
    **size: int,
) -> pd.DataFrame:
    """Call ``trial(cell, rng)`` for each trial of ``chunks(cells, **size)``.

    A trial returns one row or a list of rows. The table also has the cell's scalar fields and
    the trial's number. To compare methods on such trials, use `uwbkit.tasks.loop` instead.
    """
    tasks = [(trial, chunk) for chunk in chunks(cells, **size)]
    return pd.concat(run_tasks(_run_chunk, tasks, label=label), ignore_index=True)


def _run_chunk(trial: Callable[[Any, np.random.Generator], Rows], chunk: Chunk) -> pd.DataFrame:
    rows = []
    for labels, rng in chunk:
        result = trial(chunk.cell, rng)
        rows += [{**labels, **row} for row in ([result] if isinstance(result, Mapping) else result)]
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
