"""Pictures of a range log and its track."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from uwbkit.anchors import FoundAnchors
from uwbkit.logtrack import TrackResult
from uwbkit.logtrack.inputs.tables import columns_of
from uwbkit.logtrack.model.loss import robust_sd
from uwbkit.metrics import ellipses
from uwbkit.plots.colors import BEST, GREY, PAPER, REPAIRED, TRUTH
from uwbkit.plots.style import legend_below, new_figure, styled

_MOST_POINTS = 20_000  # more would not show
_N_ELLIPSES = 30
_JUMP_STEPS = 20  # the line breaks at a silence of this many usual steps, and at least a second


@styled
def plot_result(result: TrackResult, truth: pd.DataFrame | None = None) -> Figure:
    """The track with its anchors and 95% ellipses, beside each anchor's residuals."""
    figure, (plan, residuals) = new_figure(1, 2, height_in=4.2, width_ratios=[1.15, 1])
    draw_plan(plan, result, truth)
    draw_residuals(residuals, result)
    legend_below(figure, n_columns=6)
    return figure


@styled
def plot_anchors(found: FoundAnchors) -> Figure:
    """The anchors with bars of two standard deviations, over the walk that found them."""
    figure, (axes,) = new_figure(height_in=4.5)
    anchors, walk = found.anchors, thinned(found.walk)
    if len(walk):
        axes.plot(walk.x_m, walk.y_m, ".", color=BEST, ms=1.5, label="walk", rasterized=True)
    bars_m = 2 * anchors.sd_y_m, 2 * anchors.sd_x_m
    axes.errorbar(anchors.x_m, anchors.y_m, *bars_m, "none", color=REPAIRED, zorder=3, label="2 sd")
    draw_anchors(axes, anchors)
    legend_below(figure)
    return figure


def draw_plan(axes: Axes, result: TrackResult, truth: pd.DataFrame | None = None) -> None:
    """The track from above."""
    track = thinned(result.track)
    if truth is not None:
        true = thinned(columns_of(truth, "truth", ["x_m", "y_m"]))
        axes.plot(true["x_m"], true["y_m"], color=TRUTH, linewidth=0.6, label="truth", zorder=3)
    step_s = np.diff(track["elapsed_s"])
    longest_s = max(_JUMP_STEPS * np.median(step_s), 1.0) if step_s.size else 1.0
    breaks = np.flatnonzero((step_s > longest_s) | (step_s < 0)) + 1  # back in time: another tag
    x_m, y_m = (np.insert(track[name].to_numpy(), breaks, np.nan) for name in ("x_m", "y_m"))
    axes.plot(x_m, y_m, color=BEST, marker="." if len(track) < 50 else "", label="track")
    shown = track.iloc[len(track) // (2 * _N_ELLIPSES) :: -(-len(track) // _N_ELLIPSES)]
    for x, y, long_m, short_m, angle in zip(shown.x_m, shown.y_m, *ellipses(shown), strict=True):
        outline = Ellipse((x, y), 2 * long_m, 2 * short_m, angle=np.degrees(angle), zorder=4)
        outline.set(fill=False, color=REPAIRED, linewidth=0.8, label="95% ellipse")
        axes.add_patch(outline)
    draw_anchors(axes, result.anchors)


def draw_anchors(
    axes: Axes, anchors: pd.DataFrame, *, named: bool = True, out_pt: float = 12
) -> None:
    """Mark the anchors on a plan, and give it equal axes.

    Each name stands `out_pt` points farther from the anchors' centre than its anchor does.
    """
    axes.plot(anchors["x_m"], anchors["y_m"], "^", color=TRUTH, ms=9, mec="white", label="anchor")
    place_m = anchors[["x_m", "y_m"]].to_numpy()
    for name, at_m in zip(anchors["anchor"], place_m, strict=True) if named else []:
        angle = np.arctan2(*(at_m - place_m.mean(axis=0))[::-1])
        away = out_pt * np.cos(angle), out_pt * np.sin(angle)
        text = axes.annotate(label_of(name), tuple(at_m), away, textcoords="offset points")
        text.set(ha="center", va="center", parse_math=False)
    axes.margins(0.08)
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")


def draw_residuals(axes: Axes, result: TrackResult) -> None:
    """One lane for each anchor. Residuals beyond their lane are drawn at its edge."""
    ranges = thinned(result.ranges.dropna())
    half_lane_m = float(f"{max(6 * robust_sd(ranges['residual_m'].to_numpy()), 0.01):.1g}")
    lane = ranges["anchor"].cat.codes.to_numpy()
    height = lane - 0.42 * np.clip(ranges["residual_m"] / half_lane_m, -1, 1)
    for label, rows, color, size in (
        ("range used", ~ranges["rejected"], GREY, 1.5),
        ("range rejected", ranges["rejected"], PAPER, 4),
    ):
        points = ranges["elapsed_s"][rows], height[rows]
        axes.plot(*points, ".", color=color, ms=size, label=label, rasterized=True)
    names = [label_of(name) for name in result.anchors["anchor"]]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(
        xlabel="time from the first range (s)",
        ylabel=f"residual of each anchor (lanes of \N{PLUS-MINUS SIGN}{half_lane_m:g} m)",
        ylim=(len(names) - 0.5, -0.5),
    )


def thinned(table: pd.DataFrame) -> pd.DataFrame:
    """At most as many rows as a picture can show. A fixed stride could miss whole anchors."""
    if len(table) <= _MOST_POINTS:
        return table
    return table.iloc[np.sort(np.random.default_rng(0).choice(len(table), _MOST_POINTS, False))]


def label_of(name: object) -> str:
    """A user's anchor id, short and printable. Draw it with ``parse_math=False``."""
    return "".join(char if char.isprintable() else " " for char in str(name)[:16])
