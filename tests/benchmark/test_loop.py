"""The trial loop, with methods and trials as a notebook would write them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from uwbkit.montecarlo import trial_rng
from uwbkit.tasks.loop import Trial, run_methods, seeded_batches


@dataclass(frozen=True)
class Cell:
    sd_m: float


def draw(cell, rng):
    return Trial((rng.normal(3, cell.sd_m, 5),), truth=3)


def grade(answer, truth):
    return {"error_m": np.nan if answer is None else answer - truth}


def run(methods, chunk_size=2, **options):
    batches = seeded_batches(draw, [Cell(1), Cell(2)], n_trials=5, seed=7, chunk_size=chunk_size)
    return run_methods(methods, batches, grade=grade, **options)


def test_the_loop_equals_a_literal_one_however_the_work_is_cut():
    methods = {"median": np.median, "mean": np.mean}
    literal = pd.DataFrame(
        {"method": name, "sd_m": sd_m, "trial": trial, "problem": ""}
        | {"error_m": method(trial_rng(7, Cell(sd_m), trial).normal(3, sd_m, 5)) - 3}
        for sd_m in (1, 2)
        for trial in range(5)
        for name, method in methods.items()
    )
    for table in (run(methods), run(methods, chunk_size=5, one_by_one=True)):
        pd.testing.assert_frame_equal(table[list(literal)], literal)


def test_a_method_cannot_spoil_the_next_ones_inputs():
    def vandal(ranges_m):
        ranges_m[:] = 0
        return 0

    after = run({"vandal": vandal, "mean": np.mean}).query("method == 'mean'")
    assert after["error_m"].tolist() == run({"mean": np.mean})["error_m"].tolist()


def test_a_refusal_is_counted_and_shown_and_a_bug_is_raised():
    with pytest.warns(UserWarning, match="'mine' failed on some trials: ValueError: operands"):
        table = run({"mine": lambda ranges_m: ranges_m + np.ones(2)})
    assert len(table) == 10 and table["error_m"].isna().all()
    with pytest.raises(IndexError):
        run({"mine": lambda ranges_m: ranges_m[5]})
