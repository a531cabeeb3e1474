"""Parameters of Yin's grid, which notebooks 02 and 03 share."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from pydantic.dataclasses import dataclass

from uwbkit.experiments.parameters import CHECKED, Models, Seed, SnrDb, TrialCount
from uwbkit.montecarlo.trials import check_trial_count
from uwbkit.simulate.links import Link
from uwbkit.toa.estimate import MIN_ENTROPY_FRAMES


@dataclass(frozen=True, config=CHECKED)
class GridSettings:
    """Channel models by SNRs, and the receiver."""

    seed: Seed = 0
    models: Models = ("CM1", "CM2", "CM3", "CM4")
    snr_min_db: SnrDb = -10
    snr_max_db: SnrDb = 20
    snr_step_db: Annotated[float, Field(ge=0.1)] = 1
    n_trials: TrialCount = 100
    n_frames: Annotated[int, Field(ge=MIN_ENTROPY_FRAMES, le=2000)] = 200
    sample_rate_hz: Annotated[float, Field(ge=4e9, le=100e9)] = 30e9
    threshold_factor: Annotated[float, Field(gt=0, le=20)] = 2.5

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.snr_min_db > self.snr_max_db:
            raise ValueError("snr_min_db must not be above snr_max_db")
        check_trial_count(self.n_trials, len(self.links))
        return self

    @property
    def snrs_db(self) -> list[float]:
        """The SNRs of the grid."""
        snrs_db = np.arange(self.snr_min_db, self.snr_max_db + 1e-6, self.snr_step_db)
        return np.round(snrs_db, 6).tolist()

    @property
    def links(self) -> list[Link]:
        """The cells of the grid."""
        return [self.link(model, snr_db) for model in self.models for snr_db in self.snrs_db]

    def link(self, model: str, snr_db: float) -> Link:
        """One cell, with this receiver."""
        return Link(model, float(snr_db), self.n_frames, self.sample_rate_hz, self.threshold_factor)


@dataclass(frozen=True, config=CHECKED)
class Settings(GridSettings):
    """Notebook 02's parameters."""

    example_snr_db: SnrDb = 10
    n_threshold_trials: TrialCount = 50
    n_stress_trials: TrialCount = 50


QUICK: dict[str, object] = {
    "snr_step_db": 5,
    "n_trials": 10,
    "n_threshold_trials": 3,
    "n_stress_trials": 2,
}
