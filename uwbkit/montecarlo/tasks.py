"""Deterministic calls, run in parallel and remembered."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from uwbkit.montecarlo import cache
from uwbkit.montecarlo.fingerprint import modules_named_by, source_fingerprint
from uwbkit.montecarlo.progress import with_progress
from uwbkit.montecarlo.user_code import UserCode
from uwbkit.montecarlo.workers import scheduler_address, workers

Result = TypeVar("Result")
_Source = tuple[frozenset[str], str]  # modules, and their fingerprint


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    *,
    label: str = "tasks",
    here: bool = False,
) -> list[Result]:
    """``[function(*arguments) for arguments in tasks]``, in parallel and through the cache.

    The result must depend on the arguments and the source alone. Each is stored as soon as it
    is finished, so a killed run resumes. Code that has no file of its own, such as a function
    typed in a notebook, runs every time. So does code of another installed package, and a task
    that holds a `UserCode`. With `here`, all run in this process and show no progress.
    """
    limit_bytes = cache.limit_bytes()
    sources = _sources(function, tasks)
    keys = [
        joblib.hash((source[1], function, arguments), "sha1")
        if source and UserCode.__module__ not in source[0]
        else None
        for source, arguments in zip(sources, tasks, strict=True)
    ]
    results: dict[int, Result] = {}
    for index, key in enumerate(keys):
        try:
            if key:
                results[index] = cache.load(key)
        except KeyError:
            continue
    missing = [index for index in range(len(tasks)) if index not in results]
    if missing:
        remote = not here and scheduler_address() is not None
        with nullcontext(joblib.Parallel(1)) if here else workers(len(missing)) as pool:
            # Arguments travel inside one tuple, since Dask would scatter bare arrays to a
            # single worker and lose them with it.
            finished = pool(
                joblib.delayed(_execute)(index, function, tuple(tasks[index]), sources[index])
                for index in missing
            )
            finished = finished if here else with_progress(finished, len(missing), label)
            for index, result, same_source in finished:
                if remote and not same_source:
                    raise ValueError(
                        "a Dask worker has other source or library versions than this process: "
                        "install the same on the cluster and restart its workers"
                    )
                results[index] = result
                if same_source and (key := keys[index]):
                    cache.store(key, result)
        cache.shrink(limit_bytes)
    return [results[index] for index in range(len(tasks))]


def cached(function: Callable[..., Result], *arguments: Any) -> Result:
    """One call in this process, through the cache."""
    return run_tasks(function, [arguments], here=True)[0]


def _sources(
    function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]
) -> list[_Source | None]:
    named = [modules_named_by((function, arguments)) for arguments in tasks]
    known = {
        modules: (modules, fingerprint)
        for modules in set(named)
        if modules and (fingerprint := source_fingerprint(modules))
    }
    return [known.get(modules) if modules else None for modules in named]


def _execute(
    index: int, function: Callable[..., Result], arguments: tuple[Any, ...], source: _Source | None
) -> tuple[int, Result, bool]:
    # A threaded BLAS sums in another order, which changes last digits.
    with _thread_pools(len(sys.modules)).limit(limits=1):
        result = function(*arguments)
    return index, result, source is None or source_fingerprint(source[0]) == source[1]


@lru_cache(maxsize=1)
def _thread_pools(_n_modules: int) -> ThreadpoolController:
    """The search takes as long as a small task, and only an import can bring another pool."""
    return ThreadpoolController()
