"""Writing files so that a failure loses nothing and text stays text."""

import hashlib
import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import starmap
from pathlib import Path
from typing import TextIO

import pandas as pd

_FORMULA_START = r"^(?=[=+\-@\t\r])"
_CHECKSUMS = ".uwbkit.sha256"  # in a folder of results: each file as uwbkit wrote it


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds.

    An existing file keeps its mode.
    """
    path, suffix = path.resolve(), path.suffix  # write through a symbolic link, not over it
    scratch = path.with_name(f".{uuid.uuid4().hex}{suffix}")
    try:
        mode = path.stat().st_mode if path.exists() else None
        if mode is not None:
            scratch.touch(0o600)  # private until it is whole, in case the old file is
        yield scratch
        if mode is not None:
            scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_table(table: pd.DataFrame, path: Path | TextIO, *, header: bool = True) -> None:
    """Write a CSV without its index. Text that a spreadsheet would run gets a leading ``'``."""
    safe = table.copy(deep=False)
    for name in safe.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        safe[name] = safe[name].astype(object).replace(_FORMULA_START, "'", regex=True)
    safe.columns = safe.columns.astype(str).str.replace(_FORMULA_START, "'", regex=True)
    with replacing(path) if isinstance(path, Path) else nullcontext(path) as target:
        safe.to_csv(target, index=False, header=header, lineterminator="\n")


def check_output(path: Path, name: str, taken: Iterable[Path | None]) -> None:
    """Refuse a place that cannot be written, or that is `taken` by another file of the same job."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{name} {path} is not a plain file: give a file's name")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"the folder of {name} {path} does not exist: create it first")
    for other in filter(None, taken):
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise ValueError(f"{name} {path} is already a file of this run: choose another name")


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that cannot be written to, or where one of `names` is the user's file.

    The user names the folder but not the files in it. So a file there may be replaced only if
    uwbkit wrote it and it is unchanged since. That also protects every input of the command.
    """
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} is not a folder that you can write to")
    if theirs := [
        name for name in names if (folder / name).exists() and not _is_ours(folder / name)
    ]:
        raise ValueError(
            f"will not replace {', '.join(theirs)} in {folder}, which may be your own work: "
            "move or delete what is named, or choose another folder"
        )


@contextmanager
def writing_into(
    folder: Path, names: Collection[str], stale: Iterable[str] = ()
) -> Iterator[dict[str, Path]]:
    """Yield a scratch path for each of `names`, under the rule of `check_folder`.

    No old file is replaced until all the new ones are written. `stale` names the files that the
    same command writes with other options. They are deleted, unless they are the user's.
    """
    check_folder(folder, names)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        yield (new := {name: files.enter_context(replacing(folder / name)) for name in names})
        # Recorded before the files move in, so that a run killed in between can be repeated.
        with (folder / _CHECKSUMS).open("ab") as record:
            record.writelines(starmap(_checksum_line, new.items()))
    for path in filter(_is_ours, (folder / name for name in stale)):
        path.unlink()


def _is_ours(path: Path) -> bool:
    record = path.with_name(_CHECKSUMS)
    is_plain = path.is_file() and not path.is_symlink()  # uwbkit makes no links
    return is_plain and record.is_file() and _checksum_line(path.name, path) in record.read_bytes()


def _checksum_line(name: str, path: Path) -> bytes:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {name}\n".encode()
