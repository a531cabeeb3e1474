"""Three flights of a small drone in and around six anchors, under motion capture."""

import numpy as np
import pandas as pd
from scipy.io import loadmat

from uwbkit.datasets import folder
from uwbkit.recordings import Run

FLIGHTS = ("4", "7", "10")
_RATE_HZ = 10.0  # assumed, because the files have no clock
_AXES = ["x_m", "y_m", "z_m"]


def load_lund(flight: str) -> Run:
    """One of `FLIGHTS`, in 3-D. The ranges of a round share one time."""
    if flight not in FLIGHTS:
        raise ValueError(f"There is no flight {flight!r}. Choose from {', '.join(FLIGHTS)}.")
    path = folder("lund") / "data" / "data" / f"data{flight}.mat"
    stored = loadmat(path, simplify_cells=True)["data"]
    time_s = np.arange(stored["d"].shape[1]) / _RATE_HZ
    anchors = pd.DataFrame(stored["Gtr"].T, columns=_AXES).rename(index=str)
    wide = pd.DataFrame(stored["d"].T, columns=anchors.index).assign(time_s=time_s)
    log = wide.melt("time_s", var_name="anchor", value_name="range_m").dropna()
    return Run(
        log=log.sort_values("time_s", kind="stable", ignore_index=True),
        anchors=anchors.reset_index(names="anchor"),
        truth=pd.DataFrame(np.c_[time_s, stored["GTs_resamp"].T], columns=["time_s", *_AXES]),
        height_m=None,
        scored_s=(0.0, float(time_s[-1])),
    )
