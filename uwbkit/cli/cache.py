"""Show or clear the cache of finished trials."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("--clear", action="store_true", help="delete every cached trial")


def run(arguments: argparse.Namespace) -> int:
    """Print the cache's place and size."""
    from uwbkit.montecarlo import cache

    limit_bytes = cache.limit_bytes()
    size_bytes = cache.shrink(0 if arguments.clear else limit_bytes)
    print(f"{cache.folder()}: {size_bytes / 1e6:.1f} MB of at most {limit_bytes / 1e6:.0f} MB")
    return 0
