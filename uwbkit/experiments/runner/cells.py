"""Which cells of a notebook one cell needs, found from the names that the cells read and write.

This is a backward slice by reaching definitions. A statement writes a name if it

- binds it, which also ends the need for earlier writers, unless a loop or branch may skip it;
- assigns to its item or attribute, or calls a method on it and uses no result;
- passes it to a function and uses no result, or to a notebook's function that changes an argument;
- calls one of its methods that both change it and return something, such as ``pop`` or ``fit``;
- reads it, and it is a random generator or a global that some function changes.

A function reads its globals where it is used, and not where it is defined. A change to an
imported module, as in ``plt.rcParams.update(...)``, counts for every later cell.
"""

import ast
import copy
import re
import symtable
from collections import defaultdict

from nbformat import NotebookNode

# For each name, what its value rests on: the indices of the cells that wrote it, and the names
# of the globals that a function in it reads when it is called.
_Sources = dict[str, set[int | str]]

_FIGURE_CALL = re.compile(r"""(?m)^[^#\n]*chapter\.figure\(\s*["'](.+?)["']""")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_BINDINGS = (ast.Assign, ast.Import, ast.ImportFrom, *_DEFINITIONS)
_BLOCKS = (ast.For, ast.While, ast.If, ast.With, ast.Try)
_CHANGING_METHODS = {"pop", "popitem", "setdefault", "fit", "fit_predict", "fit_transform"}


def needed_cells(notebook: NotebookNode, index: int) -> list[int]:
    """The indices of the code cells to run, in order, for the cell at `index`, which comes last."""
    flow = _Flow()
    for number, cell in enumerate(notebook.cells[: index + 1]):
        if cell.cell_type == "code":
            flow.add_cell(number, cell)
    needed = flow.always | {index}
    for number in reversed(flow.needs):
        if number in needed:
            needed |= flow.needs[number]
    return sorted(needed)


def figure_cells(notebook: NotebookNode) -> dict[str, int]:
    """For each ``chapter.figure("name", ...)``, the name and the index of its cell."""
    return {
        name: index
        for index, cell in enumerate(notebook.cells)
        if cell.cell_type == "code"
        for name in _FIGURE_CALL.findall(cell.source)
    }


class _Flow:
    """Follows a notebook from its top, and notes in `needs` the cells whose values each reads."""

    def __init__(self) -> None:
        self.needs: dict[int, set[int]] = {}
        self.always: set[int] = set()
        self._imported: set[str] = set()
        self._changed_by_use = {"rng"}
        self._changing_functions: set[str] = set()
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._sources: _Sources = defaultdict(set)

    def add_cell(self, index: int, cell: NotebookNode) -> None:
        self.needs[index] = set()
        if {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", [])):
            self.always.add(index)
        try:
            self._follow(ast.parse(cell.source).body, index, self._sources)
            is_opaque = (
                re.search(r"(?<![\w.])(globals|eval|exec)\(|import \*", cell.source) is not None
            )
        except SyntaxError:  # such as a magic command
            is_opaque = True
        if is_opaque:  # it may read or write any name
            self.always |= set(self.needs)

    def _follow(self, statements: list[ast.stmt], index: int, sources: _Sources) -> None:
        for statement in statements:
            if not isinstance(statement, _BLOCKS):
                self._step(statement, index, sources)
                continue
            head = copy.copy(statement)
            vars(head).update(body=[ast.Pass()], orelse=[])
            bound = self._step(head, index, sources)
            taken, skipped = copy.deepcopy(sources), copy.deepcopy(sources)
            if isinstance(statement, ast.For):  # inside the loop, its variables are surely new
                taken |= {name: {index} | _names_in(sources[name]) for name in bound}
            self._follow(statement.body, index, taken)
            self._follow(getattr(statement, "orelse", []), index, skipped)
            sources |= {name: taken[name] | skipped[name] for name in {*taken, *skipped}}

    def _step(self, statement: ast.stmt, index: int, sources: _Sources) -> set[str]:
        """Account for one statement, and return the names that it binds."""
        text = ast.unparse(statement)
        scope = symtable.symtable(text, "cell", "exec")
        bound = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
        late = {symbol.get_name() for symbol in _inner_globals(scope)}
        read = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_referenced()}
        late |= set(re.findall(r"@(\w+)", text))  # pandas reads these in query("x > @lowest")
        changed = _changed_in_place(statement, self._changing_functions)
        if isinstance(statement, _DEFINITIONS):
            if changed & {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}:
                self._changing_functions.add(statement.name)
            rebound = {s.get_name() for s in _inner_globals(scope) if s.is_declared_global()}
            self._changed_by_use |= ((changed & late) | rebound) - self._imported
            changed = set()
        if not isinstance(statement, ast.FunctionDef) or statement.decorator_list:
            read |= late  # it may be called at once
        if isinstance(statement, ast.AugAssign | ast.Delete):
            read |= bound
        while more := {each for name in read for each in _names_in(sources[name])} - read:
            read |= more
        self.needs[index] |= {n for name in read for n in sources[name] if isinstance(n, int)}
        late |= {each for name in read for each in _names_in(sources[name])}

        changed |= read & self._changed_by_use
        changed |= {other for name in changed for other in self._aliases[name]}
        if changed & self._imported:
            self.always.add(index)
        for name in changed | bound:
            is_replaced = name in bound and isinstance(statement, _BINDINGS)
            sources[name] = {index, *late} if is_replaced else {index, *late, *sources[name]}
        self._note_bindings(statement, bound)
        return bound

    def _note_bindings(self, statement: ast.stmt, bound: set[str]) -> None:
        """Remember which of the new names are modules, generators or parts of another object."""
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._imported |= bound
        elif isinstance(statement, ast.Assign | ast.For):
            value = statement.value if isinstance(statement, ast.Assign) else statement.iter
            if isinstance(value, ast.Call) and ast.unparse(value.func).endswith("_rng"):
                self._changed_by_use |= bound
            # As in `figure, axes = ...`, `first = axes[0]` and `for model in models.values()`.
            is_new = isinstance(value, ast.Call) and isinstance(statement, ast.Assign)
            owners = set() if is_new else _root(value) - self._imported
            related = bound.union(owners, *(self._aliases[owner] for owner in owners))
            self._aliases |= dict.fromkeys(bound, related)


def _names_in(sources: set[int | str]) -> set[str]:
    return {source for source in sources if isinstance(source, str)}


def _inner_globals(scope: symtable.SymbolTable) -> list[symtable.Symbol]:
    """The globals of the functions, classes and comprehensions in `scope`."""
    return [
        symbol
        for child in scope.get_children()
        for symbol in (*child.get_symbols(), *_inner_globals(child))
        if symbol.is_global()
    ]


def _changed_in_place(statement: ast.stmt, changing_functions: set[str]) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            names |= _root(node)
        elif isinstance(node, ast.AugAssign):
            names |= _root(node.target)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            call = node.value
            if not isinstance(call.func, ast.Name):
                names |= _root(call)
            elif call.func.id not in ("print", "display"):  # why else drop the result?
                names = names.union(*map(_root, _arguments(call)))
        elif isinstance(node, ast.Call):
            owners = []
            if isinstance(node.func, ast.Attribute) and node.func.attr in _CHANGING_METHODS:
                owners = [node.func.value]
            elif ast.unparse(node.func) in changing_functions:
                owners = _arguments(node)
            # What a call has just made, as in `SVR().fit(...)`, belongs to no variable.
            names = names.union(*(_root(o) for o in owners if not isinstance(o, ast.Call)))
    return names - {"chapter"}


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _root(node: ast.expr) -> set[str]:
    """``a``, for ``a.b[c].d()``. Empty if the expression does not start with a name."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return {node.id} if isinstance(node, ast.Name) else set()
