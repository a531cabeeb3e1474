"""Notebook 11's panel: move an anchor, and see the bound change."""

from dataclasses import replace

from matplotlib.figure import Figure

from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.experiments.room_to_track.figures import bound_maps
from uwbkit.experiments.room_to_track.study import bound_map
from uwbkit.simulate.floor_plan import read_floor_plan

SD_M = 0.05  # about that of the example's clear links
_SITE = read_floor_plan()


def draw(anchor: str, x_m: float, y_m: float) -> Figure:
    """The example site's position error bound, with one anchor moved."""
    site = replace(_SITE, anchors=_SITE.anchors | {anchor: (x_m, y_m, _SITE.anchors[anchor][2])})
    return bound_maps(bound_map(site, SD_M), site)


PANEL = Panel(
    draw,
    anchor=Choice("anchor to move", list(_SITE.anchors), "A3"),
    # The stops fall between the walls' centre lines, on which an anchor would be refused.
    x_m=Slider("its x (m)", 0.25, 11.75, 0.1, 9.45),
    y_m=Slider("its y (m)", 0.25, 7.75, 0.1, 4.05),
)
