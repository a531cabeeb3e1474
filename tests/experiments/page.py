"""Running a notebook's own cells in a test, at a small size."""

import sys
import types
from unittest import mock

import nbformat

from uwbkit.resources import NOTEBOOKS


class Page:
    """A notebook after its set-up cells. `chapter` records its calls, and draws nothing.

    Its variables are this object's attributes. `edits` maps text in the cells to its replacement.
    """

    def __init__(self, name, monkeypatch, edits=None, **parameters):
        cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
        self._sources = [cell.source for cell in cells if cell.cell_type == "code"]
        for old, new in (edits or {}).items():
            place = self._place(old)
            self._sources[place] = self._sources[place].replace(old, new)
        # As in a kernel, the cells' functions belong to a `__main__` that has no file.
        self._main = types.ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", self._main)
        monkeypatch.setenv("UWBKIT_JOBS", "1")
        self._n_set_up = self._place("Chapter(Settings") + 1
        for source in self._sources[: self._n_set_up]:
            vars(self._main).update(parameters)
            exec(source, vars(self._main))
        self._main.chapter = mock.create_autospec(self._main.chapter, instance=True)

    def __getattr__(self, name):
        return getattr(self._main, name)

    @property
    def variables(self):
        return vars(self._main)

    def _place(self, text):
        (place,) = [k for k, source in enumerate(self._sources) if text in source]
        return place

    def run(self, *texts):
        """Run the one cell that holds each text."""
        for text in texts:
            exec(self._sources[self._place(text)], vars(self._main))
        return self

    def run_through(self, text=None):
        """Run every cell after the set-up, through the one that holds the text or else the last."""
        for source in self._sources[self._n_set_up : text and self._place(text) + 1]:
            exec(source, vars(self._main))
        return self

    def chart(self, name):
        """The last chart that was shown under this name."""
        return {call.args[0]: call.args[1] for call in self.chapter.figure.call_args_list}[name]

    def legend(self, name):
        """The labels in that chart's legend."""
        return [text.get_text() for text in self.chart(name).draw().legends[0].get_texts()]

    @property
    def last_table(self):
        return self.chapter.table.call_args.args[0]

    @property
    def agreements(self):
        return [bool(call.args[1]) for call in self.chapter.agreement.call_args_list]
