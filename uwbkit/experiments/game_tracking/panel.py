"""The game filter beside Kalman's, on one pass of the ensemble's fixes."""

from functools import lru_cache

import numpy as np
from matplotlib.figure import Figure

from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.experiments.game_tracking import Settings
from uwbkit.experiments.game_tracking.figures import track_and_error
from uwbkit.experiments.game_tracking.study import track_table
from uwbkit.simulate.scatter import STEP_S, Scenario, TrackShape, draw_scenario
from uwbkit.tasks.track_scatter import FIX_SD_M
from uwbkit.tracking import GameFilter


def draw(alpha: float, theta: float, acceleration_sd_m_s2: float, shape: TrackShape) -> Figure:
    """Both filters at the same process noise."""
    scenario, fix_m = _fixes(alpha, shape)
    kalman, game = (
        GameFilter(STEP_S, FIX_SD_M, acceleration_sd_m_s2, caution).filter(fix_m)
        for caution in (0.0, theta)
    )
    tracks = {"SVRM": fix_m, "Kalman": kalman.position_m, "game": game.position_m}
    title = f"G had to shrink at {game.shrunk.sum()} of {game.shrunk.size} fixes"
    return track_and_error(track_table(scenario, tracks), list(tracks), title)


@lru_cache(maxsize=64)
def _fixes(alpha: float, shape: TrackShape) -> tuple[Scenario, np.ndarray]:
    scenario = draw_scenario(alpha, np.random.default_rng(0), shape=shape)
    ensemble = Settings().positioner().set_params(random_state=0)
    return scenario, ensemble.fit(scenario.grid_range_m, scenario.grid_m).predict(scenario.range_m)


PANEL = Panel(
    draw,
    alpha=Slider("alpha (longest / direct path)", 1.1, 3.0, 0.1, 1.5),
    theta=Slider("theta (0 is Kalman)", 0.0, 0.99, 0.01, 0.8),
    acceleration_sd_m_s2=Slider("process noise (m/s²)", 0.1, 100.0, 0.1, 1.0, log=True),
    shape=Choice("track", ("sine", "straight", "dogleg"), "dogleg"),
)
