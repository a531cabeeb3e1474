"""Real JupyterLab in a real browser."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.lab import PATIENCE_MS, finish, opened, start
from uwbkit.resources import NOTEBOOKS

NOTEBOOK = "01_channel_model.ipynb"
# Progress appears only after a few seconds, and the notebook's own trials may finish sooner.
# So this cell waits until the test has seen its progress line and made the file `seen`.
LONG_WAIT = """
import os, time
from uwbkit.progress import waiting
with waiting("half done"):
    while not os.path.exists("seen"):
        time.sleep(0.1)
"""


@pytest.fixture
def page(tmp_path, first_cells):
    notebook = nbformat.read(NOTEBOOKS / NOTEBOOK, 4)
    notebook.cells[:0] = map(nbformat.v4.new_code_cell, first_cells)
    nbformat.write(notebook, path := tmp_path / NOTEBOOK)
    with opened(path) as page:
        yield page


@pytest.mark.browser
@pytest.mark.parametrize("first_cells", [[]], ids=["unchanged"])
def test_a_slider_redraws_the_picture(page):
    start(page, "notebook:run-all-cells")
    finish(page)
    before = page.locator(".widget-output img").get_attribute("src")
    handle = page.locator(".noUi-handle").first
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 120, box["y"], steps=5)
    page.mouse.up()
    expect(page.locator(f".widget-output img:not([src='{before}'])")).to_be_visible(
        timeout=PATIENCE_MS
    )
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


@pytest.mark.browser
@pytest.mark.parametrize("first_cells", [[LONG_WAIT]], ids=["with a long wait"])
def test_progress_shows_and_leaves_nothing_in_a_reopened_notebook(page, tmp_path):
    start(page, "notebook:run-all-cells")
    page.get_by_text("half done (").wait_for()
    (tmp_path / "seen").touch()
    finish(page)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    start(page, "docmanager:save")
    finish(page)

    saved = nbformat.read(tmp_path / NOTEBOOK, 4)
    nbformat.validate(saved)
    with_widgets = [
        cell.source for cell in saved.cells if "widget-view" in str(cell.get("outputs"))
    ]
    assert [source.splitlines()[-1] for source in with_widgets] == ["chapter.sliders(one_link)"]
    page.reload()
    page.locator(".widget-output img").wait_for()
    expect(page.get_by_text("model not found")).to_have_count(0)
    expect(page.get_by_text(" done (")).to_have_count(0)


@pytest.mark.browser
def test_an_edit_to_the_method_in_notebook_02_changes_its_result(tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "02_entropy_toa.ipynb", 4)
    last = next(k for k, cell in enumerate(notebook.cells) if "chapter.agreement(" in cell.source)
    del notebook.cells[last + 1 :]
    for cell in notebook.cells:
        cell.get("outputs", []).clear()
    nbformat.write(notebook, path := tmp_path / "02.ipynb")
    method = next(cell.source for cell in notebook.cells if "def threshold_of" in cell.source)

    def run_and_read():
        start(page, "notebook:run-all-cells")
        finish(page)
        picture = page.locator(".jp-OutputArea img").last.get_attribute("src")
        return picture, page.locator(".jp-OutputArea table").last.inner_text()

    with opened(path) as page:
        before = run_and_read()
        expect(page.get_by_text("on this page agrees with")).to_have_count(1)
        page.locator(".jp-CodeCell .cm-content", has_text="def threshold_of").click()
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(method.replace("return a * sigma", "return 0.1 * a * sigma"))
        after = run_and_read()
        assert before[0] != after[0] and before[1] != after[1]
        expect(page.get_by_text("on this page differs from")).to_have_count(1)
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
