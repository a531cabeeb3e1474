"""The README and the manual say what the product does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tools import leaderboard, summary
from tools.links import broken_links
from uwbkit import benchmark
from uwbkit.benchmark.running import task_type
from uwbkit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("data/*.md")]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for command in re.findall(r"^\$ uwbkit (.*)", code.replace("\\\n", " "), re.MULTILINE):
            words = shlex.split(command, comments=True)
            assert words[0] != "data", "tests never download: show this in a `text` block"
            assert main(words) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_sites_check_finds_a_missing_page_image_and_anchor(tmp_path):
    (tmp_path / "b.html").write_text('<p id="here">')
    links = ["b.html#here", "b.html#gone", "c.html", "#", "#gone", "https://example.org/x#y"]
    anchors = "".join(f'<a href="{link}"></a>' for link in links)
    (tmp_path / "a.html").write_text(anchors + '<img src="d.png">')
    expected = ["#gone", "b.html#gone", "c.html", "d.png"]
    assert broken_links(tmp_path) == [f"a.html: {link}" for link in expected]


def test_the_readme_lists_every_page_and_notebook():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    paths = [*ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    assert [path for path in paths if f"({path.relative_to(ROOT).as_posix()})" not in readme] == []


def test_headlines_and_the_ledger_page_equal_the_outputs_that_nbval_checks():
    for path, content in summary.generated_files().items():
        assert path.read_bytes() == content, f"{path.name} is out of date: run `make refresh`"


@pytest.mark.parametrize("task", benchmark.TASKS)
def test_the_leaderboard_equals_a_fresh_run(task, need_data):
    need_data(*task_type(task).datasets)
    page = leaderboard.PAGE.read_text(encoding="utf-8")
    assert leaderboard.section(task) in page, "out of date: run `make refresh ARGS=09`"


def test_without_data_the_leaderboard_keeps_its_measured_sections(tmp_path, monkeypatch):
    page = Path(shutil.copy(leaderboard.PAGE, tmp_path))
    monkeypatch.setattr(leaderboard, "PAGE", page)
    monkeypatch.setattr(leaderboard, "section", "\n### {}\n\nnew\n".format)
    monkeypatch.setattr("uwbkit.datasets.is_present", lambda name: False)
    before = page.read_text(encoding="utf-8").split("\n### ")
    leaderboard.rewrite()
    pairs = zip(before, page.read_text(encoding="utf-8").split("\n### "), strict=True)
    changed = [new.split()[0] for old, new in pairs if new != old]
    assert changed == [task for task in benchmark.TASKS if "measured" not in task]
