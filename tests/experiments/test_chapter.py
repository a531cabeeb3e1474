import io
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from uwbkit.experiments import charts
from uwbkit.experiments.chapter import Chapter, pictures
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
        chapter.figure("f", charts.lines(table, "x", "y"))
        return (tmp_path / "figures/f.png").read_bytes()

    first = picture(CURVE)
    assert picture(CURVE.assign(y=[4.0, 3])) != first
    with mpl.rc_context({"axes.facecolor": "pink"}):
        assert picture(CURVE) != first
    monkeypatch.setattr(charts, "panels", None)  # so that drawing again would fail
    assert picture(CURVE) == first


@pytest.mark.parametrize("users_settings", [{}, {"figure.autolayout": True}])
def test_a_figure_that_is_laid_out_once_looks_as_matplotlib_saves_it(users_settings):
    curves = charts.lines(CURVE, "x", "y", title="a title")
    with mpl.rc_context(users_settings):
        curves.draw().savefig(plain := io.BytesIO(), dpi=110)
        ours = pictures(curves, with_pdf=False)["png"]
    np.testing.assert_array_equal(*(imread(io.BytesIO(png)) for png in (ours, plain.getvalue())))


def test_a_chart_draws_any_name_in_a_look_of_its_own_and_a_bound_in_every_panel():
    names = ["auto", "mine", "yours"]
    curves = [CURVE.assign(method=name, case=case) for name in names for case in "AB"]
    bound = pd.DataFrame({"method": "bound", "x": [1, 2], "y": [-100.0, 3]})
    figure = charts.lines(pd.concat([*curves, bound]), "x", "y", panel="case").draw()
    for axes in figure.axes:
        assert [line.get_label() for line in axes.lines] == [*names, "bound"]
        assert len({(line.get_color(), line.get_linestyle()) for line in axes.lines}) == 4
        assert axes.get_ylim()[0] > 0


@pytest.mark.parametrize(
    ("column", "label"),
    [
        ("rmse_cm", "RMSE (cm)"),
        ("speed_sd_m_s", "speed sd (m/s)"),
        ("n_frames", "number of frames"),
    ],
)
def test_an_axis_is_labelled_from_the_unit_in_its_columns_name(column, label):
    assert charts.axis_label(column) == label


def test_a_table_has_headers_in_words_and_one_column_for_its_interval(chapter, monkeypatch):
    shown = []
    monkeypatch.setattr("uwbkit.experiments.chapter.display", lambda data, raw: shown.append(data))
    columns = {"rmse_cm": [2.0, 5], "low": [1.0, None], "high": [3.0, None], "p90_cm": [4.0, 6]}
    chapter.table(pd.DataFrame(columns), digits=1)
    chapter.table(pd.DataFrame(columns), in_words=False)
    in_words, as_named = ([line.split() for line in s["text/plain"].split("\n")] for s in shown)
    assert " ".join(in_words[0]) == "RMSE (cm) 95% interval 90th percentile (cm)"
    assert in_words[1:] == [["2.0", "1.0", "to", "3.0", "4.0"], ["5.0", "6.0"]]
    assert as_named[0] == list(columns)
