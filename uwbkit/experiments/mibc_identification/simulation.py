"""Where notebook 04's links come from."""

from enum import IntEnum

from uwbkit.datasets.apartment import load_apartment
from uwbkit.experiments.mibc_identification.settings import Settings
from uwbkit.io.captures import Captures
from uwbkit.montecarlo import run_tasks
from uwbkit.simulate.captures import simulate_links

_LINKS_PER_BATCH = 250


class Stream(IntEnum):
    """Each use of the seed draws its own random numbers."""

    LINKS, TUNING_LINKS, FOLDS, SPLITS, COST = range(5)


def gather_captures(settings: Settings) -> Captures:
    """The measured captures, or the simulated ones."""
    if settings.dataset == "apartment":
        return load_apartment()
    return simulated_captures(settings.n_links, settings.seed, Stream.LINKS)


def simulated_captures(n_links: int, seed: int, stream: Stream) -> Captures:
    """So many links of each class, simulated in batches."""
    tasks = [
        (min(_LINKS_PER_BATCH, n_links - start), [seed, int(stream), batch])
        for batch, start in enumerate(range(0, n_links, _LINKS_PER_BATCH))
    ]
    return Captures.join(run_tasks(simulate_links, tasks, label="links"))
