"""Standard input and output as the ends of a live pipeline."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_BACKLOG = 100_000  # lines: minutes of any board, which covers the first run's compiling
_LONGEST_LINE = 1_000_000  # characters: the reader refuses a line that reaches this
_WAKE_S = 0.1
_LONGEST_PIECE = 2_000  # lines: a backlog is worked off in pieces, so that rows keep coming


class Arrivals:
    """The lines of standard input, each with its time of arrival in seconds since 1970.

    A thread takes them, so that a line is stamped when it comes, however busy the tracker is.
    Iterating gives pieces: the lines that have come since the last. In a silence they are empty.
    """

    def __init__(self) -> None:
        self.stopped_by = 0
        self._queue: queue.Queue[tuple[str, float] | OSError | None] = queue.Queue(_BACKLOG)
        threading.Thread(target=self._listen, args=[sys.stdin.fileno()], daemon=True).start()

    def _listen(self, descriptor: int) -> None:
        origin_s = time.time() - time.perf_counter()  # the wall clock may be set back
        try:
            # Not sys.stdin, whose lock Python needs in order to exit.
            with open(
                descriptor, encoding="utf-8-sig", errors="backslashreplace", closefd=False
            ) as file:
                while line := file.readline(_LONGEST_LINE):
                    self._queue.put((line, origin_s + time.perf_counter()))
                    if len(line) == _LONGEST_LINE:
                        break
            self._queue.put(None)
        except OSError as error:  # as when the board is unplugged
            self._queue.put(error)

    def __iter__(self) -> Iterator[list[tuple[str, float]]]:
        while not self.stopped_by:
            items = []
            with suppress(queue.Empty):
                items.append(self._queue.get(timeout=_WAKE_S))
                while len(items) < _LONGEST_PIECE:
                    items.append(self._queue.get_nowait())
            yield [item for item in items if isinstance(item, tuple)]
            if items and items[-1] is None:
                return
            if items and isinstance(items[-1], OSError):
                raise items[-1]

    @contextmanager
    def until_signalled(self) -> Iterator[None]:
        """Let Ctrl-C end the input between two lines. A second one interrupts at once."""

        def stop(number: int, _: object) -> None:
            self.stopped_by = number
            signal.signal(number, usual[signal.Signals(number)])

        usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        for number in usual:
            signal.signal(number, stop)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)


@contextmanager
def until_closed() -> Iterator[None]:
    """End the block quietly if the reader of standard output leaves, as ``head`` does."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
