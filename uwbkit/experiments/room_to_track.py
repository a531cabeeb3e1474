"""Notebook 11's settings, the measured links, and its special figures: from a room to a track."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic.dataclasses import dataclass

from uwbkit import datasets
from uwbkit.datasets.apartment import load_apartment
from uwbkit.datasets.factory import load_factory
from uwbkit.experiments.charts import Chart, chart, dots, draw_lines, panels
from uwbkit.experiments.user_input import InputFile
from uwbkit.features import cir_features
from uwbkit.metrics import N_RESAMPLES
from uwbkit.montecarlo import cached
from uwbkit.plots.colors import BEST, LOS, NLOS, PAPER, PURPLE, REPAIRED, TRUTH
from uwbkit.plots.looks import look, looks_for
from uwbkit.plots.site import draw_site
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.simulate.floor_plan import FloorPlan
from uwbkit.tasks.parameters import CHECKED, Seed, TrialCount

_GRID_POINTS = 80  # along the floor's longer side


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    n_trials: TrialCount = 8
    site_file: InputFile | None = None


QUICK = {"n_trials": 2}


def measured_links() -> dict[str, pd.DataFrame]:
    """The links of the two measured sets, by name. Empty unless both have been downloaded."""
    if not (datasets.is_present("apartment") and datasets.is_present("factory")):
        return {}
    apartment = cached(_apartment_links, datasets.folder("apartment"))
    return {"apartment": apartment, "factory": load_factory()}


def _apartment_links(_folder: Path) -> pd.DataFrame:
    """The folder is an argument only so that it enters the cache's key."""
    captures = load_apartment()
    known = ("range_m", "true_range_m", "is_nlos", "group")
    return cir_features(captures).assign(**{name: getattr(captures, name) for name in known})


def auc_interval(links: pd.DataFrame, score: np.ndarray) -> np.ndarray:
    """The 95% bootstrap interval of the AUC of `score`, which has a value for each row.

    The captures of one link are alike, so whole links (``group``) are resampled. The AUC of a
    resample is then a weighted mean of the AUCs between each clear and each blocked link.
    """
    rng, scores, weights = np.random.default_rng(0), [], []
    for _, rows in links.assign(score=score).groupby("is_nlos"):  # clear, then blocked
        scores.append(side := [link.to_numpy() for _, link in rows.groupby("group")["score"]])
        counts = rng.multinomial(len(side), np.full(len(side), 1 / len(side)), N_RESAMPLES)
        n_rows = counts * [len(link) for link in side]
        weights.append(n_rows / n_rows.sum(axis=1, keepdims=True))
    wins = [[np.mean(blocked[:, None] > clear) for blocked in scores[1]] for clear in scores[0]]
    return np.quantile((weights[0] @ wins * weights[1]).sum(axis=1), [0.025, 0.975])


def floor_extent_m(site: FloorPlan) -> tuple[np.ndarray, np.ndarray]:
    """The lower left corner and the size of the rectangle that holds walls, anchors and path."""
    walls_m = [wall.points_m for wall in site.walls]
    points_m = np.vstack([*walls_m, site.anchor_m[:, :2], site.path.points_m])
    return points_m.min(axis=0), np.ptp(points_m, axis=0).clip(min=1)  # a line has no area


def floor_grid_m(site: FloorPlan) -> np.ndarray:
    """Positions (n, 3) that cover the floor evenly, at the tag's height."""
    corner_m, size_m = floor_extent_m(site)
    step_m = size_m.max() / _GRID_POINTS
    x_m, y_m = np.meshgrid(*(np.arange(step_m / 2, max(side, step_m), step_m) for side in size_m))
    return np.c_[x_m.ravel(), y_m.ravel(), np.zeros(x_m.size)] + [*corner_m, site.path.height_m]


@chart
def walk(links: pd.DataFrame, site: FloorPlan, anchor: str) -> Figure:
    """The floor plan with the tag's path, and one anchor's range errors along it."""
    figure, (plan, errors) = new_figure(1, 2, height_in=3.5)
    draw_site(plan, site)
    for is_nlos, rows in links[links["anchor"] == anchor].groupby("is_nlos"):
        color, label = (NLOS, "blocked") if is_nlos else (LOS, "clear")
        plan.plot(*site.path.position_m(rows["time_s"].to_numpy())[:, :2].T, ".", color=color)
        label += " to " + anchor.replace("$", r"\$")  # a name is text, never mathematics
        errors.plot(rows["time_s"], rows["error_m"], ".", color=color, label=label)
    errors.set(xlabel="time (s)", ylabel="range error (m)")
    legend_below(figure, n_columns=6)
    return figure


@chart
def error_distributions(quantiles: pd.DataFrame) -> Figure:
    """The distribution of range errors on clear and blocked links, each on a scale of its own."""
    figure, cells = panels(quantiles, "links", 2.6, sharey=True)
    looks = {"simulated": look(BEST), "apartment": look(REPAIRED), "factory": look(PURPLE)}
    for axes, rows in cells:
        draw_lines(axes, rows, "error_m", "share", looks, "set")
        axes.set(xlabel="range error (m)", ylabel="share of ranges under it")
        axes.label_outer()
    legend_below(figure)
    return figure


def chain(scores: pd.DataFrame) -> Chart:
    """The RMSE of each method, which is named "log, tracker" and coloured by its tracker."""
    trackers = {name: name.partition(", ")[2] for name in scores["method"]}
    known = looks_for(
        trackers.values(), {"game filter": look(PAPER), "gated EKF + RTS": look(PURPLE)}
    )
    looks = {name: look(known[tracker]["color"]) for name, tracker in trackers.items()}
    return dots(scores, "rmse_m", "method", looks=looks, xscale="log", xlabel="position RMSE (m)")


@chart
def bound_maps(bounds: pd.DataFrame, site: FloorPlan) -> Figure:
    """The position error bound over the floor, from all anchors and from the clear ones alone."""
    figure, maps = new_figure(1, 2, height_in=2.8)
    _draw_maps(maps, bounds, site, bounds)
    return figure


@chart
def maps_and_track(
    bounds: pd.DataFrame, site: FloorPlan, track: pd.DataFrame, unmoved: pd.DataFrame
) -> Figure:
    """The same maps in the colour scales of `unmoved`, above a track and its ``error_m``."""
    figure, (*maps, plan, errors) = new_figure(2, 2, height_in=6)
    _draw_maps(maps, bounds, site, unmoved)
    draw_site(plan, site)
    true_m = site.path.position_m(track["time_s"].to_numpy())
    plan.plot(*true_m[:, :2].T, color=TRUTH, linewidth=0.6, label="truth", zorder=3)
    plan.plot(track["x_m"], track["y_m"], color=BEST, label="track")
    errors.plot(track["time_s"], track["error_m"], color=BEST)
    plan.set_title("The smoother's track")
    errors.set_title(f"RMSE {np.sqrt(np.mean(track['error_m'] ** 2)):.2f} m")
    errors.set(xlabel="time (s)", ylabel="position error (m)", ylim=(0, None))
    legend_below(figure, n_columns=9)
    return figure


def _draw_maps(
    maps: list[Axes], bounds: pd.DataFrame, site: FloorPlan, reference: pd.DataFrame
) -> None:
    """The colour scales follow `reference`, with room for a worse layout.

    They ignore its worst tenth, where the bound may be infinite.
    """
    best_cm, poor_cm = 100 * reference["all_m"].quantile([0, 0.9], interpolation="lower")
    for axes, column, title, top_cm in (
        (maps[0], "all_m", "If the walls did no harm", np.ceil(1.2 * poor_cm)),
        (maps[1], "clear_m", "From clear links alone (white: no fix)", 4 * np.round(poor_cm)),
    ):
        grid_cm = 100 * bounds.pivot(index="y_m", columns="x_m", values=column)
        mesh = axes.pcolormesh(grid_cm.columns, grid_cm.index, grid_cm, rasterized=True)
        mesh.set_clim(np.floor(best_cm), top_cm)
        draw_site(axes, site)
        for name in axes.texts:
            name.set_bbox({"color": "white", "alpha": 0.8, "pad": 1})
        axes.set(title=title, adjustable="box", ymargin=0)
        axes.figure.colorbar(mesh, label="bound on the RMSE (cm)", extend="max", shrink=0.85)
