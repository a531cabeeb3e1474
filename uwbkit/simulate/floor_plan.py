"""A site file: anchors, walls, a path and a radio."""

import tomllib
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from uwbkit.metrics import interpolate
from uwbkit.resources import DATA

EXAMPLE_SITE = DATA / "example/site.toml"
MAX_RANGES = 200_000  # some minutes of work, and 320 MB of CIRs
MAX_SEGMENTS = 200  # an echo off each is tested against all the others
ON_WALL_M = 1e-3  # a point this near to a wall's centre line is on neither side of it
_MAX_BYTES = 1_000_000
_TURN_S = np.linspace(-0.5, 0.5, 21)  # a walker rounds a corner in about a second

_CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)
_Number = Annotated[float, Field(strict=True)]
_Coordinate = Annotated[_Number, Field(ge=-1e7, le=1e7)]
_Points = tuple[tuple[_Coordinate, _Coordinate], ...]
_Name = Annotated[str, Field(pattern=r"^\S(.*\S)?$")]
Material = Literal["concrete", "brick", "plasterboard", "wood", "glass", "metal"]


@dataclass(frozen=True, config=_CHECKED)
class Wall:
    """Straight pieces from floor to ceiling, whose centre line goes through `points_m`."""

    material: Material
    thickness_m: Annotated[_Number, Field(gt=0, le=2)]
    points_m: Annotated[_Points, Field(min_length=2)]

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if any(start == end for start, end in pairwise(self.points_m)):
            raise ValueError("points_m has the same point twice in a row")
        return self


@dataclass(frozen=True, config=_CHECKED)
class Walk:
    """The tag goes to and fro along `points_m`, or stands on the only one."""

    points_m: Annotated[_Points, Field(min_length=1)]
    height_m: _Coordinate = 1.2
    speed_m_s: Annotated[_Number, Field(ge=0, le=100)] = 1.0
    duration_s: Annotated[_Number, Field(gt=0)] = 60.0

    def position_m(self, time_s: np.ndarray) -> np.ndarray:
        """The tag's x, y and z (n, 3) at these times."""
        route_m = np.array([*self.points_m, *self.points_m[-2::-1]])
        along_m = np.r_[0, np.linalg.norm(np.diff(route_m, axis=0), axis=1).cumsum()]
        gone_m = self.speed_m_s * (time_s + _TURN_S[:, None]) % (along_m[-1] or 1)
        floor_m = np.mean([interpolate(at_m, along_m, route_m) for at_m in gone_m], axis=0)
        return np.column_stack([floor_m, np.full(len(time_s), self.height_m)])


@dataclass(frozen=True, config=_CHECKED)
class FloorPlan:
    """What a site file holds. docs/simulate.md explains each key."""

    anchors: Annotated[
        dict[_Name, tuple[_Coordinate, _Coordinate, _Coordinate]], Field(min_length=1)
    ]
    path: Walk
    walls: tuple[Wall, ...] = ()
    radio: Literal["hrp-5", "hrp-9"] = "hrp-5"
    building: Literal["home", "office"] = "home"
    rate_hz: Annotated[_Number, Field(gt=0, le=1000)] = 10.0
    jitter_m: Annotated[_Number, Field(ge=0, le=10)] = 0.03
    offset_sd_m: Annotated[_Number, Field(ge=0, le=10)] = 0.03

    @model_validator(mode="after")
    def _can_be_simulated(self) -> Self:
        n_ranges = self.path.duration_s * self.rate_hz * len(self.anchors)
        if not 1 <= n_ranges <= MAX_RANGES:
            raise ValueError(
                f"path.duration_s, rate_hz and anchors make {n_ranges:.3g} ranges, and there "
                f"must be 1 to {MAX_RANGES:,}"
            )
        n_pieces = [len(wall.points_m) - 1 for wall in self.walls]
        wall_numbers = np.repeat(np.arange(len(self.walls)) + 1, np.array(n_pieces, int))
        if sum(n_pieces) > MAX_SEGMENTS:
            raise ValueError(f"walls may have {MAX_SEGMENTS} straight pieces in all")
        for anchor, piece in np.argwhere(self.touches(self.anchor_m[:, :2] @ [1, 1j])):
            raise ValueError(
                f"anchors.{list(self.anchors)[anchor]} is on the centre line of "
                f"walls[{wall_numbers[piece]}]: move it to the side where it hangs"
            )
        for one, other in np.argwhere(np.triu(self._shared_m() > ON_WALL_M, 1)):
            numbers = wall_numbers[[one, other]]
            raise ValueError(
                "walls[{}] and walls[{}] share a stretch, which would count as two walls: list a "
                "wall between two rooms only once".format(*numbers)
            )
        return self

    def _shared_m(self) -> np.ndarray:
        """For each pair of pieces, the length over which their centre lines coincide."""
        _, start, span = self.pieces()
        # Both ends of every piece, in a frame for each piece that runs along it from its start.
        ends = (np.array([start, start + span])[..., None] - start) * abs(span) / span
        in_line = (abs(ends.imag) < ON_WALL_M).all(axis=0)
        return in_line * np.ptp(ends.real.clip(0, abs(span)), axis=0)

    def pieces(self) -> tuple[list[Wall], np.ndarray, np.ndarray]:
        """For each straight piece: its wall, its start and the step to its end, both as x + iy."""
        walls = [wall for wall in self.walls for _ in wall.points_m[1:]]
        ends_m = [ends for wall in self.walls for ends in pairwise(wall.points_m)]
        start, end = (np.reshape(ends_m, (-1, 2, 2)) @ [1, 1j]).T
        return walls, start, end - start

    def touches(self, points: np.ndarray) -> np.ndarray:
        """Whether each point (n,), given as x + iy, is on each piece: (n, n_pieces)."""
        _, start, span = self.pieces()
        offset = points[:, None] - start
        return abs(offset - (offset / span).real.clip(0, 1) * span) < ON_WALL_M

    @property
    def anchor_m(self) -> np.ndarray:
        """The anchors' positions (n_anchors, 3)."""
        return np.array(list(self.anchors.values()))


def read_floor_plan(path: str | PathLike[str] = EXAMPLE_SITE) -> FloorPlan:
    """The site in a TOML file. A fault raises ValueError, with one line that names the key."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no site file {path}")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path.name} is over {_MAX_BYTES:,} bytes, too long for a site file")
    try:
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path.name} is not TOML: {error}") from None
    try:
        return TypeAdapter(FloorPlan).validate_python(keys)
    except ValidationError as error:
        raise ValueError(f"{path.name}: {_first_problem(error)}") from None


def _first_problem(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the spelling is the more useful to hear of.
    first = min(error.errors(), key=lambda each: each["type"] != "unexpected_keyword_argument")
    key = "".join(f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in first["loc"])[1:]
    problem = {
        "unexpected_keyword_argument": "there is no such key",
        "missing": "it is missing",
        "tuple_type": "it must be a list",
        "dataclass_type": "it must be a table",
        "string_pattern_mismatch": "a name must be one line, with no space at its ends",
    }.get(first["type"], first["msg"].removeprefix("Value error, "))
    return " ".join((f"{key}: {problem}" if key else problem).split())
