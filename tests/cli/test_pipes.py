"""`uwbkit track -` behind and before real pipes."""

import io
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from threading import Timer

import numpy as np
import pandas as pd
import pytest

from tools import boards
from uwbkit.cli import main

TAG_M, RANGE_CM = boards.circle(200, np.random.default_rng(0))
LINES = [line + "\r\n" for line in chain(*boards.printed("dwm1001-les", RANGE_CM))]
PATIENCE_S = 300  # only a hung command meets this


@contextmanager
def command(*words):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    words = [sys.executable, "-m", "uwbkit", "track", "-", "--online", *words]
    with subprocess.Popen(words, text=True, **pipes) as process:
        watchdog = Timer(PATIENCE_S, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()
            with suppress(BrokenPipeError):
                process.stdin.close()


def send(process, lines):
    process.stdin.write("".join(lines))
    process.stdin.flush()


def test_each_fix_comes_out_before_the_next_line_goes_in():
    with command("--out", "-") as process:
        before_s = time.time()
        send(process, ["dwm> les\r\n", LINES[0]])
        rows = [process.stdout.readline(), process.stdout.readline()]
        for line in LINES[1:5]:
            send(process, [line])
            rows.append(process.stdout.readline())
        rest, report = process.communicate()
    track = pd.read_csv(io.StringIO("".join(rows)))
    assert (process.returncode, rest, len(track)) == (0, "", 5)
    assert np.abs(track[["x_m", "y_m"]] - TAG_M[:5]).max(axis=None) < 0.3
    assert track.time_s.is_monotonic_increasing
    assert track.time_s.between(before_s, time.time()).all()
    assert "dwm1001-les" in report and "arrival" in report


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process")
def test_ctrl_c_keeps_what_was_written_and_gives_the_report(tmp_path):
    out = tmp_path / "track.csv"
    with command("--out", out, "--rate", "10") as process:
        send(process, LINES)
        wait_for_rows(process, out, len(LINES))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        report = process.stderr.read()
    assert "200 lines read" in report and "Traceback" not in report
    assert np.abs(pd.read_csv(out)[["x_m", "y_m"]] - TAG_M).max(axis=None) < 0.2


def test_a_reader_that_leaves_ends_it_quietly():
    with command("--out", "-", "--rate", "10") as process:
        send(process, LINES[:1])
        assert process.stdout.readline().startswith("time_s,x_m,y_m")
        process.stdout.close()
        send(process, LINES[1:5])
        assert process.wait() == 0
        report = process.stderr.read()
    assert report.startswith("Format") and "Error" not in report


@pytest.fixture
def piped(tmp_path, monkeypatch):
    """Run the command in this process, with a file as its standard input."""
    monkeypatch.chdir(tmp_path)

    def run(lines, *words):
        Path("input.txt").write_text("".join(lines))
        with Path("input.txt").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return main(["track", "-", "--online", "--out", "track.csv", *words])

    return run


@pytest.mark.parametrize("name", boards.BOARDS)
def test_every_format_gives_live_what_it_gives_from_a_file(name, piped, capsys):
    anchors = pd.DataFrame(boards.ANCHORS_M, columns=["x_m", "y_m"])
    anchors.assign(anchor=boards.BOARDS[name][1]).to_csv("anchors.csv", index=False)
    words = ["--anchors", "anchors.csv", "--rate", "10"]
    assert piped([line + "\n" for line in chain(*boards.printed(name, RANGE_CM))], *words) == 0
    track = pd.read_csv("track.csv")
    assert main(["track", "input.txt", "--online", "--out", "-", *words]) == 0
    said = capsys.readouterr()
    from_file = pd.read_csv(io.StringIO(said.out))
    pd.testing.assert_frame_equal(track[list(from_file)], from_file, atol=2e-5, rtol=0)
    assert said.err.count(f"Format       {name} (") == 2


@pytest.mark.parametrize(
    ("lines", "words", "message"),
    [
        (["x" * 2_000_000], [], "baud rate"),
        (["from: 1\t Range: 1.00 m\n"], [], "--anchors"),
        ([line.replace("0.00]", "2.50]") for line in LINES], [], "--height"),
        (LINES, ["--height", "1.2"], "z = 0 for every anchor"),
        (["POS,0,4CAD,4.50,2.57,0.50,56,x0D\n"] * 9, [], "positions and no ranges"),
        (LINES, ["--plot", "track.png"], "save it first"),
        (LINES, ["--game", "2"], "--game must"),
    ],
    ids=["endless", "no anchors", "no height", "at zero", "listener", "plot", "option"],
)
def test_a_refusal_leaves_an_old_track_alone(lines, words, message, piped, capsys):
    Path("track.csv").write_text("yesterday's")
    assert piped(lines, *words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and Path("track.csv").read_text() == "yesterday's"


def wait_for_rows(process, out, n_rows):
    while not (out.exists() and out.read_text().count("\n") > n_rows):
        assert process.poll() is None
        time.sleep(0.05)


@pytest.mark.parametrize("has_old", [True, False])
def test_a_run_refused_after_its_first_rows_puts_the_old_track_back(has_old, tmp_path):
    out = tmp_path / "track.csv"
    if has_old:
        out.write_text("yesterday's")
    with command("--out", out, "--rate", "10", "--unit", "cm") as process:
        send(process, LINES[:9])
        wait_for_rows(process, out, 9)
        assert "leave out --unit" in process.communicate("".join(LINES[9:]))[1]
    assert process.returncode == 2
    assert [each.read_text() for each in tmp_path.iterdir()] == ["yesterday's"] * has_old


def test_a_killed_run_leaves_its_rows_and_the_old_track(tmp_path):
    out = tmp_path / "track.csv"
    out.write_text("yesterday's")
    with command("--out", out, "--rate", "10") as process:
        send(process, LINES[:9])
        wait_for_rows(process, out, 9)
    (old,) = tmp_path.glob("track.old-*.csv")
    assert len(pd.read_csv(out)) == 9 and old.read_text() == "yesterday's"


def test_a_late_refusal_keeps_both_tracks_and_a_good_run_only_its_own(piped, tmp_path, capsys):
    Path("track.csv").write_text("yesterday's")
    assert piped([*LINES * 11, "x" * 2_000_000], "--rate", "10") == 2
    (rows,) = tmp_path.glob("track.*.csv")
    assert Path("track.csv").read_text() == "yesterday's" and len(pd.read_csv(rows)) >= 200
    assert rows.name in capsys.readouterr().err
    assert piped(LINES, "--rate", "10") == 0
    assert list(tmp_path.glob("track.*.csv")) == [rows] and len(pd.read_csv("track.csv")) == 200


def test_a_silent_board_draws_a_hint_and_can_still_be_woken():
    with command("--out", "-") as process:
        assert "two carriage returns" in process.stderr.readline()
        assert process.communicate(LINES[0])[0].count("\n") == 2


def test_a_tags_name_stays_text(piped):
    Path("anchors.csv").write_text("anchor,x_m,y_m\nA,0,0\nB,6,0\nC,0,8\n")
    assert piped(["time_s,tag,A,B,C\n", "-1.5,=1+1,5,5,5\n"], "--anchors", "anchors.csv") == 0
    assert pd.read_csv("track.csv")[["time_s", "tag"]].to_numpy().tolist() == [[-1.5, "'=1+1"]]


def test_a_dash_needs_online(capsys):
    assert main(["track", "-", "--out", "-"]) == 2
    assert "--online" in capsys.readouterr().err
