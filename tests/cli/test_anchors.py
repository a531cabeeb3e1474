import pandas as pd
import pytest

from tests.anchors.test_find import PLAN_M, errors_m, links
from tests.logtrack import room
from tests.logtrack.robots import fly
from uwbkit.anchors import FoundAnchors
from uwbkit.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    links().to_csv("links.csv", index=False)


def test_links_as_a_spreadsheet_saves_them(tmp_path, capsys):
    table = links().set_axis(["Anchor", "Other anchor", "Range (m)"], axis=1)
    (tmp_path / "saved.csv").write_text(
        "Survey\n\n" + table.to_csv(sep=";", decimal=",", index=False)
    )
    (tmp_path / "rough.csv").write_text(
        "anchor,x_m,y_m,z_m\nA,0,0,2\n" + "".join(f"{n},,,2\n" for n in "BCDEF")
    )
    words = ["saved.csv", "--anchors", "rough.csv", "--out", "found.csv", "--plot", "plan.svg"]
    assert main(["anchors", *words, "--column", "range_m=Range (m)"]) == 0
    found = FoundAnchors(pd.read_csv("found.csv"), *[None] * 5)
    assert abs(errors_m(found, room.anchors(PLAN_M))).max() < 0.05
    assert list(found.anchors) == ["anchor", "x_m", "y_m", "z_m", "sd_x_m", "sd_y_m"]
    assert "'A' is at its rough position" in capsys.readouterr().out
    assert (tmp_path / "plan.svg").stat().st_size


def test_a_refusal_and_a_taken_name_leave_the_files_alone(tmp_path, capsys):
    before = (tmp_path / "links.csv").read_bytes()
    assert main(["anchors", "links.csv", "--out", "links.csv"]) == 2
    links().head(7).to_csv("few.csv", index=False)
    assert main(["anchors", "few.csv", "--out", "links.csv"]) == 2
    assert "can flex" in capsys.readouterr().err
    assert (tmp_path / "links.csv").read_bytes() == before


def test_differences_are_not_taken_for_ranges_between_anchors(capsys):
    fly(duration_s=2).log.to_csv("tdoa.csv", index=False)
    assert main(["anchors", "tdoa.csv", "--out", "found.csv"]) == 2
    assert "cannot be found from differences" in capsys.readouterr().err
