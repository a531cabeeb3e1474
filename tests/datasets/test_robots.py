"""The loaders' signs and frames, against each set's own ground truth."""

import numpy as np
import pytest

from uwbkit import datasets
from uwbkit.datasets.flights import FLIGHTS
from uwbkit.metrics import distance_m, interpolate


@pytest.mark.parametrize("name", FLIGHTS)
def test_a_difference_is_the_distance_to_the_anchor_minus_that_to_the_other(need_data, name):
    need_data("flights")
    run = datasets.load("flights", name)
    log, anchors = run.log[run.log.time_s.between(*run.scored_s)], run.anchors.set_index("anchor")
    true_m = interpolate(log.time_s, run.truth.time_s, run.truth[["x_m", "y_m", "z_m"]].to_numpy())
    first_m, second_m = (
        distance_m(true_m, anchors.loc[log[end]].to_numpy()) for end in ("anchor", "other_anchor")
    )
    assert np.median(np.abs(log.difference_m - first_m + second_m)) < 0.2
    assert true_m[:, 2].min() > 0.29


def test_the_odometry_turns_and_moves_as_the_robot_does(need_data):
    need_data("labyrinth")
    run = datasets.load("labyrinth")
    time_s, speed_m_s, turn_rad_s = run.odometry.to_numpy().T
    step_s = np.diff(time_s, prepend=0)
    reckoned_m = np.cumsum(speed_m_s * step_s * np.exp(1j * np.cumsum(turn_rad_s * step_s)))
    true_m = np.interp(time_s, run.truth.time_s, run.truth.x_m + 1j * run.truth.y_m)
    ours_m, theirs_m = (
        np.diff(each[:7200].reshape(-1, 80)[:, ::8]) for each in (reckoned_m, true_m)
    )
    ratio = (ours_m.conj() * theirs_m).sum(axis=1) / (np.abs(ours_m) ** 2).sum(axis=1)
    assert np.median(np.abs(ratio)) == pytest.approx(1, abs=0.05)  # any heading, in each 10 s
