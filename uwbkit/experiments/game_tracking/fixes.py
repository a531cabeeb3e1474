"""What every experiment of notebook 05 starts from: a world, its fixes and their errors."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from uwbkit.error_law import ErrorLaw
from uwbkit.positioning import bias_corrected_least_squares
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import (
    STATIONS_M,
    Scenario,
    TrackShape,
    draw_scenario,
    station_distances_m,
)

# SVR's error on one axis at alpha 1.5. A filter's gains depend only on the ratios of its noises,
# so this stays fixed and the others are tuned.
FIX_SD_M = 33.0


@dataclass(frozen=True)
class World:
    """All that decides a trial's draws. Methods can so change without changing the ranges."""

    alpha: float
    shape: TrackShape
    grid_step_m: float

    def draw(self, rng: np.random.Generator) -> Scenario:
        """A new training set and a new pass along the track."""
        return draw_scenario(self.alpha, rng, shape=self.shape, grid_step_m=self.grid_step_m)


def learn_law(scenario: Scenario) -> ErrorLaw:
    """The error law of the scenario's training grid."""
    return ErrorLaw.fit(scenario.grid_range_m, station_distances_m(scenario.grid_m))


def svr_fixes(scenario: Scenario, positioner: SVRPositioner, **changes: int) -> np.ndarray:
    """Train a copy of `positioner` on the grid, and place every fix of the track."""
    model = clone(positioner).set_params(**changes)
    return model.fit(scenario.grid_range_m, scenario.grid_m).predict(scenario.range_m)


def learned_fixes(
    scenario: Scenario, positioner: SVRPositioner, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The fixes of the three methods that learn from the grid."""
    law = learn_law(scenario)
    return {
        "svr": svr_fixes(scenario, positioner, n_bootstraps=0),
        "svrm": svr_fixes(scenario, positioner, random_state=int(rng.integers(2**32))),
        "corrected": bias_corrected_least_squares(STATIONS_M, scenario.range_m, law),
    }


def mean_error_m(position_m: np.ndarray, track_m: np.ndarray) -> np.ndarray:
    """The paper's measure: distance from the truth, averaged over all fixes of a track."""
    miss_m = position_m - track_m
    return np.sqrt(miss_m[..., 0] ** 2 + miss_m[..., 1] ** 2).mean(axis=-1)
