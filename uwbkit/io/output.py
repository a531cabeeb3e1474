"""Writing files so that a failure loses nothing and text stays text."""

import csv
import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, starmap
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

_FORMULA_START = r"^(?=[=+\-@\t\r])"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds.

    An existing file keeps its mode.
    """
    path = path.resolve()  # write through a symbolic link, not over it
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        mode = path.stat().st_mode if path.exists() else None
        if mode is not None:
            scratch.touch(0o600)  # private until it is whole, in case the old file is
        yield scratch
        if mode is not None:
            scratch.chmod(mode)
        scratch.replace(path)
    except (AttributeError, zlib.error) as error:
        # Matplotlib's PDF writer trips over its own state when the disk fills.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_table(table: pd.DataFrame, path: Path | TextIO) -> None:
    """Write a CSV without its index. Text that a spreadsheet would run gets a leading ``'``."""
    safe = table.copy(deep=False)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        safe[name] = safe[name].astype(object).replace(_FORMULA_START, "'", regex=True)
    safe.columns = safe.columns.astype(str).str.replace(_FORMULA_START, "'", regex=True)
    with replacing(path) if isinstance(path, Path) else nullcontext(path) as target:
        safe.to_csv(target, index=False, lineterminator="\n")


def write_rows(rows: Iterable[dict[str, Any]], path: Path | TextIO, decimals: int) -> None:
    """The same, a row at a time. Each is flushed, and an old file stays until the first comes."""

    def cell(name: str, value: Any) -> Any:
        if isinstance(value, str):
            return value if re.fullmatch(r"-[\d.]+", value) else re.sub(_FORMULA_START, "'", value)
        return value if name == "time_s" else round(float(value), decimals)

    rows = iter(rows)
    if (first := next(rows, None)) is None:
        return
    with (
        path.open("w", encoding="utf-8", newline="")
        if isinstance(path, Path)
        else nullcontext(path)
    ) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(first)
        for row in chain([first], rows):
            writer.writerow(starmap(cell, row.items()))
            file.flush()


def check_output(path: Path, name: str, taken: Iterable[Path | None]) -> None:
    """Refuse a place that cannot be written, or that is `taken` by another file of the same job."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{name} {path} is not a plain file: give a file's name")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"the folder of {name} {path} does not exist: create it first")
    if any(_same_file(path, other) for other in taken if other):
        raise ValueError(f"{name} {path} is already a file of this run: choose another name")


def check_folder(path: Path, name: str) -> None:
    """Refuse a folder that cannot be made, or written to."""
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{name} {path}: {nearest} is not a folder that you can write to")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
