"""The product as installed: no extras, outside the checkout, under a path with spaces."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SEARCH_BACK = """
import numpy as np

def search_back(frames, *, sample_rate_hz, guard_s, pulse):
    power = np.abs(frames.mean(axis=0)) ** 2
    over = power[: power.argmax() + 1] > 16 * power[: round(guard_s * sample_rate_hz)].mean()
    return over.argmax() / sample_rate_hz - guard_s
"""


pytestmark = pytest.mark.wheel


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("my work", numbered=False)


@pytest.fixture(scope="module")
def run(home):
    """Runs a command in `home`, where the wheel is installed in ``env``."""
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    variables["UWBKIT_DATA"] = str(home / "no data")

    def run(*command, cwd=home):
        subprocess.run(command, cwd=cwd, env=variables, check=True)

    uv, python = [sys.executable, "-m", "uv", "--quiet"], home / "env/bin/python"
    run(*uv, "build", "--out-dir", home, ROOT)  # by way of the source archive
    (wheel,) = home.glob("*.whl")
    assert "uwbkit/py.typed" in zipfile.ZipFile(wheel).namelist()
    run(*uv, "venv", "--python", sys.executable, "env")
    pins = ["--constraints", ROOT / "requirements.lock"]
    run(*uv, "pip", "install", "--python", python, "--compile-bytecode", *pins, wheel)
    return run


def test_one_command_scores_a_method_in_a_file(home, run):
    (home / "mine.py").write_text(SEARCH_BACK)
    method = ["--method", "mine.py:search_back", "-p", "n_trials", "3"]
    run(home / "env/bin/uwbkit", "compare", "toa-yin", *method, "--out", "my paper")
    out = home / "my paper"
    scores = pd.read_csv(out / "scores.csv").query("case == 'all'").set_index("method")
    assert scores.failed["search_back"] == 0
    assert scores.score["auto"] < scores.score["search_back"] < scores.score["max-energy"]
    assert r"search\_back & $" in (out / "table.tex").read_text()
    assert b"/FontFile2" in (out / "figure.pdf").read_bytes()


def test_it_reproduces_every_figure(home, run):
    run(home / "env/bin/uwbkit", "reproduce", "--quick", "--out", "my results")
    out = home / "my results"
    ran = json.loads((out / "run.json").read_text())["notebooks"]
    assert [name[:2] for name in ran] == [
        "00",
        "01",
        "02",
        "03",
        "04",
        "05",
        "08",
        "09",
        "10",
        "11",
    ]
    for name in ran:
        committed = (ROOT / "notebooks" / f"{name}.ipynb").read_text(encoding="utf-8")
        figures = [file for file in ran[name]["files"] if file.endswith(".png")]
        assert len(figures) == committed.count("<Figure: ") - committed.count("<Figure: the panel")
        assert all((out / file).with_suffix(".pdf").stat().st_size for file in figures)
    assert set(pd.read_csv(out / "claims.csv")["verdict"]) == {"not run"}
    python = home / "env/bin/python"
    run(python, "-m", "papermill", "08_your_own_log.ipynb", "again.ipynb", cwd=out / "notebooks")


def test_it_tracks_a_log(home, run):
    log, anchors = ROOT / "data/example/log.csv", ROOT / "data/example/anchors.csv"
    run(
        home / "env/bin/uwbkit",
        "track",
        log,
        "--anchors",
        anchors,
        "--height",
        "1.2",
        "--out",
        "t.csv",
    )
    assert pd.read_csv(home / "t.csv")["time_s"].is_monotonic_increasing
