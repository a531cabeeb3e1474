"""Notebook 10: the first path on an IEEE 802.15.4 HRP radio, and two-way ranging."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.tasks.parameters import CHECKED, Models, Seed, SnrDb, TrialCount


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    models: Models = ("CM1", "CM2", "CM3", "CM4")
    n_trials: TrialCount = 100
    usual_energy_db: SnrDb = 50
    n_repeated_cirs: Annotated[int, Field(ge=10, le=2000)] = 50


QUICK = {"n_trials": 10}
