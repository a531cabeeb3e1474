"""What the commands that run trials share: their parameters, and where they run."""

import argparse

FLAGS = {"jobs": "--jobs"}


def add_arguments(parser: argparse.ArgumentParser, whose: str) -> None:
    """Declare ``-p``, which sets a parameter of `whose`, and the options that choose workers."""
    add = parser.add_argument
    add(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help=f"set a parameter of {whose}; write a list as CM1,CM2",
    )
    add("--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, as tcp://HOST:PORT")
