import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from uwbkit.benchmark.links import Links

from uwbkit.experiments.claims import load_claims
from uwbkit.experiments.mibc_identification import QUICK, Settings, cost, evidence, folds, study
from uwbkit.experiments.mibc_identification.examples import separable_points, touching_ellipse
from uwbkit.experiments.mibc_identification.simulation import gather_captures
from uwbkit.identification import MIBC, balanced_logistic
from uwbkit.tasks.learners import auc, classifiers
from uwbkit.tasks.nlos_simulated import NlosSimulated
from uwbkit.tasks.task import entries


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path))
    monkeypatch.setenv("UWBKIT_JOBS", "1")


@pytest.fixture
def repeated_links(rng):
    """Fifty rows from each of 10 LOS and 20 NLOS links."""
    link = np.repeat(np.arange(30), 50)
    return Links(rng.normal(size=(1500, 6)), link >= 10, link)


def test_the_area_under_the_roc_curve_is_scikit_learns(rng):
    is_nlos = np.arange(150) >= 100
    scores = rng.normal(is_nlos.astype(float))
    expected = roc_auc_score(is_nlos, scores)
    assert folds.los_accepted(is_nlos, scores).mean() == pytest.approx(expected)


def test_no_link_is_on_both_sides(repeated_links, rng):
    train, test = repeated_links.split(200, 30, rng)
    assert not set(train.link) & set(test.link)
    assert np.bincount(train.is_nlos).tolist() == [200, 30]
    assert np.bincount(test.is_nlos).tolist() == [4 * 50, 8 * 50]
    dealt = pd.crosstab(repeated_links.link, repeated_links.folds(5, rng)) > 0
    assert (dealt.sum(axis=1) == 1).all()
    assert (dealt[:10].sum() == 2).all()


def test_folds_find_nothing_in_features_that_only_name_the_link(repeated_links, rng):
    naming = Links(np.eye(30)[repeated_links.link], repeated_links.is_nlos, repeated_links.link)
    scores = folds.held_out_scores(balanced_logistic(), naming, naming.folds(5, rng))
    assert np.ptp(scores) < 1e-6


def test_the_sizes_are_the_papers():
    assert Settings().sizes == [(200, 12, 4), (300, 18, 6), (400, 24, 8), (500, 30, 10)]


def test_the_ellipse_touches_the_boundary():
    toy = separable_points(0)
    model = MIBC(penalty=1000).fit(toy.features, toy.is_nlos)
    assert model.decision_function(touching_ellipse(model)).max() == pytest.approx(0, abs=1e-3)


def test_simulated_links_are_neither_trivial_nor_hopeless():
    settings = Settings(n_links=1000, n_splits=5)
    links = Links.of(gather_captures(settings))
    assert all(0.05 < auc(links.is_nlos, feature) < 0.95 for feature in links.features.T)
    assert 0.88 < study.on_unseen(links, {"MIBC": MIBC()}, settings)["auc"].mean() < 0.97


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_mibc_on_unseen_apartment_links(need_data, kernel):
    need_data("apartment")
    settings = Settings(dataset="apartment")
    links = Links.of(gather_captures(settings))
    scores = study.on_unseen(links, {"MIBC": MIBC(kernel)}, settings)
    assert len(scores) == 40
    assert scores["auc"].mean() >= 0.93
    assert scores["false_alarm"].mean() < scores["bound"].mean()


def test_each_method_gets_its_own_best_penalty():
    tuning = pd.DataFrame({"method": ["MIBC", "SVDD"] * 2, "penalty": [0.1, 0.1, 9, 9]})
    chosen = entries(NlosSimulated().tuned(tuning.assign(score=[0.9, 0.7, 0.8, 0.8])))
    assert (chosen["MIBC"].penalty, chosen["SVDD"].outside_share) == (0.1, 0.1)


def test_leads_are_paired_by_split():
    scores = pd.DataFrame(
        {"method": list("aabb"), "split": [0, 1, 1, 0], "auc": [0.5, 0.9, 0.8, 0.7]}
    )
    leads = evidence.leads_over(scores, "a", ["split"])
    assert leads["lead"].tolist() == pytest.approx([0, 0, -0.1, 0.2])


def test_calibration_mends_a_class_weighted_learner(rng):
    is_nlos = np.arange(4000) >= 2000
    links = Links(rng.normal(2.0 * is_nlos)[:, None], is_nlos, np.arange(4000))
    settings = Settings(n_los=1000, n_nlos=60, n_splits=4)
    skills, reliability = study.calibration_study(links, {60: entries(classifiers())}, settings)
    skill = skills.query("method == 'logistic'").groupby("probability")["skill"].mean()
    assert skill["raw"] < 0 < 0.25 < skill["calibrated"]
    bins = reliability.query("method == 'logistic' and probability == 'calibrated'")
    assert bins["share"] @ bins["observed"] == pytest.approx(60 / 1060)
    assert bins["share"] @ (bins["predicted"] - bins["observed"]).abs() < 0.015


def test_every_claim_gets_the_evidence_that_its_measure_describes():
    settings = Settings(**QUICK)
    lineup = study.tuning_study(settings)[1]
    links = Links.of(gather_captures(settings))
    ratios, sizes = (run(links, lineup, settings) for run in (folds.ratio_study, folds.size_study))
    subsets = folds.subset_study(links, lineup, settings)
    scores = study.on_unseen(links, lineup[settings.n_nlos], settings)
    found = evidence.paper_evidence(
        ratios, sizes, subsets, cost.cost_study(links, settings), scores
    )
    found = {claim: estimate.value for claim, estimate in found.items()}

    assert set(found) == {claim.id for claim in load_claims("04_*")}
    mean = ratios.groupby(["n_nlos", "method"])["auc"].mean()
    assert found["mibc-rare-lssvm"] == pytest.approx(mean[15, "MIBC"] - mean[15, "LS-SVM"])
    assert found["mibc-balanced-svdd"] == pytest.approx(mean[150, "MIBC"] - mean[150, "SVDD"])
    both_parts = 0.07 * found["mibc-balanced-strict"] - 0.93 * found["mibc-balanced-lenient"]
    assert both_parts == pytest.approx(mean[150, "MIBC"] - mean[150, "LS-SVM"], abs=2e-3)
    by_size = sizes.groupby("n_los")["auc"].mean()
    assert found["mibc-size"] == pytest.approx(by_size[150] - by_size[60])
    by_set = subsets.groupby(["features", "method"])["auc"].mean().unstack()
    assert len(by_set) == 63
    assert found["mibc-best-features"] == pytest.approx((by_set.max() - by_set).max(axis=1).min())
    assert found["mibc-los-count"] == pytest.approx(0, abs=1e-9)
    assert found["mibc-complexity"] > 0.5
    assert found["mibc-complexity"] < found["mibc-complexity-lssvm"] < 3  # a Cholesky factor is N³


@pytest.mark.parametrize(
    "options",
    [{"n_nlos": 500}, {"n_nlos": 10, "n_folds": 11}, {"n_links": 500}, {"dataset": "factory"}],
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Settings(**options)
