"""Where a measured task's data come from: a public set, the simulator, or the user's own files."""

import dataclasses
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

from uwbkit import datasets
from uwbkit.datasets.factory import DIAGNOSTICS
from uwbkit.datasets.registry import data_root, dataset, registry
from uwbkit.io.labelled import read_labelled
from uwbkit.io.link_columns import ABOUT_A_LINK, link_spelling
from uwbkit.io.schema import Columns, header_pattern
from uwbkit.io.tables import read_header
from uwbkit.montecarlo import run_tasks
from uwbkit.recordings import Captures, Run
from uwbkit.simulate.rooms import simulate_room
from uwbkit.tasks.loop import Batch, Methods
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.scores import ALL
from uwbkit.tasks.task import Task

SIMULATED = "simulated"
N_SIMULATED_ROOMS = 40
MIN_GROUPS = 4  # resampling fewer gives no interval worth printing
_GROUPS_COMPARED = 200  # plenty to tell whether two sets share their groups
_UNIT_RATIO = 2.5  # feet and metres differ by a factor of 3.3, and other units by more
_FEW_GROUPS = 10  # with fewer, a percentile bootstrap's interval is clearly too narrow


@dataclasses.dataclass(eq=False)
class Source:
    """One item of `data` or `test`.

    `given` is a set's name as text, a `Path`, or data in memory. `files` gets the SHA-256 of each
    file as it is read, and `notes` what a reader of the scores should know about this source.
    """

    name: str
    given: Any
    files: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: dict[str, None] = dataclasses.field(default_factory=dict)  # an ordered set
    _links: Captures | pd.DataFrame | None = None

    @property
    def public_set(self) -> str | None:
        """The name of the measured set, if this is one."""
        return self.given if isinstance(self.given, str) and self.given != SIMULATED else None

    def refusal(self, problem: str) -> ValueError:
        """An error that says which source has the problem."""
        return ValueError(f"{self.given if isinstance(self.given, Path) else self.name}: {problem}")

    def note(self, text: str) -> None:
        """Keep a sentence for the result."""
        self.notes[f"{self.name}: {text}."] = None

    def hash_files(self, paths: Iterable[Path]) -> None:
        """Record the files that were read."""
        for path in paths:
            with path.open("rb") as file:
                self.files[path.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()

    def links(self, data: "Data") -> Captures | pd.DataFrame:
        """The source's CIRs, or its table of features. It is read once."""
        if self._links is None:
            self._links = self._read_links(data)
            if not len(self._links):
                raise self.refusal("every capture has an empty cell, or no signal")
            if isinstance(self._links, Captures) and self._links.n_skipped and not self.public_set:
                self.note(f"{self._links.n_skipped:,} incomplete captures were left out")
        return self._links

    def _read_links(self, data: "Data") -> Captures | pd.DataFrame:
        given = self.given
        if isinstance(given, str):
            return named_links(given)
        if isinstance(given, Captures):
            return given
        if isinstance(given, Run):
            raise self.refusal("a run is for track-measured: give captures or a table")
        if isinstance(given, Path) and given.is_dir():  # as `uwbkit simulate --captures` writes it
            given = given / "captures.csv"
            if not given.is_file():
                raise self.refusal("this folder has no captures.csv: name the table in it")
        links, listed = read_labelled(given, data.columns, data.lead_taps)
        self.hash_files([given, *listed] if isinstance(given, Path) else listed)
        if isinstance(given, Path) and isinstance(links, pd.DataFrame):
            self._note_text_columns(given, data.columns)
        return links

    def _note_text_columns(self, path: Path, columns: Columns) -> None:
        """Cells such as "-80 dBm" are text, so a column that was meant as a feature may be lost."""
        header = read_header(path, header_pattern(ABOUT_A_LINK, columns))
        if unused := header.worded - {"", *link_spelling(header, columns).values()}:
            self.note(f"these columns hold text, and were not used: {', '.join(sorted(unused))}")

    def check_groups(self, group: np.ndarray) -> None:
        """Refuse a group under two spellings, and too few groups. The groups are the trials."""
        names = pd.Index(pd.unique(group)).dropna().astype(str)
        for name in names[names.str.casefold().duplicated()]:
            raise self.refusal(
                f"the group {name!r} also occurs in another letter case, which would put it in "
                "both training and test: spell it one way, or rename it if it is another group"
            )
        if (n_groups := len(names)) < MIN_GROUPS:
            raise self.refusal(
                f"there are too few groups with complete rows, {n_groups}, for a score and its "
                f"interval: give {MIN_GROUPS} or more, or make each link a group"
            )
        if n_groups < _FEW_GROUPS:
            self.note(f"with only {n_groups} groups, the intervals are too narrow")

    def check_units(self, rows: pd.DataFrame) -> None:
        """Refuse a ``range_m`` and a ``true_range_m`` that are in different units.

        Another unit scales both their level and their spread. The antennas' delay, which a method
        may learn, moves only the level.
        """
        low, middle, high = rows[["range_m", "true_range_m"]].quantile([0.25, 0.5, 0.75]).to_numpy()
        ranges, true_ranges = np.transpose([middle, high - low])
        if all(ranges > _UNIT_RATIO * true_ranges) or all(true_ranges > _UNIT_RATIO * ranges):
            raise self.refusal(
                f"its ranges are about {middle[0]:.3g}, and the true ones about {middle[1]:.3g}: "
                "put each column's unit in its name, as in range_cm, true_range_ft or x_mm"
            )

    def require(self, table: pd.DataFrame, needed: Iterable[str]) -> None:
        """Refuse a source that lacks one of the `needed` columns, and say why it is needed."""
        for name in (name for name in needed if name not in table):
            raise self.refusal(
                f"there is no column {name!r}. {_WHY_NEEDED[name]}. Add it, or name it with "
                f"`columns` {name}=NAME"
            )


_WHY_NEEDED = {
    "group": "It names each row's link, position or room. Rows of one link are near copies, so a "
    "split that parts them would flatter every learner",
    "nlos": "It holds the label: 0 or LOS, and 1 or NLOS",
    "range_m": "It holds the range that the radio reported",
    "true_range_m": "It holds the surveyed distance",
}


def named_links(name: str) -> Captures | pd.DataFrame:
    """``simulated`` or a measured set of links, in the form that a user's file would give."""
    if name == SIMULATED:
        rooms = [(number,) for number in range(N_SIMULATED_ROOMS)]
        return Captures.join(run_tasks(simulate_room, rooms, label="rooms"))
    links = datasets.load(name)
    return factory_features(links) if name == "factory" else links


def factory_features(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of `load_factory` as a table of features, grouped by the tag's position."""
    rows = rows.rename(columns={"position": "group", "is_nlos": "nlos"})
    return rows[["group", "nlos", "range_m", "true_range_m", *DIAGNOSTICS]]


def described(links: Captures) -> pd.DataFrame:
    """What is known about each capture, under the names of a table's columns."""
    known = {"group": links.group, "nlos": links.is_nlos}
    known |= {"range_m": links.range_m, "true_range_m": links.true_range_m}
    return pd.DataFrame({name: values for name, values in known.items() if values is not None})


def group_labels(group: Any) -> np.ndarray:
    """Groups as whole numbers if all are written so, else as text.

    Folds are dealt in the order of the labels, and that must not change when a table is saved and
    read again: as text, 10 would come before 2.
    """
    codes, labels = pd.factorize(np.asarray(group))
    text = pd.Index(labels).astype(str).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    are_numbers = text.str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
    return text.to_numpy(object).astype(np.int64 if are_numbers else object)[codes]


def check_apart(
    source: Source, train: tuple[np.ndarray, np.ndarray], test: tuple[np.ndarray, np.ndarray]
) -> None:
    """Refuse a test set that shares groups with the training set. Each is (values, groups).

    A shared name proves nothing, since two sites may each number their links from 0. So the values
    decide: two groups of one name are the same if, of all the training groups, the test group's
    mean lies nearest to its namesake's.
    """
    scaled = StandardScaler().fit(train[0]).transform
    train_means, test_means = (
        pd.DataFrame(scaled(values)).groupby(group.astype(str)).mean()
        for values, group in (train, test)
    )
    if (shared := test_means.index.intersection(train_means.index)).empty:
        return
    some = shared[:_GROUPS_COMPARED]
    is_same = train_means.index[cdist(test_means.loc[some], train_means).argmin(axis=1)] == some
    if is_same.mean() >= 0.5:
        raise source.refusal(
            f"the group {some[is_same][0]!r} is in both `data` and `test`, with like values, so "
            "the methods would be tested on what they learned. Keep each group on one side, or "
            "rename the groups if they are different"
        )
    source.note(f"{len(shared)} groups have the names of training groups, but other values")


@dataclasses.dataclass(frozen=True)
class Data:
    """The data of one comparison, and how to read them. `benchmark.run` explains each field."""

    data: list[Source]
    test: list[Source]
    inputs: str = "features"
    columns: Columns = None
    height_m: float | None = None
    lead_taps: int | None = None

    def record(self) -> dict[str, Any]:
        """What a result keeps of the data, once they have been read."""
        sources, learned_from = [*self.data, *self.test], ", ".join(s.name for s in self.data)
        sets = dict.fromkeys(source.public_set for source in sources if source.public_set)
        return {
            "data": {source.name: source.files for source in self.data},
            "test": {source.name: source.files for source in self.test},
            "reading": {k: v for k, v in vars(self).items() if v and k not in ("data", "test")},
            "notes": [
                *([f"Methods learned from {learned_from}."] if self.test else []),
                *(note for source in sources for note in source.notes),
            ],
            "credits": [datasets.credit(name) for name in sets],
        }


@dataclass(frozen=True, config=CHECKED)
class MeasuredTask(Task):
    """A task that takes any data. Its `datasets` are the default."""

    other_sets: ClassVar[tuple[str, ...]] = ()  # more names that it accepts
    options: ClassVar[tuple[str, ...]]  # the fields of `Data` that it uses

    def batches_from(self, data: Data) -> Sequence[Batch]:
        """The trials on these data."""
        raise NotImplementedError

    def batches(self) -> Sequence[Batch]:
        return self.batches_from(self.data_of())

    def contests(self, data: Data) -> list[tuple[Methods, Sequence[Batch]]]:
        """Each group of built-in methods that gets the same inputs, with its batches.

        A user's methods get the inputs of the first group.
        """
        return [(self.methods(), self.batches_from(data))]

    @classmethod
    def data_of(cls, data: Any = None, test: Any = None, **options: Any) -> Data:
        """A checked request. No file is read yet."""
        if unused := set(options) - set(cls.options):
            raise ValueError(f"this task has no use for `{min(unused)}`: leave it out")
        if options.get("inputs", "cir") not in ("features", "cir"):
            raise ValueError(f"`inputs` must be features or cir, not {options['inputs']!r}")
        default = ["apartment"] if options.get("inputs") == "cir" else cls.datasets
        chosen = [Source(n, n) for n in default] if data is None else cls._sources(data, "data")
        request = Data(chosen, [] if test is None else cls._sources(test, "test"), **options)
        for source in (*request.data, *request.test):
            if name := source.public_set:
                datasets.folder(name)  # refuses if the set is absent
                source.files = {file.path: file.sha256 for file in dataset(name).files}
        return request

    @classmethod
    def _sources(cls, items: Any, role: str) -> list[Source]:
        """One item, a list of them, or a dictionary by name."""
        is_named = isinstance(items, Mapping)
        listed = items if isinstance(items, list | tuple) else [items]
        given = [cls._resolved(item, role) for item in (items.values() if is_named else listed)]
        names = list(map(str, items)) if is_named else _case_names(given, role)
        if not names or len(set(names)) < len(names) or ALL in names:
            raise ValueError(f"`{role}` takes one or more different sources, none named {ALL!r}")
        return list(map(Source, names, given))

    @classmethod
    def _resolved(cls, item: Any, role: str) -> Any:
        """A set's name stays text, and any other text becomes a path."""
        if isinstance(item, pd.DataFrame | Captures | Run):
            return item
        if not isinstance(item, str | os.PathLike):
            raise ValueError(
                f"`{role}` takes paths, names of sets, DataFrames, Captures or Runs, "
                f"not a {type(item).__name__}"
            )
        sets, path = (*cls.datasets, *cls.other_sets), Path(item).expanduser()
        if item in sets and path.exists() and path.resolve() != data_root().resolve() / item:
            raise ValueError(
                f"`{role}`: {item} is both a built-in set and a path here: write ./{item} for "
                "yours, or run from another folder"
            )
        if item not in sets and not path.exists():
            is_a_set = item in (*registry(), SIMULATED)
            kind = "does not suit this task" if is_a_set else "is not a file or a folder"
            raise ValueError(f"`{role}`: {item} {kind}. The task's sets are {', '.join(sets)}")
        return item if item in sets else path


def _case_names(given: Sequence[Any], role: str) -> list[str]:
    """Short names, such as a file's stem, unless those are ambiguous."""
    short, long = [], []
    for number, item in enumerate(given, 1):
        if isinstance(item, Path):
            short.append(item.resolve().name if item.is_dir() else item.stem)
            long.append(item.as_posix() + "/" * item.is_dir())
        else:
            short.append(item if isinstance(item, str) else role)
            long.append(item if isinstance(item, str) else f"{role} {number}")
    return short if len({*short, ALL}) > len(short) else long
