"""Reading CIRs from a file of either format."""

from os import PathLike
from pathlib import Path

from uwbkit.io.captures import Captures
from uwbkit.io.decaranging import read_decaranging_log


def read_cirs(path: str | PathLike[str]) -> Captures:
    """Read a DecaRanging log."""
    return read_decaranging_log(Path(path))
