"""The check of the notebooks' outputs passes a flipped last digit, and fails a changed seed."""

import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from tests.rounding import differ_by_rounding


def table(**columns):
    return pd.DataFrame(columns).to_html(index=False)


@pytest.mark.parametrize(
    ("stored", "computed"),
    [
        ("AUC 0.931.", "AUC 0.930."),
        ("a  9.99", "a 10.00"),
        ("lead  0.00", "lead -0.01"),
        ("chance 6e-02", "chance 7e-02"),
        ("leaves 27 cm", "leaves 28 cm"),
        ("covers 95%", "covers 94%"),
        ("12 (10 to 14) cm", "12 (9 to 14) cm"),
        ("12 [10, 14] cm", "13 [10, 14] cm"),
        ("2.5 as printed, 2.5 repaired", "2.6 as printed, 2.6 repaired"),
        (table(rmse_cm=[340], missed=[2]), table(rmse_cm=[341], missed=[2])),
    ],
)
def test_a_last_digit_may_flip(stored, computed):
    assert differ_by_rounding([stored], [computed])


@pytest.mark.parametrize(
    ("stored", "computed"),
    [
        ("AUC 0.931", "AUC 0.933"),
        ("AUC 0.9", "AUC 0.94"),
        ("lead 0.01", "lead -0.01"),
        ("0.931 and 0.857", "0.932 and 0.858"),
        ("0.5: reproduced", "0.5: not reproduced"),
        ("7 of 18 choices", "8 of 18 choices"),
        ("1200 measured links, 3 m apart", "1199 measured links, 3 m apart"),
        ("4 anchors", "5 anchors"),
        ("CM1 m", "CM2 m"),
        ("0.5", "nan"),
        (table(rmse_cm=[340], missed=[2]), table(rmse_cm=[340], missed=[3])),
        (table(frames=[20]), table(frames=[21])),
        (table(rmse_cm=[340]), table(rmse_cm=[340, 340])),
    ],
)
def test_anything_more_fails(stored, computed):
    assert not differ_by_rounding([stored], [computed])


def test_nbval_uses_the_rule(tmp_path):
    """With one decimal, the new seed moves no mean by more than a unit, but it moves many."""
    means = "np.random.default_rng({}).normal(0.55, 1, (20, 4000)).mean(axis=1).round(1)"
    stored, other = (eval(means.format(seed)) for seed in (0, 1))
    assert np.abs(stored - other).max() == pytest.approx(0.1)
    flipped = [round(stored[0] + 0.1, 1), *stored[1:]]

    def cell(seed, values):
        output = new_output("stream", name="stdout", text=" ".join(map(str, values)) + "\n")
        source = f"import numpy as np\nprint(*{means.format(seed)})"
        return new_code_cell(source, outputs=[output], execution_count=1)

    path = tmp_path / "check.ipynb"
    nbformat.write(new_notebook(cells=[cell(0, flipped), cell(1, stored)]), path)
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--nbval", "-rA", path]
    report = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False
    ).stdout
    verdicts = [line.split()[0] for line in report.splitlines() if line[:6] in ("PASSED", "FAILED")]
    assert verdicts == ["PASSED", "FAILED"], report
    assert "Cell 1: Cell outputs differ" in report
