"""Notebook 03's panel: the size of the training set and the kernel's width."""

from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uwbkit.experiments.controls import Panel, Slider
from uwbkit.experiments.entropy_toa.study import RULES
from uwbkit.experiments.svr_mitigation import study
from uwbkit.experiments.svr_mitigation.figures import error_cdf
from uwbkit.mitigation import paper_svr
from uwbkit.tasks.learners import regressors
from uwbkit.tasks.task import entries

_MOST_TRAINING_ROWS, _TEST_ROWS = 1000, 400


@cache
def _trials() -> pd.DataFrame:
    return study.example_trials(_MOST_TRAINING_ROWS + _TEST_ROWS, np.random.default_rng(0))


def draw(n_training_rows: int, gamma: float) -> Figure:
    """What the paper's SVR leaves of each rule's error, on trials that it has not seen."""
    train, test = _trials().head(n_training_rows), _trials().tail(_TEST_ROWS)
    methods = entries(regressors(), study.CORRECTIONS[:2]) | {"SVR": paper_svr(gamma)}
    residuals = pd.concat(
        pd.DataFrame(
            {n: study.left_by(m, train, test, rule)["error_m"] for n, m in methods.items()}
        ).assign(rule=rule)
        for rule in RULES
    )
    return error_cdf(study.error_cdf(residuals, list(methods)))


PANEL = Panel(
    draw,
    n_training_rows=Slider("training rows", 20, _MOST_TRAINING_ROWS, 20, 500),
    gamma=Slider("kernel gamma (higher is narrower)", 0.02, 200, 0.25, 2, log=True),
)
