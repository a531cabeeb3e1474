"""A trolley with three tags among eight anchors indoors, with motion-capture truth."""

import re

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from uwbkit.datasets import folder
from uwbkit.recordings import Run

N_TAGS = 3
_NUMBER = r"\s*\|\s*(-?[\d.]+)"


def load_trolley(tag: int = 0, every: int = 5) -> Run:
    """The run of one tag (0, 1 or 2), keeping one in `every` rows of eight ranges at 100 Hz.

    Time is in seconds from the first range. The truth is the tag's place, not the trolley's.
    """
    if tag not in range(N_TAGS):
        raise ValueError(f"The trolley has tags 0, 1 and 2, not {tag}.")
    source = folder("trolley") / "Planar_Dataset" / "Dynamic"
    readme = (source / "README.md").read_text(encoding="utf-8")
    anchor_m, lever_arm_m = (
        np.array(re.findall(rf"\| {kind} \d{_NUMBER * 3}", readme), dtype=float)
        for kind in ("Anchor", "Tag")
    )
    anchors = pd.DataFrame(anchor_m, columns=["x_m", "y_m", "z_m"])
    anchors.insert(0, "anchor", anchors.index.astype(str))

    rows = pd.read_csv(source / "UWB_dynamic_exp_mid.csv", header=None).iloc[::every]
    clock = pd.to_datetime(rows[0])
    wide = rows.iloc[:, 1 + tag :: N_TAGS].set_axis(list(anchors.anchor), axis="columns")
    wide["time_s"] = (clock - clock.iloc[0]).dt.total_seconds()
    log = wide.melt("time_s", var_name="anchor", value_name="range_m").dropna()

    poses = pd.read_csv(source / "motion_capture_dynamic_exp_mid.csv").dropna()
    # The set's README says w, x, y, z. The file holds x, w, z, y: the third value is the yaw's.
    attitude = Rotation.from_quat(poses.iloc[:, [4, 7, 6, 5]].to_numpy())
    tag_m = poses[["x", "y", "z"]].to_numpy() + attitude.apply(lever_arm_m[tag])
    truth = pd.DataFrame(tag_m[:, :2], columns=["x_m", "y_m"])
    truth_s = (pd.to_datetime(poses.time) - clock.iloc[0]).dt.total_seconds()
    truth.insert(0, "time_s", truth_s.to_numpy())
    return Run(
        log.sort_values("time_s", kind="stable", ignore_index=True),
        anchors,
        truth,
        height_m=round(float(np.median(tag_m[:, 2])), 2),
        scored_s=(0.0, float(log.time_s.max())),
    )
