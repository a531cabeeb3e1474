import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uwbkit.io.layouts import has_links
from uwbkit.io.logs import read_anchors, read_log

START_NS, STEP_NS, DELAY_NS = 1_700_000_000_123_456_789, 100_000_000, 7_000_000
IDS = [7, 8, 9]
RANGES_M = np.random.default_rng(0).uniform(1, 9, (5, len(IDS)))
LISTED = {"anchor": "links.id", "range_m": "links.range"}
DEFINITIONS = {
    "uwb/msg/Link": "uint16 id\nfloat64 range",
    "uwb/msg/Round": "builtin_interfaces/Time when\nstd_msgs/Header header\nstring name\n"
    "uwb/Link[] links\nuint16[] ids\nfloat64[] distances_cm\nfloat64[2] pair",
}


def write_bag(folder, kind="ros1", stamped=True, spare=()):
    """Five rounds on /uwb, after one in which no anchor answered, and a word on /chatter."""
    is_ros1 = kind == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    for name, text in DEFINITIONS.items():
        store.register(get_types_from_msg(text, name))
    new, serialize = store.types, store.serialize_ros1 if is_ros1 else store.serialize_cdr
    path = folder / ("walk.bag" if is_ros1 else "walk")
    if is_ros1:
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
    with writer:
        rounds = writer.add_connection("/uwb", "uwb/msg/Round", typestore=store)
        chatter = writer.add_connection("/chatter", "std_msgs/msg/String", typestore=store)
        writer.write(chatter, START_NS, serialize(new[chatter.msgtype]("hi"), chatter.msgtype))
        for k, ranges_m in enumerate([np.zeros(0), *RANGES_M], -1):
            time_ns, ids = START_NS + k * STEP_NS, np.uint16(IDS[: len(ranges_m)])
            stamp = new["builtin_interfaces/msg/Time"](*divmod(time_ns * stamped, 10**9))
            header = new["std_msgs/msg/Header"](*[0] * is_ros1, stamp, "map")
            links = [new["uwb/msg/Link"](*each) for each in zip(ids, ranges_m, strict=True)]
            distances_cm = np.r_[100 * ranges_m, spare if k >= 0 else ()]
            parts = stamp, header, 'a "tag", 1', links, ids, distances_cm, np.ones(2)
            message = serialize(new[rounds.msgtype](*parts), rounds.msgtype)
            writer.write(rounds, time_ns + DELAY_NS, message)
    return path


def check(log, ids=IDS, delay_ns=0):
    times_ns = START_NS + delay_ns + STEP_NS * np.arange(len(RANGES_M))
    assert log["time_s"].tolist() == np.repeat(times_ns, len(ids)).tolist()
    assert log["anchor"].tolist() == [str(each) for each in ids] * len(RANGES_M)
    np.testing.assert_allclose(log["range_m"], RANGES_M.ravel(), rtol=1e-12)


@pytest.mark.parametrize("kind", ["ros1", "SQLITE3", "MCAP"])
def test_each_kind_of_bag_gives_the_ranges_that_were_written(tmp_path, kind):
    path = write_bag(tmp_path, kind)
    for each in [path, *path.glob("walk.*")]:
        check(read_log(each, LISTED, topic="/uwb"))


def test_arrays_are_read_with_their_ids_or_by_place_and_in_the_unit_of_their_name(tmp_path):
    path = write_bag(tmp_path)
    check(read_log(path, {"anchor": "ids", "range_m": "distances_cm"}, topic="uwb"))
    check(read_log(path, {"range_m": "distances_cm"}, topic="uwb"), ids=[0, 1, 2])


def test_the_spare_places_of_an_array_are_no_anchors(tmp_path):
    path = write_bag(tmp_path, spare=[0, -1, np.nan])
    check(read_log(path, {"range_m": "distances_cm"}, topic="uwb"), ids=[0, 1, 2])


def test_a_ros_2_folder_is_a_walk_for_the_search_for_anchors(tmp_path):
    assert not has_links(write_bag(tmp_path, "MCAP"))


def test_a_missing_bag_is_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_log(tmp_path / "none.bag")


def test_a_tags_name_stays_text(tmp_path):
    log = read_log(write_bag(tmp_path), LISTED | {"tag": "name"}, topic="uwb")
    assert set(log["tag"]) == {'a "tag", 1'}


@pytest.mark.parametrize(
    ("stamped", "clock", "delay_ns"),
    [
        (False, {}, DELAY_NS),
        (True, {"time_s": "recorded"}, DELAY_NS),
        (True, {"time_s": "when"}, 0),
    ],
)
def test_the_clock_is_the_one_named_or_else_the_one_that_runs(tmp_path, stamped, clock, delay_ns):
    log = read_log(write_bag(tmp_path, stamped=stamped), LISTED | clock, topic="uwb")
    check(log, delay_ns=delay_ns)


@pytest.mark.parametrize(
    ("topic", "columns", "message"),
    [
        (None, LISTED, r"(?s)choose a `topic`.*/chatter: data.*/uwb: .*links.id, links.range"),
        ("/uwv", LISTED, r"(?s)no messages on '/uwv'.*/uwb"),
        ("/uwb", {"range_m": "links.range"}, "anchor=FIELD. The fields are .*links.id"),
        ("/uwb", {"anchor": "ids", "range_m": "pair"}, "differ in length"),
        ("/uwb", {"anchor": "ids", "range_m": "name"}, "is not a number"),
    ],
)
def test_a_refusal_says_what_the_bag_holds(tmp_path, topic, columns, message):
    with pytest.raises(ValueError, match=message):
        read_log(write_bag(tmp_path), columns, topic=topic)


@pytest.mark.parametrize("kind", ["ros1", "SQLITE3", "MCAP"])
def test_a_bag_that_was_cut_short_is_refused(tmp_path, kind):
    path = write_bag(tmp_path, kind)
    file = next(path.glob("walk.*"), path)
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(ValueError, match="cannot be read as a ROS bag"):
        read_log(path, LISTED, topic="/uwb")


def test_without_the_extra_the_refusal_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(ValueError, match="pip install rosbags"):
        read_log(write_bag(tmp_path))


@pytest.mark.parametrize("read", [read_log, read_anchors])
@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("d.mat", lambda path: scipy.io.savemat(path, {"d": RANGES_M}), "a MATLAB file"),
        ("d.npy", lambda path: np.save(path, RANGES_M), "a NumPy file"),
        ("d.csv.gz", lambda path: pd.DataFrame(RANGES_M).to_csv(path), "a gzip archive"),
    ],
)
def test_a_binary_file_is_named_for_what_it_is(tmp_path, read, name, write, kind):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=kind):
        read(tmp_path / name)
