"""Notebook 03: predicting the range error from the waveform, and taking it off."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.experiments.entropy_toa import GridSettings
from uwbkit.tasks.parameters import CHECKED, TrialCount

MAX_TRAINING_ROWS = 200_000  # an SVR's fit grows faster than the square of its rows


@dataclass(frozen=True, config=CHECKED)
class Settings(GridSettings):
    """Notebook 03's parameters. `n_trials` a cell train, and as many again test."""

    svr_gamma: Annotated[float, Field(gt=0, le=1000)] = 2
    svr_epsilon_m: Annotated[float, Field(ge=0)] = 0.003
    svr_penalty: Annotated[float, Field(gt=0, le=1000)] = 1
    printed_svr_penalty: Annotated[float, Field(gt=0, le=1000)] = 100
    n_leak_trials: TrialCount = 20
    leak_distance_m: Annotated[float, Field(ge=1, le=30)] = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        n_rows = self.n_trials * len(self.links)
        if n_rows > MAX_TRAINING_ROWS:
            raise ValueError(f"{n_rows:,} training rows; the SVR takes {MAX_TRAINING_ROWS:,}")


QUICK = {"snr_step_db": 5, "n_trials": 10, "n_leak_trials": 5}
