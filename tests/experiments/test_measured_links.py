from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.experiments.page import Page
from uwbkit.mitigation import RangeErrorRegressor
from uwbkit.recordings import Captures
from uwbkit.tasks.links_measured import ErrorMeasured
from uwbkit.tasks.loop import run_methods
from uwbkit.tasks.task import score_methods
from uwbkit.tasks.toa_measured import ToaMeasured, _held_out, link_batches


@pytest.fixture(scope="module")
def page(need_data):
    need_data("apartment", "factory")
    sizes = {"n_fold_seeds": 1, "n_training_rows": 500, "anchor_counts": [6], "n_fixes": 20}
    with pytest.MonkeyPatch.context() as monkeypatch:
        page = Page("06_measured_links", monkeypatch, **sizes).run_through("classifiers = {")
        # The cells on mitigation are slow, and the first test below covers their task.
        return page.run(
            "def fit_density", "class Fixes", "def leave_out", "def grade_", "by_position ="
        )


def test_mitigation_helps_on_unseen_groups_and_its_intervals_cover(page):
    task = ErrorMeasured()
    methods = {"constant": task.methods()["constant"], "ours": RangeErrorRegressor()}
    trials = score_methods(task, methods, task.folds_of(page.tables))
    for dataset, most_m in {"apartment": 0.29, "factory": 0.215}.items():
        constant, own = (
            rows.select_dtypes("number").apply(np.average, weights=rows.answers)
            for _, rows in trials[trials.case == dataset].groupby("method")
        )
        assert own.score <= most_m < constant.score
        assert 0.86 <= own.coverage <= 0.94
        assert own.expected_mae_m == pytest.approx(own.score, rel=0.1)
        assert own.flagged < 0.01


def test_the_row_split_flatters_boosting(page):
    for _, rows in page.areas.groupby("dataset"):
        auc = rows.set_index(["method", "split"]).score
        assert auc["logistic", "group split"] > 0.9
        assert auc["boosting", "row split"] > auc["boosting", "group split"] + 0.01


def test_the_chain_beats_least_squares_at_unseen_positions(page):
    stages = page.ablation.set_index(["anchors", "stage"])
    plain, corrected, _, law, chain = page.stages
    error_m = stages.error_m["all"]
    assert page.fixes.error_m.notna().all()
    assert stages.ratio["6", chain] <= 0.65
    assert error_m[chain] <= 0.13
    assert error_m[chain] < error_m[law]
    assert error_m[corrected] < error_m[plain] == pytest.approx(0.31, abs=0.01)


def test_a_left_out_position_teaches_nothing(page):
    factory = page.factory
    falsified, here = factory.copy(), factory.position == 13
    falsified.loc[here, "true_range_m"] += 1
    falsified.loc[here, "is_nlos"] ^= True
    batches = (partial(page.leave_out, rows, 13) for rows in (falsified, factory))
    pd.testing.assert_frame_equal(
        *(run_methods(page.stages, [batch], grade=page.grade_fixes) for batch in batches)
    )


def test_auto_beats_the_chip_on_repeated_cirs(page):
    summary = page.arrival.set_index("method")
    assert summary.failed["auto"] == 0
    assert summary.mae_m["auto"] < 0.7 * summary.mae_m["chip"]


def test_the_entropy_method_finds_nothing_where_the_frames_agree_in_the_guard(page):
    guards = page.guards
    assert sorted(guards.link) == np.unique(page.apartment.group).tolist()
    share = guards.groupby("outcome").guard_share.median()
    assert share["within a metre"] < 0.05 and share["finds nothing"] > 0.3


def test_a_known_lateness_of_the_chip_is_undone(rng):
    late_taps = np.array([0.0, 1.0, 2.0, 4.0, 9.0])
    link = np.arange(5).repeat(21)
    arrival = 700 + np.tile(np.arange(-10, 11), 5)
    pulse = np.exp(-0.5 * (np.arange(1016) - arrival[:, None]) ** 2)
    captures = Captures(
        cir=1000 * pulse + rng.normal(size=(105, 1016, 2)) @ [1, 1j],
        first_path_tap=arrival + late_taps[link],
        preamble_count=np.full(105, 100),
        range_m=5.7 + 0.30027 * late_taps[link],
        true_range_m=np.full(105, 5.0),
        is_nlos=link > 0,
        group=link,
    )
    methods = {name: ToaMeasured().methods()[name] for name in ("chip", "auto")}
    trials = score_methods(ToaMeasured(), methods, link_batches(captures))
    errors = trials.pivot(index="trial", columns="method", values="error_m")
    others_median_taps = np.array([3, 3, 2.5, 1.5, 1.5])
    np.testing.assert_allclose(errors["chip"], 0.30027 * (late_taps - others_median_taps))
    np.testing.assert_allclose(errors["auto"], 0, atol=0.01)


def test_a_link_has_no_say_in_its_own_threshold():
    errors_m = [[0.0, 9.0], [1.0, 0.0], [-1.0, 0.0], [0.0, 0.0]]  # link by setting
    rows = pd.DataFrame(errors_m).rename_axis("trial").melt(ignore_index=False).reset_index()
    rows = rows.set_axis(["trial", "setting", "error_m"], axis=1).assign(true_m=5.0)
    assert _held_out(rows)["error_m"].tolist() == [9, 1, -1, 0]
