"""Sending a notebook's or a user's code to another process, as it is at this moment."""

import io
import marshal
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
