"""Sliders for notebook 04: the class ratio, the penalty and the kernel."""

import numpy as np
from matplotlib.figure import Figure

from uwbkit.experiments.controls import Choice, Panel, Slider
from uwbkit.experiments.mibc_identification import examples
from uwbkit.experiments.mibc_identification.figures import playground
from uwbkit.experiments.mibc_identification.folds import los_accepted
from uwbkit.experiments.mibc_identification.simulation import panel_links
from uwbkit.features import FEATURES
from uwbkit.tasks.learners import classifiers

N_LOS = 500
SHOWN = ["log_energy", "log_delay_spread"]


def draw(n_nlos: int, penalty: float, kernel_width: float, method: str) -> Figure:
    """Fit one form of MIBC and the LS-SVM to two features of simulated links."""
    links = panel_links().columns(tuple(map(FEATURES.index, SHOWN)))
    train, test = links.split(N_LOS, n_nlos, np.random.default_rng(0))
    models = {
        name: classifiers(penalty, kernel_width)[name].entry.fit(train.features, train.is_nlos)
        for name in (method, "LS-SVM")
    }
    scores = {name: model.decision_function(test.features) for name, model in models.items()}
    curves = {name: los_accepted(test.is_nlos, score) for name, score in scores.items()}
    caught, false_alarms = (np.mean(scores[method][test.is_nlos == side] > 0) for side in (1, 0))
    title = f"Catches {caught:.0%} of unseen NLOS, with {false_alarms:.0%} false alarms"
    return playground(examples.plane(models[method], train), SHOWN, curves, title)


PANEL = Panel(
    draw,
    n_nlos=Slider(f"NLOS rows, beside {N_LOS} LOS", 2, N_LOS, 2, 30),
    penalty=Slider("penalty", 0.01, 100, 0.25, 1.0, log=True),
    kernel_width=Slider("kernel width (standard deviations)", 0.5, 10.0, 0.5, 5.0),
    method=Choice("form of MIBC", ("MIBC", "linear MIBC", "modified-Gaussian MIBC"), "MIBC"),
)
