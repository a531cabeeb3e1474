import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from uwbkit.datasets.apartment import load_apartment
from uwbkit.datasets.factory import load_factory
from uwbkit.experiments import measured_links as study
from uwbkit.experiments.measured_links import learning, positions
from uwbkit.io.captures import Captures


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
    return study.link_tables(apartment, factory)


def test_mitigation_helps_on_unseen_groups_and_its_intervals_cover(tables):
    scores = study.mitigation_scores(tables, study.Settings(), baselines=("constant",))
    means = scores[scores.split == "group"].groupby(["dataset", "method"]).mean(numeric_only=True)
    for dataset, most_m in {"apartment": 0.29, "factory": 0.215}.items():
        own = means.loc[dataset, "range_error_regressor"]
        assert own.mae_m <= most_m < means.mae_m[dataset, "constant"]
        assert 0.86 <= own.coverage <= 0.94
        assert own.expected_mae_m == pytest.approx(own.mae_m, rel=0.1)
        assert own.flagged < 0.01


def test_the_row_split_flatters_boosting(tables):
    scores = study.identification_scores(tables, study.Settings(n_fold_seeds=1))
    auc = scores.set_index(["dataset", "method", "split"]).auc
    for dataset in tables:
        assert auc[dataset, "logistic", "group"] > 0.9
        assert auc[dataset, "boosting", "row"] > auc[dataset, "boosting", "group"] + 0.01


def test_the_chain_beats_least_squares_at_unseen_positions(factory):
    settings = study.Settings(anchor_counts=(6,), n_fixes=20, n_training_rows=500)
    fixes = study.position_fixes(factory, settings)
    stages = study.ablation(fixes).set_index(["anchors", "stage"])
    assert fixes.error_m.notna().all()
    assert stages.ratio["6", "law_by_class"] <= 0.65
    assert stages.error_m["all", "law_by_class"] <= 0.13
    assert stages.error_m["all", "law_by_class"] < stages.error_m["all", "law"]
    assert stages.error_m["all", "least_squares"] == pytest.approx(0.31, abs=0.01)
    assert stages.error_m["all", "corrected"] < stages.error_m["all", "least_squares"]


def test_a_left_out_position_teaches_nothing(factory):
    settings = study.Settings(anchor_counts=(4,), n_fixes=2, n_training_rows=200)
    falsified, here = factory.copy(), factory.position == 13
    falsified.loc[here, "true_range_m"] += 1
    falsified.loc[here, "is_nlos"] ^= True
    pd.testing.assert_frame_equal(
        positions._leave_out(falsified, 13, settings), positions._leave_out(factory, 13, settings)
    )


def test_auto_beats_the_chip_on_repeated_cirs(apartment):
    summary = study.arrival_summary(study.arrival_errors(apartment)).set_index("method")
    assert summary.detected["auto"] == 36
    assert summary.mae_m["auto"] < 0.7 * summary.mae_m["chip"]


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
    errors = study.arrival_errors(captures).pivot(index="link", columns="method", values="error_m")
    others_median_taps = np.array([3, 3, 2.5, 1.5, 1.5])
    np.testing.assert_allclose(errors["chip"], 0.30027 * (late_taps - others_median_taps))
    np.testing.assert_allclose(errors["auto"], 0, atol=0.01)


def test_group_folds_share_no_group_and_test_every_row_once(rng):
    group = rng.integers(12, size=900)
    table = learning.LinkTable(np.ones((900, 2)), np.ones(900), np.ones(900), group > 4, group)
    folds = list(learning._folds(table, "group", 0, study.Settings(n_training_rows=300)))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(900))
    for train, test in folds:
        assert len(train) == 300
        assert not set(group[train]) & set(group[test])


def test_the_cauchy_baseline_matches_scipy(rng):
    anchors = np.c_[rng.uniform(0, 20, (8, 2)), np.full(8, 2.5)]
    ranges = np.linalg.norm(anchors - [9, 8, 1.5], axis=1) + rng.normal(0, 0.05, 8)
    ranges[0] += 2
    expected = optimize.least_squares(
        lambda plan: np.linalg.norm(anchors - [*plan, 1.5], axis=1) - ranges,
        [9, 8],
        loss="cauchy",
        f_scale=0.15,
    ).x
    found = positions._cauchy_position(anchors[None], ranges[None], 1.5)
    np.testing.assert_allclose(found[0], expected, atol=1e-3)
