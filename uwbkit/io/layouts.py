"""Reading what `uwbkit anchors` takes: ranges between anchors, and rough positions."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from uwbkit.io import bags, schema
from uwbkit.io.schema import ANCHOR, AXES, DIFFERENCE, LINK_COLUMNS, Columns, File
from uwbkit.io.tables import read_header


def has_links(path: File, columns: Columns = None) -> bool:
    """Whether the file is a table of ranges between anchors. A ROS bag always holds a walk."""
    if bags.is_bag(Path(path)):
        return False
    with suppress(ValueError):  # a board's lines may have no header at all
        header = read_header(path, schema.header_pattern(LINK_COLUMNS, columns))
        # A log of differences (TDOA) names two anchors too.
        is_tdoa = schema.find_column(header, DIFFERENCE, columns)
        return not is_tdoa and bool(schema.find_column(header, LINK_COLUMNS[1], columns))
    return False


def read_links(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor, other_anchor, range_m``."""
    return schema.read_named(path, columns, LINK_COLUMNS)


def read_rough(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor``, and whichever of ``x_m, y_m, z_m`` the file has. Cells may be empty."""
    table = schema.read_named(path, columns, [ANCHOR], AXES)
    has_both = ("x_m" in table) == ("y_m" in table)  # or else requiring both names the other
    return table if has_both else schema.read_named(path, columns, [ANCHOR, *AXES[:2]])
