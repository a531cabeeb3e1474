"""A progress bar that reaches a terminal or JupyterLab and stays out of saved outputs."""

import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

PROGRESS_FILE_VARIABLE = "UWBKIT_PROGRESS_FILE"

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
    """Pass `items` through, showing how many have come and how long the rest will take."""
    if path := os.environ.get(PROGRESS_FILE_VARIABLE):
        return _reported(items, total, label, Path(path))
    # A Jupyter server sets this variable. nbval's kernels lack it, and have no terminal either.
    if "JPY_SESSION_NAME" in os.environ:
        return tqdm(items, total=total, desc=label, unit="chunk", leave=False, file=_CellLine())
    return tqdm(items, total=total, desc=label, unit="chunk", leave=False, disable=None)


class _CellLine(io.TextIOBase):
    """One line of a cell's output, which each write replaces.

    A widget would do as well, but a notebook that is saved with one reopens with an error there.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle = DisplayHandle()
        self._handle.display({}, raw=True)

    def write(self, text: str) -> int:
        self._handle.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)
        return len(text)


def _reported(items: Iterable[Item], total: int, label: str, path: Path) -> Iterator[Item]:
    """The notebook runner owns the terminal, and draws the bar from these lines."""
    with path.open("a", encoding="utf-8") as report:
        print(json.dumps([label, 0, total]), file=report, flush=True)
        for done, item in enumerate(items, start=1):
            print(json.dumps([label, done, total]), file=report, flush=True)
            yield item


class RemoteBar:
    """The terminal's end of the progress that a kernel reports into the file at `path`."""

    def __init__(self, path: Path, prefix: str) -> None:
        self.path, self._prefix = path, prefix
        path.touch()
        self._report = path.open(encoding="utf-8")
        self._bar = tqdm(disable=True)

    def update(self) -> None:
        """Draw what has been reported since the last call."""
        for line in self._report.readlines():
            label, done, total = json.loads(line)
            if done == 0:
                text = f"{self._prefix} {label}"
                self._bar = tqdm(total=total, desc=text, unit="chunk", leave=False, disable=None)
            self._bar.update(done - self._bar.n)
            if done == total:
                self._bar.close()

    def close(self) -> None:
        """Clear the bar and release the file."""
        self._bar.close()
        self._report.close()
