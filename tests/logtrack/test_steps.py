"""Jumps and spells, found from the ranges alone."""

import numpy as np
import pytest

from tests.logtrack import room
from tests.logtrack.test_blunders import ARRAY_M, afar
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.site import read_site
from uwbkit.logtrack.solve.steps import Step, find_blockages, find_jumps

both_views = pytest.mark.parametrize(
    ("path", "position_m"), [(room.circling, room.CORNERS_M), (afar, ARRAY_M)], ids=["room", "afar"]
)


def ranges_of(path, position_m, seed=0, lost_share=0.0):
    log, _ = room.walk(path, position_m, duration_s=120, noise_m=0.02, seed=seed)
    log = log[np.random.default_rng(seed).random(len(log)) >= lost_share]
    anchor = log.anchor.map(room.NAMES.index).to_numpy()
    site = read_site(room.anchors(position_m), 1.0)
    return Ranges(log.time_s.to_numpy(), anchor, log.range_m.to_numpy(), site)


@both_views
@pytest.mark.parametrize("seed", range(5))
def test_a_jump_is_dated_and_sized_despite_lost_ranges(path, position_m, seed):
    rng, ranges = np.random.default_rng(seed), ranges_of(path, position_m, seed, lost_share=0.1)
    step = Step(rng.choice([-1, 1]) * rng.uniform(0.35, 2), rng.uniform(40, 110), seed % 4)
    assert find_jumps(ranges) == []
    ((z_score, found),) = find_jumps(ranges.minus(-step.bias_m(ranges.time_s, ranges.anchor)))
    assert found.anchor == step.anchor and z_score > 5
    assert found.size_m == pytest.approx(step.size_m, abs=0.1)
    assert 0 <= found.time_s - step.time_s < 0.3


@both_views
def test_lone_outliers_are_no_jumps(path, position_m):
    ranges = ranges_of(path, position_m)
    assert find_jumps(ranges.minus(-2.0 * (np.arange(len(ranges)) % 101 == 50))) == []


@both_views
def test_a_log_may_end_behind_a_wall_that_it_has_met_before(path, position_m):
    ranges = ranges_of(path, position_m)
    spell_m = 0.8 * (ranges.anchor == 2) * (np.abs(ranges.time_s - 50) < 9.95)
    end_m = 0.8 * (ranges.anchor == 2) * (ranges.time_s >= 100)
    closed_m, open_m = find_blockages(ranges.minus(-spell_m - end_m))
    np.testing.assert_allclose(closed_m, spell_m, atol=0.06)
    np.testing.assert_allclose(open_m, spell_m + end_m, atol=0.06)
