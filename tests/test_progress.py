"""A long wait says what it is for, and a short one says nothing."""

import time

import pytest

from uwbkit import progress
from uwbkit.montecarlo import run_tasks
from uwbkit.progress import waiting


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("UWBKIT_JOBS", "1")
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    for name in ("_QUIET_S", "_REDRAW_S", "_PIPE_S"):
        monkeypatch.setattr(progress, name, 0.01)


def until_shown(text, read):
    for _ in range(2000):
        if text in read():
            return True
        time.sleep(0.01)
    return False


def test_a_pipe_gets_lines_even_while_one_task_is_slow(impatient, capfd):
    def task(number):
        return until_shown(f"study: work, {number} of 2 done (", lambda: capfd.readouterr().err)

    with waiting("study"):
        assert run_tasks(task, [(0,), (1,)], label="work") == [True, True]


def test_a_kernel_leaves_its_status_for_the_runner(impatient, tmp_path, monkeypatch, capfd):
    (file := tmp_path / "status").touch()
    monkeypatch.setenv("UWBKIT_STATUS_FILE", str(file))
    with waiting("tuning"):
        assert until_shown("tuning", file.read_text)
    assert (file.read_text(), capfd.readouterr().err) == ("", "")


def test_a_short_wait_is_silent(capfd):
    with waiting("nothing"):
        pass
    assert capfd.readouterr() == ("", "")
