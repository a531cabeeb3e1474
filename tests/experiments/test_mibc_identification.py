import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from tests.experiments.page import Page
from uwbkit import channel, datasets
from uwbkit.experiments.claims import judge, load_claims, variant_of
from uwbkit.experiments.mibc_identification import QUICK, Settings, stacked
from uwbkit.experiments.runner.plan import Request, plan_one
from uwbkit.features import cir_features
from uwbkit.identification import MIBC, balanced_logistic
from uwbkit.simulate.captures import simulate_links
from uwbkit.tasks.learners import auc, classifiers, has_penalty
from uwbkit.tasks.loop import run_methods
from uwbkit.tasks.nlos_simulated import (
    Links,
    NlosSimulated,
    Stream,
    simulated_captures,
    unseen_splits,
    with_best_penalties,
)
from uwbkit.tasks.task import score_methods

NAME = "04_mibc_identification"
READERS_FEATURES = """
features["mine"] = 10 * captures.is_nlos + features["log_kurtosis"]
features["a count"] = (captures.magnitude > 5).sum(axis=1)
"""
READERS_METHODS = """
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
methods |= {"forest": RandomForestClassifier(10), "Ann's SVC": SVC, "this page": PlainMIBC()}
del methods["MIBC"]
"""


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    monkeypatch.setenv("UWBKIT_JOBS", "1")


@pytest.fixture(scope="module")
def page():
    with pytest.MonkeyPatch.context() as monkeypatch:
        return Page(NAME, monkeypatch, **QUICK).run_through()


@pytest.fixture(scope="module")
def edited():
    """A run with two more features, one of which gives the label away, and with other methods."""
    edits = {
        "features = cir_features(captures)": "features = cir_features(captures)" + READERS_FEATURES,
        '# methods["this page"] = PlainMIBC()': READERS_METHODS,
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        return Page(NAME, monkeypatch, edits, **QUICK).run_through()


@pytest.fixture
def repeated_links(rng):
    """Fifty rows from each of 10 LOS and 20 NLOS links."""
    link = np.repeat(np.arange(30), 50)
    return Links(rng.normal(size=(1500, 6)), link >= 10, link)


def test_the_area_under_the_roc_curve_is_scikit_learns(page, rng):
    is_nlos = np.arange(150) >= 100
    scores = rng.normal(is_nlos.astype(float))
    curve, expected = page.roc_curve(scores, is_nlos), roc_auc_score(is_nlos, scores)
    assert curve["los_accepted"].mean() == pytest.approx(expected)
    assert curve["auc"] == pytest.approx(expected)


@pytest.mark.parametrize("scores", [None, np.full(10, np.nan)])
def test_a_method_that_fails_gets_the_worst_curve(page, scores):
    curve = page.roc_curve(scores, np.arange(10) >= 5)
    assert curve["auc"] == curve["los_accepted"].max() == 0


def test_held_out_probabilities_are_scikit_learns(page, repeated_links, rng):
    forest, folds = RandomForestClassifier(3, random_state=0), repeated_links.folds(3, rng)
    rows = repeated_links.features, repeated_links.is_nlos
    expected = cross_val_predict(forest, *rows, cv=PredefinedSplit(folds), method="predict_proba")
    assert np.array_equal(page.held_out_scores(forest, repeated_links, folds), expected[:, 1])


def test_no_link_is_on_both_sides(repeated_links, rng):
    train, test = repeated_links.split(200, 30, rng)
    assert not set(train.link) & set(test.link)
    assert np.bincount(train.is_nlos).tolist() == [200, 30]
    assert np.bincount(test.is_nlos).tolist() == [4 * 50, 8 * 50]
    dealt = pd.crosstab(repeated_links.link, repeated_links.folds(5, rng)) > 0
    assert (dealt.sum(axis=1) == 1).all()
    assert (dealt[:10].sum() == 2).all()


def test_folds_find_nothing_in_features_that_only_name_the_link(page, repeated_links, rng):
    naming = Links(np.eye(30)[repeated_links.link], repeated_links.is_nlos, repeated_links.link)
    scores = page.held_out_scores(balanced_logistic(), naming, naming.folds(5, rng))
    assert np.ptp(scores) < 1e-6


def test_the_sizes_are_the_papers_shares_of_the_full_experiment(page):
    assert page.sizes == [[60, 6, 2], [90, 9, 2], [120, 12, 2], [150, 15, 2]]


def test_the_ellipse_touches_the_boundary(page):
    model, toy = page.no_slack, page.toy
    figure = page.helper.geometry([toy] * 2, [model] * 2, page.shown).draw()
    (ellipse,) = (line for line in figure.axes[0].lines if line.get_label() == "LOS ellipse")
    assert model.decision_function(ellipse.get_xydata()).max() == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("old", "new"), [("(w, covariance)", "(w, np.eye(len(mean)))"), (">= 1 - slack", ">= 1")]
)
def test_the_exercises_change_the_worked_example(page, monkeypatch, old, new):
    changed = Page(NAME, monkeypatch, {old: new}, **QUICK).run_through(".preview(")
    assert changed.chart("mibc_fig01_geometry").draw().legends
    assert (page.agreements, changed.agreements) == ([True], [False])
    assert not np.allclose(changed.with_slack.w_, page.with_slack.w_, atol=0.01)


def test_a_readers_feature_reaches_the_tuning_and_every_comparison(edited):
    assert "mine" in edited.alone["feature"].tolist()
    assert edited.by_penalty.query("method == 'LS-SVM'")["auc"].min() > 0.97
    assert edited.rare.query("method == 'LS-SVM'")["auc"].min() > 0.97
    assert edited.leads.set_index("method")["auc"]["logistic"] > 0.99
    by_set = edited.by_set.query("method == 'LS-SVM'").set_index("features")
    assert by_set["auc"]["mine"] > 0.99
    assert len(by_set) == 8 + 8 + 1  # and not 255
    for name in "mibc_features", "mibc_table02_feature_sets":
        assert edited.chart(name).draw().legends


def test_a_readers_methods_join_the_main_comparison(edited):
    added = {"forest", "Ann's SVC", "this page"}
    for table in edited.balanced_curves, edited.rare_curves, edited.leads:
        assert added <= set(table["method"]) and "MIBC" not in set(table["method"])
    for name in "mibc_fig02_roc_balanced", "mibc_fig03_roc_imbalanced":
        assert added <= set(edited.legend(name))
    area = edited.rare.groupby("method")["auc"].mean()
    assert area["forest"] > 0.9
    assert area["this page"] == pytest.approx(area["linear MIBC"], abs=1e-3)


def test_claims_about_a_removed_method_are_not_judged(edited):
    verdict = judge(load_claims(NAME), edited.evidence, {}).set_index("id")["verdict"]
    assert set(verdict[["mibc-rare-lssvm", "mibc-balanced-strict", "mibc-bound"]]) == {"not run"}


def test_a_feature_with_gaps_is_named():
    captures = simulate_links(2, seed=0)
    with pytest.raises(ValueError, match="'mine' is missing or infinite"):
        Links.of(captures, cir_features(captures).assign(mine=[0, 1, np.nan, 3]))


@pytest.mark.parametrize(
    ("models", "los", "nlos"),
    [
        (["CM3"], {"CM3"}, {"CM4"}),
        (["CM9"], {"CM5"}, {"CM9"}),
        (["CM1", "CM6", "CM8"], {"CM1"}, {"CM6", "CM8"}),
    ],
)
def test_each_class_is_drawn_from_its_own_models(monkeypatch, models, los, nlos):
    drawn, draw = [], channel.draw_channel
    monkeypatch.setattr(channel, "draw_channel", lambda m, rng: drawn.append(m) or draw(m, rng))
    simulate_links(10, 0, models)
    assert (set(drawn[:10]), set(drawn[10:])) == (los, nlos)


def test_the_models_reach_the_survey_and_the_tuning_links(monkeypatch):
    page = Page(NAME, monkeypatch, models=["CM5"], n_links=250, n_los=100).run_through(
        "all_links ="
    )
    for links, stream in (page.links, Stream.LINKS), (page.tuning_links, Stream.TUNING_LINKS):
        expected = cir_features(simulate_links(250, [0, int(stream), 0], ["CM5", "CM6"]))
        np.testing.assert_array_equal(links.features, expected)


def test_a_run_recorded_without_models_repeats_in_homes_and_offices():
    job = plan_one(NAME, Request(recorded={NAME: {"seed": 3, "n_links": 2000}}))
    assert (job.parameters["models"], job.departures) == (["CM1", "CM2", "CM3", "CM4"], [])


def test_simulated_links_are_neither_trivial_nor_hopeless():
    links = Links.of(simulated_captures(1000, 0, Stream.LINKS))
    assert all(0.05 < auc(links.is_nlos, feature) < 0.95 for feature in links.features.T)
    trials = score_methods(NlosSimulated(), {"MIBC": MIBC()}, unseen_splits(links, 500, 30, 5, 0))
    assert 0.88 < trials["score"].mean() < 0.97


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_mibc_on_unseen_apartment_links(need_data, kernel):
    need_data("apartment")
    splits = unseen_splits(Links.of(datasets.load("apartment")), 500, 30, 40, seed=0)
    scores = score_methods(NlosSimulated(), {"MIBC": MIBC(kernel)}, splits)
    assert len(scores) == 40
    assert scores["score"].mean() >= 0.93
    assert scores["false_alarm"].mean() < scores["bound"].mean()


def test_stacking_measured_and_simulated_captures_keeps_their_features(need_data):
    need_data("apartment")
    parts = datasets.load("apartment")[::50], simulate_links(50, seed=0)
    np.testing.assert_allclose(cir_features(stacked(*parts)), pd.concat(map(cir_features, parts)))


def test_each_method_gets_its_own_best_penalty():
    tuning = pd.DataFrame({"method": ["MIBC", "SVDD"] * 2, "penalty": [0.1, 0.1, 9, 9]})
    chosen = with_best_penalties(classifiers(), tuning.assign(score=[0.9, 0.7, 0.8, 0.8]))
    assert (chosen["MIBC"].penalty, chosen["SVDD"].outside_share) == (0.1, 0.1)
    assert not has_penalty(LogisticRegression())


def test_leads_are_paired_by_split(page):
    scores = pd.DataFrame(
        {"method": list("aabb"), "split": [0, 1, 1, 0], "auc": [0.5, 0.9, 0.8, 0.7]}
    )
    leads = page.leads_over(scores, "a", ["split"], "auc")
    assert leads["lead"].tolist() == pytest.approx([0, 0, -0.1, 0.2])


def test_calibration_mends_a_class_weighted_learner(page, rng):
    is_nlos, share = np.arange(4000) >= 2000, page.nlos_share
    links = Links(rng.normal(2.0 * is_nlos)[:, None], is_nlos, np.arange(4000))
    splits, methods = unseen_splits(links, 1000, 100, 1, seed=0), {"a": balanced_logistic()}
    bins = run_methods(methods, splits, page.probabilities, page.sums_by_bin)
    skill = 1 - bins.groupby("probability")["squared_error"].sum() / (share * (1 - share))
    assert skill["raw"] < 0 < 0.25 < skill["calibrated"]
    bins = bins.query("probability == 'calibrated'")
    assert bins["observed"].sum() == pytest.approx(100 / 1100)
    assert (bins["predicted"] - bins["observed"]).abs().sum() < 0.02


def test_every_claim_gets_the_evidence_that_its_measure_describes(page):
    ratios = pd.concat([page.balanced, page.rare])
    sizes, subsets = page.sizes_by_folds, page.subsets
    found = {claim: estimate.value for claim, estimate in page.evidence.items()}

    claims = load_claims("04_*")
    assert set(found) == {c.id for c in claims} | {variant_of(c.id) for c in claims if c.variant}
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
