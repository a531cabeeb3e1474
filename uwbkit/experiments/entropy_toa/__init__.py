"""Notebook 02: entropy-based time of arrival, its baselines, and what does better."""

from typing import Annotated

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.montecarlo.trials import check_trial_count
from uwbkit.simulate.links import Link
from uwbkit.tasks.parameters import CHECKED, SnrDb, TrialCount
from uwbkit.tasks.toa import YinReceiver


@dataclass(frozen=True, config=CHECKED)
class GridSettings(YinReceiver):
    """Yin's grid of channel models by SNRs, which notebooks 02 and 03 share."""

    n_trials: TrialCount = 100
    snr_min_db: SnrDb = -10
    snr_max_db: SnrDb = 20
    snr_step_db: Annotated[float, Field(ge=0.1)] = 1

    def __post_init__(self) -> None:
        if self.snr_min_db > self.snr_max_db:
            raise ValueError("snr_min_db must not be above snr_max_db")
        check_trial_count(self.n_trials, len(self.links))

    @property
    def snrs_db(self) -> np.ndarray:
        """The SNRs of the grid."""
        return np.arange(self.snr_min_db, self.snr_max_db + 1e-6, self.snr_step_db).round(6)

    @property
    def n_samples_in_all(self) -> int:
        """N times K, by which the received energy over the noise exceeds the SNR."""
        return self.n_frames * self.links[0].frame_format.n_samples

    @property
    def links(self) -> list[Link]:
        """The cells of the grid."""
        return [self.link(model, snr_db) for model in self.models for snr_db in self.snrs_db]


@dataclass(frozen=True, config=CHECKED)
class Settings(GridSettings):
    """The notebook's parameters cell explains each value."""

    example_snr_db: SnrDb = 10
    n_threshold_trials: TrialCount = 50
    n_stress_trials: TrialCount = 50


QUICK = {"snr_step_db": 5, "n_trials": 10, "n_threshold_trials": 3, "n_stress_trials": 2}
