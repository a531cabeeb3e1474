import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.montecarlo.study import Cell, calls, trial
from uwbkit.cli import main
from uwbkit.montecarlo import cache, run_tasks, run_trials, trial_rng

ROOT = Path(__file__).parents[2]


def run(cells, n_trials=6, seed=0, **options):
    return run_trials(trial, cells, n_trials=n_trials, seed=seed, **{"chunk_size": 2, **options})


def test_tables_are_byte_identical_for_any_number_of_jobs(monkeypatch):
    serial = run([Cell(1), Cell(2)]).to_csv()
    cache.shrink(0)
    monkeypatch.setenv("UWBKIT_JOBS", "2")
    assert run([Cell(1), Cell(2)]).to_csv() == serial


def test_a_trials_value_depends_on_its_seed_cell_and_number_alone():
    few = run([Cell(1)], n_trials=3)["value"].tolist()
    more = run([Cell(3), Cell(np.float64(1))], n_trials=7, chunk_size=5)
    assert more["value"].tolist()[7:10] == few
    assert run([Cell(1)], n_trials=2, first_trial=1)["value"].tolist() == few[1:]
    assert trial(Cell(1), trial_rng(0, Cell(1), 2))["value"] == pytest.approx(few[2])
    assert (more["value"] / more["scale"]).round(6).is_unique
    assert not set(run([Cell(1)], seed=1)["value"]) & set(few)


def test_only_new_chunks_are_computed(tmp_path):
    log = tmp_path / "calls"
    first = run([Cell(1, str(log))])
    pd.testing.assert_frame_equal(run([Cell(1, str(log))]), first)
    assert len(calls(log)) == 6
    run([Cell(1, str(log))], n_trials=8)
    assert len(calls(log)) == 8


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:-40] + b"?" + data[-39:]],
)
def test_a_damaged_entry_is_recomputed(damage, cache_folder, tmp_path):
    cells = [Cell(1, str(tmp_path / "calls"))]
    first = run(cells)
    entry = next(cache_folder.iterdir())
    entry.write_bytes(damage(entry.read_bytes()))
    pd.testing.assert_frame_equal(run(cells), first)
    assert len(calls(tmp_path / "calls")) == 8


def test_an_edit_of_the_package_or_its_data_recomputes(tmp_path):
    for folder in ("uwbkit", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__py*"))
    start = "import time; from uwbkit import units; from uwbkit.montecarlo import cached\n"
    work = "print(cached(lambda: print('ran') or getattr(units, 'ADDED', 1)))"

    def output(before=""):
        command = [sys.executable, "-B", "-c", f"{start}{before}\n{work}"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert output() == ["ran", "1"]
    (tmp_path / "data/.ipynb_checkpoints").mkdir()  # an editor's copies are not source
    (tmp_path / "data/.ipynb_checkpoints/models-checkpoint.toml").touch()
    assert output() == ["1"]
    # An edit under a running kernel must not file the old code's answer under the new source.
    edit = "with open('uwbkit/units.py', 'a') as file: file.write('ADDED = 2')"
    assert output(f"time.sleep(0.05)\n{edit}") == ["ran", "1"]
    assert output() == ["ran", "2"]
    with (tmp_path / "data/channel_models.toml").open("a") as file:
        file.write("# edited")
    assert output() == ["ran", "2"]


def test_without_a_writable_folder_everything_runs(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path / "file" / "cache"))
    assert run_tasks(abs, [(-1,), (-2,)]) == [1, 2]

    def no_home(name):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("UWBKIT_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_path", no_home)
    assert run_tasks(Path.read_text, [(tmp_path / "file",)]) == [""]


def test_tables_are_keyed_by_content():
    sums = [run_tasks(np.sum, [(pd.Series([1, x], index=["a", "b"]),)]) for x in (2, 3, 2)]
    assert sums == [[3], [4], [3]]


def start_study(log):
    script = (
        "from tests.montecarlo.study import *; from uwbkit.montecarlo import run_trials\n"
        f"cells = [Cell(1, {str(log)!r}, 0.05)]\n"
        "print(run_trials(trial, cells, n_trials=40, seed=0, chunk_size=2).to_csv(), end='')"
    )
    return subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE)


def test_a_killed_run_resumes_and_two_at_once_agree(tmp_path):
    log = tmp_path / "calls"
    with start_study(log) as killed:
        while len(calls(log)) < 9 and killed.poll() is None:
            time.sleep(0.01)
        killed.kill()
    log.unlink()
    with start_study(log) as one, start_study(log) as two:
        tables = [process.communicate()[0].decode() for process in (one, two)]
        assert max(calls(log).count(str(process.pid)) for process in (one, two)) <= 32
    cache.shrink(0)
    assert tables[0] == tables[1] == run([Cell(1, str(log), 0.05)], n_trials=40).to_csv()


def test_the_cache_keeps_its_limit_and_clears_only_its_own_files(cache_folder, monkeypatch, capsys):
    monkeypatch.setenv("UWBKIT_CACHE_MB", "2")
    run_tasks(np.zeros, [(100_000,)])
    (oldest,) = cache_folder.iterdir()
    os.utime(oldest, (0, 0))
    (cache_folder / "thesis.tex").write_text("mine")
    run_tasks(np.zeros, [(100_001,), (100_002,)])
    assert not oldest.exists()
    assert main(["cache"]) == 0
    assert "1.6 MB of at most 2 MB" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert [path.name for path in cache_folder.iterdir()] == ["thesis.tex"]


def test_an_absurd_count_is_refused():
    with pytest.raises(ValueError, match="1 to 20,000,000 trials"):
        run([Cell(1)], n_trials=10**12)
