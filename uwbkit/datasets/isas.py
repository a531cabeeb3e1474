"""A tag carried about a room in 3-D, among five anchors, with a Vive tracker as the truth."""

from typing import Any

import pandas as pd
from scipy.spatial.transform import Rotation

from uwbkit.datasets import folder
from uwbkit.io.bags import read_messages
from uwbkit.recordings import Run

_RANGES, _TRUTH = "/rtls_flares", "/vive/transform/tracker_1_ref"
# The truth has its own frame and clock. This rotation vector, shift and delay were fitted to the
# ranges, so the truth is uncertain by a few centimetres.
_ROTATION_RAD, _SHIFT_M, _DELAY_S = (-0.1939, 0.1675, 0.1658), (1.5324, 1.0976, 1.6718), 0.066
_AXES = ["x_m", "y_m", "z_m"]


def load_isas() -> Run:
    """The first walk, with time in seconds from its first range. Failed ranges are left out."""
    rows = pd.DataFrame(
        [
            (time_s, str(each.id), each.range, each.pos.x, each.pos.y, each.pos.z)
            for time_s, message in _messages(_RANGES)
            for each in message.ranges
            if each.ra
        ],
        columns=["time_s", "anchor", "range_m", *_AXES],
    )
    places = [(time_s, message.transform.translation) for time_s, message in _messages(_TRUTH)]
    true_m = Rotation.from_rotvec(_ROTATION_RAD).apply([(at.x, at.y, at.z) for _, at in places])
    truth, start_s = pd.DataFrame(true_m + _SHIFT_M, columns=_AXES), rows.time_s.min()
    truth.insert(0, "time_s", [time_s - start_s + _DELAY_S for time_s, _ in places])
    log = rows[["time_s", "anchor", "range_m"]].assign(time_s=rows.time_s - start_s)
    anchors = rows[["anchor", *_AXES]].drop_duplicates(ignore_index=True)
    return Run(log, anchors, truth, None, (0.0, min(log.time_s.max(), truth.time_s.max())))


def _messages(topic: str) -> list[tuple[float, Any]]:
    """The messages of one topic of the bag, each with the time in its header."""
    path = folder("isas") / "dataset" / "ISAS-Walk1.bag"
    messages = [message for _, message, _ in read_messages(path, topic)]
    return [(each.header.stamp.sec + each.header.stamp.nanosec / 1e9, each) for each in messages]
