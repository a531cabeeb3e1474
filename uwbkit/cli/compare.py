"""Score your own method beside the built-in ones, and write a figure and a table for a paper."""

import argparse
import warnings
from pathlib import Path
from typing import Any

from uwbkit.cli import trials

_OPTIONS = ("built_in", "data", "test", "inputs", "height_m", "lead_taps", "jobs", "scheduler")
FLAGS = {name: "--" + name.replace("_", "-") for name in (*_OPTIONS, "sweep")}
FLAGS |= {"columns": "--column", "height_m": "--height", "timeout_s": "--timeout"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("task", nargs="?", metavar="TASK", help="such as toa-yin")
    add("--list", action="store_true", help="show the tasks, or one, with their settings")
    add("--out", type=Path, metavar="DIR", help="the folder for the scores, figure and table")
    add(
        "--method",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="a function or scikit-learn estimator in a file, which is run; may be repeated",
    )
    trials.add_arguments(parser, "the task or of your methods")
    add(
        "--sweep",
        nargs=2,
        type=trials.unshielded,
        metavar=("NAME", "V1,V2,..."),
        help="as -p, at each value in turn",
    )
    add("--built-in", action="append", metavar="NAME", help="only this one; may be repeated")
    add("--timeout", type=float, metavar="S", help="for one answer of your method (default: 600)")
    add = parser.add_argument_group("your own data, for the measured tasks").add_argument
    sources: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "SOURCE"}
    add("--data", **sources, help="tables, folders of runs, measured sets, or 'simulated'")
    add("--test", **sources, help="learn from --data, and score on these")
    add("--inputs", choices=["features", "cir"], help="what a learner gets (default: features)")
    add(
        "--column",
        action="append",
        default=[],
        metavar="OURS=YOURS",
        help="a column's name in your files, such as group=link; may be repeated",
    )
    add("--height", dest="height_m", type=float, metavar="M", help="the tag's height in your runs")
    add("--lead-taps", type=int, metavar="N", help="taps before the first path in your CIR windows")


def run(arguments: argparse.Namespace) -> int:
    """Check everything, compare, write the files and print the scores."""
    from uwbkit import benchmark
    from uwbkit.benchmark.result import FILES
    from uwbkit.io.logs import column_names
    from uwbkit.output import check_folder
    from uwbkit.tasks.loop import MethodFailedWarning
    from uwbkit.tasks.parameters import parse_value
    from uwbkit.tasks.user_code import TIMEOUT_S

    if arguments.list:
        for task in [arguments.task] if arguments.task else benchmark.TASKS:
            facts = benchmark.describe(task)
            print(f"{task}: {facts.pop('summary')}")
            print(*(f"  {name:10}{fact}" for name, fact in facts.items()), sep="\n", end="\n\n")
        return 0
    if not arguments.task:
        raise ValueError(f"name a task: {', '.join(benchmark.TASKS)}; --list describes them")
    if arguments.out is None:
        raise ValueError("give --out DIR, the folder for the results")
    check_folder(arguments.out, FILES)
    parameters = {name: parse_value(text) for name, text in arguments.parameters}
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    options["columns"] = column_names(arguments.column)
    options["timeout_s"] = TIMEOUT_S if arguments.timeout is None else arguments.timeout
    if arguments.sweep:
        name, values = arguments.sweep
        options["sweep"] = {name: [parse_value(text) for text in parse_value(values, tuple)]}
    if reserved := set(parameters) & {*options, "sweep", "task", "methods"}:
        raise ValueError(f"-p cannot set {min(reserved)}: see uwbkit compare --help")
    with warnings.catch_warnings(action="ignore", category=MethodFailedWarning):  # printed below
        result = benchmark.run(arguments.task, _methods(arguments.method), **options, **parameters)
    result.save(arguments.out)
    print(f"{result}\nThe scores, the figure and the table are in {arguments.out}")
    return 0


def _methods(addresses: list[str]) -> dict[str, Any]:
    """Each method under its name, or under ``file:name`` if two share one."""
    from uwbkit.tasks.user_code import MethodFile

    parts = [address.rpartition(":")[::2] for address in dict.fromkeys(addresses)]
    names, methods = [name for _, name in parts], {}
    for file, name in parts:
        if not file or not name.isidentifier():
            raise ValueError("write --method as FILE.py:NAME, such as mine.py:search_back")
        methods[name if names.count(name) == 1 else f"{file}:{name}"] = MethodFile(Path(file), name)
    return methods
