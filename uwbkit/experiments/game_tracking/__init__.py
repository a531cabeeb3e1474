"""Notebook 05: Zeng's SVR ensemble and game filter, and what does better."""

from pydantic.dataclasses import dataclass

from uwbkit.tasks.parameters import CHECKED, TrialCount
from uwbkit.tasks.track_scatter import TrackScatter


@dataclass(frozen=True, config=CHECKED)
class Settings(TrackScatter):
    """The task ``track-scatter``. The notebook's parameters cell explains each value."""

    n_trials: TrialCount = 50
    n_stress_trials: TrialCount = 10


QUICK = {"n_trials": 2, "n_tuning_trials": 1, "n_stress_trials": 2, "alphas": [1.5, 2.5]} | {
    "n_bootstraps": 3,
    "n_particles": 200,
}
