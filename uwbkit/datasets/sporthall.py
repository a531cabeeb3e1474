"""Two raw TREK1000 logs from a sports hall, with no truth."""

import pandas as pd

from uwbkit.datasets import folder
from uwbkit.io.logs import read_log

RUNS = {
    "walking": "op15_Ranges_40_20_Oshape_walking_los.txt",
    "running": "op10_Ranges_40_20_anchors_wholeField_running.txt",
}


def load_sporthall(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One of `RUNS`, and the anchors as the set's ReadMe gives them."""
    if name not in RUNS:
        raise ValueError(f"no run is named {name!r}: choose from {', '.join(RUNS)}")
    log = read_log(folder("sporthall") / "exp_data" / "Sporthall_data_Ranges" / RUNS[name])
    corners = {"anchor": list("0123"), "x_m": [0, 20, 20, 0], "y_m": [0, 0, 40, 40], "z_m": 1.2}
    return log, pd.DataFrame(corners)
