"""Reading captures and range logs as people save them, and writing results safely."""

import importlib
from typing import TYPE_CHECKING, Any

from uwbkit.io.cirs import SkippedCapturesWarning, read_cirs
from uwbkit.recordings import Captures

if TYPE_CHECKING:
    from uwbkit.io.models import load_model, save_model

__all__ = ["Captures", "SkippedCapturesWarning", "load_model", "read_cirs", "save_model"]


def __getattr__(name: str) -> Any:
    # skops imports all of scikit-learn, which reading a file should not wait for.
    if name in ("load_model", "save_model"):
        return getattr(importlib.import_module("uwbkit.io.models"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
