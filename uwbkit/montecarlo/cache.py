"""Finished tasks on disk, one checksummed file each. The whole folder is disposable."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

DEFAULT_LIMIT_MB = 2000
SUFFIX = ".uwbkit-task"  # only such files are ever deleted, whatever else shares the folder
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """``UWBKIT_CACHE``, or the user's cache folder."""
    if chosen := os.environ.get("UWBKIT_CACHE"):
        return Path(chosen)
    try:
        return platformdirs.user_cache_path("uwbkit") / "trials"
    except RuntimeError:  # a user with no home, as in some containers
        return Path(os.devnull)  # nothing can be stored under it


def limit_bytes() -> int:
    """``UWBKIT_CACHE_MB``, or the default limit."""
    text = os.environ.get("UWBKIT_CACHE_MB") or str(DEFAULT_LIMIT_MB)
    if not text.isdecimal():
        raise ValueError(f"UWBKIT_CACHE_MB must be a whole number of megabytes, not {text!r}")
    return int(text) * 10**6


def load(key: str) -> bytes:
    """What was stored under `key`. Raises KeyError if it is absent or damaged."""
    stored = b""
    with suppress(OSError):
        path = folder() / f"{key}{SUFFIX}"
        stored = path.read_bytes()
        os.utime(path)  # eviction goes by last use
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, payload):
        raise KeyError(key)
    return payload


def store(key: str, payload: bytes) -> None:
    """Keep `payload`, if the folder can be written. A half-written entry fails its checksum."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        (folder() / f"{key}{SUFFIX}").write_bytes(_checksum(key, payload) + payload)


def shrink(to_bytes: int) -> int:
    """Delete the least recently used entries until the rest fit. Returns the bytes left."""
    entries = []
    for path in folder().glob(f"*{SUFFIX}"):
        with suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= to_bytes and to_bytes:
            break
        path.unlink(missing_ok=True)
        total -= size
    return total


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
