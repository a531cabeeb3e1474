"""Single realisations, for the pictures that explain the method."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uwbkit.experiments.entropy_toa.study import entropy_starts, sampled_series
from uwbkit.simulate.links import Arrival, Link, draw_arrival
from uwbkit.toa.baselines import matched_filter
from uwbkit.toa.combine import combine_frames
from uwbkit.toa.entropy_series import entropy_series, guard_threshold


def worked_example(arrival: Arrival, frames: np.ndarray, threshold_factor: float) -> pd.DataFrame:
    """Each step of the method at each sample. Amplitudes are in units of the noise's sd."""
    n_guard = arrival.frame_format.n_guard
    threshold = guard_threshold(frames, n_guard, threshold_factor)
    series = entropy_series(frames, n_guard, threshold_factor)
    return pd.DataFrame(
        {
            "time_ns": arrival.time_ns,
            "first_frame": np.abs(frames[0]) / arrival.sd,
            "threshold": threshold / arrival.sd,
            "share_crossing": (np.abs(frames) > threshold).mean(axis=0),
            "entropy_nat": series.shared_nat,
            "distinct_nat": series.distinct_nat,
        }
    )


def entropy_curves(
    link: Link, threshold_factors: Sequence[float], rng: np.random.Generator
) -> pd.DataFrame:
    """One channel's entropy series at each factor, with the true and estimated arrivals in ns."""
    arrival = draw_arrival(link, rng)
    curves = []
    for factor in threshold_factors:
        series = sampled_series(np.abs(arrival.signal) / arrival.sd, link, factor, rng)
        curve = {
            "model": link.model,
            "threshold_factor": factor,
            "time_ns": arrival.time_ns,
            "entropy_nat": series.shared_nat,
            "distinct_nat": series.distinct_nat,
            "true_ns": arrival.true_ns,
        }
        for method, start in entropy_starts(series, link).items():
            curve[f"{method}_ns"] = arrival.time_ns[0] + start / link.sample_rate_hz * 1e9
        curves.append(pd.DataFrame(curve))
    return pd.concat(curves, ignore_index=True)


def auto_example(arrival: Arrival, frames: np.ndarray, template: np.ndarray) -> pd.DataFrame:
    """What ``auto`` makes of the frames at each step, in units of the noise's sd."""
    combined = combine_frames(frames, arrival.frame_format.n_guard)
    padded = np.pad(combined, (0, template.size - 1))
    stages = {
        "disturbed": frames[0],
        "combined": combined,
        "matched": matched_filter(padded, template / np.linalg.norm(template)),
    }
    magnitudes = {name: np.abs(values) / arrival.sd for name, values in stages.items()}
    return pd.DataFrame({"time_ns": arrival.time_ns, **magnitudes})


def worst_disagreement(link: Link, rng: np.random.Generator, n_draws: int = 20) -> pd.DataFrame:
    """Of some draws, the one in which the two rules' estimates lie farthest apart."""
    draws = (entropy_curves(link, [link.threshold_factor], rng) for _ in range(n_draws))
    return max(draws, key=lambda c: np.nan_to_num(c["entropy-printed_ns"][0] - c["entropy_ns"][0]))
