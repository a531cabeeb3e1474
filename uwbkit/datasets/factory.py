"""Fontaine and colleagues' ranges from 14 tag positions to 19 anchors in an industrial hall."""

import numpy as np
import pandas as pd

from uwbkit.datasets.registry import folder

_MM_PER_M = 1000.0
_LENGTHS = {
    "estimated_range": "range_m",
    "actual_range": "true_range_m",
    **{f"{axis}_{end}": f"{end}_{axis}_m" for end in ("tag", "anchor") for axis in "xyz"},
}

DIAGNOSTICS = (
    "received_power_dbm",
    "first_path_power_dbm",
    "power_difference_db",
    "log_amplitude_1",
    "log_amplitude_2",
    "log_amplitude_3",
    "log_noise",
    "log_preamble_count",
)


def load_factory() -> pd.DataFrame:
    """One row per range, with what the DW1000 reported about the signal.

    The columns are ``position, anchor, is_nlos, range_m, true_range_m``, the coordinates
    ``tag_x_m`` to ``anchor_z_m``, and `DIAGNOSTICS`. The three first-path amplitudes are per
    preamble symbol, and logarithms are natural.
    """
    rows = pd.read_csv(folder("factory") / "meta_IIoT_19.csv", na_values="-")
    return pd.DataFrame(
        {
            "position": rows["location_ID"],
            "anchor": rows["anchorNumber"].astype(int),
            "is_nlos": rows["NLOS"] == "NLOS",
            **{ours: rows[theirs] / _MM_PER_M for theirs, ours in _LENGTHS.items()},
            "received_power_dbm": rows["RX_power"],
            "first_path_power_dbm": rows["FP_power"],
            "power_difference_db": rows["RX_power"] - rows["FP_power"],
            **{f"log_amplitude_{n}": np.log(rows[f"fp_ampl{n}"] / rows["RXPACC"]) for n in "123"},
            "log_noise": np.log(rows["std_noise"]),
            "log_preamble_count": np.log(rows["RXPACC"]),
        }
    )
