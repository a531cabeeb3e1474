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


@pytest.mark.wheel
def test_the_wheel_reproduces_every_figure_and_tracks_a_log(tmp_path):
    home = tmp_path / "my work"
    home.mkdir()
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

    run(home / "env/bin/uwbkit", "reproduce", "--quick", "--out", "my results")
    out = home / "my results"
    ran = json.loads((out / "run.json").read_text())["notebooks"]
    assert [name[:2] for name in ran] == ["01", "02", "03", "04", "05", "08"]
    for name in ran:
        committed = (ROOT / "notebooks" / f"{name}.ipynb").read_text(encoding="utf-8")
        figures = [file for file in ran[name]["files"] if file.endswith(".png")]
        assert len(figures) == committed.count("<Figure: ") - 1  # less the panel's preview
        assert all((out / file).with_suffix(".pdf").stat().st_size for file in figures)
    assert set(pd.read_csv(out / "claims.csv")["verdict"]) == {"not run"}
    run(python, "-m", "papermill", "08_your_own_log.ipynb", "again.ipynb", cwd=out / "notebooks")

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
