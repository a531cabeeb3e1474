"""Which source a task depends on, and a hash of it."""

import ast
import hashlib
import importlib.metadata
import importlib.util
import inspect
import io
import pickle
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import uwbkit
from uwbkit.montecarlo.locations import is_installed
from uwbkit.montecarlo.user_code import UserCode
from uwbkit.resources import DATA

NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "cvxpy")
# Their import names, and pandas' storage. Of any other package, nothing says when it changes.
_VERSIONED = {"numpy", "scipy", "pandas", "sklearn", "numba", "cvxpy", "pyarrow"}


def modules_named_by(value: Any) -> frozenset[str] | None:
    """Modules of every function and class inside `value`, not looking into a `UserCode`.

    None if one of them has no importable name: a lambda, a closure, or code typed in a notebook.
    """
    modules = set()

    class Walker(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            is_code = inspect.isroutine(item) or inspect.isclass(item)  # compiled functions too
            own_module = getattr(item, "__module__", None) if is_code else None
            modules.add(own_module or type(item).__module__)
            return (object, ()) if isinstance(item, UserCode) else NotImplemented

    try:
        Walker(io.BytesIO(), protocol=5, buffer_callback=lambda _: None).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return None if "__main__" in modules else frozenset(modules)


def source_fingerprint(modules: Iterable[str]) -> str | None:
    """Hash of these modules, of all the non-library code they import, and of library versions.

    None if some of it was saved after this process started, and so may not be what runs, or
    if it is or calls on an installed package whose version is not recorded.
    """
    files = {path.name: path for path in DATA.glob("*.toml")}
    waiting, seen, foreign = set(modules), set(), set(modules)
    while waiting:
        seen.add(name := waiting.pop())
        if path := _own_source(name):
            files[name] = path
            waiting |= _imports(name, path) - seen
            if name.partition(".")[0] != uwbkit.__name__:
                foreign |= _imports(name, path)
    packages = {name.partition(".")[0] for name in foreign} - _VERSIONED - sys.stdlib_module_names
    if not packages <= {name.partition(".")[0] for name in files}:
        return None
    if any(uwbkit.IMPORTED_AT_S < path.stat().st_mtime <= time.time() for path in files.values()):
        return None
    digest = hashlib.sha256(repr(library_versions()).encode())
    for name, path in sorted(files.items()):
        digest.update(name.encode() + path.read_bytes())
    return digest.hexdigest()


@cache
def library_versions() -> dict[str, str]:
    """Versions of the libraries that can change a number."""
    return {name: importlib.metadata.version(name) for name in NUMERICAL_LIBRARIES}


@cache
def _own_source(name: str) -> Path | None:
    """The file of a module of this package or of the user's own, found without importing it."""
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names:
        return None
    loaded = sys.modules.get(top)
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(top)
    if spec is None:
        return None
    places = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
    stem = Path(next(iter(places)), *rest)
    if top != uwbkit.__name__ and is_installed(stem):
        return None
    return next((p for p in (stem / "__init__.py", Path(f"{stem}.py")) if p.is_file()), None)


@cache
def _imports(name: str, path: Path) -> frozenset[str]:
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return frozenset(names)
