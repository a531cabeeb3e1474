import pandas as pd
import pytest

from uwbkit.io.layouts import has_links, read_links, read_rough
from uwbkit.io.logs import read_anchors, read_log, read_survey, read_truth


@pytest.fixture
def files(tmp_path):
    def write(*texts):
        paths = [tmp_path / f"{k}.csv" for k in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return paths

    return write


def test_anchors_keep_their_uncertainty(files):
    (path,) = files("anchor,x_m,y_m,note,SD x (m),sd_y_m\nA,1,2,door,0.1,0.2\n")
    expected = {"anchor": "A", "x_m": 1, "y_m": 2, "sd_x_m": 0.1, "sd_y_m": 0.2}
    assert read_anchors(path).to_dict("records") == [expected]


@pytest.mark.parametrize(
    "header",
    [
        "%time,field.id,field.distanceFromTag",
        "\ufefftime_s;anchor;range_m",
        "# time_s anchor range_m",
    ],
)
def test_files_may_be_several_or_joined_with_their_headers(header, files):
    mark = header[-8] if "range_m" in header else ","
    parts = [f"{header}\n170000000000000000{k}{mark}0{k}{mark}{k}\n" for k in (1, 2)]
    expected = [[1_700_000_000_000_000_001, "01", 1], [1_700_000_000_000_000_002, "02", 2]]
    assert read_log(files(*parts)).to_numpy().tolist() == expected
    if not header.startswith("#"):
        assert read_log(files("".join(parts))).to_numpy().tolist() == expected


def test_joined_files_whose_columns_change_places_are_refused(files):
    with pytest.raises(ValueError, match="line 3"):
        read_log(files("time_s,A,B,C\n0,1,2,3\ntime_s,A,C,B\n1,1,3,2\n"))


def test_wide_files_are_matched_by_name(files):
    log = read_log(files("time_s,A,B\n0,1,2\n", "b;Time (s);a\n4;1;3\n"))
    assert log.to_dict("list") == {"time_s": [0, 1], "A": [1, 3], "B": [2, 4]}


@pytest.mark.parametrize("other", ["time_s,A\n1,2\n", "time_s,anchor,range_m\n2024-01-31,A,2\n"])
def test_files_of_different_kinds_are_refused(other, files):
    with pytest.raises(ValueError, match="differ"):
        read_log(files("time_s,anchor,range_m\n0,A,1\n", other))


@pytest.mark.parametrize(
    ("text", "time_s"),
    [
        ("A,B,C\n1,2,3\n1,2,3\n", [0, 0.5]),
        ("anchor,range_m\nA,1\nB,2\nB,1\nA,2\nA,3\n", [0, 0, 0.5, 0.5, 1]),
        ("tag,A,B,C\n1,1,2,3\n2,1,2,3\n1,1,2,3\n2,1,2,3\n", [0, 0, 0.5, 0.5]),
    ],
)
def test_a_table_with_no_clock_takes_a_rate(text, time_s, files):
    assert read_log(files(text), rate_hz=2).time_s.tolist() == time_s
    with pytest.raises(ValueError, match=r"`columns` time_s=NAME.*`rate_hz`"):
        read_log(files(text))


def test_a_wide_log_may_have_columns_of_words(files):
    log = read_log(files("%time,field.frame,A\n1,map,2.5\n", "%TIME,A\n2,\n"))[:1]
    assert log.attrs["source"] == "wide table of rostopic"
    pd.testing.assert_series_equal(log.A, pd.Series([2.5], log.index, name="A"))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Timestamp_ms,Anchor_ID,Distance_cm", "1500,A,250"),
        ("Time (ms),Anchor,range [mm]", "1500,A,2500"),
        ("t,id,dist", "1.5,A,2.5"),
        ("time [\N{MICRO SIGN}s],anchorId,distanceMm", "1500000,A,2500"),
        ("millis,ANCHOR,Distance in metres", "1500,A,2.5"),
        ("Time/sec,anchor name,Range (ft)", "1.5,A,8.2020997"),
        ("TIME_NS,anchor,range_inches", "1500000000,A,98.425197"),
    ],
)
def test_a_log_may_state_its_units_in_its_header(header, row, files):
    log = read_log(files(f"Hall, x, y\n{header}\n{row}\n"))
    assert log.iloc[0].to_dict() == pytest.approx({"time_s": 1.5, "anchor": "A", "range_m": 2.5})
    assert repr(header.split(",")[2]) + " as range_m" in log.attrs["columns"]


@pytest.mark.parametrize(
    ("reader", "text", "expected"),
    [
        (read_anchors, "ID,X,Y,Height\nA,1,2,3", {"anchor": "A", "x_m": 1, "y_m": 2, "z_m": 3}),
        (
            read_anchors,
            "anchor,x_cm,y_cm,sd_x_mm\nA,100,200,5",
            {"anchor": "A", "x_m": 1, "y_m": 2, "sd_x_m": 0.005},
        ),
        (read_rough, "anchor,x,y\nA,1,2", {"anchor": "A", "x_m": 1, "y_m": 2}),
        (read_rough, "anchor,z [cm]\nA,250", {"anchor": "A", "z_m": 2.5}),
        (read_truth, "Time (ms),x (mm),y (mm)\n500,1000,2000", {"time_s": 0.5, "x_m": 1, "y_m": 2}),
        (
            read_survey,
            "anchor,range_mm,True distance (cm)\nA,2100,200",
            {"anchor": "A", "range_m": 2.1, "true_range_m": 2},
        ),
        (
            read_links,
            "anchor,other anchor,Distance_cm\nA,B,250",
            {"anchor": "A", "other_anchor": "B", "range_m": 2.5},
        ),
        (
            read_log,
            "time,A [mm],B [mm],C_cm,rssi\n1,1000,2000,300,-7",
            {"time_s": 1, "A": 1, "B": 2, "C": 3, "rssi": -7},
        ),
        (
            read_log,
            "time_s,id,A,B,door_m\n1,7,1,2,3",
            {"time_s": 1, "id": 7, "A": 1, "B": 2, "door_m": 3},
        ),
        (
            read_log,
            "time_s,anchor,range_m,range_cm\n1,A,2,7",
            {"time_s": 1, "anchor": "A", "range_m": 2},
        ),
    ],
)
def test_every_table_is_read_in_its_own_names_and_units(reader, text, expected, files):
    (path,) = files(text)
    assert reader(path).to_dict("records") == [expected]
    assert has_links(path) == (reader is read_links)


def test_a_mapped_column_brings_its_unit_and_a_count_since_1970_keeps_its_digits(files):
    paths = files("stamp_ns,anchor,tof_cm\n1700000000000000001,A,250\n")
    log = read_log(paths, {"range_m": "tof_cm"})
    assert log.to_numpy().tolist() == [[1_700_000_000_000_000_001, "A", 2.5]]


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_log, "t,anchor,range_cm,distance_mm\n0,A,1,2", "both 'range_cm' and 'distance_mm'"),
        (read_anchors, "anchor,x_cm,y_cm,z\nA,1,2,3", "'z' states no unit"),
        (read_log, "time_s,anchor,range_yards\n0,A,1", "no column 'range_m'"),
        (read_rough, "anchor,x\nA,1", "no column 'y_m'"),
    ],
)
def test_a_name_or_unit_that_is_in_doubt_is_refused(reader, text, message, files):
    with pytest.raises(ValueError, match=message):
        reader(*files(text))
