"""Reading what `uwbkit anchors` takes: ranges between anchors, and rough positions."""

from contextlib import suppress

import pandas as pd

from uwbkit.io.logs import Columns, File, axes_of, header_of, read_columns
from uwbkit.io.schema import ANCHOR, LINK_COLUMNS, RANGE


def has_links(path: File, columns: Columns = None) -> bool:
    """Whether the file is a table of ranges between anchors."""
    with suppress(ValueError):  # a board's lines may have no header at all
        header, spelling = header_of(path, LINK_COLUMNS, columns)
        return bool(header.find(spelling[LINK_COLUMNS[1]]))
    return False


def read_links(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor, other_anchor, range_m``."""
    header, spelling = header_of(path, LINK_COLUMNS, columns)
    return read_columns(header, spelling, [], LINK_COLUMNS[:2], [RANGE])


def read_rough(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor``, and whichever of ``x_m, y_m, z_m`` the file has. Cells may be empty."""
    header, spelling = header_of(path, [ANCHOR, "x_m", "y_m", "z_m"], columns)
    axes = axes_of(header, spelling)
    present = [name for name in axes if header.find(spelling[name])]
    return read_columns(header, spelling, [], [ANCHOR], axes if "x_m" in present else present)
