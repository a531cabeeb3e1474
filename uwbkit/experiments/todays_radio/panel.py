"""Notebook 10's panel: one CIR, and where two estimators put its first path."""

import numpy as np
from matplotlib.figure import Figure

from uwbkit.channel import MODEL_NAMES, receive
from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.plots.colors import BEST, GREY, ORANGE, TRUTH
from uwbkit.plots.style import legend_below, new_figure
from uwbkit.simulate.links import HrpLink, draw_arrival
from uwbkit.toa import estimate_toa
from uwbkit.toa.leading_edge import LeadingEdge
from uwbkit.units import SPEED_OF_LIGHT_M_S


def draw(model: str, energy_db: float, bandwidth_mhz: float, draw_number: int) -> Figure:
    """The start of one CIR, with the true first path and two estimates of it."""
    rng = np.random.default_rng(draw_number)
    link = HrpLink(model, energy_db, bandwidth_hz=1e6 * bandwidth_mhz)
    arrival = draw_arrival(link, rng)
    cir = receive(arrival.signal, rng, sd=arrival.sd, n_frames=1)
    time_ns = arrival.time_ns - arrival.true_ns - 1e9 * link.pulse.duration_s / 2
    figure, (axes,) = new_figure()
    axes.plot(time_ns, 20 * np.log10(abs(cir[0]) / arrival.sd), ".-", color=GREY, label="taps")
    axes.axvline(0, color=TRUTH, label="true first path")
    for name, method, color in (("auto", estimate_toa, BEST), ("edge", LeadingEdge(), ORANGE)):
        toa_s = method(cir, **link.frame_format.receiver(link.pulse))
        error_cm = 100 * (toa_s * SPEED_OF_LIGHT_M_S - arrival.true_m)
        label = f"{name}: " + ("nothing found" if np.isnan(toa_s) else f"{error_cm:+z.0f} cm")
        axes.axvline(1e9 * toa_s - arrival.true_ns, color=color, linestyle="--", label=label)
    axes.set(xlim=(-15, 30), ylim=(-10, 60), ylabel="Over the noise (dB)")
    axes.set(xlabel="Time from the first ray's peak (ns)")
    legend_below(figure)
    return figure


PANEL = Panel(
    draw,
    model=Choice("channel model", MODEL_NAMES[:4], "CM4"),
    energy_db=Slider("energy over noise (dB)", 15, 60, 1, 50),
    bandwidth_mhz=Slider("bandwidth (MHz)", 250, 2000, 250, 500),
    draw_number=Slider("random draw", 1, 20, 1, 1),
)
