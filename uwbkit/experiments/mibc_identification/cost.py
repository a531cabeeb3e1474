"""How training grows with the LOS rows, in counts that no computer's speed can change."""

import pickle

import pandas as pd
from sklearn.base import BaseEstimator, clone

from uwbkit.benchmark.links import Links, Stream
from uwbkit.experiments.mibc_identification import Settings
from uwbkit.identification import LSSVM, MIBC, SVDD
from uwbkit.montecarlo import run_tasks
from uwbkit.tasks.task import Entries

MOST_LOS_ROWS = 2000
N_DOUBLINGS = 3


def cost_study(links: Links, settings: Settings) -> pd.DataFrame:
    """Multiply-adds in training, and numbers in the fitted model, as the LOS rows double."""
    most = min(MOST_LOS_ROWS, int((~links.is_nlos).sum()))
    counts = [most >> halvings for halvings in range(N_DOUBLINGS, -1, -1)]
    # Default penalties: the one at which SVDD ranks best would also make it needlessly slow.
    estimators = {"linear MIBC": MIBC(), "SVDD": SVDD(kernel_width=settings.rbf_width)}
    # LS-SVM's counts follow from the number of rows alone, so one trial gives them.
    first = estimators | {"LS-SVM": LSSVM(kernel_width=settings.rbf_width)}
    tasks = [
        (links, estimators if trial else first, counts, settings.n_nlos, settings.seed, trial)
        for trial in range(settings.n_trials)
    ]
    return pd.concat(run_tasks(_count, tasks, label="cost"), ignore_index=True)


def multiply_adds(model: MIBC | SVDD | LSSVM, n_los: int, n_nlos: int) -> int:
    """The leading terms, from what the solver did: generous for MIBC, and a floor for the rest."""
    d = model.n_features_in_
    if isinstance(model, SVDD):  # every support vector's kernel with every row
        return len(model.ball_.support_) * n_los * d
    if isinstance(model, LSSVM):  # half of the kernel matrix, and its Cholesky factor
        n_rows = len(model.rows_)
        return n_rows**2 * d // 2 + n_rows**3 // 6
    # The moments, the whitening, and two products a sweep for each row and its mirror image.
    return (n_los + n_nlos) * d**2 + d**3 + model.n_iter_ * 4 * n_nlos * d


def stored_numbers(model: BaseEstimator) -> int:
    """The size of all the arrays that a model holds, in 8-byte numbers."""
    buffers: list[pickle.PickleBuffer] = []
    pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    return sum(buffer.raw().nbytes for buffer in buffers) // 8


def _count(
    links: Links, estimators: Entries, counts: list[int], n_nlos: int, seed: int, trial: int
) -> pd.DataFrame:
    rows = []
    for n_los in counts:
        sample = links.sample(n_los, n_nlos, Stream.COST.rng(seed, trial))
        for method, estimator in estimators.items():
            model = clone(estimator).fit(sample.features, sample.is_nlos)
            work, stored = multiply_adds(model, n_los, n_nlos), stored_numbers(model)
            rows.append((method, n_los, trial, work, stored))
    return pd.DataFrame(
        rows, columns=["method", "n_los", "trial", "multiply_adds", "stored_numbers"]
    )
