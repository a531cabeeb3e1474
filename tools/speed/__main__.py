"""Print the speed and growth tables. Fails only if two answers disagree."""

import argparse
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from threadpoolctl import threadpool_limits

from tools.speed.harness import compare, grow

TOPICS = ("toa", "identification", "tracking", "logtrack", "devices", "simulate", "montecarlo")
TOPICS += ("robots", "benchmark", "waits")


def print_table(rows: list[dict[str, str]]) -> None:
    """Print rows as a Markdown table."""
    if rows:
        for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
            print(f"| {' | '.join(cells)} |")
        print(flush=True)


def offered(modules: list[ModuleType], function: str) -> Iterator[Any]:
    """All that this function gives, from each topic that has it."""
    for module in modules:
        yield from getattr(module, function, list)()


def main() -> int:
    """Run the chosen topics."""
    parser = argparse.ArgumentParser(prog="python -m tools.speed", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"no topic {', '.join(unknown)}; there are {', '.join(TOPICS)}")
    modules = [importlib.import_module(f"tools.speed.{topic}") for topic in topics]
    with threadpool_limits(1):
        speeds = [compare(pair) for pair in offered(modules, "comparisons")]
        print_table(speeds)
        print_table([grow(growth) for growth in offered(modules, "growths")])
        for remark in offered(modules, "remarks"):
            print(remark, flush=True)
    return int(any(row["Agree"] != "yes" for row in speeds))


if __name__ == "__main__":
    sys.exit(main())
