"""Which measured sets exist, and where their files are kept on this computer."""

import csv
import os
import pkgutil
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from uwbkit import resources


@dataclass(frozen=True)
class DataFile:
    """One file of a set. `path` is relative, both to the set's address and to its folder."""

    path: str
    size_bytes: int
    sha256: str


@dataclass(frozen=True)
class Dataset:
    """A measured set, as its authors published it."""

    name: str
    authors: str
    licence: str
    address: str
    files: tuple[DataFile, ...]
    loader: str = ""  # as module:function, so that only a run that loads the set imports its reader


@cache
def registry() -> dict[str, Dataset]:
    """Every known set, by name."""
    described = tomllib.loads((resources.DATA / "datasets.toml").read_text(encoding="utf-8"))
    files: dict[str, list[DataFile]] = {name: [] for name in described}
    with (resources.DATA / "datasets_files.csv").open(encoding="utf-8", newline="") as listing:
        for row in csv.DictReader(listing):
            files[row["dataset"]].append(DataFile(row["path"], int(row["bytes"]), row["sha256"]))
    return {name: Dataset(name, files=tuple(files[name]), **described[name]) for name in described}


def dataset(name: str) -> Dataset:
    """The set of that name."""
    if name not in registry():
        raise ValueError(f"no data set is called {name!r}: choose from {', '.join(registry())}")
    return registry()[name]


def data_root() -> Path:
    """The folder of all the sets: ``UWBKIT_DATA``, or else the user's data folder."""
    chosen = os.environ.get("UWBKIT_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("uwbkit")


def is_present(name: str) -> bool:
    """Whether every file of the set is in place, at its full size."""
    sizes = {data_root() / name / file.path: file.size_bytes for file in dataset(name).files}
    return all(path.is_file() and path.stat().st_size == size for path, size in sizes.items())


def folder(name: str) -> Path:
    """The folder of a set, laid out like its origin. Raises FileNotFoundError without the set."""
    if not is_present(name):
        raise FileNotFoundError(
            f"the data set {name!r} is absent or incomplete in {data_root()}: "
            f"run `make data` or `uwbkit data {name}`"
        )
    return data_root() / name


def load(name: str, *arguments: str) -> Any:
    """The set of that name, as its loader gives it. A set of several runs needs a run's name."""
    return pkgutil.resolve_name(f"uwbkit.datasets.{dataset(name).loader}")(*arguments)


def credit(name: str) -> str:
    """One sentence that credits a set's authors, for wherever the set is used."""
    described = dataset(name)
    return f"Data: {described.authors} ({described.licence})."
