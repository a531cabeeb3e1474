"""Notebook 00's settings and its special figures: a room, range circles and the chain of steps."""

from typing import Annotated

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.experiments.charts import chart, panels
from uwbkit.plots.colors import GREY, LOS, NLOS, REPAIRED, TRUTH
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.tasks.parameters import CHECKED, Seed, TrialCount

ROOM_M = (10.0, 6.0)  # its length along x and its width along y, from a corner at the origin


@dataclass(frozen=True, config=CHECKED)
class Settings:
    """The notebook's parameters cell explains each value."""

    seed: Seed = 0
    n_trials: TrialCount = 1000
    tag_x_m: Annotated[float, Field(ge=2, le=8)] = 7  # these limits keep it among the anchors
    tag_y_m: Annotated[float, Field(ge=2, le=4)] = 3


QUICK = {"n_trials": 100}


def _floor_plan(axes: Axes, anchors_m: np.ndarray, tag_m: np.ndarray) -> None:
    axes.add_patch(Rectangle((0, 0), *ROOM_M, fill=False, color=GREY, linewidth=2.5))
    axes.plot(*anchors_m.T, "^", color=TRUTH, markersize=8, label="anchor", zorder=4)
    axes.plot(*tag_m, "+", color=TRUTH, markersize=11, label="tag", zorder=4)
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")


@chart
def room_and_response(rays: pd.DataFrame, anchor_m: np.ndarray, tag_m: np.ndarray) -> Figure:
    """The rays on a floor plan, with the first reflection's mirror image, and their arrivals."""
    figure, (plan, response) = new_figure(1, 2, height_in=4, width_ratios=(3, 2))
    _floor_plan(plan, anchor_m, tag_m)
    for k, ray in enumerate(rays.to_dict("records")):
        bounce_m = ray["bounce_x_m"], ray["bounce_y_m"]
        plan.plot(*np.transpose([anchor_m, bounce_m, tag_m]), color=f"C{k}", label=ray["ray"])
        response.stem(ray["delay_ns"], ray["gain"], linefmt=f"C{k}-", basefmt=" ")
    image_line_m = rays.iloc[1][["image_x_m", "bounce_x_m", "image_y_m", "bounce_y_m"]].to_numpy()
    plan.plot(*image_line_m.reshape(2, 2), "C1^--", markevery=[0], ms=8, label="mirror image")
    response.set(xlabel="time since the pulse was sent (ns)", ylabel="gain", xlim=0, ylim=0)
    legend_below(figure)
    return figure


@chart
def range_circles(fixes: pd.DataFrame, anchors_m: np.ndarray, tag_m: np.ndarray) -> Figure:
    """For each case, a circle of the mean measured range around each anchor, and the fixes."""
    figure, cells = panels(fixes, "case", height_in=2.9, sharey=True)
    for axes, rows in cells:
        _floor_plan(axes, anchors_m, tag_m)
        for k, anchor_m in enumerate(anchors_m):
            is_blocked = k == 0 and rows["bias_m"].any()
            color, label = (NLOS, "blocked range") if is_blocked else (LOS, "clear range")
            radius_m = rows[f"range_{k}_m"].mean()
            axes.add_patch(Circle(anchor_m, radius_m, fill=False, color=color, label=label, lw=1.5))
        axes.plot(rows["x_m"], rows["y_m"], ".", color=REPAIRED, markersize=2, label="fixes")
        axes.set(xlim=(-0.2, ROOM_M[0] + 0.2), ylim=(-0.2, ROOM_M[1] + 0.2))
    legend_below(figure, 5)
    return figure


@chart
def chain(steps: pd.DataFrame) -> Figure:
    """A box for each step, with its source beside it and its output on the arrow that leaves it."""
    figure, (axes,) = new_figure(height_in=0.85 * len(steps), width_in=7.5)
    for k, (step, output, paper, notebook) in enumerate(steps.to_numpy()):
        color = f"C{list(steps['paper'].unique()).index(paper)}"
        axes.barh(k, 1, height=0.5, color=color, alpha=0.25)
        axes.text(0.5, k, step, ha="center", va="center", size=11)
        axes.text(1.05, k, f"{paper}\nnotebook {notebook}", va="center", size=11)
        axes.annotate("", (0.5, k + 0.75), (0.5, k + 0.25), arrowprops={"arrowstyle": "-|>"})
        axes.text(0.53, k + 0.5, output, va="center", style="italic", size=10)
    axes.set(xlim=(0, 1.6), ylim=(len(steps) - 0.2, -0.3))
    axes.set_axis_off()
    return figure
