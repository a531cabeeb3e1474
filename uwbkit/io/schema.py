"""The columns of a range log, whether it is a file, a stream or a DataFrame.

A long log has a range in each row. A wide one has a time in each row, and a column for each anchor.
"""

from collections.abc import Iterable
from typing import NamedTuple

from uwbkit.io.tables import name_key

LONG = TIME, ANCHOR, RANGE = "time_s", "anchor", "range_m"
NLOS = "nlos_probability"  # optional, in a long log
LINK_COLUMNS = [ANCHOR, "other_anchor", RANGE]  # ranges between anchors
TAG_COLUMNS = ("tag", "tag_id", "tag_name", "tid", "device", "device_id", "node", "node_id")
MAX_RANGES = 10_000_000
TOO_LONG = f"the log has over {MAX_RANGES:,} ranges: split it"

_LONG_KEYS, _TAG_KEYS = list(map(name_key, LONG)), list(map(name_key, TAG_COLUMNS))


class Roles(NamedTuple):
    """The places of the columns that may tell tags apart, and of those that may be anchors."""

    is_long: bool
    tags: list[int]
    others: list[int]


def roles_of(names: Iterable[object]) -> Roles:
    """What the columns of a log hold, by their names."""
    keys = [name_key(str(name)) for name in names]
    return Roles(
        is_long=any(key in keys for key in _LONG_KEYS[1:]),
        tags=[k for k, key in enumerate(keys) if key in _TAG_KEYS],
        others=[k for k, key in enumerate(keys) if key not in _TAG_KEYS + _LONG_KEYS],
    )
