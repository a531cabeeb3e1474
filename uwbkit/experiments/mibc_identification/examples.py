"""Small worked examples, for the notebook's pictures and its panel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from uwbkit.benchmark.links import Links
from uwbkit.features import LEAD_TAPS, WINDOW_TAPS, cir_features
from uwbkit.identification import MIBC
from uwbkit.recordings import TAP_S, Captures

_GRID_POINTS = 80
_TAPS_BEFORE = 20


@dataclass(frozen=True, eq=False)
class Plane:
    """Points in a plane of two features, and a fitted model's score over a grid that spans them."""

    points: pd.DataFrame  # x, y, is_nlos
    x: np.ndarray
    y: np.ndarray
    score: np.ndarray


def typical_cirs(captures: Captures) -> pd.DataFrame:
    """For each class, the capture whose features lie nearest to the class's medians."""
    features = cir_features(captures)
    scaled = features / features.std()
    off_centre = ((scaled - scaled.groupby(captures.is_nlos).transform("median")) ** 2).sum(axis=1)
    offsets = np.arange(-_TAPS_BEFORE, WINDOW_TAPS - LEAD_TAPS)
    tables = []
    for is_nlos in (False, True):
        one = captures[[off_centre[captures.is_nlos == is_nlos].idxmin()]]
        magnitude = one.magnitude[0].take(int(one.first_path_tap[0]) + offsets, mode="wrap")
        columns = {"delay_ns": offsets * TAP_S * 1e9, "magnitude": magnitude / one.preamble_count}
        tables.append(pd.DataFrame(columns).assign(is_nlos=is_nlos))
    return pd.concat(tables, ignore_index=True)


def separable_points(seed: int) -> Links:
    """A made-up cloud of LOS points, and a few NLOS points that a line can part from its mean."""
    rng = np.random.default_rng(seed)
    los = rng.multivariate_normal([0, 0], [[1.0, 0.55], [0.55, 0.6]], 300, method="cholesky")
    nlos = rng.uniform([-2.5, 1.3], [1.0, 3.2], (8, 2))
    return Links(np.vstack([los, nlos]), np.arange(308) >= 300, np.arange(308))


def plane(model: BaseEstimator, links: Links) -> Plane:
    """The score of a model that was fitted to these links' two features."""
    low, high = links.features.min(axis=0), links.features.max(axis=0)
    x, y = np.linspace(low - 0.05 * (high - low), high + 0.05 * (high - low), _GRID_POINTS).T
    grid = np.stack(np.meshgrid(x, y), axis=-1)
    score = model.decision_function(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    points = pd.DataFrame(links.features, columns=["x", "y"]).assign(is_nlos=links.is_nlos)
    return Plane(points, x, y, score)


def touching_ellipse(model: MIBC) -> np.ndarray:
    """Points (n, 2) on the LOS ellipse that touches the boundary of a linear MIBC."""
    angle = np.linspace(0, 2 * np.pi, 200)
    radius = np.sqrt(1 / model.false_alarm_bound_ - 1)
    circle = radius * np.column_stack([np.cos(angle), np.sin(angle)])
    return model.los_moments_.mean + circle @ np.linalg.cholesky(model.los_moments_.covariance).T
