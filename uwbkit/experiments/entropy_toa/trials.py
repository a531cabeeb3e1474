"""Single trials. Each returns range errors in metres by method, NaN where nothing was detected."""

import math
from functools import cache
from typing import Any

import numpy as np

from uwbkit.channel import disturb, receive
from uwbkit.pulse import YIN_PULSE
from uwbkit.simulate.links import Arrival, Link, draw_arrival
from uwbkit.toa import baselines, entropy
from uwbkit.toa.combine import combine_frames
from uwbkit.toa.entropy_series import EntropySeries, entropy_series, sample_entropy_series
from uwbkit.toa.features import waveform_features
from uwbkit.toa.first_path import FALSE_ALARM_RATE, first_path

SWEPT_FACTORS = (0.1, 0.5, 1, 1.5, 2, 2.25, 2.5, 2.75, 3, 3.5, 4, 5, 6, 8, 10)
CONDITIONS = {
    "white noise": (),
    "impulses": ("impulses",),
    "random phase": ("phase",),
    "tone": ("tone",),
    "phase and impulses": ("phase", "impulses"),
    "UWB interferer": ("interferer",),
}
TESTED_FALSE_ALARM_RATES = (0.1, 0.01, FALSE_ALARM_RATE)

_template = cache(YIN_PULSE.template)


def paper_trial(link: Link, rng: np.random.Generator) -> dict[str, float]:
    """The paper's four estimators, the repaired rule and the waveform features."""
    return _sampled_row(draw_arrival(link, rng), link, rng)


def _sampled_row(arrival: Arrival, link: Link, rng: np.random.Generator) -> dict[str, float]:
    """The paper's measurements, sampled without making the frames.

    Each estimator sees a statistic whose law is known in white noise: threshold crossings,
    noncentral chi-square bin energies, or the average frame. They do not share their noise.
    """
    n_guard, n_frames = arrival.frame_format.n_guard, link.n_frames
    amplitude = np.abs(arrival.signal) / arrival.sd
    edges = baselines.bin_edges(amplitude.size, n_guard, link.sample_rate_hz)
    energies = rng.noncentral_chisquare(
        2 * n_frames * np.diff(edges),
        2 * n_frames * np.add.reduceat(amplitude[: edges[-1]] ** 2, edges[:-1]),
    )
    after_guard = arrival.signal[n_guard:]
    average = receive(after_guard, rng, sd=arrival.sd / math.sqrt(n_frames), n_frames=1)[0]
    series = sampled_series(amplitude, link, link.threshold_factor, rng)
    starts = {
        **_entropy_starts(series, link),
        **_energy_starts(energies, edges),
        "correlation-peak": n_guard
        + baselines.correlation_peak(average, 0, _template(link.sample_rate_hz)),
    }
    one_frame = receive(after_guard, rng, sd=arrival.sd, n_frames=1)[0]
    features = waveform_features(one_frame, link.sample_rate_hz)
    return _errors(starts, arrival) | features


def grid_trial(link: Link, rng: np.random.Generator) -> dict[str, float]:
    """`paper_trial`, and ``auto`` on the average of the frames, given as one frame."""
    arrival = draw_arrival(link, rng)
    row = _sampled_row(arrival, link, rng)
    average = receive(arrival.signal, rng, sd=arrival.sd / math.sqrt(link.n_frames), n_frames=1)
    # In white noise the cleaning steps of `combine_frames` leave a frame as it is.
    return row | _errors(_auto_starts(average[0], link), arrival)


def threshold_trial(link: Link, rng: np.random.Generator) -> list[dict[str, float]]:
    """Both entropy rules at every threshold factor, on one channel."""
    arrival = draw_arrival(link, rng)
    amplitude = np.abs(arrival.signal) / arrival.sd
    return [
        {"threshold_factor": float(factor)}
        | _errors(_entropy_starts(sampled_series(amplitude, link, factor, rng), link), arrival)
        for factor in SWEPT_FACTORS
    ]


def disturbance_trial(link: Link, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Every estimator on full frames under each condition, on one channel and one noise."""
    arrival = draw_arrival(link, rng)
    clean = receive(arrival.signal, rng, sd=arrival.sd, n_frames=link.n_frames)
    interferer = draw_arrival(link, rng).signal
    n_guard, template = arrival.frame_format.n_guard, _template(link.sample_rate_hz)
    edges = baselines.bin_edges(arrival.signal.size, n_guard, link.sample_rate_hz)
    rows: list[dict[str, Any]] = []
    for condition, disturbances in CONDITIONS.items():
        frames = disturb(
            clean,
            disturbances,
            rng,
            signal=arrival.signal,
            sd=arrival.sd,
            sample_rate_hz=link.sample_rate_hz,
            interferer=interferer,
        )
        starts = {
            **_entropy_starts(entropy_series(frames, n_guard, link.threshold_factor), link),
            **_energy_starts(baselines.bin_energies(frames, edges), edges),
            "correlation-peak": baselines.correlation_peak(frames.mean(axis=0), n_guard, template),
            **_auto_starts(combine_frames(frames, n_guard), link),
        }
        rows.append({"condition": condition, **_errors(starts, arrival)})
    return rows


def noise_only_trial(link: Link, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Whether each detector reports an arrival when there is none."""
    silence = np.zeros(link.frame_format.n_samples)
    series = sampled_series(silence, link, link.threshold_factor, rng)
    average = receive(silence, rng, sd=1, n_frames=1)[0]
    rows: list[dict[str, Any]] = []
    for rate in TESTED_FALSE_ALARM_RATES:
        starts = {
            "entropy": entropy.first_drop(series, link.sample_rate_hz, rate),
            **_auto_starts(average, link, rate),
        }
        rows += [
            {"stated_rate": rate, "method": method, "alarm": not math.isnan(start)}
            for method, start in starts.items()
        ]
    return rows


def sampled_series(
    amplitude_over_sd: np.ndarray, link: Link, threshold_factor: float, rng: np.random.Generator
) -> EntropySeries:
    """The entropy series that the link's receiver would compute."""
    return sample_entropy_series(
        amplitude_over_sd,
        rng,
        n_frames=link.n_frames,
        n_guard=link.frame_format.n_guard,
        threshold_factor=threshold_factor,
    )


def _entropy_starts(series: EntropySeries, link: Link) -> dict[str, float]:
    return {
        "entropy-printed": entropy.largest_step(series),
        "entropy": entropy.first_drop(series, link.sample_rate_hz, FALSE_ALARM_RATE),
    }


def _energy_starts(energies: np.ndarray, edges: np.ndarray) -> dict[str, float]:
    return {
        "max-energy": baselines.max_energy(energies, edges),
        "normalised-threshold": baselines.normalised_threshold(energies, edges),
    }


def _auto_starts(frame: np.ndarray, link: Link, rate: float = FALSE_ALARM_RATE) -> dict[str, float]:
    n_guard = link.frame_format.n_guard
    return {
        "auto": first_path(frame, n_guard, _template(link.sample_rate_hz), rate),
        "auto-no-pulse": first_path(frame, n_guard, None, rate),
    }


def _errors(starts: dict[str, float], arrival: Arrival) -> dict[str, float]:
    errors_m = {method: arrival.error_m(start) for method, start in starts.items()}
    return {"true_m": arrival.true_m, **errors_m}
