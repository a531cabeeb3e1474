from dataclasses import replace

import pytest

from uwbkit import benchmark
from uwbkit.experiments.room_to_track import study
from uwbkit.simulate.floor_plan import read_floor_plan


def test_mibc_carries_over_from_the_example_site_to_the_apartment(need_data):
    need_data("apartment")
    scores = study.transfer(study.example_links(read_floor_plan(), seed=0)).set_index("classifier")
    assert scores.AUC["MIBC"] > 0.9
    assert (scores.low < scores.AUC).all() and (scores.high > scores.AUC).all()


def test_in_open_space_the_bound_agrees_with_simulated_fixes():
    table = study.open_space(replace(read_floor_plan(), rate_hz=5), seed=0)
    assert table.fix_rmse_cm.to_numpy() == pytest.approx(table.bound_cm.to_numpy(), rel=0.25)
    assert table.bound_cm.max() > 2 * table.bound_cm.min()


def test_probabilities_cut_the_error_among_walls_and_the_log_holds_no_truth():
    def nosy(log, anchors, *, height_m, survey):
        raise ValueError(",".join(log))

    names = ["smoother", "smoother, no probabilities"]
    result = benchmark.run("track-site", {"nosy": nosy}, built_in=names, n_trials=3, jobs=1)
    score_m = result.scores.query("case == 'all'").set_index("method").score
    assert score_m[names[0]] < 0.8 * score_m[names[1]]
    assert ": time_s,anchor,range_m,nlos_probability (" in result.trials.problem[0]
