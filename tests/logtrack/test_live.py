"""A stream is screened as a file is."""

import tracemalloc
from itertools import chain

import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from tests.logtrack.test_screening import held, two_tags
from uwbkit.io.stream import Stream
from uwbkit.logtrack import score_track
from uwbkit.logtrack.live import MAX_TAGS, LiveTracker

LOG, TRUTH = room.walk()


def set_up(rate_hz=None, **options):
    warnings = []
    tracker = LiveTracker(warnings.append, height_m=1, **options)
    tracker.set_anchors(room.anchors())
    return Stream(room.NAMES, rate_hz=rate_hz), tracker, warnings


def live(log, arrival_hz=10, **options):
    """The last fix of each time, and all that was said."""
    stream, tracker, warnings = set_up(**options)
    text = log if isinstance(log, str) else log.to_csv(index=False)
    lines = [(line, k / arrival_hz) for k, line in enumerate(text.splitlines(True), -1)]
    track = pd.DataFrame(chain.from_iterable(map(tracker.take, stream.read(lines))))
    tracker.close()
    track = track.drop_duplicates(["elapsed_s", *track.filter(["tag"])], keep="last")
    return track.reset_index(drop=True), "\n".join([str(stream), str(tracker), *warnings])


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
    pd.testing.assert_frame_equal(
        track.astype(float), room.track(LOG, online=True).track, atol=5e-3
    )
    assert "0 damaged" in said and "Warning" not in said


def test_a_bad_row_is_counted_and_the_track_goes_on():
    lines = LOG.to_csv(index=False).splitlines()
    lines[50:53] = "1.2,B", "1.2,C,far", "inf,D,3"
    track, said = live("\n".join(lines)[:-3])
    assert "4 damaged" in said and rmse_m(track) < 0.06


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


@pytest.mark.parametrize("wild_s", [0, 1e9])
def test_a_wild_stamp_is_no_restart(wild_s):
    track, said = live(LOG.assign(time_s=LOG.time_s.mask(LOG.index == 801, wild_s)))
    np.testing.assert_allclose(track.elapsed_s, TRUTH.time_s)
    assert "1 isolated in time" in said and "restart" not in said


def test_a_silence_keeps_its_length_and_delays_no_fix():
    assert len(live(WIDE.iloc[[0, -1]])[0]) == 2
    track, _ = live(LOG[~LOG.time_s.between(10, 20)])
    np.testing.assert_allclose(track.elapsed_s, TRUTH.time_s[~TRUTH.time_s.between(10, 20)])


def test_rounds_that_share_a_stamp_are_spread_over_it():
    track, _ = live(LOG.assign(time_s=np.floor(LOG.time_s)))
    np.testing.assert_allclose(track.elapsed_s[1:], TRUTH.time_s[10:])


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
    with pytest.raises(ValueError, match=f"over {MAX_TAGS} tags"):
        live(LOG.assign(tag=LOG.index))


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
    stream, tracker, _ = set_up()
    wide = WIDE.drop(columns="time_s").to_csv(index=False).splitlines(True)
    rows = wide[1:210] * 12  # whole turns of the circle
    sizes = []
    for k, message in enumerate(stream.read((r, k / 10) for k, r in enumerate([wide[0], *rows]))):
        message.anchors, message.ranges_m = [*message.anchors, f"{k}"], [*message.ranges_m, 1]
        list(tracker.take(message))
        if k == 500:
            tracemalloc.start()
        if k in (1400, 2400):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000  # a thousand messages take ten times that
