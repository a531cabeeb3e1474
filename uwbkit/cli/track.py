"""Turn a log of ranges or differences into a track, and report what was wrong with the log."""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from uwbkit.cli import files, with_flags
from uwbkit.cli.pipes import Arrivals, until_closed
from uwbkit.progress import waiting

if TYPE_CHECKING:
    import pandas as pd

_PIPE = Path("-")
_DECIMALS = 5  # a hundredth of a millimetre
_PATIENCE_S = 3.0  # without a range, before the hint
_WAKE_UP = (
    "no range has come yet. Check the port and its baud rate. A DWM1001 must be woken: send it two "
    "carriage returns within a second, and then `les`. A listener gives positions, and no ranges."
)
FLAGS = {
    "anchors": "--anchors",
    "columns": "--column",
    "format": "--format",
    "height_m": "--height",
    "near_m": "--near",
    "odometry": "--odometry",
    "odometry_topic": "--odometry-topic",
    "online": "--online",
    "rate_hz": "--rate",
    "side": "--side",
    "tag": "--tag",
    "theta": "--game",
    "time_unit": "--time-unit",
    "topic": "--topic",
    "unit": "--unit",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""

    def add_file(flag: str, text: str, *, required: bool = False) -> None:
        parser.add_argument(flag, type=Path, metavar="FILE", required=required, help=text)

    parser.add_argument(
        "log",
        type=Path,
        nargs="+",
        metavar="LOG",
        help="what a board printed; or time_s, anchor, range_m; or time_s and a column for each "
        "anchor; or time_s, anchor, other_anchor, difference_m (TDOA); or a ROS bag. "
        "With --online, - is standard input",
    )
    add_file("--anchors", "anchor, x_m, y_m and perhaps z_m; a DWM1001's log brings its own")
    add_file("--out", "the track, as CSV. With --online, - is standard output", required=True)
    files.add_reading_arguments(parser)
    parser.add_argument(
        "--side", choices=["below", "above"], help="in 3-D, the tag's side of anchors in one plane"
    )
    parser.add_argument(
        "--near",
        type=_point,
        metavar="X,Y",
        help="a point on the tag's side of anchors in a line; if X is negative, write --near=-2,1",
    )
    parser.add_argument("--tag", metavar="ID", help="follow only this tag of a log of several")
    add_file("--survey", "anchor, range_m, true_range_m: ranges of known length, to calibrate on")
    add_file("--odometry", "time_s, speed_m_s, turn_rad_s of a wheeled robot, or a ROS bag")
    parser.add_argument("--odometry-topic", metavar="NAME", help="if that bag has several")
    add_file("--truth", "time_s, x_m, y_m: scores the track, and never changes it")
    parser.add_argument("--online", action="store_true", help="use only the past at each time")
    parser.add_argument(
        "--game",
        type=float,
        nargs="?",
        const=0.2,
        default=0.0,
        metavar="THETA",
        help="with --online, use Zeng's game filter with this caution, from 0 to below 1 (0.2)",
    )
    add_file("--plot", "draw the track, anchors, ellipses and residuals (.png, .pdf or .svg)")


def run(arguments: argparse.Namespace) -> int:
    """Track, write the outputs and print the report."""
    if _PIPE in [*arguments.log, arguments.out] and not arguments.online:
        raise ValueError("- stands for standard input or output only with --online")
    if _PIPE in arguments.log:
        return _track_stream(arguments)

    from uwbkit.io import logs
    from uwbkit.logtrack import track_log
    from uwbkit.output import write_table

    _check_outputs(arguments)
    columns = logs.column_names(arguments.column)
    anchors = logs.read_anchors(arguments.anchors, columns) if arguments.anchors else None
    options = _options(arguments, columns)
    truth = logs.read_truth(arguments.truth, columns) if arguments.truth else None
    reading = {"format": arguments.format, "rate_hz": arguments.rate, "topic": arguments.topic}
    with waiting("reading the log"):
        log = logs.read_log(arguments.log, columns, **reading)
        if path := arguments.odometry:
            options["odometry"] = logs.read_odometry(path, columns, topic=arguments.odometry_topic)
    anchors = logs.anchors_in(log) if anchors is None else anchors
    with waiting(f"tracking {len(log):,} rows; a first run also compiles"):
        result = track_log(log, anchors, truth=truth, online=arguments.online, **options)

    def draw() -> Any:
        from uwbkit.plots.logs import plot_result

        return plot_result(result, truth)

    # A pipe's reader sets the pace of writing, and may be showing the rows.
    writing = nullcontext() if arguments.out == _PIPE else waiting("writing the results")
    with writing, files.with_picture(arguments.plot, draw), until_closed():
        write_table(_rounded(result.track), sys.stdout if arguments.out == _PIPE else arguments.out)
    with until_closed():
        print(result.report, file=sys.stderr if arguments.out == _PIPE else sys.stdout)
    return 0


def _track_stream(arguments: argparse.Namespace) -> int:
    """Write each fix as soon as its line arrives, and the report when the input ends."""
    if len(arguments.log) > 1 or arguments.truth or arguments.plot or arguments.odometry:
        raise ValueError(
            "standard input goes without other logs, --odometry, --truth and --plot: save it first"
        )
    arrivals = Arrivals()  # before the imports, which take seconds

    from uwbkit.io import logs
    from uwbkit.io.reader import LogReader
    from uwbkit.logtrack.live import LiveTracker
    from uwbkit.output import write_table

    def warn(text: str) -> None:
        print(f"Warning: {with_flags(text, FLAGS)}", file=sys.stderr, flush=True)

    def pieces() -> Iterator[list[tuple[str, float]]]:
        """The input, with a hint if it brings no range for a while or until it is stopped."""
        hint_at_s = time.monotonic() + _PATIENCE_S
        for piece in arrivals:
            yield piece
            is_late = time.monotonic() > hint_at_s or arrivals.stopped_by
            if is_late and hint_at_s and not tracker.has_heard:
                warn(_WAKE_UP)
                hint_at_s = 0

    _check_outputs(arguments)
    columns = logs.column_names(arguments.column)
    anchors = logs.read_anchors(arguments.anchors, columns) if arguments.anchors else None
    tracker = LiveTracker(anchors, warn, **_options(arguments, columns))
    reader = LogReader(columns, arguments.format, arguments.rate)
    batches = reader.read_stream(pieces(), [] if anchors is None else list(anchors["anchor"]))
    file: TextIO = sys.stdout
    try:
        with arrivals.until_signalled(), until_closed(), ExitStack() as stack:
            for k, rows in enumerate(tracker.follow(batches)):
                if k == 0 and arguments.out != _PIPE:
                    file = stack.enter_context(
                        files.growing(arguments.out, lambda: tracker.is_checked)
                    )
                write_table(_rounded(rows), file, header=k == 0)
                file.flush()
    except ValueError:
        if tracker.n_fixes or not arrivals.stopped_by:  # or the input was only cut short
            raise
    finally:
        if tracker.n_fixes:
            print(f"Format       {reader}\n{tracker}", file=sys.stderr)
    return arrivals.stopped_by and 128 + arrivals.stopped_by


def _options(arguments: argparse.Namespace, columns: dict[str, str]) -> dict[str, Any]:
    """The keyword arguments that a file and a stream share."""
    from uwbkit.io.logs import read_survey

    return {
        "height_m": arguments.height,
        "side": arguments.side,
        "near_m": arguments.near,
        "unit": arguments.unit,
        "time_unit": arguments.time_unit,
        "tag": arguments.tag,
        "survey": read_survey(arguments.survey, columns) if arguments.survey else None,
        "theta": arguments.game,
    }


def _rounded(track: "pd.DataFrame") -> "pd.DataFrame":
    return track.round(dict.fromkeys(track.columns.drop("time_s"), _DECIMALS))


def _point(text: str) -> tuple[float, float]:
    try:
        x_m, y_m = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give X,Y in metres, such as 2.5,1: {text!r}") from None
    return x_m, y_m


def _check_outputs(arguments: argparse.Namespace) -> None:
    logs = [Path("/dev/stdin") if path == _PIPE else path for path in arguments.log]
    inputs = [*logs, arguments.anchors, arguments.survey, arguments.truth, arguments.odometry]
    files.check_outputs(None if arguments.out == _PIPE else arguments.out, arguments.plot, inputs)
