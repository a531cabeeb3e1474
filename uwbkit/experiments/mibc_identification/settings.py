"""The parameters of notebook 04."""

from typing import Annotated, Literal

import pydantic
from pydantic import Field

from uwbkit.experiments.parameters import CHECKED, Seed, TrialCount

TRAINING_SHARE = 0.6  # of the links, where the others are kept unseen
APARTMENT_LOS_LINKS = 10
PENALTIES = (0.01, 0.1, 1.0, 10.0, 100.0)
Penalty = Annotated[float, Field(ge=0.001, le=1000)]


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    dataset: Literal["simulated", "apartment"] = "simulated"
    n_links: Annotated[int, Field(ge=200, le=50_000)] = 2000
    n_los: Annotated[int, Field(ge=100, le=1000)] = 500
    n_nlos: Annotated[int, Field(ge=10, le=1000)] = 30
    n_folds: Annotated[int, Field(ge=2, le=20)] = 10
    penalties: Annotated[tuple[Penalty, ...], Field(min_length=1, max_length=20)] = PENALTIES
    rbf_width: Annotated[float, Field(ge=0.3, le=100)] = 5.0
    n_trials: TrialCount = 20
    n_splits: TrialCount = 40

    def __post_init__(self) -> None:
        if self.n_nlos >= self.n_los:
            raise ValueError("n_nlos must be less than n_los: NLOS is the rare class")
        if self.n_folds > self.n_nlos:
            raise ValueError("n_folds must not exceed n_nlos: every fold needs an NLOS row")
        if self.dataset == "apartment" and self.n_folds > APARTMENT_LOS_LINKS:
            raise ValueError(f"n_folds must not exceed the {APARTMENT_LOS_LINKS} LOS links")
        if self.n_los > TRAINING_SHARE * self.n_links:
            raise ValueError(f"n_los must not exceed {TRAINING_SHARE:.0%} of n_links")


QUICK: dict[str, object] = {
    "n_links": 300,
    "n_los": 150,
    "n_nlos": 15,
    "n_folds": 2,
    "penalties": [0.1, 1.0],
    "n_trials": 2,
    "n_splits": 3,
}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that a run reads."""
    return ("apartment",) if settings.dataset == "apartment" else ()
