"""The Monte Carlo studies. Each returns one row for each trial."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uwbkit.experiments.entropy_toa import trials
from uwbkit.experiments.entropy_toa.settings import GridSettings, Settings
from uwbkit.metrics import share_estimate
from uwbkit.montecarlo import run_trials
from uwbkit.pulse import YIN_PULSE
from uwbkit.toa.bounds import printed_bound_m, single_path_bound_m

THRESHOLD_SNRS_DB = (-10, -5, 0, 5, 10, 15)  # Yin's figure 3
STRESS_SNR_DB = 0
FRAME_COUNTS = (40, 100, 200, 500)
SAMPLE_RATES_HZ = (10e9, 30e9, 60e9)
_NOISE_TRIALS_PER_STRESS_TRIAL = 20


def snr_study(settings: GridSettings, first_trial: int = 0) -> pd.DataFrame:
    """Yin's grid: every estimator's error, and the waveform features."""
    return run_trials(
        trials.grid_trial,
        settings.links,
        n_trials=settings.n_trials,
        seed=settings.seed,
        label="models by SNRs",
        chunk_size=100,
        first_trial=first_trial,
    )


def threshold_study(settings: Settings) -> pd.DataFrame:
    """Both entropy rules against the threshold factor."""
    return run_trials(
        trials.threshold_trial,
        [settings.link(model, snr) for model in settings.models for snr in THRESHOLD_SNRS_DB],
        n_trials=settings.n_threshold_trials,
        seed=settings.seed,
        label="threshold factors",
    )


def format_study(settings: Settings) -> pd.DataFrame:
    """Other frame counts and sample rates, with nothing retuned."""
    links = [
        replace(settings.link(model, STRESS_SNR_DB), n_frames=n_frames, sample_rate_hz=rate_hz)
        for rate_hz in SAMPLE_RATES_HZ
        for n_frames in FRAME_COUNTS
        for model in settings.models
    ]
    return run_trials(
        trials.grid_trial,
        links,
        n_trials=settings.n_stress_trials,
        seed=settings.seed,
        label="frame formats",
        chunk_size=50,
    )


def disturbance_study(settings: Settings) -> pd.DataFrame:
    """Every estimator on full frames, under each disturbance."""
    return run_trials(
        trials.disturbance_trial,
        [settings.link(model, STRESS_SNR_DB) for model in settings.models],
        n_trials=settings.n_stress_trials,
        seed=settings.seed,
        label="disturbances",
        chunk_size=2,
    )


def noise_only_study(settings: Settings) -> pd.DataFrame:
    """How often each detector fires on noise alone, against the rate asked of it."""
    outcomes = run_trials(
        trials.noise_only_trial,
        [settings.link(settings.models[0], 0)],
        n_trials=_NOISE_TRIALS_PER_STRESS_TRIAL * settings.n_stress_trials,
        seed=settings.seed,
        label="noise alone",
        chunk_size=200,
    )
    rows = []
    for (method, rate), alarms in outcomes.groupby(["method", "stated_rate"], sort=False)["alarm"]:
        share = share_estimate(alarms)
        rows.append([method, f"{rate:g}", alarms.size, share.value, share.low, share.high])
    return pd.DataFrame(rows, columns=["method", "stated_rate", "trials", "rate", "low", "high"])


def bounds(settings: GridSettings) -> pd.DataFrame:
    """Eq. 5 as printed, and the true single-path bound, at each SNR."""
    snr_db = np.array(settings.snrs_db)
    n_samples = settings.n_frames * settings.links[0].frame_format.n_samples
    curves = {
        "eq. 5": printed_bound_m(snr_db),
        "true bound": single_path_bound_m(snr_db, n_samples, YIN_PULSE),
    }
    return pd.concat(
        pd.DataFrame({"snr_db": snr_db, "method": name, "rmse_cm": 100 * bound_m})
        for name, bound_m in curves.items()
    )
