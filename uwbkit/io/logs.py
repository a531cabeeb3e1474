"""Reading range logs, anchors, odometry, surveys and true tracks.

Each reader takes `columns`, a mapping from our column names to the file's, such as
``{"time_s": "uptime"}``. One mapping can serve all the files: a name that a file lacks is ignored.
Common spellings need no mapping, and a unit in a column's name is converted: see `schema`.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from uwbkit.io import bags
from uwbkit.io.devices.places import anchors_in as anchors_in
from uwbkit.io.reader import LogReader
from uwbkit.io.reader import check_format as check_format
from uwbkit.io.schema import (
    ANCHOR,
    AXES,
    ODOMETRY,
    RANGE,
    TIME,
    Columns,
    File,
    read_columns,
    read_named,
)


def read_log(
    path: File | Sequence[File],
    columns: Columns = None,
    *,
    format: str | None = None,
    rate_hz: float | None = None,
    topic: str | None = None,
) -> pd.DataFrame:
    """A log from a table, a ROS bag or what a board printed. Several files make one log.

    A table is long (``time_s, anchor, range_m``), or wide with a column for each anchor. A board's
    lines give a long log in seconds and metres. A log of differences (TDOA) has ``time_s, anchor,
    other_anchor, difference_m``. ``attrs["source"]`` says what was found.

    Parameters
    ----------
    format
        "table" or a board's format, such as "dwm1001-les". By default the content tells.
    rate_hz
        Rounds of the anchors a second, for a log with no clock, or lines stamped in whole seconds.
    topic
        Of a ROS bag that has several. `columns` then names the fields of its messages.
    """
    paths = [Path(p).expanduser() for p in ([path] if isinstance(path, str | PathLike) else path)]
    return LogReader(columns, format, rate_hz).read_files(paths, topic)


def read_anchors(path: File, columns: Columns = None) -> pd.DataFrame:
    """``anchor, x_m, y_m``, and whichever of ``z_m, sd_x_m, sd_y_m, sd_z_m`` the file has."""
    return read_named(path, columns, [ANCHOR, *AXES[:2]], ["z_m", "sd_x_m", "sd_y_m", "sd_z_m"])


def read_odometry(path: File, columns: Columns = None, *, topic: str | None = None) -> pd.DataFrame:
    """``time_s, speed_m_s, turn_rad_s``, from a table or a ROS bag.

    In a bag, the fields are those of nav_msgs/Odometry, unless `columns` names others. The `topic`
    is needed only if several have those fields.
    """
    if bags.is_bag(path := Path(path).expanduser()):
        header, spelling = bags.bag_table(path, topic, columns or {}, is_odometry=True)
        return read_columns(header, spelling, ODOMETRY, [])
    return read_named(path, columns, ODOMETRY)


def read_survey(path: File, columns: Columns = None) -> pd.DataFrame:
    """Ranges of known length: ``anchor, range_m, true_range_m``."""
    return read_named(path, columns, [ANCHOR, RANGE, "true_range_m"])


def read_truth(path: File, columns: Columns = None) -> pd.DataFrame:
    """The true track: ``time_s, x_m, y_m``, and ``z_m`` if the file has it."""
    return read_named(path, columns, [TIME, *AXES[:2]], ["z_m"])


def column_names(pairs: Sequence[str]) -> dict[str, str]:
    """The `columns` mapping for words such as ``time_s=stamp``."""
    columns: dict[str, str] = {}
    for pair in pairs:
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not (ours and theirs):
            raise ValueError(f"`columns` takes OURS=YOURS, such as time_s=stamp, not {pair!r}")
        if columns.setdefault(ours, theirs) != theirs:
            raise ValueError(f"`columns` names {ours!r} twice: use one name in all the files")
    return columns
