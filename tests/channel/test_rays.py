import dataclasses
import json

import numpy as np
import pytest

from uwbkit.channel import MODEL_NAMES, channel_model, draw_channel, draw_path_loss_db
from uwbkit.resources import DATA

REFERENCE = json.loads((DATA / "channel-reference.json").read_text())["models"]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_means_are_within_four_standard_errors_of_the_committees_listing(name, rng):
    draws = [draw_channel(name, rng) for _ in range(1500)]
    ours = {
        "mean_excess_delay_ns": [rays.mean_excess_delay_s * 1e9 for rays in draws],
        "rms_delay_spread_ns": [rays.rms_delay_spread_s * 1e9 for rays in draws],
        "n_clusters": [rays.n_clusters for rays in draws],
        "n_rays": [rays.delay_s.size for rays in draws],
        "t0_ns": [rays.first_ray_delay_s * 1e9 for rays in draws],
        "first_ray_energy_db": [10 * np.log10(rays.power[0]) for rays in draws],
        "first_to_strongest_db": [10 * np.log10(r.power[0] / r.power.max()) for r in draws],
    }
    for statistic, values in ours.items():
        theirs = REFERENCE[name][statistic]
        error = np.sqrt(theirs["sd"] ** 2 / theirs["n"] + np.var(values) / len(values))
        assert abs(np.mean(values) - theirs["mean"]) <= 4 * error, statistic


@pytest.mark.parametrize("parameter_set", ["listing", "final"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_rays_are_sorted_from_zero_with_unit_energy(name, parameter_set, rng):
    for _ in range(20):
        rays = draw_channel(name, rng, parameter_set)
        assert rays.delay_s[0] == 0
        assert np.all(np.diff(rays.delay_s) >= 0)
        assert np.all(rays.power > 0)
        assert np.sum(np.abs(rays.gain) ** 2) == pytest.approx(1)


def test_final_cm8_has_the_delay_spread_of_its_mean_profile(rng):
    delay_ns = np.arange(0, 853.6, 0.01)
    profile = (1 - np.exp(-delay_ns / 17.35)) * np.exp(-delay_ns / 85.36)
    expected_ns = np.sqrt(np.cov(delay_ns, aweights=profile, ddof=0))
    spreads_ns = [draw_channel("CM8", rng, "final").rms_delay_spread_s * 1e9 for _ in range(60)]
    assert np.mean(spreads_ns) == pytest.approx(expected_ns, rel=0.01)


def test_a_fixed_first_ray_m_steadies_the_first_ray(rng):
    final = dataclasses.replace(channel_model("CM7", "final"), mean_clusters=0.0)
    unfixed = dataclasses.replace(final, first_ray_m=0.0)
    fixed_sd, unfixed_sd = (
        np.std([np.log(draw_channel(model, rng).power[0]) for _ in range(300)])
        for model in (final, unfixed)
    )
    assert fixed_sd < 0.5 < unfixed_sd


def test_phases_are_uniform(rng):
    gains = np.concatenate([draw_channel("CM3", rng).gain for _ in range(20)])
    for harmonic in (1, 2):
        assert abs(np.mean(np.exp(1j * harmonic * np.angle(gains)))) < 4 / np.sqrt(gains.size)


def test_path_loss_follows_the_power_law_with_shadowing(rng):
    loss_db = draw_path_loss_db("CM2", np.full(20_000, 10.0), rng)
    assert loss_db.mean() == pytest.approx(48.7 + 45.8, abs=0.1)
    assert loss_db.std() == pytest.approx(3.51, rel=0.03)


def test_unknown_names_are_refused_with_the_known_ones(rng):
    with pytest.raises(ValueError, match=r"'CM10'.*CM1, CM2"):
        draw_channel("CM10", rng)
    with pytest.raises(ValueError, match="listing and final"):
        draw_channel("CM1", rng, "draft")
    with pytest.raises(ValueError, match="above 0 m"):
        draw_path_loss_db("CM1", 0.0, rng)
