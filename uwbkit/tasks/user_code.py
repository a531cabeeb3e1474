"""A user's method, run so that it can spoil neither the comparison nor its own score.

Three processes take part. The *caller* draws the trials and grades the answers, and never runs
the method's code. Its child, the *host*, loads the method and never sees a trial. The host's
child, the *answerer*, starts as a copy of the host and is asked the question. So a method's slow
set-up is done once, and a hang, an exit or a lack of memory costs one answer.

The answerer is replaced after each answer, so that the method remembers nothing. That takes tens
of milliseconds and loses all compiled code, so there is one exception. If the method is no
learner, and a hash of everything that it can reach has not changed, it is still a fresh copy.
"""

import copy
import dataclasses
import multiprocessing
import os
import pickle
import random
import signal
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np
import psutil

from uwbkit.montecarlo.isolation import one_thread
from uwbkit.montecarlo.keys import Hasher
from uwbkit.montecarlo.packing import own_modules_by_value, pack
from uwbkit.progress import waiting
from uwbkit.tasks.loop import IsolatedMethod, Trial, describe_error
from uwbkit.tasks.task import Task, accepted, parameter_names

TIMEOUT_S = 600.0
_LONGEST_TIMEOUT_S = 1_000_000
_LEAST_LOADING_S = 120.0  # a short limit on answers must leave time to import a large library
_COLLECTING_S = 0.5
_MOST_OBJECTS = 5_000  # hashing more, such as a figure's, takes longer than copying a process
# Only Linux can safely copy a process. Elsewhere, each child starts Python and loads the method.
_START_METHOD = "fork" if sys.platform == "linux" else "loky"
_ENDED = "its process ended: it exited, crashed or ran out of memory"


class MethodFile:
    """The method `name` in a Python file. The file is read now, and run only in a host."""

    def __init__(self, path: Path, name: str) -> None:
        if not (path := path.expanduser()).is_file():
            raise ValueError(f"there is no file {path}")
        self.path, self.name, self.source = path.resolve(), name, path.read_bytes()

    def load(self) -> Any:
        """Run the file as Python would import it, and return the method."""
        # Under the file's own name, pickle and the method's own workers can find its classes.
        name = "uwbkit_method" if self.path.stem in sys.modules else self.path.stem
        module = sys.modules[name] = _files_run[name] = ModuleType(name)
        module.__file__ = str(self.path)
        sys.path.insert(0, str(self.path.parent))
        try:
            exec(compile(self.source, self.path, "exec"), defined := vars(module))
        except BaseException as error:
            raise ValueError(f"{self.path} does not run: {describe_error(error)}") from None
        if self.name not in defined:
            known = [key for key, item in defined.items() if callable(item) or hasattr(item, "fit")]
            listed = ", ".join(known) or "no method"
            raise ValueError(f"{self.path} has no {self.name!r}; it has {listed}")
        return defined[self.name]


@dataclasses.dataclass(frozen=True, eq=False)
class UserCode(IsolatedMethod):
    """A user's method for a task, which is never cached and may fail in any way.

    Attributes
    ----------
    method
        A function, an estimator, a class of either, or a `MethodFile`.
    parameters
        The method is given those that it has.
    timeout_s
        The longest that one answer may take.
    """

    name: str
    method: Any
    task: type[Task]
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    timeout_s: float = TIMEOUT_S
    folder: Path = dataclasses.field(default_factory=Path.cwd)  # a worker may be in another

    def __post_init__(self) -> None:
        if not 0 < self.timeout_s <= _LONGEST_TIMEOUT_S:
            raise ValueError(f"`timeout_s` must be above 0 and at most {_LONGEST_TIMEOUT_S:,}")

    def check(self) -> set[str]:
        """The names of the parameters that the method takes. Raises ValueError if it is unfit."""
        with ExitStack() as stack, waiting(f"loading {self.name}"):
            stack.callback((host := _Child(self)).stop)
            return host.start()

    def start(self, ask: Callable[..., Any], stack: ExitStack) -> Callable[[Trial], Any]:
        # A file carries the inputs, which may be many megabytes, past the host.
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="uwbkit-")), "question")
        file = stack.enter_context(path.open("wb"))
        stack.callback((host := _Child(self)).stop)

        def answer(trial: Trial) -> tuple[Any, str]:
            seed = zlib.crc32(repr(trial.labels).encode())
            file.seek(0)
            pickle.dump((pack(ask), trial.inputs, seed), file, pickle.HIGHEST_PROTOCOL)
            file.flush()
            return host.ask(_pass_on, path, None)[:2]

        return answer

    def load(self) -> tuple[Any, set[str]]:
        """The method, ready to be asked, and the names of the parameters that it took."""
        with suppress(FileNotFoundError):  # on another machine
            os.chdir(self.folder)
        try:
            method = self.method
            method = method.load() if isinstance(method, MethodFile | _Packed) else method
            method, taken = _with_parameters(method, self.parameters)
        except TypeError as error:
            form = self.task.form
            raise ValueError(f"the method {self.name!r} must be {form}: {error}") from None
        return accepted(self.task, self.name, method), taken

    def __getstate__(self) -> dict[str, Any]:
        """Unpickling runs a method's imports, so it stays packed until it is in a host."""
        if isinstance(self.method, MethodFile | _Packed):
            return vars(self)
        try:
            with own_modules_by_value():
                return vars(self) | {"method": _Packed(pack(self.method))}
        except Exception as error:  # an object's own pickling code can raise anything
            raise ValueError(
                f"the method {self.name!r} cannot be sent to a worker ({describe_error(error)}): "
                "put it in a file for `uwbkit compare` or, on Linux, set `jobs` to 1"
            ) from None


class _Packed(bytes):
    def load(self) -> Any:
        return pickle.loads(self)


def _with_parameters(method: Any, parameters: Mapping[str, Any]) -> tuple[Any, set[str]]:
    """The method with those of the parameters that it has, and their names."""
    made_with: dict[str, Any] = {}
    if isinstance(method, type):  # it stands for an instance, which a command line cannot make
        made_with = {name: parameters[name] for name in parameter_names(method) & set(parameters)}
        method = method(**made_with)
    elif dataclasses.is_dataclass(method):
        fields = {field.name for field in dataclasses.fields(method) if field.init}
        made_with = {name: parameters[name] for name in fields & set(parameters)}
        method = dataclasses.replace(method, **made_with) if made_with else method  # type: ignore[type-var]
    values = {name: parameters[name] for name in parameter_names(method) & set(parameters)}
    if values and hasattr(method, "set_params"):
        method = method.set_params(**values)
    elif values:
        method = partial(method, **values)
    return method, {*made_with, *values}


class _Child:
    """A pool of one process that holds a method: a host or an answerer. It starts when needed."""

    def __init__(self, code: UserCode) -> None:
        self.code = code
        self._running: ExitStack | None = None

    def start(self) -> set[str]:
        """Start the process, and return the names of the parameters that the method took."""
        multiprocessing.current_process().daemon = False  # else a Dask worker may have no child
        context = multiprocessing.get_context(_START_METHOD)
        self._running = ExitStack()
        self._pool = self._running.enter_context(
            ProcessPoolExecutor(1, context, _become_child, (self.code, os.getpid()))
        )
        process = psutil.Process(self._pool.submit(os.getpid).result())
        self._running.callback(_kill_family, process)
        limit_s = max(self.code.timeout_s, _LEAST_LOADING_S)
        try:
            return self._pool.submit(_load).result(limit_s)
        except (TimeoutError, BrokenExecutor) as error:
            cause = _ENDED if isinstance(error, BrokenExecutor) else f"it took over {limit_s:g} s"
            raise ValueError(f"the method {self.code.name!r} does not load: {cause}") from None

    def ask(self, step: Callable[[Path], Any], question: Path, timeout_s: float | None) -> Any:
        """The answer, any problem, and whether the process is still fresh. If not, it is ended."""
        if not self._running:
            self.start()
        try:
            reply = self._pool.submit(step, question).result(timeout_s)
        except TimeoutError:
            reply = None, f"it gave no answer within the timeout of {timeout_s:g} s", False
        except BrokenExecutor:
            reply = None, _ENDED, False
        if not reply[-1]:
            self.stop()
        return reply

    def stop(self) -> None:
        if self._running:
            self._running.close()
        self._running = None


def _kill_family(process: psutil.Process) -> None:
    """End a process and all that it started."""
    with suppress(psutil.NoSuchProcess):
        # It gets a moment to collect its children. Otherwise they would stay as zombies in a
        # container, and their processor time would count for nobody. It may start more meanwhile.
        psutil.wait_procs(_kill(process.children(recursive=True)), _COLLECTING_S)
        _kill([*process.children(recursive=True), process])


def _kill(processes: list[psutil.Process]) -> list[psutil.Process]:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return processes


# The rest runs in a child, whose method is kept here.
_code: UserCode
_loaded: tuple[Any, set[str], Callable[[], bool]] | None = None  # see `_load`
_answerer: _Child
_files_run: dict[str, ModuleType] = {}


def _become_child(code: UserCode, parent_id: int) -> None:
    global _code, _answerer
    _code, _answerer = code, _Child(code)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the caller ends its children
    with suppress(OSError):  # when memory runs out, Linux ends the process with the highest score
        Path("/proc/self/oom_score_adj").write_text("1000")

    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_id).wait()
        _kill_family(psutil.Process())

    threading.Thread(target=end_with_parent, daemon=True).start()


def _load() -> set[str]:
    """Keep the method, the parameters that it took, and a test of whether it is still fresh."""
    global _loaded
    if not _loaded:
        # A copied process lacks the threads of its parent's pools, and would wait for them forever.
        one_thread()
        os.environ["OMP_NUM_THREADS"] = "1"
        joblib.parallel_config(backend="threading")
        packages = [vars(each) for name, each in sys.modules.items() if each and "." not in name]
        contents = [(package, set(package)) for package in packages]
        try:
            method, taken = _code.load()
        except ValueError as error:  # perhaps a class of the user's, which the caller cannot load
            raise ValueError(str(error)) from None
        except BaseException as error:
            cause = describe_error(error)
            raise ValueError(f"the method {_code.name!r} does not load: {cause}") from None
        first = None if hasattr(method, "fit") else _state(method, contents)
        _loaded = method, taken, lambda: first is not None and _state(method, contents) == first
        sys.stdout.flush()
    return _loaded[1]


def _state(method: Any, contents: list[tuple[dict[str, Any], set[str]]]) -> bytes | None:
    """A hash of all that the method reaches, and of any value that was added to a package."""
    added = [
        package[name]
        for package, names in contents
        if len(package) != len(names)
        for name in sorted(package.keys() - names - {"__warningregistry__"})
    ]
    for name in _files_run:  # code that cannot be imported is hashed by value, like a notebook's
        sys.modules.pop(name, None)
    values = [each for each in added if not isinstance(each, ModuleType)]
    key = Hasher(_MOST_OBJECTS).key((method, values))
    sys.modules.update(_files_run)
    return key


def _pass_on(question: Path) -> tuple[Any, str, bool]:
    answer, problem, _ = _answerer.ask(_answer, question, _code.timeout_s)
    return answer, problem, True


def _answer(question: Path) -> tuple[Any, str, bool]:
    assert _loaded
    method, _, is_fresh = _loaded
    with question.open("rb") as file:
        ask, inputs, seed = pickle.load(file)
    # Otherwise every copy would draw the same numbers, and another run would draw others.
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        # The copy makes read-only arrays writable.
        answer, problem = pickle.loads(ask)(method, *copy.deepcopy(inputs)), ""
    except BaseException as error:
        answer, problem = None, describe_error(error)
    sys.stdout.flush()
    return answer, problem, is_fresh()
