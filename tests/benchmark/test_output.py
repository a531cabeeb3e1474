import json
import re
import threading

import matplotlib as mpl
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from tests.benchmark.small import TOA
from uwbkit import benchmark
from uwbkit.benchmark.text import with_interval
from uwbkit.cli import main

NAMES = [r"$\alpha_{1$ & 5%", "=1+1", r"_\input{x}~^", "[a] <b>--"]
METHODS = {name: lambda frames, **_: 3e-8 for name in NAMES}
FLAGS = [word for name, value in TOA.items() for word in ("-p", name, str(value))]
FILE = """
from dataclasses import dataclass
from beside_the_method import DELAY_S

@dataclass
class Late:
    def __call__(self, frames, **receiver):
        return DELAY_S

def late(frames, *, sample_rate_hz, guard_s, pulse, by_s=0):
    return DELAY_S + by_s

def narrow(frames):
    return 0
"""


@pytest.mark.parametrize("sweep", [None, {"threshold_factor": [2, 3]}])
def test_names_stay_text_and_the_users_settings_stay_theirs(sweep, tmp_path):
    before = dict(mpl.rcParams)
    result = benchmark.run("toa-yin", METHODS, sweep=sweep, **TOA)
    result.save(tmp_path)
    figure = result.plot()
    assert dict(mpl.rcParams) == before
    assert figure.get_figwidth() == 3.5
    texts = figure.legends[0].get_texts() if sweep else figure.axes[0].get_yticklabels()
    assert set(NAMES) <= {text.get_text() for text in texts if not text.get_parse_math()}
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.x1 <= 3.5 and min(text.get_fontsize() for text in texts) >= 7

    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert "'=1+1" in set(pd.read_csv(tmp_path / "scores.csv").method)
    latex = (tmp_path / "table.tex").read_text()
    assert r"\$\textbackslash{}alpha\_\{1\$ \& 5\% &" in latex
    assert r"\_\textbackslash{}input\{x\}\textasciitilde{}\textasciicircum{} &" in latex
    assert r"{[}a] \textless{}b\textgreater{}{-}{-} &" in latex
    assert re.search(r"& \$[\d.]+\\;\[[\d.]+, [\d.]+\]\$ & \$\+", latex)


def test_numbers_are_rounded_to_their_intervals():
    assert with_interval(0.93012, 0.9271, 0.9334) == "0.9301 [0.9271, 0.9334]"
    assert with_interval(123.4, 100.2, 151.9, "+") == "+123 [+100, +152]"
    assert with_interval(40.18928, 40.18928, 40.18928 + 1e-14) == "40.189 [40.189, 40.189]"


def test_a_measured_task_records_its_credits(need_data):
    need_data("outdoor", "trolley", "labyrinth", "isas", "lund")
    result = benchmark.run("track-measured", built_in="gated EKF", trolley_every=25)
    assert len(result.record["credits"]) == 5
    assert "% Data: Pfeifer" in result.to_latex()


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("unused")  # so that the command's change to the path is undone
    (tmp_path / "mine.py").write_text(FILE)
    (tmp_path / "broken.py").write_text("x = 1\nimport absent_module\n")
    (tmp_path / "beside_the_method.py").write_text("DELAY_S = 3e-8\n")
    return tmp_path


def test_the_command_writes_every_file(mine, capsys):
    methods = ["--method", "mine.py:late", "--method", "mine.py:Late"]
    words = [*methods, *FLAGS, "--sweep", "by_s", "-1e-9,0", "--jobs", "2", "--out", "a/b"]
    assert main(["compare", "toa-yin", *words]) == 0
    assert "best built-in" in capsys.readouterr().out
    written = {path.name for path in (mine / "a/b").glob("[!.]*")}
    assert written == {
        "scores.csv",
        "trials.csv",
        "table.tex",
        "figure.pdf",
        "figure.png",
        "record.json",
    }
    scores = (
        pd.read_csv(mine / "a/b/scores.csv").query("case == 'all'").set_index(["method", "by_s"])
    )
    assert scores.score["late", 0] == scores.score["Late", 0] != scores.score["late", -1e-9]
    assert not scores.failed[["late", "Late"]].any()
    record = json.loads((mine / "a/b/record.json").read_text())
    assert (record["seed"], record["parameters"]["n_trials"]) == (0, 4)
    assert {"uwbkit", "numpy"} <= set(record["versions"])


def test_the_list_has_every_task(capsys):
    assert main(["compare", "--list"]) == 0
    assert re.findall(r"^(\S+): ", capsys.readouterr().out, re.MULTILINE) == list(benchmark.TASKS)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("toa", "choose from toa-yin"),
        ("toa-yin --method absent.py:f", "no file absent.py"),
        ("toa-yin --method mine.py", "FILE.py:NAME"),
        ("toa-yin --method mine.py:f", "Late, late, narrow"),
        ("toa-yin --method broken.py:f", "absent_module' (broken.py, line 2)"),
        ("toa-yin --method mine.py:narrow", "must be f(frames, *, sample_rate_hz, guard_s, pulse)"),
        ("toa-yin --method mine.py:DELAY_S", "must be f(frames"),
        ("track-scatter --method mine.py:late", "must be f(log, anchors"),
        ("nlos-simulated --method mine.py:late", "must be a scikit-learn classifier"),
        ("toa-yin -p n_trails 3", "the task has seed"),
        ("toa-yin -p n_trials 1000000", "n_trials = 1000000"),
        ("toa-yin -p n_trials {[1]}", "n_trials = '{[1]}'"),
        ("track-site -p duration_s 3600 -p rate_hz 100", "there must be 1 to 200,000"),
        ("toa-yin -p jobs 3", "-p cannot set jobs"),
        ("toa-yin --sweep n_frames 20,many", "n_frames = 'many'"),
        ("toa-yin --jobs 0", "--jobs must be from 1"),
        ("toa-yin --built-in best", "--built-in takes one or more of: entropy-printed"),
        ("toa-yin --sweep seed 1,1", "--sweep takes 1 to 100 different values"),
        ("toa-yin --out mine.py/here", "not a folder"),
        ("toa-measured", "uwbkit data apartment"),
    ],
)
def test_a_bad_request_gets_one_line_and_writes_nothing(words, advice, mine, monkeypatch, capsys):
    monkeypatch.setenv("UWBKIT_DATA", str(mine / "no data"))
    assert main(["compare", "--out", "out", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert advice in line
    assert not (mine / "out").exists()


@pytest.mark.parametrize(
    ("methods", "advice"),
    [
        ({"auto": lambda frames, **_: 0}, "give yours another"),
        ({"two\nlines": lambda frames, **_: 0}, "printable"),
        ([LogisticRegression()], "dictionary"),
        ({"mine": lambda frames, lock=threading.Lock(), **_: 0}, "set `jobs` to 1"),  # noqa: B008
    ],
)
def test_bad_methods_are_refused(methods, advice):
    with pytest.raises(ValueError, match=advice):
        benchmark.run("toa-yin", methods, jobs=2, **TOA)


def test_an_edited_table_is_kept_and_refused_before_the_work(tmp_path, capsys, monkeypatch):
    result = benchmark.run("toa-yin", **TOA)
    result.save(tmp_path)
    result.save(tmp_path)
    (tmp_path / "table.tex").write_text("edited")
    with pytest.raises(ValueError, match=r"will not replace table\.tex in"):
        result.save(tmp_path)
    monkeypatch.setattr(benchmark, "run", None)
    assert main(["compare", "toa-yin", "--out", str(tmp_path)]) == 2
    assert "table.tex" in capsys.readouterr().err
    assert (tmp_path / "table.tex").read_text() == "edited"
