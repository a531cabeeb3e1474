"""What the commands that run trials share: their parameters, and where they run."""

import argparse
import re
from collections.abc import Sequence

FLAGS = {"jobs": "--jobs"}
_NEGATIVE = r"-\.?\d"


def shielded(words: Sequence[str]) -> list[str]:
    """The command line, with a space before a value such as the -10,0,10 of ``-p snr_db``.

    argparse would take that value for an option, but never takes a word that holds a space.
    """
    return [
        f" {word}" if flag in ("-p", "--sweep") and re.match(_NEGATIVE, word) else word
        for flag, word in zip(["", "", *words], words, strict=False)
    ]


def unshielded(word: str) -> str:
    """A value as it was typed."""
    return re.sub(f"^ (?={_NEGATIVE})", "", word)


def add_arguments(parser: argparse.ArgumentParser, whose: str) -> None:
    """Declare ``-p``, which sets a parameter of `whose`, and the options that choose workers."""
    add = parser.add_argument
    add(
        "-p",
        dest="parameters",
        nargs=2,
        type=unshielded,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help=f"set a parameter of {whose}; write a list as CM1,CM2",
    )
    add("--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, as tcp://HOST:PORT")
