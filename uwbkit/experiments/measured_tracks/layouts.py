"""Four measured sites, with their anchors found from the ranges and set beside the surveys."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uwbkit.anchors import aligned, find_anchors
from uwbkit.datasets.inrol import load_inrol
from uwbkit.datasets.plant import load_plant
from uwbkit.datasets.trolley import N_TAGS, load_trolley
from uwbkit.experiments.measured_tracks import Settings
from uwbkit.metrics import rmse
from uwbkit.recordings import Run

_ROUGH_M = 0.3  # how far off each coordinate starts, in 3-D
_TOLD = {
    "plant": "ranges between anchors; heights",
    "trolley": "a walk; heights",
    "labyrinth": "a walk",
    "inrol": f"a walk in 3-D; a start {_ROUGH_M} m off in each axis",
}


def found_and_surveyed(runs: dict[str, Run], settings: Settings) -> pd.DataFrame:
    """Each anchor as found, and its survey after the best shift, turn and mirror onto that."""
    links, surveyed = load_plant()
    sites = {"plant": replace(runs["labyrinth"], log=links, anchors=surveyed)}
    sites |= {name: runs[name] for name in ("trolley", "labyrinth")} | {"inrol": load_inrol()}
    for tag in sorted(set(range(N_TAGS)) - {settings.trolley_tag}):
        sites[f"trolley, tag {tag}"] = load_trolley(tag, settings.trolley_every)
    tables = []
    for name, run in sites.items():
        true = run.anchors.set_index("anchor")
        rough = true.drop(columns=["x_m", "y_m"])
        if name == "inrol":
            rng = np.random.default_rng(settings.seed)
            rough = true + rng.choice([-_ROUGH_M, _ROUGH_M], true.shape)
        found = find_anchors(run.log, rough.reset_index(), height_m=run.height_m).anchors
        axes = [axis for axis in true if f"sd_{axis}" in found]
        true_m = aligned(true.loc[found.anchor, axes].to_numpy(), found[axes].to_numpy())
        error_m = np.linalg.norm(true_m - found[axes], axis=1)
        tables.append(
            found.assign(site=name, true_x_m=true_m[:, 0], true_y_m=true_m[:, 1], error_m=error_m)
        )
    return pd.concat(tables, ignore_index=True)


def errors(anchors: pd.DataFrame) -> pd.DataFrame:
    """Each site's error, and the error that its stated uncertainty leads one to expect."""
    return pd.DataFrame(
        {
            "site": name,
            "told": _TOLD[str(name).partition(",")[0]],
            "anchors": len(rows),
            "RMS error (m)": rmse(rows.error_m.to_numpy()),
            "expected (m)": np.sqrt((rows.filter(like="sd_") ** 2).sum(axis=1).mean()),
        }
        for name, rows in anchors.groupby("site", sort=False)
    )
