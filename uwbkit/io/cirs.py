"""Reading CIRs from a file of either format."""

import warnings
from os import PathLike
from pathlib import Path

from uwbkit.io.captures import Captures
from uwbkit.io.cir_table import read_cir_table
from uwbkit.io.decaranging import is_decaranging_log, read_decaranging_log


class SkippedCapturesWarning(UserWarning):
    """Some frames or rows of a file held no usable capture."""


def read_cirs(path: str | PathLike[str]) -> Captures:
    """Read a DecaRanging log or a CIR table. The content tells which, whatever the suffix.

    A table has one capture a row: magnitudes in ``CIR0, CIR1, ...``, ``FP_INDEX`` or ``FP_IDX`` (in
    taps or in 1/64 taps) and ``RXPACC``; and optionally ``NLOS`` or ``label``, ``RANGE`` or
    ``Distance`` (m), and ``group``. Names may come in any case and order.

    Failed receptions and captures that are cut short are left out, with a warning, and counted in
    the result's ``n_skipped``.
    """
    path = Path(path).expanduser()
    captures = read_decaranging_log(path) if is_decaranging_log(path) else read_cir_table(path)
    if captures.n_skipped:
        finding = (
            f"{path.name}: {captures.n_skipped} of {captures.n_skipped + len(captures)} captures "
            "are incomplete, or lack a first path, a preamble count or any signal"
        )
        if not len(captures):
            raise ValueError(f"{finding}: check those columns")
        warnings.warn(f"{finding}, and were left out", SkippedCapturesWarning, stacklevel=2)
    return captures
