"""From the user's words to checked parameters for each notebook, before any of them starts."""

import dataclasses
import difflib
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
from uwbkit.experiments.runner.cells import figure_cells, needed_cells
from uwbkit.montecarlo.fingerprint import source_hash
from uwbkit.resources import NOTEBOOKS
from uwbkit.tasks.parameters import first_problem, parse_value

_N_NEAR_MATCHES = 5


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for. Later fields take precedence over earlier ones."""

    recorded: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    quick: bool = False
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One notebook, ready to run."""

    name: str
    notebook: nbformat.NotebookNode
    parameters: dict[str, Any]  # all of them
    injected: dict[str, Any]  # those that differ from the notebook's own cell
    departures: list[str]
    absent_data: list[str]
    source: str  # a hash of everything but the parameters that decides the outputs
    figure: str | None = None  # if given, `notebook` has only the cells that this figure needs


def notebook_names(words: Sequence[str] = ()) -> list[str]:
    """Full names for words such as ``2``, ``02`` or ``02_entropy_toa``; all, if none is given."""
    names = sorted(path.stem for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
    spellings = {word: name for name in names for word in (name, name[:2], str(int(name[:2])))}
    for word in words:
        if Path(word).stem not in spellings:
            raise ValueError(f"no notebook {word!r}; there are {', '.join(names)}")
    return sorted({spellings[Path(word).stem] for word in words}) or names


def plan(words: Sequence[str], request: Request, figure: str | None = None) -> list[Job]:
    """The jobs for the notebooks that `words` name, or for all that have their data.

    With `figure`, the one job that makes it. Raises ValueError for a request that cannot be met.
    """
    if figure is None:
        jobs = [plan_one(name, request) for name in notebook_names(words)]
    else:
        jobs = [_plan_figure(figure, notebook_names(words), request)]
    valid = sorted({name for job in jobs for name in job.parameters})
    if unknown := sorted(set(request.overrides) - set(valid)):
        raise ValueError(
            f"no chosen notebook has the parameter {', '.join(map(repr, unknown))}; "
            f"valid names: {', '.join(valid)}"
        )
    for job in jobs:
        if job.absent_data:
            sets = ", ".join(job.absent_data)
            lack = f"measured data ({sets}); `make data` or `uwbkit data` brings it"
            # Without measured data a notebook is optional, unless the user's words led to it.
            if words or figure or plan_one(job.name, Request()).absent_data != job.absent_data:
                raise ValueError(f"{job.name} needs {lack}")
            print(f"{job.name}: left out, since it needs {lack}")
    return [job for job in jobs if not job.absent_data]


def _plan_figure(figure: str, names: Sequence[str], request: Request) -> Job:
    homes = {each: name for name in names for each in figure_cells(_read(name))}
    if figure not in homes:
        near = [each for each in homes if figure.lower() in each]
        near = near or difflib.get_close_matches(figure, homes, _N_NEAR_MATCHES, cutoff=0)
        raise ValueError(f"there is no figure {figure!r}; the nearest are {', '.join(near)}")
    job = plan_one(homes[figure], request)
    needed = needed_cells(job.notebook, figure_cells(job.notebook)[figure])
    job.notebook.cells = [job.notebook.cells[index] for index in needed]
    return dataclasses.replace(job, figure=figure)


def plan_one(name: str, request: Request) -> Job:
    """The job that `request` makes of one notebook."""
    notebook = _read(name)
    experiment = importlib.import_module(f"uwbkit.experiments.{name[3:]}")
    types = typing.get_type_hints(experiment.Settings)
    in_cell = cell_values(notebook)
    asked = {
        **request.recorded.get(name, {}),
        **(experiment.QUICK if request.quick else {}),
        **{key: parse_value(v, types[key]) for key, v in request.overrides.items() if key in types},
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


def read_parameter_file(path: Path) -> dict[str, Any]:
    """Names and values from a YAML or JSON file."""
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not YAML or JSON: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold lines such as 'n_trials: 500'")
    return {str(name): value for name, value in content.items()}


def _read(name: str) -> nbformat.NotebookNode:
    notebook: nbformat.NotebookNode = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    return notebook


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
