"""The one trial loop: ask every method on every trial, and grade its answers.

Three things are kept apart. A batch draws trials. `ask` hands a trial's inputs to a method, and
is the only place where a method's code runs. `grade` holds the answer against the truth, which
no method ever sees. Inputs and answers are plain data, so a user's method can answer from another
process: see `uwbkit.tasks.user_code`.
"""

import copy
import dataclasses
import operator
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.montecarlo import run_tasks, workers
from uwbkit.montecarlo.fingerprint import PACKAGE, is_installed
from uwbkit.montecarlo.keys import NeverCached
from uwbkit.montecarlo.trials import Chunk, Rows, chunks

_LONGEST_PROBLEM = 300
_BUILT_IN, _ISOLATED = "built in", "isolated"
_SHARES_PER_CORE = 4
_ORDER = ["_batch", "_trial", "_method"]


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One question to every method.

    Attributes
    ----------
    inputs
        All that a method is given.
    truth
        What its answer is graded against.
    labels
        Columns that describe the trial in the table of results.
    """

    inputs: tuple[Any, ...]
    truth: Any = None
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class IsolatedMethod(NeverCached):
    """A method that answers from another process."""

    def start(self, ask: Callable[..., Any], stack: ExitStack) -> Callable[[Trial], Any]:
        """A function from a trial to its answer and any problem, until `stack` is closed."""
        raise NotImplementedError


class MethodFailedWarning(UserWarning):
    """A method that is not built in raised an exception, hung or ended its process."""


Methods = Mapping[str, Any]
"""What is to be scored, by name: functions, estimators, or instances of `IsolatedMethod`."""

Batch = Callable[[], Iterable[Trial]]
"""Draws some trials when it is called, which happens on a worker and only if they are not cached.

For trials that exist already, write ``partial(list, trials)``.
"""


def seeded_batches(
    draw: Callable[[Any, np.random.Generator], Trial | Iterable[Trial]],
    cells: Sequence[Any],
    **size: int,
) -> list[Batch]:
    """Batches of ``draw(cell, rng)``, labelled with the cell's fields and the trial's number.

    `size` is ``n_trials`` and ``seed``, and perhaps ``chunk_size`` and ``first_trial``: see
    `uwbkit.montecarlo.trials.chunks`.
    """
    return [partial(_draw_chunk, draw, chunk) for chunk in chunks(cells, **size)]


def _draw_chunk(draw: Callable[..., Trial | Iterable[Trial]], chunk: Chunk) -> Iterator[Trial]:
    for labels, rng in chunk:
        drawn = draw(chunk.cell, rng)
        for trial in [drawn] if isinstance(drawn, Trial) else drawn:
            yield dataclasses.replace(trial, labels={**labels, **trial.labels})


def _answer_as_rows(answer: Rows | None, _truth: Any) -> Rows:
    return {} if answer is None else answer


def run_methods(
    methods: Methods,
    batches: Sequence[Batch],
    ask: Callable[..., Any] = operator.call,
    grade: Callable[[Any, Any], Rows] = _answer_as_rows,
    *,
    label: str = "trials",
    one_by_one: bool = False,
) -> pd.DataFrame:
    """One long table of ``grade(ask(method, *trial.inputs), trial.truth)``.

    The work runs in parallel and through the cache. A method's rows do not depend on the other
    methods.

    Parameters
    ----------
    ask
        By default, it calls the method with the inputs.
    grade
        Gives a row, or a list of rows. The answer is None if the method refused. By default, the
        answer is itself the row. Each row also gets ``method``, the trial's labels, and
        ``problem``, which says why an answer is missing.
    label
        The name of the progress bar.
    one_by_one
        Gives each method tasks of its own, which suits a few slow trials. Otherwise the built-in
        methods share each batch, and stay cached when other methods are added or edited.
    """
    if not methods:
        raise ValueError("there is no method to compare: put at least one in the dictionary")
    groups: dict[str, dict[str, Any]] = {}
    for name, method in methods.items():
        groups.setdefault(name if one_by_one else _origin(method), {})[name] = method
    work = [(group, share) for group in groups.values() for share in _shares(group, len(batches))]
    work.sort(key=lambda task: task[1][0])  # neighbours then share a batch, and any work on it
    tasks = [(group, [batches[k] for k in share], ask, grade) for group, share in work]
    tables = run_tasks(_run_batches, tasks, label=label)
    rows = pd.concat(tables, ignore_index=True)
    rows["_batch"] += np.repeat([share[0] for _, share in work], list(map(len, tables)))
    rows["_method"] = pd.Index(list(methods)).get_indexer(pd.Index(rows["method"]))
    failed = rows[rows.pop("_failed")].drop_duplicates("method")
    for name, problem in failed[["method", "problem"]].to_numpy():
        if _origin(methods[name]) != _BUILT_IN:
            message = f"the method {name!r} failed on some trials: {problem}"
            warnings.warn(message, MethodFailedWarning, stacklevel=2)
    return rows.sort_values(_ORDER, ignore_index=True).drop(columns=_ORDER)


def _shares(methods: Methods, n_batches: int) -> list[np.ndarray]:
    """The numbers of the batches in each task.

    A task is one batch, so that runs of different sizes share the cache. But isolated methods are
    never cached, and each task loads them anew, so they get a few large tasks for each core.
    """
    is_isolated = any(isinstance(method, IsolatedMethod) for method in methods.values())
    is_local = not workers.scheduler_address()
    most = _SHARES_PER_CORE * workers.default_n_jobs() if is_isolated and is_local else n_batches
    return np.array_split(np.arange(n_batches), min(most, n_batches))


def _run_batches(
    methods: Methods, batches: list[Batch], ask: Callable[..., Any], grade: Callable[..., Rows]
) -> pd.DataFrame:
    rows = []
    trials = ((k, trial) for k, batch in enumerate(batches) for trial in batch())
    with ExitStack() as stack:
        answerers = {
            name: method.start(ask, stack)
            if isinstance(method, IsolatedMethod)
            else partial(_answer_here, ask, method)
            for name, method in methods.items()
        }
        for place, (number, trial) in enumerate(trials):
            for name, answerer in answerers.items():
                answer, problem = answerer(trial)
                graded = grade(answer, trial.truth)
                about = {"_batch": number, "_trial": place, "_failed": bool(problem)}
                for row in [graded] if isinstance(graded, Mapping) else graded:
                    why = {"problem": problem or row.get("problem", "")}
                    rows.append({"method": name, **trial.labels, **row, **about, **why})
    return pd.DataFrame(rows)


def _answer_here(ask: Callable[..., Any], method: Any, trial: Trial) -> tuple[Any, str]:
    """The method's answer and an empty text, or None and why it refused.

    A method that is not built in gets its own copy of the inputs, so it cannot spoil them for
    the next. It may only refuse with a ValueError: anything else is a bug or a fault of the
    machine, which must be seen and must not be cached.
    """
    inputs = trial.inputs if _origin(method) == _BUILT_IN else copy.deepcopy(trial.inputs)
    try:
        return ask(method, *inputs), ""
    except ValueError as error:
        return None, describe_error(error)


def _origin(method: Any) -> str:
    """Whether a method is the package's own, isolated, or other code, such as a notebook's."""
    if isinstance(method, IsolatedMethod):
        return _ISOLATED
    module = getattr(getattr(method, "func", method), "__module__", None) or ""
    return _BUILT_IN if module.startswith("uwbkit.") else "other"


def describe_error(error: BaseException) -> str:
    """One line, with the last place in the traceback that is the user's own code."""
    places = [
        # A notebook's cell has no file, and its lines count from the top of the cell.
        f" ({Path(frame.filename).name if Path(frame.filename).is_file() else frame.name}, "
        f"line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(PACKAGE)
        and not is_installed(Path(frame.filename))
        and not frame.filename.startswith("<frozen")
        and not frame.filename.endswith((".pyx", ".pxi"))
    ]
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text[:_LONGEST_PROBLEM] + "".join(places[-1:])
