"""Runs the notebooks with papermill, and keeps the results folder true to its record.

Every kernel imports this file, so it must import none of the runner's own modules.
"""

import atexit
import gc

OUTPUT_VARIABLE = "UWBKIT_NOTEBOOK_OUTPUT"  # tells a kernel where its notebook's files go
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # about one figure's


def collect_less() -> None:
    """Spare the libraries' objects, which never die, from being searched again and again.

    Those searches, during imports and at exit, would be a third of a cached notebook's time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
