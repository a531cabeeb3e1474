import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.experiments.open_notebook import OpenNotebook
from uwbkit import benchmark
from uwbkit.experiments.room_to_track import auc_interval
from uwbkit.experiments.user_input import Refusal
from uwbkit.positioning import position_bound_m
from uwbkit.simulate.floor_plan import read_floor_plan

IMPORTS, SITE = "import pairwise", "chapter = Chapter("
BOUND, PANEL = ("def bound_m", '"site_bound"'), "@panel("
# It shares no name and no square metre with the example.
HALL = """
rate_hz = 4
[anchors]
door = [100.5, 50.5, 3]
stage = [119.5, 50.5, 3]
bar = [119.5, 59.5, 3]
exit = [100.5, 59.5, 3]
[path]
points_m = [[102, 52], [117, 53], [116, 58], [103, 57]]
height_m = 1.0
duration_s = 20
"""
PARTITION = """
[[walls]]
material = "wood"
thickness_m = 0.1
points_m = [[110, 50], [110, 55]]
"""


def started(**parameters):
    page = OpenNotebook("11")
    page.set_parameters(**parameters)
    page.run(IMPORTS, SITE)
    return page


def with_few_methods(page):
    """Least squares and a reader's own tracker, which stays at the anchors' centre."""
    page.cells[page.index("logs_given = {")] += """
def mine(log, anchors, *, height_m, survey):
    return log[["time_s"]].assign(x_m=anchors["x_m"].mean(), y_m=anchors["y_m"].mean())
methods = {"least squares": methods["least squares"], "mine": mine}
"""
    return page


@pytest.fixture(scope="module", params=["parameter", "cell"])
def hall(request, tmp_path_factory):
    """The whole page on another site. The one that is changed in the cell has no walls."""
    path = tmp_path_factory.mktemp("site") / "hall.toml"
    path.write_text(HALL + PARTITION)
    page = with_few_methods(OpenNotebook("11"))
    if request.param == "parameter":
        page.set_parameters(n_trials=2, site_file=path)
    else:
        page.set_parameters(n_trials=2)
        own = f"site = replace(read_floor_plan({str(path)!r}), walls=())"
        page.edit('# site = replace(site, radio="hrp-9")', own)
    page.run()
    return page


def test_every_result_follows_the_site(hall):
    site = hall["site"]
    assert set(hall.figures["site_walk"].anchor) == {"door", "stage", "bar", "exit"}
    assert hall.figures["site_walk"].is_nlos.any() == bool(site.walls)
    assert hall["training"].is_nlos.any() == bool(site.walls)
    for runs in hall["logs"].values():
        assert all(run.truth.x_m.between(101, 118).all() for run in runs)
    # "mine" stays at the hall's centre, from which the path is 2 to 9 m away.
    rmse_m = hall.figures["site_chain"].set_index("method").rmse_m
    truth = pd.concat(run.truth for run in hall["logs"]["auto"])
    centre_m = np.sqrt(np.mean((truth.x_m - 110) ** 2 + (truth.y_m - 55) ** 2))
    assert rmse_m["auto, mine"] == pytest.approx(centre_m, rel=0.01)
    assert rmse_m["auto, least squares"] < 0.5
    assert hall.figures["site_bound"].x_m.between(100, 120).all()
    assert hall.tables[-1].x_m.tolist() == pytest.approx([110, 119.5, 129, 138.5])
    assert any("From (116, 58) to the first anchor" in text for text in hall.said)
    assert sum("agrees with" in text for text in hall.said) == 2


def test_the_panel_shows_the_site_with_names_and_a_track(hall):
    chart = hall["moved_anchor"].draw(anchor="bar", dx_m=-3, dy_m=-1)
    _, moved, track, _ = chart.arguments
    anchors = hall["site"].anchors | {"bar": (116.5, 58.5, 3)}
    assert moved == dataclasses.replace(hall["site"], anchors=anchors)
    assert track.x_m.between(101, 118).all() and track.error_m.median() < 0.2
    *maps, plan, _ = chart.draw().axes[:4]
    for axes in (*maps, plan):
        assert {text.get_text(): text.xy for text in axes.texts}["bar"] == (116.5, 58.5)
        assert ("wood" in axes.get_legend_handles_labels()[1]) == bool(moved.walls)
    assert "track" in plan.get_legend_handles_labels()[1]


def test_choosing_another_anchor_moves_none(hall):
    widgets = hall["moved_anchor"].widgets()
    assert widgets["anchor"].options == ("door", "stage", "bar", "exit")
    widgets["dx_m"].value, widgets["dy_m"].value = 4, 2
    widgets["anchor"].value = "exit"
    chart = hall["moved_anchor"].draw(**{name: each.value for name, each in widgets.items()})
    assert chart.arguments[1] == hall["site"]


def test_an_anchor_that_is_moved_onto_a_wall_is_refused_in_one_line():
    page = started()
    page.run(PANEL)
    with pytest.raises(Refusal, match=r"^anchors.A1 is on the centre line .* another place"):
        page["moved_anchor"].draw(anchor="A1", dx_m=-0.3, dy_m=1)


def test_after_a_refused_site_nothing_of_the_previous_one_is_shown(hall, tmp_path):
    page = OpenNotebook("11")
    page.variables |= hall.variables
    (tmp_path / "bad.toml").write_text("[anchors]")
    page.set_parameters(site_file=tmp_path / "bad.toml")
    page.run(despite=[Exception])
    assert (page.figures, page.tables) == ({}, [])


def test_the_plain_bound_is_the_librarys_and_an_edit_reaches_the_map(rng):
    page = started()
    page.run(*BOUND)
    tag_m, anchor_m = rng.uniform(0, 8, (200, 3)), read_floor_plan().anchor_m
    tag_m[:, 2], sd_m = 1.2, rng.choice([0.1, np.inf, np.inf], (200, 6))
    expected_m = position_bound_m(anchor_m, tag_m[:, :2], sd_m, height_m=1.2)
    assert 0 < np.isinf(expected_m).mean() < 1
    assert page["bound_m"](tag_m, anchor_m, sd_m) == pytest.approx(expected_m)

    before_m = page.figures["site_bound"].all_m
    page.edit("j = weighted.mT @ weighted", "j = 4 * weighted.mT @ weighted")
    page.run(*BOUND)
    assert page.figures["site_bound"].all_m.to_numpy() == pytest.approx(before_m / 2)
    assert "differs from" in page.said[-1]


def test_the_interval_of_the_auc_is_that_of_resampling_whole_links(rng):
    group = np.repeat(np.arange(16), rng.integers(5, 30, 16))
    links = pd.DataFrame({"group": group, "is_nlos": group >= 8})
    score = links.is_nlos.to_numpy() + rng.normal(size=16)[group] + rng.normal(size=len(group))
    draws = []
    for _ in range(600):
        counts = np.bincount(np.r_[rng.integers(8, size=8), rng.integers(8, 16, 8)], minlength=16)
        draws.append(roc_auc_score(links.is_nlos, score, sample_weight=counts[group]))
    assert auc_interval(links, score) == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.03)


def test_mibc_carries_over_from_the_example_site_to_the_apartment(need_data):
    need_data("apartment", "factory")
    page = started()
    page.run("def through_walls", "first_anchor, first_m")
    page.run('"site_walk"', '"site_errors_beside_measured"', "def transfer")
    scores = page.tables[-1].set_index("classifier")
    assert scores.AUC["MIBC"] > 0.9
    assert (scores.low < scores.AUC).all() and (scores.high > scores.AUC).all()


def test_in_open_space_the_bound_agrees_with_simulated_fixes():
    page = started()
    page.variables["site"] = dataclasses.replace(page["site"], rate_hz=5)
    page.run("def bound_m", "def crossing")
    (table,) = page.tables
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
