"""Summaries of range errors, for notebooks 02 and 03."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uwbkit.metrics import bootstrap_estimate, median_absolute, p90_absolute, rmse
from uwbkit.montecarlo import run_tasks


def scored_m(trials: pd.DataFrame, method: str) -> np.ndarray:
    """The method's errors. A missed detection is scored as a range of zero, not left out."""
    return trials[method].fillna(-trials["true_m"]).to_numpy()


def summarise(trials: pd.DataFrame, methods: Sequence[str], by: Sequence[str] = ()) -> pd.DataFrame:
    """For each group and method: RMSE with its 95% interval, median and p90 size, and misses."""
    columns = [*by, "true_m", *methods]
    return run_tasks(_summary, [(trials[columns], list(methods), list(by))], label="intervals")[0]


def _summary(trials: pd.DataFrame, methods: Sequence[str], by: Sequence[str]) -> pd.DataFrame:
    groups = trials.groupby(list(by), sort=False) if by else [((), trials)]
    rows = []
    for key, group in groups:
        for method in methods:
            error_cm = 100 * scored_m(group, method)
            estimate = bootstrap_estimate(rmse, error_cm)
            rows.append(
                dict(zip(by, key, strict=True))
                | {
                    "method": method,
                    "rmse_cm": estimate.value,
                    "low_cm": estimate.low,
                    "high_cm": estimate.high,
                    "median_cm": float(median_absolute(error_cm)),
                    "p90_cm": float(p90_absolute(error_cm)),
                    "missed": int(group[method].isna().sum()),
                }
            )
    return pd.DataFrame(rows)


def side_by_side(summary: pd.DataFrame, columns: str, value: str = "rmse_cm") -> pd.DataFrame:
    """One row for each method, and one column for each level of `columns`."""
    wide = summary.pivot_table(value, "method", columns, sort=False)
    return wide.rename_axis(columns=None).rename(columns=str).reset_index()
