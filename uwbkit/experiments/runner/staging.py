"""The hidden folder in which a run works until its results are published."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock


@contextmanager
def staging_folder(out: Path) -> Iterator[Path]:
    """Yield a new folder in `out`, and delete it afterwards. Delete those of killed runs first."""
    for folder in out.glob(".running-*/"):
        # The lock of a live run times out, which is an OSError.
        with suppress(OSError), _owning(folder):
            pass
    folder = out.resolve() / f".running-{uuid.uuid4().hex[:8]}"
    with _owning(folder):
        folder.mkdir()
        yield folder


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold a lock that ends with this process, however it dies. Delete the folder on leaving."""
    lock = FileLock(f"{folder}.lock", timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)
