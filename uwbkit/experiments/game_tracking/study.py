"""The trials of ``track-scatter`` laid out for reading, and the tables behind the pictures."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from uwbkit.error_law import ErrorLaw
from uwbkit.experiments.game_tracking import Settings
from uwbkit.experiments.tables import across
from uwbkit.metrics import distance_m, summarise
from uwbkit.montecarlo import run_trials
from uwbkit.positioning.svr import SVRPositioner
from uwbkit.simulate.scatter import (
    SPEED_M_S,
    STATIONS_M,
    Scenario,
    World,
    scatter_density,
    station_distances_m,
)
from uwbkit.tasks.parameters import MAX_TRIALS
from uwbkit.tasks.task import entries
from uwbkit.tasks.track_scatter import fixes_m, trackers, tuned_filters
from uwbkit.tracking import GameFilter

MOVING_START = "{}, moving start"
_AFTER_SVR = ("SVR + usable Kalman", "SVR + usable game")
_KERNEL_WIDTHS_M = (25, 50, 100, 200, 400)
_N_RATIOS = 600
_MAP_OFFSETS_M = np.arange(-200.0, 201, 2), np.arange(-90.0, 91, 2)
_TYPICAL_DISTANCE_M = 250.0


def method_errors(settings: Settings) -> pd.DataFrame:
    """The paper's measure for each method and trial: the mean distance from the truth.

    Kalman and the game also run on SVR's fixes with a `MOVING_START`: their doubt about the first
    speed is the node's true speed, and the rest is tuned as before.
    """
    tuning = settings.tuning()
    tuned = tuned_filters(tuning[tuning["speed_sd_m_s"].isin([SPEED_M_S, np.nan])])
    moving = entries(trackers(settings.positioner(), tuned, settings.n_particles), _AFTER_SVR)
    added = {MOVING_START.format(name): entry for name, entry in moving.items()}
    trials = settings.play(entries(settings.methods()) | added)
    return trials[["alpha", "trial", "method"]].assign(error_m=trials["mean_error_m"])


def track_table(scenario: Scenario, tracks: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Estimated tracks, the true one and the stations, with one row a point."""
    parts = [
        pd.DataFrame(position_m, columns=["x_m", "y_m"]).assign(
            method=method,
            time_s=scenario.time_s,
            error_m=distance_m(position_m, scenario.track_m),
        )
        for method, position_m in {**tracks, "truth": scenario.track_m}.items()
    ]
    stations = pd.DataFrame(STATIONS_M, columns=["x_m", "y_m"]).assign(method="station")
    return pd.concat([*parts, stations], ignore_index=True)


def track_errors(tracks: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean error in a `track_table`."""
    estimates = tracks[~tracks["method"].isin(["truth", "station"])]
    return estimates.groupby("method", sort=False)["error_m"].mean().reset_index()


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
    return _alphas_across(summarise(pd.concat(gains), [*names, "alpha"], "error_m"), names, "gain")


def printed_filter_table(tuning: pd.DataFrame) -> pd.DataFrame:
    """The printed filter's error on SVR's fixes at the least alpha, by b and g."""
    least = tuning[tuning["alpha"] == tuning["alpha"].min()]
    rows = least[least["method"].str.startswith("SVR + printed")]
    return across(rows.assign(b=rows["b"].map("{:g}".format)), "error_m", "b", "g", "g = {:g}")


def start_table(tuning: pd.DataFrame) -> pd.DataFrame:
    """The usable filters' least error on SVR's fixes at the largest alpha, by the speed's doubt."""
    rows = tuning[(tuning["alpha"] == tuning["alpha"].max()) & tuning["method"].isin(_AFTER_SVR)]
    least = rows.groupby(["method", rows["speed_sd_m_s"].round(2)])["error_m"].min().reset_index()
    return across(least, "error_m", "method", "speed_sd_m_s", "{:g} m/s")


def kernel_width_table(settings: Settings) -> pd.DataFrame:
    """The mean error of SVR and of the ensemble at other kernel widths, on tuning trials."""
    trials = run_trials(
        partial(_width_trial, settings.positioner()),
        [World(settings.alphas[0], settings.track_shape, settings.grid_step_m)],
        n_trials=settings.n_tuning_trials,
        seed=settings.seed,
        label="kernel widths",
        chunk_size=2,
        first_trial=MAX_TRIALS,
    )
    means = summarise(trials, ["method", "width_m"], "error_m")
    return across(means, "error_m", "method", "width_m", "{} m")


def _width_trial(
    positioner: SVRPositioner, world: World, rng: np.random.Generator
) -> list[dict[str, Any]]:
    drawn, rows = world.draw(rng), []
    for width_m, method in product(_KERNEL_WIDTHS_M, ("SVR", "SVRM")):
        model = clone(positioner).set_params(kernel_width_m=width_m, random_state=0)
        fix_m = fixes_m(method.lower(), model, drawn.range_m, drawn.grid_range_m, drawn.grid_m)
        error_m = distance_m(fix_m, drawn.track_m).mean()
        rows.append({"method": method, "width_m": width_m, "error_m": error_m})
    return rows


def gain_summary(gains: pd.DataFrame) -> pd.DataFrame:
    """The last gain, and the number of fixes at which G was shrunk, for each theta."""
    marked = gains.assign(shrunk=gains["theta_used"] < gains["theta"])
    return marked.groupby("theta", as_index=False).agg(
        last_gain=("position_gain", "last"), fixes_shrunk=("shrunk", "sum")
    )


def stress_summary(stress: pd.DataFrame) -> pd.DataFrame:
    """One row a stress: both methods' errors, and what the particle filter said of itself."""
    marked = stress.assign(text=_with_margin(stress)).set_index("condition")
    particle, rival = (
        marked[marked["method"] == m] for m in ("particle filter", "Kalman on ranges")
    )
    errors = {"Kalman on ranges, m": rival["text"], "particle filter, m": particle["text"]}
    return pd.DataFrame(errors).join(particle[["lost_share", "restarts", "coverage"]]).reset_index()


def _alphas_across(summary: pd.DataFrame, names: list[str], quantity: str) -> pd.DataFrame:
    cells = summary.assign(text=_with_margin(summary))
    return across(cells, "text", names, "alpha", f"{quantity} at alpha {{:g}}, m")


def _with_margin(summary: pd.DataFrame) -> list[str]:
    return [
        f"{mean:z.1f} ± {high - mean:.1f}" for mean, high in summary[["error_m", "high"]].to_numpy()
    ]


def scatterer_table(alpha: float, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
    """Scatterers drawn uniformly in the ellipse, for radios one unit apart on the x axis."""
    radius, angle = np.sqrt(rng.random(n_points)), rng.uniform(0, 2 * np.pi, n_points)
    x = alpha / 2 * radius * np.cos(angle)
    y = np.sqrt(alpha**2 - 1) / 2 * radius * np.sin(angle)
    ratio = np.hypot(x - 0.5, y) + np.hypot(x + 0.5, y)
    return pd.DataFrame({"x": x, "y": y, "ratio": ratio, "density": scatter_density(ratio, alpha)})


def gain_table(models: Iterable[GameFilter], n_fixes: int) -> pd.DataFrame:
    """The share of each innovation that moves the position, and the theta in force."""
    parts = []
    for model in models:
        gain, _, used = model.schedule(n_fixes)
        columns = {"time_s": model.step_s * np.arange(n_fixes), "position_gain": gain[:, 0]}
        parts.append(pd.DataFrame({"theta": model.theta, **columns, "theta_used": used}))
    return pd.concat(parts, ignore_index=True)


def law_table(law: ErrorLaw, alpha: float) -> pd.DataFrame:
    """The learned density of range over distance, beside the simulator's."""
    margin = (alpha - 1) / 3
    ratio = np.linspace(1 - margin, alpha + margin, _N_RATIOS)
    per_m = np.exp(law.log_likelihood(ratio * _TYPICAL_DISTANCE_M, _TYPICAL_DISTANCE_M))
    learned = per_m * _TYPICAL_DISTANCE_M
    return pd.DataFrame({"ratio": ratio, "learned": learned, "true": scatter_density(ratio, alpha)})


def likelihood_map(law: ErrorLaw, range_m: np.ndarray, centre_m: np.ndarray) -> pd.DataFrame:
    """Likelihood of one fix's three ranges around `centre_m`, as a share of its peak."""
    points_m = centre_m + np.stack(np.meshgrid(*_MAP_OFFSETS_M), axis=-1).reshape(-1, 2)
    score = law.log_likelihood(range_m, station_distances_m(points_m)).sum(axis=1)
    table = pd.DataFrame(points_m, columns=["x_m", "y_m"])
    return table.assign(likelihood=np.exp(score - score.max()))
