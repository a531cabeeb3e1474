"""The tracker on the measured runs, with default settings and no truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, least_squares

from tests.experiments.page import Page
from uwbkit.anchors import find_anchors
from uwbkit.datasets import outdoor
from uwbkit.datasets.factory import load_factory
from uwbkit.datasets.sporthall import load_sporthall
from uwbkit.datasets.trolley import load_trolley
from uwbkit.experiments.measured_tracks import Settings, needed_data
from uwbkit.logtrack import score_track, track_log
from uwbkit.metrics import rmse
from uwbkit.montecarlo.keys import Hasher

SETTINGS = Settings()
_loaded = {}


@pytest.fixture
def runs(need_data):
    for name in SETTINGS.datasets:
        need_data(name)
    if not _loaded:
        _loaded.update(SETTINGS.runs())
    return _loaded


@pytest.fixture(scope="module")
def page(need_data):
    """The notebook on the whole measured logs, with a method added as its comment shows."""
    need_data(*needed_data(SETTINGS))
    with pytest.MonkeyPatch.context() as patch:
        page = Page("07_measured_tracks", patch, {"# methods[": "methods["})
        page.run("def overview", "def scored", "methods = settings", "def score_run")
        page.run("def rmse_by_run", "def outcomes", "def smoother", "def survey_study")
        yield page.run("def found_and_surveyed", "layouts = {")


def scored(track, run):
    return track[track.time_s.between(*run.scored_s)]


def score(run, log=None, **options):
    result = track_log(
        run.log if log is None else log, run.anchors, height_m=run.height_m, **options
    )
    return score_track(scored(result.track, run), run.truth)


def test_the_loaders_give_every_range(page):
    assert page.sizes.ranges.tolist()[:6] == [8405, 6645, 9447, 6297, 20655, 7273]
    assert page.sizes.ranges.tolist()[6:] == [4266, 3739, 3767, 4712]


def test_our_scorer_gives_the_published_figures_from_the_authors_tracks(page):
    table = page.published
    np.testing.assert_allclose(table["rescored (m)"], table["published (m)"], atol=1e-4)
    best_m = table.groupby("run", sort=False)["published (m)"].min()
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
def test_a_survey_of_the_first_part_serves_the_rest(tag, trolley_m, page):
    run = load_trolley(tag)
    table = page.survey_study("trolley", run, run.scored_s[1] / 3)
    assert table.set_index("calibration")["RMSE (m)"]["survey"] < trolley_m
    assert page.surveyed.set_index(["calibration", "run"])["RMSE (m)"]["survey", "labyrinth"] < 0.08


@pytest.mark.parametrize("anchors", ["0246", "1357", "025", "146"])
def test_calibration_stays_helpful_with_few_anchors(anchors, runs):
    run = runs["trolley"]
    assert score(run, run.log[run.log.anchor.isin(list(anchors))]).rmse_m < 0.13


@pytest.mark.parametrize(("name", "pair"), [("trolley", ("0", "1")), ("NLOS B3", ("12", "5"))])
def test_swapped_ids_are_named_despite_real_bias(name, pair, runs):
    run = runs[name]
    log = run.log.assign(anchor=run.log.anchor.replace(dict([pair, pair[::-1]])))
    assert track_log(log, run.anchors, height_m=run.height_m).report.swaps == [pair]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("name", ["trolley", "labyrinth"])
def test_the_ellipse_holds_at_two_rounds_a_second(name, online, runs):
    log = runs[name].log
    found = score(runs[name], log.groupby([log.time_s // 0.5, "anchor"]).head(1), online=online)
    assert found.coverage > (0.75 if online else 0.85)
    assert found.half_axis_m < 5 * found.rmse_m


@pytest.mark.parametrize("fault", ["burst", "stale", "misplaced", "blocked"])
def test_a_fault_put_into_a_measured_run_costs_little(fault, runs):
    run = runs["trolley"]
    log, anchors = run.log.copy(), run.anchors.copy()
    spell = log.anchor.isin(["0", "1"]) & (log.time_s % 20 > 14)
    if fault == "burst":
        log["range_m"] += log.time_s.between(50, 52) * (9 + 5 * log.anchor.astype(int) % 22)
    if fault == "stale":
        log["range_m"] = log.range_m.mask(spell).groupby(log.anchor).ffill()
    log["range_m"] += 0.8 * spell * (fault == "blocked")
    anchors.loc[1, "x_m"] += 0.7 * (fault == "misplaced")
    found = score(replace(run, anchors=anchors), log)
    assert found.rmse_m < 1.3 * score(run).rmse_m
    assert found.coverage > 0.85


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("name", ["LOS A1", "NLOS A1"])
def test_the_ellipse_allows_for_an_antenna_delay_that_cannot_be_seen_from_afar(runs, name, online):
    run = runs[name]
    log = run.log.assign(range_m=run.log.range_m + 0.5)
    result = track_log(log, run.anchors, height_m=run.height_m, online=online)
    assert score_track(scored(result.track, run), run.truth).coverage > 0.75
    assert result.report.declined == ("common offset",)


def test_still_tags_in_a_factory_are_placed_as_well_as_by_cauchys_loss(need_data):
    need_data("factory")
    ours_m, theirs_m, coverage = [], [], []
    for _, rows in load_factory().groupby("position"):
        true_m = rows[["tag_x_m", "tag_y_m", "tag_z_m"]].iloc[0].to_numpy()
        anchors = rows.groupby("anchor")[["anchor_x_m", "anchor_y_m", "anchor_z_m"]].first()
        log = rows[["anchor", "range_m"]].assign(time_s=rows.groupby("anchor").cumcount() / 5)
        listed = anchors.set_axis(["x_m", "y_m", "z_m"], axis=1).reset_index()
        truth = pd.DataFrame({"time_s": log.time_s.unique(), "x_m": true_m[0], "y_m": true_m[1]})
        found = track_log(log, listed, height_m=true_m[2], truth=truth).report.score
        range_m = log.groupby("anchor").range_m.median()

        def misfit_m(x, at=anchors, z_m=true_m[2], range_m=range_m):
            return np.linalg.norm(at - np.r_[x, z_m], axis=1) - range_m

        fix_m = least_squares(misfit_m, true_m[:2], loss="cauchy", f_scale=0.15).x
        ours_m.append(found.mean_m)
        theirs_m.append(np.linalg.norm(fix_m - true_m[:2]))
        coverage.append(found.coverage)
    assert np.mean(ours_m) < 1.1 * np.mean(theirs_m)
    assert np.mean(coverage) > 0.8


def test_the_anchors_of_four_sites_are_found(page):
    error_m = page.found_anchors.groupby("site", sort=False).error_m.apply(rmse)
    assert (error_m < [0.30, 0.10, 0.20, 0.15, 0.25, 0.25]).all()


def test_outcomes_are_paired_by_stretch_and_the_filter_meets_no_smoother(page):
    hardness_m = np.linspace(0.2, 3, 12)  # so uneven that unpaired intervals would all overlap
    luck = np.resize([0.7, 1.25], 12)
    factors = dict.fromkeys(page.stretches.method, 2)
    factors |= {"gated EKF, tuned": 1, "gated EKF + RTS": 0.5}
    ours = {
        "steady": {"online": 0.95, "smoother": 0.55},
        "lucky": {"online": luck, "smoother": 0.5},
    }
    stretches = pd.concat(
        pd.DataFrame({"score": factor * hardness_m, "trial": range(12), "method": method}).assign(
            case=run, answers=1, failed=0
        )
        for run in ours
        for method, factor in (factors | ours[run]).items()
    )
    rivals = {"online": page.causal, "smoother": page.causal + page.smoothers}
    outcomes = pd.concat(page.outcomes(stretches, *pair) for pair in rivals.items())
    assert outcomes[["ours", "best rival", "outcome"]].to_numpy().tolist() == [
        ["online", "gated EKF, tuned", "a win"],
        ["online", "gated EKF, tuned", "a tie"],
        ["smoother", "gated EKF + RTS", "a loss"],
        ["smoother", "gated EKF + RTS", "a tie"],
    ]


def test_a_walk_far_to_one_side_cannot_place_the_anchors(runs):
    run = runs["LOS A1"]
    with pytest.raises(ValueError, match="walk the tag round"):
        find_anchors(run.log, run.anchors, height_m=run.height_m)


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("name", "top_m_s"), [("walking", (1, 2.5)), ("running", (3.5, 7))])
def test_a_raw_log_stays_in_its_hall_at_a_persons_speed(name, top_m_s, online, need_data):
    need_data("sporthall")
    track = track_log(*load_sporthall(name), online=online).track
    assert track.x_m.between(-1.5, 21.5).all() and track.y_m.between(-1.5, 41.5).all()
    assert top_m_s[0] < np.hypot(track.vx_m_s, track.vy_m_s).max() < top_m_s[1]


def test_the_outdoor_clock_shift_is_found(runs):
    assert score(runs["LOS B3"]).clock_shift_s == pytest.approx(0.2, abs=0.07)


def test_the_baselines_are_tuned_as_well_as_a_careful_user_would(page):
    rmse_m = page.scores.query("run == 'NLOS B3'").set_index("method").rmse_m
    assert rmse_m["gated EKF, tuned"] < 0.40
    assert rmse_m["smoother"] < rmse_m["gated EKF, tuned"] < rmse_m["EKF, tuned"]


def test_an_added_method_is_scored_on_every_run(page):
    added = page.scores.query("method == 'EKF, gate of 2 sd'")
    assert added.run.tolist() == list(page.runs)
    assert added.rmse_m.notna().all()


def test_a_method_that_asks_for_odometry_gets_the_robots_and_none_elsewhere(runs):
    given = []

    def asks(log, anchors, *, height_m, survey, odometry):
        given.append(odometry)
        return log.assign(x_m=0.0, y_m=0.0)

    for name in ("labyrinth", "isas"):
        (trial,) = SETTINGS.batches_of({name: runs[name]})[0]()
        SETTINGS.ask(SETTINGS.accept(asks), *trial.inputs)
    assert given[0].columns.tolist() == ["time_s", "speed_m_s", "turn_rad_s"]
    assert (len(given[0]), given[1]) == (7273, None)


def test_the_fixed_ekf_is_a_sound_rival_at_the_sites_in_3_d(page):
    rmse_m = page.scores.pivot(index="run", columns="method", values="rmse_m")
    rmse_m = rmse_m.loc[["isas", "lund 4", "lund 7", "lund 10"]]
    assert (rmse_m["fixed EKF"] < 1.05 * rmse_m["gated EKF, tuned"]).all()
    assert (rmse_m["smoother"] < rmse_m["fixed EKF + RTS"]).all()


@pytest.fixture(scope="module")
def robots(page):
    """The page, with the methods of its sections on TDOA and odometry."""
    page.run("def errors_at_truth", "def compare", "def difference", "def tdoa_ekf")
    return page.run("def cauchy_smoother", "def keeping", "def true_start", "def wheel_ekf")


def test_the_gradient_of_a_difference_is_its_slope(robots):
    tag_m, *ends_m = np.random.default_rng(0).normal(0, 3, (3, 3))
    slope = approx_fprime(tag_m, lambda at_m: robots.difference(at_m, *ends_m)[0])
    assert robots.difference(tag_m, *ends_m)[1] == pytest.approx(slope, abs=1e-5)


def test_the_rivals_on_differences_are_strong_and_scored_in_3_d(robots):
    rmse_m = robots.run("tdoa_rows =").rmse_of(robots.tdoa_rows).groupby("method").rmse_m.max()
    assert rmse_m["gated EKF in the air, tuned"] < rmse_m["gated EKF, tuned"] < 0.30
    assert rmse_m["Cauchy smoother in the air, tuned"] < 0.19
    run = robots.drone_runs["clear"]
    errors = robots.errors_at_truth(run.truth.assign(z_m=run.truth.z_m + 1), run)
    np.testing.assert_allclose(errors.error_m, 1)
    assert errors.time_s.agg(["min", "max"]).tolist() == list(run.scored_s)


def test_the_wheel_ekf_bridges_silences_that_ranges_alone_cannot(robots):
    rows = robots.compare(robots.wheel_methods, [("silences", robots.silences)])
    rmse_m = robots.rmse_of(rows).set_index("method").rmse_m
    assert rmse_m["wheel EKF + RTS, tuned"] < 0.07 < rmse_m["wheel EKF, tuned"] < 0.11
    assert rmse_m["smoother"] < 0.08 < 0.25 < rmse_m["smoother, ranges alone"]


def test_the_tasks_trials_can_be_cached(runs):
    assert Hasher().key(SETTINGS.batches_of(runs)) is not None
