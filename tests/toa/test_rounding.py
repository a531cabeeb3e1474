"""Processors differ in the last bit of a sum or a logarithm. No answer may depend on that bit."""

import numpy as np
import pytest

from uwbkit.channel import disturb, receive
from uwbkit.simulate.links import HrpLink, Link, draw_arrival
from uwbkit.toa import METHODS, estimate_toa
from uwbkit.toa.align import align_frames
from uwbkit.toa.ray_fit import energy_quantiles
from uwbkit.units import SPEED_OF_LIGHT_M_S


def nudged(values, rng):
    return values * (1 + 1e-15 * rng.normal(size=values.shape))


def assert_unmoved(frames, link, method, rng, with_pulse=True):
    receiver = link.frame_format.receiver(link.pulse)
    pulse, ranges_m = receiver.pop("pulse"), []
    for _ in range(4):
        given = nudged(pulse, rng) if with_pulse else None
        toa_s = estimate_toa(nudged(frames, rng), **receiver, method=method, pulse=given)
        ranges_m.append(SPEED_OF_LIGHT_M_S * toa_s)
    np.testing.assert_allclose(ranges_m, ranges_m[0], atol=1e-6, rtol=0)


@pytest.mark.parametrize("rate_hz", [10e9, 30e9])
@pytest.mark.parametrize("disturbances", [(), ("phase", "impulses"), ("tone",)])
def test_rounding_does_not_move_auto_in_dense_channels(rate_hz, disturbances, rng):
    for model in ["CM3", "CM4"] * 15:
        link = Link(model, rng.uniform(-5, 20), 3, rate_hz)
        arrival = draw_arrival(link, rng)
        scene = {"signal": arrival.signal, "sd": arrival.sd}
        frames = receive(rng=rng, n_frames=link.n_frames, **scene)
        frames = disturb(frames, disturbances, rng, sample_rate_hz=rate_hz, **scene)
        assert_unmoved(frames, link, "auto", rng)


@pytest.mark.parametrize(
    ("method", "with_pulse"), [("auto", False), *((method, True) for method in METHODS)]
)
def test_rounding_does_not_break_the_ties_of_integer_samples(method, with_pulse, rng):
    for model in ["CM1", "CM2", "CM3", "CM4"] * 10:
        link = HrpLink(model, rng.uniform(15, 45), 10 if "entropy" in method else 1)
        arrival = draw_arrival(link, rng)
        frames = receive(arrival.signal / arrival.sd, rng, sd=1, n_frames=link.n_frames).round()
        assert_unmoved(frames, link, method, rng, with_pulse)


def test_a_share_of_energy_that_falls_between_two_samples_takes_the_later(rng):
    for _ in range(20):
        assert list(energy_quantiles(nudged(np.ones(40), rng), 0.025, 0.5, 0.51)) == [1, 20, 20]


def test_rounding_does_not_choose_the_reference_among_frames_of_equal_energy(rng):
    arrival = draw_arrival(HrpLink("CM3", 30), rng)
    frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=20)
    frames /= np.linalg.norm(frames, axis=1, keepdims=True)
    np.testing.assert_allclose(
        align_frames(nudged(frames, rng))[1], align_frames(frames)[1], 0, 1e-9
    )
