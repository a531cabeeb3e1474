"""Tables behind the pictures that explain notebook 05's methods."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.simulate.scatter import scatter_density, station_distances_m
from uwbkit.tracking import GameFilter

_N_RATIOS = 600
_MAP_OFFSETS_M = np.arange(-200.0, 201, 2), np.arange(-90.0, 91, 2)
_TYPICAL_DISTANCE_M = 250.0


def scatterer_table(alpha: float, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
    """Scatterers drawn uniformly in the ellipse, for radios one unit apart on the x axis."""
    radius, angle = np.sqrt(rng.random(n_points)), rng.uniform(0, 2 * np.pi, n_points)
    x = alpha / 2 * radius * np.cos(angle)
    y = np.sqrt(alpha**2 - 1) / 2 * radius * np.sin(angle)
    ratio = np.hypot(x - 0.5, y) + np.hypot(x + 0.5, y)
    return pd.DataFrame({"x": x, "y": y, "ratio": ratio, "density": scatter_density(ratio, alpha)})


def gain_table(models: Iterable[GameFilter], n_fixes: int) -> pd.DataFrame:
    """The share of each innovation that moves the position, and the theta in force."""
    parts = []
    for model in models:
        gain, _, used = model.schedule(n_fixes)
        columns = {"time_s": model.step_s * np.arange(n_fixes), "position_gain": gain[:, 0]}
        parts.append(pd.DataFrame({"theta": model.theta, **columns, "theta_used": used}))
    return pd.concat(parts, ignore_index=True)


def law_table(law: ErrorLaw, alpha: float) -> pd.DataFrame:
    """The learned density of range over distance, beside the simulator's."""
    margin = (alpha - 1) / 3
    ratio = np.linspace(1 - margin, alpha + margin, _N_RATIOS)
    per_m = np.exp(law.log_likelihood(ratio * _TYPICAL_DISTANCE_M, _TYPICAL_DISTANCE_M))
    learned = per_m * _TYPICAL_DISTANCE_M
    return pd.DataFrame({"ratio": ratio, "learned": learned, "true": scatter_density(ratio, alpha)})


def likelihood_map(law: ErrorLaw, range_m: np.ndarray, centre_m: np.ndarray) -> pd.DataFrame:
    """Likelihood of one fix's three ranges around `centre_m`, as a share of its peak."""
    points_m = centre_m + np.stack(np.meshgrid(*_MAP_OFFSETS_M), axis=-1).reshape(-1, 2)
    score = law.log_likelihood(range_m, station_distances_m(points_m)).sum(axis=1)
    table = pd.DataFrame(points_m, columns=["x_m", "y_m"])
    return table.assign(likelihood=np.exp(score - score.max()))
