"""Saying what a long wait is for, in a terminal, a pipe or JupyterLab."""

import multiprocessing
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STATUS_FILE_VARIABLE = "UWBKIT_STATUS_FILE"  # where the notebook runner reads a kernel's status
_QUIET_S = 3.0  # a shorter wait needs no word
_REDRAW_S = 0.5
_PIPE_S = 10.0  # between lines, where a line cannot be replaced
_STDERR = 2

_waits: list[Callable[[], str]] = []  # from the outermost to the innermost


@contextmanager
def waiting(doing: str | Callable[[], str]) -> Iterator[None]:
    """If the block is slow, show what it is `doing` and the time so far, on standard error.

    `doing` is a text, or a function that gives the present one. Nested waits share one line.
    """
    _waits.append(wait := doing if callable(doing) else lambda: doing)
    finished = threading.Event()
    reporter = threading.Thread(target=_report, args=(finished,), daemon=True)
    if len(_waits) == 1 and multiprocessing.current_process().name == "MainProcess":
        reporter.start()
    try:
        yield
    finally:
        finished.set()
        if reporter.is_alive():
            reporter.join()
        _waits.remove(wait)


def _report(finished: threading.Event) -> None:
    start_s = time.monotonic()
    if finished.wait(_REDRAW_S if STATUS_FILE_VARIABLE in os.environ else _QUIET_S):
        return
    with suppress(OSError):  # such as a closed pipe
        show, pause_s = _display()
        while not finished.is_set():
            doing = ": ".join(wait() for wait in _waits.copy())
            show(f"{doing} ({time.monotonic() - start_s:.0f} s)")
            finished.wait(pause_s)
        show("")


def _display() -> tuple[Callable[[str], object], float]:
    """A function that shows a line, or clears it if given none, and the time between its calls."""
    if path := os.environ.get(STATUS_FILE_VARIABLE):
        return lambda line: Path(path).write_bytes(line.encode()), _REDRAW_S
    # A Jupyter server sets this variable. nbval's kernels lack it, so its outputs stay clean.
    if "JPY_SESSION_NAME" in os.environ and "ipykernel" in sys.modules:
        from IPython.display import DisplayHandle

        # Not a widget: a notebook that is saved with one reopens with an error there.
        (cell := DisplayHandle()).display({}, raw=True)
        return lambda line: cell.update({"text/plain": line} if line else {}, raw=True), _REDRAW_S
    # Not through sys.stderr, which has a lock that a process copied at that moment would inherit.
    if os.isatty(_STDERR):
        width = shutil.get_terminal_size().columns - 1
        return lambda line: os.write(_STDERR, f"{line:{width}.{width}}\r".encode()), _REDRAW_S
    return lambda line: line and os.write(_STDERR, f"{line}\n".encode()), _PIPE_S
