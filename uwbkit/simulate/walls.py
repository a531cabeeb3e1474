"""What walls do to a link: they delay and weaken its direct path, and each gives one echo."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import constants

from uwbkit.channel import RADIOS
from uwbkit.simulate.floor_plan import FloorPlan
from uwbkit.units import SPEED_OF_LIGHT_M_S

# ITU-R P.2040, table 3: relative permittivity, conductivity in S/m at 1 GHz, and its exponent.
MATERIALS = {
    "concrete": (5.24, 0.0462, 0.7822),
    "brick": (3.91, 0.0238, 0.16),
    "plasterboard": (2.73, 0.0085, 0.9395),
    "wood": (1.99, 0.0047, 1.0718),
    "glass": (6.31, 0.0036, 1.3394),
    "metal": (1.0, 1e7, 0.0),
}
_NEAR_M = 0.1  # closer than this, the far-field law would give more power than was sent
_TOUCH = 1e-9  # of a leg: a wall that a leg only starts or ends on is not in its way


@dataclass(frozen=True)
class Paths:
    """For each link, its direct path and then an echo off each piece of wall.

    `delay_s` and `gain` are (n_links, 1 + n_pieces). The complex gain is an amplitude, over the
    transmitter's, and is zero for an echo that misses its wall. The others are (n_links,).
    """

    delay_s: np.ndarray
    gain: np.ndarray
    distance_m: np.ndarray
    is_nlos: np.ndarray
    through: np.ndarray  # the share of its amplitude that the walls leave the direct path

    def __getitem__(self, link: int) -> "Paths":
        return Paths(*(values[link] for values in vars(self).values()))


def trace(site: FloorPlan, tag_m: np.ndarray, anchor_m: np.ndarray) -> Paths:
    """The paths between each row of `tag_m` and of `anchor_m`, both (n_links, 3)."""
    walls = _Pieces(site)
    tag, anchor = tag_m[:, 0] + 1j * tag_m[:, 1], anchor_m[:, 0] + 1j * anchor_m[:, 1]
    rise_m = tag_m[:, 2] - anchor_m[:, 2]
    distance_m = np.hypot(abs(tag - anchor), rise_m)
    length_m = np.repeat(distance_m[:, None], 1 + walls.start.size, axis=1)
    gain, excess_m = np.zeros(length_m.shape, complex), np.zeros(length_m.shape)
    through, excess_m[:, 0], is_nlos = walls.passage(tag, anchor)
    gain[:, 0] = through

    image = walls.start + walls.local(anchor).conj() * walls.span
    link, piece, share, cosine = walls.crossings(tag, image)
    bounce = tag[link] + share * (image[link, piece] - tag[link])
    legs = walls.passage(tag[link], bounce), walls.passage(bounce, anchor[link])
    gain[link, 1 + piece] = walls.face(piece, cosine)[0] * legs[0][0] * legs[1][0]
    excess_m[link, 1 + piece] = legs[0][1] + legs[1][1]
    length_m[link, 1 + piece] = np.hypot(abs(image[link, piece] - tag[link]), rise_m[link])

    gain *= np.exp(-1j * walls.wavenumber * (length_m + excess_m))
    gain /= 2 * walls.wavenumber * length_m.clip(_NEAR_M)  # Friis
    return Paths((length_m + excess_m) / SPEED_OF_LIGHT_M_S, gain, distance_m, is_nlos, through)


class _Pieces:
    """The walls' straight pieces. Points on the floor are complex numbers."""

    def __init__(self, site: FloorPlan) -> None:
        pieces = [(wall, *ends) for wall in site.walls for ends in pairwise(wall.points_m)]
        self.start = np.array([complex(*start) for _, start, _ in pieces], complex)
        self.span = np.array([complex(*end) for _, _, end in pieces], complex) - self.start
        self.thickness_m = np.array([wall.thickness_m for wall, _, _ in pieces])
        real, at_1_ghz, power = np.reshape([MATERIALS[w.material] for w, _, _ in pieces], (-1, 3)).T
        carrier_hz = RADIOS[site.radio].carrier_hz
        conductivity = at_1_ghz * (carrier_hz / 1e9) ** power
        self.permittivity = real - 1j * conductivity / (
            2 * np.pi * carrier_hz * constants.epsilon_0
        )
        self.wavenumber = 2 * np.pi * carrier_hz / SPEED_OF_LIGHT_M_S

    def local(self, points: np.ndarray) -> np.ndarray:
        """Points (n,) or (n, n_pieces), in the frame in which each piece runs from 0 to 1."""
        return ((points if points.ndim == 2 else points[:, None]) - self.start) / self.span

    def crossings(self, begin: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each crossing's leg and piece, how far along the leg it is, and its angle's cosine."""
        first = self.local(begin)
        step = self.local(end) - first
        with np.errstate(divide="ignore", invalid="ignore"):
            share = -first.imag / step.imag
            along = first.real + share * step.real
        # One end of a piece counts and the other does not, so a joint is crossed once.
        hit = (share > _TOUCH) & (share < 1 - _TOUCH) & (along >= -_TOUCH) & (along < 1 - _TOUCH)
        return *np.nonzero(hit), share[hit], abs(step[hit].imag) / abs(step[hit])

    def face(self, piece: np.ndarray, cosine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fresnel's reflection of an upright field, and the index across the wall."""
        index = np.sqrt(self.permittivity[piece] - 1 + cosine**2)
        return (cosine - index) / (cosine + index), index

    def passage(self, begin: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each leg's share of amplitude left, its excess length, and whether it meets a wall."""
        leg, piece, _, cosine = self.crossings(begin, end)
        reflection, index = self.face(piece, cosine)
        depth_m = self.thickness_m[piece]
        through = np.ones(begin.size)
        left = abs(1 - reflection**2) * np.exp(self.wavenumber * depth_m * index.imag)
        np.multiply.at(through, leg, left)
        excess_m = np.bincount(leg, depth_m * (index.real - cosine), begin.size)
        return through, excess_m, np.bincount(leg, minlength=begin.size) > 0
