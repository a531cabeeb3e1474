"""The ``uwbkit`` command. Commands import their libraries only when they run."""

import argparse
import atexit
import gc
import importlib
import io
import signal
import sys
from collections.abc import Mapping, Sequence

import uwbkit
from uwbkit.cli.trials import shielded

_COMMANDS = ("reproduce", "compare", "track", "anchors", "simulate", "data", "cache")
_BAD_INPUT = 2
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def with_flags(message: str, flags: Mapping[str, str]) -> str:
    """The library's messages name its parameters, where a command's must name its flags."""
    for parameter, flag in flags.items():
        message = message.replace(f"`{parameter}`", flag)
    return message


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if argv is None:  # the process is ours
        # Imports and numba make millions of objects that live to the end. Python's collector would
        # search them again and again, and once more at exit: a third of a short command's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe lacks most letters
    parser = argparse.ArgumentParser(prog="uwbkit", description=uwbkit.__doc__)
    parser.add_argument("--version", action="version", version=f"uwbkit {uwbkit.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module = importlib.import_module(f"uwbkit.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run, flags=getattr(module, "FLAGS", {}))
    arguments = parser.parse_args(shielded(sys.argv[1:] if argv is None else argv))
    try:
        return arguments.run(arguments)
    except (ValueError, OSError) as error:
        print(f"uwbkit: error: {with_flags(str(error), arguments.flags)}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("uwbkit: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
