import numpy as np
import pytest

from uwbkit.toa.align import align_frames


def echoes(delays, n_samples=255):
    """Three smooth echoes, evaluated directly at each frame's delay."""
    time = np.arange(n_samples) - np.asarray(delays)[:, None]
    paths = {100: 0.4, 106.3: 1.0j, 115.8: -0.7}
    return sum(gain * np.exp(-0.5 * ((time - at) / 1.5) ** 2) for at, gain in paths.items())


@pytest.mark.parametrize("n_samples", [255, 256])
def test_fractional_delays_are_found_whatever_the_phase_and_gain(n_samples, rng):
    delays = rng.uniform(-60, 60, 41)
    gains = rng.uniform(0.5, 2, (41, 1)) * np.exp(2j * np.pi * rng.random((41, 1)))
    aligned, found = align_frames(gains * echoes(delays, n_samples))
    np.testing.assert_allclose(found, delays - np.median(delays), atol=0.01)
    np.testing.assert_allclose(aligned, gains * echoes([np.median(delays)], n_samples), atol=0.01)


def test_noisy_frames_and_an_empty_one(rng):
    delays = rng.uniform(-20, 20, 60)
    frames = echoes(delays) + 0.05 * (rng.normal(size=(60, 255, 2)) @ [1, 1j])
    frames[0] = 0
    assert np.std(align_frames(frames)[1][1:] - delays[1:]) < 0.08


def test_whole_number_magnitudes_stay_real():
    aligned, found = align_frames((30_000 * np.abs(echoes([-3.0, 0.0, 7.0]))).astype(np.int16))
    assert aligned.dtype == float
    np.testing.assert_allclose(found, [-3, 0, 7], atol=1e-6)
    np.testing.assert_allclose(aligned[2], aligned[1], atol=0.1)


@pytest.mark.parametrize("frames", [np.ones(5), np.empty((0, 5)), [[1.0, np.nan]]])
def test_bad_frames_are_refused(frames):
    with pytest.raises(ValueError, match="n_frames, n_samples"):
        align_frames(frames)
