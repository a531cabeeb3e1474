"""What the commands that read a log share: how it is read, and how their outputs are written."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options that describe a log."""
    parser.add_argument("--format", metavar="NAME", help="of the log (default: by its content)")
    parser.add_argument(
        "--rate", type=float, metavar="HZ", help="rounds a second, if the clock is absent or coarse"
    )
    parser.add_argument("--topic", metavar="NAME", help="of a ROS bag; --column names its fields")
    parser.add_argument("--height", type=float, metavar="M", help="the tag's height, if known")
    parser.add_argument(
        "--unit", choices=["m", "cm", "mm"], default="m", help="of the log's ranges (default: m)"
    )
    parser.add_argument(
        "--time-unit",
        choices=["s", "ms", "us", "ns"],
        help="of times (default: s, if plausible); dates and counts since 1970 need none",
    )
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="OURS=YOURS",
        help="a column's name in your files, such as time_s=uptime; may be repeated",
    )


def check_outputs(out: Path | None, plot: Path | None, inputs: Sequence[Path | None]) -> None:
    """Refuse before the work, so that no input is overwritten and no time is wasted."""
    from uwbkit.output import check_output

    if out:
        check_output(out, "--out", inputs)
    if plot:
        if plot.suffix.lower() not in _PICTURE_SUFFIXES:
            raise ValueError(f"--plot must end in one of {', '.join(_PICTURE_SUFFIXES)}")
        check_output(plot, "--plot", [*inputs, out])


@contextmanager
def with_picture(plot: Path | None, draw: Callable[[], "Figure"]) -> Iterator[None]:
    """Draw first. The picture replaces an old one only if the block succeeds."""
    from uwbkit.output import replacing

    if plot is None:
        yield
        return
    from uwbkit.plots.style import save_figure

    with replacing(plot) as scratch:
        save_figure(draw(), scratch, dpi=150)
        yield


@contextmanager
def growing(path: Path, is_sound: Callable[[], bool]) -> Iterator[TextIO]:
    """Open a file that others read while it is written, and lose neither it nor the old one.

    A copy of the old file waits beside it until the run ends, so even a killed run leaves both.
    A refusal puts the old file back. The refused run's rows are then kept beside it if
    `is_sound()`, as when a fault comes after hours of good tracking.
    """
    path, when = path.resolve(), time.strftime("%Y%m%d-%H%M%S")
    old, refused = (
        path.with_stem(f"{path.stem}.{word}-{when}-{os.getpid()}") for word in ("old", "refused")
    )
    if path.exists():
        shutil.copy2(path, old)
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
    except ValueError:
        if is_sound() and old.exists():
            print(f"The rows so far are in {shutil.copy2(path, refused)}", file=sys.stderr)
        if old.exists():
            shutil.copy2(old, path)
        elif not is_sound():
            path.unlink()
        old.unlink(missing_ok=True)
        raise
    except OSError:  # such as a full disk, after which the old file may be all there is
        if old.exists():
            print(f"The earlier {path.name} is in {old}", file=sys.stderr)
        raise
    old.unlink(missing_ok=True)
