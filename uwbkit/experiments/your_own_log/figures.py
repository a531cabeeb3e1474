"""The figures of notebook 08."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from uwbkit.logtrack import TrackResult
from uwbkit.logtrack.loss import weight
from uwbkit.plots.colors import BEST, GREY, ORANGE, PURPLE, REPAIRED, SKY, TRUTH
from uwbkit.plots.logs import label_of, thinned
from uwbkit.plots.style import legend_below, new_figure, styled

_MOST_ANCHORS = 12
_TRACK_COLORS = {"smoother": BEST, "smoother with the survey": REPAIRED, "online": SKY}


@styled
def ranges_figure(result: TrackResult) -> Figure:
    """The raw ranges of the busiest anchors against time."""
    ranges = thinned(result.ranges)
    busiest = set(ranges.anchor.value_counts().index[:_MOST_ANCHORS])
    names = [name for name in result.anchors.anchor if name in busiest]
    n_rows = -(-len(names) // 3)
    figure, panels = new_figure(n_rows, 3, height_in=0.7 + 1.5 * n_rows, sharex=True, sharey=True)
    for axes, name in zip(panels, names, strict=False):
        own = ranges[ranges.anchor == name]
        axes.plot(own.elapsed_s, own.range_m, ".", color=GREY, markersize=1.5, rasterized=True)
        axes.set_title(f"anchor {label_of(name)}", parse_math=False)
    panels[0].set_ylim(0, 1.5 * ranges.range_m.quantile(0.95))
    figure.supxlabel("time from the first range (s)", fontsize="medium")
    figure.supylabel("range (m)", fontsize="medium")
    return figure


def weights() -> pd.DataFrame:
    """How hard a range pulls on the track under three rules, against its error."""
    error = np.linspace(-14, 14, 281)
    return pd.DataFrame(
        {
            "error_sd": error,
            "least squares": error,
            "a gate at 3 sd": error * (np.abs(error) <= 3),
            "tapered Cauchy weights": error * weight(error),
        }
    )


@styled
def weights_figure(pull: pd.DataFrame) -> Figure:
    """The table of `weights`."""
    figure, (axes,) = new_figure(height_in=2.8)
    for name, color, style in zip(
        pull.columns[1:], (GREY, PURPLE, BEST), (":", "--", "-"), strict=True
    ):
        axes.plot(pull.error_sd, pull[name], color=color, linestyle=style, label=name)
    axes.set(
        xlabel="range error (standard deviations)", ylabel="pull on the track (sd)", ylim=(-4, 4)
    )
    legend_below(figure)
    return figure


@styled
def passes_figure(passes_m: list[np.ndarray], truth: pd.DataFrame) -> Figure:
    """The track after an early, a middle and the last pass."""
    figure, panels = new_figure(1, 3, height_in=2.8, sharex=True, sharey=True)
    for axes, k in zip(panels, (1, len(passes_m) // 2, len(passes_m) - 1), strict=True):
        axes.plot(truth.x_m, truth.y_m, color=TRUTH, linewidth=0.6, label="truth")
        axes.plot(*passes_m[k].T, color=BEST, label="track")
        axes.set(title=f"pass {k + 1}", xlabel="x (m)", aspect="equal")
    panels[0].set_ylabel("y (m)")
    legend_below(figure)
    return figure


@styled
def calibration_figure(errors: pd.DataFrame) -> Figure:
    """Range errors about the track, against distance, before and after calibration."""
    figure, panels = new_figure(1, 2, sharey=True)
    errors = thinned(errors)
    for axes, column, title, color in zip(
        panels, ("raw_m", "calibrated_m"), ("as logged", "calibrated"), (ORANGE, BEST), strict=True
    ):
        axes.plot(errors.distance_m, errors[column], ".", color=color, ms=2, rasterized=True)
        axes.axhline(0, color=TRUTH, linewidth=0.8)
        axes.set(title=title, xlabel="distance from the track to the anchor (m)")
    panels[0].set_ylabel("range less that distance (m)")
    return figure


@styled
def spread_figure(results: dict[str, TrackResult]) -> Figure:
    """Each track's own horizontal standard deviation against time."""
    figure, (axes,) = new_figure(height_in=3)
    for name, result in results.items():
        track = thinned(result.track)
        spread_m = np.hypot(track.sd_x_m, track.sd_y_m)
        color = _TRACK_COLORS[name]
        axes.plot(track.elapsed_s, spread_m, ".", ms=2, color=color, label=name, rasterized=True)
    axes.set(xlabel="time from the first range (s)", ylabel="horizontal sd (m)", yscale="log")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    legend_below(figure)
    for handle in figure.legends[0].get_lines():
        handle.set_markersize(8)
    return figure
