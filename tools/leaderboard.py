"""The tasks and their built-in methods' scores, for docs/benchmark.md."""

import re
from pathlib import Path

from uwbkit import benchmark, datasets
from uwbkit.benchmark.running import task_type

PAGE = Path(__file__).parents[1] / "docs/benchmark.md"
_START = "<!-- `make refresh` writes the rest of this page. -->\n"
_SECTION = re.compile(r"\n### (\S+)\n(?:(?!\n### ).)*", re.DOTALL)
_NOT_SCORED = "\n### {task}\n\nNot scored yet: run `make data`, and then `make refresh ARGS=09`.\n"


def section(task: str) -> str:
    """A task's description, and its table at the default settings."""
    facts, result = benchmark.describe(task), benchmark.run(task)
    table = result.table()
    rows = [list(table), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    settings = ", ".join(f"`{setting}`" for setting in facts["settings"].split())
    paragraphs = [
        f"### {task}",
        f"{facts['summary']} Settings: {settings}.",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        *result.record["credits"],
    ]
    return "".join(f"\n{paragraph}\n" for paragraph in paragraphs)


def rewrite() -> None:
    """Score every task again. One whose data are absent keeps its section, if it has one."""
    manual, start, old = PAGE.read_text(encoding="utf-8").partition(_START)
    kept = {task: _NOT_SCORED.format(task=task) for task in benchmark.TASKS}
    kept |= {found[1]: found[0] for found in _SECTION.finditer(old)}
    sections = [
        section(task) if all(map(datasets.is_present, task_type(task).datasets)) else kept[task]
        for task in benchmark.TASKS
    ]
    PAGE.write_bytes((manual + start + "".join(sections)).encode())
