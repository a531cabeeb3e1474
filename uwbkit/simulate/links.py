"""One static link, as the frames of Yin's receiver or the CIRs of an HRP radio."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from uwbkit.channel import RADIOS, FrameFormat, channel_model, draw_channel, noise_sd, render
from uwbkit.pulse import YIN_PULSE, Doublet, RootRaisedCosine
from uwbkit.toa.entropy import THRESHOLD_FACTOR
from uwbkit.units import SPEED_OF_LIGHT_M_S

HRP_BANDWIDTH_HZ = 499.2e6


@dataclass(frozen=True)
class Link:
    """A cell of Yin's grid. Without a fixed distance, it is uniform over the model's range.

    The receiver's settings leave a trial's seed alone, so every receiver gets the same channels.
    """

    model: str
    snr_db: float
    n_frames: int = field(default=FrameFormat.n_frames, metadata={"keeps_seed": True})
    sample_rate_hz: float = field(default=FrameFormat.sample_rate_hz, metadata={"keeps_seed": True})
    threshold_factor: float = field(default=THRESHOLD_FACTOR, metadata={"keeps_seed": True})
    fixed_distance_m: float | None = None

    pulse: ClassVar[Doublet] = YIN_PULSE

    @property
    def frame_format(self) -> FrameFormat:
        """The frames that the receiver records."""
        return FrameFormat(self.n_frames, self.sample_rate_hz)


@dataclass(frozen=True)
class HrpLink:
    """The same for an HRP radio. `energy_db` is that of all frames, over one tap's noise.

    Another bandwidth scales the pulse and the taps alike, and gets the same channels.
    """

    model: str
    energy_db: float
    n_frames: int = field(default=1, metadata={"keeps_seed": True})
    bandwidth_hz: float = field(default=HRP_BANDWIDTH_HZ, metadata={"keeps_seed": True})
    fixed_distance_m: float | None = None

    @property
    def pulse(self) -> RootRaisedCosine:
        """The standard's reference pulse, at this bandwidth."""
        usual, scale = RootRaisedCosine(), HRP_BANDWIDTH_HZ / self.bandwidth_hz
        return replace(usual, period_s=scale * usual.period_s, duration_s=scale * usual.duration_s)

    @property
    def frame_format(self) -> FrameFormat:
        """The CIRs that the receiver records."""
        usual = RADIOS["hrp-5"].frame_format
        return replace(usual, n_frames=self.n_frames, sample_rate_hz=2 * self.bandwidth_hz)

    @property
    def snr_db(self) -> float:
        """The SNR as Yin counts it: for one sample, on average."""
        return self.energy_db - 10 * math.log10(self.n_frames * self.frame_format.n_samples)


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


def draw_arrival(link: Link | HrpLink, rng: np.random.Generator) -> Arrival:
    """A new distance and channel for `link`."""
    true_m = link.fixed_distance_m or rng.uniform(*channel_model(link.model).distance_range_m)
    frame_format = link.frame_format
    signal = render(
        draw_channel(link.model, rng),
        first_path_s=frame_format.guard_s + true_m / SPEED_OF_LIGHT_M_S,
        sample_rate_hz=frame_format.sample_rate_hz,
        n_samples=frame_format.n_samples,
        pulse=link.pulse,
    )
    return Arrival(signal, noise_sd(signal, link.snr_db), true_m, frame_format)
