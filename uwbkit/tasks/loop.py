"""The one trial loop: ask every method on every trial, and grade its answers.

Three things are kept apart. A batch draws trials. `ask` hands a trial's inputs to a method, and
is the only place where a method's code runs. `grade` holds the answer against the truth, which
no method ever sees. Inputs and answers are plain data, so a method could as well answer from
another process.
"""

import copy
import dataclasses
import operator
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.montecarlo import run_tasks
from uwbkit.montecarlo.trials import Chunk, Rows, chunks
from uwbkit.montecarlo.user_code import UserCode

_LONGEST_PROBLEM = 300
_BUILT_IN = "built in"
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


Methods = Mapping[str, Any]
"""What is to be scored, by name: functions or estimators, each perhaps wrapped in `UserCode`."""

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
    tasks = [(group, batch, ask, grade) for batch in batches for group in groups.values()]
    tables = run_tasks(_run_batch, tasks, label=label)
    rows = pd.concat(tables, ignore_index=True)
    rows["_batch"] = np.repeat(np.arange(len(tasks)) // len(groups), list(map(len, tables)))
    rows["_method"] = pd.Index(list(methods)).get_indexer(pd.Index(rows["method"]))
    refused = rows[rows["problem"].str.match(r"\w+Error: ")]
    for name, problem in refused.drop_duplicates("method")[["method", "problem"]].to_numpy():
        if _origin(methods[name]) not in (_BUILT_IN, UserCode.__name__):
            warnings.warn(f"the method {name!r} failed on some trials: {problem}", stacklevel=2)
    return rows.sort_values(_ORDER, ignore_index=True).drop(columns=_ORDER)


def _run_batch(
    methods: Methods, batch: Batch, ask: Callable[..., Any], grade: Callable[[Any, Any], Rows]
) -> pd.DataFrame:
    rows = []
    for place, trial in enumerate(batch()):
        for name, method in methods.items():
            answer, problem = call_safely(ask, method, *trial.inputs)
            graded = grade(answer, trial.truth)
            for row in [graded] if isinstance(graded, Mapping) else graded:
                about = {"problem": problem or row.get("problem", ""), "_trial": place}
                rows.append({"method": name, **trial.labels, **row, **about})
    return pd.DataFrame(rows)


def call_safely(ask: Callable[..., Any], method: Any, *inputs: Any) -> tuple[Any, str]:
    """``ask(method, *inputs)`` and an empty text, or None and what went wrong.

    A method that is not built in gets its own copy of the inputs, so it cannot spoil them for
    the next. `UserCode` may fail in any way. Other methods may only refuse, with a ValueError:
    anything else is a bug or a fault of the machine, which must be seen and must not be cached.
    """
    is_users = isinstance(method, UserCode)
    failures = (Exception, SystemExit) if is_users else (ValueError,)
    inputs = inputs if _origin(method) == _BUILT_IN else copy.deepcopy(inputs)
    try:
        return ask(method.value if is_users else method, *inputs), ""
    except failures as error:
        return None, describe_error(error)


def _origin(method: Any) -> str:
    """Whether a method is the package's own, `UserCode`, or other code, such as a notebook's."""
    if isinstance(method, UserCode):
        return UserCode.__name__
    module = getattr(getattr(method, "func", method), "__module__", None) or ""
    return _BUILT_IN if module.startswith("uwbkit.") else "other"


def describe_error(error: BaseException) -> str:
    """One line, with the last place in the traceback that is the user's own code."""
    package = str(Path(__file__).parents[1])
    places = [
        # Code that was sent to a worker may have lost its file's name.
        f" ({frame.name if frame.filename[0] == '<' else Path(frame.filename).name}, "
        f"line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(part in frame.filename for part in (package, "site-packages", "<frozen"))
    ]
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text[:_LONGEST_PROBLEM] + "".join(places[-1:])
