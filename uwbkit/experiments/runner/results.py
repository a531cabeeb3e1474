"""The results folder: its record ``run.json``, and how a finished run enters it.

After a run, the folder holds only what that request gives or would give. Before any file is
replaced, the earlier results go whole to a folder under ``previous/``. So nothing needs to know
which files the user has edited.
"""

import hashlib
import itertools
import json
import os
import platform
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic
from filelock import FileLock

import uwbkit
from uwbkit.experiments import claims
from uwbkit.montecarlo.fingerprint import library_versions
from uwbkit.output import write_table

FORMAT = 1
_INDEX = ("claims.csv", "run.json")
_RESULT_FILE = re.compile(r"(notebooks|figures|tables)/\w[\w.-]*")
_TIMES = re.compile(rb'"finished": "[\dT:+-]+",\s+"duration_s": [\d.]+')


class NotebookRecord(pydantic.BaseModel):
    """One notebook's run."""

    parameters: dict[str, Any]
    departures: list[str]
    source: str
    finished: str
    duration_s: float
    files: list[str]

    @pydantic.field_validator("files")
    @classmethod
    def _stay_inside_the_folder(cls, files: list[str]) -> list[str]:
        if not all(_RESULT_FILE.fullmatch(name) for name in files):
            raise ValueError("a listed file is not a notebook, figure or table")
        return files


Records = dict[str, NotebookRecord]


def read_record(path: Path) -> Records:
    """The notebooks that a ``run.json`` lists."""
    try:
        content = json.loads(path.read_bytes())
        version, listed = content["format"], content["notebooks"]
        if version == FORMAT and all(re.fullmatch(r"\d\d_\w+", name) for name in listed):
            return pydantic.TypeAdapter(Records).validate_python(listed)
    except (ValueError, KeyError, TypeError):
        pass
    raise ValueError(f"{path} is not a run.json of format {FORMAT}, which this version reads")


def check_folder(out: Path, names: Iterable[str]) -> None:
    """Raise ValueError if the results of these notebooks must not be written to `out`."""
    unrecorded = {f"notebooks/{name}.ipynb" for name in names} - set(_files(_records(out)))
    is_clone = (out / "uwbkit" / "__init__.py").exists()
    if is_clone or any((out / file).exists() for file in unrecorded):
        raise ValueError(
            f"results in {out} would replace the source notebooks in {out / 'notebooks'}, which no "
            "run wrote: choose another folder for them"
        )


@contextmanager
def staging_folder(out: Path) -> Iterator[Path]:
    """Yield a new folder in `out`, and delete it afterwards. Delete those of killed runs first."""
    for folder in out.glob(".running-*/"):
        # The lock of a live run times out, which is an OSError.
        with suppress(OSError), _owning(folder):
            pass
    folder = out.resolve() / f".running-{uuid.uuid4().hex[:8]}"
    with _owning(folder):
        folder.mkdir()
        yield folder


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold a lock that ends with this process, however it dies. Delete the folder on leaving."""
    lock = FileLock(f"{folder}.lock", timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def publish(
    out: Path, staging: Path, finished: Records, is_current: Callable[[str, NotebookRecord], bool]
) -> Path | None:
    """Move the files of the notebooks `finished` under `staging` into `out`.

    Returns the folder that holds the earlier results, or None if there was no need for one.
    After a failure, `out` holds its earlier results, and the new ones in ``unpublished/``.
    """
    new = {file: staging / name / file for name in finished for file in finished[name].files}
    try:
        with FileLock(out / ".lock"):
            earlier = _records(out)
            current = {
                name: record
                for name, record in earlier.items()
                if all((out / file).exists() for file in record.files) and is_current(name, record)
            }
            records = current | {
                name: _joined(finished[name], current.get(name)) for name in finished
            }
            after = {file: new.get(file, out / file) for file in _files(records)}
            after |= _write_index(staging, records, after)
            before = {f: out / f for f in [*_files(earlier), *after] if (out / f).exists()}
            return _replace(out, before, after, staging / "duplicate")
    except (OSError, ValueError) as error:
        rescued = _unused(out / "unpublished")
        _copy(new | _write_index(staging, finished, new), rescued)
        raise OSError(
            f"could not replace the results in {out} ({error}). The new ones are in {rescued}"
        ) from None


def _joined(new: NotebookRecord, current: NotebookRecord | None) -> NotebookRecord:
    """A run of one figure adds to the notebook's results, if those are still current."""
    if current is None or any(file.endswith(".ipynb") for file in new.files):
        return new
    return current.model_copy(update={"files": sorted({*current.files, *new.files})})


def _replace(
    out: Path, before: dict[str, Path], after: dict[str, Path], discarded: Path
) -> Path | None:
    """Turn `out` from the files `before` into those `after`, each given by name and place."""
    content = _content_hash(before)
    copies = [
        folder
        for folder in out.glob(f"previous/*-{content[:8]}*")
        if _content_hash({file: folder / file for file in before}) == content
    ]
    is_kept_anyway = bool(copies) or not before or content == _content_hash(after)
    aside = discarded if is_kept_anyway else _unused(out / f"previous/{date.today()}-{content[:8]}")
    staying = {file: path for file, path in before.items() if after.get(file) == path}
    # run.json leaves first and arrives last, so that it never stands over another run's files.
    moves = [(before[file], aside / file) for file in reversed(before) if file not in staying]
    moves += [(after[file], out / file) for file in after if file not in staying]
    if not is_kept_anyway:
        moves += [(path, aside / file) for file, path in _copy(staying, discarded).items()]
    _move_all(moves)
    return next(iter(copies), None) if is_kept_anyway else aside


def _content_hash(files: Mapping[str, Path]) -> str:
    """Equal for two sets of results that differ only in the times that run.json gives."""
    digest = hashlib.sha256()
    for file, path in sorted(files.items()):
        content = path.read_bytes() if path.exists() else b""
        content = _TIMES.sub(b"", content) if file == "run.json" else content
        digest.update(f"{file} {len(content)} ".encode() + content)
    return digest.hexdigest()


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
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


def _copy(files: Mapping[str, Path], folder: Path) -> dict[str, Path]:
    for file, path in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, folder / file)
    return {file: folder / file for file in files}


def _unused(folder: Path) -> Path:
    """`folder`, or if that exists, the same with -2, -3 and so on."""
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([folder], numbered) if not each.exists())


def _records(out: Path) -> Records:
    return read_record(out / "run.json") if (out / "run.json").exists() else {}


def _files(records: Records) -> list[str]:
    return [file for record in records.values() for file in record.files]


def _write_index(folder: Path, records: Records, files: Mapping[str, Path]) -> dict[str, Path]:
    """Write ``run.json``, and the ledger of every claim from the notebooks' tables in `files`."""
    listed = claims.load_claims()
    parts = []
    for name in sorted({claim.notebook for claim in listed}):
        if path := files.get(f"tables/claims_{name}.csv"):
            parts.append(pd.read_csv(path, dtype={"published": str}))
        else:
            parts.append(claims.judge([c for c in listed if c.notebook == name], {}, {}))
    write_table(pd.concat(parts, ignore_index=True), folder / "claims.csv")
    seeds = {record.parameters.get("seed") for record in records.values()} - {None}
    content = {
        "format": FORMAT,
        "versions": {
            "uwbkit": uwbkit.__version__,
            "python": platform.python_version(),
            **library_versions(),
        },
        "seed": seeds.pop() if len(seeds) == 1 else None,
        "notebooks": {name: records[name].model_dump() for name in sorted(records)},
    }
    (folder / "run.json").write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    return {file: folder / file for file in _INDEX}
