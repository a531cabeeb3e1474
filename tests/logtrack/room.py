"""A 6 by 5 m room with an anchor in each corner, 2.5 m up."""

from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest

from uwbkit.logtrack import track_log

NAMES = ["A", "B", "C", "D"]
CORNERS_M = np.array([[0, 0, 2.5], [6, 0, 2.5], [6, 5, 2.5], [0, 5, 2.5]])
EXACT_M = [2.9155, 4.5277, 5.5227, 4.3012]  # from (2, 1.5, 1)

both_ways = pytest.mark.parametrize("online", [False, True], ids=["smoother", "online"])


def anchors(position_m=CORNERS_M):
    table = pd.DataFrame(position_m, columns=["x_m", "y_m", "z_m"][: len(position_m[0])])
    return table.assign(anchor=list(ascii_uppercase)[: len(table)]).iloc[
        :, np.r_[-1, 0 : table.shape[1]]
    ]


def track(log, **options):
    return track_log(log, anchors(), height_m=1.0, **options)


def one_fix(range_m=EXACT_M):
    return pd.DataFrame({"time_s": 0.0, "anchor": NAMES, "range_m": range_m})


def circling(time_s):
    return np.column_stack(
        [3 + 2 * np.cos(0.3 * time_s), 2.5 + 1.5 * np.sin(0.3 * time_s), np.ones(len(time_s))]
    )


def resting(time_s):
    return np.tile([2, 1.5, 1.0], (len(time_s), 1))


def walk(path=circling, position_m=CORNERS_M, duration_s=40, round_hz=10, noise_m=0.05, seed=0):
    """A log in which all the anchors share each time stamp, and its truth."""
    position_m = np.asarray(position_m, dtype=float)
    n_anchors, n_axes = position_m.shape
    time_s = np.arange(duration_s * round_hz) / round_hz
    tag_m = path(time_s)[:, :n_axes]
    range_m = np.linalg.norm(tag_m[:, None] - position_m, axis=2)
    range_m += noise_m * np.random.default_rng(seed).standard_normal(range_m.shape)
    log = pd.DataFrame(
        {
            "time_s": time_s.repeat(n_anchors),
            "anchor": list(ascii_uppercase)[:n_anchors] * len(time_s),
            "range_m": range_m.ravel().round(4),
        }
    )
    return log, pd.DataFrame(tag_m, columns=["x_m", "y_m", "z_m"][:n_axes]).assign(time_s=time_s)
