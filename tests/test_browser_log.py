"""A reader tracks a capture of their own in JupyterLab."""

import shutil

import nbformat
import pandas as pd
import pytest

from tests.lab import running
from uwbkit.logtrack import score_track
from uwbkit.resources import DATA, NOTEBOOKS

NOTEBOOK = "08_your_own_log.ipynb"
TYPED = {
    "log_file": "capture.txt",
    "anchors_file": "anchors.csv",
    "track_file": "track.csv",
    "height_m": 1.2,
}


@pytest.mark.browser
def test_notebook_08_saves_the_track(tmp_path):
    for name in ("capture.txt", "anchors.csv"):
        shutil.copy(DATA / "example" / name, tmp_path)
    notebook = nbformat.read(NOTEBOOKS / NOTEBOOK, as_version=4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    for name, value in TYPED.items():
        cell.source = cell.source.replace(f"{name} = None", f"{name} = {value!r}")
    nbformat.write(notebook, tmp_path / NOTEBOOK)
    with running(tmp_path / NOTEBOOK) as page:
        saved = page.locator(".jp-OutputArea-output", has_text="Saved")
        saved.or_(
            page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        ).first.wait_for()
        track = pd.read_csv(tmp_path / "track.csv")
        assert f"Saved {len(track):,} rows" in saved.inner_text()
    assert score_track(track, pd.read_csv(DATA / "example" / "truth.csv")).rmse_m < 0.1
