"""Notebook 02's Monte Carlo studies. A method's range errors are a column, NaN for no detection."""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from uwbkit.channel import receive
from uwbkit.experiments.entropy_toa import GridSettings, Settings
from uwbkit.metrics import share_estimate, summarise
from uwbkit.montecarlo import run_trials
from uwbkit.pulse import YIN_PULSE
from uwbkit.simulate.links import Arrival, Link, draw_arrival
from uwbkit.tasks.parameters import MAX_TRIALS
from uwbkit.tasks.scores import ALL, score_table
from uwbkit.tasks.task import entries
from uwbkit.tasks.toa import THRESHOLDS, ToaDisturbed, ToaYin, scored_m
from uwbkit.toa import baselines, entropy
from uwbkit.toa.bounds import printed_bound_m, single_path_bound_m
from uwbkit.toa.entropy_series import EntropySeries, sample_entropy_series
from uwbkit.toa.features import waveform_features
from uwbkit.toa.first_path import FALSE_ALARM_RATE, first_path
from uwbkit.toa.thresholds import Threshold

RULES = ("entropy-printed", "entropy")
BASELINES = ("max-energy", "normalised-threshold", "correlation-peak")
SWEPT_FACTORS = (0.1, 0.5, 1, 1.5, 2, 2.25, 2.5, 2.75, 3, 3.5, 4, 5, 6, 8, 10)
THRESHOLD_SNRS_DB = (-10, -5, 0, 5, 10, 15)  # Yin's figure 3
LOW_SNRS_DB = tuple(range(-65, -9, 5))
# A median of powers has no law that is cheap to draw from, so it runs on whole frames only.
SAMPLED_RIVALS = tuple(name for name in THRESHOLDS if name != "floor-median-power")
AUTO = ("auto", "auto-no-pulse")
_TUNED_RATES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)
_TUNED_LOOK_BACKS_S = (15e-9, 30e-9, 60e-9, 120e-9)  # the last spans nearly the whole frame
_NOISE_TRIALS_PER_STRESS_TRIAL = 20
_STRESS_TRIALS_PER_TUNING_TRIAL = 5

_template = cache(YIN_PULSE.template)


def snr_study(
    settings: GridSettings, first_trial: int = 0, added: tuple[str, ...] = AUTO + SAMPLED_RIVALS
) -> pd.DataFrame:
    """Yin's grid: the waveform features, and the errors of the paper's estimators and `added`."""
    run = partial(run_trials, seed=settings.seed, label="models by SNRs", chunk_size=100)
    trial = partial(grid_trial, added)
    return run(trial, settings.links, n_trials=settings.n_trials, first_trial=first_trial)


def threshold_study(settings: Settings) -> pd.DataFrame:
    """Both entropy rules against the threshold factor."""
    links = [settings.link(*cell) for cell in product(settings.models, THRESHOLD_SNRS_DB)]
    run = partial(run_trials, seed=settings.seed, label="threshold factors")
    return run(_threshold_trial, links, n_trials=settings.n_threshold_trials)


def low_snr_study(settings: Settings, added: tuple[str, ...]) -> pd.DataFrame:
    """The grid continued downwards, until no method finds anything."""
    links = [settings.link(*cell) for cell in product(settings.models, LOW_SNRS_DB)]
    run = partial(run_trials, seed=settings.seed, label="low SNRs", chunk_size=50)
    return run(partial(grid_trial, added), links, n_trials=settings.n_stress_trials)


def rival_tuning(settings: Settings) -> pd.DataFrame:
    """Each threshold's RMSE at each setting, on trials past the last that a run can report.

    False alarms are too rare to be met here and too costly to ignore, so each setting is charged
    its stated rate of them, as ranges of zero.
    """
    trials = run_trials(
        _tuning_trial,
        [settings.link(*cell) for cell in product(settings.models, ToaYin().snr_db)],
        n_trials=math.ceil(settings.n_stress_trials / _STRESS_TRIALS_PER_TUNING_TRIAL),
        seed=settings.seed,
        label="tuning the rivals",
        first_trial=MAX_TRIALS,
    )
    squares_m2 = scored_m(trials) ** 2 + trials["rate"] * trials["true_m"] ** 2
    by = [trials[name] for name in ("method", "look_back_ns", "rate")]
    return (100 * squares_m2.groupby(by, sort=False).mean() ** 0.5).reset_index(name="rmse_cm")


def format_study(settings: Settings) -> pd.DataFrame:
    """Other frame counts and sample rates on the same channels at 0 dB, with nothing retuned."""
    links = [
        replace(settings.link(model, 0), n_frames=n_frames, sample_rate_hz=rate_hz)
        for rate_hz, n_frames, model in product(
            (10e9, 30e9, 60e9), (40, 100, 200, 500), settings.models
        )
    ]
    run = partial(run_trials, seed=settings.seed, label="frame formats", chunk_size=50)
    return run(partial(grid_trial, ("auto",)), links, n_trials=settings.n_stress_trials)


def disturbance_study(settings: Settings) -> pd.DataFrame:
    """The scores of the task ``toa-disturbed``, in centimetres."""
    shared = ("seed", "models", "n_frames", "sample_rate_hz", "threshold_factor")
    task = ToaDisturbed(
        n_trials=settings.n_stress_trials, **{n: getattr(settings, n) for n in shared}
    )
    scores = score_table(task.play(entries(task.methods())), task.score)
    table = scores[scores["case"] != ALL].set_index(["case", "method", "failed"])
    return (
        (100 * table[["score", "low", "high"]]).rename(columns={"score": "rmse_cm"}).reset_index()
    )


def best_rival(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """The row of whichever threshold does best in each group, a choice that flatters them."""
    rivals = table[table["method"].isin(THRESHOLDS)]
    best = rivals.loc[rivals.groupby(by, sort=False)["rmse_cm"].idxmin()]
    return best.assign(rival=best["method"], method="best rival")


def noise_only_study(settings: Settings) -> pd.DataFrame:
    """How often each detector fires on noise alone, against the rate asked of it."""
    n_trials = _NOISE_TRIALS_PER_STRESS_TRIAL * settings.n_stress_trials
    run = partial(run_trials, seed=settings.seed, label="noise alone", chunk_size=200)
    alarms = run(_noise_only_trial, [settings.link(settings.models[0], 0)], n_trials=n_trials)
    by = ["method", "stated_rate", "trials"]
    return summarise(alarms.assign(trials=n_trials), by, "rate", share_estimate)


def bounds(settings: GridSettings, snr_db: np.ndarray) -> pd.DataFrame:
    """Eq. 5 as printed, and the true single-path bound, at each SNR."""
    curves = {
        "eq. 5": printed_bound_m(snr_db),
        "true bound": single_path_bound_m(snr_db, settings.n_samples_in_all, YIN_PULSE),
    }
    return pd.concat(
        pd.DataFrame({"snr_db": snr_db, "method": name, "rmse_cm": 100 * bound_m})
        for name, bound_m in curves.items()
    )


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
        **entropy_starts(series, link),
        "max-energy": baselines.max_energy(energies, edges),
        "normalised-threshold": baselines.normalised_threshold(energies, edges),
        "correlation-peak": n_guard
        + baselines.correlation_peak(average, 0, _template(link.sample_rate_hz)),
    }
    one_frame = receive(after_guard, rng, sd=arrival.sd, n_frames=1)[0]
    features = waveform_features(one_frame, link.sample_rate_hz)
    return _errors(starts, arrival) | features


def grid_trial(added: tuple[str, ...], link: Link, rng: np.random.Generator) -> dict[str, float]:
    """`paper_trial`, and those of `AUTO` and `SAMPLED_RIVALS` that are `added`.

    They work on the frames' average or summed power. No error depends on what else is added.
    """
    arrival = draw_arrival(link, rng)
    row = _sampled_row(arrival, link, rng)
    average = receive(arrival.signal, rng, sd=arrival.sd / math.sqrt(link.n_frames), n_frames=1)
    # In white noise the cleaning steps of `combine_frames` leave a frame as it is.
    starts = {name: _auto_start(name, average[0], link) for name in AUTO if name in added}
    for name in (name for name in SAMPLED_RIVALS if name in added):
        rival, profile = THRESHOLDS[name].entry, average[0]
        if rival.on == "mean power":
            n_parts, snr = 2 * link.n_frames, np.abs(arrival.signal / arrival.sd) ** 2
            profile = rng.noncentral_chisquare(n_parts, n_parts * snr)
        starts[name] = _start(rival, profile, link)
    return row | _errors(starts, arrival)


def _start(rival: Threshold, profile: np.ndarray, link: Link) -> float:
    rate_hz = link.sample_rate_hz
    return rival.start(profile, link.frame_format.n_guard, rate_hz, _template(rate_hz))


def _tuning_trial(link: Link, rng: np.random.Generator) -> list[dict[str, Any]]:
    arrival = draw_arrival(link, rng)
    frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=link.n_frames)
    rows = []
    for name, rival in entries(THRESHOLDS).items():
        profile = rival.profile(frames)
        looks_s = _TUNED_LOOK_BACKS_S if rival.look_back_s < math.inf else [math.inf]
        for look_s, rate in product(looks_s, _TUNED_RATES):
            start = _start(Threshold(rival.on, rate, look_s), profile, link)
            setting = {"method": name, "look_back_ns": look_s * 1e9, "rate": rate}
            rows.append(setting | _errors({"error_m": start}, arrival))
    return rows


def _threshold_trial(link: Link, rng: np.random.Generator) -> list[dict[str, float]]:
    """Both entropy rules at every threshold factor, on one channel."""
    arrival = draw_arrival(link, rng)
    amplitude = np.abs(arrival.signal) / arrival.sd
    return [
        {"threshold_factor": float(factor)}
        | _errors(entropy_starts(sampled_series(amplitude, link, factor, rng), link), arrival)
        for factor in SWEPT_FACTORS
    ]


def _noise_only_trial(link: Link, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Whether each detector reports an arrival when there is none."""
    silence = np.zeros(link.frame_format.n_samples)
    series = sampled_series(silence, link, link.threshold_factor, rng)
    average = receive(silence, rng, sd=1, n_frames=1)[0]
    rows: list[dict[str, Any]] = []
    for rate in (0.1, 0.01, FALSE_ALARM_RATE):
        starts = {
            "entropy": entropy.first_drop(series, link.sample_rate_hz, rate),
            **{name: _auto_start(name, average, link, rate) for name in AUTO},
        }
        rows += [
            {"stated_rate": f"{rate:g}", "method": method, "rate": not math.isnan(start)}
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


def entropy_starts(series: EntropySeries, link: Link) -> dict[str, float]:
    """The sample at which each rule puts the arrival."""
    return {
        "entropy-printed": entropy.largest_step(series),
        "entropy": entropy.first_drop(series, link.sample_rate_hz, FALSE_ALARM_RATE),
    }


def _auto_start(name: str, frame: np.ndarray, link: Link, rate: float = FALSE_ALARM_RATE) -> float:
    template = _template(link.sample_rate_hz) if name == "auto" else None
    return first_path(frame, link.frame_format.n_guard, template, rate)


def _errors(starts: dict[str, float], arrival: Arrival) -> dict[str, float]:
    errors_m = {method: arrival.error_m(start) for method, start in starts.items()}
    return {"true_m": arrival.true_m, **errors_m}
