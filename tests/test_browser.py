"""Real JupyterLab in a real browser."""

import shutil

import nbformat
import pytest
from playwright.sync_api import expect

from tests.lab import PATIENCE_MS, finish, opened, start
from uwbkit.resources import NOTEBOOKS

NOTEBOOK = "01_channel_model.ipynb"


@pytest.fixture
def page(tmp_path):
    with opened(shutil.copyfile(NOTEBOOKS / NOTEBOOK, tmp_path / NOTEBOOK)) as page:
        yield page


@pytest.mark.browser
def test_the_slider_cell_runs_alone_and_redraws_the_picture(page):
    page.locator(".jp-CodeCell .cm-content", has_text="Chapter.sliders").click()
    start(page, "notebook:run-cell")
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
def test_progress_shows_and_leaves_nothing_in_a_reopened_notebook(page, tmp_path):
    start(page, "notebook:run-all-cells")
    page.get_by_text("chunk/s").first.wait_for()
    finish(page)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    start(page, "docmanager:save")
    finish(page)

    saved = nbformat.read(tmp_path / NOTEBOOK, 4)
    nbformat.validate(saved)
    with_widgets = [
        cell.source for cell in saved.cells if "widget-view" in str(cell.get("outputs"))
    ]
    assert [source.splitlines()[-1] for source in with_widgets] == ["Chapter.sliders(PANEL)"]
    page.reload()
    page.locator(".widget-output img").wait_for()
    expect(page.get_by_text("model not found")).to_have_count(0)
    expect(page.get_by_text("chunk/s")).to_have_count(0)
