"""Real JupyterLab in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.lab import PATIENCE_MS, running
from uwbkit.resources import NOTEBOOKS

NOTEBOOK = "01_channel_model.ipynb"


@pytest.mark.browser
def test_a_progress_bar_shows_and_a_slider_redraws_the_picture(tmp_path):
    shutil.copy(NOTEBOOKS / NOTEBOOK, tmp_path)
    with running(tmp_path / NOTEBOOK) as page:
        page.locator(".widget-hprogress").first.wait_for()

        picture = page.locator(".widget-output img")
        before = picture.get_attribute("src")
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
