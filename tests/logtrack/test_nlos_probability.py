"""A log's optional probabilities that links are blocked."""

import numpy as np
import pandas as pd
import pytest

from tests.logtrack import room
from tests.logtrack.room import both_ways
from uwbkit.io.logs import read_log
from uwbkit.logtrack import OnlineTracker, track_log

SITE_M = np.array([[0, 0], [6, 0], [6, 5], [0, 5], [2, 0], [4, 5]])


def walled(seed):
    """A wall at x = 3, whose delay depends on the place. Also which ranges pass through it."""
    log, truth = room.walk(
        lambda t: np.c_[3 + 2.5 * np.sin(0.31 * t), 2.5 + 2 * np.sin(0.53 * t)],
        SITE_M,
        90,
        seed=seed,
    )
    tag_m, rng = truth[["x_m", "y_m"]].to_numpy()[:, None], np.random.default_rng(seed)
    is_blocked = ((tag_m[..., 0] > 3) != (SITE_M[:, 0] > 3)).ravel()
    pattern = np.sin(1.3 * tag_m + rng.uniform(0, 6, SITE_M.shape)).mean(axis=2).ravel()
    log["range_m"] += is_blocked * (0.35 + 0.3 * pattern + rng.exponential(0.05, len(log)))
    return log, truth, is_blocked, rng


def rmse_m(log, truth, online):
    return track_log(log, room.anchors(SITE_M), truth=truth, online=online).report.score.rmse_m


@both_ways
def test_useful_ones_cut_the_error_by_a_fifth_and_useless_ones_cost_little(online):
    errors_m = []
    for seed in range(4):
        log, truth, is_blocked, rng = walled(seed)
        flickering = 1 / (1 + np.exp(-2.4 * rng.normal(np.where(is_blocked, 1.2, -1.2))))
        columns = 0.0, flickering, rng.random(len(log)), 0.5
        errors_m.append([rmse_m(log.assign(nlos_probability=p), truth, online) for p in columns])
    without, useful, *useless = np.mean(errors_m, axis=0)
    assert useful < 0.8 * without
    assert max(useless) < 1.05 * without


def test_online_probabilities_that_do_not_last_change_nothing():
    log, truth, _, rng = walled(0)
    noise = log.assign(nlos_probability=rng.random(len(log)))
    assert rmse_m(noise, truth, online=True) == pytest.approx(rmse_m(log, truth, True), rel=0.01)


def test_they_follow_their_ranges_through_a_shuffled_file_with_holes(tmp_path):
    log, _, is_blocked, _ = walled(0)
    log["nlos_probability"] = np.where(is_blocked, 0.9, np.nan)
    saved = log.sample(frac=1, random_state=0).rename(
        columns={"nlos_probability": "NLOS probability"}
    )
    saved.to_csv(tmp_path / "log.csv", index=False)
    ours, theirs = (
        track_log(each, room.anchors(SITE_M))
        for each in (log.fillna(0), read_log(tmp_path / "log.csv"))
    )
    pd.testing.assert_frame_equal(ours.track, theirs.track, atol=1e-6)
    assert "a blocked link adds 0." in str(theirs.report)


def test_one_at_a_time_equals_many_at_once():
    log, _, is_blocked, _ = walled(0)
    log = log.assign(nlos_probability=0.1 + 0.8 * is_blocked)[:600]
    single, many = (OnlineTracker(room.anchors(SITE_M)) for _ in range(2))
    fixes = [single.update(*row) for row in log.itertuples(index=False)]
    last_m = many.update_many(*log.to_numpy().T).position_m[-1]
    assert fixes[-1].position_m.tolist() == last_m.tolist()


def test_percentages_are_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        room.track(room.one_fix().assign(nlos_probability=80))
    with pytest.raises(ValueError, match="between 0 and 1"):
        OnlineTracker(room.anchors(), height_m=1).update(0, "A", 3, 80)
