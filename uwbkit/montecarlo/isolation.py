"""Calling a task so that its result depends on its key, and on files that we know of."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from uwbkit.montecarlo import cache
from uwbkit.montecarlo.fingerprint import LIBRARY_FOLDERS, PACKAGE
from uwbkit.resources import DATA

Stamps = dict[str, tuple[int, ...] | None]  # for each path, what `_stamp` gave when it was read

_NOT_INPUTS = (*LIBRARY_FOLDERS, str(PACKAGE), str(DATA), "/proc", "/sys", "/dev")
_CACHE_SUFFIXES = (cache.SUFFIX, ".nbi", ".nbc")  # ours and numba's
_FILES_READ = ContextVar[Stamps | None]("files_read", default=None)


def call(
    function: Callable[..., Any], arguments: tuple[Any, ...], key: bytes | None
) -> tuple[Any, Stamps]:
    """The result of ``function(*arguments)``, and the files and folders that the call read.

    A library call that is given no seed draws from NumPy's global generator. If the task has a
    `key`, that seeds the generator, so the stored result is the one that a rerun would give.
    """
    stamps: Stamps = {}
    state = np.random.get_state()  # noqa: NPY002
    with one_thread():
        token = _FILES_READ.set(stamps)
        try:
            if key:
                np.random.seed(list(key))  # noqa: NPY002
            return function(*arguments), stamps
        finally:
            _FILES_READ.reset(token)
            if key:
                np.random.set_state(state)  # noqa: NPY002


def one_thread() -> Any:
    """Limit BLAS and OpenMP, for good or for a ``with`` block. Threads sum in another order."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


def unchanged(stamps: Stamps) -> bool:
    """Whether these files are still as they were read."""
    return all(_stamp(path) == stamp for path, stamp in stamps.items())


def pass_to_caller(stamps: Stamps) -> None:
    """If this code runs inside a task, that task depends on these files too."""
    if (outer := _FILES_READ.get()) is not None:
        outer.update(stamps | outer)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _note_reading(event: str, details: tuple[Any, ...]) -> None:
    """Python calls this audit hook whenever any code opens a file or lists a folder."""
    if event not in ("open", "os.listdir", "os.scandir") or _FILES_READ.get() is None:
        return
    if isinstance(details[0], int) or (event == "open" and details[2] & os.O_WRONLY):
        return
    if sys._getframe(1).f_globals.get("__name__", "").startswith(("importlib", "zipimport")):
        return
    path = Path(os.fsdecode(details[0] or "."))
    is_cache = path.suffix in _CACHE_SUFFIXES or path == cache.folder()
    if not is_cache and not any(path.is_relative_to(folder) for folder in _NOT_INPUTS):
        pass_to_caller({str(path): _stamp(str(path))})


@lru_cache(maxsize=1)
def _thread_pools(_n_modules: int) -> ThreadpoolController:
    """The search takes as long as a small task, and only an import can bring another pool."""
    return ThreadpoolController()


sys.addaudithook(_note_reading)
