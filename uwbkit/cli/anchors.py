"""Find the anchors, from a tag's walk or from ranges between them."""

import argparse
from pathlib import Path

from uwbkit.cli import files, track

FLAGS = track.FLAGS
_DECIMALS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "logs",
        type=Path,
        nargs="+",
        metavar="LOG",
        help="a tag's log, as `track` reads it; or anchor, other_anchor, range_m; or both",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", required=True, help="the anchor file to write"
    )
    parser.add_argument(
        "--anchors", type=Path, metavar="ROUGH", help="anchor, and guesses of x_m, y_m or known z_m"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the plan (.png, .pdf, .svg)"
    )
    files.add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Find, write the outputs and print the report."""
    from uwbkit.anchors import find_anchors
    from uwbkit.io import layouts, logs
    from uwbkit.io.schema import column_notes
    from uwbkit.output import write_table
    from uwbkit.plots.logs import plot_anchors
    from uwbkit.progress import waiting

    files.check_outputs(arguments.out, arguments.plot, [*arguments.logs, arguments.anchors])
    columns = logs.column_names(arguments.column)
    linked = [path for path in arguments.logs if layouts.has_links(path, columns)]
    tables = [layouts.read_links(path, columns) for path in linked]
    if walks := [path for path in arguments.logs if path not in linked]:
        options = {"format": arguments.format, "rate_hz": arguments.rate, "topic": arguments.topic}
        with waiting("reading the walk"):
            tables.append(logs.read_log(walks, columns, **options))
    rough = layouts.read_rough(arguments.anchors, columns) if arguments.anchors else None
    with waiting("finding the anchors; a first run also compiles"):
        found = find_anchors(
            tables,
            rough,
            height_m=arguments.height,
            unit=arguments.unit,
            time_unit=arguments.time_unit,
        )
    with files.with_picture(arguments.plot, lambda: plot_anchors(found)):
        write_table(found.anchors.round(_DECIMALS), arguments.out)
    named = {path.name: table for path, table in zip([*linked, *walks], tables, strict=False)}
    print(f"{column_notes(named | {'anchors': rough})}{found}")
    return 0
