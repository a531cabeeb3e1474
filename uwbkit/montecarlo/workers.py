"""Where tasks run: this machine's cores, or a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import joblib

JOBS_VARIABLE = "UWBKIT_JOBS"
SCHEDULER_VARIABLE = "UWBKIT_SCHEDULER"
MAX_JOBS = 1024
_CONNECT_TIMEOUT_S = 4
_WORKER_TIMEOUT_S = 10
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


def as_finished(function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """``function(*call)`` for each call, on the workers, in the order in which they finish."""
    if not (address := scheduler_address()):
        pool = joblib.Parallel(default_n_jobs(), return_as="generator_unordered", batch_size=1)
        yield from pool(joblib.delayed(function)(*call) for call in calls)
        return
    with connect(address) as client:
        from distributed import as_completed

        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
        # Enough to keep every worker busy, without holding all the arguments in memory at once.
        n_ahead = 4 * sum(client.nthreads().values())
        running = as_completed(loop=client.loop)
        for call in calls:
            running.add(client.submit(function, *call, pure=False))
            if running.count() >= n_ahead:
                yield next(running).result()
        yield from (future.result() for future in running)


def default_n_jobs() -> int:
    """``UWBKIT_JOBS``, or the number of cores."""
    text = str(_CHOSEN.get()[0] or os.environ.get(JOBS_VARIABLE) or joblib.cpu_count())
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{JOBS_VARIABLE} must be a positive whole number, not {text!r}")
    return int(text)
