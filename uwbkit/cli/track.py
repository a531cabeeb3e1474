"""Turn a range log into a track, and report what was wrong with the log."""

import argparse
from contextlib import ExitStack
from pathlib import Path

_PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
_DECIMALS = 5  # a hundredth of a millimetre
FLAGS = {
    "columns": "--column",
    "height_m": "--height",
    "online": "--online",
    "side": "--side",
    "tag": "--tag",
    "theta": "--game",
    "time_unit": "--time-unit",
    "unit": "--unit",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""

    def add_file(flag: str, text: str, *, required: bool = False) -> None:
        parser.add_argument(flag, type=Path, metavar="FILE", required=required, help=text)

    parser.add_argument(
        "log",
        type=Path,
        metavar="LOG",
        help="time_s, anchor, range_m; or time_s and a column for each anchor",
    )
    add_file("--anchors", "anchor, x_m, y_m and perhaps z_m", required=True)
    add_file("--out", "the track to write, as CSV", required=True)
    parser.add_argument("--height", type=float, metavar="M", help="the tag's height, if known")
    parser.add_argument(
        "--side", choices=["below", "above"], help="in 3-D, the tag's side of anchors in one plane"
    )
    parser.add_argument(
        "--unit", choices=["m", "cm", "mm"], default="m", help="of the log's ranges (default: m)"
    )
    parser.add_argument(
        "--time-unit",
        choices=["s", "ms", "us", "ns"],
        help="of times (default: s, if plausible); dates and counts since 1970 need none",
    )
    parser.add_argument("--tag", metavar="ID", help="follow only this tag of a log of several")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="OURS=YOURS",
        help="a column's name in your files, such as time_s=stamp; may be repeated",
    )
    add_file("--survey", "anchor, range_m, true_range_m: ranges of known length, to calibrate on")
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
    from uwbkit.io import logs
    from uwbkit.io.output import replacing, write_table
    from uwbkit.logtrack import track_log

    _check_outputs(arguments)
    columns = logs.column_names(arguments.column)
    anchors = logs.read_anchors(arguments.anchors, columns)
    survey = logs.read_survey(arguments.survey, columns) if arguments.survey else None
    truth = logs.read_truth(arguments.truth, columns) if arguments.truth else None
    result = track_log(
        logs.read_log(arguments.log, columns),
        anchors,
        height_m=arguments.height,
        side=arguments.side,
        unit=arguments.unit,
        time_unit=arguments.time_unit,
        tag=arguments.tag,
        survey=survey,
        truth=truth,
        online=arguments.online,
        theta=arguments.game,
    )
    digits = dict.fromkeys(result.track.columns.drop("time_s"), _DECIMALS)
    with ExitStack() as outputs:  # the picture replaces an old one only if the track is written
        if arguments.plot:
            from uwbkit.plots.logs import plot_result

            scratch = outputs.enter_context(replacing(arguments.plot))
            plot_result(result, truth).savefig(scratch, dpi=150, format=arguments.plot.suffix[1:])
        write_table(result.track.round(digits), arguments.out)
    print(result.report)
    return 0


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Refuse before the work, so that no input is overwritten and no time is wasted."""
    from uwbkit.io.output import check_output

    if arguments.plot and arguments.plot.suffix.lower() not in _PICTURE_SUFFIXES:
        raise ValueError(f"--plot must end in one of {', '.join(_PICTURE_SUFFIXES)}")
    taken = [arguments.log, arguments.anchors, arguments.survey, arguments.truth]
    for flag, path in (("--out", arguments.out), ("--plot", arguments.plot)):
        if path is not None:
            check_output(path, flag, taken)
            taken.append(path)
