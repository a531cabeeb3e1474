"""Simulate a tag's walk through a floor plan, and write its log with the truth."""

import argparse
from pathlib import Path
from typing import Any

from uwbkit.cli import files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("site", type=Path, metavar="SITE.toml", help="such as data/example/site.toml")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the CSV files")
    add("--captures", action="store_true", help="also write each range's CIR, with its label")
    add("--plot", type=Path, metavar="FILE", help="draw the floor plan (.png, .pdf or .svg)")
    add("--seed", type=int, default=0, metavar="N", help="draws the multipath and the noise")


def run(arguments: argparse.Namespace) -> int:
    """Check everything, simulate, write the files and say what they hold."""
    import numpy as np

    from uwbkit.output import check_folder, write_table, writing_into
    from uwbkit.progress import waiting
    from uwbkit.simulate.floor_plan import read_floor_plan
    from uwbkit.simulate.walk import simulate_walk

    if arguments.seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {arguments.seed}")
    site, out = read_floor_plan(arguments.site), arguments.out
    names = ["log.csv", "anchors.csv", "truth.csv", *["captures.csv"] * arguments.captures]
    check_folder(out, names)
    if arguments.plot and arguments.plot.resolve().parent == out.resolve():
        out.mkdir(parents=True, exist_ok=True)
    files.check_outputs(None, arguments.plot, [arguments.site, out])
    with waiting("simulating the walk"):
        walk = simulate_walk(site, np.random.default_rng(arguments.seed))
    if walk.links.empty:
        raise ValueError("no anchor was heard along the path: check that all lengths are in metres")

    def draw() -> Any:
        from uwbkit.plots.site import plot_site  # matplotlib is slow to import

        return plot_site(site)

    stale = [] if arguments.captures else ["captures.csv"]
    with files.with_picture(arguments.plot, draw), writing_into(out, names, stale) as new:
        for name, path in new.items():
            table = (
                walk.capture_table()
                if name == "captures.csv"
                else getattr(walk.run, Path(name).stem)
            )
            write_table(table.round(4), path)
    print(
        f"Simulated {len(walk.links):,} ranges, {walk.links['is_nlos'].mean():.0%} of them through "
        f"walls; {len(walk.run.truth) - len(walk.links):,} more were lost.\n"
        f"{', '.join(names)} are in {out}. "
        f"Track them with --height {site.path.height_m:g}."
    )
    return 0
