import hashlib
import pkgutil
import re

import pytest

from uwbkit.datasets import credit, folder
from uwbkit.datasets.registry import dataset, registry


def test_every_address_is_pinned_to_a_commit():
    assert len(registry()) == 11
    for described in registry().values():
        assert re.fullmatch(r"https://.+/[0-9a-f]{40}/", described.address)


@pytest.mark.parametrize("name", registry())
def test_every_set_names_its_loader(name):
    assert callable(pkgutil.resolve_name(f"uwbkit.datasets.{dataset(name).loader}"))


@pytest.mark.parametrize("name", registry())
def test_the_checksums_are_those_of_the_files(need_data, name):
    need_data(name)
    root = folder(name)
    for file in dataset(name).files:
        assert hashlib.sha256((root / file.path).read_bytes()).hexdigest() == file.sha256


def test_a_set_with_a_licence_comes_with_its_text():
    for described in registry().values():
        has_text = any(re.search("LICEN[CS]E", file.path) for file in described.files)
        assert has_text or described.licence.startswith("no licence stated"), described.name


def test_the_outdoor_credit_names_its_makers():
    assert "ADIP laboratory, Hanyang University" in credit("outdoor")
