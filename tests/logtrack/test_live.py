"""A stream is screened as a file is."""

import gc
import tracemalloc
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uwbkit
from tests.io.test_streams import in_pieces
from tests.logtrack import room
from tests.logtrack.test_screening import held, two_tags
from tools import boards
from uwbkit.io.logs import read_log
from uwbkit.io.reader import LogReader
from uwbkit.logtrack import score_track, track_log
from uwbkit.logtrack.live import MAX_TAGS, LiveTracker

LOG, TRUTH = room.walk()
TAG_M, RANGE_CM = boards.circle(300, np.random.default_rng(0))
LES = [line + "\n" for line in chain(*boards.printed("dwm1001-les", RANGE_CM))]


def follow(pieces, anchors, rate_hz=None, **options):
    """The track, and all that was said."""
    warnings, reader = [], LogReader(rate_hz=rate_hz)
    tracker = LiveTracker(anchors, warnings.append, **options)
    track = pd.concat(tracker.follow(reader.read_stream(pieces, room.NAMES)), ignore_index=True)
    return track, "\n".join([str(reader), str(tracker), *warnings])


def live(log, arrival_hz=10, **options):
    lines = (log if isinstance(log, str) else log.to_csv(index=False)).splitlines(True)
    pieces = in_pieces(lines, arrivals_s=np.arange(-1, len(lines) - 1) / arrival_hz)
    return follow(pieces, room.anchors()[::-1], height_m=1, **options)


def assert_same(track, from_file):
    pd.testing.assert_frame_equal(
        track[list(from_file)], from_file, atol=1e-5, rtol=0, check_dtype=False
    )


def rmse_m(track, truth=TRUTH):
    return score_track(track.assign(time_s=track.elapsed_s), truth).rmse_m


WIDE = LOG.pivot(index="time_s", columns="anchor", values="range_m").reset_index()


@pytest.mark.parametrize(
    "text",
    [
        LOG.to_csv(index=False),
        "Hall, Tuesday\n\n" + LOG.to_csv(index=False, sep=";", decimal=","),
        WIDE.assign(frame="map").to_csv(index=False, sep="\t").lower(),
        WIDE[:99].to_csv(index=False) + WIDE[99:].to_csv(index=False),
    ],
    ids=["long", "semicolons", "wide", "joined"],
)
def test_a_stream_gives_the_fixes_of_the_file(text):
    track, said = live(text)
    assert_same(track, room.track(LOG, online=True).track)
    assert "0 damaged" in said and "Warning" not in said


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (LOG.sample(frac=1, random_state=0).sort_values("time_s", kind="stable"), {}),
        (LOG.assign(time_s=LOG.time_s + LOG.index % 4 * 0.002), {}),
        (LOG.assign(time_s=LOG.index * 0.002), {}),
        (LOG.drop(LOG[12:].sample(frac=0.2, random_state=0).index), {}),
        (LOG.assign(range_m=LOG.range_m.mask((LOG.index > 9) & (LOG.index % 50 < 9), 0)), {}),
        (LOG.loc[np.sort(np.r_[LOG.index, 50:1600:50])], {}),
        (LOG[~LOG.time_s.between(10, 20)], {}),
        (LOG.assign(time_s=(LOG.time_s % 25).round(3)), {}),
        (LOG.assign(time_s=((LOG.time_s + 86_385) % 86_400).round(3)), {}),
        (LOG.assign(time_s=(LOG.time_s * 1e3 + 5e4).round() % 2**16), {"time_unit": "ms"}),
        (LOG.assign(time_s=pd.to_datetime(1.7e12 + (1e3 * LOG.time_s).round(), unit="ms")), {}),
        (LOG.assign(nlos_probability=0.9 * (LOG.anchor == "A")), {"theta": 0.2}),
    ],
    ids=[
        "any order",
        "in turn",
        "fast",
        "lossy",
        "zeros",
        "copies",
        "silence",
        "reboot",
        "midnight",
        "16 bits",
        "dates",
        "game",
    ],
)
def test_a_stream_gives_the_track_of_the_file_whatever_the_logger_did(log, options):
    assert_same(live(log, **options)[0], room.track(log, online=True, **options).track)


@pytest.mark.parametrize("tick_ms", [lambda k: (100 * k - 9000) % 2**32, lambda k: 100 * (k % 170)])
def test_a_boards_tick_may_wrap_or_restart(tick_ms, tmp_path):
    words = [line.split() for line in chain(*boards.printed("trek1000-serial", RANGE_CM))]
    lines = [" ".join([*w[:-2], f"{tick_ms(k):08x}", w[-1]]) + "\n" for k, w in enumerate(words)]
    anchors = pd.DataFrame(boards.ANCHORS_M, columns=["x_m", "y_m"]).assign(anchor=list("0123"))
    (path := tmp_path / "capture.txt").write_text("".join(lines))
    track = follow(in_pieces(lines), anchors)[0]
    assert_same(track, track_log(read_log(path), anchors, online=True).track)
    np.testing.assert_allclose(track.elapsed_s, np.arange(300) / 10, atol=1e-6)


@pytest.mark.parametrize(
    "row",
    [
        "3,A,4,012",
        "3,A,4,-1",
        "3,A,4,high",
        "3,A,far,0",
        "3:x,A,4,0",
        "3,A,4,0,3,B",
        '3,"A,4,0',
        "3,A,4.1.2,0",
    ],
)
@pytest.mark.parametrize("place", [1, 121])
def test_a_bad_row_is_counted_and_the_track_goes_on(row, place):
    log = LOG[:480].assign(nlos_probability=0.0)
    lines = log.to_csv(index=False).splitlines(True)
    track, said = live("".join([*lines[:place], row + "\n", *lines[place:]]))
    assert "480 lines read" in said and "1 damaged" in said
    assert_same(track, room.track(log, online=True).track)


def test_a_fault_in_every_row_is_refused_by_name():
    with pytest.raises(ValueError, match="percentages"):
        live(LOG.assign(nlos_probability=12))


def burst_arrivals_s(sizes, gap_s, period_s):
    """Each burst is handed over when its last round has been measured."""
    last = np.cumsum(np.resize(sizes, 300)) - 1
    first = np.r_[0, last[:-1] + 1]
    burst = np.searchsorted(last, np.arange(300))
    return last[burst] * period_s + (np.arange(300) - first[burst]) * gap_s


@pytest.mark.parametrize(
    ("sizes", "gap_s", "period_s"),
    [
        *(([10], gap_s, 0.1) for gap_s in (0, 1e-4, 0.002, 0.01, 0.03)),
        *(([size], 0.002, 0.1) for size in (1, 2, 5, 30)),
        ([3, 12, 7, 1, 9], 0.005, 0.1),
        ([1] * 100 + [20], 0.001, 0.1),
        ([5], 0.002, 0.2),
        ([20], 0.001, 0.05),
        ([1], 0, 0.02),
    ],
)
def test_lines_that_come_in_bursts_are_tracked_as_if_evenly_spaced(sizes, gap_s, period_s):
    def tracked(arrivals_s, rate_hz=None):
        track, said = follow(in_pieces(LES, arrivals_s=1.7e9 + arrivals_s), None, rate_hz)
        assert "faster" not in said
        speed_m_s = np.hypot(track.vx_m_s, track.vy_m_s)[200:].median()
        return np.sqrt(((track[["x_m", "y_m"]] - TAG_M) ** 2).sum(axis=1).mean()), speed_m_s

    error_m, speed_m_s = tracked(burst_arrivals_s(sizes, gap_s, period_s))
    even_m, even_m_s = tracked(np.zeros(300), 1 / period_s)
    assert error_m < even_m + 0.01 and speed_m_s == pytest.approx(even_m_s, rel=0.3)


@pytest.mark.parametrize("seed", range(2))
def test_a_busy_host_may_stall_within_the_bursts(seed):
    stalls_s = 0.07 * (np.random.default_rng(seed).random((30, 10)) < 0.2)
    arrivals_s = burst_arrivals_s([10], 0.002, 0.1) + stalls_s.cumsum(axis=1).ravel()
    track = follow(in_pieces(LES, arrivals_s=arrivals_s), None)[0]
    assert np.sqrt(((track[["x_m", "y_m"]] - TAG_M) ** 2).sum(axis=1).mean()) < 0.06


def test_a_silence_between_arrivals_keeps_its_length():
    arrivals_s = np.r_[0:100, 360:560] / 10
    track = follow(in_pieces(LES, arrivals_s=arrivals_s), None)[0]
    np.testing.assert_allclose(track.elapsed_s, arrivals_s, atol=1e-6)


def test_anchors_that_a_dwm1001_names_later_join_and_garbled_ones_do_not():
    lines = [line.split(" ", 2 - k // 20)[-1] for k, line in enumerate(LES[:40])] + LES[40:]
    lines[100] = lines[100].replace("8.00", "3.00")
    track, said = follow([[(line, 0)] for line in lines], None, rate_hz=10)
    error_m = track[["x_m", "y_m"]] - TAG_M[(10 * track.time_s).round().astype(int)]
    assert len(track) == 279 and np.abs(error_m).max(axis=None) < 0.25
    assert "1 damaged" in said and "40 before the anchors were known" in said


@pytest.mark.parametrize("options", [{}, {"rate_hz": 10, "arrival_hz": 1e6}])
def test_rows_with_no_clock_get_their_arrival_or_a_rate(options):
    track, said = live(WIDE.drop(columns="time_s"), **options)
    np.testing.assert_allclose(track.time_s, TRUTH.time_s)
    assert "faster than any radio" not in said


def test_a_file_poured_in_at_once_still_gets_its_positions():
    track, said = live(WIDE.drop(columns="time_s"), arrival_hz=1e5)
    assert "faster than any radio" in said
    assert rmse_m(track.assign(elapsed_s=TRUTH.time_s)) < 0.06


def test_probabilities_of_blocked_links_are_passed_on():
    blocked = (LOG.anchor == "A") & (LOG.time_s % 10 > 5)
    log = LOG.assign(range_m=LOG.range_m + 0.3 * blocked, nlos_probability=0.95 * blocked)
    assert rmse_m(live(log)[0]) < 0.8 * rmse_m(live(log.drop(columns="nlos_probability"))[0])


@pytest.mark.parametrize("period_s", [25, 20])
def test_a_restart_is_followed(period_s):
    track, said = live(LOG.assign(time_s=(LOG.time_s % period_s).round(3)))
    np.testing.assert_allclose(track.elapsed_s, TRUTH.time_s, atol=1e-6)
    assert rmse_m(track) < 0.06 and "restarts or wraps: 1 in all" in said


@pytest.mark.parametrize("wild_s", [0, 35, 1e9])
def test_a_wild_stamp_is_no_restart(wild_s):
    track, said = live(LOG.assign(time_s=LOG.time_s.mask(LOG.index == 801, wild_s)))
    np.testing.assert_allclose(track.elapsed_s, TRUTH.time_s)
    assert "1 isolated in time" in said and "restart" not in said


def test_a_silence_keeps_its_length_and_delays_no_fix():
    assert len(live(WIDE.iloc[[0, -1]])[0]) == 2
    track, _ = live(LOG[~LOG.time_s.between(10, 20)])
    np.testing.assert_allclose(track.elapsed_s, TRUTH.time_s[~TRUTH.time_s.between(10, 20)])


@pytest.mark.parametrize("table", [LOG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize(
    "clock", [np.floor, lambda s: s // 0.5 * 0.5 + s % 0.5 * 0.004], ids=["seconds", "batches"]
)
def test_rounds_that_share_a_stamp_are_spread_as_in_a_file(clock, table):
    log = table.assign(time_s=clock(table.time_s))
    # The first round is passed on before the second shows that they share a stamp.
    track, from_file = (each[-300:] for each in (live(log)[0], room.track(log, online=True).track))
    np.testing.assert_allclose(track.elapsed_s, from_file.elapsed_s)
    np.testing.assert_allclose(track[["x_m", "y_m"]], from_file[["x_m", "y_m"]], atol=0.005)


def test_stale_ranges_are_dropped():
    track, said = live(held(LOG, (LOG.anchor <= "B") & LOG.time_s.between(20, 30)))
    assert int(said.split(" stale")[0].split()[-1]) == pytest.approx(202, abs=10)
    assert rmse_m(track) < 0.1


def test_each_tag_gets_its_own_track():
    log, truth = two_tags(0)
    tracks = dict(list(live(log)[0].groupby("tag")))
    assert rmse_m(tracks["3"], truth) < 0.06
    assert tracks["7"][["x_m", "y_m"]].median().tolist() == pytest.approx([2, 1.5], abs=0.03)
    assert rmse_m(live(log, tag="3")[0], truth) < 0.06
    with pytest.raises(ValueError, match="no `tag` '4'"):
        live(log, tag="4")


def crowd(n_tags, n_rounds, apart_s):
    tags = [WIDE[:n_rounds].assign(tag=k, time_s=WIDE.time_s + k * apart_s) for k in range(n_tags)]
    return pd.concat(tags).sort_values("time_s", kind="stable")


@pytest.mark.parametrize(("n_tags", "apart_s"), [(3 * MAX_TAGS, 0.5), (120, 0), (120, 0.0005)])
def test_tags_may_come_and_go_or_be_many_at_once(n_tags, apart_s):
    track, said = live(crowd(n_tags, 12, apart_s))
    assert track.groupby("tag").size().tolist() == [12] * n_tags
    assert len(said.splitlines()) == 4  # no warning


def test_too_many_tags_at_once_are_refused():
    with pytest.raises(ValueError, match=f"over {MAX_TAGS} tags at once"):
        live(crowd(MAX_TAGS + 1, 3, 0))


def test_an_unlisted_anchor_is_named():
    assert "'Q' is not among the anchors" in live(LOG.replace({"A": "Q"}))[1]


def test_faults_that_would_give_a_wrong_track_end_the_run():
    with pytest.raises(ValueError, match="time_unit"):
        live(LOG.assign(time_s=1000 * LOG.time_s))
    with pytest.raises(ValueError, match="swapped"):
        live(LOG.replace({"A": "B", "B": "A"}))
    with pytest.raises(ValueError, match="millimetres"):
        live(LOG.assign(range_m=1000 * LOG.range_m))
    with pytest.raises(ValueError, match="several tags"):
        live(two_tags(0)[0].drop(columns="device"))


def test_units_may_be_given():
    log = LOG.assign(range_m=100 * LOG.range_m, time_s=1000 * LOG.time_s)
    assert rmse_m(live(log, unit="cm", time_unit="ms")[0]) < 0.06


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("hello\n" * 600, "begins 'hello', and is in no known format"),
        ("time_s,anchor,range_m\n0,A,3\n0,Q,4\n", "never hears enough anchors.*'Q'"),
    ],
    ids=["empty", "unknown", "too few"],
)
def test_a_stream_without_a_fix_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        live(text)


def test_memory_stays_bounded():
    rows, sizes = LOG[:836].drop(columns="time_s").to_csv(index=False).splitlines(True), []
    # Other threads and the interpreter allocate too, so count only what our own lines ask for.
    ours = tracemalloc.Filter(True, str(Path(uwbkit.__file__).parent / "*"))

    def pieces():
        yield [(rows[0], 0)]
        for turn in range(12):  # of the circle
            lines = [*rows[1:], f"stray {turn},1\n"]
            yield [(line, turn * 20.9 + k / 40) for k, line in enumerate(lines)]
            if turn == 2:
                tracemalloc.start()
            if turn in (6, 11):
                gc.collect()
                kept = tracemalloc.take_snapshot().filter_traces([ours])
                sizes.append(sum(trace.size for trace in kept.traces))

    tracker = LiveTracker(room.anchors(), lambda _: None, height_m=1)
    try:
        assert sum(map(len, tracker.follow(LogReader().read_stream(pieces())))) > 10_000
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000  # four thousand ranges take ten times that
