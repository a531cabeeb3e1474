"""One hash of the package's source, its bundled data and the libraries that it runs on."""

import hashlib
import importlib.metadata
import site
import sys
import sysconfig
import time
from functools import cache
from pathlib import Path

import uwbkit
from uwbkit.resources import DATA

PACKAGE = Path(uwbkit.__file__).resolve().parent
LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "cvxpy")
_DRAWING_LIBRARIES = ("matplotlib", "cycler", "pillow")
# The import names of all that the hash covers. Of any other package, nothing says when it changes.
HASHED_PACKAGES = {"uwbkit", "sklearn", "PIL", *NUMERICAL_LIBRARIES, *_DRAWING_LIBRARIES}


@cache
def library_versions() -> dict[str, str]:
    """Versions of the libraries that can change a number."""
    return {name: importlib.metadata.version(name) for name in NUMERICAL_LIBRARIES}


@cache
def source_hash() -> str:
    """The hash, from the files as they were at the first call."""
    drawing = [importlib.metadata.version(name) for name in _DRAWING_LIBRARIES]
    digest = hashlib.sha256(repr((sys.version_info[:2], library_versions(), drawing)).encode())
    for name, path in _source_files():
        digest.update(name.encode() + path.read_bytes())
    return digest.hexdigest()


def running_source_hash() -> str | None:
    """The same, or None if a file was saved after the import and so may not be what runs."""
    try:
        return None if any(saved_since_import(p) for _, p in _source_files()) else source_hash()
    except FileNotFoundError:
        return None


def saved_since_import(path: Path) -> bool:
    """Whether the file is newer than this process's uwbkit. A date in the future does not count."""
    return uwbkit.IMPORTED_AT_S < path.stat().st_mtime <= time.time()


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    return any(path.is_relative_to(folder) for folder in LIBRARY_FOLDERS)


@cache
def _source_files() -> list[tuple[str, Path]]:
    named = [
        (path.relative_to(root).as_posix(), path)
        for root, pattern in ((PACKAGE, "*.py"), (DATA, "*.*"))
        for path in root.rglob(pattern)
    ]
    # Editors leave hidden copies, such as JupyterLab's checkpoints.
    return sorted((name, path) for name, path in named if "/." not in f"/{name}")
