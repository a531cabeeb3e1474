import pandas as pd
import pytest

from tests.benchmark.test_own_data import features
from tests.experiments.page import Page
from uwbkit.benchmark.result import FILES
from uwbkit.experiments.user_input import Refusal


def test_a_readers_table_is_scored_and_its_files_are_kept(tmp_path, monkeypatch):
    edits = {
        'benchmark.run("nlos-simulated", {"Fisher": Fisher()}, seed=seed)': "mock.Mock()",
        "import numpy as np": "from unittest import mock\nimport numpy as np",
        "data=own_links,": 'data=own_links, built_in="logistic", n_fold_seeds=1,',
    }
    page = Page("09_your_own_method", monkeypatch, edits).run("class Fisher")
    page.variables.update(dict.fromkeys(["toa", "margins", "tracking"], page.nlos))
    # The parameters are set after the set-up cells have run, as a reader would set them.
    page.variables.update(table_file=tmp_path / "links.csv", export_folder=tmp_path / "out")
    features().assign(channel=5).to_csv(tmp_path / "links.csv")
    page.run("own_links =", "results =")
    assert {path.name for path in (tmp_path / "out/own").glob("[!.]*")} == set(FILES)
    fisher = pd.read_csv(tmp_path / "out/own/scores.csv").query("method == 'Fisher'").iloc[0]
    assert (fisher.case, fisher.answers, fisher.failed) == ("links", 120, 0)

    features().drop(columns="group").to_csv(tmp_path / "links.csv")
    with pytest.raises(Refusal, match="no column 'group'"):
        page.run("own_links =")
    with pytest.raises(Refusal, match="was refused"):
        page.run("results =")
