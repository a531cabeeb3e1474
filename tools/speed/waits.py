"""What a user waits for, in processor time: each command, the manual's examples, and each slider.

Every job runs in a new process. A *first* run starts from empty caches, so it includes compilation.
If the variable UWBKIT_AGAINST names another checkout with a .venv, each job also runs there.
"""

import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat

from tools.speed.harness import Comparison, Growth
from uwbkit.experiments.runner.cells import needed_cells

ROOT = Path(__file__).parents[2]
_CACHE_VARIABLES = ("NUMBA_CACHE_DIR", "UWBKIT_CACHE")
_ANCHORS = "--anchors {site}/anchors.csv --height 1.2"
# {site} is a simulated walk: of one minute, and then of ten. Commands without it have one size.
_COMMANDS = {
    "`track`, the example": "track data/example/log.csv --anchors data/example/anchors.csv "
    "--height 1.2 --out track.csv",
    "`simulate`": "simulate {site}.toml --out {site}",
    "`track`": f"track {{site}}/log.csv {_ANCHORS} --out track.csv",
    "`track --online`": f"track {{site}}/log.csv {_ANCHORS} --online --out track.csv",
    "`track --plot`": f"track {{site}}/log.csv {_ANCHORS} --out track.csv --plot track.png",
    "`anchors`": f"anchors {{site}}/log.csv {_ANCHORS} --out found.csv",
    "`compare toa-yin`": "compare toa-yin --jobs 1 --out comparison",
    "`reproduce 01 02 03 04 05`": "reproduce 01 02 03 04 05 --jobs 1",
}
_TIME_THE_PANEL = """
import functools, time
from uwbkit.experiments.chapter import pictures
times_s = []
for name, control in {panel}.controls.items():
    for value in control.ends:
        start_s = time.process_time()
        pictures(functools.partial({panel}.draw, **{panel}.defaults | {{name: value}}), False)
        times_s.append(time.process_time() - start_s)
print(f"\\n{{sorted(times_s)[len(times_s) // 2]:.2f}} | {{max(times_s):.2f}}")
"""


class Sandbox:
    """A folder with the example files and caches of its own, in which one checkout runs."""

    def __init__(self, python: Path, folder: Path) -> None:
        self.python, self.folder = python, folder
        shutil.copytree(ROOT / "data", folder / "data")
        site = (folder / "data/example/site.toml").read_text(encoding="utf-8")
        for name, duration_s in ("small", 60), ("large", 600):
            longer = re.sub(r"duration_s = \S+", f"duration_s = {duration_s}", site)
            (folder / f"{name}.toml").write_text(longer, encoding="utf-8")

    def run(self, words: list[str], script: str = "") -> tuple[float, str]:
        """The processor time and the output of one Python process."""
        caches = {name: str(self.folder / "caches" / name) for name in _CACHE_VARIABLES}
        start_s = _children_s()
        done = subprocess.run(
            [self.python, *words],
            input=script,
            cwd=self.folder,
            env=os.environ | caches | {"OMP_NUM_THREADS": "1", "UWBKIT_JOBS": "1"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{shlex.join(words)} failed:\n{done.stderr}")
        return _children_s() - start_s, done.stdout

    def command_s(self, command: str) -> list[float]:
        """A first run, a later one, and a later one on ten times the input."""
        self.empty_caches()
        sizes = ["small", "small"] + ["large"] * ("{site}" in command)
        return [self.run(["-m", "uwbkit", *command.format(site=size).split()])[0] for size in sizes]

    def empty_caches(self) -> None:
        """Forget the compiled kernels and the trials."""
        shutil.rmtree(self.folder / "caches", ignore_errors=True)


def _children_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _commands(ours: Sandbox, theirs: Sandbox | None) -> Iterator[str]:
    yield "| Command | First, s | Later, s | Ten times the input, s |\n| --- | --- | --- | --- |"
    for name, command in _COMMANDS.items():
        ours_s = ours.command_s(command)
        cells = [f"{each:.1f}" for each in ours_s]
        for k, theirs_s in enumerate(theirs.command_s(command) if theirs else []):
            cells[k] += f" ({ours_s[k] / theirs_s:.2f}x)"
        yield f"| {name} | {' | '.join([*cells, ''][:3])} |"


def _examples(ours: Sandbox) -> Iterator[str]:
    yield "\n| Python examples of | First, s | Later, s |\n| --- | --- | --- |"
    for page in sorted(ROOT.glob("docs/*.md")):
        text = page.read_text(encoding="utf-8")
        if script := "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", text)):
            ours.empty_caches()
            times_s = [ours.run(["-"], script)[0] for _ in range(2)]
            yield "| `{}` | {:.1f} | {:.1f} |".format(page.name, *times_s)


def _sliders(ours: Sandbox) -> Iterator[str]:
    """Each control is moved to its ends, after the cells that its panel needs."""
    yield "\n| Panel | Median redraw, s | Slowest, s |\n| --- | --- | --- |"
    for path in sorted(ROOT.glob("notebooks/*.ipynb")):
        notebook = nbformat.read(path, 4)
        for index, cell in enumerate(notebook.cells):
            for panel in re.findall(r"chapter\.sliders\((\w+)\)", cell.source):
                sources = [notebook.cells[k].source for k in needed_cells(notebook, index)]
                script = "\n".join([*sources, _TIME_THE_PANEL.format(panel=panel)])
                ours.run(["-"], script)  # compiles what the still picture did not need
                times = ours.run(["-"], script)[1].splitlines()[-1]
                yield f"| {path.stem[:2]}, `{panel}` | {times} |"


def comparisons() -> list[Comparison]:
    """The speed rows: none, since the waits have tables of their own."""
    return []


def growths() -> list[Growth]:
    """The growth rows: none."""
    return []


def remarks() -> Iterator[str]:
    """The tables. Brackets hold our time over the other checkout's."""
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Sandbox(Path(sys.executable), Path(scratch, "ours")), None
        if other := os.environ.get("UWBKIT_AGAINST"):
            theirs = Sandbox(Path(other, ".venv/bin/python").absolute(), Path(scratch, "theirs"))
        yield from _commands(ours, theirs)
        yield from _examples(ours)
        yield from _sliders(ours)
