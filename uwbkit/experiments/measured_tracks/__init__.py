"""Notebook 07: the log tracker on six measured runs, beside baselines tuned against the truth."""

from pydantic.dataclasses import dataclass

from uwbkit.tasks.parameters import CHECKED, TrialCount
from uwbkit.tasks.track_measured import TrackMeasured


@dataclass(frozen=True, config=CHECKED)
class Settings(TrackMeasured):
    """The task ``track-measured``, and the number of simulated runs."""

    n_trials: TrialCount = 20


QUICK = {"n_trials": 2, "trolley_every": 25}


def needed_data(settings: Settings) -> tuple[str, ...]:
    """The measured sets that the notebook reads."""
    return *settings.datasets, "inrol", "plant"
