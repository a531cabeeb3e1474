import shutil
from pathlib import Path

from tools import leaderboard
from uwbkit import benchmark


def test_a_new_task_without_its_data_gets_a_section_that_says_what_to_run(tmp_path, monkeypatch):
    page = Path(shutil.copy(leaderboard.PAGE, tmp_path))
    monkeypatch.setattr(leaderboard, "PAGE", page)
    monkeypatch.setattr(leaderboard, "section", "\n### {}\n\nscored\n".format)
    monkeypatch.setattr("uwbkit.datasets.is_present", lambda name: False)
    monkeypatch.setitem(benchmark.TASKS, "toa-new", benchmark.TASKS["toa-measured"])
    leaderboard.rewrite()
    last = page.read_text(encoding="utf-8").split("\n### ")[-1]
    assert last.startswith("toa-new\n\nNot scored yet: run `make data`")
