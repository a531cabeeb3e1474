import shutil

import numpy as np
import pandas as pd
import pytest

from tests.experiments.open_notebook import OpenNotebook
from tests.logtrack import room
from uwbkit.experiments.user_input import Refusal
from uwbkit.io.logs import read_anchors, read_log, read_survey
from uwbkit.logtrack import track_log
from uwbkit.logtrack.model.loss import SKEW, skewed, weight
from uwbkit.resources import DATA, NOTEBOOKS

SET_UP, CALL = "chapter = Chapter(", "print(result.report)"
EXAMPLE = DATA / "example"


def started(**parameters):
    page = OpenNotebook("08")
    page.set_parameters(**parameters)
    page.run(SET_UP)
    return page


@pytest.fixture
def files(tmp_path):
    """The parameters for the example's first seconds, as a user's own log."""
    pd.read_csv(EXAMPLE / "log.csv").head(400).to_csv(tmp_path / "log.csv", index=False)
    anchors_file = EXAMPLE / "anchors.csv"
    return {"log_file": tmp_path / "log.csv", "anchors_file": anchors_file, "height_m": 1.2}


def test_the_saved_track_uses_the_survey_and_is_the_one_shown(files, tmp_path):
    page = started(**files, survey_file=EXAMPLE / "survey.csv", track_file=tmp_path / "track.csv")
    page.run(CALL, '"log_track"', '"log_uncertainty"')
    tables = read_log(files["log_file"]), read_anchors(files["anchors_file"])
    plain = track_log(*tables, height_m=1.2).track
    surveyed = track_log(*tables, height_m=1.2, survey=read_survey(EXAMPLE / "survey.csv")).track
    assert not np.allclose(plain.x_m, surveyed.x_m, atol=0.01)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "track.csv"), surveyed)
    pd.testing.assert_frame_equal(page.figures["log_track"], surveyed)
    pd.testing.assert_frame_equal(page["results"]["smoother"].track, plain)
    pd.testing.assert_frame_equal(page["results"]["smoother with the survey"].track, surveyed)


@pytest.mark.parametrize("first_cell", [SET_UP, CALL])
@pytest.mark.parametrize(
    "fault",
    [{"log_file": "absent.csv"}, {"log_file": EXAMPLE / "anchors.csv"}, {"unit": "mm"}],
    ids=["by the settings", "by the reader", "by the tracker"],
)
def test_after_a_refusal_nothing_of_the_previous_log_is_saved_or_shown(
    files, tmp_path, fault, first_cell, capsys
):
    page = started(**files)
    page.run(CALL, '"log_calibration"', '"log_uncertainty"')
    page.forget_outputs()
    capsys.readouterr()

    page.set_parameters(**files | fault, track_file=tmp_path / "new.csv")
    del page.cells[1 : page.index(first_cell)]
    page.run(despite=[Refusal])
    assert not (tmp_path / "new.csv").exists()
    assert set(page.figures) == {"log_weights", "log_passes"}  # these use no log of the user's
    assert not [table for table in page.tables if {"x_m", "rejected", "track"} & set(table)]
    assert "Saved" not in capsys.readouterr().out


def test_following_the_hint_saves_the_track(files, tmp_path, capsys):
    page = started(**files)
    page.run(CALL)
    assert "set track_file in the parameters cell" in capsys.readouterr().out
    page.set_parameters(**files, track_file=tmp_path / "track.csv")
    page.run(CALL)
    assert "set track_file" not in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "track.csv"), page["result"].track)


def test_editing_the_plain_smoother_changes_its_result():
    page, cells = started(), ("def robust_smoother", '"log_passes"')
    page.run(*cells)
    robust_m = page.figures["log_passes"]["RMSE (m)"].iloc[-1]
    page.edit("w = 1 / (1 + (np.where(z > 0, 2 * z, z) / width) ** 2)", "w = np.ones_like(z)")
    page.run(*cells)
    assert page.figures["log_passes"]["RMSE (m)"].iloc[-1] > 3 * robust_m
    assert ["differs" in text for text in page.said] == [False, True]


def test_the_weights_on_the_page_are_the_trackers():
    page = started()
    page.run('"log_weights"')
    z, pull = page.figures["log_weights"][["error_sd", "tapered Cauchy weights"]].to_numpy().T
    assert pull == pytest.approx(z * weight(skewed(z, SKEW)))


def test_a_users_log_gets_nothing_of_the_example(tmp_path):
    files = {"log_file": tmp_path / "log.csv", "anchors_file": tmp_path / "anchors.csv"}
    room.one_fix().rename(columns={"time_s": "t"}).to_csv(files["log_file"], index=False)
    room.anchors().to_csv(files["anchors_file"], index=False)
    inputs = started(**files, columns=["time_s=t"])["inputs"]
    assert (inputs.survey, inputs.truth, inputs.options["height_m"]) == (None, None, None)
    assert inputs.log.range_m.tolist() == room.EXACT_M
    with pytest.raises(ValueError, match="`log_file` too"):
        started(anchors_file=files["anchors_file"])


def test_a_dwm1001s_capture_needs_no_other_file(tmp_path):
    path = tmp_path / "capture.txt"
    path.write_text("\x1b[2J\nDIST,2,AN0,0090,0.00,1.00,0.00,3.25,AN1,0091,4.00,1.00,0.00,1.25\n")
    inputs = started(log_file=path, rate_hz=10)["inputs"]
    assert inputs.anchors.to_numpy().tolist() == [["0090", 0, 1], ["0091", 4, 1]]
    assert inputs.first_lines.startswith("'\\x1b[2J'\nDIST,2")


@pytest.mark.parametrize(("name", "kind"), [("log.csv", "TDOA"), ("walk.bag", "ROS bag")])
def test_another_kind_of_log_is_sent_to_the_command(files, tmp_path, name, kind):
    (tmp_path / name).write_text("time_s,anchor,other_anchor,difference_m\n0,A1,A2,0.5\n")
    with pytest.raises(Refusal, match=f"{kind}.*`uwbkit track`"):
        started(**files | {"log_file": tmp_path / name})


def test_the_example_is_read_from_the_capture_that_the_docs_use():
    log = started()["inputs"].log
    pd.testing.assert_frame_equal(log, read_log(EXAMPLE / "capture.txt"))
    table = read_log(EXAMPLE / "log.csv").merge(log, on=["time_s", "anchor"])
    assert len(table) == len(log) > 3300
    assert (table.range_m_x - table.range_m_y).abs().max() < 0.006


@pytest.mark.parametrize("seed", [0, 1])
def test_calibration_centres_the_examples_errors(seed):
    page = started(seed=seed)
    page.run(CALL, '"log_calibration"')
    errors = page.figures["log_calibration"]
    assert errors.raw_m.median() > 0.3
    assert errors.calibrated_m.median() == pytest.approx(0, abs=0.01)


def test_paths_work_as_a_reader_in_jupyterlab_types_them(tmp_path, monkeypatch):
    monkeypatch.chdir(NOTEBOOKS)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    shutil.copy(EXAMPLE / "log.csv", tmp_path)
    page = started(
        log_file="~/log.csv",
        anchors_file="data/example/anchors.csv",
        track_file="~/track.csv",
        height_m=1.2,
    )
    page.run(CALL)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "track.csv"), page["result"].track)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_file": "absent.csv"}, "`log_file`: there is no file .*absent.csv"),
        ({"log_file": EXAMPLE / "anchors.csv"}, "`columns`"),
        ({"anchors_file": None}, "`anchors_file`"),
        ({"track_file": EXAMPLE / "anchors.csv"}, "already a file of this run"),
        ({"format": "excel"}, "`format`"),
        ({"unit": "furlong"}, "unit"),
        ({"time_unit": "day"}, "unit"),
        ({"side": "left"}, "side"),
    ],
)
def test_bad_input_gets_one_line_in_the_notebooks_terms(files, change, message):
    with pytest.raises(Refusal, match=message) as refusal:
        started(**files | change).run(CALL)
    (line,) = refusal.value._render_traceback_()
    assert "\n" not in line and "--" not in line.replace(str(DATA), "")
