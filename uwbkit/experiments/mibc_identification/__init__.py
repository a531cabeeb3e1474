"""Notebook 04: identifying NLOS links from a few examples."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.tasks.nlos_simulated import FewBlockedLinks
from uwbkit.tasks.parameters import CHECKED, TrialCount

APARTMENT_LOS_LINKS = 10


@dataclass(frozen=True, config=CHECKED)
class Settings(FewBlockedLinks):
    """The notebook's parameters cell explains each value."""

    dataset: Literal["simulated", "apartment"] = "simulated"
    n_folds: Annotated[int, Field(ge=2, le=20)] = 10
    n_trials: TrialCount = 20
    n_splits: TrialCount = 40

    def __post_init__(self) -> None:
        if self.n_nlos >= self.n_los:
            raise ValueError("n_nlos must be less than n_los: NLOS is the rare class")
        if self.n_folds > self.n_nlos:
            raise ValueError("n_folds must not exceed n_nlos: every fold needs an NLOS row")
        if self.dataset == "apartment" and self.n_folds > APARTMENT_LOS_LINKS:
            raise ValueError(f"n_folds must not exceed the {APARTMENT_LOS_LINKS} LOS links")
        super().__post_init__()

    def repeats(self, when_rare: int, n_nlos: int) -> int:
        """How often to repeat a trial. With more NLOS rows it is steadier, and slower."""
        return max(2, round(when_rare * min(1, self.n_nlos / n_nlos) ** 0.5))

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        """LOS rows, NLOS rows and folds of the paper's figure 4: from 200, 12 and 4 up."""
        full, shares = (self.n_los, self.n_nlos, self.n_folds), (0.4, 0.6, 0.8, 1.0)
        return [tuple(max(2, round(share * count)) for count in full) for share in shares]


QUICK = {"n_links": 300, "n_los": 150, "n_nlos": 15, "n_folds": 2, "n_trials": 2, "n_splits": 3} | {
    "penalties": [0.1, 1.0]
}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that a run reads."""
    return ("apartment",) if settings.dataset == "apartment" else ()
