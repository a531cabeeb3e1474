import os

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(20150511)


@pytest.fixture(scope="session")
def need_data():
    """Call with data-set names: skips without them, or fails under UWBKIT_REQUIRE_DATA=1."""
    from uwbkit import datasets

    def need(*names):
        absent = [name for name in names if not datasets.is_present(name)]
        if absent:
            reason = f"measured data absent ({', '.join(absent)}): run `make data`"
            if os.environ.get("UWBKIT_REQUIRE_DATA") == "1":
                pytest.fail(reason)
            pytest.skip(reason)

    return need
