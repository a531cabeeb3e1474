import shutil

import pandas as pd
import pytest

from tests.logtrack import room
from uwbkit.experiments.your_own_log import study
from uwbkit.io.logs import read_log
from uwbkit.logtrack import track_log
from uwbkit.resources import DATA, NOTEBOOKS


def test_a_users_log_gets_nothing_of_the_example(tmp_path):
    files = {"log_file": tmp_path / "log.csv", "anchors_file": tmp_path / "anchors.csv"}
    room.one_fix().rename(columns={"time_s": "t"}).to_csv(files["log_file"], index=False)
    room.anchors().to_csv(files["anchors_file"], index=False)
    inputs = study.read_inputs(study.Settings(**files, columns=("time_s=t",)))
    assert (inputs.survey, inputs.truth, inputs.options["height_m"]) == (None, None, None)
    assert inputs.log.range_m.tolist() == room.EXACT_M
    with pytest.raises(ValueError, match="`log_file` too"):
        study.Settings(anchors_file=files["anchors_file"])


def test_a_dwm1001s_capture_needs_no_other_file(tmp_path):
    path = tmp_path / "capture.txt"
    path.write_text("\x1b[2J\nDIST,2,AN0,0090,0.00,1.00,0.00,3.25,AN1,0091,4.00,1.00,0.00,1.25\n")
    inputs = study.read_inputs(study.Settings(log_file=path, rate_hz=10))
    assert inputs.anchors.to_numpy().tolist() == [["0090", 0, 1], ["0091", 4, 1]]
    assert inputs.first_lines.startswith("'\\x1b[2J'\nDIST,2")


def test_the_example_is_read_from_the_capture_that_the_docs_use():
    log = study.read_inputs(study.Settings()).log
    pd.testing.assert_frame_equal(log, read_log(DATA / "example" / "capture.txt"))
    table = read_log(DATA / "example" / "log.csv").merge(log, on=["time_s", "anchor"])
    assert len(table) == len(log) > 3300
    assert (table.range_m_x - table.range_m_y).abs().max() < 0.006


@pytest.mark.parametrize("seed", [0, 1])
def test_calibration_centres_the_examples_errors(seed):
    inputs = study.read_inputs(study.Settings(seed=seed))
    errors = study.range_errors(track_log(inputs.log, inputs.anchors, **inputs.options))
    assert errors.raw_m.median() > 0.3
    assert errors.calibrated_m.median() == pytest.approx(0, abs=0.01)


def test_paths_work_as_a_reader_in_jupyterlab_types_them(tmp_path, monkeypatch):
    monkeypatch.chdir(NOTEBOOKS)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    shutil.copy(DATA / "example" / "log.csv", tmp_path)
    settings = study.Settings(
        log_file="~/log.csv", anchors_file="data/example/anchors.csv", track_file="~/track.csv"
    )
    inputs = study.read_inputs(settings)
    result = track_log(inputs.log, inputs.anchors, height_m=1.2)
    study.save(result, settings.track_file)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "track.csv"), result.track)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_file": "absent.csv"}, "`log_file`: there is no file .*absent.csv"),
        ({"log_file": DATA / "example" / "anchors.csv"}, "`columns`"),
        ({"anchors_file": None}, "`anchors_file`"),
        ({"track_file": DATA / "example" / "log.csv"}, "already a file of this run"),
    ],
)
def test_bad_input_gets_one_line_in_the_notebooks_terms(change, message):
    files = {f"{name}_file": DATA / "example" / f"{name}.csv" for name in ("log", "anchors")}
    with pytest.raises(study.Refusal, match=message) as refusal, study.short_messages():
        study.read_inputs(study.Settings(**files | change))
    (line,) = refusal.value._render_traceback_()
    assert "\n" not in line and "--" not in line.replace(str(DATA), "")
