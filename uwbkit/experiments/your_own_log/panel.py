"""Sliders on a simulated log: how much abuse does the tracker take?"""

import numpy as np
from matplotlib.figure import Figure

from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.logtrack import score_track, track_log
from uwbkit.plots.logs import plot_result
from uwbkit.simulate.scenes import Scene, simulate_run


def draw(
    n_anchors: int, rate_hz: float, noise_m: float, offset_m: float, outliers: int, method: str
) -> Figure:
    """Track one simulated minute. `outliers` is in percent."""
    scene = Scene(
        n_anchors=n_anchors,
        rate_hz=rate_hz,
        duration_s=60,
        noise_m=noise_m,
        offset_m=offset_m,
        outlier_share=outliers / 100,
    )
    run, _ = simulate_run(scene, np.random.default_rng(0))
    result = track_log(run.log, run.anchors, height_m=run.height_m, online=method == "online")
    score = score_track(result.track, run.truth)
    figure = plot_result(result, run.truth)
    figure.suptitle(
        f"RMSE {score.rmse_m:.2f} m; the ellipse holds the truth {score.coverage:.0%} of the time; "
        f"offset found {result.report.anchors.offset_m.mean():+z.2f} m",
        fontsize="medium",
    )
    return figure


PANEL = Panel(
    draw,
    n_anchors=Slider("anchors", 3, 10, 1, 4),
    rate_hz=Slider("ranges a second", 2, 200, 0.25, 20, log=True),
    noise_m=Slider("range noise (m)", 0.01, 0.5, 0.01, 0.1),
    offset_m=Slider("offset of every range (m)", -0.5, 1.0, 0.1, 0.3),
    outliers=Slider("outliers (%)", 0, 30, 1, 10),
    method=Choice("method", ["smoother", "online"], "smoother"),
)
