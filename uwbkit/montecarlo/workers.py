"""Where tasks run: this machine's cores, or a Dask cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import joblib

JOBS_VARIABLE = "UWBKIT_JOBS"
SCHEDULER_VARIABLE = "UWBKIT_SCHEDULER"
MAX_JOBS = 1024
_CONNECT_TIMEOUT_S = 4
_CHOSEN = ContextVar[tuple[int | None, str | None]]("workers", default=(None, None))


@contextmanager
def chosen(jobs: int | None, scheduler: str | None) -> Iterator[None]:
    """Within the block, these take precedence over the environment's variables."""
    if jobs is not None and jobs not in range(1, MAX_JOBS + 1):
        raise ValueError(f"`jobs` must be from 1 to {MAX_JOBS}, not {jobs}")
    if address := scheduler or scheduler_address():
        connect(address).close()  # refuses before the work
    token = _CHOSEN.set((jobs, scheduler))
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def scheduler_address() -> str | None:
    """The Dask scheduler that ``UWBKIT_SCHEDULER`` names, if any."""
    return _CHOSEN.get()[1] or os.environ.get(SCHEDULER_VARIABLE) or None


def connect(address: str) -> Any:
    """A client of the Dask scheduler at `address`, or a prompt ValueError."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('a scheduler needs the dask extra: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"no Dask scheduler answers at {address} (expected tcp://HOST:PORT): {error}"
        ) from None
    return client


@contextmanager
def workers(n_tasks: int) -> Iterator[joblib.Parallel]:
    """A joblib pool that yields results as they finish."""
    options = {"return_as": "generator_unordered", "batch_size": 1}
    if address := scheduler_address():
        with connect(address), joblib.parallel_config(backend="dask") as config:
            # Told that the cluster has one thread, joblib would run everything in this process.
            n_threads = config["backend"].effective_n_jobs
            config["backend"].effective_n_jobs = lambda n_jobs: max(2, n_threads(n_jobs))
            yield joblib.Parallel(n_jobs=-1, pre_dispatch="4 * n_jobs", **options)
    else:
        # Without max_nbytes, large arguments would turn into read-only memory maps.
        yield joblib.Parallel(
            n_jobs=default_n_jobs() if n_tasks > 1 else 1, max_nbytes=None, **options
        )


def default_n_jobs() -> int:
    """``UWBKIT_JOBS``, or the number of cores."""
    text = str(_CHOSEN.get()[0] or os.environ.get(JOBS_VARIABLE) or joblib.cpu_count())
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{JOBS_VARIABLE} must be a positive whole number, not {text!r}")
    return int(text)
