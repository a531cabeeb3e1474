import pytest

from tests.logtrack import room
from uwbkit.experiments.your_own_log import study
from uwbkit.logtrack import track_log


def test_a_users_log_gets_nothing_of_the_example(tmp_path):
    files = {"log_file": tmp_path / "log.csv", "anchors_file": tmp_path / "anchors.csv"}
    room.one_fix().rename(columns={"time_s": "t"}).to_csv(files["log_file"], index=False)
    room.anchors().to_csv(files["anchors_file"], index=False)
    inputs = study.read_inputs(study.Settings(**files, columns=("time_s=t",)))
    assert (inputs.survey, inputs.truth, inputs.options["height_m"]) == (None, None, None)
    assert inputs.log.range_m.tolist() == room.EXACT_M
    with pytest.raises(ValueError, match="both log_file and anchors_file"):
        study.Settings(log_file=files["log_file"])


@pytest.mark.parametrize("seed", [0, 1])
def test_calibration_centres_the_examples_errors(seed):
    inputs = study.read_inputs(study.Settings(seed=seed))
    errors = study.range_errors(track_log(inputs.log, inputs.anchors, **inputs.options))
    assert errors.raw_m.median() > 0.3
    assert errors.calibrated_m.median() == pytest.approx(0, abs=0.01)
