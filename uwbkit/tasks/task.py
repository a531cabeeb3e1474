"""What a task is: settings, built-in methods, batches of trials, and a score."""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd
from pydantic.dataclasses import dataclass

from uwbkit.montecarlo.trials import Rows
from uwbkit.tasks.loop import Batch, IsolatedMethod, Methods, run_methods
from uwbkit.tasks.parameters import CHECKED, Seed


@dataclasses.dataclass(frozen=True)
class Score:
    """Trials combine as the `power`-th root of the weighted mean of their scores to that power."""

    label: str
    failure_rule: str
    power: int = 1
    is_share: bool = False  # from 0 to 1, and higher is better


@dataclass(frozen=True, config=CHECKED)
class Task:
    """A comparison. Its fields are its settings, and its docstring's first line its summary."""

    seed: Seed = 0

    form: ClassVar[str]  # what a method must be, in words
    score: ClassVar[Score]
    ask: ClassVar[Any]  # static: (method, *inputs) -> its checked answer to one trial
    datasets: ClassVar[tuple[str, ...]] = ()
    one_by_one: ClassVar[bool] = False  # see `run_methods`

    def methods(self) -> dict[str, Any]:
        """The built-in methods, by name. `uwbkit.plots.looks` says how figures draw them."""
        raise NotImplementedError

    def batches(self) -> Sequence[Batch]:
        """The trials."""
        raise NotImplementedError

    @staticmethod
    def accept(method: Any) -> Any:
        """The method, ready to be scored. Raises TypeError if it does not have the `form`."""
        raise NotImplementedError

    @staticmethod
    def grade(answer: Any, truth: Any) -> Rows:
        """The row or rows that an answer earns. None stands for an answer that was not given."""
        raise NotImplementedError

    def collect(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The table of `score_methods`, from the graded rows of all the batches."""
        return rows


def score_methods(
    task: Task, methods: Methods, batches: Sequence[Batch] | None = None, label: str = "trials"
) -> pd.DataFrame:
    """A row for each method and trial of the task, or of other `batches` of the same kind.

    The columns are ``method, case, trial, score``; ``answers``, the number asked for, which is
    the trial's weight; ``failed``, the number not given; ``problem``; and the task's own. Within a
    case, trials are independent.
    """
    ready = {
        name: method if isinstance(method, IsolatedMethod) else accepted(type(task), name, method)
        for name, method in methods.items()
    }
    batches = task.batches() if batches is None else batches
    return task.collect(
        run_methods(ready, batches, task.ask, task.grade, label=label, one_by_one=task.one_by_one)
    )


def accepted(task: type[Task], name: str, method: Any) -> Any:
    """The method as the task accepts it, or a ValueError that gives the form it must have."""
    try:
        return task.accept(method() if isinstance(method, type) else method)
    except TypeError as error:
        raise ValueError(f"the method {name!r} must be {task.form}: {error}") from None


def parameter_names(method: Any) -> set[str]:
    """The keyword parameters of a function or class, or those of a scikit-learn estimator."""
    if hasattr(method, "get_params") and not isinstance(method, type):
        return set(method.get_params())
    parameters = inspect.signature(method).parameters.values() if callable(method) else []
    return {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
