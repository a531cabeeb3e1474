"""Summaries of range errors, for notebooks 02 and 03. A method's errors are a column of trials."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from uwbkit.metrics import bootstrap_estimate, median_absolute, p90_absolute, rmse, summarise
from uwbkit.montecarlo import cached
from uwbkit.tasks.toa import scored_m


def error_table(trials: pd.DataFrame, methods: Sequence[str], by: Sequence[str]) -> pd.DataFrame:
    """For each group and method: RMSE with its 95% interval, median and p90 size, and misses."""
    return cached(_error_table, trials[[*by, "true_m", *methods]], [*by, "method"])


def _error_table(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    long = trials.melt([*by[:-1], "true_m"], var_name="method", value_name="error_m")
    long = long.assign(rmse_cm=100 * scored_m(long), missed=long["error_m"].isna())
    sizes = long.groupby(by).agg(
        median_cm=("rmse_cm", lambda error_cm: median_absolute(error_cm.to_numpy())),
        p90_cm=("rmse_cm", lambda error_cm: p90_absolute(error_cm.to_numpy())),
        missed=("missed", "sum"),
    )
    table = summarise(long, by, "rmse_cm", partial(bootstrap_estimate, rmse)).join(sizes, on=by)
    return table.iloc[np.argsort(table.groupby(by[:-1], sort=False).ngroup(), kind="stable")]


def rmse_ratio(numerator: np.ndarray, denominator: np.ndarray, axis: int) -> np.ndarray:
    """One RMSE over another, for `bootstrap_estimate`."""
    return rmse(numerator, axis) / rmse(denominator, axis)
