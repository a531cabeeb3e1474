"""Reading captures and range logs as people save them, and writing results safely."""

from uwbkit.io.captures import Captures
from uwbkit.io.cirs import read_cirs

__all__ = ["Captures", "read_cirs"]
