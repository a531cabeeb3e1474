"""Every notebook's sliders, after only the cells that they need."""

import io

import nbformat
import pytest

from tests.experiments.page import Page
from uwbkit.experiments.charts import Chart
from uwbkit.experiments.runner.cells import needed_cells
from uwbkit.plots.style import styled
from uwbkit.resources import NOTEBOOKS

WITH_SLIDERS = sorted(p.stem for p in NOTEBOOKS.glob("*.ipynb") if b".sliders(" in p.read_bytes())


def panel_of(name, monkeypatch):
    notebook, page = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4), Page(name, monkeypatch)
    sources = [cell.source for cell in notebook.cells]
    set_up, sliders = (
        next(k for k, source in enumerate(sources) if text in source)
        for text in ("Chapter(Settings", "chapter.sliders(")
    )
    page.run(*(sources[k] for k in needed_cells(notebook, sliders) if k > set_up))
    return page.chapter.sliders.call_args.args[0]


def picture(panel, values):
    drawn, pixels = styled(panel.draw)(**panel.defaults | values), io.BytesIO()
    (drawn.draw() if isinstance(drawn, Chart) else drawn).savefig(pixels, format="raw", dpi=40)
    return pixels.getvalue()


# Resource warnings come whenever garbage is collected, from what earlier tests left.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", WITH_SLIDERS)
def test_each_control_changes_the_picture_and_works_at_its_ends(name, monkeypatch):
    panel = panel_of(name, monkeypatch)
    # Notebook 11's choice of anchor moves nothing by itself, so the others start off their rest.
    start = {"dx_m": 1} if "dx_m" in panel.controls else {}
    for argument, control in panel.controls.items():
        assert control.widget().value == pytest.approx(control.value)
        pictures = {picture(panel, start | {argument: value}) for value in control.ends}
        assert len(pictures) == len(control.ends), argument
    corners = [{name: c.ends[end] for name, c in panel.controls.items()} for end in (0, -1)]
    assert picture(panel, corners[0]) != picture(panel, corners[1])
