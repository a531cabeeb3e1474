"""Fitting MIBC, input checks included, against the support vector machine that it replaces."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tools.speed.harness import Comparison, Growth
from uwbkit.identification import MIBC
from uwbkit.simulate.captures import simulate_links
from uwbkit.tasks.nlos_simulated import Links

N_LOS, N_NLOS = 20_000, 30
AUC_SLACK = 0.01  # two different classifiers agree if ours ranks unseen links about as well


@cache
def _training_links() -> Links:
    pool = Links.of(simulate_links(N_LOS, seed=0))
    return pool.sample(N_LOS, N_NLOS, np.random.default_rng(0))


def comparisons() -> list[Comparison]:
    """Both learn from the same simulated links."""
    train, test = _training_links(), Links.of(simulate_links(1000, seed=1))

    def auc(model: Any) -> float:
        return roc_auc_score(test.is_nlos, model.decision_function(test.features))

    machine = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    return [
        Comparison(
            work=f"MIBC fit, {N_LOS:,} LOS and {N_NLOS} NLOS rows",
            against="class-weighted SVC",
            ours=lambda: MIBC().fit(train.features, train.is_nlos),
            baseline=lambda: machine.fit(train.features, train.is_nlos),
            agree=lambda ours, theirs: auc(ours) >= auc(theirs) - AUC_SLACK,
            target=50.0,
        )
    ]


def growths() -> list[Growth]:
    """The same LOS rows again and again, beside the same NLOS rows."""

    def prepare(model: MIBC, n_los: int) -> Callable[[], MIBC]:
        rows = np.concatenate([np.arange(n_los) % N_LOS, N_LOS + np.arange(N_NLOS)])
        train = _training_links()[rows]
        return lambda: model.fit(train.features, train.is_nlos)

    return [
        Growth("MIBC fit, LOS rows", N_LOS, partial(prepare, MIBC())),
        Growth("Kernel MIBC fit, LOS rows", N_LOS, partial(prepare, MIBC("rbf"))),
    ]
