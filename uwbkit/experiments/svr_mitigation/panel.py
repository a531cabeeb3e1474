"""Notebook 03's panel: the size of the training set and the kernel's width."""

from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uwbkit.experiments.controls import Panel, Slider
from uwbkit.experiments.entropy_toa.trials import paper_trial
from uwbkit.experiments.range_errors import scored_m
from uwbkit.experiments.svr_mitigation import study as experiment
from uwbkit.experiments.svr_mitigation.figures import error_cdf

_MOST_TRAINING_ROWS, _TEST_ROWS = 1000, 400


@cache
def _trials() -> pd.DataFrame:
    rng, links = np.random.default_rng(0), experiment.Settings().links
    chosen = rng.integers(len(links), size=_MOST_TRAINING_ROWS + _TEST_ROWS)
    return pd.DataFrame([paper_trial(links[index], rng) for index in chosen])


def draw(n_training_rows: int, gamma: float) -> Figure:
    """What the paper's SVR leaves of each rule's error, on trials that it has not seen."""
    train, test = _trials().head(n_training_rows), _trials().tail(_TEST_ROWS)
    residuals = []
    for rule in experiment.RULES:
        known_m, error_m = scored_m(train, rule), scored_m(test, rule)
        known, unknown = (experiment.logged_features(trials, rule) for trials in (train, test))
        predicted_m = experiment.svr_prediction(known, known_m, unknown, [gamma])
        left = {
            "raw": error_m,
            "constant": error_m - np.median(known_m),
            "svr": error_m - predicted_m,
        }
        residuals.append(pd.DataFrame(left).assign(rule=rule))
    return error_cdf(experiment.error_cdf(pd.concat(residuals), ["raw", "constant", "svr"]))


PANEL = Panel(
    draw,
    n_training_rows=Slider("training rows", 20, _MOST_TRAINING_ROWS, 20, 500),
    gamma=Slider("kernel gamma (higher is narrower)", 0.02, 200, 0.25, 2, log=True),
)
