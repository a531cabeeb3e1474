"""Notebook 02's panel: the SNR, the threshold factor and the number of frames."""

import numpy as np
from matplotlib.figure import Figure

from uwbkit.channel import receive
from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.experiments.entropy_toa.examples import worked_example
from uwbkit.experiments.entropy_toa.figures import procedure
from uwbkit.simulate.links import Link, draw_arrival
from uwbkit.toa import estimate_toa


def draw(model: str, snr_db: float, threshold_factor: float, n_frames: int) -> Figure:
    """The steps of the entropy method on one channel."""
    rng = np.random.default_rng(1)
    arrival = draw_arrival(Link(model, snr_db, n_frames), rng)
    frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=n_frames)
    estimates_ns = {
        method: 1e9
        * estimate_toa(
            frames,
            sample_rate_hz=arrival.frame_format.sample_rate_hz,
            guard_s=arrival.frame_format.guard_s,
            method=method,
            threshold_factor=threshold_factor,
        )
        for method in ("entropy-printed", "entropy")
    }
    steps = worked_example(arrival, frames, threshold_factor)
    return procedure(steps, arrival.true_ns, estimates_ns)


PANEL = Panel(
    draw,
    model=Choice("channel model", ("CM1", "CM2", "CM3", "CM4"), "CM4"),
    snr_db=Slider("SNR (dB)", -25, 20, 1, 0),
    threshold_factor=Slider("threshold factor (noise sd)", 0.25, 6.0, 0.25, 2.5),
    n_frames=Slider("frames", 10, 500, 10, 200),
)
