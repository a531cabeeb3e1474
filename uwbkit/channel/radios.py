"""Radios, as data: the pulse, the carrier and what the receiver records."""

from dataclasses import dataclass

from uwbkit.channel.frames import FrameFormat
from uwbkit.pulse import YIN_PULSE, Doublet, RootRaisedCosine
from uwbkit.recordings import TAP_S


@dataclass(frozen=True)
class Radio:
    """`carrier_hz` is where the spectrum peaks. It decides what walls and distance take away."""

    pulse: Doublet | RootRaisedCosine
    carrier_hz: float
    frame_format: FrameFormat


# An HRP chip sums its preamble into one CIR. We keep 400 of its taps, of which 200 are quiet.
_CIR = FrameFormat(n_frames=1, sample_rate_hz=1 / TAP_S, frame_s=400 * TAP_S, guard_s=200 * TAP_S)
RADIOS = {
    "yin": Radio(YIN_PULSE, YIN_PULSE.peak_frequency_hz, FrameFormat()),
    "hrp-5": Radio(RootRaisedCosine(), 6489.6e6, _CIR),
    "hrp-9": Radio(RootRaisedCosine(), 7987.2e6, _CIR),
}
