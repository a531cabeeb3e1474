"""Reading captures and range logs as people save them, and writing results safely."""

from uwbkit.io.captures import Captures
from uwbkit.io.cirs import SkippedCapturesWarning, read_cirs

__all__ = ["Captures", "SkippedCapturesWarning", "read_cirs"]
