"""Moving files so that none is overwritten, and a failure undoes them all."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

Move = tuple[Path, Path]  # a file, and a place that is free when its turn comes


def move_all(moves: Sequence[Move]) -> None:
    """Make every move, in order, or none."""
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if target.exists() and not source.exists():
                shutil.move(target, source)
        for _, target in begun:
            with suppress(OSError):  # unless it holds other files
                os.removedirs(target.parent)
        raise


def numbered(folder: Path) -> Iterator[Path]:
    """`folder`, and then the same with -2, -3 and so on."""
    yield folder
    for number in itertools.count(2):
        yield folder.with_name(f"{folder.name}-{number}")
