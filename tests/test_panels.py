import importlib
import io
import pkgutil

import pytest

from uwbkit import panels

NAMES = [module.name for module in pkgutil.iter_modules(panels.__path__)]
NAMES.remove("controls")


def test_six_notebooks_have_a_panel():
    assert len(NAMES) == 6


def picture(panel, values):
    pixels = io.BytesIO()
    panel.draw(**{**panel.defaults, **values}).savefig(pixels, format="raw", dpi=40)
    return pixels.getvalue()


# Resource warnings come whenever garbage is collected, from what earlier tests left.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_each_control_changes_the_picture_and_works_at_its_ends(name):
    panel = importlib.import_module(f"uwbkit.panels.{name}").PANEL
    for argument, control in panel.controls.items():
        assert control.widget().value == pytest.approx(control.value)
        pictures = {picture(panel, {argument: value}) for value in control.ends}
        assert len(pictures) == len(control.ends), argument
    corners = [{name: c.ends[end] for name, c in panel.controls.items()} for end in (0, -1)]
    assert picture(panel, corners[0]) != picture(panel, corners[1])
