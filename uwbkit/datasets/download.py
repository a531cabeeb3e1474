"""Fetching the measured sets from their authors. Nothing else in the package uses the internet."""

import hashlib
import uuid
from pathlib import Path
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from uwbkit.datasets.registry import DataFile, Dataset
from uwbkit.output import replacing

_TIMEOUT_S = 30  # of silence from the server, not of the whole download
# GitHub answers a burst of requests with 429. Waits follow its Retry-After, or else double to two
# minutes in all. A computer that is offline gives up sooner.
_RETRIES = Retry(total=6, connect=2, backoff_factor=2, status_forcelist=(429, 500, 502, 503, 504))


def download(dataset: Dataset, folder: Path) -> None:
    """Fetch each file that `folder` lacks or that fails its checksum.

    A file takes its place only once it is whole and checked, so a second run resumes the first.
    A file that fails its checksum may hold the user's edits, so it is kept under another name.
    """
    total_bytes = sum(file.size_bytes for file in dataset.files)
    with (
        requests.Session() as session,
        tqdm(total=total_bytes, desc=dataset.name, unit="B", unit_scale=True, disable=None) as bar,
    ):
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=_RETRIES))
        for file in dataset.files:
            target = folder / file.path
            if not (target.exists() and _is_published(target.read_bytes(), file)):
                content = _fetch(session, dataset.address + quote(file.path), file)
                target.parent.mkdir(parents=True, exist_ok=True)
                if target.exists():
                    target.rename(f"{target}.changed-{uuid.uuid4().hex[:8]}")
                with replacing(target) as scratch:
                    scratch.write_bytes(content)
            bar.update(file.size_bytes)


def _fetch(session: requests.Session, address: str, file: DataFile) -> bytes:
    try:
        response = session.get(address, timeout=_TIMEOUT_S)
        response.raise_for_status()
    except requests.RequestException as error:
        raise OSError(
            f"could not fetch {address} ({error}): run the command again to resume"
        ) from None
    if not _is_published(response.content, file):
        raise ValueError(
            f"{address} differs from the published file, so it was not kept: try again, "
            "away from any proxy or sign-in page"
        )
    return response.content


def _is_published(content: bytes, file: DataFile) -> bool:
    return hashlib.sha256(content).hexdigest() == file.sha256
