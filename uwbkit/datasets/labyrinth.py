"""A small robot on a 2.4 m table with an anchor at each corner, one range at a time."""

import pandas as pd

from uwbkit.datasets import folder
from uwbkit.recordings import Run

_SCORED_FROM_S = 300.0  # the time before is kept for a survey
_MOST_FIELDS = 9


def load_labyrinth() -> Run:
    """The whole run, in 2-D, with its wheel odometry."""
    path = folder("labyrinth") / "datasets" / "Indoor UWB" / "Data_Indoor_UWB.txt"
    rows = pd.read_csv(path, sep=r"\s+", header=None, names=range(_MOST_FIELDS))
    ranges = rows[rows[0] == "range2"].reset_index(drop=True)
    fixes = rows[rows[0] == "gt2"].reset_index(drop=True)
    wheels = rows[rows[0] == "odom2diff"].reset_index(drop=True)
    # Against the truth, the readme has the two wheels exchanged, and gives half their distance.
    speed_m_s, turn_rad_s = (wheels[2] + wheels[3]) / 2, (wheels[3] - wheels[2]) / (2 * wheels[5])
    anchor = ranges[6].astype(int).astype(str)
    anchors = pd.DataFrame({"anchor": anchor, "x_m": ranges[4], "y_m": ranges[5]})
    return Run(
        log=pd.DataFrame({"time_s": ranges[1], "anchor": anchor, "range_m": ranges[2]}),
        anchors=anchors.drop_duplicates(ignore_index=True),
        truth=pd.DataFrame({"time_s": fixes[1], "x_m": fixes[2], "y_m": fixes[3]}),
        height_m=None,
        scored_s=(_SCORED_FROM_S, float(ranges[1].max())),
        odometry=pd.DataFrame(
            {"time_s": wheels[1], "speed_m_s": speed_m_s, "turn_rad_s": turn_rad_s}
        ),
    )
