"""Differences of arrival time and odometry, from files, streams and bags."""

import numpy as np
import pandas as pd
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.io.test_streams import assert_same, in_pieces
from uwbkit.io.logs import read_log, read_odometry

TDOA = pd.DataFrame(
    {
        "time_s": np.arange(12) / 8,
        "anchor": ["01", "02", "03"] * 4,
        "other_anchor": "00",
        "difference_m": np.linspace(-2.75, 2.75, 12),
    }
)
ODOMETRY = pd.DataFrame({"time_s": [1.0, 1.5], "speed_m_s": [0.5, -0.25], "turn_rad_s": [0, 0.75]})


def write_bag(path, topics):
    """A ROS 2 bag. A topic's table gives a message for each row, with a field for each column."""
    store = get_typestore(Stores.LATEST)
    with rosbag2.Writer(path, version=9) as writer:
        for topic, table in topics.items():
            kind, rows = f"robot/msg/{topic.title()}", table.drop(columns="time_s")
            fields = [f"{'float64' if rows[c].dtype.kind == 'f' else 'string'} {c}" for c in rows]
            store.register(get_types_from_msg("\n".join(fields), kind))
            link = writer.add_connection(f"/{topic}", kind, typestore=store)
            for time_s, row in zip(table.time_s, rows.itertuples(index=False), strict=True):
                message = store.serialize_cdr(store.types[kind](*row), kind)
                writer.write(link, 1_700_000_000 * 10**9 + round(time_s * 1e9), message)
    return path


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (TDOA, None),
        (TDOA.iloc[:, ::-1].assign(rssi=-80), None),
        (TDOA.set_axis(["t", "Anchor ID", "Other anchor", "Difference [m]"], axis=1), None),
        (TDOA.assign(difference_cm=100 * TDOA.difference_m).drop(columns="difference_m"), None),
        (
            TDOA.set_axis(["time_s", "idB", "idA", "tdoa"], axis=1),
            {"anchor": "idB", "other_anchor": "idA", "difference_m": "tdoa"},
        ),
    ],
)
def test_differences_are_read_however_they_were_saved(tmp_path, table, columns):
    table.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    assert read_log(tmp_path / "log.csv", columns).to_dict("list") == TDOA.to_dict("list")


@pytest.mark.parametrize("rate_hz", [None, 10])
def test_a_stream_of_differences_is_read_as_its_file_is(tmp_path, rate_hz):
    table = TDOA.rename(columns={"anchor": "other_anchor", "other_anchor": "anchor"})
    lines = table.iloc[:, 1 if rate_hz else 0 :].to_csv(index=False).splitlines(keepends=True)
    log = assert_same(lines, in_pieces(lines), tmp_path, rate_hz)
    assert log.difference_m.tolist() == TDOA.difference_m.tolist()
    assert log.time_s.iloc[-1] == pytest.approx(0.35 if rate_hz else 11 / 8, abs=0.051)


def test_a_difference_needs_both_its_anchors(tmp_path):
    TDOA.drop(columns="other_anchor").to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match="other_anchor=NAME"):
        read_log(tmp_path / "log.csv")


def test_a_range_log_may_have_a_column_that_is_called_difference(tmp_path):
    TDOA.drop(columns="other_anchor").assign(range_m=3).to_csv(tmp_path / "log.csv", index=False)
    assert list(read_log(tmp_path / "log.csv")) == ["time_s", "anchor", "range_m"]


def test_odometry_is_read_under_its_own_names(tmp_path):
    ODOMETRY.set_axis(["Time", "v", "w"], axis=1).to_csv(tmp_path / "wheels.csv", index=False)
    found = read_odometry(tmp_path / "wheels.csv", {"speed_m_s": "v", "turn_rad_s": "w"})
    assert found.to_dict("list") == ODOMETRY.to_dict("list")


def test_one_bag_gives_differences_and_odometry(tmp_path):
    path = write_bag(tmp_path / "run", {"uwb": TDOA, "left": ODOMETRY, "right": ODOMETRY[:1]})
    assert read_log(path, topic="uwb").iloc[:, 1:].to_dict("list") == TDOA.iloc[:, 1:].to_dict(
        "list"
    )
    columns = {name: name for name in ODOMETRY}
    with pytest.raises(ValueError, match=r"(?s)`odometry_topic`.*/left: speed_m_s"):
        read_odometry(path, columns)
    assert read_odometry(path, columns, topic="left").turn_rad_s.tolist() == [0, 0.75]


def test_the_standard_odometry_message_needs_no_option(tmp_path):
    store, kind = get_typestore(Stores.LATEST), "nav_msgs/msg/Odometry"
    message = store.deserialize_cdr(
        b"\0\1\0\0" + bytes(8) + b"\1\0\0\0\0\0\0\0" * 2 + bytes(680), kind
    )
    message.header.stamp.sec, twist = 1_700_000_000, message.twist.twist
    twist.linear.x, twist.angular.z = 0.5, -0.25
    with rosbag2.Writer(tmp_path / "run", version=9) as writer:
        for topic, each in (("/odom", message), ("/twist", twist)):
            link = writer.add_connection(topic, each.__msgtype__, typestore=store)
            writer.write(link, 1, store.serialize_cdr(each, each.__msgtype__))
    assert read_odometry(tmp_path / "run").to_numpy().tolist() == [[1.7e18, 0.5, -0.25]]
