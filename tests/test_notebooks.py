"""What nbval cannot see in the committed notebooks."""

import dataclasses
import importlib
import re

import nbformat
import pytest

from uwbkit.experiments.runner.plan import Request, cell_values, notebook_names, plan_one
from uwbkit.resources import NOTEBOOKS

pytestmark = pytest.mark.parametrize("name", notebook_names())


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)


def test_it_was_executed_in_order_without_complaint(name):
    cells = [cell for cell in read(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert not [cell for cell in cells if "injected-parameters" in cell.metadata.get("tags", [])]


def test_each_figure_has_a_sentence_for_its_alt_text(name):
    outputs = [output for cell in read(name).cells for output in cell.get("outputs", [])]
    texts = [o.metadata["image/png"]["alt"] for o in outputs if "image/png" in o.get("data", {})]
    assert [text for text in texts if not text.endswith(".")] == []


def test_it_is_small_and_names_no_local_path(name):
    assert (NOTEBOOKS / f"{name}.ipynb").stat().st_size < 1.5e6
    assert str(NOTEBOOKS.parent) + "/" not in str(read(name))


def test_its_parameters_are_the_papers_and_quick_is_a_valid_change(name):
    settings_type = importlib.import_module(f"uwbkit.experiments.{name[3:]}").Settings
    values = cell_values(read(name))
    assert set(values) == {field.name for field in dataclasses.fields(settings_type)}
    assert settings_type(**values) == settings_type()
    has_claims = (NOTEBOOKS.parent / "data/claims" / f"{name}.toml").exists()
    assert plan_one(name, Request(quick=True)).departures or not has_claims


def test_its_links_lead_somewhere(name):
    prose = "\n".join(cell.source for cell in read(name).cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert targets
    assert [target for target in targets if not (NOTEBOOKS / target).exists()] == []
