"""Deterministic calls, run in parallel and cached."""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

import cloudpickle

from uwbkit.montecarlo import cache, isolation, workers
from uwbkit.montecarlo.fingerprint import running_source_hash
from uwbkit.montecarlo.keys import Hasher
from uwbkit.montecarlo.packing import own_modules_by_value, pack
from uwbkit.progress import waiting

Result = TypeVar("Result")
_Call = tuple[Callable[..., Any], tuple[Any, ...], bytes | None]  # function, arguments and key
_Outcome = tuple[Any, isolation.Stamps]  # the result, and the files that were read for it
_Classes = dict[bytes, type]


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    *,
    label: str = "tasks",
    here: bool = False,
) -> list[Result]:
    """``[function(*arguments) for arguments in tasks]``, in parallel and through the cache.

    Each result is stored as soon as it is finished, so a killed run resumes. It is recomputed
    when the arguments, the package or a file that it read have changed. Code typed in a notebook
    counts by value, with every global that it reaches. A task runs every time if it reaches a
    module of your own, another installed package, the clock, a random generator or `NeverCached`.
    With `here`, all run in this process. `label` says what a long wait is for.
    """
    limit_bytes, source, hasher = cache.limit_bytes(), running_source_hash(), Hasher()
    calls = {
        i: (function, tuple(task), hasher.key((function, task))) for i, task in enumerate(tasks)
    }
    entries = {
        index: hashlib.sha256(source.encode() + key).hexdigest()
        for index, (_, _, key) in calls.items()
        if source and key
    }
    outcomes: dict[int, _Outcome] = {}
    for index, entry in entries.items():
        with suppress(KeyError):
            outcome = _load_outcome(cache.load(entry), hasher.classes)
            if isolation.unchanged(outcome[1]):
                outcomes[index] = outcome
    if missing := {index: call for index, call in calls.items() if index not in outcomes}:
        if here or not (
            workers.scheduler_address() or min(workers.default_n_jobs(), len(missing)) > 1
        ):
            finished = _in_this_process(missing)
        else:
            finished = _on_workers(missing, hasher.classes, source)
        with waiting(lambda: f"{label}, {len(outcomes)} of {len(calls)} done"):
            for index, outcome, source_that_ran in finished:
                outcomes[index] = outcome
                if index in entries and source_that_ran == source:
                    with suppress(pickle.PicklingError, TypeError):  # it cannot be stored
                        cache.store(entries[index], _dump_outcome(outcome, hasher.classes))
        with suppress(OSError):
            cache.shrink(limit_bytes)
    for _, stamps in outcomes.values():
        isolation.pass_to_caller(stamps)
    return [outcomes[index][0] for index in calls]


def cached(function: Callable[..., Result], *arguments: Any) -> Result:
    """One call in this process, through the cache."""
    return run_tasks(function, [arguments], label="computing", here=True)[0]


def _in_this_process(calls: dict[int, _Call]) -> Iterator[tuple[int, _Outcome, str | None]]:
    for index, call in calls.items():
        yield index, isolation.call(*call), running_source_hash()


def _on_workers(
    calls: dict[int, _Call], classes: _Classes, source: str | None
) -> Iterator[tuple[int, _Outcome, str | None]]:
    required = (source or "edited") if workers.scheduler_address() else None
    # Only a task without a key can reach a module of the user's.
    with nullcontext() if all(key for _, _, key in calls.values()) else own_modules_by_value():
        packed = ((i, pack((call, classes)), required) for i, call in calls.items())
        for index, outcome, source_that_ran in workers.as_finished(_work, packed):
            yield index, _load_outcome(outcome, classes), source_that_ran


def _work(index: int, packed: bytes, required: str | None) -> tuple[int, bytes, str | None]:
    """A worker's side of one task. On a cluster, its source hash must be the `required` one."""
    if required and required != running_source_hash():
        raise ValueError(
            "a Dask worker has other source or library versions than this process: install the "
            "same on the cluster, and after an edit restart both its workers and this process"
        )
    call, classes = pickle.loads(packed)
    return index, _dump_outcome(isolation.call(*call), classes), running_source_hash()


def _dump_outcome(outcome: _Outcome, classes: _Classes) -> bytes:
    """A pickle in which a notebook's class is only a hash.

    If cloudpickle carried the class back, it would replace the methods of the notebook's own
    class by copies, which no longer see the notebook's globals.
    """
    hashes = {id(each): digest for digest, each in classes.items()}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> bytes | None:
            return hashes.get(id(item))

    file = io.BytesIO()
    (Pickler if classes else cloudpickle.Pickler)(file).dump(outcome)  # the hook is slow
    return file.getvalue()


def _load_outcome(packed: bytes, classes: _Classes) -> _Outcome:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, digest: bytes) -> type:
            return classes[digest]

    outcome: _Outcome = Unpickler(io.BytesIO(packed)).load()
    return outcome
