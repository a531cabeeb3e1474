"""Notebook 01: the pulse and the channel."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.channel.models import ParameterSet
from uwbkit.tasks.parameters import CHECKED, Model, Seed, SnrDb, TrialCount


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    n_trials: TrialCount = 2000
    parameter_set: ParameterSet = "listing"
    frequency_dependent: bool = False
    example_model: Model = "CM1"
    example_distance_m: Annotated[float, Field(ge=1, le=30)] = 10
    example_snr_db: SnrDb = -5


QUICK = {"n_trials": 100}
