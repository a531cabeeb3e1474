import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.io.test_robots import write_bag
from tests.logtrack import robots, room
from uwbkit.cli import main
from uwbkit.io.schema import MAX_RANGES
from uwbkit.logtrack import score_track
from uwbkit.resources import DATA

LOG, TRUTH = room.walk(duration_s=12)
WIDE = LOG.pivot(index="time_s", columns="anchor", values="range_m").reset_index()
COMMAND = ["track", "log.csv", "--anchors", "anchors.csv", "--out", "track.csv", "--height", "1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in (("log", LOG), ("anchors", room.anchors()), ("truth", TRUTH)):
        table.to_csv(f"{name}.csv", index=False)
    return tmp_path


def tracked(*words):
    assert main([*COMMAND, *words]) == 0
    return pd.read_csv("track.csv")


def refused(capsys, *words):
    assert main([*COMMAND, *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_tracking_ranges_loads_no_slow_library_that_it_does_not_use():
    program = f"import sys, uwbkit.cli; assert uwbkit.cli.main({COMMAND}) == 0; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "uwbkit.logtrack.pipeline" in loaded
    assert not {"matplotlib", "sklearn", "scipy.signal", "scipy.stats"} & set(loaded)


def test_a_bag_gives_the_track_of_its_table(folder, capsys):
    from_table = tracked()
    write_bag(folder / "walk", {"uwb": LOG, "truth": TRUTH})
    command = ["track", "walk", *COMMAND[2:]]
    assert main(command) == 2
    assert "choose a --topic" in capsys.readouterr().err
    assert main([*command, "--topic", "/uwb"]) == 0
    pd.testing.assert_frame_equal(
        pd.read_csv("track.csv").iloc[:, 1:], from_table.iloc[:, 1:], atol=1e-4
    )


def test_differences_are_tracked_from_a_file_and_from_a_bag(folder):
    run = robots.fly(duration_s=8)
    run.anchors.to_csv("anchors.csv", index=False)
    run.log.to_csv("log.csv", index=False)
    write_bag(folder / "flight", {"uwb": run.log.astype({"anchor": str, "other_anchor": str})})
    for source in ("log.csv", "flight"):
        assert main(["track", source, *COMMAND[2:6], "--plot", "track.png"]) == 0
        assert (
            score_track(pd.read_csv("track.csv").assign(time_s=run.truth.time_s), run.truth).rmse_m
            < 0.1
        )


def test_odometry_is_taken_from_a_file_or_from_the_logs_own_bag(folder, capsys):
    run, command = robots.drive(duration_s=40), COMMAND[2:6]
    for name in ("log", "anchors", "odometry"):
        getattr(run, name).to_csv(f"{name}.csv", index=False)
    assert (
        main(["track", "log.csv", *command, "--odometry", "odometry.csv", "--plot", "a.png"]) == 0
    )
    assert "Odometry     at 100% of the ranges" in capsys.readouterr().out
    expected = pd.read_csv("track.csv")
    write_bag(folder / "run", {"uwb": run.log.astype({"anchor": str}), "wheels": run.odometry})
    names = ["--column", "speed_m_s=speed_m_s", "--column", "turn_rad_s=turn_rad_s"]
    assert main(["track", "run", *command, "--topic", "uwb", "--odometry", "run", *names]) == 0
    assert (pd.read_csv("track.csv").heading_rad - expected.heading_rad).abs().median() < 0.01
    assert main(["track", "log.csv", *command, "--odometry", "track.csv"]) == 2
    assert "already a file of this run" in capsys.readouterr().err


def test_the_example_gives_a_track_a_report_and_a_picture(folder, capsys):
    files = {name: str(DATA / "example" / f"{name}.csv") for name in ("log", "anchors", "truth")}
    words = ["--anchors", files["anchors"], "--truth", files["truth"], "--plot", "track.png"]
    assert main(["track", files["log"], *words, "--height", "1.2", "--out", "track.csv"]) == 0
    report = capsys.readouterr().out
    for fault in ("outliers", "4.0 s from 30.0 s", "'A6' reads 0.", "'A1' from 94.8 s", "RMSE 0.0"):
        assert fault in report
    track = pd.read_csv("track.csv")
    assert list(track)[:6] == ["time_s", "x_m", "y_m", "sd_x_m", "sd_y_m", "corr_xy"]
    assert track.time_s.tolist() == pd.read_csv(files["log"]).time_s.tolist()
    assert (folder / "track.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("table", [LOG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False, sep=";", decimal=","),
        lambda table: table.to_csv(index=False, sep="\t", lineterminator="\r\n"),
        lambda table: "\ufeff" + table.to_csv(index=False).upper(),
        lambda table: table.to_csv(index=False).lower().replace(",", " , "),
        lambda table: "Hall run, Tuesday\n\n" + table.to_csv(index=False).replace("\n", "\n\n"),
        lambda table: table.to_csv(),
        lambda table: table.assign(tag="T1").iloc[:, ::-1].to_csv(index=False),
    ],
    ids=["semicolons", "tabs", "mark and capitals", "spaces", "title", "index", "reordered"],
)
def test_files_as_people_save_them_give_the_same_track(save, table, folder):
    clean = tracked()
    (folder / "log.csv").write_bytes(save(table).encode())
    pd.testing.assert_frame_equal(tracked(), clean)


def test_other_column_names_are_mapped_by_an_option(capsys):
    clean = tracked()
    LOG.set_axis(["up", "who", "tof"], axis=1).to_csv("log.csv", index=False)
    room.anchors().set_axis(["who", "east", "north", "top"], axis=1).to_csv(
        "anchors.csv", index=False
    )
    pairs = ["time_s=up", "anchor=who", "range_m=tof", "x_m=east", "y_m=north", "z_m=top"]
    words = [word for pair in pairs for word in ("--column", pair)]
    assert "--column time_s=NAME" in refused(capsys, *words[2:])
    assert "OURS=YOURS" in refused(capsys, "--column", "t")
    pd.testing.assert_frame_equal(tracked(*words), clean)
    WIDE.rename(columns={"A": "d0"}).to_csv("log.csv", index=False)
    pd.testing.assert_frame_equal(tracked(*words, "--column", "A=d0"), clean)


def test_units_in_the_headers_need_no_flags_and_flags_do_not_convert_twice(capsys):
    clean = tracked("--truth", "truth.csv")
    score = capsys.readouterr().out.split("Truth")[1]
    time_ms = (1000 * LOG.time_s).round().astype(int)
    log = {"Timestamp_ms": time_ms, "Anchor_ID": LOG.anchor, "Distance_cm": 100 * LOG.range_m}
    pd.DataFrame(log).to_csv("log.csv", index=False)
    room.anchors().set_axis(["id", "x", "y", "z"], axis=1).to_csv("anchors.csv", index=False)
    (1000 * TRUTH).rename(columns=lambda n: f"{n[:-1]}m{n[-1]}").to_csv("truth.csv", index=False)
    pd.testing.assert_frame_equal(tracked("--truth", "truth.csv"), clean, atol=2e-5)
    report = capsys.readouterr().out
    for said in ("'Distance_cm' as range_m (from cm)", "anchors: 'id' as anchor", "'x_mm'", score):
        assert said in report
    flagged = tracked("--unit", "cm", "--time-unit", "ms", "--truth", "truth.csv")
    pd.testing.assert_frame_equal(flagged.iloc[:, 1:], clean.iloc[:, 1:], atol=2e-5)
    assert flagged.time_s.tolist() == time_ms.unique().tolist() and score in capsys.readouterr().out
    assert "says cm, but --unit says mm" in refused(capsys, "--unit", "mm")


def test_ids_stay_text_and_nanoseconds_keep_every_digit(capsys):
    ids = {"A": "0090", "B": "90", "C": "1E10", "D": "$x^$"}
    stamps = 1_734_501_485_318_213_939 + (LOG.time_s * 10).round().astype(int) * 10**8
    LOG.replace(ids).assign(time_s=stamps).to_csv("log.csv", index=False)
    room.anchors().replace(ids).to_csv("anchors.csv", index=False)
    assert tracked("--plot", "track.svg").time_s.tolist() == stamps.unique().tolist()
    assert set(ids.values()) <= set(capsys.readouterr().out.split())


def test_date_times_come_back_as_date_times():
    clean = tracked()
    stamps = pd.Timestamp("2024-03-31 00:59:55") + pd.to_timedelta(LOG.time_s, "s").dt.round("ms")
    LOG.assign(time_s=stamps).to_csv("log.csv", index=False)
    track = tracked()
    assert pd.to_datetime(track.time_s).tolist() == stamps.drop_duplicates().tolist()
    pd.testing.assert_frame_equal(track.iloc[:, 1:], clean.iloc[:, 1:], atol=2e-5)


def test_the_game_filter_is_an_option_of_the_online_one(capsys):
    assert not tracked("--online").equals(tracked("--online", "--game"))
    assert "game filter (theta 0.2)" in capsys.readouterr().out
    assert "--online" in refused(capsys, "--game", "0.5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("time_s,anchor,range_m\n", "no rows"),
        ("time_s,anchor,range_m\n0,A,3\n0,B,4\n", "too few anchors"),
        ("time_s,anchor,range_m\n0,A,3\n0,B,4\n0,Q,4\n", "'Q'"),
        ("time_s,A,B,battery\n0,3,4,99\n", "'battery'"),
        ("time_s,A,B,C,D\n0,2916,4528,5523,4301\n", "millimetres"),
        ("time_s,anchor,range_m\n0,A,3\n0,B,far\n", "line 3"),
        ("time_s\n0\n1\n", "no usable range"),
    ],
)
def test_a_failed_run_says_why_and_leaves_old_outputs_alone(text, message, folder, capsys):
    (folder / "log.csv").write_text(text)
    for name in ("track.csv", "track.png"):
        (folder / name).write_text("yesterday's")
    before = sorted(folder.iterdir())
    assert message in refused(capsys, "--plot", "track.png")
    assert sorted(folder.iterdir()) == before
    assert {(folder / name).read_text() for name in ("track.csv", "track.png")} == {"yesterday's"}


@pytest.mark.parametrize("out", ["log.csv", "./anchors.csv", "truth.csv", "soft.csv", "hard.csv"])
def test_an_input_is_never_overwritten(out, folder, capsys):
    (folder / "soft.csv").symlink_to("log.csv")
    os.link("log.csv", "hard.csv")
    before = (folder / out).read_bytes()
    assert "another name" in refused(capsys, "--truth", "truth.csv", "--out", out)
    assert (folder / out).read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "absent/track.csv"], "does not exist"),
        (["--out", "."], "not a plain file"),
        (["--plot", "track.doc"], ".png"),
        (["--out", "both.png", "--plot", "both.png"], "another name"),
        (["--survey", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_paths_are_refused_before_anything_is_written(words, message, folder, capsys):
    assert message in refused(capsys, *words)
    assert len(list(folder.iterdir())) == 3


def test_a_log_past_the_limit_is_refused_before_it_is_parsed(folder, capsys):
    assert MAX_RANGES == 10_000_000
    (folder / "log.csv").write_text("time_s,anchor,range_m\n" + "x\n" * (MAX_RANGES + 1))
    assert "over 10,000,000 rows: split it" in refused(capsys)


def test_a_wide_logs_other_columns_are_left_out_and_listed(capsys):
    clean = tracked()
    WIDE.assign(battery=4.9, frame="map").to_csv("log.csv", index=False)
    pd.testing.assert_frame_equal(tracked(), clean)
    assert "left out: 'frame', 'battery'" in capsys.readouterr().out


def test_a_rare_id_in_a_boards_lines_is_left_out_and_a_common_one_refused(folder, capsys):
    lines = [f"[{t:.3f}] from: {a}\t Range: {r:.2f} m\n" for t, a, r in LOG.to_numpy()]
    (folder / "log.csv").write_text("".join(lines).replace("from: B", "from: B8", 1))
    assert score_track(tracked(), TRUTH).rmse_m < 0.05
    report = capsys.readouterr().out
    assert report.startswith("Format       makerfabs") and "left out: 'B8'" in report
    (folder / "log.csv").write_text("".join(lines).replace("from: B", "from: B8"))
    assert "'B8'" in refused(capsys)


def test_near_settles_the_side_of_anchors_in_a_line(capsys):
    line_m = [[0, 0, 1], [2, 0, 1], [4, 0, 1], [6, 0, 1]]
    room.walk(position_m=line_m, duration_s=12)[0].to_csv("log.csv", index=False)
    room.anchors(line_m).to_csv("anchors.csv", index=False)
    assert "--near" in refused(capsys)
    assert score_track(tracked("--near", "3,2"), TRUTH).rmse_m < 0.1
    assert (tracked("--near=-3,-2").y_m < 0).all()


def test_only_a_dwm1001s_log_goes_without_anchors(capsys):
    assert main(["track", "log.csv", "--out", "track.csv"]) == 2
    assert "--anchors" in capsys.readouterr().err
