from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.experiments.page import Page
from uwbkit.error_law import ErrorLaw
from uwbkit.experiments.claims import load_claims, variant_of
from uwbkit.experiments.game_tracking import QUICK, Settings
from uwbkit.metrics import distance_m
from uwbkit.montecarlo import trial_rng
from uwbkit.simulate.scatter import World, anchor_distances_m
from uwbkit.tasks import track_scatter
from uwbkit.tasks.parameters import MAX_TRIALS
from uwbkit.tasks.task import score_methods
from uwbkit.tracking import track_particles

SETTINGS = Settings(seed=1, alphas=(1.5,))  # full scale, on other trials than the notebook
NOTEBOOK = "05_game_tracking"
SMALL = QUICK | {"seed": 1, "n_stress_trials": 4}

# The notebook's exercises, and what a reader might do to `methods`.
EDITS = {
    "min(theta, r / p[0, 0])": "theta",
    "error_model.log_likelihood(ranges_m, anchor_distances_m(position_m))": (
        "(-(((ranges_m / anchor_distances_m(position_m) - 1.22) / 0.157) ** 2) / 2"
        " - np.log(anchor_distances_m(position_m)))"
    ),
    '# methods["SVR + my filter"] = after_svr(game_filter)': """
methods["SVR + my filter"] = after_svr(game_filter)
methods["SVR again"] = after_svr(lambda fix_m: fix_m)
methods["still"] = lambda log, anchors, *, height_m, survey: log.assign(x_m=300.0, y_m=300.0)
del methods["SVRM"]
""",
}


@pytest.fixture(scope="module")
def page():
    with pytest.MonkeyPatch.context() as patch:
        yield Page(NOTEBOOK, patch, **SMALL).run_through("def draw_stressed")


@pytest.fixture(scope="module")
def edited():
    with pytest.MonkeyPatch.context() as patch:
        yield Page(NOTEBOOK, patch, EDITS, **SMALL).run_through('"zeng_better_methods"')


def table_of(page, figure):
    return page.chart(figure).arguments[0]


def test_the_plain_filters_agree_with_the_library_until_they_are_edited(page, edited):
    assert page.agreements == [True, True, True, True]
    assert edited.agreements == [True, False, True, False]  # the first and third are not edited


def test_without_step_3c_the_figures_gain_overshoots(page, edited):
    assert table_of(page, "zeng_game_gain")["value"].max() == pytest.approx(1)
    assert table_of(edited, "zeng_game_gain")["value"].max() > 1.01


def test_a_gaussian_in_the_plain_particle_filter_changes_its_track_alone(page, edited):
    tables = (table_of(each, "zeng_particle_track") for each in (page, edited))
    before, after = (table.groupby("method")["error_m"].mean() for table in tables)
    assert after["particle filter, this page"] > 1.5 * before["particle filter, this page"]
    assert after["particle filter"] == before["particle filter"]


def test_added_methods_reach_figure_3_and_its_table(edited):
    table = table_of(edited, "zeng_fig03_error_vs_alpha")
    error_m = table[table["alpha"] == 1.5].set_index("method")["error_m"]
    assert error_m["SVR + my filter"] < error_m["SVR again"] == error_m["SVR"] < error_m["still"]
    assert "SVRM" not in error_m
    figure = edited.chart("zeng_fig03_error_vs_alpha").draw()
    drawn = [line.get_label() for line in figure.axes[0].lines]
    rows = [label.get_text() for label in figure.axes[1].get_yticklabels()]
    assert drawn[-3:] == rows[-3:] == ["SVR + my filter", "SVR again", "still"]


def test_the_claims_of_a_removed_method_have_no_evidence(page, edited):
    lost = set(page.evidence("printed")) - set(edited.evidence("printed"))
    assert lost == {"zeng-svrm-error", "zeng-svrm-beats-svr", "zeng-learning-beats-least-squares"}


def test_the_stars_are_the_ledgers_published_errors(page):
    listed = [claim.published for claim in load_claims("05_*") if claim.id.endswith("-error")]
    assert sorted(listed) == sorted(f"{error_m} m" for error_m in page.published_m.values())


def test_errors_at_the_papers_alpha():
    mean = (
        score_methods(SETTINGS, SETTINGS.trackers(SETTINGS.tuning()))
        .groupby("method")["mean_error_m"]
        .mean()
    )
    assert 38 <= mean["SVR"] <= 42
    assert mean["SVRM + corrected game"] <= 23.08
    assert mean["SVRM + corrected game"] == pytest.approx(mean["SVRM + corrected Kalman"], abs=1)
    assert mean["SVR + printed game"] == pytest.approx(28.08, rel=0.1)
    assert mean["SVR + printed game"] == pytest.approx(mean["SVR + printed Kalman"], abs=0.1)
    assert mean["particle filter"] < mean["Kalman on ranges"] < 0.8 * mean["unbiased + Kalman"]
    assert mean["particle filter"] < mean["clipped filter"] < 0.7 * mean["Kalman on ranges"]
    assert mean["particle filter"] <= 5
    assert (
        mean["particle filter"]
        < mean["unbiased + RTS (offline)"]
        < mean["unbiased + Kalman"]
        < mean["SVRM + corrected game"]
    )


@pytest.mark.parametrize(
    ("alpha", "shape", "most_m"), [(2.0, "sine", 7.5), (2.5, "sine", 9.0), (1.5, "dogleg", 5.5)]
)
def test_one_particle_filter_holds_every_alpha_and_the_corners(rng, alpha, shape, most_m):
    errors_m = []
    for _ in range(10):
        scenario = World(alpha, shape, 30.0).draw(rng)
        law = ErrorLaw.fit(scenario.grid_range_m, anchor_distances_m(scenario.grid_m))
        track = track_particles(*scenario.flat_ranges(), law, rng)
        errors_m.append(distance_m(track.position_m, scenario.track_m).mean())
    assert np.mean(errors_m) <= most_m


def test_the_benchmark_keeps_the_names_that_users_select_by():
    names = set(Settings(**SMALL).methods())
    assert {"SVR + usable game", "SVRM + usable Kalman", "corrected + Kalman"} <= names
    assert {"corrected least squares", "corrected + RTS (offline)", "clipped filter"} <= names


def test_the_clipped_filter_keeps_to_its_bounds_and_otherwise_averages(rng):
    range_m = rng.uniform(100, 150, (200, 3))
    wide = np.stack([range_m, range_m - 1e3, range_m + 1e3])
    running_mean_m = range_m.cumsum(axis=0) / np.arange(1, 201)[:, None]
    np.testing.assert_allclose(track_scatter.ClippedFilter(0, 0, 0.1).filter(wide), running_mean_m)
    tight = np.stack([range_m / 1.25, range_m / 1.5, range_m])
    found_m = track_scatter.ClippedFilter(0, 0, 0.05).filter(tight)
    assert ((tight[1] <= found_m) & (found_m <= tight[2])).all()
    assert np.abs(found_m[100:] - 100).mean() < 3


@pytest.mark.parametrize(("shape", "most_m"), [("sine", 3.3), ("dogleg", 5.0)])
def test_the_turn_rate_filter_follows_bends_and_corners(page, monkeypatch, rng, shape, most_m):
    monkeypatch.setitem(page.variables, "settings", SETTINGS)
    errors_m = []
    for _ in range(5):
        scenario = World(1.5, shape, 30.0).draw(rng)
        track_m = page.turn_rate_track(0.012, scenario.range_m, page.learn_errors(scenario), rng)
        errors_m.append(distance_m(track_m, scenario.track_m).mean())
    assert np.mean(errors_m) < most_m


def test_the_printed_game_leads_only_at_too_small_a_process_noise(page):
    lead_m = page.b_lead_m.groupby("b").mean()
    assert lead_m[1e-4] > 0 > lead_m[1e-2]


def test_tuning_never_sees_a_reported_trial():
    settings = replace(SETTINGS, n_tuning_trials=1, n_bootstraps=1)
    method, world = "SVR + printed Kalman", World(1.5, "sine", 30.0)
    table = track_scatter.best_rows(settings.tuning()).query("method == @method")
    track = settings.methods()[method]

    def error_in(trial):
        scenario = world.draw(rng := trial_rng(settings.seed, world, trial))
        run, survey = scenario.tables()
        found = track(run.log, run.anchors, height_m=None, survey=survey, rng=rng)
        return distance_m(found[["x_m", "y_m"]].to_numpy(), scenario.track_m).mean()

    assert table["error_m"].item() == pytest.approx(error_in(MAX_TRIALS))
    assert table["error_m"].item() != pytest.approx(error_in(0))


def test_kalman_is_offered_all_that_the_game_is_and_gets_its_best():
    models, tuning = track_scatter.candidates(), SETTINGS.tuning()
    assert {replace(model, theta=0.0) for model in models["game"]} == set(models["Kalman"])
    chosen = track_scatter.tuned_filters(tuning)["SVRM + corrected Kalman"][1.5]
    best = tuning.query("method == 'SVRM + corrected Kalman'").sort_values("error_m").iloc[0]
    assert chosen.acceleration_sd_m_s2 == best["acceleration_sd_m_s2"]
    assert chosen.speed_sd_m_s == best["speed_sd_m_s"]


def test_a_smaller_initial_sd_than_the_grid_has_would_change_no_track(rng):
    fix_m, models = rng.normal(0, 100, (300, 2)), track_scatter.candidates()["game"]
    least_m_s = min(model.speed_sd_m_s for model in models)
    for model in (model for model in models if model.speed_sd_m_s == least_m_s):
        limit_m = replace(model, speed_sd_m_s=1e-30).filter(fix_m).position_m
        np.testing.assert_allclose(model.filter(fix_m).position_m, limit_m, atol=1e-3)


def test_the_printed_filters_share_a_b_that_is_inside_its_grid():
    tuning = SETTINGS.tuning()
    (b,) = track_scatter.best_rows(tuning)["b"].dropna().unique()
    assert tuning["b"].min() < b < tuning["b"].max()


def test_evidence_covers_every_claim_with_the_right_sign(page, monkeypatch):
    at_low_and_high_alpha = {
        "least squares": (75, 250),
        "SVR": (40, 90),
        "SVRM": (39, 85),
        "SVR + printed Kalman": (37, 80),
        "SVR + printed game": (41, 88),
        "SVRM + printed game": (38, 80),
        "SVR + corrected Kalman": (24, 46),
        "SVR + corrected game": (23, 42),
        "SVRM + corrected game": (21, 43),
        "SVR + corrected Kalman, moving start": (24, 50),
        "SVR + corrected game, moving start": (24, 52),
    }
    errors = pd.DataFrame(
        {"alpha": alpha, "trial": trial, "method": method, "error_m": value + trial - 0.5}
        for method, values in at_low_and_high_alpha.items()
        for alpha, value in zip((1.5, 2.5), values, strict=True)
        for trial in range(2)
    )
    by_trial = errors.pivot(index=["alpha", "trial"], columns="method", values="error_m")
    monkeypatch.setitem(page.evidence.__globals__, "by_trial", by_trial)
    monkeypatch.setitem(page.evidence.__globals__, "b_lead_m", pd.Series([4.0, 6.0], [1e-4] * 2))
    printed, corrected = (
        {name.removeprefix("zeng-"): estimate.value for name, estimate in found.items()}
        for found in map(page.evidence, ("printed", "corrected"))
    )
    assert printed.pop(variant_of("game-beats-kalman")) == 5
    assert printed == {
        "svr-error": 40,
        "svr-kalman-error": 37,
        "svr-game-error": 41,
        "svrm-error": 39,
        "svrm-game-error": 38,
        "svrm-beats-svr": 1,
        "kalman-helps": 3,
        "game-beats-kalman": -4,
        "error-grows": 42,
        "game-grows-slower": -4,
        "svrm-game-beats-svr-game": 3,
        "learning-beats-least-squares": 36,
    }
    assert corrected == printed | {
        "svr-kalman-error": 24,
        "svr-game-error": 23,
        "svrm-game-error": 21,
        "kalman-helps": 16,
        "game-beats-kalman": 1,
        "error-grows": 19,
        "game-grows-slower": 3,
        variant_of("game-grows-slower"): -2,
        "svrm-game-beats-svr-game": -1,
    }
    assert {claim.id.removeprefix("zeng-") for claim in load_claims("05_*")} == set(printed)


def test_an_advantage_is_the_rivals_error_less_the_methods(page):
    error_m = page.summary.set_index(["method", "alpha"])["error_m"]
    assert len(page.advantages) == 10
    for row in page.advantages.itertuples():
        gain_m = error_m[row.rival, row.alpha] - error_m[row.method, row.alpha]
        assert row.error_m == pytest.approx(gain_m)


def test_the_game_forgives_a_small_process_noise_at_a_premium(page):
    table = page.mismatch
    error = table.query("acceleration_sd_m_s2 == 0.3").set_index(["shape", "method"])["error_m"]
    assert error["dogleg", "game"] < 0.7 * error["dogleg", "Kalman"]
    assert error["straight", "game"] > error["straight", "Kalman"]


def test_no_kalman_filter_matches_the_cautious_games_worst_case(page):
    table = page.worst
    cautious = table.query("theta == 0.8")["worst_case_gain"].item()
    assert cautious < table.query("method == 'Kalman'")["worst_case_gain"].min() - 0.15


def test_a_stress_changes_the_track_and_not_the_training(page, rng):
    scenario = page.draw_stressed(page.Stress("test", alpha=2.0, fixes_per_scatterer=10), rng)
    ratio = scenario.range_m / anchor_distances_m(scenario.track_m)
    assert (scenario.grid_range_m / anchor_distances_m(scenario.grid_m)).max() <= 1.5 < ratio.max()
    assert np.allclose(ratio[:10], ratio[0]) and not np.allclose(ratio[10], ratio[0])


@pytest.mark.parametrize("changes", [{"alphas": ()}, {"alphas": (0.5,)}, {"n_particles": 1}])
def test_bad_settings_are_refused(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        Settings(**changes)
