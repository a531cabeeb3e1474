"""Notebook 03: accuracy on another seed, fair splits, and a reader's edits."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

from tests.experiments.page import Page
from uwbkit.experiments import entropy_toa
from uwbkit.experiments.claims import variant_of
from uwbkit.mitigation import paper_svr

SMALL = {"models": ["CM1", "CM2"], "snr_step_db": 30, "n_trials": 8, "n_frames": 40}
TRIALS = "def inputs_of", "def mitigate"
EXAMPLE = "class PlainSvr", "yin_fig07", "def features_of", "def inputs_of", "few, new = "
SET_UP = "class PlainSvr", *TRIALS, "printed_svr = ", "# To enter"
COMPARISON = "printed_methods = ", "mitigation_printed", "mitigation_first_drop", "pooled = "
CLAIMS = "n_few = ", "def errors_by_method", "def svr_evidence"


@pytest.fixture
def page(monkeypatch):
    return partial(Page, "03_svr_mitigation", monkeypatch, seed=1)


def test_the_svr_leaves_under_a_centimetre(page):
    ran = page(n_trials=25).run(*TRIALS)
    left = ran.mitigate({"SVR": paper_svr()}, ran.train, ran.test, "entropy")
    assert np.median(100 * left["error_m"].abs()) <= 1
    assert np.quantile(100 * left["error_m"].abs(), 0.9) <= 3.5


def test_test_trials_are_not_training_trials(page):
    ran = page(**SMALL).run(*TRIALS, "printed_svr = ", "n_few = ")
    for known, unseen in [(ran.train, ran.test), *ran.halves.values()]:
        assert len(known) == len(unseen) == 32
        assert not set(known["energy"]) & set(unseen["energy"])


def test_the_training_trials_come_from_notebook_02s_cache(page, monkeypatch, tmp_path):
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path))
    Page("02_entropy_toa", monkeypatch, seed=1, **SMALL).run("# To enter", "yin_fig06")
    with mock.patch.object(entropy_toa, "draw_arrival", wraps=entropy_toa.draw_arrival) as draw:
        ran = page(**SMALL).run(*TRIALS)
    assert draw.call_count == len(ran.test)


def test_each_row_holds_the_error_left_in_its_own_trial(page):
    ran = page(**SMALL).run(*TRIALS)
    unseen, methods = ran.test[::-3], {"5 cm": DummyRegressor(strategy="constant", constant=0.05)}
    left = ran.mitigate(methods, ran.train, unseen, "entropy-printed")
    assert np.allclose(left["error_m"], unseen["entropy-printed"] - 0.05)
    assert left["true_m"].tolist() == unseen["true_m"].tolist()


def test_a_readers_regressors_appear_in_the_figures_and_the_table(page):
    ran = page({'# methods["this page"]': 'methods["this page"]'}, **SMALL).run(*SET_UP)
    ran.methods["a class"] = LinearRegression
    ran.run(*COMPARISON)
    for figure in ("yin_fig09_mitigation_printed", "yin_fig09_mitigation_first_drop"):
        assert ran.legend(figure) == list(ran.methods)
    assert ran.last_table["method"].tolist() == 2 * list(ran.methods)
    assert ran.run("yin_fig10").legend("yin_fig10_error_cdf") == list(ran.methods)


def test_what_is_no_regressor_is_refused_by_name(page):
    ran = page(**SMALL).run(*TRIALS)
    with pytest.raises(ValueError, match="'mine' must be a scikit-learn regressor"):
        ran.mitigate({"mine": np.mean}, ran.train, ran.test, "entropy")


def test_an_edit_of_the_plain_svr_changes_the_worked_example(page):
    before = page().run(*EXAMPLE)
    edited = page({"-self.gamma *": "-9 * self.gamma *"}).run(*EXAMPLE)
    assert (before.agreements, edited.agreements) == ([True, True], [True, False])
    assert not np.allclose(edited.example["fit"], before.example["fit"], atol=0.01)


def test_a_feature_added_on_the_page_reaches_the_worked_example(page):
    edits = {'"energy": power.sum(),': '"energy": power.sum(), "floor": np.median(power),'}
    ran = page(edits).run(*EXAMPLE, '"mitigation_features"')
    assert "ln floor" in [
        axes.get_xlabel() for axes in ran.chart("mitigation_features").draw().axes
    ]
    assert ran.agreements == [False, True]


def test_the_gain_is_judged_at_each_snr_as_well_as_pooled(page):
    cells = pd.MultiIndex.from_product([["CM1"], range(4), range(3)], names=["model", "snr_db", ""])
    before_cm, after_cm = np.repeat([[100, 2, 2, 2], [90, 1, 1, 3]], 3, axis=1)
    ran = page(**SMALL).run(*SET_UP, *COMPARISON, *CLAIMS)
    found = ran.svr_evidence(pd.DataFrame({"no mitigation": before_cm, "SVR": after_cm}, cells))
    assert found["yin-svr-lowers-rmse"].value == pytest.approx(0.9, abs=0.01)
    assert found["yin-svr-lowers-rmse-by-snr"].value == 0.5
    assert found["yin-svr-every-condition"].value == 0.75


def test_without_the_svr_only_the_leak_and_the_uncorrected_error_give_evidence(page):
    ran = page({'    "SVR": svr,\n': ""}, **SMALL).run(*SET_UP, *COMPARISON, *CLAIMS)
    variant = variant_of("yin-svr-lowers-rmse")
    assert set(ran.as_printed) == {"yin-error-before-svr", variant}

    # The SVR without distance is judged at random distances, in its worst channel.
    rows = ran.leak_trials.query("distance == 'random'")
    squares = (rows["error_m"] ** 2).groupby([rows["method"], rows["model"]]).mean()
    ratios = np.sqrt(squares["SVR without distance"] / squares["no mitigation"])
    assert ran.as_printed[variant].value == pytest.approx(ratios.max())
