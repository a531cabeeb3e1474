"""Baselines that drift, and guards that hold padding in place of noise."""

import numpy as np
import pytest

from tests.toa.test_estimate import RECEIVER, TOA_S, waveform
from uwbkit.channel import receive
from uwbkit.simulate.links import HrpLink, Link, draw_arrival
from uwbkit.toa import estimate_toa
from uwbkit.toa.guard import recorded_span, without_drift

N_GUARD, SAMPLE = 600, np.arange(1500)
TIME = SAMPLE / SAMPLE.size
every_method = pytest.mark.parametrize(
    ("options", "n_frames", "tolerance_s"),
    [
        ({}, 1, 5e-12),
        ({}, 40, 5e-12),
        ({"pulse": None}, 1, 0.3e-9),
        ({"pulse": None}, 40, 0.3e-9),
        ({"method": "entropy"}, 40, 0.3e-9),
    ],
)
DRIFTS = {
    "ramp": lambda rng, n: 0.1 * TIME,
    "falling ramp on an offset": lambda rng, n: 3 - 0.05j * TIME,
    "a ramp for each frame": lambda rng, n: rng.normal(0, 0.1, (n, 1)) * TIME,
    "an offset for each frame": lambda rng, n: rng.normal(0, 0.1, (n, 1)),
    "settling": lambda rng, n: 0.1 * np.exp(-4 * TIME),
    "wave": lambda rng, n: 0.1 * np.sin(5 * TIME + 1),
}


@every_method
@pytest.mark.parametrize("drift", DRIFTS)
@pytest.mark.parametrize("part", [np.asarray, np.real], ids=["complex", "real"])
def test_drift_is_no_arrival(drift, part, options, n_frames, tolerance_s, rng):
    frames = receive(waveform(gains=(0.4, 1)), rng, sd=0.01, n_frames=n_frames)
    frames = part(frames + DRIFTS[drift](rng, n_frames))
    assert estimate_toa(frames, **RECEIVER | options) == pytest.approx(TOA_S, abs=tolerance_s)


def test_a_ramp_too_slight_for_a_short_guard_to_show_is_removed(rng):
    frame = receive(100 * np.eye(1, 3000, 2500)[0], rng, sd=1, n_frames=1) + np.arange(3000) / 300
    assert estimate_toa(frame, sample_rate_hz=1, guard_s=100) == pytest.approx(2400, abs=1)


@pytest.mark.parametrize("method", ["auto", "entropy"])
def test_drift_in_noise_alone_gives_nan(method, rng):
    frames = receive(10 * TIME, rng, sd=1, n_frames=40)
    assert np.isnan(estimate_toa(frames, **RECEIVER | {"pulse": None}, method=method))


@every_method
@pytest.mark.parametrize("padding", ["start", "middle", "both ends", "uneven"])
@pytest.mark.parametrize("offset", [0, 2])
def test_partial_padding_is_skipped(padding, offset, options, n_frames, tolerance_s, rng):
    frames = receive(waveform(), rng, sd=0.01, n_frames=n_frames) + offset
    frames *= {
        "start": SAMPLE >= 400,
        "middle": (SAMPLE < 100) | (SAMPLE >= 400),
        "both ends": (SAMPLE >= 400) & (SAMPLE < 1300),
        "uneven": rng.integers(380, 400, (n_frames, 1)) <= SAMPLE,
    }[padding]
    assert estimate_toa(frames, **RECEIVER | options) == pytest.approx(TOA_S, abs=tolerance_s)


@every_method
@pytest.mark.parametrize(("begin", "end"), [(0, 600), (0, 590), (0, 700), (300, 600)])
@pytest.mark.parametrize("value", [0, 0.5])
def test_a_guard_without_enough_noise_is_refused(
    begin, end, value, options, n_frames, tolerance_s, rng
):
    frames = receive(waveform(), rng, sd=0.01, n_frames=n_frames)
    frames[:, begin:end] = value
    with pytest.raises(ValueError, match=f"guard .* is padded .* up to sample {end}"):
        estimate_toa(frames, **RECEIVER | options)


def test_the_printed_methods_take_a_padded_guard_as_it_is(rng):
    frames = receive(waveform(), rng, sd=0.01, n_frames=40) * (SAMPLE >= N_GUARD)
    assert estimate_toa(frames, **RECEIVER, method="entropy-printed") < 0.1e-9


@pytest.mark.parametrize("model", ["CM1", "CM2", "CM3", "CM4"])
def test_sound_frames_are_left_alone(model, rng):
    for link in [Link(model, 10), HrpLink(model, 40)] * 10:
        arrival, n_guard = draw_arrival(link, rng), link.frame_format.n_guard
        frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=4)
        assert without_drift(frames, n_guard) is frames
        for sound in (frames, np.round(frames / arrival.sd / 2), np.round(frames / arrival.sd / 5)):
            assert recorded_span(sound, n_guard).start == 0


@pytest.mark.parametrize("model", ["CM1", "CM2", "CM3", "CM4"])
def test_the_silent_guard_of_a_noise_free_channel_is_not_padding(model, rng):
    for link in [Link(model, 10)] * 10:
        signal = draw_arrival(link, rng).signal
        assert recorded_span(signal[None], link.frame_format.n_guard) == slice(0, None)
