import numpy as np
import pytest

from uwbkit.datasets.factory import DIAGNOSTICS, load_factory
from uwbkit.features import first_path_power_dbm


@pytest.fixture(scope="module")
def factory(need_data):
    need_data("factory")
    return load_factory()


def test_counts_are_the_published_ones(factory):
    assert factory.is_nlos.value_counts().to_dict() == {True: 12_138, False: 5_022}
    assert (factory.position.nunique(), factory.anchor.nunique()) == (14, 19)
    assert factory.groupby(["position", "anchor"]).ngroups == 248
    assert np.isfinite(factory[list(DIAGNOSTICS)]).all(axis=None)


def test_lengths_are_metres_and_agree_with_the_coordinates(factory):
    tag, anchor = (factory.filter(regex=f"{end}_._m").to_numpy() for end in ("tag", "anchor"))
    np.testing.assert_allclose(np.linalg.norm(tag - anchor, axis=1), factory.true_range_m)
    assert (factory.range_m - factory.true_range_m).abs().mean() == pytest.approx(0.223, abs=0.001)


def test_amplitudes_agree_with_the_radios_own_first_path_power(factory):
    power_dbm = first_path_power_dbm(np.exp(factory.filter(like="log_amplitude").to_numpy()), 1)
    assert np.median(np.abs(power_dbm - factory.first_path_power_dbm)) < 0.5
