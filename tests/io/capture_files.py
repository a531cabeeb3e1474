"""Made-up captures, written in both of the formats that `read_cirs` takes."""

import numpy as np
import pandas as pd

from uwbkit.io import Captures

FAILED_RECEPTION = "RX E\0 WInd(0735), PSC(0100), STO(0001)\nAccum Len 2\n1, 2\n3, 4\n\n"


def made_up_captures(rng, n=4, n_taps=1016, first_tap=746):
    taps = np.arange(n_taps) - first_tap
    level = 40 + np.where(taps >= 0, 4000 * np.exp(-np.abs(taps) / 8), 0)
    parts = np.round(level[:, None] * rng.standard_normal((n, n_taps, 2)))
    return Captures(
        cir=parts[..., 0] + 1j * parts[..., 1],
        first_path_tap=first_tap + rng.integers(64, size=n) / 64,
        preamble_count=rng.integers(200, 1000, size=n).astype(float),
        range_m=rng.uniform(1, 9, size=n).round(3),
    )


def as_log(captures):
    text = "File:made_up.log, created by DecaRanging\n\n"
    for row, cir in enumerate(captures.cir):
        text += (
            f"29 {row:02X} Rx time = 1.0e+000 00\n\n29 {row:02X} Rx time(un) = 1.0e+000 00\n\n"
            f"RX OK WInd(0735), HLP({captures.first_path_tap[row]:09.4f}), "
            f"PSC({captures.preamble_count[row]:04.0f}), RSL(-001.#INF)\nAccum Len {len(cir)}\n"
            + "".join(f"{int(tap.real)}, {int(tap.imag)}\n" for tap in cir)
            + "\n"
        )
        if np.isfinite(captures.range_m[row]):
            text += f"Anchor ToF: 1 ns Dist: {captures.range_m[row]:f} m DistRaw: 99.0 m\n\n"
    return text


def as_table(captures):
    known = {
        "FP_IDX": captures.first_path_tap,
        "RXPACC": captures.preamble_count,
        "RANGE": captures.range_m,
        "CIR_PWR": 7,
    }
    taps = pd.DataFrame(np.abs(captures.cir)).add_prefix("CIR")
    return pd.concat([pd.DataFrame(known), taps], axis=1)
