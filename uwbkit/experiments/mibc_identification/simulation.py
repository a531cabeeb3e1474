"""Where notebook 04's links come from."""

from functools import cache

from uwbkit.benchmark.links import Links, Stream, simulated_captures
from uwbkit.datasets.apartment import load_apartment
from uwbkit.experiments.mibc_identification import Settings
from uwbkit.recordings import Captures
from uwbkit.simulate.captures import simulate_links


def gather_captures(settings: Settings) -> Captures:
    """The measured captures, or those of the task ``nlos-simulated``."""
    if settings.dataset == "apartment":
        return load_apartment()
    return simulated_captures(settings.n_links, settings.seed, Stream.LINKS)


@cache
def panel_links() -> Links:
    """Enough links for the panel to train on 500 of a class."""
    return Links.of(simulate_links(850, seed=0))
