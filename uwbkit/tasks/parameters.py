"""Checked types that the settings of tasks and of notebooks share."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from uwbkit.channel.models import ModelName

MAX_TRIALS = 100_000  # a thousand times the papers' scale


def _listed(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else np.ravel(value).tolist()


# One value, a list or ``a,b`` all give a tuple, sorted and without repeats.
LISTED = BeforeValidator(_listed)
DISTINCT = AfterValidator(lambda values: tuple(sorted(set(values))))

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)
Seed = Annotated[int, Field(ge=0, lt=2**63)]
TrialCount = Annotated[int, Field(ge=2, le=MAX_TRIALS)]
SnrDb = Annotated[float, Field(ge=-60, le=100)]
Model = Annotated[ModelName, BeforeValidator(lambda name: str(name).upper())]
Models = Annotated[tuple[Model, ...], Field(min_length=1), LISTED, DISTINCT]


def first_problem(error: ValidationError) -> str:
    """One line that names the parameter, its value and what is wrong."""
    first = error.errors()[0]
    where = f"{first['loc'][0]} = {first['input']!r}: " if first["loc"] else ""
    return where + first["msg"].removeprefix("Value error, ")
