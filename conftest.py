"""What the tests and nbval share: an empty trial cache, and the rules on digits and data."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from uwbkit import datasets


def pytest_configure(config):
    # Outputs must be recomputed, not read back from an earlier run.
    cache = tempfile.TemporaryDirectory(prefix="uwbkit-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ["UWBKIT_CACHE"] = cache.name
    if os.environ.get("UWBKIT_DATA"):  # kernels and commands run in other folders
        os.environ["UWBKIT_DATA"] = str(Path(os.environ["UWBKIT_DATA"]).expanduser().resolve())
    config.option.nbval_current_env = True


def pytest_collection_modifyitems(items):
    for index, item in enumerate(items):
        if item.path.suffix == ".ipynb":
            from tests.rounding import RoundingCell

            items[index] = RoundingCell.in_place_of(item)
    for path in {item.path for item in items if item.path.match("[0-9][0-9]_*.ipynb")}:
        from uwbkit.experiments.runner.plan import Request, plan_one

        absent = plan_one(path.stem, Request()).absent_data
        if absent and not data_is_required():
            for item in items:
                if item.path == path:
                    item.add_marker(pytest.mark.skip(reason=absence(absent)))


def data_is_required():
    return os.environ.get("UWBKIT_REQUIRE_DATA") == "1"


def absence(names):
    return f"measured data absent ({', '.join(names)}): run `make data`"


@pytest.fixture
def rng():
    return np.random.default_rng(20150511)


@pytest.fixture(scope="session")
def need_data():
    """Call with data-set names: skips without them, or fails under UWBKIT_REQUIRE_DATA=1."""

    def need(*names):
        if absent := [name for name in names if not datasets.is_present(name)]:
            (pytest.fail if data_is_required() else pytest.skip)(absence(absent))

    return need
