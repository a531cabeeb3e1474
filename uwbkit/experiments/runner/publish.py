"""Moving a finished run into the results folder.

Afterwards the folder holds only what this request gives or would give. Whatever else an earlier
run left is moved to ``previous/``, where nothing is ever overwritten.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
from filelock import FileLock

from uwbkit.experiments import claims
from uwbkit.experiments.runner.moves import Move, move_all, numbered
from uwbkit.experiments.runner.record import NotebookRecord, read_record, write_record
from uwbkit.output import write_table

Records = dict[str, NotebookRecord]

_CHECKSUMS = ".checksums"  # of the files as runs wrote them, which tells a user's edits apart
# run.json leaves first and arrives last, so that it never stands over another run's files.
_INDEX = (_CHECKSUMS, "claims.csv", "run.json")
_MAX_FILES_NAMED = 5


def check_folder(out: Path, names: Iterable[str]) -> None:
    """Raise ValueError if the results of these notebooks must not be written to `out`."""
    unrecorded = set(names) - set(_records(out))
    is_clone = (out / "uwbkit" / "__init__.py").exists()
    if is_clone or any((out / "notebooks" / f"{name}.ipynb").exists() for name in unrecorded):
        raise ValueError(
            f"results in {out} would replace the source notebooks in {out / 'notebooks'}, which no "
            "run wrote: choose another folder for them"
        )


def publish(
    out: Path, staging: Path, finished: Records, is_current: Callable[[str, NotebookRecord], bool]
) -> list[str]:
    """Publish the notebooks `finished` under `staging`. Returns notes on what they displaced.

    After a failure `out` holds its earlier results, and the new ones in ``unpublished/``.
    """
    new = staging / "new"
    try:
        move_all([(staging / n / file, new / file) for n in finished for file in finished[n].files])
        _write_index(new, finished, dict.fromkeys(finished, new))
        with FileLock(out / ".lock"):
            return _replace_results(out, new, finished, is_current)
    except BaseException as error:
        rescued = next(folder for folder in numbered(out / "unpublished") if not folder.exists())
        shutil.move(new if new.exists() else staging, rescued)
        if isinstance(error, OSError | ValueError):
            raise OSError(
                f"could not replace the results in {out} ({error}). The new ones are in {rescued}"
            ) from None
        raise


def _replace_results(
    out: Path, new: Path, finished: Records, is_current: Callable[[str, NotebookRecord], bool]
) -> list[str]:
    earlier, index = _records(out), new.with_name("index")
    kept = {
        name: record
        for name, record in earlier.items()
        if name not in finished
        and all((out / file).exists() for file in record.files)
        and is_current(name, record)
    }
    _write_index(index, kept | finished, dict.fromkeys(kept, out) | dict.fromkeys(finished, new))
    arriving = {file: new / file for file in _files(finished)} | {f: index / f for f in _INDEX}
    written = _read_checksums(out)
    checksums = [line for line in written if line.partition("  ")[2] in _files(kept)]
    checksums += [_checksum(file, path) for file, path in arriving.items() if file != _CHECKSUMS]
    (index / _CHECKSUMS).write_text("\n".join(sorted(checksums)) + "\n", encoding="utf-8")

    def may_be_edited(file: str) -> bool:
        return file != _CHECKSUMS and _checksum(file, out / file) not in {*written, *checksums}

    moves, notes = [], []
    trash = new.with_name("discarded")

    def set_aside(files: list[str], label: str) -> Path:
        folder, to_folder = _moves_aside(out, files, out / "previous" / label, trash)
        moves.extend(to_folder)
        if edited := list(filter(may_be_edited, files)):
            notes.append(f"Kept in {folder}, as you may have changed them: {_listed(edited)}")
        return folder

    in_the_way = [file for file in reversed(arriving) if (out / file).exists()]
    replaceable = [file for file in in_the_way if file in _INDEX and not may_be_edited(file)]
    moves += [(out / file, trash / file) for file in replaceable]
    set_aside([f for f in in_the_way if f not in {*replaceable, *_files(earlier)}], "unrecorded")
    for name, record in earlier.items():
        if name in kept:
            continue
        present = [file for file in record.files if (out / file).exists()]
        identity = json.dumps([record.source, record.parameters], sort_keys=True)
        folder = set_aside(present, f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}")
        if not (folder / "run.json").exists():
            write_record({name: record}, index / f"{name}.json")
            moves.append((index / f"{name}.json", folder / "run.json"))
        if name not in finished:
            notes.append(f"{name}: made from other parameters or source, so moved to {folder}")
    move_all([*moves, *((path, out / file) for file, path in arriving.items())])
    return notes


def _moves_aside(out: Path, files: list[str], wanted: Path, trash: Path) -> tuple[Path, list[Move]]:
    """The first folder like `wanted` with no other version of these files, and the moves to it."""
    folder = next(
        folder
        for folder in numbered(wanted)
        if all(
            (folder / file).read_bytes() == (out / file).read_bytes()
            for file in files
            if (folder / file).exists()
        )
    )
    return folder, [
        (out / file, (trash if (folder / file).exists() else folder) / file) for file in files
    ]


def _records(out: Path) -> Records:
    return read_record(out / "run.json") if (out / "run.json").exists() else {}


def _files(records: Records) -> list[str]:
    return [file for record in records.values() for file in record.files]


def _checksum(file: str, path: Path) -> str:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {file}"


def _read_checksums(out: Path) -> list[str]:
    path = out / _CHECKSUMS
    return path.read_text(encoding="utf-8").splitlines() if path.exists() else []


def _listed(files: list[str]) -> str:
    notebooks_first = sorted(files, key=lambda file: not file.endswith(".ipynb"))
    more = f" and {len(files) - _MAX_FILES_NAMED} more" if len(files) > _MAX_FILES_NAMED else ""
    return ", ".join(notebooks_first[:_MAX_FILES_NAMED]) + more


def _write_index(folder: Path, records: Records, homes: dict[str, Path]) -> None:
    """Write ``run.json`` and the ledger of every claim, from each notebook's tables in its home."""
    folder.mkdir(exist_ok=True)
    write_record(records, folder / "run.json")
    listed = claims.load_claims()
    parts = []
    for name in sorted({claim.notebook for claim in listed}):
        file = f"tables/claims_{name}.csv"
        if name in records and file in records[name].files:
            parts.append(pd.read_csv(homes[name] / file, dtype={"published": str}))
        else:
            parts.append(claims.judge([c for c in listed if c.notebook == name], {}, {}))
    write_table(pd.concat(parts, ignore_index=True), folder / "claims.csv")
