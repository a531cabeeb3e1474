"""The trial runner on Yin's grid: two cores against one, and ten times the trials."""

import os
import tempfile
from functools import partial
from unittest import mock

import pandas as pd

from tools.speed.harness import Comparison, Growth
from uwbkit.experiments.entropy_toa import ADDED, Settings, sample_trials


def _cold_study(n_trials: int, snr_step_db: float, n_jobs: int) -> pd.DataFrame:
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, UWBKIT_CACHE=cache, UWBKIT_JOBS=str(n_jobs)),
    ):
        return sample_trials(
            Settings(snr_step_db=snr_step_db).links, ADDED, n_trials=n_trials, seed=0
        )


def comparisons() -> list[Comparison]:
    """The speed row."""
    return [
        Comparison(
            "A third of Yin's grid on two cores",
            "one core",
            partial(_cold_study, 100, 3, n_jobs=2),
            partial(_cold_study, 100, 3, n_jobs=1),
            lambda two, one: two.to_csv() == one.to_csv(),
            target=1.7,
        )
    ]


def growths() -> list[Growth]:
    """The growth row."""
    return [
        Growth("Trials in each of 8 cells", 100, lambda size: partial(_cold_study, size, 30, 1))
    ]
