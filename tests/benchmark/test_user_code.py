"""A user's method cannot spoil the comparison or its own score, whatever it does by accident."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.benchmark.small import NLOS, TOA
from tests.montecarlo.study import notebook
from uwbkit import benchmark
from uwbkit.cli import main
from uwbkit.tasks import user_code
from uwbkit.tasks.loop import MethodFailedWarning, Trial, run_methods
from uwbkit.tasks.task import Task
from uwbkit.tasks.user_code import MethodFile, UserCode

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each answer starts Python"),
    pytest.mark.filterwarnings("ignore::uwbkit.tasks.loop.MethodFailedWarning"),
]
FLAGS = [word for name, value in TOA.items() for word in ("-p", name, str(value))]


class AnyFunction(Task):
    accept = staticmethod(lambda method: method)


def asked(method, n_trials=3, **options):
    """The table of a method's answers to the questions 0, 1, ..., which are one batch."""
    trials = [Trial((number,), labels={"trial": number}) for number in range(n_trials)]
    methods = {"mine": UserCode("mine", method, AnyFunction, **options), "sound": abs}
    table = run_methods(methods, [partial(list, trials)], grade=lambda value, _: {"value": value})
    assert table.query("method == 'sound'").value.tolist() == list(range(n_trials))
    return table.query("method == 'mine'")


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, source):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)
        return MethodFile(Path(name), "method")

    return write


def compare(*words, out="out"):
    assert main(["compare", "toa-yin", *FLAGS, *words, "--out", out]) == 0
    return pd.read_csv(f"{out}/scores.csv").query("case == 'all'").set_index("method").score


MEMORIES = {
    "instance": "class method:\n def __call__(s, x): s.n = vars(s).get('n', 0) + 1; return s.n",
    "class": "class method:\n def __call__(s, x): method.n = getattr(s, 'n', 0) + 1; return s.n",
    "global": "n = 0\ndef method(x):\n global n; n += 1; return n",
    "list": "seen = []\ndef method(x): seen.append(x); return len(seen)",
    "default": "def method(x, seen=[]): seen.append(x); return len(seen)",
    "iterator": "import itertools\nn = itertools.count(1)\ndef method(x): return next(n)",
    "helper": "import helper\ndef method(x): helper.seen.append(x); return len(helper.seen)",
    "late import": "def method(x):\n from helper import seen; seen.append(x); return len(seen)",
    "library": "import math\ndef method(x): math.n = getattr(math, 'n', 0) + 1; return math.n",
    "library, imported late": "def method(x):\n import math\n"
    " setattr(math, 'n', getattr(math, 'n', 0) + 1); return math.n",
}


@pytest.mark.parametrize("place", MEMORIES)
def test_no_state_passes_from_one_answer_to_the_next(place, written):
    written("helper.py", "seen = []")
    assert asked(written("mine.py", MEMORIES[place])).value.tolist() == [1, 1, 1]


def test_repeating_the_last_answer_on_a_miss_gains_nothing():
    page = notebook("""
import numpy as np
def edge(frames, **receiver):
    return 3e-8 if frames[0, 0] > 0 else np.nan
class HoldLast:
    last_s = np.nan
    def __call__(self, frames, **receiver):
        self.last_s = np.fmax(self.last_s, edge(frames))
        return self.last_s
""")
    methods = {"edge": page["edge"], "hold": page["HoldLast"]()}
    trials = benchmark.run("toa-yin", methods, built_in="auto", **TOA | {"n_trials": 10}).trials
    failed = trials.pivot(index="trial", columns="method", values="failed")
    assert (failed.edge.diff() == 1).any()
    assert failed.hold.tolist() == failed.edge.tolist()


def test_no_process_is_tested_on_rows_that_it_learned_in_another_split():
    class Reporter:
        def fit(self, features, labels):
            pass

        def predict(self, features):
            raise RuntimeError(os.getpid())

    trials = benchmark.run("nlos-simulated", {"x": Reporter()}, built_in="logistic", **NLOS).trials
    processes = {problem.split()[1] for problem in trials.query("method == 'x'").problem}
    assert len(processes - {str(os.getpid())}) == NLOS["n_trials"]


def test_set_up_runs_once_and_a_method_without_state_keeps_its_process(written):
    source = "open('log', 'a').write('loaded ')\nfrom multiprocessing import current_process\n"
    method = written("mine.py", source + "def method(x): return current_process().pid")
    (process,) = set(asked(method).value)
    assert process != os.getpid()
    assert not psutil.pid_exists(process)
    assert Path("log").read_text() == "loaded "


def test_a_method_that_reaches_a_web_of_objects_is_copied_and_not_hashed(written):
    # Each list holds all the others, so there are 30! ways through them.
    source = "web = [[] for _ in range(30)]\nfor each in web: each += web\n"
    method = written("mine.py", source + "def method(x): web.append(x); return len(web)")
    assert asked(method).value.tolist() == [31, 31, 31]


def test_a_file_can_pickle_its_own_classes_and_keeps_its_process(written):
    source = "from multiprocessing import current_process\nfrom pickle import dumps, loads\n"
    source += "class Net: pass\ndef method(x): return loads(dumps(Net())) and current_process().pid"
    table = asked(written("mine.py", source))
    assert table.value.notna().all() and table.value.nunique() == 1


def test_global_random_numbers_differ_between_trials_and_repeat_between_runs():
    first, second = (asked(lambda _: np.random.rand()).value for _ in range(2))  # noqa: NPY002
    assert first.is_unique and first.tolist() == second.tolist()


def test_two_files_each_get_the_settings_beside_them(written):
    for folder, delay_s in (("v1", 1e-8), ("v2", 9e-8)):
        written(f"{folder}/settings.py", f"DELAY_S = {delay_s}")
        written(f"{folder}/mine.py", "import settings\ndef f(x, **_): return settings.DELAY_S")
    compare("--method", "v1/mine.py:f", "--method", "v2/mine.py:f", "--built-in", "auto")
    trials = pd.read_csv("out/trials.csv")
    range_m = (trials.true_m + trials.error_m).round().groupby(trials.method).max()
    assert range_m[["v1/mine.py:f", "v2/mine.py:f"]].tolist() == [3, 27]


def test_a_file_can_change_neither_a_built_in_score_nor_where_results_go(written, monkeypatch):
    source = "import os\nos.chdir('code')\nfrom uwbkit.tasks import toa\n"
    source += "toa.Estimator.on = lambda *_: 0.0\ntoa.SPEED_OF_LIGHT_M_S = 1\n"
    written("code/mine.py", source + "def f(frames, **_): return 0")
    scores = []
    for cache, words in (("used", ["--method", "code/mine.py:f"]), ("used", []), ("empty", [])):
        monkeypatch.setenv("UWBKIT_CACHE", str(Path(cache).resolve()))
        scores.append(compare(*words, "--built-in", "auto")["auto"])
    assert scores[0] == scores[1] == scores[2] < 0.5
    assert not Path("code/out").exists()


OUT_OF_MEMORY = """
import psutil, resource
limit = psutil.Process().memory_info().vms + 50 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
bytearray(200 * 2**20)
"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("import time; time.sleep(30)", "no answer within the timeout of 2 s"),
        ("import os; os._exit(0)", "its process ended"),
        ("import os; os.kill(os.getpid(), 9)", "ran out of memory"),  # as Linux would end it
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        (OUT_OF_MEMORY, "MemoryError"),
    ],
)
def test_a_hang_an_exit_or_a_lack_of_memory_costs_one_answer(fault, cause):
    def method(number):
        exec(fault if number == 1 else "")
        return number

    before = set(psutil.Process().children(recursive=True))
    with pytest.warns(MethodFailedWarning, match=cause):
        table = asked(method, timeout_s=2)
    np.testing.assert_array_equal(table.value.astype(float), [0, np.nan, 2])
    assert set(psutil.Process().children(recursive=True)) <= before


def test_the_command_takes_a_timeout_and_names_a_file_that_exits(written, capsys):
    written("slow.py", "import time\ndef f(frames, **_): time.sleep(30)")
    compare("--method", "slow.py:f", "--built-in", "auto", "--timeout", "0.05")
    assert "f failed: it gave no answer within the timeout of 0.05 s" in capsys.readouterr().out
    written("exits.py", "import os\nos._exit(0)")
    for words, advice in (
        (["--method", "exits.py:f"], "'f' does not load: its process ended"),
        (["--method", "slow.py:f", "--timeout", "0"], "--timeout must be above 0"),
    ):
        assert main(["compare", "toa-yin", *words, "--out", "refused"]) == 2
        assert advice in capsys.readouterr().err


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_typo_in_a_notebook_is_shown_with_its_line(jobs):
    page = notebook("def edge(frames, **receiver):\n    first = 1\n    return frist")
    shown = r"'mine' failed .* NameError: name 'frist' is not defined \(edge, line 3\)"
    with pytest.warns(MethodFailedWarning, match=shown):
        settings = TOA | {"snr_db": (0, 10), "jobs": jobs}
        benchmark.run("toa-yin", {"mine": page["edge"]}, built_in="max-energy", **settings)


def test_a_killed_run_leaves_no_method_running(written):
    source = "import os, time\ndef method(x):\n    open('id', 'w').write(f'{os.getpid()}.')\n"
    written("mine.py", source + "    time.sleep(120)")
    script = f"from {__name__} import *; asked(MethodFile(Path('mine.py'), 'method'))"
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": "."}
    with subprocess.Popen([sys.executable, "-c", script], env=variables) as run:
        while not (Path("id").exists() and Path("id").read_text().endswith(".")):
            assert run.poll() is None
            time.sleep(0.05)
        children = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert int(Path("id").read_text()[:-1]) in [child.pid for child in children]
    _, left = psutil.wait_procs(children, timeout=10)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)


def test_the_way_of_windows_and_macos_also_forgets(monkeypatch):
    monkeypatch.setattr(user_code, "_START_METHOD", "loky")
    assert asked(notebook(MEMORIES["list"])["method"], n_trials=2).value.tolist() == [1, 1]
