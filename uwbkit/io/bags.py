"""ROS 1 and ROS 2 bags, as rows for the one table reader.

A field is named by its path through the message, such as ``header.frame_id``. A path through a
list, such as ``ranges.id``, has a value for each item, and the message then gives as many rows.
"""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from uwbkit.io.schema import (
    ANCHOR,
    DIFFERENCE,
    MAX_RANGES,
    NLOS,
    ODOMETRY,
    RANGE,
    TDOA,
    TIME,
    TOO_LONG,
)
from uwbkit.io.tables import Header

_SUFFIXES = (".bag", ".db3", ".mcap")
_RECORDED = "recorded"  # stands for a field: the time at which the bag received the message
_PLACE = "place in "  # before the name of an array, it stands for the places 0, 1, ...
_STAMP = "header.stamp"
# The speed and the turn rate in ROS's standard message, nav_msgs/Odometry.
_TWIST = dict(zip(ODOMETRY[1:], ["twist.twist.linear.x", "twist.twist.angular.z"], strict=True))

Fields = Mapping[str, bool]  # the path of each field, and whether it is an array of plain values


def is_bag(path: Path) -> bool:
    """Whether the path names a ROS 1 bag, or a ROS 2 bag's folder or file."""
    return path.suffix in _SUFFIXES or (path / "metadata.yaml").is_file()


def read_messages(
    path: Path, topic: str | None, needed: Sequence[str] = ()
) -> Iterator[tuple[int, Any, Fields]]:
    """For each message of a topic: when it was recorded (ns), the message, and its fields.

    Without a `topic`, it is the only one that has the `needed` fields.
    """
    with _opened(path) as bag:
        topics = {name.lstrip("/"): info for name, info in bag.topics.items() if info.msgcount}
        fields = {name: dict(_fields(bag.typestore, topics[name].msgtype)) for name in topics}
        fitting = [name for name in topics if {*needed} <= {*fields[name]}]
        name = (topic or (fitting[0] if len(fitting) == 1 else "")).lstrip("/")
        if name not in topics:
            problem = f"has no messages on {topic!r}" if topic else "is a ROS bag"
            listed = "".join(f"\n  /{each}: {', '.join(fields[each])}" for each in topics)
            choice = "an `odometry_topic`" if needed else "a `topic`"
            raise ValueError(f"{path.name} {problem}: choose {choice}. It has{listed or ' none'}")
        if not fields[name]:
            raise ValueError(
                f"{path.name} does not define the message {topics[name].msgtype}: record it as "
                "MCAP, or with ROS 2 Iron or later"
            )
        for connection, recorded_ns, raw in bag.messages(topics[name].connections):
            yield recorded_ns, bag.deserialize(raw, connection.msgtype), fields[name]


def bag_table(
    path: Path, topic: str | None, columns: Mapping[str, str], is_odometry: bool = False
) -> tuple[Header, dict[str, str]]:
    """A topic as a long log or as odometry: the header with its rows, and our columns' fields."""
    columns = {**_TWIST, **columns}
    needed = [columns[name] for name in ODOMETRY[1:]] * is_odometry
    text, n_rows, chosen = io.StringIO(), 0, dict[str, str]()
    writer = csv.writer(text, lineterminator="\n")
    for recorded_ns, message, fields in read_messages(path, topic, needed):
        chosen = chosen or _choose(message, fields, columns, is_odometry)
        values = [_column(message, field, recorded_ns) for field in chosen.values()]
        lengths = {len(each) for each in values if isinstance(each, list)} or {1}
        if len(lengths) > 1:
            raise ValueError(f"{path.name}: the lists among {[*chosen.values()]} differ in length")
        if (n_rows := n_rows + max(lengths)) > MAX_RANGES:
            raise ValueError(TOO_LONG)
        cells = [each if isinstance(each, list) else repeat(each, *lengths) for each in values]
        writer.writerows(zip(*cells, strict=True))
    names = tuple(chosen.values())
    return Header(path, 0, names, ",", ".", len(names), frozenset(), text.getvalue()), chosen


def _choose(
    message: Any, fields: Fields, columns: Mapping[str, str], is_odometry: bool
) -> dict[str, str]:
    """The field for each of our columns. `columns` also serves other files, so it may name more."""
    is_tdoa = DIFFERENCE in columns or DIFFERENCE in fields
    required = ODOMETRY if is_odometry else TDOA if is_tdoa else (TIME, ANCHOR, RANGE)
    optional = [] if is_odometry else ["tag"] if is_tdoa else [NLOS, "tag"]
    wanted = {name: columns.get(name, name) for name in (*required, *optional)}
    chosen = {name: field for name, field in wanted.items() if field in fields}
    # A driver that never sets its stamps leaves them at zero.
    has_stamp = _STAMP in fields and _value(message, _STAMP.split("."))
    chosen.setdefault(TIME, _STAMP if has_stamp and wanted[TIME] != _RECORDED else _RECORDED)
    if RANGE in wanted and fields.get(wanted[RANGE]):
        chosen.setdefault(ANCHOR, _PLACE + wanted[RANGE])
    if not set(required) <= set(chosen):
        how = ", ".join(f"{name}=FIELD" for name in required[1:])
        if RANGE in required:
            how = "range_m=FIELD and, unless that is an array of numbers, anchor=FIELD"
        raise ValueError(
            f"name the topic's fields with `columns`, as {how}. The fields are {', '.join(fields)}"
        )
    return chosen


def _column(message: Any, field: str, recorded_ns: int) -> Any:
    if field == _RECORDED:
        return recorded_ns
    if field.startswith(_PLACE):
        return list(range(len(_value(message, field.removeprefix(_PLACE).split(".")))))
    return _value(message, field.split("."))


def _value(item: Any, names: Sequence[str]) -> Any:
    """What lies at a field's path. A ROS time becomes a count of nanoseconds."""
    if isinstance(item, list):
        return [_value(each, names) for each in item]
    if names:
        return _value(getattr(item, names[0]), names[1:])
    if hasattr(item, "nanosec"):
        return item.sec * 10**9 + item.nanosec
    return item.tolist() if isinstance(item, np.ndarray) else item


def _fields(typestore: Any, message_type: str, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """The items of `Fields`. There are none if the bag does not define the type."""
    for name, (kind, detail) in typestore.fielddefs.get(message_type, ([], []))[1]:
        if is_array := kind.name in ("ARRAY", "SEQUENCE"):
            kind, detail = detail[0]
        if kind.name == "NAME" and not detail.startswith("builtin_interfaces/"):
            yield from _fields(typestore, detail, f"{prefix}{name}.")
        else:
            yield prefix + name, is_array


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from rosbags.highlevel import AnyReader, AnyReaderError
        from rosbags.rosbag1 import ReaderError as Ros1Error
        from rosbags.rosbag2 import ReaderError as Ros2Error
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise ValueError(
            f"{path.name} is a ROS bag, and reading one needs uwbkit's extra 'ros': run "
            "pip install rosbags"
        ) from None
    path.stat()  # so that a missing file gets the usual error
    try:
        # Before Iron, ROS 2 stored no definitions of messages. The standard ones are then known.
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            yield bag
    except (AnyReaderError, Ros1Error, Ros2Error) as error:
        raise ValueError(f"{path.name} cannot be read as a ROS bag: {error}") from None
