"""Notebook 05's results, summarised and laid out for reading."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from uwbkit.metrics import mean_estimate
from uwbkit.simulate.scatter import STATIONS_M, Scenario


def summarise(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Mean of `error_m` over trials, with its 95% interval."""
    rows = []
    for key, errors_m in trials.groupby(by, sort=False)["error_m"]:
        estimate = mean_estimate(errors_m)
        rows.append((*key, estimate.value, estimate.low, estimate.high))
    return pd.DataFrame(rows, columns=[*by, "error_m", "low_m", "high_m"])


def track_table(scenario: Scenario, tracks: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Estimated tracks, the true one and the stations, with one row a point."""
    parts = [
        pd.DataFrame(position_m, columns=["x_m", "y_m"]).assign(
            method=method,
            time_s=scenario.time_s,
            error_m=np.linalg.norm(position_m - scenario.track_m, axis=1),
        )
        for method, position_m in {**tracks, "truth": scenario.track_m}.items()
    ]
    stations = pd.DataFrame(STATIONS_M, columns=["x_m", "y_m"]).assign(method="station")
    return pd.concat([*parts, stations], ignore_index=True)


def track_errors(tracks: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean error in a `track_table`."""
    estimates = tracks[~tracks["method"].isin(["truth", "station"])]
    return estimates.groupby("method", sort=False, as_index=False)["error_m"].mean()


def errors_by_alpha(summary: pd.DataFrame) -> pd.DataFrame:
    """One row a method and one column an alpha."""
    return _alphas_across(summary, ["method"], "error")


def advantage_table(errors: pd.DataFrame, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """For each (method, rival), how much smaller the method's error is on the same trials."""
    wide = errors.pivot(index=["alpha", "trial"], columns="method", values="error_m")
    gains = [
        (wide[rival] - wide[method]).reset_index(name="error_m").assign(method=method, rival=rival)
        for method, rival in pairs
    ]
    names = ["method", "rival"]
    return _alphas_across(summarise(pd.concat(gains), [*names, "alpha"]), names, "gain")


def printed_filter_table(tuning: pd.DataFrame) -> pd.DataFrame:
    """The printed filter's error on SVR's fixes at the least alpha, by b and g."""
    least = tuning[tuning["alpha"] == tuning["alpha"].min()]
    rows = least[least["method"].str.startswith("svr+printed")]
    wide = rows.pivot(index="b", columns="g", values="error_m").sort_index(ascending=False)
    wide = wide.rename(index="{:g}".format, columns="g = {:g}".format)
    return wide.rename_axis(columns=None).reset_index()


def gain_summary(gains: pd.DataFrame) -> pd.DataFrame:
    """The last gain, and the number of fixes at which G was shrunk, for each theta."""
    marked = gains.assign(shrunk=gains["theta_used"] < gains["theta"])
    return marked.groupby("theta", as_index=False).agg(
        last_gain=("position_gain", "last"), fixes_shrunk=("shrunk", "sum")
    )


def stress_summary(stress: pd.DataFrame) -> pd.DataFrame:
    """One row a stress: both methods' errors, and what the particle filter said of itself."""
    marked = stress.assign(text=_with_margin(stress)).set_index("condition")
    particle, rival = (marked[marked["method"] == m] for m in ("particle", "corrected+kalman"))
    errors = {"corrected + Kalman, m": rival["text"], "particle filter, m": particle["text"]}
    return pd.DataFrame(errors).join(particle[["lost_share", "restarts", "coverage"]]).reset_index()


def _alphas_across(summary: pd.DataFrame, names: list[str], quantity: str) -> pd.DataFrame:
    cells = summary.assign(text=_with_margin(summary))
    wide = cells.pivot_table("text", names, "alpha", aggfunc="first", sort=False)
    wide.columns = [f"{quantity} at alpha {alpha:g}, m" for alpha in wide.columns]
    return wide.reset_index()


def _with_margin(summary: pd.DataFrame) -> list[str]:
    return [f"{row.error_m:z.1f} ± {row.high_m - row.error_m:.1f}" for row in summary.itertuples()]
