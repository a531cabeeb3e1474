"""A tag carried about a small room in 3-D, among eight anchors, under motion capture."""

import numpy as np
import pandas as pd

from uwbkit.datasets import folder
from uwbkit.recordings import Run


def load_inrol() -> Run:
    """The whole run. The antennas' orientations are left out."""
    root = folder("inrol") / "example" / "model_test" / "parsed_dataset"
    ranges, anchors, poses = (np.loadtxt(root / f"{n}.txt") for n in ("uwb", "anchor", "tag_pose"))
    axes = ["x_m", "y_m", "z_m"]
    return Run(
        log=pd.DataFrame(
            {"time_s": ranges[:, 1], "anchor": _ids(ranges[:, 2]), "range_m": ranges[:, 3]}
        ),
        anchors=pd.DataFrame(anchors[:, 1:4], _ids(anchors[:, 0]), axes).reset_index(
            names="anchor"
        ),
        truth=pd.DataFrame(poses[:, :4], columns=["time_s", *axes]),
        height_m=None,
        scored_s=(0.0, float(ranges[:, 1].max())),
    )


def _ids(numbers: np.ndarray) -> list[str]:
    return [str(int(number)) for number in numbers]
