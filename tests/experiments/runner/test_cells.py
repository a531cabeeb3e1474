"""A cell must give the same answer after the cells that it needs as after all of them."""

import random

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from uwbkit.experiments.runner.cells import figure_cells, needed_cells


def last_cell_needs(sources):
    notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
    return needed_cells(notebook, len(sources) - 1)


@pytest.mark.parametrize(
    "cells",
    [  # A leading + marks a cell that the last one needs.
        ["+a = 1", "b = 2", "+c = a", "c"],
        ["a = 1", "+a = 2", "a"],
        ["+a = 1", "+a = a + 1", "a"],
        ["+a = 1", "+a += 1", "a"],
        ["+a = 1", "+if False:\n a = 2", "a"],
        ["a = 1", "+if False:\n a = 2\nelse:\n a = 3", "a"],
        ["+a = 1", "+for a in []:\n pass", "a"],
        ["+a = 1", "+try:\n a = f()\nexcept NameError:\n pass", "a"],
        ["for n in [1]:\n x = n", "for n in [2]:\n x = n\n print(x)"],
        ["n = 1", "[n for n in [2]]"],
        ["+a = {}", "+a['x'] = 1", "+a.b.c = 1", "+a['x'].append(1)", "b = a.copy()", "a"],
        ["+a = {1: 1}", "+del a[1]", "a"],
        ["+a = []", "+b = a", "+b.append(1)", "a"],
        ["+a = {}", "+add_rival(a)", "print(a)", "a"],
        ["+a = {}", "+def add(b):\n b[1] = 1\n return 1", "+n = add(a)", "a"],
        ["+a = {}", "+def f(b): b.clear()\ndef g(c): return f(c)", "+n = g(c=a)", "a"],
        ["+a = {}", "def count(b): return len(b)", "n = count(a)", "a"],
        ["+a = {1: 1}", "+b = a.pop(1)", "a"],
        ["+a = A()", "+score = a.fit(1).score(2)", "b = A().fit(1)", "a"],
        ["+a = {}", "+for b in a.values():\n b.fit()", "a"],
        ["+figure, axes = f()", "+axes[0].plot()", "figure"],
        ["+chapter = f()", "chapter.say(1)", "chapter.figure('x')"],
        ["rng = f()", "+rng = g()", "+a = h(rng)", "b = 1", "rng.normal()"],
        ["+noise = default_rng()", "+a = noise.normal()", "noise.normal()"],
        ["+rng = f()", "+def draw(): return h(rng)", "+a = draw()", "rng.normal()"],
        ["g = 1", "+def f(): return g", "+g = 2", "f()"],
        ["+def f(): return g", "+methods = {1: f}", "+g = 2", "run(methods)"],
        ["+class A:\n def f(self): return g", "+a = A()", "+g = 2", "a.f()"],
        ["x = 1", "+def f(x): return x", "f(2)"],
        ["+a = []", "+def f(): a.append(1)", "+f()", "a"],
        ["+a = 1", "+def f():\n global a\n a = 2", "+f()", "a"],
        ["+import m", "+m.settings.update()", "import other", "draw()"],
        ["+lowest = 1", "table.query('x > @lowest')"],
        ["+a = 1", "+%time b = a", "c = 1", "b"],
        ["+a = 1", "+chapter = Chapter(globals())", "c = 1", "chapter"],
    ],
)
def test_the_cells_that_one_needs(cells):
    marked = [index for index, source in enumerate(cells) if source.startswith("+")]
    assert last_cell_needs([s.removeprefix("+") for s in cells]) == [*marked, len(cells) - 1]


def test_figures_are_found_and_the_parameters_cell_is_kept():
    notebook = new_notebook(
        cells=[
            new_code_cell("unused = 1", metadata={"tags": ["parameters"]}),
            new_markdown_cell('chapter.figure("in_prose")'),
            new_code_cell('# chapter.figure("old")\nchapter.figure(\n    "new", chart)'),
        ]
    )
    assert figure_cells(notebook) == {"new": 2}
    assert needed_cells(notebook, 2) == [0, 2]


def test_random_notebooks_give_the_same_answer_from_their_slice():
    forms = [
        "{0} = [{n}]",
        "{0} = [*{1}, {n}]",
        "{0}.append({n})",
        "{0}[0] = len({1})",
        "{0} += [{n}]",
        "if len({1}) % 2:\n    {0} = [{n}]",
        "for item in {1}[1:]:\n    {0} = [item]",
        "def f():\n    return [*{1}, {n}]",
        "f = lambda: [*{1}]",
        "g = [f]",
        "{0} = f()",
        "{0} = g[0]()",
        "{0} = [next(rng)]",
    ]
    start = "a = [0]\nb = [0]\nc = [0]\nf = lambda: [0]\ng = [f]\nrng = iter(range(99))"
    chance, n_skipped = random.Random(0), 0
    for _ in range(200):
        steps = [chance.choice(forms).format(*chance.sample("abc", 2), n=n) for n in range(12)]
        cells = [start, *steps, "answer = a"]
        whole, part, needed = {}, {}, last_cell_needs(cells)
        exec("\n".join(cells), whole)
        exec("\n".join(cells[index] for index in needed), part)
        assert part["answer"] == whole["answer"], cells
        n_skipped += len(cells) - len(needed)
    assert n_skipped > 200 * 12 / 2
