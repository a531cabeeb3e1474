"""One static link, as the frames of Yin's receiver."""

from dataclasses import dataclass, field

import numpy as np

from uwbkit.channel import FrameFormat, channel_model, draw_channel, noise_sd, render
from uwbkit.toa.entropy import THRESHOLD_FACTOR
from uwbkit.units import SPEED_OF_LIGHT_M_S


@dataclass(frozen=True)
class Link:
    """A cell of Yin's grid. Without a fixed distance, it is uniform over the model's range.

    The receiver's settings leave a trial's seed alone, so every receiver meets the same channels.
    """

    model: str
    snr_db: float
    n_frames: int = field(default=FrameFormat.n_frames, metadata={"keeps_seed": True})
    sample_rate_hz: float = field(default=FrameFormat.sample_rate_hz, metadata={"keeps_seed": True})
    threshold_factor: float = field(default=THRESHOLD_FACTOR, metadata={"keeps_seed": True})
    fixed_distance_m: float | None = None

    @property
    def frame_format(self) -> FrameFormat:
        """The frames that the receiver records."""
        return FrameFormat(self.n_frames, self.sample_rate_hz)


@dataclass(frozen=True)
class Arrival:
    """One draw of a link: the noise-free frame, the noise's sd and the true distance."""

    signal: np.ndarray
    sd: float
    true_m: float
    frame_format: FrameFormat

    def error_m(self, start_sample: float) -> float:
        """Range error of an estimator that puts the first pulse's start at this sample."""
        toa_s = start_sample / self.frame_format.sample_rate_hz - self.frame_format.guard_s
        return toa_s * SPEED_OF_LIGHT_M_S - self.true_m

    @property
    def time_ns(self) -> np.ndarray:
        """Each sample's time since the end of the guard."""
        time_s = np.arange(self.signal.size) / self.frame_format.sample_rate_hz
        return (time_s - self.frame_format.guard_s) * 1e9

    @property
    def true_ns(self) -> float:
        """The true time of arrival."""
        return self.true_m / SPEED_OF_LIGHT_M_S * 1e9


def draw_arrival(link: Link, rng: np.random.Generator) -> Arrival:
    """A new distance and channel for `link`."""
    true_m = link.fixed_distance_m or rng.uniform(*channel_model(link.model).distance_range_m)
    frame_format = link.frame_format
    signal = render(
        draw_channel(link.model, rng),
        first_path_s=frame_format.guard_s + true_m / SPEED_OF_LIGHT_M_S,
        sample_rate_hz=link.sample_rate_hz,
        n_samples=frame_format.n_samples,
    )
    return Arrival(signal, noise_sd(signal, link.snr_db), true_m, frame_format)
