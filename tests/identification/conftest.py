import numpy as np
import pytest


@pytest.fixture
def draw(rng):
    """Overlapping Gaussian classes with correlated features, LOS rows first."""
    covariance = 0.5 ** np.abs(np.subtract.outer(range(6), range(6)))
    shift = np.array([-1.5, -1.5, 1, 1, 1, -1.2])

    def draw_rows(n_los=500, n_nlos=30):
        rows = rng.multivariate_normal(np.zeros(6), covariance, n_los + n_nlos)
        rows[n_los:] = 1.3 * rows[n_los:] + shift
        return rows + 3, np.repeat([0, 1], [n_los, n_nlos])

    return draw_rows
