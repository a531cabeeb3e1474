"""How every numba kernel is compiled, so that it may call kernels in other files."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numba import njit
from numba.extending import is_jitted

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def compiled(
    function: Callable[_Arguments, _Result], inline: str = "never"
) -> Callable[_Arguments, _Result]:
    """Compile at the first call, and keep the result on disk if there is a folder for it."""
    try:
        return njit(cache=True, error_model="numpy", inline=inline)(_named_by_sources(function))
    except RuntimeError:  # numba can write neither beside the source nor in the user's cache
        return njit(error_model="numpy", inline=inline)(function)


def inlined(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The same, for a small step of a hot loop."""
    return compiled(function, inline="always")


def _named_by_sources(function: Any) -> Any:
    """numba's cache misses edits in other files, so a kernel's name hashes all that it can use."""
    known = function.__globals__.values()
    callees = sorted(each.__qualname__ for each in known if is_jitted(each))
    constants = [np.asarray(c).tolist() for c in known if isinstance(c, int | float | np.ndarray)]
    source = Path(function.__code__.co_filename).read_bytes() + repr((callees, constants)).encode()
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:8]
    return function
