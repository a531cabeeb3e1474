"""The numbers that test the claims of Yin's section 3."""

from dataclasses import astuple

import numpy as np
import pandas as pd

from uwbkit.experiments.claims import variant_of, weakest
from uwbkit.experiments.entropy_toa.errors import rmse_ratio
from uwbkit.experiments.entropy_toa.study import BASELINES
from uwbkit.metrics import Estimate, bootstrap_estimate, rmse, share_estimate
from uwbkit.montecarlo import cached
from uwbkit.tasks.toa import scored_m
from uwbkit.toa.bounds import printed_bound_m

_LOS, _NLOS = ["CM1", "CM3"], ["CM2", "CM4"]
_PULSE_LENGTH_M = 0.27


def claim_evidence(grid: pd.DataFrame, sweep: pd.DataFrame, rule: str) -> dict[str, Estimate]:
    """Evidence for one entropy rule. A claim whose cells were not run gets none."""
    return cached(_evidence, grid, sweep, rule)


def _evidence(grid: pd.DataFrame, sweep: pd.DataFrame, rule: str) -> dict[str, Estimate]:
    error_m = scored_m(grid, rule)
    cell_rmse_m = (
        grid.assign(**{method: scored_m(grid, method) ** 2 for method in (rule, *BASELINES)})
        .groupby(["model", "snr_db"])[[rule, *BASELINES]]
        .mean()
        .pow(0.5)
    )
    bound_m = printed_bound_m(cell_rmse_m.index.get_level_values("snr_db"))
    evidence = {
        "yin-largest-step": share_estimate(np.abs(error_m) < _PULSE_LENGTH_M),
        "yin-positive-bias": share_estimate(error_m > 0),
        "yin-beats-baselines": share_estimate(
            cell_rmse_m[rule] < cell_rmse_m[list(BASELINES)].min(axis=1)
        ),
        "yin-gap-to-bound": share_estimate(cell_rmse_m[rule] > bound_m),
        "yin-best-factor": _best_factor(sweep, rule),
    }
    # One component's sd is smaller by root 2, so the same threshold takes a larger factor.
    per_component = np.sqrt(2) * np.array(astuple(evidence["yin-best-factor"]))
    evidence[variant_of("yin-best-factor")] = Estimate(*per_component)
    los_cm, nlos_cm = (100 * error_m[grid["model"].isin(models)] for models in (_LOS, _NLOS))
    if los_cm.size:
        evidence["yin-los-rmse"] = bootstrap_estimate(rmse, los_cm)
    if nlos_cm.size:
        evidence["yin-nlos-rmse"] = bootstrap_estimate(rmse, nlos_cm)
    if los_cm.size == nlos_cm.size > 0:
        evidence["yin-nlos-worse"] = bootstrap_estimate(rmse_ratio, nlos_cm, los_cm)
    low, high = grid[grid["snr_db"] <= 0], grid[grid["snr_db"] >= 10]
    if len(low) == len(high) > 0:
        ratios = (bootstrap_estimate(rmse_ratio, high[name], low[name]) for name in BASELINES)
        evidence["yin-baseline-floor"] = weakest(ratios, min)
    return evidence


def _best_factor(sweep: pd.DataFrame, rule: str) -> Estimate:
    errors_m = sweep.assign(error_m=scored_m(sweep, rule)).pivot_table(
        "error_m", ["model", "snr_db", "trial"], "threshold_factor"
    )
    factors = errors_m.columns.to_numpy()

    def best(*columns: np.ndarray, axis: int) -> np.ndarray:
        return factors[np.argmin([rmse(column, axis) for column in columns], axis=0)]

    return bootstrap_estimate(best, *errors_m.to_numpy().T)
