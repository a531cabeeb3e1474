import numpy as np
import pytest

from uwbkit.channel import (
    channel_model,
    disturb,
    draw_channel,
    noise_sd,
    receive,
    render,
    with_frequency_dependence,
)
from uwbkit.pulse import Doublet, RootRaisedCosine


class Triangle(Doublet):
    def waveform(self, time_s):
        return np.maximum(1 - abs(2 * time_s / self.duration_s - 1), 0)


@pytest.mark.parametrize(
    "pulse",
    [Doublet(), Doublet(0.2e-9, 20e-9), Doublet(3e-9, 6e-9), Triangle(), RootRaisedCosine()],
)
@pytest.mark.parametrize("sample_rate_hz", [1e9, 7.3e9, 30e9])
@pytest.mark.parametrize("first_path_s", [-3e-9, 0.0, 31.234e-9, 80e-9])
def test_rendering_equals_the_sum_of_delayed_pulses(pulse, sample_rate_hz, first_path_s, rng):
    rays = draw_channel("CM1", rng)
    time_s = np.arange(int(60e-9 * sample_rate_hz)) / sample_rate_hz
    literal = pulse.waveform(time_s[:, None] - first_path_s - rays.delay_s) @ rays.gain
    frame = render(
        rays,
        first_path_s=first_path_s,
        sample_rate_hz=sample_rate_hz,
        n_samples=time_s.size,
        pulse=pulse,
    )
    np.testing.assert_allclose(frame, literal, atol=1e-10)


def test_the_pulses_spectrum_is_its_fourier_transform():
    pulse, rate_hz = Doublet(0.4e-9, 4e-9), 200e9
    frequency_hz = np.fft.rfftfreq(2**16, 1 / rate_hz)
    transform = np.abs(np.fft.rfft(pulse.template(rate_hz), 2**16)) / rate_hz
    np.testing.assert_allclose(transform, pulse.spectrum(frequency_hz), atol=1e-18)
    assert frequency_hz[transform.argmax()] == pytest.approx(pulse.peak_frequency_hz, rel=2e-3)
    second_moment = np.average(frequency_hz**2, weights=transform**2)
    assert np.sqrt(second_moment) == pytest.approx(pulse.rms_bandwidth_hz)


@pytest.mark.parametrize(
    ("disturbances", "power_over_noise"),
    [((), 1), (("impulses",), 11), (("tone",), 11), (("interferer",), 101), (("phase",), 21)],
)
def test_noise_and_disturbances_have_their_stated_power(disturbances, power_over_noise, rng):
    signal = np.sqrt(10) * np.exp(2j * np.pi * rng.random(2000))
    frames = disturb(
        receive(signal, rng, sd=1, n_frames=400),
        disturbances,
        rng,
        signal=signal,
        sd=1,
        sample_rate_hz=30e9,
        interferer=rng.normal(size=2000),
    )
    assert noise_sd(signal, 10) == pytest.approx(1)
    assert np.mean(np.abs(frames - signal) ** 2) == pytest.approx(power_over_noise, rel=0.1)


@pytest.mark.parametrize(("parameter_set", "exponent"), [("listing", -2.24), ("final", -1.12)])
def test_frequency_dependence_is_a_power_law_that_keeps_energy(parameter_set, exponent):
    impulse = np.eye(1, 3000, 1500)[0]
    tilted = with_frequency_dependence(impulse, 30e9, channel_model("CM1", parameter_set))
    spectrum = np.abs(np.fft.fft(tilted))
    assert spectrum[800] / spectrum[400] == pytest.approx(2**exponent, rel=1e-3)
    assert np.linalg.norm(tilted) == pytest.approx(1)
