"""From the user's words to checked parameters for each notebook, before any of them starts."""

import dataclasses
import hashlib
import importlib
import json
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import pydantic
import yaml

from uwbkit import datasets
from uwbkit.experiments.claims import departures
from uwbkit.montecarlo.fingerprint import source_hash
from uwbkit.resources import NOTEBOOKS
from uwbkit.tasks.parameters import first_problem


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for. Later fields take precedence over earlier ones."""

    recorded: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    quick: bool = False
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Job:
    """One notebook, ready to run."""

    name: str
    notebook: nbformat.NotebookNode
    parameters: dict[str, Any]  # all of them
    injected: dict[str, Any]  # those that differ from the notebook's own cell
    departures: list[str]
    absent_data: list[str]
    source: str  # a hash of everything but the parameters that decides the outputs


def notebook_names(words: Sequence[str] = ()) -> list[str]:
    """Full names for words such as ``2``, ``02`` or ``02_entropy_toa``; all, if none is given."""
    names = sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
    spellings = {word: name for name in names for word in (name, name[:2], str(int(name[:2])))}
    for word in words:
        if Path(word).stem not in spellings:
            raise ValueError(f"no notebook {word!r}; there are {', '.join(names)}")
    return sorted({spellings[Path(word).stem] for word in words}) or names


def plan(names: Sequence[str], request: Request) -> list[Job]:
    """Jobs for these notebooks. Raises ValueError for a parameter that none of them accepts."""
    jobs = [plan_one(name, request) for name in names]
    valid = sorted({name for job in jobs for name in job.parameters})
    if unknown := sorted(set(request.overrides) - set(valid)):
        raise ValueError(
            f"no chosen notebook has the parameter {', '.join(map(repr, unknown))}; "
            f"valid names: {', '.join(valid)}"
        )
    return jobs


def plan_one(name: str, request: Request) -> Job:
    """The job that `request` makes of one notebook."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    experiment = importlib.import_module(f"uwbkit.experiments.{name[3:]}")
    types = typing.get_type_hints(experiment.Settings)
    in_cell = cell_values(notebook)
    asked = {
        **request.recorded.get(name, {}),
        **(experiment.QUICK if request.quick else {}),
        **{key: _as_typed(v, types[key]) for key, v in request.overrides.items() if key in types},
    }
    settings = _checked(name, experiment.Settings, {**in_cell, **asked})
    parameters = _as_json(dataclasses.asdict(settings))
    needed = experiment.needed_data(settings) if hasattr(experiment, "needed_data") else ()
    return Job(
        name=name,
        notebook=notebook,
        parameters=parameters,
        injected={key: v for key, v in parameters.items() if v != _as_json(in_cell.get(key))},
        departures=departures(settings),
        absent_data=[data_set for data_set in needed if not datasets.is_present(data_set)],
        source=_source_hash(notebook),
    )


def cell_values(notebook: nbformat.NotebookNode) -> dict[str, Any]:
    """The values that the notebook's parameters cell sets, as the reader may have edited them."""
    values: dict[str, Any] = {}
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            try:
                exec(cell.source, {}, values)
            except (SyntaxError, NameError) as error:
                raise ValueError(f"a parameters cell must hold plain values: {error}") from None
    return values


def _as_typed(value: Any, field_type: Any) -> Any:
    """Text for pydantic to convert. As text, ``true`` cannot pass for the number 1."""
    if typing.get_origin(field_type) is not tuple:
        return value if value is None else str(value)
    if not isinstance(value, list | tuple):
        value = _items(str(value).strip())
    return [str(item) for item in value]


def _items(text: str) -> list[Any]:
    """The items of ``a,b``, or of ``["a", "b,c"]``, in which an item can hold a comma."""
    if text.startswith("["):
        try:
            return list(yaml.load(text, yaml.BaseLoader))  # this loader makes only text
        except yaml.YAMLError:
            raise ValueError(f'{text} is not a list such as a,b or ["a", "b,c"]') from None
    return [item.strip() for item in text.split(",") if item.strip()]


def _checked(name: str, settings_type: type, values: dict[str, Any]) -> Any:
    try:
        return settings_type(**values)
    except pydantic.ValidationError as error:
        valid = ", ".join(field.name for field in dataclasses.fields(settings_type))
        raise ValueError(f"{name}: {first_problem(error)}; valid names: {valid}") from None


def _as_json(value: Any) -> Any:
    # Paths become absolute, so that the executed notebook reruns from its own folder.
    return json.loads(json.dumps(value, default=lambda path: str(Path(path).resolve())))


def _source_hash(notebook: nbformat.NotebookNode) -> str:
    cells = [cell.source for cell in notebook.cells]
    return hashlib.sha256(repr((cells, source_hash())).encode()).hexdigest()
