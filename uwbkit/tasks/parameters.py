"""Checked types that the settings of tasks and of notebooks share."""

import ast
from typing import Annotated, Any, get_origin

import numpy as np
import yaml
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from uwbkit.channel.models import ModelName

MAX_TRIALS = 100_000  # a thousand times the papers' scale


def parse_value(value: Any, kind: Any = Any) -> Any:
    """What the VALUE of ``-p NAME VALUE`` means for a parameter of the type `kind`.

    A tuple is written ``a,b``, or ``["a", "b,c"]`` if an item holds a comma. Where the type is
    known, the result is text for pydantic to convert, so ``true`` cannot pass for the number 1.
    Where it is not, as in a user's method, the result is the Python literal that the text spells.
    """
    if kind is Any:
        try:
            return ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError):
            return value
    if (get_origin(kind) or kind) is not tuple:
        return value if value is None else str(value)
    if not isinstance(value, str):
        return [str(item) for item in np.ravel(np.array(value, dtype=object))]
    if not value.strip().startswith("["):
        return [item.strip() for item in value.split(",") if item.strip()]
    try:
        return list(yaml.load(value, yaml.BaseLoader))  # this loader makes only text
    except yaml.YAMLError:
        raise ValueError(f'{value} is not a list such as a,b or ["a", "b,c"]') from None


# One value, a list or ``a,b`` all give a tuple, sorted and without repeats.
LISTED = BeforeValidator(lambda value: parse_value(value, tuple))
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
