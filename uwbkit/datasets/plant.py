"""Ranges between 28 surveyed anchors in an industrial plant."""

import pandas as pd

from uwbkit.datasets import folder


def load_plant() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The links, ``anchor, other_anchor, range_m``, and their anchors as surveyed."""
    root, text = folder("plant"), {"node": str, "anchor": str}
    rows = pd.read_csv(root / "data" / "plant" / "rng.csv", sep="\t", dtype=text)
    links = rows[["node", "anchor", "dist"]].set_axis(["anchor", "other_anchor", "range_m"], axis=1)
    surveyed = pd.read_csv(root / "sw" / "deployments" / "plant.csv", sep="\t", dtype=text)
    surveyed = surveyed.set_axis(["anchor", "x_m", "y_m", "z_m"], axis=1)
    used = surveyed["anchor"].isin([*links["anchor"], *links["other_anchor"]])
    return links, surveyed[used].reset_index(drop=True)
