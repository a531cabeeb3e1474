"""What walls do to a link: they delay and weaken its direct path, and each gives one echo.

Points on the floor are complex numbers, x + iy in metres. Walls are upright, so a path's route is
found on the floor, and its rise only changes its length and the angle at which it meets a wall.
A leg is a straight part of a path: the direct path has one leg, and an echo has two.
"""

from dataclasses import dataclass

import numpy as np
from scipy import constants

from uwbkit.channel import RADIOS
from uwbkit.simulate.floor_plan import ON_WALL_M, FloorPlan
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
_LOST = 1e-6  # a loss of 120 dB, more than lies between the transmitted power and the noise
# Three small steps settle what exact geometry leaves undecided. Each is much smaller than the one
# before, so that it cannot undo it. The first two go at 1 radian, an angle that no drawn wall has.
_OFF_WALL_M = 2 * ON_WALL_M * np.exp(1j)  # moves a tag that is on a wall to one side of it
_OFF_FACE_M = 1e-4 * np.exp(1j)  # lifts an echo's turning point off its wall, and off any joint
_SIDESTEP_M = 1e-6  # takes a leg past a joint, not through it


@dataclass(frozen=True)
class Paths:
    """For each link, its direct path and then an echo off each piece of wall.

    `delay_s` and `gain` are (n_links, 1 + n_pieces). The complex gain is an amplitude, over the
    transmitter's, and is zero for an echo that misses its wall and for a path that is lost in the
    walls, as behind metal. The delay of such a path means nothing. The others are (n_links,).
    """

    delay_s: np.ndarray
    gain: np.ndarray
    distance_m: np.ndarray
    is_nlos: np.ndarray
    through: (
        np.ndarray
    )  # the share of its amplitude that the walls leave the direct path: 0 if lost

    def __getitem__(self, link: int) -> "Paths":
        return Paths(*(values[link] for values in vars(self).values()))


def trace(site: FloorPlan, tag_m: np.ndarray, anchor_m: np.ndarray) -> Paths:
    """The paths between each row of `tag_m` and of `anchor_m`, both (n_links, 3)."""
    walls = _Pieces(site)
    tag, anchor = tag_m[:, :2] @ [1, 1j], anchor_m[:, :2] @ [1, 1j]
    rise_m = tag_m[:, 2] - anchor_m[:, 2]
    distance_m = np.hypot(abs(tag - anchor), rise_m)
    tag, anchor = (at + _OFF_WALL_M * site.touches(at).any(axis=1) for at in (tag, anchor))
    length_m = np.repeat(distance_m[:, None], 1 + walls.start.size, axis=1)
    gain, excess_m = np.zeros(length_m.shape, complex), np.zeros(length_m.shape)
    through, excess_m[:, 0], is_nlos = walls.passage(tag, anchor, rise_m)
    gain[:, 0] = through

    # An echo is as long as the straight line from the tag to the anchor's mirror image.
    image = walls.start + ((anchor[:, None] - walls.start) / walls.span).conj() * walls.span
    link, piece = np.nonzero(walls.crossed(tag[:, None], image)[0])
    tag, anchor, rise_m = tag[link], anchor[link], rise_m[link]
    step, along = image[link, piece] - tag, walls.span[piece] / abs(walls.span[piece])
    across_m = (step / along).imag
    share = ((walls.start[piece] - tag) / along).imag / across_m  # of the way, at the wall
    bounce = tag + share * step - np.sign(across_m) * along * _OFF_FACE_M
    there = walls.passage(tag, bounce, share * rise_m)
    back = walls.passage(bounce, anchor, (1 - share) * rise_m)
    gain[link, 1 + piece] = walls.slab(piece, step, rise_m)[0] * there[0] * back[0]
    excess_m[link, 1 + piece] = there[1] + back[1]
    length_m[link, 1 + piece] = np.hypot(abs(step), rise_m)

    gain *= np.exp(-1j * walls.wavenumber * (length_m + excess_m))
    gain /= 2 * walls.wavenumber * length_m.clip(_NEAR_M)  # Friis
    return Paths((length_m + excess_m) / SPEED_OF_LIGHT_M_S, gain, distance_m, is_nlos, through)


class _Pieces:
    """The walls' straight pieces, at the site's carrier frequency."""

    def __init__(self, site: FloorPlan) -> None:
        walls, self.start, self.span = site.pieces()
        self.thickness_m = np.array([wall.thickness_m for wall in walls])
        real, at_1_ghz, power = np.reshape([MATERIALS[wall.material] for wall in walls], (-1, 3)).T
        carrier_hz = RADIOS[site.radio].carrier_hz
        conductivity = at_1_ghz * (carrier_hz / 1e9) ** power
        loss = conductivity / (2 * np.pi * carrier_hz * constants.epsilon_0)
        self.permittivity = real - 1j * loss
        self.wavenumber = 2 * np.pi * carrier_hz / SPEED_OF_LIGHT_M_S

    def crossed(self, begin: np.ndarray, end: np.ndarray) -> list[np.ndarray]:
        """Whether each leg crosses each piece, after a tiny step to its left, and to its right.

        Two segments cross if each has its ends on opposite sides of the other. After the step, a
        joint lies on one side of the leg for all the pieces that meet there, so it has no gap.
        """
        step, to_start = end - begin, self.start - begin
        begin_side, first = _cross(self.span, to_start), _cross(step, to_start)
        change = _cross(step, self.span)  # of both sides, from one end of a segment to the other
        straddles, last = (begin_side > 0) != (begin_side > -change), first + change
        margin = _SIDESTEP_M * abs(step)
        return [straddles & ((first > side) != (last > side)) for side in (margin, -margin)]

    def slab(
        self, piece: np.ndarray, step: np.ndarray, rise_m: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """A piece's reflection R, transmission |T| and excess length, for a path along `step`.

        This is the single-layer slab of ITU-R P.2040 for TE polarisation, which sums the waves that
        bounce between the two faces. With a the angle between the path and the wall's normal,

            n = sqrt(permittivity - sin(a)^2)       r = (cos(a) - n) / (cos(a) + n)
            p = exp(-i wavenumber thickness n)
            R = r (1 - p^2) / (1 - r^2 p^2)         T = p (1 - r^2) / (1 - r^2 p^2)
        """
        span, depth_m = self.span[piece], self.thickness_m[piece]
        cosine = abs(_cross(span, step)) / abs(span) / np.hypot(abs(step), rise_m)
        index = np.sqrt(self.permittivity[piece] - 1 + cosine**2)
        face = (cosine - index) / (cosine + index)
        one_pass = np.exp(-1j * self.wavenumber * depth_m * index)
        bounces = 1 / (1 - (face * one_pass) ** 2)
        transmission = abs(one_pass * (1 - face**2) * bounces)
        return face * (1 - one_pass**2) * bounces, transmission, depth_m * (index.real - cosine)

    def passage(
        self, begin: np.ndarray, end: np.ndarray, rise_m: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Each leg's share of amplitude left, its excess length, and whether it meets a wall.

        A leg that hits a joint passes it on the side that loses less. So it pays for one wall at a
        corner or a T, and for none at the free end of a wall.
        """
        side, leg, piece = np.nonzero(self.crossed(begin[:, None], end[:, None]))
        _, transmission, added_m = self.slab(piece, (end - begin)[leg], rise_m[leg])
        through, excess_m = np.ones((2, begin.size)), np.zeros((2, begin.size))
        np.multiply.at(through, (side, leg), transmission)
        np.add.at(excess_m, (side, leg), added_m)
        better = through.argmax(axis=0), np.arange(begin.size)
        arrives = through[better] > _LOST
        return through[better] * arrives, excess_m[better] * arrives, excess_m[better] > 0


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cross product of vectors on the floor, positive if `second` points left of `first`."""
    return (first.conj() * second).imag
