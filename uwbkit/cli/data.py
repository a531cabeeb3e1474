"""Download the measured data sets from their authors, and check them."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("names", nargs="*", metavar="NAME", help="sets to fetch (default: all)")
    parser.add_argument("--list", action="store_true", help="describe the sets; fetch nothing")
    parser.epilog = "The sets are kept in the folder UWBKIT_DATA, or else in your user data folder."


def run(arguments: argparse.Namespace) -> int:
    """Fetch what is missing, and print each set's place and credit."""
    from uwbkit.datasets import registry
    from uwbkit.datasets.download import download

    chosen = [registry.dataset(name) for name in arguments.names or registry.registry()]
    for dataset in chosen:
        folder = registry.data_root() / dataset.name
        if not arguments.list:
            download(dataset, folder)
        size_mb = sum(file.size_bytes for file in dataset.files) / 1e6
        state = "in" if registry.is_present(dataset.name) else "absent from"
        print(f"{dataset.name} ({size_mb:.1f} MB) is {state} {folder}")
        print(f"  {registry.credit(dataset.name)}")
    return 0
