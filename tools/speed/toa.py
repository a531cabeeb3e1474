"""Time of arrival: the fast trial, and the estimators on given frames."""

from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

from tests.toa import literal
from tools.speed.harness import Comparison, Growth
from uwbkit.channel import receive
from uwbkit.experiments.entropy_toa import sample_trial
from uwbkit.pulse import YIN_PULSE
from uwbkit.simulate.links import Link, draw_arrival
from uwbkit.toa import estimate_toa

_CELLS = list(product(["CM1", "CM2", "CM3", "CM4"], [-10, -4, 2, 8, 14, 20]))


def _fast_trials() -> list[dict[str, float]]:
    rng = np.random.default_rng(0)
    return [sample_trial(Link(*cell), rng) for cell in _CELLS]


def _literal_trials() -> list[dict[str, float]]:
    rng = np.random.default_rng(1)
    return [literal.trial(*cell, rng)[0] for cell in _CELLS]


def _same_distribution(fast: list[dict[str, float]], slow: list[dict[str, float]]) -> bool:
    """The two draw different numbers, so they can agree only in distribution."""
    ours, theirs = pd.DataFrame(fast), pd.DataFrame(slow)
    return all(stats.ks_2samp(ours[name], theirs[name]).pvalue > 0.001 for name in theirs)


def comparisons() -> list[Comparison]:
    """The speed rows."""
    rng = np.random.default_rng(0)
    arrival = draw_arrival(Link("CM3", 10), rng)
    frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=200)
    receiver = {"sample_rate_hz": 30e9, "guard_s": 200e-9 / 3, "pulse": YIN_PULSE.template(30e9)}

    def one_pass() -> np.ndarray:
        return frames.real**2 + frames.imag**2 > (2.5 * arrival.sd) ** 2

    def same_arrival(toa_s: float, crossed: np.ndarray) -> bool:
        first_agreement = np.argmax(crossed.mean(axis=0) > 0.1)
        return abs(first_agreement - 2000 - toa_s * 30e9) < receiver["pulse"].size

    return [
        Comparison(
            f"{len(_CELLS)} trials of Yin's grid, with baselines and features",
            "the literal NumPy simulation",
            _fast_trials,
            _literal_trials,
            _same_distribution,
            target=80,
        ),
        *(
            Comparison(
                f"`{method}` TOA on 200 x 6,000 frames",
                "one NumPy pass of square, add and compare",
                lambda method=method: estimate_toa(frames, method=method, **receiver),
                one_pass,
                same_arrival,
                target=1 / most_passes,
            )
            for method, most_passes in (("entropy", 1.5), ("auto", 10))
        ),
    ]


def growths() -> list[Growth]:
    """The growth rows: none, since `tools.speed.montecarlo` grows the trials."""
    return []
