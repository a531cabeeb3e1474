"""Kolakowski's CIRs, recorded with DW1000 boards on static links in a furnished apartment."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uwbkit.datasets.registry import dataset, folder
from uwbkit.io.decaranging import read_decaranging_log
from uwbkit.recordings import Captures

_LABELS = {"LOS": "LOS", "NLOS": "NLOS, direct path delayed", "NDP NLOS": "NLOS, no direct path"}


def apartment_links() -> pd.DataFrame:
    """One row per link, indexed by its number: the authors' label and the geometry, in m.

    The columns are ``label, is_nlos, anchor_x_m, anchor_y_m, tag_x_m, tag_y_m, true_range_m``.
    No heights were published, so the distance is horizontal.
    """
    results = folder("apartment") / "results"
    logs = [file.path for file in dataset("apartment").files if file.path.endswith(".log")]
    numbers = sorted(int(path.removeprefix("results/").removesuffix(".log")) for path in logs)
    pairs = pd.read_csv(results / "pairs.csv", index_col="file_number").loc[numbers]
    labels = pd.read_csv(results / "labels.csv", index_col="file_id")["label"].loc[numbers]
    links = pd.DataFrame({"label": labels.map(_LABELS), "is_nlos": labels != "LOS"})
    for end in ("anchor", "tag"):
        places = pd.read_csv(results / f"{end}s.csv", index_col="location")
        links[[f"{end}_x_m", f"{end}_y_m"]] = places.loc[pairs[f"{end}_location"]].to_numpy()
    links["true_range_m"] = np.hypot(
        links["anchor_x_m"] - links["tag_x_m"], links["anchor_y_m"] - links["tag_y_m"]
    )
    return links.rename_axis("link")


def load_apartment() -> Captures:
    """Every received frame, link by link in the order recorded. `group` is the link's number.

    The CIRs are complex. Every second frame completes a ranging exchange and has a `range_m`.
    """
    results = folder("apartment") / "results"
    parts = []
    for link in apartment_links().itertuples():
        captures = read_decaranging_log(results / f"{link.Index}.log")
        parts.append(
            replace(
                captures,
                group=np.full(len(captures), link.Index),
                is_nlos=np.full(len(captures), link.is_nlos),
                true_range_m=np.full(len(captures), link.true_range_m),
            )
        )
    return Captures.join(parts)
