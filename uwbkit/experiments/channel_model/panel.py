"""Notebook 01's panel: the channel model and the distance."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uwbkit.channel import (
    MODEL_NAMES,
    FrameFormat,
    draw_channel,
    draw_path_loss_db,
    noise_sd,
    receive,
    render,
)
from uwbkit.experiments.channel_model.figures import from_rays_to_frame
from uwbkit.experiments.channel_model.study import ray_table
from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.simulate.links import Arrival
from uwbkit.units import SPEED_OF_LIGHT_M_S

_LINK_BUDGET_DB = 80  # the SNR without any path loss; it leaves CM1 near 18 dB at 10 m


def draw(model: str, distance_m: float, draw_number: int) -> Figure:
    """One frame from a transmitter of fixed power, so that distance costs SNR."""
    rng, frame_format = np.random.default_rng(draw_number), FrameFormat()
    rays = draw_channel(model, rng)
    snr_db = _LINK_BUDGET_DB - float(draw_path_loss_db(model, distance_m, rng))
    signal = render(
        rays,
        first_path_s=frame_format.guard_s + distance_m / SPEED_OF_LIGHT_M_S,
        sample_rate_hz=frame_format.sample_rate_hz,
        n_samples=frame_format.n_samples,
    )
    arrival = Arrival(signal, noise_sd(signal, snr_db), distance_m, frame_format)
    received = receive(signal, rng, sd=arrival.sd, n_frames=1)[0]
    frame = pd.DataFrame(
        {"time_ns": arrival.time_ns, "signal": abs(signal), "frame": abs(received)}
    )
    figure = from_rays_to_frame(ray_table(model, rays), frame, arrival.true_ns)
    figure.suptitle(f"{model} at {distance_m:g} m: SNR {snr_db:.0f} dB")
    return figure


PANEL = Panel(
    draw,
    model=Choice("channel model", MODEL_NAMES, "CM1"),
    distance_m=Slider("distance (m)", 1, 30, 1, 10),
    draw_number=Slider("random draw", 1, 20, 1, 1),
)
