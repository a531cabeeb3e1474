"""A site file's floor plan, seen from above."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, PURPLE, SKY, TRUTH
from uwbkit.plots.logs import draw_anchors
from uwbkit.plots.style import legend_below, new_figure, styled
from uwbkit.simulate.floor_plan import FloorPlan

_WALL_COLORS = {
    "concrete": GREY,
    "brick": PAPER,
    "plasterboard": PURPLE,
    "wood": ORANGE,
    "glass": SKY,
    "metal": TRUTH,
}


@styled
def plot_site(site: FloorPlan) -> Figure:
    """The walls, the named anchors and the tag's path, with a legend."""
    figure, (axes,) = new_figure(height_in=6)
    draw_site(axes, site)
    axes.plot(*np.transpose(site.path.points_m), ".--", color=BEST, markersize=8, label="path")
    legend_below(figure, n_columns=8)
    return figure


def draw_site(axes: Axes, site: FloorPlan, *, named: bool = True) -> None:
    """The anchors, and the walls in their materials' colours. A thicker wall has a wider line."""
    for wall in site.walls:
        color, width = _WALL_COLORS[wall.material], 1.5 + 10 * wall.thickness_m
        axes.plot(*np.transpose(wall.points_m), color=color, linewidth=width, label=wall.material)
    anchors = pd.DataFrame(site.anchor_m, columns=["x_m", "y_m", "z_m"])
    # The names go inwards, since outwards there is usually a wall.
    draw_anchors(axes, anchors.assign(anchor=list(site.anchors)), named=named, out_pt=-13)
