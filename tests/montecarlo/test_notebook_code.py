"""Code typed in a notebook is cached by value, and its results are never stale."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.montecarlo.study import notebook
from uwbkit.montecarlo import cached, run_tasks
from uwbkit.montecarlo.keys import Hasher, NeverCached

PAGE = """
import enum, functools, typing
from dataclasses import dataclass, field
import numpy as np, pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.svm import SVR
from uwbkit import kalman
from uwbkit.plots.style import styled

GAIN = 101
NAMES = {"alpha", "beta", "gamma", "delta"}
TABLE = pd.DataFrame({"x": [102, 1], "kind": pd.Categorical(["a", "b"]), "name": ["c", "d"]})
LOWEST = 103

class Side(enum.Enum):
    LEFT = 104

class Pair(typing.NamedTuple):
    first: int = 105

@dataclass(frozen=True)
class Setting:
    offset: float = 106
    rule: typing.Callable = lambda x: x + 107
    more: list = field(default_factory=lambda: [108])

    @property
    def doubled(self):
        return 109 * self.offset

    @functools.cached_property
    def kept(self):
        return 110

class Model(RegressorMixin, BaseEstimator):
    def __init__(self, scale=111):
        super().__init__()
        self.scale = scale

    def fit(self, x, y, weights=None):
        self.svr_ = SVR().fit(x, y)
        return self

    def predict(self, x):
        return GAIN * self.scale + 112

def even(n):
    return 113 if n == 0 else odd(n - 1)

def odd(n):
    return 114 if n == 0 else even(n - 1)

def adder(amount):
    return lambda x, extra=115, *, last=116: x + amount + extra + last

add = functools.partial(adder(117), extra=118)

@styled
def draw():
    return Figure(figsize=(119, 1))

def work(x):
    assert kalman and "alpha" in {"alpha", "beta", "gamma"}
    above = len(TABLE.query("x > @LOWEST")) if x < 0 else 0
    parts = [add(x), even(3), Side.LEFT.value, Pair().first, Setting().doubled, above, len(NAMES)]
    model = Model().fit([[0], [1]], [0, 1])
    return sum(part for part in parts) + model.predict(x) + draw().get_figwidth() + TABLE.x.sum()
"""


def key(value):
    return Hasher().key(value)


@pytest.mark.parametrize("number", range(101, 120))
def test_any_edit_that_the_function_reaches_changes_its_key(number):
    keys = {key(notebook(page)["work"]) for page in (PAGE, PAGE.replace(str(number), "7"))}
    assert len(keys - {None}) == 2


def test_the_key_ignores_lines_other_globals_and_earlier_use(monkeypatch):
    page = notebook("\n\nunrelated = 1\n" + PAGE)
    monkeypatch.setenv("UWBKIT_JOBS", "2")
    assert run_tasks(page["work"], [(1,), (2,)]) == [page["work"](1), page["work"](2)]
    assert key(page["work"]) == key(notebook(PAGE)["work"])


def test_a_new_process_finds_the_result_whatever_its_hash_seed():
    script = f"{PAGE}\nfrom uwbkit.montecarlo import cached\n"
    script += "print(cached(lambda: print('ran') or (work(1), Pair(3)))[1])"
    outputs = [
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, text=True
        ).split()
        for seed in "12"
    ]
    assert outputs == [["ran", "Pair(first=3)"], ["Pair(first=3)"]]


def test_functions_that_call_each_other_are_each_keyed_in_full():
    def second_key(page):
        hasher, names = Hasher(), notebook(page)
        hasher.key(names["even"])
        return hasher.key(names["odd"])

    assert second_key(PAGE) != second_key(PAGE.replace("113", "7"))


def test_equal_data_has_one_key_and_other_data_has_another():
    block = pd.DataFrame(np.arange(4.0).reshape(2, 2), columns=["a", "b"])
    assert key(block) == key(pd.DataFrame({"a": [0.0, 2.0]}).assign(b=[1.0, 3.0]))
    shared = [1.5]
    assert key([shared, shared]) == key([[1.5], [1.5]])
    different = [
        *(1, 1.0, True, "1", b"1", (1,), [1], {1}, {1: 1}, np.int64(1), np.array([1]), np.ones(1)),
        *(block, block.T, block[::-1], block.rename_axis("row"), block.astype("float32")),
        *(block.set_index(["a", "b"]), block.a, block.a.rename("c"), {1: 2, 3: 4}, {3: 4, 1: 2}),
        *(pd.Categorical(["a"], order) for order in (["a", "b"], ["b", "a"])),
        *(pd.array([2**60 + last, None], "Int64") for last in (0, 1)),
        *(pd.to_datetime([day]) for day in ("2020-01-01", "2020-01-02")),
        *(np.ma.array([1, 2], mask=[0, hidden]) for hidden in (0, 1)),
    ]
    assert len({key(value) for value in different} - {None}) == len(different)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_result_keeps_the_notebooks_class_and_the_class_its_globals(jobs, monkeypatch):
    monkeypatch.setenv("UWBKIT_JOBS", jobs)
    page = notebook(PAGE)
    for gain in (1, 2, 1):
        page["GAIN"] = gain
        for model in run_tasks(page["Model"], [(3,), (3,)]):
            assert type(model) is page["Model"]
            assert model.predict(0) == 3 * gain + 112


@pytest.mark.parametrize(
    "cell",
    [
        "import numpy as np\ndef work(): return np.random.normal()",
        "import numpy as np\ndef work(): return np.random.default_rng().normal()",
        "from numpy.random import default_rng\ndef work(): return default_rng().normal()",
        "from numpy.random import normal\ndef work(): return normal()",
        "import numpy as np\nrng = np.random.default_rng(0)\ndef work(): return rng.normal()",
        "from random import random\ndef work(): return random()",
        "import time\ndef work(): return time.time()",
        "import os\ndef work(): return os.environ.get('HOME')",
        "import yaml\ndef work(): return yaml.safe_load('1')",
        "def work():\n    import tests.montecarlo.study",
        "from tests.montecarlo.study import calls\ndef work(): return calls.__name__",
        "x = 1\ndef work(): return globals()['x']",
        "def work():\n    global x\n    x = 1",
        "import functools\n@functools.cache\ndef work(): return 1",
    ],
)
def test_what_cannot_be_known_is_never_cached(cell, cache_folder):
    cached(notebook(cell)["work"])
    assert not cache_folder.exists()


def test_user_code_is_never_cached_even_as_a_global(cache_folder):
    page = notebook("def work(): return bool(method)")
    page["method"] = NeverCached()
    assert cached(page["work"]) == 1
    assert not cache_folder.exists()


def test_workers_see_a_reloaded_module(tmp_path, monkeypatch):
    monkeypatch.setenv("UWBKIT_JOBS", "2")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for gain in (2, 30):
        (tmp_path / "own_helper.py").write_text(f"def scale(x): return {gain} * x")
        importlib.reload(importlib.import_module("own_helper"))
        page = notebook("import own_helper\ndef work(x): return own_helper.scale(x)")
        assert run_tasks(page["work"], [(1,), (2,)]) == [gain, 2 * gain]


@pytest.mark.parametrize(
    "body",
    [
        "pd.read_csv(folder / 'a.csv').x.sum()",
        "cached(pd.read_csv, folder / 'a.csv').x.sum()",
        "sum(int(path.stem[1:] or 0) for path in folder.glob('*.csv'))",
    ],
)
def test_a_result_lasts_until_a_file_that_it_read_changes(body, tmp_path, capsys):
    work = notebook(
        "import pandas as pd\nfrom uwbkit.montecarlo import cached",
        f"def work(folder): return print('ran') or {body}",
    )["work"]
    (folder := tmp_path / "inputs").mkdir()
    for value in (0, 25):
        (folder / "a.csv").write_text(f"x\n{value}\n")
        (folder / f"b{value}.csv").touch()
        assert cached(work, folder) == cached(work, folder) == value
        assert capsys.readouterr().out == "ran\n"


def test_an_unseeded_library_call_gives_what_a_rerun_would(monkeypatch, tmp_path):
    work = notebook("from scipy import stats\ndef work(_): return stats.norm.rvs()")["work"]
    first = run_tasks(work, [(1,), (2,)])
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("UWBKIT_JOBS", "2")
    assert run_tasks(work, [(1,), (2,)]) == first
    assert first[0] != first[1]
