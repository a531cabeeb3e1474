import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
RANGES = {need.name: need.specifier for need in map(Requirement, PROJECT["dependencies"])}
CONDA_NAMES = {"matplotlib": "matplotlib-base", "jupyter-core": "jupyter_core"}


@pytest.mark.parametrize(
    ("name", "failing"),
    [("scipy", "1.15.1"), ("cvxpy", "1.5.1"), ("skops", "0.13.0")],
)
def test_versions_known_to_fail_are_ruled_out(name, failing):
    assert failing not in RANGES[name]


@pytest.mark.parametrize(
    ("name", "version"), [("pandas", "2.2.3"), ("ipykernel", "6.17.1"), ("ipywidgets", "7.7.1")]
)
def test_the_versions_that_colab_holds_fixed_are_allowed(name, version):
    assert version in RANGES[name]


def test_binder_can_read_the_version_of_python():
    python = yaml.safe_load((ROOT / "environment.yml").read_bytes())["dependencies"][0]
    name, version = python.split("=")  # repo2docker knows only this form, and no range
    assert name == "python"
    assert version in SpecifierSet(PROJECT["requires-python"])


def test_conda_is_given_the_same_ranges():
    listed = yaml.safe_load((ROOT / "environment.yml").read_bytes())["dependencies"]
    listed += listed.pop()["pip"]
    wanted = [f"{CONDA_NAMES.get(name, name)}{versions}" for name, versions in RANGES.items()]
    assert [line for line in wanted if line not in listed] == []


def test_a_checkout_with_windows_settings_has_the_same_bytes(tmp_path):
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    (tmp_path / "model.py").write_bytes(b"x = 1\n")
    for words in (["init"], ["add", "."], ["checkout-index", "--all", "--prefix=copy/"]):
        subprocess.run(["git", "-c", "core.autocrlf=true", *words], cwd=tmp_path, check=True)
    assert (tmp_path / "copy/model.py").read_bytes() == b"x = 1\n"
