"""One call: check the request, run every method on the task's trials, and score them."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import pydantic

import uwbkit
from uwbkit.benchmark.result import Result
from uwbkit.montecarlo import workers
from uwbkit.montecarlo.fingerprint import library_versions
from uwbkit.montecarlo.packing import pack
from uwbkit.tasks.loop import Methods
from uwbkit.tasks.parameters import first_problem
from uwbkit.tasks.scores import score_table
from uwbkit.tasks.task import Task, score_methods
from uwbkit.tasks.user_code import TIMEOUT_S, UserCode

# By address, so that a run imports only its own task's libraries.
TASKS = {
    "toa-yin": "toa:ToaYin",
    "toa-disturbed": "toa:ToaDisturbed",
    "toa-hrp": "toa_hrp:ToaHrp",
    "toa-measured": "toa_measured:ToaMeasured",
    "nlos-simulated": "nlos_simulated:NlosSimulated",
    "nlos-measured": "links_measured:NlosMeasured",
    "error-measured": "links_measured:ErrorMeasured",
    "track-scatter": "track_scatter:TrackScatter",
    "track-measured": "track_measured:TrackMeasured",
    "track-site": "track_site:TrackSite",
}
MAX_SWEEP_VALUES = 100
MAX_NAME_LENGTH = 60


def task_type(task: str) -> type[Task]:
    """The class of the task of that name."""
    if task not in TASKS:
        raise ValueError(f"there is no task {task!r}: choose from {', '.join(TASKS)}")
    return pkgutil.resolve_name(f"uwbkit.tasks.{TASKS[task]}")


def describe(task: str) -> dict[str, str]:
    """What a task is, what a method for it must be, and its settings with their defaults."""
    kind = task_type(task)
    defaults = {
        name: ",".join(map(str, value)) if isinstance(value, tuple) else value
        for name, value in dataclasses.asdict(kind()).items()
    }
    return {
        "summary": str(inspect.getdoc(kind)).partition("\n")[0],
        "method": kind.form,
        "score": kind.score.label,
        "failures": kind.score.failure_rule,
        "data": ", ".join(kind.datasets) or "simulated",
        "settings": "  ".join(f"{name}={value}" for name, value in defaults.items()),
    }


def run(
    task: str,
    methods: Mapping[str, Any] | None = None,
    *,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    built_in: Sequence[str] | None = None,
    data: Any = None,
    test: Any = None,
    inputs: str | None = None,
    columns: Mapping[str, str] | None = None,
    height_m: float | None = None,
    lead_taps: int | None = None,
    timeout_s: float = TIMEOUT_S,
    jobs: int | None = None,
    scheduler: str | None = None,
    **parameters: Any,
) -> Result:
    """Score `methods` beside the task's built-in ones, on the same trials.

    Parameters
    ----------
    task
        One of `TASKS`. `describe` says what a method for it must be.
    methods
        Functions or scikit-learn estimators, by name. They run every time, and are never cached.
    sweep
        One parameter and its values, such as ``{"n_frames": [20, 200]}``.
    built_in
        Names of the built-in methods to include. By default, all.
    data
        For a measured task, what to use in place of its public sets: one source, a list, or a
        dictionary by name. A source is a path, a set's name, a DataFrame, `Captures` or a `Run`.
    test
        More sources. The methods then learn from all of `data`, and are scored on each of these.
    inputs
        "cir" gives a learner `uwbkit.features.cir_windows` in place of features.
    columns
        Our names for columns and the files' own, such as ``{"group": "link"}``.
    height_m, lead_taps
        The tag's height in your runs, as in `track_log`; and the lead of your CIR windows, as in
        `read_cirs`.
    timeout_s
        The longest that one answer of one of `methods` may take. A later one counts as missing.
    jobs, scheduler
        The number of worker processes (by default, one a core), or a Dask scheduler's address.
    parameters
        Each goes to the task if that has such a setting, and to each of `methods` that has a
        parameter of that name.
    """
    kind = task_type(task)
    own = _checked_methods({} if methods is None else methods)
    swept, values = _checked_sweep(sweep, parameters)
    points = [parameters | {swept: value} for value in values] if swept else [parameters]
    prepared = [_prepared(kind, own, point, timeout_s) for point in points]
    asked = {"data": data, "test": test, "inputs": inputs, "columns": columns or None}
    sources = _checked_data(task, asked | {"height_m": height_m, "lead_taps": lead_taps})

    with workers.chosen(jobs, scheduler):
        if workers.scheduler_address() or workers.default_n_jobs() > 1:
            pack(prepared[0][1])  # refuses, before the work, a method that cannot be sent
        outcomes = [_compared(*each, built_in, sources, task) for each in prepared]
    scores, trials = (_joined(tables, swept, values) for tables in zip(*outcomes, strict=True))
    settings_used = dataclasses.asdict(prepared[0][0]) | {
        name: value for name, value in parameters.items() if not hasattr(kind, name)
    }
    record = {
        "task": task,
        "score": kind.score.label,
        "failures": kind.score.failure_rule,
        "seed": values if swept == "seed" else prepared[0][0].seed,
        "parameters": {name: value for name, value in settings_used.items() if name != swept},
        "sweep": {swept: values} if swept else {},
        "versions": {"uwbkit": uwbkit.__version__, **library_versions()},
        **(sources.record() if sources else {"notes": [], "credits": []}),
    }
    rivals = tuple(name for name in scores["method"].unique() if name not in own)
    return Result(scores, trials, record, kind.score, rivals)


def _compared(
    task: Any, own: Methods, built_in: Sequence[str] | None, data: Any, label: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores and the trials of the user's methods and of the chosen built-in ones."""
    contests = task.contests(data) if data else [(task.methods(), None)]
    rivals = _checked_built_in([name for table, _ in contests for name in table], built_in, own)
    rows = []
    for table, batches in contests:
        if methods := {**own, **{name: table[name] for name in rivals if name in table}}:
            rows.append(score_methods(task, methods, batches, label))
        own = {}  # the user's methods enter only the first contest
    trials = pd.concat(rows, ignore_index=True)
    return score_table(trials, task.score, rivals), trials


def _joined(tables: Sequence[pd.DataFrame], swept: str, values: list[Any]) -> pd.DataFrame:
    """One table from those at each swept value, with a column for that value."""
    joined = pd.concat(tables, ignore_index=True)
    if swept:
        joined[swept] = [values[k] for k, table in enumerate(tables) for _ in table.index]
    return joined


def _checked_data(task: str, options: Mapping[str, Any]) -> Any:
    """The `Data` that the options ask for, or None for a task that simulates its trials."""
    kind: Any = task_type(task)
    given = {name: value for name, value in options.items() if value is not None}
    if given and not kind.datasets:
        raise ValueError(f"{task} simulates its trials: `{min(given)}` is for a measured task")
    return kind.data_of(**given) if kind.datasets else None


def _checked_methods(methods: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        raise ValueError('methods must be a dictionary by name, such as {"mine": my_method}')
    for name in methods:
        is_text = isinstance(name, str) and name.isprintable() and name.strip()
        if not is_text or len(name) > MAX_NAME_LENGTH:
            raise ValueError(
                f"a method's name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name!r}"
            )
    return dict(methods)


def _checked_sweep(
    sweep: Mapping[str, Iterable[Any]] | None, parameters: Mapping[str, Any]
) -> tuple[str, list[Any]]:
    if sweep is None:
        return "", []
    if not isinstance(sweep, Mapping) or len(sweep) != 1:
        raise ValueError('`sweep` takes one parameter and its values, such as {"seed": [0, 1]}')
    ((name, given),) = sweep.items()
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not 1 <= len(values) <= MAX_SWEEP_VALUES or len(set(map(repr, values))) < len(values):
        raise ValueError(f"`sweep` takes 1 to {MAX_SWEEP_VALUES} different values of {name}")
    if name in parameters:
        raise ValueError(f"{name} is both set and swept: choose one")
    if name in Result.COLUMNS:
        raise ValueError(f"{name} is a column of the results: rename the parameter to sweep it")
    return name, values


def _prepared(
    kind: type[Task], own: Mapping[str, Any], parameters: Mapping[str, Any], timeout_s: float
) -> tuple[Any, dict[str, UserCode]]:
    """The task and the user's methods, each with the parameters that it has."""
    setting_names = [field.name for field in dataclasses.fields(kind)]
    users_methods, used = {}, set(setting_names)
    for name, method in own.items():
        users_methods[name] = UserCode(name, method, kind, parameters, timeout_s)
        used |= users_methods[name].check()
    if unknown := set(parameters) - used:
        raise ValueError(
            f"neither the task nor your methods have the parameter {min(unknown)!r}; "
            f"the task has {', '.join(setting_names)}"
        )
    try:
        settings = kind(**{name: parameters[name] for name in setting_names if name in parameters})
    except pydantic.ValidationError as error:
        raise ValueError(first_problem(error)) from None
    return settings, users_methods


def _checked_built_in(known: list[str], asked: Sequence[str] | None, own: Methods) -> list[str]:
    if taken := set(own) & set(known):
        raise ValueError(f"{min(taken)!r} is the name of a built-in method: give yours another")
    names = known if asked is None else [asked] if isinstance(asked, str) else list(asked)
    if not names or not set(names) <= set(known):
        raise ValueError(f"`built_in` takes one or more of: {', '.join(known)}")
    return names
