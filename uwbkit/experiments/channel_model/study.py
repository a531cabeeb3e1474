"""The pulse, the channel models and their delay statistics."""

import json
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from scipy import stats

from uwbkit.channel import MODEL_NAMES, Rays, channel_model, draw_channel, draw_path_loss_db
from uwbkit.experiments.channel_model import Settings
from uwbkit.metrics import Estimate, mean_estimate
from uwbkit.montecarlo import run_tasks, run_trials, trial_rng
from uwbkit.pulse import Doublet
from uwbkit.resources import DATA

STATISTICS = (
    "mean_excess_delay_ns",
    "rms_delay_spread_ns",
    "first_to_strongest_db",
    "n_clusters",
    "n_rays",
)
_PROFILE_BIN_NS, _PROFILE_SPAN_NS = 4, 200
_MOST_PROFILE_TRIALS = 400  # enough for a smooth curve


@dataclass(frozen=True)
class Environment:
    """A cell of the study."""

    model: str
    parameter_set: str


def pulse_curves(pulse: Doublet) -> pd.DataFrame:
    """The pulse in time and in frequency, on two axes of equal length."""
    time_ns, frequency_ghz = np.linspace(-0.1, 1.0, 1101), np.linspace(0.005, 8, 1101)
    relative = pulse.spectrum(frequency_ghz * 1e9) / pulse.spectrum(pulse.peak_frequency_hz)
    return pd.DataFrame(
        {
            "time_ns": time_ns,
            "amplitude": pulse.waveform(time_ns * 1e-9),
            "frequency_ghz": frequency_ghz,
            "spectrum_db": 20 * np.log10(relative),
        }
    )


def pulse_band(pulse: Doublet) -> dict[str, float]:
    """The spectrum's peak, and the band within 10 dB of it, which is how UWB is defined."""
    curves = pulse_curves(pulse)
    low_ghz, high_ghz = curves.loc[curves["spectrum_db"] >= -10, "frequency_ghz"].iloc[[0, -1]]
    return {
        "peak_ghz": pulse.peak_frequency_hz / 1e9,
        "low_ghz": low_ghz,
        "high_ghz": high_ghz,
        "centre_ghz": (low_ghz + high_ghz) / 2,
        "bandwidth_ghz": high_ghz - low_ghz,
    }


def ray_table(model: str, rays: Rays) -> pd.DataFrame:
    """One row for each ray."""
    return pd.DataFrame(
        {"model": model, "delay_ns": rays.delay_s * 1e9, "amplitude": np.abs(rays.gain)}
    )


def impulse_responses(settings: Settings) -> pd.DataFrame:
    """The first trial's rays in each model."""
    return pd.concat(
        ray_table(cell.model, _draw(cell, trial_rng(settings.seed, cell, 0)))
        for cell in _environments(settings)
    )


def delay_profiles(settings: Settings) -> pd.DataFrame:
    """Mean share of the energy that arrives in each nanosecond, with its 95% interval."""
    n_trials = min(settings.n_trials, _MOST_PROFILE_TRIALS)
    tasks = [(cell, settings.seed, n_trials) for cell in _environments(settings)]
    return pd.concat(run_tasks(_profile, tasks, label="delay profiles"))


def statistics_study(settings: Settings) -> pd.DataFrame:
    """The delay statistics of every draw."""
    return run_trials(
        _statistics_trial,
        _environments(settings),
        n_trials=settings.n_trials,
        seed=settings.seed,
        label="channels",
        chunk_size=1000,
    )


def against_reference(draws: pd.DataFrame) -> pd.DataFrame:
    """Our means beside those of the committee's listing, and their gap in standard errors."""
    reference = json.loads((DATA / "channel-reference.json").read_bytes())["models"]
    rows = []
    for model, group in draws.groupby("model"):
        for statistic in STATISTICS:
            values, theirs = group[statistic].to_numpy(), reference[model][statistic]
            their_error = theirs["sd"] / np.sqrt(theirs["n"])
            gap, error = values.mean() - theirs["mean"], np.hypot(their_error, stats.sem(values))
            gap_se = gap / error if error else (np.inf if gap else 0.0)
            ours = astuple(mean_estimate(values))
            rows.append([model, statistic, *ours, theirs["mean"], their_error, gap_se])
    columns = ["model", "statistic", "mean", "low", "high", "reference", "reference_se", "gap_se"]
    return pd.DataFrame(rows, columns=columns)


def path_losses(rng: np.random.Generator, n_draws: int = 150) -> pd.DataFrame:
    """Shadowed path loss at random distances within each model's range."""
    tables = []
    for name in MODEL_NAMES:
        distance_m = rng.uniform(*channel_model(name).distance_range_m, n_draws)
        loss_db = draw_path_loss_db(name, distance_m, rng)
        tables.append(pd.DataFrame({"model": name, "distance_m": distance_m, "loss_db": loss_db}))
    return pd.concat(tables)


def model_table(parameter_set: str) -> pd.DataFrame:
    """The parameters that set the models apart."""
    names = ["setting", "loss_exponent", "shadowing_db", "mean_clusters", "cluster_decay_ns"]
    models = [channel_model(name, parameter_set) for name in MODEL_NAMES]
    return pd.DataFrame([{"model": m.name} | {n: getattr(m, n) for n in names} for m in models])


def claim_evidence(pulse: Doublet, draws: pd.DataFrame) -> dict[str, Estimate]:
    """The numbers that test what Yin says of the pulse and the channels."""
    band = pulse_band(pulse)
    lag_ns = draws.pivot_table("strongest_delay_ns", "trial", "model")
    extra_lag_ns = (lag_ns["CM2"] + lag_ns["CM4"] - lag_ns["CM1"] - lag_ns["CM3"]) / 2
    return {
        "yin-pulse-centre": Estimate(*[band["centre_ghz"]] * 3),
        "yin-pulse-bandwidth": Estimate(*[band["bandwidth_ghz"]] * 3),
        "yin-strongest-path-lags": mean_estimate(extra_lag_ns),
    }


def _environments(settings: Settings) -> list[Environment]:
    return [Environment(name, settings.parameter_set) for name in MODEL_NAMES]


def _draw(cell: Environment, rng: np.random.Generator) -> Rays:
    return draw_channel(cell.model, rng, cell.parameter_set)


def _statistics_trial(cell: Environment, rng: np.random.Generator) -> dict[str, float]:
    rays = _draw(cell, rng)
    power = rays.power
    return {
        "mean_excess_delay_ns": rays.mean_excess_delay_s * 1e9,
        "rms_delay_spread_ns": rays.rms_delay_spread_s * 1e9,
        "first_to_strongest_db": 10 * np.log10(power[0] / power.max()),
        "n_clusters": rays.n_clusters,
        "n_rays": power.size,
        "strongest_delay_ns": rays.delay_s[power.argmax()] * 1e9,
        "first_ray_delay_ns": rays.first_ray_delay_s * 1e9,
    }


def _profile(cell: Environment, seed: int, n_trials: int) -> pd.DataFrame:
    edges_ns = np.arange(0, _PROFILE_SPAN_NS + 1, _PROFILE_BIN_NS)
    draws = (_draw(cell, trial_rng(seed, cell, trial)) for trial in range(n_trials))
    shares = np.array([np.histogram(r.delay_s * 1e9, edges_ns, weights=r.power)[0] for r in draws])
    estimates = [astuple(mean_estimate(column / _PROFILE_BIN_NS)) for column in shares.T]
    table = pd.DataFrame(estimates, columns=["share_per_ns", "low", "high"])
    return table.assign(model=cell.model, delay_ns=edges_ns[:-1] + _PROFILE_BIN_NS / 2)
