"""The parameters of notebook 05."""

from typing import Annotated

from pydantic import Field, field_validator
from pydantic.dataclasses import dataclass

from uwbkit.experiments.parameters import CHECKED, Seed, TrialCount
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import TrackShape
from uwbkit.tracking.particle import MIN_PARTICLES

Alpha = Annotated[float, Field(ge=1.01, le=5)]


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """See the notebook's parameters cell."""

    seed: Seed = 0
    n_trials: TrialCount = 50
    n_tuning_trials: Annotated[int, Field(ge=1, le=1000)] = 10
    n_stress_trials: TrialCount = 10
    alphas: Annotated[tuple[Alpha, ...], Field(min_length=1, max_length=20)] = (1.5, 2.0, 2.5)
    track_shape: TrackShape = "sine"
    grid_step_m: Annotated[float, Field(ge=10, le=150)] = 30.0
    position_svr_c: Annotated[float, Field(gt=0, le=10_000)] = 200.0
    position_svr_epsilon_m: Annotated[float, Field(ge=0, le=100)] = 1.0
    kernel_width_m: Annotated[float, Field(ge=1, le=10_000)] = 100.0
    n_bootstraps: Annotated[int, Field(ge=1, le=1000)] = 25
    n_particles: Annotated[int, Field(ge=MIN_PARTICLES, le=100_000)] = 2000

    @field_validator("alphas")
    @classmethod
    def _ascending(cls, alphas: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(alphas)))

    def positioner(self) -> SVRPositioner:
        """The paper's ensemble with these settings, unfitted."""
        return SVRPositioner(
            self.n_bootstraps,
            kernel_width_m=self.kernel_width_m,
            C=self.position_svr_c,
            epsilon_m=self.position_svr_epsilon_m,
        )


QUICK: dict[str, object] = {
    "n_trials": 2,
    "n_tuning_trials": 1,
    "n_stress_trials": 2,
    "alphas": [1.5, 2.5],
    "n_bootstraps": 3,
    "n_particles": 200,
}
