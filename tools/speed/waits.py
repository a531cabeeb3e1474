"""What a user waits for, in processor time: each command, the manual's examples, and each slider.

Every job runs in a new process, on one core. A *first* run starts from empty caches, so it includes
compilation. If the variable UWBKIT_AGAINST names another checkout with a .venv, each command also
runs there, on the same input.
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
import numpy as np

from tools.speed.tracking import room_ranges
from uwbkit.experiments.runner.cells import needed_cells

ROOT = Path(__file__).parents[2]
_WALKS_S = {"small": 60, "large": 600}
_WALK = "{size}/log.csv --anchors {size}/anchors.csv --height 1.2"
# Python's arguments. Those without {size} have one input. `simulate` writes the walks for the rest.
COMMANDS = {
    "`simulate`": "-m uwbkit simulate {size}.toml --out {size}",
    "`track`, the example": f"-m uwbkit track {_WALK.format(size='data/example')} --out track.csv",
    "`track`": f"-m uwbkit track {_WALK} --out track.csv",
    "`track --online`": f"-m uwbkit track {_WALK} --online --out track.csv",
    "`track --plot`": f"-m uwbkit track {_WALK} --out track.csv --plot track.png",
    "`anchors`": f"-m uwbkit anchors {_WALK} --out found.csv",
    "`posterior_position`, 1,000 fixes in 3-D": "posterior.py",
    "`compare toa-yin`": "-m uwbkit compare toa-yin --out comparison",
    "`reproduce 04`": "-m uwbkit reproduce 04",
    "`reproduce --figure`, one of 04": "-m uwbkit reproduce --figure mibc_fig03_roc_imbalanced",
    "`reproduce 01 02 03 04 05`": "-m uwbkit reproduce 01 02 03 04 05",
}
_POSTERIOR = """
import numpy as np
from uwbkit.error_law import ErrorLaw
from uwbkit.positioning import posterior_position
room = np.load("room.npz")
posterior_position(room["anchor_m"], room["range_m"], ErrorLaw.fit(*room["survey_m"]))
"""
_TIME_THE_PANEL = """
import functools, statistics, time
from uwbkit.experiments.chapter import pictures
times_s = []
for name, control in {panel}.controls.items():
    for value in control.ends:
        start_s = time.process_time()
        pictures(functools.partial({panel}.draw, **{panel}.defaults | {{name: value}}), False)
        times_s.append(time.process_time() - start_s)
print(f"\\n{{statistics.median(times_s):.2f}} | {{max(times_s):.2f}}")
"""


class Sandbox:
    """A folder with the inputs and with caches of its own, in which one checkout runs."""

    def __init__(self, python: Path, folder: Path) -> None:
        self.python, self.folder = python, folder
        shutil.copytree(ROOT / "data", folder / "data")
        site = (folder / "data/example/site.toml").read_text(encoding="utf-8")
        for size, duration_s in _WALKS_S.items():
            longer = re.sub(r"duration_s = \S+", f"duration_s = {duration_s}", site)
            (folder / f"{size}.toml").write_text(longer, encoding="utf-8")
        (folder / "posterior.py").write_text(_POSTERIOR, encoding="utf-8")
        np.savez(folder / "room.npz", allow_pickle=False, **room_ranges(1000))

    def run(self, arguments: str, script: str = "") -> tuple[float, str]:
        """The processor time and the output of one Python process, with those that it starts."""
        variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "UWBKIT_JOBS": "1"}
        variables["PYTHONPATH"] = ""  # it would give both checkouts the same package
        for name in "NUMBA_CACHE_DIR", "UWBKIT_CACHE":
            variables[name] = str(self.folder / "caches" / name)
        start_s = _children_s()
        done = subprocess.run(
            [self.python, *shlex.split(arguments)],
            input=script,
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{self.python} {arguments} failed:\n{done.stderr}")
        return _children_s() - start_s, done.stdout

    def command_s(self, command: str) -> list[float]:
        """A first run, a later one, and a later one on ten times the input."""
        self.empty_caches()
        sizes = ["small", "small"] + ["large"] * ("{size}" in command)
        return [self.run(command.format(size=size))[0] for size in sizes]

    def empty_caches(self) -> None:
        """Forget the compiled kernels and the trials."""
        shutil.rmtree(self.folder / "caches", ignore_errors=True)


def _children_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def commands(ours: Sandbox, theirs: Sandbox | None) -> Iterator[str]:
    """The table of `COMMANDS`. Brackets hold our time over the other checkout's."""
    yield "| Command | First, s | Later, s | Ten times the input, s |\n| --- | --- | --- | --- |"
    for name, command in COMMANDS.items():
        ours_s = ours.command_s(command)
        cells = [f"{each:.1f}" for each in ours_s]
        if theirs:
            try:
                for k, theirs_s in enumerate(theirs.command_s(command)):
                    cells[k] += f" ({ours_s[k] / theirs_s:.2f}x)"
            except RuntimeError as error:  # an older checkout may lack the command
                cells[0] += " (fails there)"
                print(error, file=sys.stderr)
            for size in _WALKS_S:  # both sides track our walks
                shutil.copytree(ours.folder / size, theirs.folder / size, dirs_exist_ok=True)
        yield f"| {name} | {' | '.join([*cells, ''][:3])} |"


def sliders(ours: Sandbox, notebooks: str = "*") -> Iterator[str]:
    """Each control is moved to its ends, after the cells that its panel needs."""
    yield "\n| Panel | Median redraw, s | Slowest, s |\n| --- | --- | --- |"
    for path in sorted(ROOT.glob(f"notebooks/{notebooks}.ipynb")):
        notebook = nbformat.read(path, 4)
        for index, cell in enumerate(notebook.cells):
            for panel in re.findall(r"(?m)^chapter\.sliders\((\w+)\)", cell.source):
                sources = [notebook.cells[k].source for k in needed_cells(notebook, index)]
                script = "\n".join([*sources, _TIME_THE_PANEL.format(panel=panel)])
                times = ours.run("-", script)[1].splitlines()[-1]
                yield f"| {path.stem[:2]}, `{panel}` | {times} |"


def examples(ours: Sandbox) -> Iterator[str]:
    """All the Python examples of each page of the manual, as one program."""
    yield "\n| Python examples of | First, s | Later, s |\n| --- | --- | --- |"
    for page in sorted(ROOT.glob("docs/*.md")):
        text = page.read_text(encoding="utf-8")
        if script := "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", text)):
            ours.empty_caches()
            times_s = [ours.run("-", script)[0] for _ in range(2)]
            yield "| `{}` | {:.1f} | {:.1f} |".format(page.name, *times_s)


def remarks() -> Iterator[str]:
    """The three tables."""
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Sandbox(Path(sys.executable), Path(scratch, "ours")), None
        if other := os.environ.get("UWBKIT_AGAINST"):
            theirs = Sandbox(Path(other, ".venv/bin/python").absolute(), Path(scratch, "theirs"))
        yield from commands(ours, theirs)
        yield from sliders(ours)
        yield from examples(ours)
