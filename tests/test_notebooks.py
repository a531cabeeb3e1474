"""What nbval cannot see in the committed notebooks."""

import ast
import dataclasses
import importlib
import re
import subprocess
import sys

import nbformat
import pytest

from uwbkit.experiments.runner.plan import Request, cell_values, notebook_names, plan_one
from uwbkit.resources import NOTEBOOKS

every_notebook = pytest.mark.parametrize("name", notebook_names())


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)


@every_notebook
def test_it_was_executed_in_order_without_complaint(name):
    cells = [cell for cell in read(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert not [cell for cell in cells if "injected-parameters" in cell.metadata.get("tags", [])]


@every_notebook
def test_each_figure_has_a_sentence_for_its_alt_text(name):
    outputs = [output for cell in read(name).cells for output in cell.get("outputs", [])]
    texts = [o.metadata["image/png"]["alt"] for o in outputs if "image/png" in o.get("data", {})]
    assert [text for text in texts if not text.endswith(".")] == []


@every_notebook
def test_it_is_small_and_names_no_local_path(name):
    assert (NOTEBOOKS / f"{name}.ipynb").stat().st_size < 1.5e6
    assert str(NOTEBOOKS.parent) + "/" not in str(read(name))


@every_notebook
def test_its_parameters_are_the_papers_and_quick_is_a_valid_change(name):
    settings_type = importlib.import_module(f"uwbkit.experiments.{name[3:]}").Settings
    values = cell_values(read(name))
    assert set(values) == {field.name for field in dataclasses.fields(settings_type)}
    assert settings_type(**values) == settings_type()
    has_claims = (NOTEBOOKS.parent / "data/claims" / f"{name}.toml").exists()
    assert plan_one(name, Request(quick=True)).departures or not has_claims


@every_notebook
def test_its_links_lead_somewhere(name):
    prose = "\n".join(cell.source for cell in read(name).cells if cell.cell_type == "markdown")
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert targets
    assert [target for target in targets if not (NOTEBOOKS / target).exists()] == []


def code_of(name):
    return [cell.source for cell in read(name).cells if cell.cell_type == "code"]


@every_notebook
def test_no_assert_stops_an_edit_and_no_cell_is_long(name):
    for source in code_of(name):
        assert not any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(source)))
        assert len([line for line in source.splitlines() if line.strip()]) <= 35, source


@every_notebook
def test_the_plain_versions_agree_with_the_library(name):
    outputs = [output for cell in read(name).cells for output in cell.get("outputs", [])]
    assert "differs from**" not in str(outputs)


@pytest.mark.parametrize("name", notebook_names(["1", "2", "3", "4", "5"]))
def test_a_papers_notebook_imports_neither_the_log_tracker_nor_the_readers(name):
    nodes = ast.walk(ast.parse("\n".join(code_of(name))))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    program = "\n".join([*imports, "import sys; print(*sys.modules)"])
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "uwbkit.experiments.chapter" in loaded
    assert not {"uwbkit.logtrack", "uwbkit.anchors", "uwbkit.io"} & set(loaded)
