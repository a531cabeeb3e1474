"""Other people's code: never cached, and sent to workers as it is at this moment."""

import io
import marshal
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

import uwbkit
from uwbkit.montecarlo.fingerprint import is_installed, saved_since_import

_CACHED_FUNCTION: Any = type(cache(abs))


class UserCode:
    """Marks a function or object of which nothing can prove that it has not changed.

    It may read a file, a global or a notebook's variable. A task that holds one always runs.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def value(self) -> Any:
        """On a worker it is unpacked at first use, so that the user of it sees any failure."""
        return pickle.loads(self.packed)

    @cached_property
    def packed(self) -> bytes:
        """A pickle that holds the code itself wherever a worker might import other code."""
        with own_modules_by_value():
            return pack(self.value)

    def __getstate__(self) -> dict[str, bytes]:
        return {"packed": self.packed}


def pack(value: Any) -> bytes:
    """A pickle of `value` that holds any code typed in a notebook."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Adds what cloudpickle drops: two decorators of functools, and the file that code is from."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, CodeType):
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, cached_property):
            return cached_property, (item.func,), {"attrname": item.attrname}
        if isinstance(item, _CACHED_FUNCTION) and item.__module__ == "__main__":
            return cache, (item.__wrapped__,)
        return super().reducer_override(item)


@contextmanager
def own_modules_by_value() -> Iterator[None]:
    """Within the block, cloudpickle packs the code of the user's modules, not just its name."""
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if _may_differ_on_a_worker(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _may_differ_on_a_worker(name: str, module: Any) -> bool:
    """A cluster lacks the user's own files, and a worker that stays alive keeps old imports."""
    attributes = getattr(module, "__dict__", {})
    path = Path(attributes.get("__file__") or "")
    if attributes.get("__name__") != name or name.partition(".")[0] == uwbkit.__name__:
        return False
    if path.suffix != ".py" or name in cloudpickle.list_registry_pickle_by_value():
        return False
    return not is_installed(path) or (path.exists() and saved_since_import(path))
