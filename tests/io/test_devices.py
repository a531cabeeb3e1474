"""Boards' lines: what was printed reads back, and what was damaged never becomes a range."""

import os
import re
from itertools import chain

import numpy as np
import pandas as pd
import pytest

from tools import boards
from uwbkit.io.devices.formats import FORMATS
from uwbkit.io.devices.timing import read_stamp
from uwbkit.io.logs import anchors_in, read_log
from uwbkit.io.reader import LONGEST_LINE
from uwbkit.io.schema import MAX_RANGES
from uwbkit.logtrack import track_log

OWN_CLOCK = ["trek1000-serial", "trek1000-rtls", "trek1000-tabs"]
CLOCKLESS = [name for name in FORMATS if name not in OWN_CLOCK]
each_format = pytest.mark.parametrize("name", FORMATS)
seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def read(tmp_path):
    def read(lines, end="\r\n", **options):
        path = tmp_path / "capture.txt"
        path.write_bytes("".join(line + end for line in lines).encode("utf-8", "surrogateescape"))
        return read_log(path, **options)

    return read


def session(name, seed=0, n_rounds=300):
    range_cm = np.random.default_rng(seed).integers(1, 20_000, (n_rounds, 4))
    return boards.printed(name, range_cm), range_cm


def by_round(log, name, start_s=0):
    """The ranges in centimetres, as a table of round by anchor."""
    start_s = boards.START_S if name in OWN_CLOCK else start_s
    number = ((log.time_s - start_s) * boards.RATE_HZ).round(4)
    table = log.assign(number=number).pivot(index="number", columns="anchor", values="range_m")
    return (100 * table[boards.BOARDS[name][1]]).round(6)


def assert_same(table, range_cm):
    assert table.index.tolist() == list(range(len(range_cm)))
    np.testing.assert_array_equal(table, range_cm)


@each_format
@seeds
def test_a_written_log_reads_back(name, seed, read):
    rounds, range_cm = session(name, seed)
    boot = ["\0\udcff\udcfe boot: anchor 1", "", "dwm> les"]
    log = read(chain(boot, *rounds), ["\r\n", "\n", "\r"][seed], rate_hz=boards.RATE_HZ)
    assert_same(by_round(log, name), range_cm)
    assert log.attrs["source"].startswith(f"{name} (")
    assert "0 damaged and 2 other lines" in log.attrs["source"]


@each_format
@seeds
@pytest.mark.parametrize("damage", ["garbled", "spliced", "cut"])
def test_a_damaged_line_is_counted_and_gives_no_range(name, seed, damage, read):
    lines, rng = list(chain(*session(name, seed)[0])), np.random.default_rng(seed)
    clean = read(lines, rate_hz=boards.RATE_HZ)
    hit = rng.choice(np.arange(10, len(lines) - 1), 60, replace=False)
    for k in hit:
        line = lines[k]
        at = rng.integers(12, 20)  # within every format's first range, or before it
        if damage == "garbled":
            at = rng.integers(12, len(line))
            lines[k] = line[:at] + rng.choice(["\udc9f", "~", "\x07", "٣"]) + line[at + 1 :]
        else:
            lines[k] = line[:at] + (line if damage == "spliced" else "")
    log = read(lines, rate_hz=boards.RATE_HZ)
    expected = clean[~clean.index.isin(hit + 1)]
    pd.testing.assert_frame_equal(log.drop(columns="time_s"), expected.drop(columns="time_s"))
    counts = re.search(r"(\d+) damaged and (\d+) other", log.attrs["source"]).groups()
    assert sum(map(int, counts)) == 60
    # Where a round spans lines, a lost one can move its end. Without a count, that adds up.
    slack_s = {"qm33": 0.1, "makerfabs": 0.6}.get(name, 0)
    np.testing.assert_allclose(log.time_s, expected.time_s, rtol=0, atol=slack_s + 1e-9)


@each_format
def test_a_last_line_cut_anywhere_gives_no_wrong_range(name, tmp_path):
    rounds, range_cm = session(name, n_rounds=3)
    text, path = "\n".join(chain(*rounds)), tmp_path / "capture.txt"
    for end in range(text.rindex("\n") + 1, len(text) + 1):
        path.write_text(text[:end])
        table = by_round(read_log(path, rate_hz=boards.RATE_HZ), name)
        assert ((table == range_cm[: len(table)]) | table.isna()).all(axis=None), text[:end]


@each_format
def test_a_line_without_its_head_gives_no_wrong_range(name):
    line = session(name)[0][0][-1] + "\n"

    def links(text):
        messages = FORMATS[name].messages(text)
        return {link for m in messages for link in zip(m.anchors, m.ranges_m, strict=True)}

    assert all(links(line[k:]) <= links(line) for k in range(len(line)))


@pytest.mark.parametrize("filler", ["x", " ", "1", "1E03[0.00,6.00,0.00]=4.18 ", "from: "])
def test_an_endless_line_is_refused_and_a_long_one_passed_over(filler, read):
    lines, many = list(chain(*session("makerfabs")[0])), LONGEST_LINE // len(filler)
    for before in ([], lines * 2):
        with pytest.raises(ValueError, match="baud rate"):
            read([*before, filler * (many + 1)], rate_hz=1)
    assert len(read([*lines, filler * (many // 10) + "!"], rate_hz=1)) == len(lines)


def test_too_many_lines_are_refused_before_they_are_parsed(read):
    with pytest.raises(ValueError, match="over 10,000,000 rows"):
        read([*session("mauwb")[0][0], "\n" * MAX_RANGES], rate_hz=1)


@pytest.mark.parametrize("name", CLOCKLESS)
@pytest.mark.parametrize(
    ("wrap", "start_s"),
    [
        (lambda s, line: f"14:00:{s:06.3f} -> {line}", 50_400),
        (lambda s, line: f"[2024-01-31 14:00:{s:06.3f}] {line}", 1_706_709_600),
        (lambda s, line: f'{1_706_709_600 + s},"{line}",', 1_706_709_600),
        (lambda s, line: f"[INFO] [{1_706_709_600 + s:.6f}]: b'{line}\\r\\n'", 1_706_709_600),
    ],
    ids=["Arduino", "terminal", "CSV", "ROS and Python"],
)
def test_a_loggers_stamps_are_the_clock(name, wrap, start_s, read):
    rounds, range_cm = session(name)
    lines = [wrap(k / 10, line) for k, own in enumerate(rounds) for line in own]
    assert_same(by_round(read(lines), name, start_s), range_cm)
    assert_same(by_round(read(lines, rate_hz=3), name, start_s), range_cm)


@pytest.mark.parametrize(
    ("prefix", "seconds"),
    [
        ("Mar 03 10:00:07 host python3[100]: ", 36_007),
        ("2024-01-31T15:00:00.25+01:00 ", 1_706_709_600.25),
        ("2024/01/31 14:00:00,250 - INFO - ", 1_706_709_600.25),
        ("[9:00:00:250] ", 32_400.25),
        ("1706709600250;", 1_706_709_600.25),
        ("[  12.500000] ", 12.5),
        *((text, None) for text in ("dwm> ", "17,", "4.18 ", "192.168.1.5: ", "25:61:00 ")),
    ],
)
def test_stamps(prefix, seconds):
    assert read_stamp(prefix) == seconds


@pytest.mark.parametrize("name", CLOCKLESS)
def test_no_clock_needs_a_rate(name, read):
    lines = list(chain(*session(name)[0]))
    with pytest.raises(ValueError, match=f"{name} lines, which have no clock.*`rate_hz`"):
        read(lines)
    with pytest.raises(ValueError, match="`rate_hz` must be a positive"):
        read(lines, rate_hz=0)


@pytest.mark.parametrize("name", ["qm33", "qm33-json", "mauwb", "trek1000-serial"])
def test_a_count_shows_lost_rounds_also_where_it_wraps(name, read):
    rounds, range_cm = session(name)
    table = by_round(read(chain(*rounds[:250], *rounds[270:]), rate_hz=10), name)
    assert table.index.tolist() == [*range(250), *range(270, 300)]
    np.testing.assert_array_equal(table, range_cm[table.index.astype(int)])


def test_whole_seconds_give_the_start_and_the_silences_and_a_rate_the_rest(read):
    kept = [*range(50), *range(150, 200)]
    rounds = session("dwm1001-lec")[0]
    log = read([f"Mar 03 10:00:{k // 10:02} pi uwb[1]: {rounds[k][0]}" for k in kept], rate_hz=10)
    assert by_round(log, "dwm1001-lec", 36_000).index.tolist() == kept


@pytest.mark.parametrize("name", ["qm33", "makerfabs-json"])
def test_rounds_may_share_a_line(name, read):
    rounds, range_cm = session(name)
    lines = ["".join(chain(*rounds[k : k + 3])) for k in range(0, len(rounds), 3)]
    assert_same(by_round(read(lines, rate_hz=10), name), range_cm)


@pytest.mark.parametrize(
    ("line", "links"),
    [
        (
            '[mac_address=0x0001, status="RX_TIMEOUT"]; '
            '[mac_address=0x00a2, status="SUCCESS", distance[cm]=91, loc_az=24.90]}',
            {"0x00a2": 0.91},
        ),
        (
            '{"Block":3, "results":[{"Addr":"0x0001","Status":"Err"},'
            '{"Addr":"0x0002","Status":"Ok","D_cm":39}]}',
            {"0x0002": 0.39},
        ),
        ("AT+RANGE=tid:1,mask:05,seq:9,range:(150,999,350),rssi:(-7.5,0,0)", {"0": 1.5, "2": 3.5}),
        ("AT+RANGE=tid:1,mask:02,seq:9,range:(0,107),rssi:(0,-80.1),ancid:(-1,12)", {"12": 1.07}),
        ("mc 05 00000663 000005a3 00000512 ffffffff 095f c1 0 a0:0", {"0": 1.635, "2": 1.298}),
        (
            "mc 00 00000663 ffffffff 00000512 ffffffff 095f c1 24c24 t7:0 1a38",
            {"0": 1.635, "2": 1.298},
        ),
        (
            "mc 01 ffffffff 00000663 00000512 ffffffff 095f c1 24c24 t7:0 1a38",
            {"1": 1.635, "2": 1.298},
        ),
        ('{"id":3,"range":[0,107,0,350,0,0,0,0]}', {"1": 1.07, "3": 3.5}),
        ("T:095935000:RR:1:2:6174:6074:0:40", {"2": 6.074}),
        ("95935000\t0\t1\t20\t300\t4000", {"0": 0.001, "1": 0.02, "2": 0.3, "3": 4}),
        ("95935000.0 0.0 1.0 20.0 300.0 4000.0", {"0": 0.001, "1": 0.02, "2": 0.3, "3": 4}),
        ("dwm> 0F9C[0.00,-1.00,2.25]=0.20 ", {"0F9C": 0.2}),
        ("DIST,1,AN0,0090,0.00,-1.00,2.25,3.25", {"0090": 3.25}),
        ("from: 82\t Range: -0.12 m", {"82": -0.12}),
    ],
)
def test_failures_empty_slots_and_optional_fields(line, links, read):
    log = read([line], rate_hz=1)
    assert dict(zip(log.anchor, log.range_m, strict=True)) == links


@pytest.mark.parametrize("name", ["dwm1001-les", "dwm1001-lec"])
def test_a_dwm1001_brings_its_anchors_and_a_rare_id_or_place_is_garbled(name, read):
    lines = list(chain(*session(name)[0]))
    lines[0], lines[7] = lines[0].replace("C0DE", "C0DF"), lines[7].replace("8.00", "3.00")
    log = read(lines, rate_hz=10)
    assert "2 damaged" in log.attrs["source"] and len(log) == 4 * 298
    anchors = anchors_in(log).set_index("anchor").loc[boards.BOARDS[name][1]]
    np.testing.assert_array_equal(anchors, boards.ANCHORS_M)
    raised = [line.replace("6.00,0.00", "6.00,2.50") for line in lines]
    assert sorted(anchors_in(read(raised, rate_hz=10)).z_m) == [0, 0, 2.5, 2.5]
    with pytest.raises(ValueError, match="in two places"):
        anchors_in(read(lines + raised, rate_hz=10))
    unset = [line.replace("8.00,", "0.00,").replace("6.00,0", "0.00,0") for line in lines[10:]]
    with pytest.raises(ValueError, match="not told their places"):
        anchors_in(read(unset, rate_hz=10))


@each_format
def test_several_files_make_one_log(name, read, tmp_path):
    rounds, paths = session(name)[0], [tmp_path / "1.txt", tmp_path / "2.txt"]
    for path, part in zip(paths, (rounds[:100], rounds[100:]), strict=True):
        path.write_text("\n".join(chain(*part, [""])))
    whole, joined = read(chain(*rounds), rate_hz=10), read_log(paths, rate_hz=10)
    pd.testing.assert_frame_equal(joined.reset_index(drop=True), whole.reset_index(drop=True))
    paths[1].write_text("time_s,anchor,range_m\n0,A,1\n")
    with pytest.raises(ValueError, match="differ in format"):
        read_log(paths, rate_hz=10)


@pytest.mark.parametrize("rate_hz", [None, 5])
def test_an_unknown_format_shows_its_first_line_and_the_known_ones(rate_hz, read):
    with pytest.raises(ValueError, match=r"begins 'DIST: 1.5 m\\x1b\[0m'") as refusal:
        read(["", *["DIST: 1.5 m\x1b[0m"] * 9], rate_hz=rate_hz)
    assert all(name in str(refusal.value) for name in FORMATS)


def test_files_with_and_without_stamps_are_not_mixed(tmp_path):
    paths = [tmp_path / "1.txt", tmp_path / "2.txt"]
    for path, prefix in zip(paths, ["14:00:00.075 -> ", ""], strict=True):
        path.write_text(f"{prefix}from: 82\t Range: 1.12 m\n")
    with pytest.raises(ValueError, match="only some"):
        read_log(paths, rate_hz=1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_is_not_taken_for_a_file(tmp_path):
    os.mkfifo(tmp_path / "port")
    with pytest.raises(ValueError, match="track it live"):
        read_log(tmp_path / "port")


def test_a_format_may_be_named(read):
    lines = list(chain(*session("dwm1001-les")[0], *session("dwm1001-lec", n_rounds=5)[0]))
    assert len(read(lines, rate_hz=1, format="dwm1001-lec")) == 20
    with pytest.raises(ValueError, match="no whole qm33 line"):
        read(lines, format="qm33")
    with pytest.raises(ValueError, match="must be one of table, dwm1001-les"):
        read(lines, format="les")


def test_a_table_that_looks_like_a_boards_lines_stays_a_table(read):
    log = read(["time_s\ttag\tA\tB\tC\tD", *chain(*session("trek1000-tabs")[0])])
    assert list(log) == ["time_s", "tag", "A", "B", "C", "D"]


def mc_lines(rounds, tick_ms, count=lambda k: k):
    ranges = "00001388 " * 4
    return [
        f"mc 0f {ranges}{count(k) % 2**16:04x} {k % 256:02x} {tick_ms(k):08x} t7:0" for k in rounds
    ]


@pytest.mark.parametrize("rate_hz", [None, 3])
@pytest.mark.parametrize("start_ms", [0, 5000])
def test_the_tick_of_mc_lines_is_their_clock(start_ms, rate_hz, read):
    rounds = np.r_[:20, 280:300]
    log = read(mc_lines(rounds, lambda k: start_ms + 100 * k), rate_hz=rate_hz)
    np.testing.assert_allclose(log.time_s.unique(), start_ms / 1000 + rounds / 10)


def test_where_the_tick_is_always_zero_the_counter_is_the_clock(read):
    rounds = np.r_[65_400:65_420, 65_680:65_700]  # the silence outlasts 8 bits, and wraps 16
    lines = mc_lines(rounds, lambda k: 0)
    np.testing.assert_allclose(read(lines, rate_hz=10).time_s.unique(), (rounds - 65_400) / 10)
    with pytest.raises(ValueError, match="`rate_hz`"):
        read(lines)
    shared = mc_lines(range(300), lambda k: 0, count=lambda k: 3 * k)  # by three tags
    np.testing.assert_allclose(read(shared, rate_hz=10).time_s.unique(), np.arange(300) / 10)


@pytest.mark.parametrize(
    "line",
    [
        "POS,0,4CAD,4.50,2.57,0.50,56,x0D",
        "POS,4.50,2.57,0.50,56",
        "0) 4CAD[4.50,2.57,0.50,56,x0D]",
        "[000012.340 INF] loc_data: 1",
    ],
)
@pytest.mark.parametrize("rate_hz", [None, 10])
def test_a_listeners_positions_are_refused_by_name(line, rate_hz, read):
    with pytest.raises(ValueError, match=r"positions and no ranges.*`les`"):
        read(["dwm> lec", *[line] * 30], rate_hz=rate_hz)


def test_anchors_all_at_zero_allow_a_height_of_zero_and_no_other(read):
    tag_m, range_cm = boards.circle(60, np.random.default_rng(0))
    log = read(chain(*boards.printed("dwm1001-les", range_cm)), rate_hz=10)
    track = track_log(log, anchors_in(log), height_m=0).track
    assert np.abs(track[["x_m", "y_m"]] - tag_m).max(axis=None) < 0.15
    with pytest.raises(ValueError, match="reports z = 0 for every anchor"):
        track_log(log, anchors_in(log), height_m=1.2)
