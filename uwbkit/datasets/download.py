"""Fetching the measured sets from their authors. Nothing else in the package uses the internet."""

import logging
from pathlib import Path
from urllib.parse import quote

import pooch
from tqdm import tqdm

from uwbkit.datasets.registry import Dataset

_TIMEOUT_S = 30  # of silence from the server, not of the whole download


def download(dataset: Dataset, folder: Path) -> None:
    """Fetch each file that `folder` lacks or that fails its checksum.

    A file takes its place only once it is whole and checked, so a second run resumes the first.
    """
    pooch.get_logger().setLevel(logging.WARNING)
    total_bytes = sum(file.size_bytes for file in dataset.files)
    with tqdm(total=total_bytes, desc=dataset.name, unit="B", unit_scale=True, disable=None) as bar:
        for file in dataset.files:
            address, target = dataset.address + quote(file.path), folder / file.path
            try:
                pooch.retrieve(
                    address,
                    known_hash=f"sha256:{file.sha256}",
                    path=target.parent,
                    fname=target.name,
                    downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_S, chunk_size=1 << 16),
                )
            except ValueError:
                raise ValueError(
                    f"{address} differs from the published file, so it was not kept: try again, "
                    "away from any proxy or sign-in page"
                ) from None
            except OSError as error:
                raise OSError(
                    f"could not fetch {address} into {folder} ({error}): run the command again "
                    "to resume"
                ) from None
            bar.update(file.size_bytes)
