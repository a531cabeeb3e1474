"""A long wait says what it is for, and a short one says nothing."""

import time

import pytest

from uwbkit import progress
from uwbkit.error_law import ErrorLaw
from uwbkit.montecarlo import run_tasks
from uwbkit.positioning import posterior_position
from uwbkit.progress import waiting
from uwbkit.tracking import track_particles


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


def test_many_fixes_and_long_tracks_say_so(impatient, rng, monkeypatch, capfd):
    law, anchor_m = ErrorLaw.fit(rng.normal(5, 0.1, 200), 5), [[0, 0], [6, 0], [0, 8]]
    typical, shown = ErrorLaw.typical_log_likelihood, []

    def slow(*arguments):
        shown.append(until_shown(text, lambda: capfd.readouterr().err))
        return typical(*arguments)

    monkeypatch.setattr(ErrorLaw, "typical_log_likelihood", slow)
    text = "posterior positions, 0 of 1 done"
    posterior_position(anchor_m, [5, 5, 5], law)
    text = "particle filter on 3 ranges"
    track_particles([0, 0, 1], anchor_m, [5, 5, 5], law, rng)
    assert shown == [True, True]


def test_a_short_wait_is_silent(capfd):
    with waiting("nothing"):
        pass
    assert capfd.readouterr() == ("", "")
