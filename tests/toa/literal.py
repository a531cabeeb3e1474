"""Yin's simulation as the paper describes it, in plain NumPy: the oracle for the fast versions."""

import numpy as np
from scipy import special

from uwbkit.channel import channel_model, draw_channel
from uwbkit.pulse import YIN_PULSE

C_M_S = 299_792_458.0


def entropy_by_the_letter(crossed):
    """Eq. 14 and 15, one sample at a time."""
    series = []
    for sample in range(crossed.shape[1]):
        last = [max(np.flatnonzero(row[:sample]), default=-1) for row in crossed]
        shares = np.unique(last, return_counts=True)[1] / len(last)
        series.append(-np.sum(shares * np.log(shares)))
    return np.array(series)


def entropy_of(crossed):
    """The same, with the frames vectorised."""
    n_frames, n_samples = crossed.shape
    last = np.maximum.accumulate(np.where(crossed, np.arange(n_samples), -1), axis=1)
    series = np.zeros(n_samples)
    for sample in range(1, n_samples):
        counts = np.unique(last[:, sample - 1], return_counts=True)[1]
        series[sample] = special.entr(counts / n_frames).sum()
    return series


def trial(model, snr_db, rng, n_frames=200, rate_hz=30e9):
    """One trial from full frames: each estimator's error in metres, and the features."""
    n_samples, guard_s = round(200e-9 * rate_hz), 200e-9 / 3
    n_guard = round(guard_s * rate_hz)
    true_m = rng.uniform(*channel_model(model).distance_range_m)
    rays, template = draw_channel(model, rng), YIN_PULSE.template(rate_hz)
    start_s = guard_s + true_m / C_M_S + rays.delay_s[:, None]
    samples = np.ceil(start_s * rate_hz).astype(int) + np.arange(template.size)
    pulses = rays.gain[:, None] * YIN_PULSE.waveform(samples / rate_hz - start_s)
    signal = np.zeros(n_samples, complex)
    np.add.at(signal, samples[samples < n_samples], pulses[samples < n_samples])
    sd = np.sqrt(np.mean(np.abs(signal) ** 2) / 10 ** (snr_db / 10))
    shape = (n_frames, n_samples)
    frames = signal + sd / np.sqrt(2) * (rng.normal(size=shape) + 1j * rng.normal(size=shape))

    magnitude = np.abs(frames)
    entropy = entropy_of(magnitude > 2.5 * frames[:, :n_guard].std())
    turn = np.abs(np.diff(entropy)).argmax()
    while turn > 0 and entropy[turn] < entropy[turn - 1] - 1e-12:
        turn -= 1
    width = round(4e-9 * rate_hz)
    n_bins = (n_samples - n_guard) // width
    energy = (magnitude[:, n_guard:] ** 2).sum(axis=0)[: n_bins * width].reshape(n_bins, -1).sum(1)
    first_bin = np.argmax(energy >= energy.min() + 0.6 * (energy.max() - energy.min()))
    correlation = np.correlate(frames.mean(axis=0)[n_guard:], template)
    starts = {
        "entropy-printed": turn,
        "max-energy": n_guard + (energy.argmax() + 0.5) * width,
        "normalised-threshold": n_guard + (first_bin + 0.5) * width,
        "correlation-peak": n_guard + np.abs(correlation).argmax(),
    }
    errors_m = {name: (k / rate_hz - guard_s) * C_M_S - true_m for name, k in starts.items()}
    return errors_m | features(magnitude[0, n_guard:], rate_hz), frames, true_m


def features(r, rate_hz):
    """Table 2."""
    time_s, energy = np.arange(r.size) / rate_hz, np.sum(r**2)
    mean_s = np.sum(r**2 * time_s) / energy
    return {
        "peak": r.max(),
        "energy": energy,
        "mean_delay_s": mean_s,
        "delay_spread_s": np.sqrt(np.sum(r**2 * (time_s - mean_s) ** 2) / energy),
        "kurtosis": np.mean(r**4) / np.mean(r**2) ** 2,
        "n_strong_samples": np.sum(r > 10 ** (-10 / 20) * r.max()),
        "n_samples_for_energy": np.argmax(np.cumsum(np.sort(r)[::-1] ** 2) > 0.85 * energy) + 1,
    }
