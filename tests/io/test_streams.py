"""A log gives the same ranges and times from a file and from a stream, however that is cut."""

import os
import sys
import threading
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import pytest

from tools import boards
from uwbkit.cli.pipes import Arrivals
from uwbkit.io.logs import read_log
from uwbkit.io.reader import LogReader

IDS = list("ABCD")
seeds = pytest.mark.parametrize("seed", range(3))


def in_pieces(lines, seed=0, arrivals_s=None):
    """The lines with their arrivals: the first few singly, and then in pieces of any size."""
    rng = np.random.default_rng(seed)
    timed = list(
        zip(lines, np.zeros(len(lines)) if arrivals_s is None else arrivals_s, strict=True)
    )
    cuts = np.sort(np.r_[: [12, 1, 3][seed % 3], rng.integers(0, len(lines) + 1, 12), len(lines)])
    return [timed[start:end] for start, end in pairwise(cuts)]


def assert_same(lines, pieces, tmp_path, rate_hz=None):
    (path := tmp_path / "log.txt").write_text("".join(lines), encoding="utf-8")
    from_file, reader = read_log(path, rate_hz=rate_hz), LogReader(rate_hz=rate_hz)
    streamed = pd.concat(reader.read_stream(pieces, IDS))
    assert streamed.to_dict("list") == from_file.to_dict("list")
    assert str(reader).startswith(from_file.attrs["source"].split(", timed")[0])
    return from_file


@seeds
@pytest.mark.parametrize("name", boards.BOARDS)
@pytest.mark.parametrize(
    "stamp",
    [
        lambda k: "",
        lambda k: f"14:00:{k / 10:06.3f} -> ",
        lambda k: f"Mar 03 10:00:{k // 10:02} pi: ",
    ],
    ids=["bare", "fine", "coarse"],
)
def test_a_boards_lines(name, stamp, seed, tmp_path):
    rng = np.random.default_rng(seed)
    rounds = boards.printed(name, rng.integers(1, 20_000, (120, 4)))
    stamp = stamp if name != "trek1000-tabs" else lambda k: ""  # a program wrote that log itself
    lines = [f"{stamp(k)}{line}\n" for k in np.r_[:50, 90:120] for line in rounds[k]]
    for k in rng.integers(5, len(lines), 6):
        lines[k] = rng.choice([lines[k][:25] + "\n", "dwm> \n", "\n"])
    lines = ["boot: anchor 1\n", *lines[:-1], lines[-1][:-9]]
    assert len(assert_same(lines, in_pieces(lines, seed), tmp_path, rate_hz=10)) > 280


def tables(rng):
    time_s, range_m = np.arange(60) / 10, rng.uniform(1, 20, (60, 4)).round(3)
    wide = pd.DataFrame(range_m, pd.Index(time_s, name="time_s"), IDS)
    long = wide.stack().rename_axis(["time_s", "anchor"]).reset_index(name="range_m")
    dates = pd.Timestamp("2024-01-31 12:00") + pd.to_timedelta(long.time_s, "s").dt.round("ms")
    in_mm = (1000 * wide).round().astype(int).add_suffix(" [mm]")
    return {
        "long": long.assign(tag="T1", nlos_probability=0.25).to_csv(index=False),
        "titled": "Hall, Tuesday\n\n" + long.to_csv(index=False, sep=";", decimal=","),
        "wide": wide.assign(frame="map").to_csv(sep="\t"),
        "joined": wide.iloc[:30].to_csv() + "\n" + wide.iloc[30:].to_csv().rstrip(),
        "dates": long.assign(time_s=dates.dt.strftime("%d.%m.%Y %H:%M:%S.%f")).to_csv(index=False),
        "units": in_mm.set_axis(pd.Index(100 * np.arange(60), name="Time (ms)")).to_csv(),
        "no clock": long.drop(columns="time_s").to_csv(index=False, sep=" "),
        "ros": "%time,field.id,field.distanceFromTag\n"
        + long.assign(time_s=17 * 10**17 + long.index).to_csv(index=False, header=False),
    }


@seeds
@pytest.mark.parametrize("kind", tables(np.random.default_rng(0)))
def test_a_table(kind, seed, tmp_path):
    lines = tables(np.random.default_rng(seed))[kind].splitlines(True)
    log = assert_same(lines, in_pieces(lines, seed), tmp_path, 10 if kind == "no clock" else None)
    assert len(log) in (60, 240)


@pytest.mark.parametrize("start", range(0, 45, 7))
def test_the_makerfabs_demo_gives_its_raw_ranges_wherever_it_is_joined(start, tmp_path):
    range_cm = np.random.default_rng(0).integers(1, 2000, (40, 4))
    raw, smoothed = (boards.printed(name, range_cm) for name in ("makerfabs", "makerfabs-json"))
    rounds = [smoothed[k] * (k % 5 == 0) + raw[k] for k in range(40)]
    lines = [line + "\n" for line in ['{"links":[]}'] * 3 + [*chain(*rounds)][start:]]
    log = assert_same(lines, in_pieces(lines), tmp_path, rate_hz=10)
    assert len(log) == sum(line.startswith("from") for line in lines)


@pytest.mark.parametrize("step_ms", [0, 125])
def test_a_first_tick_of_zero_may_start_a_clock_or_stay(step_ms, tmp_path):
    lines = [f"mc 0f {'00001388 ' * 4}{k:04x} {k:02x} {step_ms * k:x} t7:0\n" for k in range(20)]
    log = assert_same(lines, in_pieces(lines), tmp_path, rate_hz=10)
    assert log.time_s.max() == pytest.approx(19 * (step_ms or 100) / 1000)


@seeds
def test_a_pipe_may_be_cut_within_lines_and_letters(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    text = tables(rng)["long"].replace("T1", "Zoë")
    data, (source, sink) = ("\ufeff" + text).replace("\n", "\r\n").encode(), os.pipe()

    def write():
        for start, end in pairwise(np.sort(np.r_[0, rng.integers(0, len(data), 400), len(data)])):
            os.write(sink, data[start:end])
        os.close(sink)

    with os.fdopen(source) as file:
        monkeypatch.setattr(sys, "stdin", file)
        arrivals = Arrivals()
        threading.Thread(target=write).start()
        assert_same([text], arrivals, tmp_path)
