"""The parameters of notebook 06."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.experiments.parameters import CHECKED, Seed

AnchorCount = Annotated[int, Field(ge=3, le=16)]  # every position hears at least 16


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's `parameters` cell says what each means."""

    seed: Seed = 0
    n_fold_seeds: Annotated[int, Field(ge=1, le=100)] = 5
    n_link_folds: Annotated[int, Field(ge=2, le=14)] = 5
    n_training_rows: Annotated[int, Field(ge=200, le=20_000)] = 2000
    interval_coverage: Annotated[float, Field(ge=0.5, le=0.99)] = 0.9
    anchor_counts: Annotated[tuple[AnchorCount, ...], Field(min_length=1, max_length=4)] = (4, 6)
    n_fixes: Annotated[int, Field(ge=2, le=10_000)] = 40


QUICK: dict[str, object] = {
    "n_fold_seeds": 1,
    "n_link_folds": 2,
    "n_training_rows": 200,
    "n_fixes": 2,
}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that the notebook reads."""
    return ("apartment", "factory")
