import numpy as np
import pytest
from scipy import stats

from uwbkit import metrics


def test_known_values():
    errors = [3, -4, 0, 0, 10]
    assert metrics.rmse(errors) == 5
    assert metrics.median_absolute(errors) == 3
    assert metrics.p90_absolute(errors) == pytest.approx(7.6)
    assert metrics.mean_estimate([1, 2, 3]).high == pytest.approx(2 + 4.3027 / np.sqrt(3), abs=1e-4)
    assert metrics.share_estimate([False] * 100).high == pytest.approx(3.8415 / 103.8415, abs=1e-5)


def test_a_bootstrap_interval_holds_the_truth_95_times_in_100(rng):
    estimates = [metrics.bootstrap_estimate(metrics.rmse, rng.normal(size=150)) for _ in range(300)]
    assert 0.91 <= np.mean([estimate.low < 1 < estimate.high for estimate in estimates]) <= 0.98


def test_bootstrap_samples_stay_paired(rng):
    values = rng.normal(size=50)
    gap = metrics.bootstrap_estimate(lambda a, b, axis: np.mean(a - b, axis), values + 1, values)
    assert (gap.low, gap.high) == pytest.approx((1, 1))


@pytest.mark.parametrize("n_trials", [2, 101, 3001])
def test_intervals_equal_scipys(rng, n_trials):
    pair = rng.normal(size=(2, n_trials))
    ours = metrics.bootstrap_estimate(metrics.rmse_ratio, *pair)
    options = {"n_resamples": metrics.N_RESAMPLES, "method": "percentile", "paired": True}
    theirs = stats.bootstrap(pair, metrics.rmse_ratio, rng=np.random.default_rng(0), **options)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval))
    mean = metrics.mean_estimate(pair[0])
    students = stats.ttest_1samp(pair[0], 0).confidence_interval()
    assert (mean.low, mean.high) == pytest.approx(tuple(students))


def test_a_bootstrap_refuses_samples_of_unequal_length():
    with pytest.raises(ValueError, match="one length"):
        metrics.bootstrap_estimate(metrics.rmse_ratio, [1, 2], [1, 2, 3])
