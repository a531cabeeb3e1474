"""Notebook 06: the three papers' methods on measured links."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.tasks.links_measured import ErrorMeasured
from uwbkit.tasks.parameters import CHECKED

AnchorCount = Annotated[int, Field(ge=3, le=16)]  # every position hears at least 16


@dataclass(frozen=True, config=CHECKED)
class Settings(ErrorMeasured):
    """The task ``error-measured``, and the fixes. The parameters cell explains each value."""

    anchor_counts: Annotated[tuple[AnchorCount, ...], Field(min_length=1, max_length=4)] = (4, 6)
    n_fixes: Annotated[int, Field(ge=2, le=10_000)] = 40


QUICK = {"n_fold_seeds": 1, "n_link_folds": 2, "n_training_rows": 200, "n_fixes": 2}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that the notebook reads."""
    return settings.datasets
