"""Run the notebooks, and write their figures, tables and the claims ledger."""

import argparse
import signal
import sys
from pathlib import Path

from uwbkit.cli import trials
from uwbkit.experiments.runner import collect_less

FLAGS = trials.FLAGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="such as 01 02 (default: all)")
    add("--figure", metavar="NAME", help="only this figure and its table, from the cells it needs")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--quick", action="store_true", help="few trials: every figure, but no verdicts")
    trials.add_arguments(parser, "each notebook that has it")
    add("--params", type=Path, metavar="FILE", help="as -p, from a YAML or JSON file")
    add("--repeat", type=Path, metavar="RUN_JSON", help="run what an earlier run.json records")


def run(arguments: argparse.Namespace) -> int:
    """Check everything, then run."""
    collect_less()  # before the heavy imports
    from uwbkit.experiments.runner.execute import NotebookError
    from uwbkit.experiments.runner.plan import Request, plan, read_parameter_file
    from uwbkit.experiments.runner.reproduce import reproduce
    from uwbkit.experiments.runner.results import read_record

    records = read_record(arguments.repeat) if arguments.repeat else {}
    from_file = read_parameter_file(arguments.params) if arguments.params else {}
    request = Request(
        recorded={name: record.parameters for name, record in records.items()},
        quick=arguments.quick,
        overrides={**from_file, **dict(arguments.parameters)},
    )
    jobs = plan(arguments.notebooks or list(records), request, arguments.figure)
    for job in jobs:
        if job.name in records and records[job.name].source != job.source:
            print(
                f"{job.name}: source or libraries have changed since that run, so numbers may too"
            )

    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        reproduce(jobs, request, arguments.out, arguments.jobs, arguments.scheduler)
    except NotebookError as error:
        print(f"uwbkit: error: {error}\nResults in {arguments.out} are unchanged.", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0
