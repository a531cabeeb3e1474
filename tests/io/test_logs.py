import pandas as pd
import pytest

from uwbkit.io.logs import read_anchors, read_log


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
