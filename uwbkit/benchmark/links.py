"""Labelled links for the classifiers, and ways to split them that keep links whole."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from uwbkit.features import cir_features
from uwbkit.montecarlo import run_tasks
from uwbkit.recordings import Captures
from uwbkit.simulate.captures import simulate_links

TRAINING_SHARE = 0.6  # of the links, where the others are kept unseen
_LINKS_PER_BATCH = 250
_TEST_ROWS = 800  # of each class: more would cost time and barely steady a split's score


class Stream(IntEnum):
    """Each use of the seed draws its own random numbers."""

    LINKS, TUNING_LINKS, FOLDS, SPLITS, COST = range(5)

    def rng(self, seed: int, trial: int) -> np.random.Generator:
        """This stream's generator for one trial."""
        return np.random.default_rng([seed, self, trial])


def simulated_captures(n_links: int, seed: int, stream: Stream) -> Captures:
    """So many links of each class, simulated in batches."""
    tasks = [
        (min(_LINKS_PER_BATCH, n_links - start), [seed, int(stream), batch])
        for batch, start in enumerate(range(0, n_links, _LINKS_PER_BATCH))
    ]
    return Captures.join(run_tasks(simulate_links, tasks, label="links"))


@dataclass(frozen=True, eq=False)
class Links:
    """Features (n, n_features), labels (n,), and the link that each row came from (n,)."""

    features: np.ndarray
    is_nlos: np.ndarray
    link: np.ndarray

    @classmethod
    def of(cls, captures: Captures) -> "Links":
        """The features of labelled captures. Without groups, each capture is a link of its own."""
        if captures.is_nlos is None:
            raise ValueError("these captures have no labels")
        link = np.arange(len(captures)) if captures.group is None else captures.group
        return cls(cir_features(captures).to_numpy(), captures.is_nlos, link)

    def __getitem__(self, rows: np.ndarray) -> "Links":
        return Links(self.features[rows], self.is_nlos[rows], self.link[rows])

    def columns(self, chosen: tuple[int, ...]) -> "Links":
        """The same rows with only some of the features."""
        return Links(self.features[:, chosen], self.is_nlos, self.link)

    def sample(self, n_los: int, n_nlos: int, rng: np.random.Generator) -> "Links":
        """At most so many rows of each class. From one seed, a larger sample holds a smaller."""
        los, nlos = (rng.permutation(np.flatnonzero(self.is_nlos == side)) for side in (0, 1))
        return self[np.concatenate([los[:n_los], nlos[:n_nlos]])]

    def folds(self, n_folds: int, rng: np.random.Generator) -> np.ndarray:
        """Each row's fold. The links of each class are dealt out in turn, like cards."""
        return self._places(rng)[0] % n_folds

    def split(self, n_los: int, n_nlos: int, rng: np.random.Generator) -> tuple["Links", "Links"]:
        """Training rows from 60% of the links of each class, and test rows from the others."""
        place, n_links = self._places(rng)
        trains = place < np.round(TRAINING_SHARE * n_links)
        test = self[~trains].sample(_TEST_ROWS, _TEST_ROWS, rng)
        return self[trains].sample(n_los, n_nlos, rng), test

    def _places(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For each row: its link's place among its class's shuffled links, and their number."""
        place, n_links = np.empty((2, len(self.link)), dtype=int)
        for rows in (~self.is_nlos, self.is_nlos):
            names, codes = np.unique(self.link[rows], return_inverse=True)
            place[rows], n_links[rows] = rng.permutation(len(names))[codes], len(names)
        return place, n_links
