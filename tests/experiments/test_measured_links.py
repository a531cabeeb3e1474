import numpy as np
import pandas as pd
import pytest

from uwbkit.datasets.apartment import load_apartment
from uwbkit.datasets.factory import load_factory
from uwbkit.experiments.measured_links import Settings, positions, study
from uwbkit.recordings import Captures
from uwbkit.tasks.links_measured import link_tables
from uwbkit.tasks.task import entries
from uwbkit.tasks.toa_measured import _held_out


@pytest.fixture(scope="module")
def apartment(need_data):
    need_data("apartment")
    return load_apartment()


@pytest.fixture(scope="module")
def factory(need_data):
    need_data("factory")
    return load_factory()


@pytest.fixture(scope="module")
def tables(apartment, factory):
    return link_tables()


def test_mitigation_helps_on_unseen_groups_and_its_intervals_cover(tables):
    task = Settings()
    trials = task.on_tables(tables, entries(task.methods(), ["constant", "RangeErrorRegressor"]))
    for dataset, most_m in {"apartment": 0.29, "factory": 0.215}.items():
        own = study.self_knowledge(trials).set_index("dataset").loc[dataset]
        constant = trials.query("case == @dataset and method == 'constant'")
        assert own.mae_m <= most_m < np.average(constant.score, weights=constant.answers)
        assert 0.86 <= own.coverage <= 0.94
        assert own.expected_mae_m == pytest.approx(own.mae_m, rel=0.1)
        assert own.flagged < 0.01


def test_the_row_split_flatters_boosting(tables):
    scores = study.identification(tables, Settings(n_fold_seeds=1))
    for _, rows in scores.groupby("dataset"):
        auc = rows.set_index(["method", "split"]).score
        assert auc["logistic", "group split"] > 0.9
        assert auc["boosting", "row split"] > auc["boosting", "group split"] + 0.01


def test_the_chain_beats_least_squares_at_unseen_positions(factory):
    settings = Settings(anchor_counts=(6,), n_fixes=20, n_training_rows=500)
    fixes = positions.position_fixes(factory, settings)
    stages = positions.ablation(fixes).set_index(["anchors", "stage"])
    plain, corrected, _, law, chain = positions.STAGES
    error_m = stages.error_m["all"]
    assert fixes.error_m.notna().all()
    assert stages.ratio["6", chain] <= 0.65
    assert error_m[chain] <= 0.13
    assert error_m[chain] < error_m[law]
    assert error_m[corrected] < error_m[plain] == pytest.approx(0.31, abs=0.01)


def test_a_left_out_position_teaches_nothing(factory):
    settings = Settings(anchor_counts=(4,), n_fixes=2, n_training_rows=200)
    falsified, here = factory.copy(), factory.position == 13
    falsified.loc[here, "true_range_m"] += 1
    falsified.loc[here, "is_nlos"] ^= True
    pd.testing.assert_frame_equal(
        positions._leave_out(falsified, 13, settings), positions._leave_out(factory, 13, settings)
    )


def test_auto_beats_the_chip_on_repeated_cirs(apartment):
    summary = study.arrivals(apartment)[1].set_index("method")
    assert summary.failed["auto"] == 0
    assert summary.mae_m["auto"] < 0.7 * summary.mae_m["chip"]


def test_the_first_drop_finds_nothing_where_the_frames_agree_in_the_guard(apartment):
    guards = study.guard_crossings(apartment, study.arrivals(apartment)[0])
    assert sorted(guards.link) == np.unique(apartment.group).tolist()
    share = guards.groupby("first_drop").guard_share.median()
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
    errors = study.arrivals(captures)[0].pivot(index="trial", columns="method", values="error_m")
    others_median_taps = np.array([3, 3, 2.5, 1.5, 1.5])
    np.testing.assert_allclose(errors["chip"], 0.30027 * (late_taps - others_median_taps))
    np.testing.assert_allclose(errors["auto"], 0, atol=0.01)


def test_a_link_has_no_say_in_its_own_threshold():
    errors_m = [[0.0, 9.0], [1.0, 0.0], [-1.0, 0.0], [0.0, 0.0]]  # link by setting
    rows = pd.DataFrame(errors_m).rename_axis("trial").melt(ignore_index=False).reset_index()
    rows = rows.set_axis(["trial", "setting", "error_m"], axis=1).assign(true_m=5.0)
    assert _held_out(rows)["error_m"].tolist() == [9, 1, -1, 0]
