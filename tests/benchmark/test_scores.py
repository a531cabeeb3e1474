import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from uwbkit.identification import balanced_logistic
from uwbkit.tasks import learners
from uwbkit.tasks.links_measured import ErrorMeasured, LinkTable, NlosMeasured
from uwbkit.tasks.scores import score_table
from uwbkit.tasks.task import Score, score_methods
from uwbkit.tasks.user_code import UserCode

MEAN, RMSE = Score("", ""), Score("", "", power=2)


def trials(case="a", answers=1, **by_method):
    long = pd.DataFrame(by_method).assign(answers=answers).rename_axis("trial").reset_index()
    long = long.melt(["trial", "answers"], var_name="method", value_name="score")
    return long.assign(case=case, failed=0)


def test_trials_weigh_by_their_answers_and_cases_weigh_the_same():
    table = pd.concat([trials("a", [1, 3], x=[3, 1], y=[1, 1]), trials("b", x=[1] * 9, y=[5] * 9)])
    scores = score_table(table, RMSE).set_index(["case", "method"])
    assert scores.score.tolist() == pytest.approx(np.sqrt([3, 1, 1, 25, 2, 13]))
    assert scores.best.tolist() == list("yyxxxx")
    assert set(score_table(table, RMSE, rivals=["y"]).best) == {"y"}


def test_the_interval_is_the_normal_one_and_pairing_removes_what_methods_share(rng):
    shared = rng.normal(10, 2, 400)
    row = score_table(trials(x=shared, y=shared + rng.normal(0.1, 0.1, 400)), MEAN).iloc[-1]
    assert row.high - row.low == pytest.approx(2 * 1.96 * 2 / 20, rel=0.15)
    assert row.difference_high - row.difference_low == pytest.approx(2 * 1.96 * 0.1 / 20, rel=0.15)
    assert row.difference == pytest.approx(0.1, abs=0.02)


def test_cases_that_share_their_trials_do_not_narrow_the_overall_interval(rng):
    values = rng.normal(10, 2, 50)
    scores = score_table(pd.concat(trials(case, x=values) for case in "abcd"), MEAN)
    assert scores.low.tolist() == pytest.approx([scores.low[0]] * 5)


def test_auc_is_scikit_learns_with_ties(rng):
    is_nlos = np.arange(150) >= 100
    scores = rng.normal(is_nlos.astype(float)).round()
    assert learners.auc(is_nlos, scores) == pytest.approx(roc_auc_score(is_nlos, scores))


def links(rng, n_groups=12, n_rows=900):
    group = np.arange(n_rows) % n_groups
    signal = rng.normal((group % 3 == 0)[:, None], 1, (n_rows, 1))
    return LinkTable(signal, np.full(n_rows, 5.0), np.ones(n_rows), group % 3 == 0, group)


def test_group_folds_share_no_group_and_test_every_row_once(rng):
    table = links(rng)
    folds = list(NlosMeasured(n_training_rows=300).folds(table, 0))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(900))
    for train, test in folds:
        assert len(train) == 300
        assert not set(table.group[train]) & set(table.group[test])


def test_the_interval_of_an_auc_over_groups_has_the_spread_of_repeated_studies(rng):
    task = NlosMeasured(n_fold_seeds=1, n_link_folds=2)
    played = score_methods(
        task, {"x": balanced_logistic()}, task.folds_of({"a": links(rng, 300, 300)})
    )
    row = score_table(played, task.score).iloc[0]
    repeats = [
        roc_auc_score(t.is_nlos, t.signal) for t in (links(rng, 300, 300) for _ in range(300))
    ]
    assert row.score == pytest.approx(np.mean(repeats), abs=3 * np.std(repeats))
    assert row.high - row.low == pytest.approx(2 * 1.96 * np.std(repeats), rel=0.25)


def test_a_failed_correction_is_a_range_of_zero(rng):
    class Silent:
        def fit(self, X, y):
            pass

        def predict(self, X):
            return np.full(len(X), np.inf)

    task = ErrorMeasured(n_fold_seeds=2, n_link_folds=2)
    methods = {
        "silent": UserCode("silent", Silent(), ErrorMeasured),
        "none": task.methods()["no correction"],
    }
    scores = score_table(
        score_methods(task, methods, task.folds_of({"a": links(rng)})), task.score
    )[:2]
    assert scores[["score", "failed", "answers"]].to_numpy().tolist() == [
        [4, 1800, 1800],
        [1, 0, 1800],
    ]
