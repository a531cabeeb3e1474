import importlib
import io
from pathlib import Path

import pytest

from uwbkit import experiments
from uwbkit.resources import NOTEBOOKS

NAMES = sorted(path.parent.name for path in Path(experiments.__file__).parent.glob("*/panel.py"))


def test_every_notebook_with_sliders_has_its_panel_tested():
    with_sliders = [p for p in NOTEBOOKS.glob("*.ipynb") if b".sliders(PANEL" in p.read_bytes()]
    assert sorted(path.stem[3:] for path in with_sliders) == NAMES != []


def picture(panel, values):
    pixels = io.BytesIO()
    panel.draw(**{**panel.defaults, **values}).savefig(pixels, format="raw", dpi=40)
    return pixels.getvalue()


# Resource warnings come whenever garbage is collected, from what earlier tests left.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_each_control_changes_the_picture_and_works_at_its_ends(name):
    panel = importlib.import_module(f"uwbkit.experiments.{name}.panel").PANEL
    for argument, control in panel.controls.items():
        assert control.widget().value == pytest.approx(control.value)
        pictures = {picture(panel, {argument: value}) for value in control.ends}
        assert len(pictures) == len(control.ends), argument
    corners = [{name: c.ends[end] for name, c in panel.controls.items()} for end in (0, -1)]
    assert picture(panel, corners[0]) != picture(panel, corners[1])
