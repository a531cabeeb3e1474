"""The whole chain in the factory: diagnostics, NLOS probability, error likelihood, position."""

from typing import Any

import numpy as np
import pandas as pd

from uwbkit.error_law import ErrorLaw
from uwbkit.experiments.measured_links import Settings
from uwbkit.identification import NlosProbability
from uwbkit.metrics import distance_m, inside_ellipse, summarise
from uwbkit.mitigation import RangeErrorRegressor
from uwbkit.montecarlo import run_tasks
from uwbkit.positioning import cauchy_least_squares, nonlinear_least_squares
from uwbkit.positioning.posterior import Posterior, posterior_position
from uwbkit.tasks.learners import fitted
from uwbkit.tasks.links_measured import LinkTable, training_sample

STAGES = (
    "least squares",
    "less the predicted error",
    "Cauchy loss",
    "error law",
    "error law with NLOS probability",
)


def error_quantiles(rows: pd.DataFrame) -> pd.DataFrame:
    """Quantiles of the LOS and of the NLOS errors among rows of `load_factory`, in m."""
    error_m = rows["range_m"] - rows["true_range_m"]
    by_class = error_m.groupby(rows["is_nlos"].map({False: "LOS", True: "NLOS"}).rename("class"))
    return (
        by_class.quantile(np.array([0.01, 0.5, 0.99]))
        .unstack()
        .rename(columns="{:.0%} (m)".format)
        .reset_index()
    )


def position_fixes(factory: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """One row for each position, number of anchors, fix and stage. All stages share their ranges.

    Whatever locates a position has learned only from the other positions.
    """
    tasks = [(factory, int(position), settings) for position in np.unique(factory["position"])]
    return pd.concat(run_tasks(_leave_out, tasks, label="positions"), ignore_index=True)


def ablation(fixes: pd.DataFrame) -> pd.DataFrame:
    """Mean horizontal error, its 95% interval over positions, and its ratio to least squares."""
    by = ["anchors", "stage"]
    means = fixes.groupby([*by, "position"], sort=False)[["error_m", "inside_ellipse"]].mean()
    table = summarise(means.reset_index(), by, "error_m").join(
        means.groupby(by)["inside_ellipse"].mean(), on=by
    )
    plain_m = table[table["stage"] == "least squares"].set_index("anchors")["error_m"]
    table.insert(5, "ratio", table["error_m"] / table["anchors"].map(plain_m))
    return table


def lead_over_cauchy(fixes: pd.DataFrame) -> pd.DataFrame:
    """By how much the whole chain's mean error is the smaller, with its interval over positions."""
    means_m = fixes.pivot_table("error_m", ["anchors", "position"], "stage", sort=False)
    lead_m = means_m["Cauchy loss"] - means_m[STAGES[-1]]
    return summarise(lead_m.reset_index(name="lead_m"), ["anchors"], "lead_m")


def _leave_out(factory: pd.DataFrame, position: int, settings: Settings) -> pd.DataFrame:
    rng = np.random.default_rng([settings.seed, position])
    table = LinkTable.of_factory(factory)
    is_here = table.group == position
    here, others = factory[is_here], factory[~is_here]
    train = training_sample(np.flatnonzero(~is_here), settings.n_training_rows, rng)
    identifier = NlosProbability().fit(
        table.signal[train], table.is_nlos[train], table.group[train]
    )
    nlos_probability = identifier.predict_proba(table.signal[is_here])[:, 1]
    training = table.features[train], table.error_m[train], table.group[train]
    predicted_m = fitted(RangeErrorRegressor(), *training).predict(table.features[is_here])
    law, los_law, nlos_law = (
        ErrorLaw.fit(part["range_m"], part["true_range_m"], part["position"])
        for part in (others, others[~others["is_nlos"]], others[others["is_nlos"]])
    )

    *true_m, height_m = here[["tag_x_m", "tag_y_m", "tag_z_m"]].iloc[0]
    results = []
    for n_anchors in (*sorted(set(settings.anchor_counts)), None):
        rows = _draw_rows(here, n_anchors, settings.n_fixes, rng)
        anchor_m = here[["anchor_x_m", "anchor_y_m", "anchor_z_m"]].to_numpy()[rows]
        range_m = here["range_m"].to_numpy()[rows]
        by_class = {"nlos_law": nlos_law, "nlos_probability": nlos_probability[rows]}
        # Every stage must answer every fix, or its mean error would leave out the hardest ones.
        given: dict[str, Any] = {"height_m": height_m, "side_odds": 1}
        estimates: tuple[np.ndarray | Posterior, ...] = (
            nonlinear_least_squares(anchor_m, range_m, **given),
            nonlinear_least_squares(anchor_m, range_m - predicted_m[rows], **given),
            cauchy_least_squares(anchor_m, range_m, **given),
            posterior_position(anchor_m, range_m, law, **given),
            posterior_position(anchor_m, range_m, los_law, **given, **by_class),
        )
        cell: dict[str, int | str] = {"position": position, "anchors": str(n_anchors or "all")}
        for stage, estimate in zip(STAGES, estimates, strict=True):
            results.append(_scored(estimate, np.array(true_m)).assign(**cell, stage=stage))
    return pd.concat(results)


def _draw_rows(
    here: pd.DataFrame, n_anchors: int | None, n_fixes: int, rng: np.random.Generator
) -> np.ndarray:
    """For each fix, a random row from each of some random anchors that are not in one line."""
    links = list(here.groupby("anchor").indices.values())
    plan_m = here[["anchor_x_m", "anchor_y_m"]].to_numpy()
    fixes: list[list[int]] = []
    while len(fixes) < n_fixes:
        rows = [rng.choice(links[link]) for link in rng.permutation(len(links))[:n_anchors]]
        if np.linalg.matrix_rank(plan_m[rows] - plan_m[rows[0]], rtol=1e-4) == 2:
            fixes.append(rows)
    return np.array(fixes)


def _scored(estimate: np.ndarray | Posterior, true_m: np.ndarray) -> pd.DataFrame:
    if isinstance(estimate, Posterior):
        position_m = estimate.mean_m
        inside = inside_ellipse(position_m - true_m, estimate.covariance_m2).astype(float)
    else:
        position_m, inside = estimate, np.full(len(estimate), np.nan)
    table = pd.DataFrame(position_m, columns=["x_m", "y_m"])
    table[["true_x_m", "true_y_m"]] = true_m
    return table.assign(error_m=distance_m(position_m, true_m), inside_ellipse=inside)
