"""A score is never stale, and does not depend on where it was computed."""

import importlib
import sys

import pandas as pd

from tests.benchmark.small import TOA
from uwbkit import benchmark
from uwbkit.montecarlo import fingerprint, run_tasks

SOURCE = "DELAY_S = {}\ndef late(frames, **receiver):\n    return DELAY_S\n"


def answers_m(method, **options):
    settings = TOA | {"snr_db": (0, 10)}
    trials = benchmark.run(
        "toa-yin", {"mine": method}, built_in="max-energy", **settings, **options
    ).trials
    mine = trials[trials.method == "mine"]
    return set((mine.true_m + mine.error_m).round())


def written(folder, name, delay_s, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (folder / f"{name}.py").write_text(SOURCE.format(delay_s))
    return importlib.reload(importlib.import_module(name))


def test_a_closure_a_global_and_an_edit_all_count_on_any_number_of_jobs(tmp_path, monkeypatch):
    for jobs in (1, 2):
        for delay_s in (1e-8, 2e-8):
            assert answers_m(lambda f, d=delay_s, **_: d, jobs=jobs) == {round(delay_s * 3e8)}
            module = written(tmp_path, "edited_method", delay_s, monkeypatch)
            assert answers_m(module.late, jobs=jobs) == {round(delay_s * 3e8)}
        module.DELAY_S = 3e-8
        assert answers_m(module.late, jobs=jobs) == {9}


def test_an_installed_package_is_never_cached(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "LIBRARY_FOLDERS", (*fingerprint.LIBRARY_FOLDERS, tmp_path))
    for delay_s in (1e-8, 2e-8):
        module = written(tmp_path, "installed_method", delay_s, monkeypatch)
        assert run_tasks(module.late, [(0,)]) == [delay_s]
        assert answers_m(module.late, jobs=2) == {round(delay_s * 3e8)}


def test_only_the_built_in_methods_are_cached(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path))

    def run():
        return benchmark.run("toa-yin", {"mine": lambda f, **_: print("called") or 0}, **TOA)

    first = run()
    monkeypatch.setattr("uwbkit.tasks.toa.Estimator.on", lambda *_: print("called") or 0.0)
    pd.testing.assert_frame_equal(run().scores, first.scores)
    assert capfd.readouterr().out.count("called") == 2 * TOA["n_trials"]
    assert len(list(tmp_path.iterdir())) == 1
