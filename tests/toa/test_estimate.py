import numpy as np
import pytest

from tests.toa import literal
from uwbkit.channel import Rays, disturb, draw_channel, receive, render
from uwbkit.pulse import YIN_PULSE, Doublet
from uwbkit.toa import METHODS, estimate_toa
from uwbkit.toa.bounds import printed_bound_m, single_path_bound_m
from uwbkit.toa.features import waveform_features

RATE_HZ, GUARD_S, TOA_S = 30e9, 20e-9, 7.123e-9
RECEIVER = {"sample_rate_hz": RATE_HZ, "guard_s": GUARD_S, "pulse": YIN_PULSE.template(RATE_HZ)}


def waveform(delays_ns=(0, 9), gains=(0.4j, 1), pulse=YIN_PULSE, rate_hz=RATE_HZ):
    """By default a weak first path, and a stronger echo."""
    rays = Rays(np.array(delays_ns) * 1e-9, np.array(gains, complex))
    n_samples = round(50e-9 * rate_hz)
    return render(
        rays, first_path_s=GUARD_S + TOA_S, sample_rate_hz=rate_hz, n_samples=n_samples, pulse=pulse
    )


def test_the_papers_estimators_and_features_equal_their_literal_versions(rng):
    for model in ("CM1", "CM4"):
        expected, frames, true_m = literal.trial(model, 0, rng, n_frames=40)
        for method in set(METHODS) & set(expected):
            toa_s = estimate_toa(frames, **{**RECEIVER, "guard_s": 200e-9 / 3}, method=method)
            assert toa_s * literal.C_M_S - true_m == pytest.approx(expected[method]), method
        for name, value in waveform_features(frames[0, 2000:], RATE_HZ).items():
            assert value == pytest.approx(expected[name], rel=1e-9, abs=0), name


@pytest.mark.parametrize(
    ("method", "with_pulse", "tolerance_s"),
    [("auto", True, 4e-12), ("auto", False, 0.2e-9), ("entropy", False, 0.3e-9)],
)
@pytest.mark.parametrize("form", ["complex", "real", "int16", "tiny", "noise-free"])
def test_a_weak_first_path_is_found_in_any_number_format(
    method, with_pulse, tolerance_s, form, rng
):
    signal = waveform(gains=(0.4, 1))
    noisy = receive(signal, rng, sd=0.05, n_frames=60)
    frames = {
        "complex": noisy,
        "real": noisy.real,
        "int16": np.round(noisy.real * 20_000).astype(np.int16),
        "tiny": noisy * 1e-30,
        "noise-free": np.tile(signal, (60, 1)),
    }[form]
    receiver = {**RECEIVER, "pulse": RECEIVER["pulse"] if with_pulse else None}
    assert estimate_toa(frames, **receiver, method=method) == pytest.approx(TOA_S, abs=tolerance_s)


def test_auto_reaches_the_cramer_rao_bound_on_a_single_path(rng):
    signal, snr_db = waveform([0], [1j]), -5
    sd = np.sqrt(np.mean(np.abs(signal) ** 2) / 10 ** (snr_db / 10))
    frames = receive(signal, rng, sd=sd, n_frames=400)
    errors_m = [(estimate_toa(frame, **RECEIVER) - TOA_S) * literal.C_M_S for frame in frames]
    bound_m = single_path_bound_m(snr_db, signal.size, YIN_PULSE)
    assert np.sqrt(np.mean(np.square(errors_m))) == pytest.approx(bound_m, rel=0.12)
    assert printed_bound_m(-10) == pytest.approx(0.0344, abs=1e-4)


@pytest.mark.parametrize("gap_ns", [0.25, 0.4, 0.6])
def test_auto_separates_a_first_path_from_an_echo_that_overlaps_it(gap_ns, rng):
    frame = receive(waveform([0, gap_ns]), rng, sd=0.003, n_frames=1)
    assert estimate_toa(frame, **RECEIVER) == pytest.approx(TOA_S, abs=5e-12)


def test_auto_rarely_invents_an_early_ray_in_a_dense_channel(rng):
    errors_s = []
    for _ in range(1000):
        rays = draw_channel("CM3", rng)
        frame = receive(waveform(rays.delay_s * 1e9, rays.gain), rng, sd=1e-3, n_frames=1)
        errors_s.append(estimate_toa(frame, **RECEIVER) - TOA_S)
    assert np.mean(np.array(errors_s) < -0.3e-9) < 0.015


def no_pulse_errors_ns(signal, rng, sd):
    frames = receive(signal, rng, sd=sd, n_frames=40)
    return 1e9 * (np.array([estimate_toa(f, **RECEIVER | {"pulse": None}) for f in frames]) - TOA_S)


def test_without_the_pulse_a_weak_path_reads_no_later_than_a_strong_one(rng):
    # An edge at a fixed height above the noise would move by 0.17 ns over this range.
    late_ns = [np.median(no_pulse_errors_ns(waveform(), rng, sd)) for sd in (0.002, 0.01, 0.04)]
    assert np.abs(late_ns).max() < 0.06


def test_without_the_pulse_a_path_under_every_samples_threshold_is_found(rng):
    # Its peak is 3.5 sd of the noise, where a single sample needs 4.6.
    errors_ns = no_pulse_errors_ns(waveform(gains=(0.07, 1)), rng, sd=0.02)
    assert np.mean(np.abs(errors_ns) < 0.3) > 0.8


def raised_cosine_root(time_ns, roll_off=0.5):
    """The 2 ns pulse of IEEE 802.15.4, from its spectrum."""
    frequency_ghz = np.linspace(0, 0.5, 200)
    beyond = np.clip((frequency_ghz - (1 - roll_off) / 4) / (roll_off / 2), 0, 1)
    spectrum = np.cos(np.pi / 2 * beyond) * np.r_[0.5, np.ones(199)]
    return np.cos(2 * np.pi * np.outer(time_ns, frequency_ghz)) @ spectrum / spectrum.sum()


def long_pulse_error_ns(rng, rate_ghz, paths, roll_off=0.5, sd=3e-4, spoil=lambda frames: frames):
    """The error with a 16 ns template, on `paths` of (delay in ns, gain)."""
    time_ns, start_ns = np.arange(300 * rate_ghz) / rate_ghz, rng.uniform(180, 182)
    signal = sum(
        gain * raised_cosine_root(from_peak_ns, roll_off) * (np.abs(from_peak_ns) < 30)
        for delay_ns, gain in paths
        for from_peak_ns in [time_ns - start_ns - 8 - delay_ns]
    )
    frames = spoil(receive(signal * np.exp(7j * rng.random()), rng, sd=sd, n_frames=5))
    template = raised_cosine_root(np.arange(16 * rate_ghz + 1e-6) / rate_ghz - 8)
    toa_s = estimate_toa(frames, sample_rate_hz=rate_ghz * 1e9, guard_s=140e-9, pulse=template)
    return toa_s * 1e9 + 140 - start_ns


@pytest.mark.parametrize("rate_ghz", [1, 4])
@pytest.mark.parametrize("under_db", [26, 33, 40])
@pytest.mark.parametrize("ahead_ns", [14, 17, 20, 30])
def test_a_weak_path_ahead_of_a_long_pulse_is_found(rate_ghz, under_db, ahead_ns, rng):
    paths = [(0, 1j * 10 ** (-under_db / 20)), (ahead_ns, 1)]
    assert abs(long_pulse_error_ns(rng, rate_ghz, paths)) < 0.2


@pytest.mark.parametrize("rate_ghz", [1, 4])
@pytest.mark.parametrize("roll_off", [0.4, 0.6])
def test_the_ringing_of_a_pulse_unlike_its_template_is_no_path(rate_ghz, roll_off, rng):
    errors_ns = [long_pulse_error_ns(rng, rate_ghz, [(0, 1)], roll_off) for _ in range(10)]
    assert np.abs(errors_ns).max() < 0.05


@pytest.mark.parametrize("sd", [0.03, 0.001])
def test_a_long_undersampled_pulse_is_timed_from_its_start(sd, rng):
    errors_ns = [long_pulse_error_ns(rng, 0.625, [(0, 1)], sd=sd) for _ in range(20)]
    assert np.median(np.abs(errors_ns)) < 1.6


@pytest.mark.parametrize(("jitter_ns", "share"), [(3, 1), (0.1, 1), (3, 0.05)])
def test_frames_out_of_step_are_timed_at_their_median(jitter_ns, share, rng):
    shifts_ns = rng.uniform(-jitter_ns, jitter_ns, 41) * (np.arange(41) < 41 * share)
    signals = [waveform(np.array([0, 9]) + shift_ns) for shift_ns in shifts_ns]
    frames = np.vstack([receive(signal, rng, sd=0.05, n_frames=1) for signal in signals])
    expected_s = TOA_S + np.median(shifts_ns) * 1e-9
    assert estimate_toa(frames, **RECEIVER) == pytest.approx(expected_s, abs=10e-12)


def test_frames_out_of_step_and_too_faint_to_align_are_refused(rng):
    signals = [waveform(np.array([0, 9]) + shift_ns) for shift_ns in rng.normal(0, 0.3, 200)]
    frames = np.vstack([receive(signal, rng, sd=0.5, n_frames=1) for signal in signals])
    with pytest.raises(ValueError, match="too faint to align"):
        estimate_toa(frames, **RECEIVER)


def test_fading_echoes_do_not_shift_a_still_first_path(rng):
    for _ in range(10):
        gains = np.c_[np.ones(8), rng.normal(0, 0.25, (8, 6)).view(complex)]
        signals = [waveform(np.array([0, 3, 6, 9]), each) for each in gains]
        frames = np.vstack([receive(signal, rng, sd=0.02, n_frames=1) for signal in signals])
        assert estimate_toa(frames, **RECEIVER) == pytest.approx(TOA_S, abs=10e-12)


def test_frames_scaled_to_their_peaks_are_not_clipped(rng):
    frames = receive(waveform(gains=(1, 0.5)), rng, sd=0.005, n_frames=30)
    frames /= np.abs(frames).max(axis=1, keepdims=True)
    assert estimate_toa(frames, **RECEIVER) == pytest.approx(TOA_S, abs=10e-12)


def test_two_frames_whose_peaks_tie_are_not_clipped(rng):
    frames = receive(waveform(), rng, sd=0.005, n_frames=16)
    frames.real[:2, frames[0].real.argmax()] = 1.05 * frames.real.max()
    assert estimate_toa(frames, **RECEIVER) == pytest.approx(TOA_S, abs=10e-12)


def test_frames_of_different_channels_are_refused(rng):
    channels = [draw_channel("CM4", rng) for _ in range(20)]
    signals = [waveform(rays.delay_s * 1e9, rays.gain) for rays in channels]
    frames = np.vstack([receive(signal, rng, sd=0.02, n_frames=1) for signal in signals])
    with pytest.raises(ValueError, match="the channel changes between them"):
        estimate_toa(frames, **RECEIVER)


@pytest.mark.parametrize("n_frames", [1, 40])
@pytest.mark.parametrize(
    "clip",
    [
        lambda frames: frames.real.clip(-0.25, 0.25) + 1j * frames.imag.clip(-0.25, 0.25),
        lambda frames: frames / np.maximum(1, 4 * np.abs(frames)),
        lambda frames: np.round(128 + 500 * frames.real).clip(0, 255).astype(np.uint8),
    ],
    ids=["parts", "magnitude", "8 bits"],
)
def test_a_clipped_first_path_is_refused_and_its_edge_is_not(clip, n_frames, rng):
    frames = clip(receive(waveform(gains=(0.9, 1j)), rng, sd=0.005, n_frames=n_frames))
    with pytest.raises(ValueError, match="clipped"):
        estimate_toa(frames, **RECEIVER)
    assert estimate_toa(frames, **{**RECEIVER, "pulse": None}) == pytest.approx(TOA_S, abs=0.15e-9)


def test_clipping_shows_at_one_sample_a_nanosecond(rng):
    with pytest.raises(ValueError, match="clipped"):
        long_pulse_error_ns(rng, 1, [(0, 1)], spoil=lambda f: f / np.maximum(1, 1.5 * np.abs(f)))


@pytest.mark.parametrize("n_frames", [1, 30])
@pytest.mark.parametrize("sd_steps", [0.2, 0.5, 1, 3])
def test_coarse_steps_and_a_clipped_echo_are_not_refused(sd_steps, n_frames, rng):
    for _ in range(10):
        frames = receive(40 * waveform(gains=(1, 0.5)), rng, sd=sd_steps, n_frames=n_frames)
        assert estimate_toa(frames.round(), **RECEIVER) == pytest.approx(TOA_S, abs=20e-12)
    frames = receive(40 * waveform(gains=(1, 9)), rng, sd=sd_steps, n_frames=n_frames)
    assert estimate_toa(frames.real.clip(-90, 90), **RECEIVER) == pytest.approx(TOA_S, abs=20e-12)


def test_auto_takes_padded_scaled_and_complex_templates(rng):
    pulse = Doublet(0.4e-9, 3e-9)
    frames = receive(waveform(pulse=pulse), rng, sd=0.02, n_frames=5)
    template = np.r_[pulse.template(RATE_HZ), np.zeros(700)] * (3 - 4j)
    toa_s = estimate_toa(frames, **{**RECEIVER, "pulse": template})
    assert toa_s == pytest.approx(TOA_S, abs=3e-12)


def test_auto_distrusts_an_undersampled_template(rng):
    frames = receive(waveform(rate_hz=6e9), rng, sd=0.01, n_frames=50)
    receiver = {"sample_rate_hz": 6e9, "guard_s": GUARD_S}
    with_pulse = estimate_toa(frames, **receiver, pulse=YIN_PULSE.template(6e9))
    assert with_pulse == estimate_toa(frames, **receiver) == pytest.approx(TOA_S, abs=0.2e-9)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frames: frames * (-1) ** np.arange(len(frames))[:, None],
        lambda frames: frames + 3 - 2j,
        lambda frames: frames.real + 3,
        lambda frames: frames.real + 5 * np.cos(0.4 * np.arange(frames.shape[1]) + 1),
        lambda frames: frames + 0.02 * np.exp(0.4j * np.arange(frames.shape[1])),
    ],
    ids=["alternating sign", "offset", "real offset", "real tone", "faint coherent tone"],
)
def test_auto_needs_no_warning_of_other_faults(spoil, rng):
    frames = receive(waveform(gains=(0.08, 1)), rng, sd=0.2, n_frames=200)
    assert estimate_toa(spoil(frames), **RECEIVER) == pytest.approx(TOA_S, abs=20e-12)


@pytest.mark.parametrize("n_frames", [1, 50])
@pytest.mark.parametrize("n_guard", [70, 128, 300])
@pytest.mark.parametrize("fault", ["offset", "tone", "real tone", "weak tone", "hum"])
def test_a_tone_seen_in_a_short_guard_leaves_no_early_arrival(fault, n_guard, n_frames, rng):
    for _ in range(6):
        frames = receive(200 * np.eye(1, 3000, 2500)[0], rng, sd=1, n_frames=n_frames)
        angle = rng.uniform(0.3, 2.5) * np.arange(3000) + rng.uniform(0, 7, (n_frames, 1))
        frames = {
            "offset": frames.real + 10,
            "tone": frames + 10 * np.exp(1j * angle),
            "real tone": frames.real + 10 * np.cos(angle),
            "weak tone": frames + 1.5 * np.exp(1j * angle),
            "hum": frames + 5 * np.exp(0.1j * angle),
        }[fault]
        found = estimate_toa(frames, sample_rate_hz=1, guard_s=n_guard) + n_guard
        assert found == pytest.approx(2500, abs=2)


@pytest.mark.parametrize("method", ["auto", "entropy"])
def test_unsigned_samples_with_a_short_guard(method, rng):
    frames = np.round(rng.normal(128, 2, (60, 400)) + 60 * np.eye(1, 400, 300)).astype(np.uint8)
    found = estimate_toa(frames, sample_rate_hz=1, guard_s=40, method=method)
    assert found == pytest.approx(260, abs=2)


@pytest.mark.parametrize("method", ["auto", "entropy"])
@pytest.mark.parametrize(
    "noise", ["white", "real", "coloured", "zeros", "impulses", "tone", "repeating"]
)
def test_noise_alone_gives_nan(method, noise, rng):
    silence = np.zeros(1500)
    for _ in range(8):
        frames = receive(silence, rng, sd=1, n_frames=60)
        if noise in ("impulses", "tone"):
            frames = disturb(frames, [noise], rng, signal=silence, sd=1, sample_rate_hz=RATE_HZ)
        frames = {
            "real": frames.real,
            "coloured": sum(np.roll(frames, lag, axis=1) for lag in range(6)),
            "zeros": 0 * frames,
            "repeating": frames + 0.7 * np.tile(frames[0, :300], 5),
        }.get(noise, frames)
        assert np.isnan(estimate_toa(frames, **RECEIVER, method=method))


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("n_guard", [16, 300])
def test_the_false_alarm_rate_is_the_stated_one_even_with_a_short_guard(real, n_guard, rng):
    noise = receive(np.zeros(n_guard + 200), rng, sd=1, n_frames=800)
    alarms = [
        estimate_toa(frame, sample_rate_hz=1, guard_s=n_guard, false_alarm_rate=0.05) > -1
        for frame in (noise.real if real else noise)
    ]
    # The rate is a union bound, which a short guard's shared noise estimate makes loose.
    assert (0.025 if n_guard > 100 else 0) < np.mean(alarms) < 0.07


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frames": np.r_[np.ones(1499), np.nan]}, "NaN or infinity, at frame 0, sample 1499"),
        ({"frames": np.full((12, 1500), np.inf)}, "NaN or infinity"),
        ({"frames": np.ones((2, 2, 1500))}, "shape"),
        ({"frames": []}, "shape"),
        ({"frames": np.broadcast_to(np.int8(1), (1_000_001, 10**6))}, "over the limit"),
        ({"frames": np.broadcast_to(np.int8(1), (1000, 10**9))}, "over the limit"),
        ({"guard_s": 1e-6}, "guard .* as long as the frame"),
        ({"guard_s": 0}, "guard holds 0 samples"),
        ({"sample_rate_hz": -1}, "sample_rate_hz"),
        ({"method": "best"}, "unknown method 'best'; there are auto, entropy"),
        ({"method": "entropy", "frames": np.ones(1500)}, "10 frames or more"),
        ({"method": "correlation-peak", "pulse": None}, "needs the pulse"),
        ({"pulse": np.zeros(5)}, "not all zero"),
        ({"pulse": np.ones(400)}, "fit twice into the guard"),
        ({"false_alarm_rate": 0}, "false_alarm_rate"),
        ({"threshold_factor": 0}, "threshold_factor"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        estimate_toa(**{"frames": np.ones((12, 1500)), **RECEIVER, **change})


def test_cleaning_leaves_the_callers_frames_alone(rng):
    signal = waveform()
    frames = receive(signal, rng, sd=0.1, n_frames=20)
    frames = disturb(frames, ["tone", "impulses"], rng, signal=signal, sd=0.1, sample_rate_hz=30e9)
    frames.flags.writeable = False
    assert estimate_toa(frames, **RECEIVER) == pytest.approx(TOA_S, abs=20e-12)
