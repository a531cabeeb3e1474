"""A notebook in which a reader changes parameters, reruns some cells and goes on after errors."""

from contextlib import suppress
from unittest import mock

import nbformat

from uwbkit.experiments.chapter import Chapter
from uwbkit.experiments.charts import Chart
from uwbkit.resources import NOTEBOOKS


class OpenNotebook:
    """`figures`, `tables` and `said` hold what the cells showed. Charts are kept undrawn."""

    def __init__(self, number):
        (path,) = NOTEBOOKS.glob(f"{number}_*.ipynb")
        cells = nbformat.read(path, 4).cells
        self.cells = [cell.source for cell in cells if cell.cell_type == "code"]
        self.variables = {"__name__": "__main__"}
        self.forget_outputs()

    def __getitem__(self, name):
        return self.variables[name]

    def forget_outputs(self):
        self.figures, self.tables, self.said = {}, [], []

    def index(self, text):
        (index,) = (k for k, cell in enumerate(self.cells) if text in cell)
        return index

    def edit(self, old, new):
        index = self.index(old)
        self.cells[index] = self.cells[index].replace(old, new)

    def set_parameters(self, **values):
        """Run the parameters cell, with these values typed into it."""
        exec(self.cells[0], self.variables)
        self.variables.update(values)

    def run(self, *texts, despite=()):
        """Run the cells that hold these texts or, with none, all after the parameters.

        The reader goes on to the next cell after an error of the types in `despite`.
        """

        def figure(_, name, chart, about="", table=None):
            self.figures[name] = chart.arguments[0] if table is None else table
            assert isinstance(chart, Chart) or chart.axes

        with mock.patch.multiple(
            Chapter,
            figure=figure,
            table=lambda _, table, digits=2, in_words=True: self.tables.append(table),
            say=lambda _, text: self.said.append(text),
            preview=mock.Mock(),
            sliders=mock.Mock(),
        ):
            for index in map(self.index, texts) if texts else range(1, len(self.cells)):
                with suppress(*despite):
                    exec(self.cells[index], self.variables)
