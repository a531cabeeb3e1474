"""Walls as slabs, and their joints."""

import numpy as np
import pytest

from uwbkit.simulate.floor_plan import FloorPlan, Walk, Wall
from uwbkit.simulate.walls import MATERIALS, trace
from uwbkit.units import SPEED_OF_LIGHT_M_S as C_M_S

CARRIER_HZ = 6489.6e6
WAVENUMBER = 2 * np.pi * CARRIER_HZ / C_M_S
ACROSS = ((0, -500), (0, 500))


def paths_between(walls, one_m, other_m):
    site = FloorPlan({"A": (-1e3, 1e3, 0)}, Walk(((0, 0),)), tuple(walls))
    return trace(site, *np.broadcast_arrays(*np.atleast_2d(1.0 * np.array(one_m), other_m)))


def wall(material, *points, thickness_m=0.05):
    return Wall(material, thickness_m, tuple((float(p.real), float(p.imag)) for p in points))


def level(points):
    points = np.ravel(points)
    return np.column_stack([points.real, points.imag, np.ones(points.size)])


def by_transfer_matrix(material, thickness_m, cosine):
    """Reflection and transmission from the layer's characteristic matrix, as in optics."""
    real, conductivity, power = MATERIALS[material]
    permittivity = real - 17.975j * conductivity * (CARRIER_HZ / 1e9) ** (power - 1)
    inside = np.sqrt(permittivity - (1 - cosine**2))
    turn = WAVENUMBER * thickness_m * inside
    matrix = [
        [np.cos(turn), 1j * np.sin(turn) / inside],
        [1j * np.sin(turn) * inside, np.cos(turn)],
    ]
    electric, magnetic = np.dot(matrix, [1, cosine])
    return np.array([cosine * electric - magnetic, 2 * cosine]) / (cosine * electric + magnetic)


def test_a_pane_of_glass_at_60_degrees_takes_under_a_decibel():
    paths = paths_between([Wall("glass", 0.01, ACROSS)], (-1, -(3**0.5), 1), (1, 3**0.5, 1))
    assert 20 * np.log10(paths.through[0]) == pytest.approx(-0.85, abs=0.05)


@pytest.mark.parametrize("material", [name for name in MATERIALS if name != "metal"])
def test_loss_and_echo_agree_with_a_transfer_matrix_at_any_angle_in_space(material, rng):
    for thickness_m in rng.uniform(0.002, 0.3, 20):
        tag_m, anchor_m = rng.uniform([0.2, -5, 0], [4, 5, 6], (2, 3))
        image_m = anchor_m * [-1, 1, 1]
        length_m = np.linalg.norm(tag_m - image_m)
        expected = by_transfer_matrix(material, thickness_m, (tag_m - image_m)[0] / length_m)
        paths = paths_between([Wall(material, thickness_m, ACROSS)], tag_m, [anchor_m, image_m])
        echo = paths.gain[0, 1] * 2 * WAVENUMBER * length_m * np.exp(1j * WAVENUMBER * length_m)
        assert [echo, paths.through[1]] == pytest.approx([expected[0], abs(expected[1])], rel=1e-3)


def test_a_steep_path_is_delayed_like_a_level_one_at_the_same_angle():
    paths = paths_between([Wall("concrete", 0.2, ACROSS)], (-1, 0, 0), [(1, 4, 0), (1, 0, 4)])
    assert C_M_S * paths.delay_s[1, 0] == pytest.approx(C_M_S * paths.delay_s[0, 0])


@pytest.mark.parametrize("thickness_m", [1e-4, 0.05, 2])
def test_metal_loses_the_direct_path_and_adds_no_length(thickness_m):
    paths = paths_between([Wall("metal", thickness_m, ACROSS)], (-1, 0, 1), (2, 0, 1))[0]
    assert paths.is_nlos and paths.through == 0 and not paths.gain.any()
    assert C_M_S * paths.delay_s == pytest.approx(3)


# The walls of each joint at 0. Every one of them parts the first quadrant from the third.
JOINTS = {
    "corner": [(9, 0, 9j)],
    "corner of two walls": [(9, 0), (0, 9j)],
    "collinear ends": [(-9, 0), (0, 9)],
    "T": [(-9, 9), (0, 9j)],
    "T of three walls": [(-9, 0), (0, 9), (0, -9j)],
}


@pytest.mark.parametrize("joint", JOINTS)
def test_a_path_through_a_joint_pays_for_one_wall(joint, rng):
    for trial in range(40):
        turn = np.exp(2j * np.pi * rng.random()) if trial % 2 else 1j ** rng.integers(4)
        origin = rng.choice([0, 10, 5e6]) * complex(*rng.random(2))
        lines = [origin + turn * np.array(line)[:: rng.choice([-1, 1])] for line in JOINTS[joint]]
        heading = turn * np.exp(1j * rng.uniform(0.1, 1.4))
        ends = level(origin + heading * rng.uniform(1, 5, 2) * [1, -1])
        paths = paths_between([wall("brick", *line) for line in lines], ends, ends[::-1])
        singles = [wall("brick", origin - 9 * way, origin + 9 * way) for way in (turn, 1j * turn)]
        one_wall = [paths_between([single], *ends).through[0] for single in singles]
        assert paths.is_nlos.all() and paths.through[0] == pytest.approx(paths.through[1])
        assert np.isclose(paths.through[0], one_wall, rtol=1e-5).any()


def test_no_path_or_echo_leaves_a_closed_metal_room(rng):
    # On a grid, many paths hit a joint, run along a wall, or bounce exactly where two walls meet.
    outline = np.array([0, 2, 4, 4 + 2j, 2 + 2j, 2 + 4j, 4j, 0])
    grid = (np.arange(-2, 7)[:, None] + 1j * np.arange(-2, 7)).ravel()
    inside = np.array([1 + 1j, 2 + 1j, 3 + 1j, 1 + 2j, 1 + 3j])
    low, high = np.minimum(grid.real, grid.imag), np.maximum(grid.real, grid.imag)
    outside = grid[(low < 0) | (high > 4) | (low > 2)]
    mirrors = [(-3, 0), (4, 8), (-3j, 0), (2 + 2j, 2.5 + 2.5j), (0, -3 - 3j)]
    for trial in range(20):
        turn = np.exp(2j * np.pi * rng.random()) if trial else 1
        lines = [*np.column_stack([outline[:-1], outline[1:]]), *np.array(mirrors)]
        walls = [wall("metal", *turn * line[:: rng.choice([-1, 1])]) for line in lines]
        paths = paths_between(walls, *map(level, np.meshgrid(turn * inside, turn * outside)))
        assert paths.is_nlos.all() and not paths.gain.any()


def test_an_echo_off_a_joint_counts_once():
    walls = [wall("metal", -3, 0), wall("metal", 3, 0)]
    assert np.count_nonzero(paths_between(walls, (-1, 2, 1), (1, 2, 1)).gain[0, 1:]) == 1


def test_a_tag_on_a_wall_is_on_the_side_of_larger_x():
    paths = paths_between([Wall("metal", 0.05, ACROSS)], (0, 0, 1), [(-2, 1, 1), (2, 1, 1)])
    assert paths.is_nlos.tolist() == [True, False]


def test_a_tag_right_under_its_anchor_has_a_clear_path_and_an_echo():
    paths = paths_between([Wall("brick", 0.1, ACROSS)], (2, 0, 0), (2, 0, 3))[0]
    assert not paths.is_nlos and C_M_S * paths.delay_s == pytest.approx([3, 5])


@pytest.mark.parametrize("turn", [1, 1j, np.exp(0.7j)])
def test_a_wall_that_two_rooms_both_list_is_refused(turn):
    def rooms(*outlines):
        walls = tuple(wall("brick", *(turn * np.array(outline))) for outline in outlines)
        return FloorPlan({"A": (-9, 9, 0)}, Walk(((0, 0),)), walls)

    left = [0, 4, 4 + 3j, 3j, 0]
    rooms(left, [4, 8, 8 + 3j, 4 + 3j])  # end to end is no overlap
    rooms(left, [4.2 + 1j, 4.2 + 2j])  # nor is a second leaf
    for right in [4, 8, 8 + 3j, 4 + 3j, 4], [4 + 2j, 4 + 5j], left:
        with pytest.raises(ValueError, match=r"walls\[1\] and walls\[2\] share a stretch"):
            rooms(left, right)
