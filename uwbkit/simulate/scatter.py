"""Zeng's scenario: three anchors, a training grid, a track, and ranges lengthened by scatter.

A signal bounces once, off a point drawn uniformly from the ellipse whose foci are the two radios
and whose paths are at most `alpha` times the direct one (Zeng 2014, eq. 26).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uwbkit.metrics import interpolate
from uwbkit.recordings import Run

AREA_SIDE_M = 600.0
ANCHORS_M = np.array([[187.5, 150.0], [487.5, 150.0], [337.5, 409.8]])
SPEED_M_S = 10.0
STEP_S = 0.2
GRID_STEP_M = 30.0

TrackShape = Literal["sine", "straight", "dogleg"]

# The paper gives only the two ends of its track.
_START_M, _END_M = (50.0, 305.0), (575.0, 230.0)
_SINE_AMPLITUDE_M = 60.0
_CORNERS_M = [(200, 305), (200, 200), (400, 200), (400, 330), (575, 330)]


@dataclass(frozen=True)
class Scenario:
    """One draw of the training grid and of the track. Columns of ranges follow `ANCHORS_M`."""

    grid_m: np.ndarray  # (n_points, 2)
    grid_range_m: np.ndarray  # (n_points, 3)
    time_s: np.ndarray  # (n_fixes,)
    track_m: np.ndarray  # (n_fixes, 2)
    range_m: np.ndarray  # (n_fixes, 3)

    def flat_ranges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The track's ranges as a log: see `flat_ranges`."""
        return flat_ranges(self.range_m)

    def tables(self) -> tuple[Run, pd.DataFrame]:
        """The pass as a run, and the grid as a survey that also has ``point, x_m, y_m``."""
        n_anchors, axes = len(ANCHORS_M), ["x_m", "y_m"]
        names = np.array([f"S{number + 1}" for number in range(n_anchors)])
        time_s, _, range_m = self.flat_ranges()
        run = Run(
            pd.DataFrame(
                {"time_s": time_s, "anchor": np.resize(names, len(time_s)), "range_m": range_m}
            ),
            pd.DataFrame(ANCHORS_M, pd.Index(names, name="anchor"), axes).reset_index(),
            pd.DataFrame(self.track_m, columns=axes).assign(time_s=self.time_s),
            height_m=None,
            scored_s=(0.0, float(time_s[-1])),
        )
        survey = pd.DataFrame(self.grid_m.repeat(n_anchors, axis=0), columns=axes).assign(
            point=np.arange(len(self.grid_m)).repeat(n_anchors),
            anchor=np.tile(names, len(self.grid_m)),
            range_m=self.grid_range_m.ravel(),
            true_range_m=anchor_distances_m(self.grid_m).ravel(),
        )
        return run, survey


@dataclass(frozen=True)
class World:
    """All that decides a trial's draws. Methods can so change without changing the ranges."""

    alpha: float
    shape: TrackShape
    grid_step_m: float

    def draw(self, rng: np.random.Generator) -> Scenario:
        """A new training set and a new pass along the track."""
        return draw_scenario(self.alpha, rng, shape=self.shape, grid_step_m=self.grid_step_m)


def draw_scenario(
    alpha: float,
    rng: np.random.Generator,
    *,
    shape: TrackShape = "sine",
    grid_step_m: float = GRID_STEP_M,
) -> Scenario:
    """Draw one range to each anchor from every grid point and every fix of the track."""
    if not 0 < grid_step_m <= AREA_SIDE_M:
        raise ValueError(f"grid_step_m must be above 0 and at most {AREA_SIDE_M:g} m")
    ticks_m = grid_step_m * np.arange(AREA_SIDE_M // grid_step_m + 1)
    grid_m = np.stack(np.meshgrid(ticks_m, ticks_m), axis=-1).reshape(-1, 2)
    track_m = true_track_m(shape)
    return Scenario(
        grid_m=grid_m,
        grid_range_m=draw_ranges_m(anchor_distances_m(grid_m), alpha, rng),
        time_s=STEP_S * np.arange(len(track_m)),
        track_m=track_m,
        range_m=draw_ranges_m(anchor_distances_m(track_m), alpha, rng),
    )


def flat_ranges(range_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ranges (n_fixes, 3) as a log with a row for each: times, anchor positions and ranges."""
    time_s = STEP_S * np.arange(len(range_m))
    return time_s.repeat(len(ANCHORS_M)), np.tile(ANCHORS_M, (len(range_m), 1)), range_m.ravel()


def anchor_distances_m(position_m: ArrayLike) -> np.ndarray:
    """True distances (..., 3) from positions (..., 2) to the anchors."""
    x_m, y_m = np.moveaxis(np.asarray(position_m), -1, 0)
    return np.stack([np.sqrt((x_m - x) ** 2 + (y_m - y) ** 2) for x, y in ANCHORS_M], axis=-1)


def draw_ranges_m(distance_m: ArrayLike, alpha: float, rng: np.random.Generator) -> np.ndarray:
    """One scattered range for each true distance, by inverting the distribution function."""
    distance = np.asarray(distance_m, dtype=float)
    area = rng.random(distance.shape) * _ellipse_area(alpha)
    return distance * np.sqrt((1 + np.sqrt(1 + 4 * area**2)) / 2)


def scatter_density(ratio: ArrayLike, alpha: float) -> np.ndarray:
    """Density of range over distance: eq. 26 with the distance taken out. Zero off (1, alpha]."""
    u = np.asarray(ratio, dtype=float)
    inside = (u > 1) & (u <= alpha)
    density = np.zeros(u.shape)
    density[inside] = (2 * u[inside] ** 2 - 1) / np.sqrt(u[inside] ** 2 - 1) / _ellipse_area(alpha)
    return density


def true_track_m(shape: TrackShape = "sine") -> np.ndarray:
    """Positions (n_fixes, 2) at constant speed, from the paper's start towards its end."""
    if shape == "sine":
        share = np.linspace(0, 1, 4001)
        path_m = np.linspace(_START_M, _END_M, share.size)
        path_m[:, 1] += _SINE_AMPLITUDE_M * np.sin(2 * np.pi * share)
    elif shape == "straight":
        path_m = np.array([_START_M, _END_M])
    elif shape == "dogleg":
        path_m = np.array([_START_M, *_CORNERS_M, _END_M])
    else:
        raise ValueError(f"unknown track shape {shape!r}: choose sine, straight or dogleg")
    along_m = np.r_[0, np.linalg.norm(np.diff(path_m, axis=0), axis=1).cumsum()]
    fixes_m = np.arange(0, along_m[-1], SPEED_M_S * STEP_S)
    return interpolate(fixes_m, along_m, path_m)


STATIONS_M, station_distances_m = ANCHORS_M, anchor_distances_m


def _ellipse_area(alpha: float) -> float:
    """Area of the ellipse, in units of pi D^2 / 4."""
    if not 1 <= alpha < np.inf:
        raise ValueError(f"alpha must be 1 or more, as no path beats the direct one; got {alpha}")
    return alpha * np.sqrt(alpha**2 - 1)
