"""The glossary's map of the papers names sections and figures that the notebooks have."""

import re

import nbformat

from uwbkit.experiments.runner.cells import figure_cells
from uwbkit.resources import NOTEBOOKS

PAGE = (NOTEBOOKS.parent / "docs/glossary.md").read_text(encoding="utf-8")


def test_each_section_is_a_heading_of_its_notebook():
    links = re.findall(r"\[(\d\d), ([^]]+)\]\(\.\./notebooks/(\w+\.ipynb)#?([^)]*)\)", PAGE)
    assert links
    for number, heading, name, anchor in links:
        cells = nbformat.read(NOTEBOOKS / name, 4).cells
        prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        assert name.startswith(number)
        assert heading in re.findall(r"(?m)^#{2,3} (.*)", prose)
        # Jupyter and the site spell punctuation differently, so such a heading gets no anchor.
        is_plain = re.fullmatch(r"[\w ]+", heading)
        assert anchor == (heading.replace(" ", "-") if is_plain else "")


def test_each_figure_exists_and_each_of_the_papers_figures_is_listed():
    notebooks = [nbformat.read(path, 4) for path in NOTEBOOKS.glob("0[1-5]_*.ipynb")]
    drawn = {name for notebook in notebooks for name in figure_cells(notebook)}
    listed = set(re.findall(r"`((?:channel|yin|mibc|zeng)_\w+)`", PAGE))
    assert listed <= drawn
    assert {name for name in drawn if re.search(r"_(fig|table)A?\d", name)} <= listed
