"""The solutions that the notebooks fold away under their exercises."""

import importlib
import re

import nbformat
import pytest

from tests.experiments.page import Page
from uwbkit.experiments.runner.cells import needed_cells
from uwbkit.resources import NOTEBOOKS

SOLUTION = re.compile(r"<details>.*?```python\n(.*?)```.*?</details>", re.DOTALL)
WITH_SOLUTIONS = sorted(p.stem for p in NOTEBOOKS.glob("*.ipynb") if b"<details>" in p.read_bytes())


@pytest.mark.parametrize("name", WITH_SOLUTIONS)
def test_each_solution_runs_and_prints_its_answer(name, monkeypatch, capsys, need_data):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    solutions = SOLUTION.findall(prose)
    assert len(solutions) == prose.count("<details>")

    helper = importlib.import_module(f"uwbkit.experiments.{name[3:]}")
    if hasattr(helper, "needed_data"):
        need_data(*helper.needed_data(helper.Settings(**helper.QUICK)))
    page = Page(name, monkeypatch, **helper.QUICK)
    sources = [cell.source for cell in notebook.cells]
    set_up = next(k for k, source in enumerate(sources) if "Chapter(Settings" in source)
    notebook.cells.append(nbformat.v4.new_code_cell("\n".join(solutions)))
    page.run(*(sources[k] for k in needed_cells(notebook, len(sources))[:-1] if k > set_up))
    for solution in solutions:
        capsys.readouterr()
        exec(solution, dict(page.variables))  # each starts from the notebook as it stands
        assert capsys.readouterr().out.strip(), solution
