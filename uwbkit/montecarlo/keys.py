"""A hash of what a task is: its data and, for code typed in a notebook, the code itself.

A pickle would not do as a key. Its bytes depend on the order of sets, on which equal objects are
the same object, on how pandas stores a table's columns, and on the cell in which code was typed.
So each object is hashed here from the hashes of its parts, as in a Merkle tree.

Code of uwbkit and of its libraries enters by name, since `fingerprint.source_hash` covers it.
"""

import dis
import hashlib
import re
import sys
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from uwbkit.montecarlo.fingerprint import HASHED_PACKAGES

# These answer from outside the task: the clock, the environment, or a global generator.
_IMPURE_MODULES = {"os", "posix", "nt", "sys", "time", "random", "secrets", "importlib"}
_IMPURE_MODULES |= {"subprocess", "socket", "urllib", "sqlite3"}
_IMPURE_BUILTINS = {"globals", "eval", "exec", "input", "__import__"}
_KNOWN_PACKAGES = (HASHED_PACKAGES | sys.stdlib_module_names | {"cloudpickle"}) - _IMPURE_MODULES
# A call advances a generator, and a stored result would leave it where it was.
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_GLOBAL_DRAWS = {name for name in dir(np.random.RandomState) if not name.startswith("_")}
_SEEDED_BY_THE_SYSTEM = ("default_rng", "RandomState", "SeedSequence")  # if they are given no seed
_ATOMS = {type(None), bool, int, float, complex, str, bytes}
# Python's own notes on a class. They hold lines or addresses, or appear only after some use.
_CLASS_NOTES = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__"}
_CLASS_NOTES |= {"__annotations__", "__annotations_cache__", "_abc_impl"}
_CODE_FIELDS = ["name", "code", "consts", "names", "varnames", "freevars", "cellvars", "flags"]
_CODE_FIELDS += ["argcount", "posonlyargcount", "kwonlyargcount", "exceptiontable"]
_DEFINED_IN_PYTHON = 1 << 9  # the flag Py_TPFLAGS_HEAPTYPE


class NeverCached:
    """A task that holds an instance of this class runs every time."""


class _UnknowableError(Exception):
    """Nothing can prove that this object will behave tomorrow as it does today."""


class Hasher:
    """Hashes a batch of tasks. An object that they share is read once, so it must not change.

    `classes` collects the classes met that no library defines, each under its hash. There is no
    hash once `max_objects` have been read.
    """

    def __init__(self, max_objects: int = sys.maxsize) -> None:
        self._n_left = max_objects
        self.classes: dict[bytes, type] = {}
        self._finished: dict[int, tuple[bytes, Any]] = {}  # holds the object, to reserve its id
        self._depths: dict[int, int] = {}  # of the objects that are being hashed
        self._cycles: list[int] = []  # the depths to which their parts have referred back
        self._n_unknowable = 0

    def key(self, value: Any) -> bytes | None:
        """The hash of `value`, or None if its results must not be cached."""
        n_before = self._n_unknowable
        digest = self._digest(value)
        return digest if self._n_unknowable == n_before else None

    def _digest(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) in self._finished:
            return self._finished[id(value)][0]
        depth, n_cycles, n_before = len(self._depths), len(self._cycles), self._n_unknowable
        if id(value) in self._depths:  # as when a function calls itself
            self._cycles.append(self._depths[id(value)])
            return self._digest(("cycle", depth - self._depths[id(value)]))
        self._depths[id(value)] = depth
        try:
            digest = hashlib.sha256(self._content(value)).digest()
        except Exception:  # also whatever an object raises that cannot be pickled
            self._n_unknowable += 1
            digest = id(value).to_bytes(32)
        finally:
            del self._depths[id(value)]
        # Inside a cycle, a hash leaves out the objects above it, so it is of no use elsewhere.
        self._cycles[n_cycles:] = [above for above in self._cycles[n_cycles:] if above < depth]
        if len(self._cycles) == n_cycles and self._n_unknowable == n_before:
            self._finished[id(value)] = digest, value
        if isinstance(value, type) and not _library_name(value):
            self.classes[digest] = value
        return digest

    def _content(self, value: Any) -> bytes:
        self._n_left -= 1
        _require(self._n_left >= 0)
        kind = type(value)
        if kind in (list, tuple) and set(map(type, value)) <= _ATOMS:
            return ascii(value).encode()  # many times faster, for a column of text
        if kind is np.ndarray and not value.dtype.hasobject:
            return ascii((value.dtype, value.shape)).encode() + value.tobytes()
        digests = [self._digest(part) for part in _parts(value)]
        if kind in (set, frozenset):
            digests.sort()
        return kind.__name__.encode() + b":" + b"".join(digests)


def _parts(value: Any) -> Any:
    """All that decides how `value` behaves."""
    if type(value) in (list, tuple, set, frozenset):
        return value
    if type(value) is dict:
        return list(value), list(value.values())
    if type(value) is pd.DataFrame:
        return value.columns, value.index, value.attrs, *(c.array for _, c in value.items())
    if type(value) is pd.Series:
        return value.name, value.index, value.attrs, value.array
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        is_plain = value.dtype.name in np.sctypeDict  # else NumPy would round or drop something
        items = np.asarray(value, None if is_plain else object)
        return list(getattr(value, "names", ())), value.dtype, items
    if isinstance(value, pd.api.extensions.ExtensionDtype):
        return repr(value), getattr(value, "categories", None)
    if type(value) is np.ndarray:
        return value.shape, value.dtype, value.ravel().tolist()
    if isinstance(value, ModuleType):
        _require(_is_known(value.__name__) and value is not np.random)
        return (value.__name__,)
    _require(not isinstance(getattr(value, "__self__", value), (NeverCached, *_GENERATORS)))
    if name := _library_name(value):
        return name
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [getattr(value, f"co_{field}") for field in _CODE_FIELDS]
    if isinstance(value, type):
        _require(_is_notebook(value.__module__) or _is_known(value.__module__))
        members = {name: item for name, item in vars(value).items() if name not in _CLASS_NOTES}
        return value.__qualname__, type(value), value.__bases__, dict(sorted(members.items()))
    if isinstance(value, cached_property):
        return (value.func,)
    # Any other object is what pickle would rebuild it from.
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):  # the name of a global
        _require(_is_known(getattr(value, "__module__", None) or type(value).__module__))
        return type(value), recipe
    return *recipe[:3], *(list(items or ()) for items in recipe[3:5])


def _function_parts(function: FunctionType) -> Any:
    # Not __module__, which functools.wraps copies from a notebook's function to a library's.
    home = function.__globals__.get("__name__", "")
    reached = {}
    if _is_notebook(home):
        names = sorted(_global_names(function.__code__))
        reached = {n: function.__globals__[n] for n in names if n in function.__globals__}
        _require(_IMPURE_BUILTINS.intersection(names) <= set(reached))
    else:
        _require(_is_known(home))
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = function.__defaults__, function.__kwdefaults__
    return home, function.__name__, function.__code__, defaults, closure, reached, vars(function)


@lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> set[str]:
    """The globals that this code, or code defined inside it, reads."""
    names = set()
    steps = [s for s in dis.get_instructions(code) if s.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
    for before, step in pairwise(steps):
        _require(step.opname != "STORE_GLOBAL")
        if step.opname in ("PRECALL", "CALL") and step.arg == 0:  # a call with no argument
            _require(before.argval not in _SEEDED_BY_THE_SYSTEM)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            names.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            _require(_is_known(step.argval))
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and before.argval == "random":
            _require(step.argval not in _GLOBAL_DRAWS)  # such as np.random.normal
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _global_names(constant)
        elif isinstance(constant, str):  # pandas reads a variable in query("snr_db > @lowest_db")
            names |= set(re.findall(r"@(\w+)", constant))
    return names


def _library_name(value: Any) -> tuple[str, str] | None:
    """The module and name under which uwbkit or a known library holds this very object."""
    module = getattr(value, "__module__", None)
    if not callable(value) or not isinstance(module, str) or not _is_known(module):
        return None
    if isinstance(value, type) and not value.__flags__ & _DEFINED_IN_PYTHON:
        return module, value.__qualname__
    for attribute in ("__qualname__", "__name__"):  # `compiling` changes the first
        with suppress(AttributeError, KeyError):
            name = getattr(value, attribute)
            if reduce(getattr, name.split("."), sys.modules[module]) is value:
                return module, name
    return None


def _is_known(module: str) -> bool:
    return module.partition(".")[0] in _KNOWN_PACKAGES


def _is_notebook(module: str) -> bool:
    """Also true of a script, and of code that was run with exec."""
    return module == "__main__" or module not in sys.modules


def _require(knowable: bool) -> None:
    if not knowable:
        raise _UnknowableError
