"""The HRP radio: its pulse, its first path and its exchange."""

import numpy as np
import pytest

from tests.toa.test_estimate import raised_cosine_root
from uwbkit import benchmark
from uwbkit.channel import Rays, receive, render
from uwbkit.metrics import share_estimate
from uwbkit.pulse import RootRaisedCosine
from uwbkit.simulate.links import HrpLink, draw_arrival
from uwbkit.toa import estimate_toa, onset
from uwbkit.toa.bounds import single_path_bound_m
from uwbkit.toa.leading_edge import LeadingEdge
from uwbkit.toa.two_way import exchange
from uwbkit.units import SPEED_OF_LIGHT_M_S as C_M_S

PULSE = RootRaisedCosine()


def errors_m(rng, energy_db, method=estimate_toa, rate_hz=998.4e6, given=True, paths=((0, 1),)):
    delay_ns, gain = np.array(paths, complex).T
    receiver = {"sample_rate_hz": rate_hz, "guard_s": 200e-9}
    for true_s in rng.uniform(10e-9, 20e-9, 150):
        signal = render(
            Rays(delay_ns.real * 1e-9, gain * np.exp(7j * rng.random())),
            first_path_s=200e-9 + true_s,
            sample_rate_hz=rate_hz,
            n_samples=round(300e-9 * rate_hz),
            pulse=PULSE,
        )
        cir = receive(signal, rng, sd=np.linalg.norm(signal) / 10 ** (energy_db / 20), n_frames=1)
        pulse = PULSE.template(rate_hz) if given else None
        yield C_M_S * (method(cir, **receiver, pulse=pulse) - true_s)


@pytest.mark.parametrize("roll_off", [0.3, 0.5, 1])
def test_the_pulse_and_its_bandwidth_follow_from_its_spectrum(roll_off):
    pulse, time_ns = RootRaisedCosine(roll_off=roll_off, duration_s=80e-9), np.arange(801) / 10
    shape = pulse.waveform(time_ns * 1e-9)
    np.testing.assert_allclose(shape, raised_cosine_root(time_ns - 40, roll_off), atol=2e-4)
    energy, frequency_hz = np.abs(np.fft.fft(shape)) ** 2, np.fft.fftfreq(801, 1e-10)
    rms_hz = np.sqrt(energy @ frequency_hz**2 / energy.sum())
    assert pulse.rms_bandwidth_hz == pytest.approx(rms_hz, rel=1e-3)


def test_an_impossible_pulse_is_refused():
    with pytest.raises(ValueError, match="`roll_off`"):
        RootRaisedCosine(roll_off=0)


@pytest.mark.parametrize("n_frames", [1, 20])
def test_a_link_has_its_stated_energy(n_frames, rng):
    arrival = draw_arrival(HrpLink("CM3", 37, n_frames), rng)
    assert n_frames * np.sum(np.abs(arrival.signal / arrival.sd) ** 2) == pytest.approx(10**3.7)


@pytest.mark.parametrize("energy_db", [25, 35])
def test_one_path_is_timed_at_the_bound(energy_db, rng):
    rmse_m = np.sqrt(np.mean(np.square(list(errors_m(rng, energy_db)))))
    assert rmse_m == pytest.approx(single_path_bound_m(energy_db, 1, PULSE), rel=0.2)


def test_the_leading_edge_has_no_bias_on_one_path(rng):
    assert abs(np.median(list(errors_m(rng, 40, LeadingEdge(under_peak_db=14))))) < 0.003


@pytest.mark.parametrize("rate_hz", [998.4e6, 4e9])
def test_without_the_pulse_a_stronger_path_reads_no_earlier(rate_hz, rng):
    late_m = [
        np.mean(list(errors_m(rng, energy_db, rate_hz=rate_hz, given=False)))
        for energy_db in (25, 35, 45, 55)
    ]
    assert np.ptp(late_m) < 0.2


def test_without_the_pulse_a_faint_path_is_not_taken_for_ringing(rng):
    late_m = list(errors_m(rng, 40, given=False, paths=[(0, 0.15j), (4, 1)]))
    assert np.max(late_m) < 2.4  # the strong path's foot is at 3.1 m


def test_the_onsets_posterior_equals_the_gaussian_likelihoods(rng):
    rays, taps = rng.normal(size=(20, 12)).view(complex) / 3, rng.normal(size=12).view(complex)
    likelihood = np.zeros(20)
    for first, ray in enumerate(rays):
        for gap in onset.GAPS:
            haze = rays[: max(0, first - gap)]
            covariance = np.eye(6) + np.outer(ray, ray.conj()) / onset.HAZE + haze.T @ haze.conj()
            misfit = np.vdot(taps, np.linalg.solve(covariance, taps)).real
            likelihood[first] += np.exp(-misfit) / np.linalg.det(covariance).real
    np.testing.assert_allclose(onset.first_ray_chances(rays, taps), likelihood / likelihood.sum())


def test_auto_holds_in_dense_multipath_and_beats_the_leading_edge():
    names = ["auto", "leading-edge"]
    trials = benchmark.run("toa-hrp", built_in=names, energy_db=50, n_trials=150, jobs=1).trials
    size_cm = trials.assign(cm=100 * trials.score).groupby(["method", "model"]).cm
    assert (size_cm.median()["auto"] <= [2, 2, 10, 15]).all()
    for model, p90_cm in {"CM1": 5, "CM2": 10, "CM3": 35, "CM4": 50}.items():
        assert share_estimate(size_cm.get_group(("auto", model)) <= p90_cm).high > 0.9
    assert (size_cm.median()["auto"] < size_cm.median()["leading-edge"]).all()


def test_a_rival_is_not_charged_for_the_pulses_slow_start():
    settings = {"models": "CM1", "energy_db": 40, "n_frames": 20, "jobs": 1}
    trials = benchmark.run("toa-hrp", built_in=["entropy", "auto-no-pulse"], **settings).trials
    assert (trials.groupby("method").error_m.median().abs() < 0.3).all()


def test_two_way_ranges_err_as_their_closed_forms_say(rng):
    true_m, delay_s = rng.uniform(1, 100, 200), rng.uniform(0, 2e-9, 200)
    (a_ppm, b_ppm), (a_s, b_s) = rng.uniform(-20, 20, (2, 200)), rng.uniform(2e-4, 5e-3, (2, 200))
    times = exchange(
        true_m / C_M_S,
        reply_a_s=a_s,
        reply_b_s=b_s,
        drift_a_ppm=a_ppm,
        drift_b_ppm=b_ppm,
        antenna_delay_s=delay_s,
    )
    slow_m = true_m + C_M_S * delay_s
    single_m = slow_m * (1 + 1e-6 * a_ppm) + C_M_S * b_s * 1e-6 * (a_ppm - b_ppm) / 2
    np.testing.assert_allclose(times.single_sided_m, single_m, atol=1e-3)
    np.testing.assert_allclose(
        times.double_sided_m, slow_m * (1 + 5e-7 * (a_ppm + b_ppm)), atol=1e-6
    )
