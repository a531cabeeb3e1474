"""Labelled links from many random rooms and radios, to train a learner for an unknown site.

This is domain randomisation: whatever differs between real sites should also differ between the
rooms, so that a learner cannot rely on it. The ranges of the draws are assumptions, and none was
fitted to measured data.
"""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from uwbkit.channel import Rays
from uwbkit.recordings import Captures
from uwbkit.simulate.floor_plan import FloorPlan, Material, Walk, Wall
from uwbkit.simulate.stages import Place, Stages, add_multipath
from uwbkit.simulate.walk import simulate_walk
from uwbkit.simulate.walls import Paths

N_ANCHORS = 5
N_PLACES = 20  # of the tag in each room
_SIDES_M = (6, 20)
_N_INNER_WALLS = (2, 7)
_THICKNESS_M = (0.05, 0.3)
_GAIN_SD_DB = 4.0  # of a radio's transmitter, of its receiver, and of a link's two antennas
_RINGING_S, _RINGING_SIZE = 4e-9, 0.5  # the most by which antennas echo each pulse
_INDEX_SD_TAPS = 0.5  # chips mark different points on the pulse's leading edge


def simulate_room(number: int) -> Captures:
    """One capture on each link of a random room that has its own radio. `number` is the seed.

    Every capture has a label, a range and a true range. Its group is the room.
    """
    rng = np.random.default_rng(number)
    transmitter, receiver = 10 ** (rng.normal(0, _GAIN_SD_DB, 2) / 20)
    echo_s = rng.uniform(0, _RINGING_S)
    echo = rng.uniform(0, _RINGING_SIZE) * np.exp(2j * np.pi * rng.random())

    def through_antennas(site: FloorPlan, paths: Paths, place: Place) -> Rays:
        rays = add_multipath(site, paths, place)
        gain = rays.gain * transmitter * 10 ** (rng.normal(0, _GAIN_SD_DB) / 20)
        return Rays(np.r_[rays.delay_s, rays.delay_s + echo_s], np.r_[gain, echo * gain])

    captures = simulate_walk(_random_plan(rng), rng, Stages(channel=through_antennas)).captures
    return replace(
        captures,
        cir=captures.cir * np.float32(receiver),
        first_path_tap=captures.first_path_tap + rng.normal(0, _INDEX_SD_TAPS),
        group=np.full(len(captures), f"room {number}", object),
    )


def _random_plan(rng: np.random.Generator) -> FloorPlan:
    """A rectangle with some straight inner walls, and a tag that hurries between random points."""
    size_m = rng.integers(*_SIDES_M, size=2, endpoint=True)

    def pick(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    outline_m = size_m * [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]
    walls = [Wall(pick("brick", "concrete"), _THICKNESS_M[1], outline_m.tolist())]
    for k in range(rng.integers(*_N_INNER_WALLS, endpoint=True)):
        # It runs along x or y to the outer wall. Its own fraction of a metre keeps it off the rest.
        ends_m, axis = np.tile(rng.integers(1, size_m) + k / 20, (2, 1)), pick(0, 1)
        ends_m[1, axis] = pick(0, size_m[axis])
        walls.append(Wall(pick(*get_args(Material)), rng.uniform(*_THICKNESS_M), ends_m.tolist()))
    # No wall's fraction of a metre reaches a half, so no anchor lies in a wall.
    anchors_m = rng.integers([0, 0, 1], [*size_m, 3], (N_ANCHORS, 3)) + 0.5
    points_m = rng.uniform(0.5, size_m - 0.5, (N_PLACES, 2))
    return FloorPlan(
        anchors={f"A{k}": tuple(each) for k, each in enumerate(anchors_m.tolist())},
        path=Walk(points_m.tolist(), speed_m_s=float(size_m.mean() / 3), duration_s=N_PLACES),
        walls=tuple(walls),
        radio=pick("hrp-5", "hrp-9"),
        building=pick("home", "office"),
        rate_hz=1,
    )
