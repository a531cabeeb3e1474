"""What a task is: settings, a table of built-in methods, trials and a score."""

import copy
import dataclasses
import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pandas as pd
from pydantic.dataclasses import dataclass

from uwbkit.benchmark.parameters import CHECKED, Seed
from uwbkit.montecarlo.user_code import UserCode

Answer = TypeVar("Answer")
Entries = Mapping[str, Any]
"""What is to be scored, by name: functions or estimators, each perhaps wrapped in `UserCode`."""

_LONGEST_PROBLEM = 300


@dataclasses.dataclass(frozen=True)
class Method:
    """A built-in method: the function or estimator, and how figures draw it."""

    entry: Any
    color: str
    linestyle: str = "-"
    label: str = ""  # for legends, where the name would not explain itself


def looks(methods: Mapping[str, Method]) -> dict[str, dict[str, Any]]:
    """Each method's keyword arguments for `Axes.plot`."""
    return {
        name: {"color": method.color, "linestyle": method.linestyle, "label": method.label or name}
        for name, method in methods.items()
    }


def entries(methods: Mapping[str, Method], names: Iterable[str] | None = None) -> dict[str, Any]:
    """The functions or estimators of these methods, or of all."""
    return {name: methods[name].entry for name in (methods if names is None else names)}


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
    datasets: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def accept(method: Any) -> Any:
        """The method, ready to be scored. Raises TypeError if it does not have the `form`."""
        raise NotImplementedError

    def methods(self) -> dict[str, Method]:
        """The built-in methods."""
        raise NotImplementedError

    def play(self, entries: Entries) -> pd.DataFrame:
        """A row for each method and trial. A method's rows do not depend on the other methods.

        The columns are ``method, case, trial, score``; ``answers``, the number asked for, which
        is the trial's weight; ``failed``, the number not given; ``problem``; and the task's own.
        Within a case, trials are independent.
        """
        raise NotImplementedError


def attempt(entry: Any, use: Callable[..., Answer], *inputs: Any) -> tuple[Answer | None, str]:
    """``use(method, *inputs)`` and an empty text, or None and what went wrong.

    An outside method gets its own copy of the inputs, and may fail in any way. A built-in one may
    only refuse: anything else is a fault of ours or of the machine, and must not be cached.
    """
    is_outside = isinstance(entry, UserCode)
    failures = (Exception, SystemExit) if is_outside else (ValueError,)
    try:
        if is_outside:
            entry, inputs = entry.value, copy.deepcopy(inputs)
        return use(entry, *inputs), ""
    except failures as error:
        return None, describe_error(error)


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


def parameter_names(method: Any) -> set[str]:
    """The keyword parameters of a function or class, or those of a scikit-learn estimator."""
    if hasattr(method, "get_params") and not isinstance(method, type):
        return set(method.get_params())
    parameters = inspect.signature(method).parameters.values() if callable(method) else []
    return {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
