import numpy as np
import pytest

from uwbkit.channel import receive
from uwbkit.pulse import YIN_PULSE
from uwbkit.toa.baselines import matched_filter, mean_power
from uwbkit.toa.thresholds import Threshold

PULSE = YIN_PULSE.template(10e9)
RECEIVER = {"sample_rate_hz": 10e9, "guard_s": 100e-9, "pulse": PULSE}
FORMS = ["mean frame", "matched filter", "mean power", "median power"]


@pytest.fixture
def frames(rng):
    """A weak path 20 ns after the guard, and a strong one 30 ns later."""
    signal = np.zeros(2000)
    signal[1200 : 1200 + PULSE.size], signal[1500 : 1500 + PULSE.size] = 0.2 * PULSE, PULSE
    return receive(signal, rng, sd=0.02, n_frames=21)


@pytest.mark.parametrize("on", FORMS)
def test_it_finds_the_weak_path_before_the_strong_one(on, frames):
    assert Threshold(on)(frames, **RECEIVER) == pytest.approx(20.15e-9, abs=0.16e-9)


@pytest.mark.parametrize("part", [np.real, np.asarray])
def test_the_profiles_equal_their_definitions(part, frames):
    some = part(frames)[:, ::2]
    np.testing.assert_allclose(mean_power(some), np.mean(abs(some) ** 2, axis=0))
    expected = np.lib.stride_tricks.sliding_window_view(some[0], PULSE.size) @ PULSE
    np.testing.assert_allclose(matched_filter(some[0], PULSE), expected, atol=1e-12)


def test_search_back_sees_only_its_window(frames):
    found_s = [Threshold("mean frame", look_back_s=s)(frames, **RECEIVER) for s in (20e-9, 40e-9)]
    assert found_s == pytest.approx([50e-9, 20e-9], abs=0.3e-9)


def test_the_median_is_numpys(frames):
    expected = np.median(np.abs(frames) ** 2, axis=0)
    np.testing.assert_allclose(Threshold("median power").profile(frames), expected, rtol=1e-6)


@pytest.mark.parametrize("on", FORMS)
def test_noise_alone_passes_at_about_the_stated_rate(on, rng):
    noise = (receive(np.zeros(2000), rng, sd=1, n_frames=11) for _ in range(400))
    alarms = [not np.isnan(Threshold(on, 0.2)(frames, **RECEIVER)) for frames in noise]
    assert 0.08 < np.mean(alarms) < 0.3


def test_the_matched_filter_needs_the_pulse(frames):
    with pytest.raises(ValueError, match="needs the pulse"):
        Threshold("matched filter")(frames, **RECEIVER | {"pulse": None})
