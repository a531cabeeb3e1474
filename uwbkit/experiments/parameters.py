"""Types that the notebooks' parameters share."""

import dataclasses
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from uwbkit.channel.models import ModelName

MAX_TRIALS = 100_000  # a thousand times the papers' scale

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)
Seed = Annotated[int, Field(ge=0, lt=2**63)]
TrialCount = Annotated[int, Field(ge=2, le=MAX_TRIALS)]
SnrDb = Annotated[float, Field(ge=-60, le=100)]
Model = Annotated[ModelName, BeforeValidator(lambda name: str(name).upper())]
Models = Annotated[
    tuple[Model, ...], Field(min_length=1), AfterValidator(lambda names: tuple(sorted(set(names))))
]


def departures(settings: Any) -> list[str]:
    """Names of the settings that differ from the paper's. Another seed is no departure."""
    paper = dataclasses.asdict(type(settings)())
    given = dataclasses.asdict(settings)
    return [name for name in paper if name != "seed" and given[name] != paper[name]]
