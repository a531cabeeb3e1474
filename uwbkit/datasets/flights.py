"""Two flights of a small drone that hears differences of arrival time (TDOA) from eight anchors."""

import struct
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from uwbkit.datasets import folder
from uwbkit.recordings import Run

# Each flight's log, under the day whose anchors it used. The second is among metal obstacles.
FLIGHTS = {"clear": "0425/TDOA2/0425-traj2", "obstacles": "0426/0426-traj14"}
_ANTENNA_M = (-0.012, 0.001, 0.091)  # from the drone's origin, in its own frame
_AIRBORNE_M = 0.3  # nearer to the floor, its reflection spoils the differences
_AXES = ["x_m", "y_m", "z_m"]


def load_flight(name: str) -> Run:
    """One whole flight in 3-D, on the drone's clock. It is scored only while it is in the air."""
    if name not in FLIGHTS:
        raise ValueError(f"no flight is called {name!r}: choose from {', '.join(FLIGHTS)}")
    root, day = folder("flights"), FLIGHTS[name][:4]
    events = _read_events(root / "2_data" / "sd-card-data" / FLIGHTS[name])
    anchor_m = np.load(root / "3_scripts" / "survey" / f"{day}-numpy" / f"AnchorPos_{day}.npy")
    anchors = pd.DataFrame(anchor_m, columns=_AXES).rename(index=str).reset_index(names="anchor")
    log = pd.DataFrame(
        events["estTDOA"], columns=["time_s", "other_anchor", "anchor", "difference_m"]
    )
    log = log.astype({"anchor": str, "other_anchor": str}).iloc[:, [0, 2, 1, 3]]
    poses = np.array(events["estPose"])
    truth = pd.DataFrame(
        poses[:, 1:4] + Rotation.from_quat(poses[:, 4:8]).apply(_ANTENNA_M), columns=_AXES
    )
    truth.insert(0, "time_s", poses[:, 0])
    airborne_s = truth.time_s[truth.z_m > _AIRBORNE_M]
    return Run(log, anchors, truth, None, (airborne_s.min(), airborne_s.max()))


def _read_events(path: Path) -> dict[str, list[tuple[float, ...]]]:
    """The records of a Crazyflie's SD-card log by type of event, each after its time in seconds.

    The header gives each type's number, name and fields, a field as ``name(struct code)``.
    """
    content = path.read_bytes()[:-4]  # without the checksum
    file, types = BytesIO(content), {}

    def take(codes: str) -> tuple:
        return struct.unpack(f"<{codes}", file.read(struct.calcsize(f"<{codes}")))

    def text() -> str:
        return b"".join(iter(lambda: file.read(1), b"\0")).decode()

    for _ in range(take("BHH")[-1]):
        (number,), name = take("H"), text()
        types[number] = name, "".join(text()[-2] for _ in range(*take("H")))
    events: dict[str, list[tuple[float, ...]]] = {name: [] for name, _ in types.values()}
    while file.tell() < len(content):
        number, time_us = take("HQ")
        name, codes = types[number]
        events[name].append((time_us / 1e6, *take(codes)))
    return events
