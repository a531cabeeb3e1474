"""The calibration's regression against one large Gaussian, written out in full."""

import numpy as np
import pytest
from scipy import linalg, special, stats

from uwbkit.logtrack import regression
from uwbkit.logtrack.pools import Pools

N_CELLS, N_ANCHORS = 6, 5


def test_the_posterior_is_the_literal_average_over_both_spreads(rng):
    n = N_CELLS * N_ANCHORS
    cell, anchor = np.divmod(np.arange(n), N_ANCHORS)
    direction, distance_m = rng.standard_normal((n, 2)), rng.uniform(2, 9, n)
    columns = np.column_stack(
        [np.ones(n), distance_m, np.eye(N_ANCHORS)[anchor], rng.standard_normal((n, 2))]
    )
    error_m = 0.2 + rng.normal(0, 0.05, N_ANCHORS)[anchor] + rng.uniform(-0.04, 0.04, n)
    variance_m2 = np.full(n, 0.01**2)
    pools = Pools(
        cell, anchor, np.zeros(n), distance_m, direction, np.zeros(n), error_m, variance_m2
    )
    design = regression.Design(columns, np.r_[0.3, 0.05, np.ones(7)], slice(2, 7), slice(7, None))

    moves = linalg.block_diag(*np.split(direction, N_CELLS)) * 30  # each cell may go anywhere
    scores, means, seconds = [], [], []
    for bias_m in regression._LOCAL_BIASES_M:
        for spread_m in regression._SPREADS_M:
            prior = np.diag(np.r_[0.3, 0.05, [spread_m] * 5, [min(bias_m, 0.05)] * 2] ** 2)
            total = columns @ prior @ columns.T + moves @ moves.T + np.diag(variance_m2 + bias_m**2)
            gain = np.linalg.solve(total, columns @ prior).T
            ratio = np.array([bias_m / 0.03, spread_m / 0.04])
            belief = np.maximum(np.exp(-(np.log(ratio) ** 2) / 2), 0.2 * (ratio < 1)).prod()
            law = stats.multivariate_normal(
                cov=stats.Covariance.from_cholesky(np.linalg.cholesky(total))
            )
            scores.append(law.logpdf(error_m) + np.log(belief))
            means.append(gain @ error_m)
            seconds.append(prior - gain @ columns @ prior + np.outer(means[-1], means[-1]))
    share = special.softmax(scores)
    mean = share @ np.array(means)

    ours = regression.regress(pools, design)
    assert ours.mean == pytest.approx(mean, abs=2e-4)
    variance = np.diag(np.tensordot(share, seconds, axes=1)) - mean**2
    assert np.diag(ours.covariance) == pytest.approx(variance, rel=0.02)
