"""Notebook 11's experiments: the simulator against measurement, the chain, and the bound."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from uwbkit import datasets
from uwbkit.datasets.apartment import load_apartment
from uwbkit.datasets.factory import load_factory
from uwbkit.experiments.room_to_track import Settings
from uwbkit.features import FEATURES, cir_features
from uwbkit.metrics import N_RESAMPLES, bootstrap_estimate, distance_m, rmse, summarise
from uwbkit.montecarlo import cached
from uwbkit.positioning import nonlinear_least_squares, position_bound_m
from uwbkit.simulate.floor_plan import FloorPlan, Walk
from uwbkit.simulate.stages import Stages
from uwbkit.simulate.walls import trace
from uwbkit.tasks.learners import classifiers, fitted, regressors
from uwbkit.tasks.scores import ALL, score_table
from uwbkit.tasks.track_site import TrackSite, hear, nlos_probabilities, with_columns
from uwbkit.toa import estimate_toa
from uwbkit.toa.leading_edge import LeadingEdge

MEASURED = ("apartment", "factory")
_GRID_STEP_M = 0.15
# Each step of the chain: its first path, its tracker, and what its log is given.
CHAIN = {
    "strongest path, least squares": ("strongest", "least squares", "ranges"),
    "leading edge, least squares": ("edge", "least squares", "ranges"),
    "auto, least squares": ("auto", "least squares", "ranges"),
    "auto + SVR, least squares": ("auto", "least squares", "SVR"),
    "auto, game filter": ("auto", "game filter", "ranges"),
    "auto + SVR, game filter": ("auto", "game filter", "SVR"),
    "auto + MIBC, gated EKF": ("auto", "gated EKF, clear links only", "MIBC"),
    "auto + MIBC, gated EKF + RTS": ("auto", "gated EKF + RTS, clear links only", "MIBC"),
    "auto, online": ("auto", "online", "ranges"),
    "auto + MIBC, online": ("auto", "online", "MIBC"),
    "auto + MIBC + SVR, online": ("auto", "online", "both"),
    "leading edge, smoother": ("edge", "smoother", "ranges"),
    "auto, smoother": ("auto", "smoother", "ranges"),
    "auto + SVR, smoother": ("auto", "smoother", "SVR"),
    "auto + MIBC, smoother": ("auto", "smoother", "MIBC"),
    "auto + MIBC + SVR, smoother": ("auto", "smoother", "both"),
}
_CONTROLS = {
    f"auto + {given}, {tracker}": ("auto", tracker, given)
    for tracker in ("online", "smoother")
    for given in ("shuffled MIBC", "true labels")
}


def has_measured() -> bool:
    """Whether the sets that the simulator is held against have been downloaded."""
    return all(map(datasets.is_present, MEASURED))


def example_links(site: FloorPlan, seed: int) -> pd.DataFrame:
    """The links of the site's own walk, with their features and range errors."""
    links = cached(hear, site, [seed], None)[1]
    return links.assign(error_m=links["range_m"] - links["true_range_m"])


def range_errors(links: pd.DataFrame) -> pd.DataFrame:
    """Quantiles of the range error, over each set's median on clear links."""
    sets = {"simulated": links}
    if has_measured():
        sets |= {"apartment": _apartment(), "factory": load_factory()}
    shares, tables = np.linspace(0.01, 0.99, 99).round(2), []
    for name, rows in sets.items():
        error_m = (rows["range_m"] - rows["true_range_m"]).dropna()
        error_m -= error_m[~rows["is_nlos"]].median()
        for is_nlos, errors_m in error_m.groupby(rows["is_nlos"]):
            columns = {"links": "blocked" if is_nlos else "clear", "set": name, "share": shares}
            tables.append(pd.DataFrame(columns | {"error_m": np.quantile(errors_m, shares)}))
    return pd.concat(tables, ignore_index=True)


def _apartment() -> pd.DataFrame:
    return cached(_apartment_links, datasets.folder("apartment"))


def _apartment_links(_folder: object) -> pd.DataFrame:
    captures = load_apartment()
    known = ("range_m", "true_range_m", "is_nlos", "group")
    return cir_features(captures).assign(**{name: getattr(captures, name) for name in known})


def transfer(links: pd.DataFrame) -> pd.DataFrame:
    """AUC on the apartment after learning from `links` alone. Intervals resample its links."""
    return cached(_transfer, links, _apartment())


def _transfer(links: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    training = [links[columns].to_numpy() for columns in (list(FEATURES), "is_nlos", "group")]
    clear, blocked = (
        rows.groupby("group").groups.values() for _, rows in measured.groupby("is_nlos")
    )
    rng, table = np.random.default_rng(0), []
    counts = [
        rng.multinomial(len(side), np.full(len(side), 1 / len(side)), N_RESAMPLES)
        * [len(rows) for rows in side]
        for side in (clear, blocked)
    ]
    for name in ("MIBC", "linear MIBC", "logistic"):
        model = fitted(classifiers()[name].entry, *training)
        score = model.decision_function(measured[list(FEATURES)].to_numpy())
        wins = [[np.mean(score[b][:, None] > score[c]) for b in blocked] for c in clear]
        draws = ((counts[0] @ wins) * counts[1]).sum(axis=1) / np.prod(
            [c.sum(1) for c in counts], 0
        )
        auc = roc_auc_score(measured["is_nlos"], score)
        table.append((name, auc, *np.quantile(draws, [0.025, 0.975])))
    return pd.DataFrame(table, columns=["classifier", "AUC", "low", "high"])


def chain(settings: Settings) -> pd.DataFrame:
    """Every step of `CHAIN`, and its controls, on the walks of the task track-site."""
    task = TrackSite(seed=settings.seed, n_trials=settings.n_trials)
    strongest = partial(estimate_toa, method="correlation-peak")
    runs, links = map(list, zip(*task.walks(), strict=True))
    chances = cached(nlos_probabilities, task.training(), links)
    corrected_m = cached(_corrected_m, task.training(), links)
    rng = np.random.default_rng(settings.seed)
    given: dict[str, list[dict[str, Any]]] = {
        "ranges": [{}] * len(runs),
        "SVR": [{"range_m": range_m} for range_m in corrected_m],
        "MIBC": [{"nlos_probability": chance} for chance in chances],
        "shuffled MIBC": [{"nlos_probability": rng.permutation(chance)} for chance in chances],
        "true labels": [{"nlos_probability": each["is_nlos"].astype(float)} for each in links],
    }
    given["both"] = [one | other for one, other in zip(given["SVR"], given["MIBC"], strict=True)]
    heard = {"auto": runs} | {
        name: [run for run, _ in task.walks(Stages(first_path=method))]
        for name, method in (("strongest", strongest), ("edge", LeadingEdge()))
    }
    tables = []
    for name, (first_path, tracker, extra) in (CHAIN | _CONTROLS).items():
        pairs = zip(heard[first_path], given[extra], strict=True)
        logged = [with_columns(run, **columns) for run, columns in pairs]
        tables.append(task.on_runs(logged, {name: task.methods()[tracker].entry}))
    return pd.concat(tables, ignore_index=True).assign(case="site")


def _corrected_m(training: pd.DataFrame, tables: list[pd.DataFrame]) -> list[np.ndarray]:
    error_m = (training["range_m"] - training["true_range_m"]).to_numpy()
    x = training[list(FEATURES)].to_numpy()
    model = fitted(regressors()["SVR"].entry, x, error_m, training["group"].to_numpy())
    return [
        links["range_m"].to_numpy() - model.predict(links[list(FEATURES)].to_numpy())
        for links in tables
    ]


def chain_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """The RMSE of each step of `CHAIN`, with its interval over walks."""
    scores = score_table(trials[trials["method"].isin(CHAIN)], TrackSite.score)
    scores = scores[scores["case"] == ALL].rename(columns={"score": "rmse_m"})
    return scores[["method", "rmse_m", "low", "high", "failed"]]


def gains(trials: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """By what percentage the RMSE changes from one step to another, on the same walks."""

    def change(before_m: np.ndarray, after_m: np.ndarray, axis: int) -> np.ndarray:
        return 100 * (rmse(after_m, axis) / rmse(before_m, axis) - 1)

    score_m = trials.pivot(index="trial", columns="method", values="score")
    rows = []
    for one, other in pairs:
        estimate = bootstrap_estimate(change, score_m[one], score_m[other])
        n_better = int((score_m[other] < score_m[one]).sum())
        rows.append((one, other, *dataclasses.astuple(estimate), n_better))
    return pd.DataFrame(rows, columns=["from", "to", "change (%)", "low", "high", "walks better"])


def bound_map(site: FloorPlan, sd_m: float) -> pd.DataFrame:
    """The position bound over the floor, from all anchors and from those with a clear path."""
    corners_m = np.array([point for wall in site.walls for point in wall.points_m])
    spans_m = zip(corners_m.min(axis=0), corners_m.max(axis=0), strict=True)
    axes_m = [np.arange(low + _GRID_STEP_M / 2, high, _GRID_STEP_M) for low, high in spans_m]
    x_m, y_m = (grid.ravel() for grid in np.meshgrid(*axes_m))
    tag_m = np.column_stack([x_m, y_m, np.full(x_m.size, site.path.height_m)])
    blocked = [trace(site, tag_m, np.broadcast_to(a, tag_m.shape)).is_nlos for a in site.anchor_m]
    bound = partial(position_bound_m, site.anchor_m, tag_m[:, :2], height_m=site.path.height_m)
    clear_m = bound(np.where(np.transpose(blocked), np.inf, sd_m))
    return pd.DataFrame({"x_m": x_m, "y_m": y_m, "all_m": bound(sd_m), "clear_m": clear_m})


def open_space(site: FloorPlan, seed: int) -> pd.DataFrame:
    """With no walls, the bound beside least squares, on a line that leaves the anchors behind."""
    return cached(_open_space, dataclasses.replace(site, walls=(), offset_sd_m=0.0), seed)


def _open_space(site: FloorPlan, seed: int) -> pd.DataFrame:
    rows, height_m = [], site.path.height_m
    for number, x_m in enumerate((6.0, 12.0, 18.0, 24.0)):
        # The tag drifts sideways, since one that stood still would keep one place's bias.
        path = Walk(((x_m, 1.0), (x_m, 7.0)), height_m, speed_m_s=0.5, duration_s=12.0)
        run, links = hear(dataclasses.replace(site, path=path), [seed, number], None)
        # A fix takes one round, so its ranges are referred to where the tag was at its start.
        tag_m = run.truth[["x_m", "y_m", "z_m"]].to_numpy()[:: len(site.anchors)]
        table_m = np.full((len(tag_m), len(site.anchors)), np.nan)
        turn = np.rint(links["time_s"] * site.rate_hz * len(site.anchors)).astype(int)
        table_m.flat[turn] = links["range_m"] - links["true_range_m"]
        range_m = distance_m(tag_m[:, None], site.anchor_m) + table_m
        fix_m = nonlinear_least_squares(site.anchor_m, range_m, height_m=height_m)[:, :2]
        sd_m = float(np.sqrt(np.nanmean(table_m**2)))
        bound_m = position_bound_m(site.anchor_m, tag_m[:, :2], sd_m, height_m=height_m)
        known = {"x_m": x_m, "range_rmse_cm": 100 * sd_m, "bound_cm": 100 * rmse(bound_m)}
        rows.append(pd.DataFrame(known | {"fix_rmse_cm": 100 * distance_m(fix_m, tag_m[:, :2])}))
    by = ["x_m", "range_rmse_cm", "bound_cm"]
    return summarise(pd.concat(rows), by, "fix_rmse_cm", partial(bootstrap_estimate, rmse))
