from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from tests.toa import literal
from uwbkit.channel import receive
from uwbkit.simulate.links import Link, draw_arrival
from uwbkit.toa.entropy import chance_fall_nat, first_fall, largest_step
from uwbkit.toa.entropy_series import entropy_series, sample_entropy_series


@pytest.mark.parametrize("factor", [0.1, 0.8, 1.5, 2.5, 10])
def test_the_series_equals_the_papers_equations(factor, rng):
    signal = np.r_[np.zeros(30), rng.exponential(2, 50)]
    frames = receive(signal, rng, sd=1, n_frames=23)
    crossed = np.abs(frames) > factor * np.sqrt(np.mean(np.abs(frames[:, :30]) ** 2))
    series = entropy_series(frames, 30, factor)
    np.testing.assert_allclose(series.shared_nat, literal.entropy_by_the_letter(crossed), atol=1e-9)
    n_waiting = np.r_[23, (crossed.cumsum(axis=1) == 0).sum(axis=0)[:-1]]
    expected = series.shared_nat + special.xlogy(n_waiting, n_waiting) / 23
    np.testing.assert_allclose(series.distinct_nat, expected, atol=1e-9)
    assert series.n_crossing.tolist() == crossed.sum(axis=0).tolist()
    for sample, entropy_nat in enumerate(series.left_out_nat):
        last = [np.flatnonzero(row)[-1] for row in crossed[:, :sample] if row.any()]
        expected_nat = stats.entropy(np.bincount(last)) if last else 0
        assert entropy_nat == pytest.approx(expected_nat, abs=1e-9)


def test_the_series_is_exact_at_paper_scale(rng):
    arrival = draw_arrival(Link("CM2", 5), rng)
    frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=200)
    crossed = np.abs(frames) > 2.5 * np.sqrt(np.mean(np.abs(frames[:, :2000]) ** 2))
    series = entropy_series(frames, 2000, 2.5)
    np.testing.assert_allclose(series.shared_nat, literal.entropy_of(crossed), rtol=0, atol=1e-9)


@pytest.mark.parametrize("factor", [0.7, 2.5])
def test_sampled_series_have_the_distribution_of_simulated_ones(factor, rng):
    amplitude = np.r_[np.zeros(40), 1, 2, 2.4, 2.6, 3, 4, 9, 0, 0, 2.5, np.zeros(10)]
    options = {"n_frames": 50, "n_guard": 40, "threshold_factor": factor}
    sampled = [sample_entropy_series(amplitude, rng, **options).shared_nat for _ in range(600)]
    simulated = [
        literal.entropy_of(np.abs(receive(amplitude, rng, sd=1, n_frames=50)) > factor)
        for _ in range(600)
    ]
    p_values = stats.ks_2samp(np.round(sampled, 7), np.round(simulated, 7), method="asymp").pvalue
    assert p_values.min() > 0.001 / amplitude.size


def test_the_printed_rule_takes_the_largest_step_and_the_corrected_rule_the_first():
    nat = np.r_[np.full(100, 5.0), 4.99, 4.7, 4.5, np.full(20, 4.6), 4.55, 1.0, np.ones(20)]
    n_crossing = np.ones(nat.size) * 0.4
    series = SimpleNamespace(distinct_nat=nat, n_crossing=n_crossing, n_frames=200, n_guard=90)
    assert largest_step(nat) == 122
    assert first_fall(series, 30e9, 1e-6) == 99


def test_the_chance_level_is_the_quantile_of_the_binomial_bound(rng):
    crossings = rng.binomial(200, 0.002, (2_000_000, 3))
    fall_nat = special.xlogy(crossings, crossings).sum(axis=1) / 200
    level_nat = chance_fall_nat(200, 0.002, 3, 1e-4)
    assert np.mean(fall_nat > level_nat) <= 1e-4 < np.mean(fall_nat > 0.85 * level_nat)
