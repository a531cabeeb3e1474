"""The tracker on the six measured runs, with default settings and no truth."""

import numpy as np
import pytest

from uwbkit.datasets import outdoor
from uwbkit.datasets.trolley import load_trolley
from uwbkit.experiments.measured_tracks import Settings, study
from uwbkit.logtrack import score_track, track_log

SETTINGS = Settings()
_loaded = {}


@pytest.fixture
def runs(need_data):
    for name in SETTINGS.datasets:
        need_data(name)
    if not _loaded:
        _loaded.update(SETTINGS.runs())
    return _loaded


def score(run, log=None, **options):
    result = track_log(
        run.log if log is None else log, run.anchors, height_m=run.height_m, **options
    )
    return score_track(study.scored(result.track, run), run.truth)


def test_the_loaders_give_every_range(runs):
    assert study.overview(runs).ranges.tolist() == [8405, 6645, 9447, 6297, 20655, 7273]


def test_our_scorer_gives_the_published_figures_from_the_authors_tracks(runs):
    table = study.published(runs)
    np.testing.assert_allclose(table.rescored_m, table.published_m, atol=1e-4)
    best_m = table.groupby("run", sort=False).published_m.min()
    assert best_m.round(3).tolist() == [1.038, 0.522, 0.938, 0.639]


@pytest.mark.parametrize(
    ("name", "most_m"), list(zip(outdoor.RUNS, [0.55, 0.30, 0.55, 0.34], strict=True))
)
def test_outdoors_both_modes_beat_the_published_figures(name, most_m, runs):
    assert score(runs[name]).rmse_m < most_m
    assert score(runs[name], online=True).rmse_m < min(outdoor.published_rmse_m(name).values())


@pytest.mark.parametrize(("name", "most_m"), [("trolley", 0.09), ("labyrinth", 0.15)])
def test_indoors_it_calibrates_itself_and_its_ellipse_is_honest(name, most_m, runs):
    found = score(runs[name])
    assert found.rmse_m < most_m
    assert found.coverage >= 0.8
    assert found.half_axis_m < 4 * found.rmse_m


@pytest.mark.parametrize(("tag", "trolley_m"), [(0, 0.08), (1, 0.06), (2, 0.06)])
def test_a_survey_of_the_first_part_serves_the_rest(tag, trolley_m, runs):
    indoors = {"trolley": load_trolley(tag), "labyrinth": runs["labyrinth"]}
    rmse_m = study.surveys(indoors).set_index(["calibration", "run"])["RMSE (m)"]["survey"]
    assert rmse_m["trolley"] < trolley_m
    assert rmse_m["labyrinth"] < 0.08


@pytest.mark.parametrize("anchors", ["0246", "1357", "025", "146"])
def test_calibration_stays_helpful_with_few_anchors(anchors, runs):
    run = runs["trolley"]
    assert score(run, run.log[run.log.anchor.isin(list(anchors))]).rmse_m < 0.13


@pytest.mark.parametrize(("name", "pair"), [("trolley", ("0", "1")), ("NLOS B3", ("12", "5"))])
def test_swapped_ids_are_named_despite_real_bias(name, pair, runs):
    run = runs[name]
    log = run.log.assign(anchor=run.log.anchor.replace(dict([pair, pair[::-1]])))
    assert track_log(log, run.anchors, height_m=run.height_m).report.swaps == [pair]


def test_the_outdoor_clock_shift_is_found(runs):
    assert score(runs["LOS B3"]).clock_shift_s == pytest.approx(0.2, abs=0.07)


def test_the_baselines_are_tuned_as_well_as_a_careful_user_would(runs):
    rmse_m = study.compare({"NLOS B3": runs["NLOS B3"]}, SETTINGS).set_index("method").rmse_m
    assert rmse_m["gated EKF, tuned"] < 0.40
    assert rmse_m["smoother"] < rmse_m["gated EKF, tuned"] < rmse_m["EKF, tuned"]
