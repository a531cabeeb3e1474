from dataclasses import dataclass

import matplotlib as mpl
import pandas as pd
import pytest

from uwbkit.experiments import charts
from uwbkit.experiments.chapter import Chapter
from uwbkit.experiments.runner import OUTPUT_VARIABLE

CURVE = pd.DataFrame({"method": "a", "x": [1, 2], "y": [3.0, 4], "low": [2, 3], "high": [4, 5]})


@dataclass
class Settings:
    seed: int = 0


@pytest.fixture
def chapter(tmp_path, monkeypatch):
    monkeypatch.setenv(OUTPUT_VARIABLE, str(tmp_path))
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Settings, "__module__", "__main__")  # as if typed in a notebook
    return Chapter(Settings, {"seed": 3})


def test_settings_typed_in_a_notebook_work_and_have_no_claims(chapter):
    assert chapter.settings.seed == 3
    with pytest.raises(ValueError, match="no list of claims"):
        chapter.claims({})


def test_a_cached_figure_follows_its_data_and_the_users_settings(chapter, tmp_path, monkeypatch):
    def picture(table):
        chapter.draw("f", charts.curves, table, "x", "y", {"a": {"color": "k", "label": "a"}})
        return (tmp_path / "figures/f.png").read_bytes()

    first = picture(CURVE)
    assert picture(CURVE.assign(y=[4.0, 3])) != first
    with mpl.rc_context({"axes.facecolor": "pink"}):
        assert picture(CURVE) != first
    monkeypatch.setattr(charts, "panels", None)  # so that drawing again would fail
    assert picture(CURVE) == first
