"""Choose the tracker's main constants on all measured sets but one, and score on the one left out.

    python -m tools.leave_one_out

A score is the RMSE over the fixed EKF's, as a geometric mean over a set's runs. The smoother is
compared with the EKF plus RTS. The choice minimises the geometric mean over the other sets and both
modes. docs/estimator.md quotes the result.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd

from uwbkit import datasets
from uwbkit.logtrack import online
from uwbkit.logtrack.model import range_model
from uwbkit.logtrack.solve import smoother
from uwbkit.metrics import rmse
from uwbkit.recordings import Run
from uwbkit.tasks.track_measured import TrackMeasured
from uwbkit.tasks.tracks import run_errors

# The loss's skew, the velocity's decay time (s), and the sd of a calibrated anchor's offset (m).
GRID = list(product([1.0, 2.0, 3.0], [2.5, 5.0], [0.015, 0.03]))
RIVALS = {"smoother": "fixed EKF + RTS", "online": "fixed EKF"}


@contextmanager
def constants(skew: float, decay_s: float, offset_m: float) -> Iterator[None]:
    """Run the tracker with these constants in place of its own."""
    (share, mean, _), *others = range_model._PRIORS["anchor's offset"]
    prior = {"anchor's offset": ((share, mean, [offset_m]), *others)}
    with ExitStack() as stack:
        for module in (smoother, online):
            stack.enter_context(patch.multiple(module, SKEW=skew, DECAY_S=decay_s))
        stack.enter_context(patch.dict(range_model._PRIORS, prior))
        stack.callback(range_model._usual_prior.cache_clear)
        range_model._usual_prior.cache_clear()
        yield


def log_ratios(sets: dict[str, list[Run]]) -> pd.DataFrame:
    """The mean of ln(our RMSE / the rival's), by constants (rows) and by set and mode (columns)."""
    methods = TrackMeasured().methods()

    def log_rmse(method: str, runs: list[Run]) -> float:
        tracks = (methods[method](run.log, run.anchors, height_m=run.height_m) for run in runs)
        errors = map(run_errors, tracks, runs)
        return float(np.mean([np.log(rmse(each["error_m"])) for each in errors]))

    cases = list(product(sets, RIVALS))
    theirs = np.array([log_rmse(RIVALS[mode], sets[name]) for name, mode in cases])
    rows = []
    for values in GRID:
        with constants(*values):
            rows.append([log_rmse(mode, sets[name]) for name, mode in cases] - theirs)
    return pd.DataFrame(rows, pd.Index(map(str, GRID)), pd.MultiIndex.from_tuples(cases))


def left_out(table: pd.DataFrame) -> pd.DataFrame:
    """For each set, the constants that the other sets choose, and its scores with them."""
    rows = {}
    for name in table.columns.unique(0):
        chosen = table.drop(columns=name, level=0).mean(axis=1).idxmin()
        rows[name] = {"chosen": chosen, **np.exp(table[name].loc[chosen])}
    return pd.DataFrame.from_dict(rows, orient="index")


def measured_sets() -> dict[str, list[Run]]:
    """Every public set of tracked runs."""
    sets: dict[str, list[Run]] = {"inrol": [datasets.load("inrol")]}
    for name, run in TrackMeasured().runs().items():
        sets.setdefault("outdoor" if "LOS" in name else name.split()[0], []).append(run)
    return sets


if __name__ == "__main__":
    scores = log_ratios(measured_sets())
    print(left_out(scores).round(2), f"\nAll the sets choose {scores.mean(axis=1).idxmin()}.")
