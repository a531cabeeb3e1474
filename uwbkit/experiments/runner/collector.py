"""Garbage collection for a process that lives for one run."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # about one figure's


def collect_less() -> None:
    """Spare the libraries' objects, which never die, from being searched again and again.

    Those searches, during imports and at exit, would be a third of a cached notebook's time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
