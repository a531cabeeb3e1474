"""Four outdoor runs: four anchors a few metres apart, a tag up to 50 m away, GNSS/RTK truth."""

import re
from pathlib import Path

import pandas as pd

from uwbkit.datasets import folder
from uwbkit.recordings import Run

RUNS = ("LOS A1", "LOS B3", "NLOS A1", "NLOS B3")
AUTHORS_METHODS = ("LS", "ESKF")
_TAG_HEIGHT_M = 1.0
_BAD_FIX_HEIGHT_M = 0.5  # the authors drop truth that strays this far from the ground
_ANCHOR_COLUMNS = {"field.id": "anchor", "field.x": "x_m", "field.y": "y_m", "field.z": "z_m"}


def load_outdoor(name: str) -> Run:
    """One of `RUNS`, with time in seconds from its first range and the authors' scored stretch."""
    rows = _range_rows(name)
    log = pd.DataFrame(
        {
            "time_s": (rows["field.stamp"] - rows["field.stamp"].min()) / 1e9,
            "anchor": rows["field.id"],
            "range_m": rows["field.distanceFromTag"],
        }
    )
    anchors = rows[list(_ANCHOR_COLUMNS)].rename(columns=_ANCHOR_COLUMNS).drop_duplicates()
    truth = _positions(name, "trajectory")
    truth = truth[truth.z_m.abs() < _BAD_FIX_HEIGHT_M].drop(columns="z_m")
    x, y = truth.x_m, truth.y_m
    if name.split()[1].startswith("A"):
        at_start, at_end = (x > 49.3) & (y > -5), (x <= 12) & (y > 3.4)
    else:
        at_start, at_end = (x < 8.6) & (y < -7), (x > 8.6) & (y < -7)
    start_s = truth.time_s[at_start].iloc[0]
    end_s = truth.time_s[at_end & (truth.time_s > start_s)].iloc[0]
    return Run(log, anchors.reset_index(drop=True), truth, _TAG_HEIGHT_M, (start_s, end_s))


def authors_track(name: str, method: str) -> pd.DataFrame:
    """The authors' own track (``time_s, x_m, y_m``) by one of `AUTHORS_METHODS`."""
    return _positions(name, method).drop(columns="z_m")


def published_rmse_m(name: str) -> dict[str, float]:
    """The horizontal RMSE that the authors publish for each of their methods."""
    text = (_run_folder(name) / "RMSD_results.txt").read_text(encoding="utf-8")
    return {method: float(value) for method, value in re.findall(r"(\w+) RMSE_2d: ([\d.]+)", text)}


def _run_folder(name: str) -> Path:
    if name not in RUNS:
        raise ValueError(f"There is no outdoor run {name!r}. Choose from {', '.join(RUNS)}.")
    sight, (route, case) = name.split()[0], tuple(name.split()[1])
    return folder("outdoor") / f"Dynamic_measurements/{sight}/Trajectory_{route}/Case_{case}"


def _range_rows(name: str) -> pd.DataFrame:
    files = sorted(_run_folder(name).glob("A*.csv"))
    rows = pd.concat(pd.read_csv(file, dtype={"field.id": str}) for file in files)
    return rows.sort_values("field.stamp", ignore_index=True)


def _positions(name: str, stem: str) -> pd.DataFrame:
    rows = pd.read_csv(_run_folder(name) / f"{stem}.csv")
    time_s = (rows.timestamp - _range_rows(name)["field.stamp"].min()) / 1e9
    return pd.DataFrame({"time_s": time_s, "x_m": rows.x, "y_m": rows.y, "z_m": rows.z})
