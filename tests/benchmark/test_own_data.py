import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from tests.io.capture_files import as_log, as_table, made_up_captures
from uwbkit import benchmark, datasets
from uwbkit.cli import main
from uwbkit.features import cir_features, cir_windows
from uwbkit.io import read_cirs
from uwbkit.io.labelled import read_labelled
from uwbkit.simulate.floor_plan import EXAMPLE_SITE
from uwbkit.simulate.rooms import simulate_room
from uwbkit.tasks import sources
from uwbkit.tasks.links_measured import ErrorMeasured, LinkTable, NlosMeasured
from uwbkit.tasks.task import score_methods

NLOS = {"built_in": "logistic", "n_fold_seeds": 1}
ERROR = {"built_in": ["no correction", "constant"], "n_fold_seeds": 1}


class Column(BaseEstimator):
    """Answers with one column of its input, which must have so many."""

    def __init__(self, place=0, n_columns=2):
        self.place, self.n_columns = place, n_columns

    def fit(self, X, y):
        assert X.shape[1] == self.n_columns
        return self

    def predict(self, X):
        return X[:, self.place]


def features(seed=0, n_groups=12):
    rng = np.random.default_rng(seed)
    group = np.arange(n_groups).repeat(10)
    is_nlos, true_m = group % 3 == 0, rng.uniform(2, 9, n_groups)[group]
    of_links = rng.normal(size=(2, n_groups))[:, group] + rng.normal(0, 0.1, (2, len(group)))
    range_m = true_m + is_nlos * 0.5 + rng.normal(0, 0.1, len(group))
    table = {"group": group, "nlos": is_nlos, "range_m": range_m, "true_range_m": true_m}
    return pd.DataFrame(table).assign(power=of_links[0] + is_nlos, rise=of_links[1]).round(3)


def overall(result):
    return result.scores.query("case == 'all'").set_index("method")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    site = EXAMPLE_SITE.read_text().replace("duration_s = 60", "duration_s = 6")
    (folder / "site.toml").write_text(site.replace("rate_hz = 10", "rate_hz = 5"))
    for seed in "01":
        words = [str(folder / "site.toml"), "--out", str(folder / seed), "--seed", seed]
        assert main(["simulate", *words, "--captures"]) == 0
    return folder / "0"


def test_a_test_sets_score_is_scikit_learns_whatever_the_order_of_its_columns():
    test = features(1).iloc[:, ::-1].rename(columns={"power": "POWER"})
    test.loc[0, "extra"] = 1.0  # a column that is not used costs no rows
    result = benchmark.run("nlos-measured", {"mine": Column()}, data=features(), test=test, **NLOS)
    assert overall(result).score["mine"] == pytest.approx(roc_auc_score(test.nlos, test.POWER))
    assert "12 groups have the names of training groups" in repr(result)


def test_with_a_test_set_a_constant_comes_from_all_the_training_sets():
    train, test = {"a": features(), "b": features(2).drop(columns="nlos")}, features(1)
    result = benchmark.run("error-measured", data=train, test=test, **ERROR)
    constant_m = pd.concat(train.values()).eval("range_m - true_range_m").median()
    left_m = (test.range_m - test.true_range_m - constant_m).abs().mean()
    assert overall(result).score["constant"] == pytest.approx(left_m)


def test_a_file_as_a_spreadsheet_saves_it_scores_like_the_table_and_is_recorded(capsys):
    table = features()
    saved = table.assign(nlos=np.where(table.nlos, "NLOS", "los"), range_m=table.range_m * 1000)
    saved = saved.rename(columns={"group": "Link", "range_m": "Distance (mm)", "nlos": "Label"})
    text = saved.assign(remark="fine").to_csv(sep=";", decimal=",")
    Path("hall.csv").write_text(f"Measured in May\n\n{text}\n;;;\n")
    words = "--data hall.csv --column group=Link --built-in SVR -p n_fold_seeds 1 --out out"
    assert main(["compare", "error-measured", *words.split()]) == 0
    assert "hall: the features are power, rise." in capsys.readouterr().out
    expected = benchmark.run("error-measured", data=table, built_in="SVR", n_fold_seeds=1).scores
    assert pd.read_csv("out/scores.csv").score.tolist() == pytest.approx(expected.score.tolist())
    digest = hashlib.sha256(Path("hall.csv").read_bytes()).hexdigest()
    assert json.loads(Path("out/record.json").read_text())["data"] == {"hall": {"hall.csv": digest}}


def test_the_factory_as_an_ordinary_table_scores_like_the_built_in_set(need_data):
    need_data("factory")
    sources.factory_features(datasets.load("factory")).to_csv("hall.csv", index=False)
    for task, options in (("nlos-measured", NLOS), ("error-measured", ERROR)):
        scores = benchmark.run(task, data=["factory", "hall.csv"], **options).scores
        ours, theirs = (scores[scores.case == case] for case in ("factory", "hall"))
        np.testing.assert_allclose(*(x[["score", "low", "high"]] for x in (ours, theirs)))


def test_incomplete_rows_are_counted_and_each_file_is_a_case():
    table = features()
    table.loc[3, "power"], table.loc[4, "range_m"] = np.nan, -1
    for folder in "ab":
        Path(folder).mkdir()
        table.to_csv(f"{folder}/links.csv", index=False)
    result = benchmark.run("error-measured", data=["a/links.csv", "b/links.csv"], **ERROR)
    answers = result.scores.groupby("case").answers.first().to_dict()
    assert answers == {"a/links.csv": 118, "b/links.csv": 118, "all": 236}
    assert "2 of 120 rows were left out" in result.to_latex()


def test_a_feature_that_was_saved_as_text_is_named_in_the_result():
    table = features().assign(nlos=lambda rows: rows.nlos.map({True: "NLOS", False: "LOS"}))
    table.assign(power=table.power.astype(str) + " dBm").to_csv("hall.csv")
    notes = benchmark.run("nlos-measured", data="hall.csv", **NLOS).record["notes"]
    assert notes == [
        "hall: these columns hold text, and were not used: power.",
        "hall: the features are rise.",
    ]


def test_a_group_in_two_letter_cases_is_refused_and_not_split():
    table = features()
    table["group"] = np.where(table.index % 2, "Link ", "link ") + table.group.astype(str)
    with pytest.raises(ValueError, match="'Link 0' also occurs in another letter case"):
        benchmark.run("nlos-measured", data=table, **NLOS)


def test_an_uncalibrated_antenna_delay_is_not_taken_for_another_unit():
    tables = {"plain": features(), "delayed": features().eval("range_m = range_m + 155")}
    scores = benchmark.run("error-measured", data=tables, **ERROR).scores
    plain_m, delayed_m, _ = scores.query("method == 'constant'").score
    assert delayed_m == pytest.approx(plain_m)


def test_a_search_whose_splitter_needs_the_groups_is_given_them():
    def search(cv):
        return GridSearchCV(Column(), {"place": [0]}, scoring=lambda *_: 0, cv=cv)

    methods = {"plain": Column(), "groups": search(GroupKFold(2)), "rows": search(2)}
    scores = overall(benchmark.run("nlos-measured", methods, data=features(), **NLOS)).score
    assert scores["groups"] == scores["rows"] == scores["plain"] > 0.5


def test_every_row_is_scored_when_a_class_has_fewer_groups_than_there_are_folds():
    result = benchmark.run("nlos-measured", data=features(n_groups=5), **NLOS)
    assert overall(result).answers["logistic"] == 50
    assert "only 5 groups" in repr(result)


TABLE = features()


@pytest.mark.parametrize(
    ("task", "request_", "advice"),
    [
        ("nlos", {"data": TABLE.drop(columns="group")}, "no column 'group'.*near copies"),
        ("nlos", {"data": TABLE.drop(columns="nlos")}, "no column 'nlos'"),
        ("nlos", {"data": TABLE.assign(nlos=0)}, "only one class"),
        ("nlos", {"data": TABLE.assign(nlos=TABLE.group == 1)}, "too few groups of one class"),
        ("nlos", {"data": TABLE.assign(nlos=2)}, "line 2, column 'nlos'.* is not a label"),
        ("nlos", {"data": TABLE.assign(los=1 - TABLE.nlos)}, "'los' is a copy of the answer"),
        ("nlos", {"data": TABLE.eval("e = range_m - true_range_m")}, "copy of the range error"),
        ("nlos", {"data": TABLE.assign(heat=TABLE.rise[::50])}, "'heat' is empty in most rows"),
        ("nlos", {"data": "."}, "this folder has no captures.csv"),
        ("nlos", {"data": TABLE.iloc[:, :4]}, "no CIR and no numeric feature"),
        ("nlos", {"data": TABLE, "test": features(1).drop(columns="rise")}, "feature 'rise'"),
        ("nlos", {"data": TABLE[::2], "test": TABLE[1::2]}, "is in both `data` and `test`"),
        ("nlos", {"data": TABLE[:80], "test": TABLE[60:]}, "group '6' is in both"),
        ("nlos", {"data": TABLE, "inputs": "cir"}, "features and no CIRs"),
        ("nlos", {"data": TABLE, "columns": {"grup": "a"}}, "cannot name 'grup'"),
        ("nlos", {"data": TABLE, "height_m": 0}, "no use for `height_m`"),
        ("nlos", {"data": "absent.csv"}, "not a file or a folder"),
        ("nlos", {"data": "trolley"}, "does not suit this task"),
        ("nlos", {"data": np.ones((3, 3))}, "not a ndarray"),
        ("error", {"data": TABLE[:30]}, "too few groups"),
        ("error", {"data": TABLE.drop(columns="true_range_m")}, "no column 'true_range_m'"),
        ("error", {"data": TABLE.eval("e = range_m - true_range_m")}, "'e' is a copy"),
        ("error", {"data": TABLE.eval("range_m = range_m * 100")}, "each column's unit"),
        ("error", {"data": TABLE.eval("true_range_m = true_range_m / 0.3048")}, "column's unit"),
        ("error", {"data": TABLE.assign(range_m=0.0)}, "every row has .* 'range_m'"),
        ("toa", {"data": TABLE}, "features and no CIRs"),
        ("toa", {"data": "simulated"}, "does not suit this task"),
        ("track", {"data": TABLE}, "must be a folder with log.csv"),
    ],
)
def test_unfit_data_are_refused_with_the_reason(task, request_, advice):
    with pytest.raises(ValueError, match=advice):
        benchmark.run(f"{task}-measured", **request_)


def test_data_are_refused_where_they_would_be_ignored_or_mistaken():
    with pytest.raises(ValueError, match="`data` is for a measured task"):
        benchmark.run("toa-yin", data=TABLE)
    Path("simulated").mkdir()
    with pytest.raises(ValueError, match=r"write \./simulated"):
        benchmark.run("nlos-measured", data="simulated")


def test_integer_labels_score_like_booleans():
    task, table = NlosMeasured(n_fold_seeds=1), LinkTable.of(features(n_groups=60))
    tables = {"bool": table, "int": replace(table, is_nlos=table.is_nlos.astype(int))}
    trials = score_methods(task, {"logistic": task.methods()["logistic"]}, task.folds_of(tables))
    as_bool, as_int = trials.groupby("case").score.mean()
    assert as_int == as_bool > 0.5
    with pytest.raises(ValueError, match="False or 0 for LOS"):
        replace(table, is_nlos=np.where(table.is_nlos, "NLOS", "LOS"))


def test_a_window_is_the_magnitude_per_symbol_from_five_taps_before_the_first_path(rng):
    captures = made_up_captures(rng, n_taps=100, first_tap=20)
    windows = cir_windows(captures)
    expected = np.abs(captures.cir[:, 15:]) / captures.preamble_count[:, None]
    np.testing.assert_allclose(windows, np.pad(expected, [(0, 0), (0, 43)]))
    np.testing.assert_allclose(np.log((windows**2).sum(axis=1)), cir_features(captures).log_energy)


def test_a_learner_of_raw_cirs_gets_the_windows_and_faces_the_six_features(walk):
    test = read_cirs(walk.with_name("1") / "captures.csv")
    request = {"data": walk, "test": test, "built_in": ["logistic", "CIR network", "CIR forest"]}
    raw = benchmark.run("nlos-measured", {"tap": Column(6, 128)}, inputs="cir", **request)
    usual = benchmark.run("nlos-measured", **request | NLOS)
    scores = overall(raw).score
    assert scores["tap"] == pytest.approx(roc_auc_score(test.is_nlos, cir_windows(test)[:, 6]))
    assert scores["logistic"] == pytest.approx(overall(usual).score["logistic"])
    assert min(scores["CIR network"], scores["CIR forest"]) > 0.8
    raw.save("out")


def test_what_simulate_writes_serves_every_task_unedited(walk):
    table = pd.read_csv(walk / "captures.csv")
    error_m = table.range_m - table.true_range_m
    result = benchmark.run("error-measured", data=walk / "captures.csv", **ERROR)
    assert overall(result).score["no correction"] == pytest.approx(error_m.abs().mean())

    other = walk.with_name("1")
    result = benchmark.run("toa-measured", data=other, test=walk, built_in=["chip", "auto"])
    tuning = pd.read_csv(other / "captures.csv").iloc[:, :6].eval("e = range_m - true_range_m")
    left_m = error_m.groupby(table.group).median() - tuning.groupby("group").e.median().median()
    assert overall(result).score["chip"] == pytest.approx(np.sqrt(np.mean(left_m**2)))
    assert overall(result).failed["auto"] == 0


def test_simulated_rooms_have_labels_and_blocked_ranges_that_run_long(monkeypatch):
    monkeypatch.setattr(sources, "N_SIMULATED_ROOMS", 4)
    result = benchmark.run("error-measured", data="simulated", **ERROR)
    assert set(result.trials.trial) == {f"room {number}" for number in range(4)}
    rooms = LinkTable.of_captures(sources.named_links("simulated"))
    clear_m, blocked_m = (np.median(rooms.error_m[rooms.is_nlos == k]) for k in (False, True))
    assert abs(clear_m) < 0.05 < blocked_m
    np.testing.assert_array_equal(simulate_room(1).cir, simulate_room(1).cir)


def test_a_list_gives_logs_their_labels_and_groups(rng):
    parts = [made_up_captures(rng, n=2) for _ in range(4)]
    Path("logs").mkdir()
    for number, part in enumerate(parts):
        Path(f"logs/{number}.log").write_text(as_log(part))
    rows = [f"{number}.log,{number % 2},{number + 1}" for number in range(4)]
    Path("logs/links.csv").write_text("\n".join(["file,nlos,true_range_m", *rows]))
    captures, _ = read_labelled(Path("logs/links.csv"))
    assert captures.is_nlos.tolist() == [False, False, True, True] * 2
    assert captures.true_range_m.tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    result = benchmark.run("error-measured", data="logs/links.csv", **ERROR)
    assert len(result.record["data"]["links"]) == 5
    with pytest.raises(ValueError, match="a table that lists each link's log"):
        benchmark.run("nlos-measured", data="logs/0.log")

    pd.read_csv("logs/links.csv").assign(channel=5).to_csv("logs/links.csv", index=False)
    with pytest.raises(ValueError, match="may be a list of CIR files or a table of features"):
        read_labelled(Path("logs/links.csv"))
    moved = Path("logs/links.csv").rename("links.csv")  # its names are now only notes
    assert "channel" in read_labelled(moved)[0]


def test_listed_tables_keep_their_own_groups(rng):
    for day in "ab":
        as_table(made_up_captures(rng, n=2)).assign(group=["hall", "lab"]).to_csv(f"{day}.csv")
    Path("days.csv").write_text("file,nlos\na.csv,0\nb.csv,1")
    assert read_labelled(Path("days.csv"))[0].group.tolist() == ["hall", "lab"] * 2


def test_a_window_too_short_for_a_guard_is_refused(rng):
    table = as_table(made_up_captures(rng, 8, 100, 20)).assign(group=range(8), true_range_m=3.0)
    with pytest.raises(ValueError, match="save longer CIRs"):
        benchmark.run("toa-measured", data=table)


def test_a_cir_table_without_one_whole_capture_is_refused(rng):
    table = as_table(made_up_captures(rng, 8, 100, 20)).assign(group=range(8), CIR99=np.nan)
    with pytest.raises(ValueError, match="every capture has an empty cell"):
        benchmark.run("nlos-measured", data=table)


def test_the_links_of_a_room_are_not_combined_as_frames_of_one_link(walk):
    captures = read_cirs(walk / "captures.csv")
    in_rooms = replace(captures, group=np.arange(len(captures)) // 20)
    with pytest.raises(ValueError, match="make each static link a group"):
        benchmark.run("toa-measured", data=in_rooms)


def test_no_fold_of_many_groups_is_lost():
    task, table = ErrorMeasured(n_link_folds=20), LinkTable.of(features())
    tested = [np.unique(table.group[test]).tolist() for _, test in task.folds(table, 0)]
    assert sorted(group for groups in tested for group in groups) == list(range(12))


def stands_still(log, anchors, *, height_m, survey):
    assert height_m == 1.2 and list(log) == ["time_s", "anchor", "range_m"]
    offset_m = 0 if survey is None else (survey.range_m - survey.true_range_m).mean()
    return pd.DataFrame({"time_s": log.time_s, "x_m": offset_m, "y_m": 0.0})


def copy_of(walk, **changes):
    Path("run").mkdir()
    for name in ("log", "anchors", "truth"):
        table = changes.get(name, lambda table: table)(pd.read_csv(walk / f"{name}.csv"))
        table.to_csv(f"run/{name}.csv", index=False)
    return "run"


def test_a_run_is_scored_against_its_truth_and_another_run_is_its_survey(walk):
    other, methods = walk.with_name("1"), {"still": stands_still}
    result = benchmark.run("track-measured", methods, data=other, test=walk, built_in="EKF")
    offset_m = pd.read_csv(other / "captures.csv").eval("range_m - true_range_m").mean()
    truth = pd.read_csv(walk / "truth.csv").merge(pd.read_csv(walk / "log.csv"))
    rmse_m = np.sqrt(((truth.x_m - offset_m) ** 2 + truth.y_m**2).mean())
    assert overall(result).score["still"] == pytest.approx(rmse_m, abs=1e-3)
    assert len(result.record["test"]["0"]) == 3


def test_ranges_that_mark_a_failed_exchange_reach_no_tracker(walk):
    def with_failures(log):
        return pd.concat([log, log[::5].assign(range_m=-1.0)]).sort_values("time_s", kind="stable")

    run = copy_of(walk, log=with_failures, truth=lambda truth: truth.assign(z_m=np.nan))
    result = benchmark.run("track-measured", data=[walk, run], built_in="fixed EKF", height_m=1.2)
    assert result.scores.score.tolist() == pytest.approx([result.scores.score[0]] * 3)


def test_a_wide_log_with_dates_scores_like_the_long_one(walk):
    def dated(table):
        return table.assign(time_s=pd.Timestamp("2025-05-01") + pd.to_timedelta(table.time_s, "s"))

    def wide(log):
        return dated(log.pivot(index="time_s", columns="anchor", values="range_m").reset_index())

    run = copy_of(walk, log=wide, truth=dated)
    scores = benchmark.run("track-measured", data=[walk, run], built_in="fixed EKF").scores
    assert scores.score.tolist() == pytest.approx([scores.score[0]] * 3)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"truth": lambda t: t.eval("time_s = time_s + 100")}, "truth does not overlap the log"),
        ({"log": lambda t: t.eval("time_s = time_s + 1.7e9")}, r"ends at 5\.9\d* s.* from -1\.7e"),
        ({"log": lambda t: t.eval("range_m = range_m * 100")}, "each column's unit"),
        ({"truth": lambda t: t * [1, 1000, 1000, 1000]}, "each column's unit"),
        (dict.fromkeys(["log", "truth"], lambda t: t.eval("time_s = time_s * 1000")), "time_ms"),
        ({"log": lambda t: t.assign(tag=t.index % 2)}, "several tags"),
        ({"log": lambda t: pd.concat([t, t])}, "clock goes back"),
        ({"anchors": lambda t: t[1:]}, "has ranges to 'A1'"),
        ({}, "in both `data` and `test`"),
    ],
)
def test_an_unfit_run_is_refused(walk, changes, advice):
    with pytest.raises(ValueError, match=advice):
        benchmark.run("track-measured", data=walk, test=copy_of(walk, **changes))


def test_a_truth_in_other_axes_is_pointed_out(walk):
    turned = copy_of(walk, truth=lambda truth: truth.assign(x_m=truth.y_m, y_m=truth.x_m))
    result = benchmark.run("track-measured", data={"a": walk, "b": turned}, built_in="fixed EKF")
    assert [note[0] for note in result.record["notes"] if "disagree with" in note] == ["b"]


def test_a_tracker_that_never_answers_is_last_even_on_a_standing_tag(walk):
    def silent(log, anchors, *, height_m, survey):
        return pd.DataFrame({"time_s": [], "x_m": [], "y_m": []})

    def wild(log, anchors, *, height_m, survey):
        return pd.DataFrame({"time_s": log.time_s, "x_m": 500.0, "y_m": 0.0})

    run = copy_of(walk, truth=lambda truth: truth.assign(x_m=1.0, y_m=1.0))
    methods = {"silent": silent, "wild": wild}
    result = benchmark.run("track-measured", methods, data=run, built_in="EKF")
    assert overall(result).score["silent"] == pytest.approx(np.hypot(11.4, 7.4))
    assert result.table()["Method"].tolist() == ["EKF", "wild", "silent"]


def dead_reckoning(log, anchors, *, height_m, survey, odometry):
    return odometry.set_axis(["time_s", "x_m", "y_m"], axis=1)


def test_a_tracker_that_asks_for_odometry_gets_the_folders(walk):
    run = Path(copy_of(walk))
    truth = pd.read_csv(run / "truth.csv")[["time_s", "x_m", "y_m"]]
    truth.set_axis(["time_s", "speed_m_s", "turn_rad_s"], axis=1).to_csv(run / "odometry.csv")
    methods = {"asks": dead_reckoning, "does not": stands_still}
    scores = overall(benchmark.run("track-measured", methods, data=run, built_in="fixed EKF"))
    assert scores.score["asks"] < 0.01 < scores.score["does not"]
