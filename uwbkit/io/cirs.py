"""Reading CIRs from a file of either format."""

import warnings
from os import PathLike
from pathlib import Path

from uwbkit.io.cir_table import CIR_COLUMNS, captures_of
from uwbkit.io.decaranging import is_decaranging_log, read_decaranging_log
from uwbkit.io.schema import Columns, header_pattern
from uwbkit.io.tables import read_header
from uwbkit.recordings import Captures


class SkippedCapturesWarning(UserWarning):
    """Some frames or rows of a file held no usable capture."""


def read_cirs(
    path: str | PathLike[str], *, columns: Columns = None, lead_taps: int | None = None
) -> Captures:
    """Read a DecaRanging log or a CIR table. The content tells which, whatever the suffix.

    A table has one capture a row: magnitudes in ``CIR0, CIR1, ...`` or as a list in ``CIR``,
    ``FP_INDEX`` or ``FP_IDX`` (in taps or in 1/64 taps) and ``RXPACC``; and optionally ``NLOS`` or
    ``label``, ``range_m``, ``true_range_m`` and ``group``. Names may come in any case and order,
    and a range's name may state another unit. `columns` maps our names to the file's, as in
    ``{"group": "link"}``.

    If a table holds windows cut round the first path, beside the chip's own index, give
    `lead_taps`: how many taps each window starts before the tap that holds the first path.

    Failed receptions and captures that are cut short are left out, with a warning, and counted in
    the result's ``n_skipped``.
    """
    path = Path(path).expanduser()
    if not is_decaranging_log(path):
        header = read_header(path, header_pattern(CIR_COLUMNS, columns))
        captures = captures_of(header, columns, lead_taps)
    elif lead_taps is None:
        captures = read_decaranging_log(path)
    else:
        raise ValueError(f"{path.name} is a DecaRanging log of whole CIRs: leave out `lead_taps`")
    if captures.n_skipped:
        finding = (
            f"{path.name}: {captures.n_skipped} of {captures.n_skipped + len(captures)} captures "
            "are incomplete, or lack a first path, a preamble count or any signal"
        )
        if not len(captures):
            raise ValueError(f"{finding}: check those columns")
        warnings.warn(f"{finding}, and were left out", SkippedCapturesWarning, stacklevel=2)
    return captures
