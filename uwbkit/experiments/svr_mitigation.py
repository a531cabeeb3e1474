"""Notebook 03's settings and pictures, and how its regressors are asked and graded."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.experiments.charts import axis_label, chart, draw_lines, panels
from uwbkit.experiments.entropy_toa import GridSettings
from uwbkit.plots.colors import GREY, REPAIRED
from uwbkit.plots.looks import LOOKS, look
from uwbkit.plots.style import legend_below
from uwbkit.tasks.learners import accept_estimator, given, regress
from uwbkit.tasks.parameters import CHECKED, TrialCount
from uwbkit.tasks.task import Task

MAX_TRAINING_ROWS = 200_000  # an SVR's fit grows faster than the square of its rows
# The constant often changes next to nothing, so the curve that it lies on is drawn broad.
BROAD = {"no mitigation": {**look(GREY), "linewidth": 4}}


@dataclass(frozen=True, config=CHECKED)
class Settings(GridSettings):
    """Notebook 03's parameters. In each cell, `n_trials` trials train and as many others test."""

    svr_gamma: Annotated[float, Field(gt=0, le=1000)] = 2
    svr_epsilon_m: Annotated[float, Field(ge=0)] = 0.003
    svr_penalty: Annotated[float, Field(gt=0, le=1000)] = 1
    printed_svr_penalty: Annotated[float, Field(gt=0, le=1000)] = 100
    n_leak_trials: TrialCount = 20
    leak_distance_m: Annotated[float, Field(ge=1, le=30)] = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        n_rows = self.n_trials * len(self.links)
        if n_rows > MAX_TRAINING_ROWS:
            raise ValueError(f"{n_rows:,} training rows; the SVR takes {MAX_TRAINING_ROWS:,}")


QUICK = {"snr_step_db": 5, "n_trials": 10, "n_leak_trials": 5}


class Mitigation(Task):
    """Predicting range errors, in the form of the task ``error-measured``.

    A trial's inputs are those of `regress`, and its truth is the range error of each test row.
    """

    form = "a scikit-learn regressor"
    ask = staticmethod(regress)
    one_by_one = True

    @staticmethod
    def accept(method: Any) -> Any:
        return accept_estimator(method, ("predict",))

    @staticmethod
    def grade(answer: pd.DataFrame | None, truth: np.ndarray) -> list[Any]:
        """The ``error_m`` left in each test ``row``, and whether any interval held the truth."""
        predicted_m, problem = given(answer, len(truth))
        rows = pd.DataFrame({"error_m": truth - predicted_m, "problem": problem})
        if answer is not None and "low_m" in answer:
            rows["coverage"] = (answer["low_m"] <= truth) & (truth <= answer["high_m"])
            rows["width_m"] = answer["high_m"] - answer["low_m"]
        return rows.reset_index(names="row").to_dict("records")


@chart
def features_against_error(sample: pd.DataFrame) -> Figure:
    """The column ``error_cm`` against each of the others, which are logarithms of features."""
    figure, cells = panels(sample.melt("error_cm"), "variable", 1.9, 4, sharey=True)
    for axes, rows in cells:
        axes.plot(rows["value"], rows["error_cm"], ".", markersize=2, color=REPAIRED)
        axes.set(xlabel=f"ln {axis_label(axes.get_title().removeprefix('n_'))}", title="")
        axes.locator_params(axis="x", nbins=3)
        axes.set_yscale("symlog", linthresh=1)
    for axes, _ in cells[::4]:
        axes.set_ylabel("range error (cm)")
    return figure


@chart
def error_cdf(quantiles: pd.DataFrame) -> Figure:
    """The distribution of what each mitigation leaves, for each rule (Yin's figure 10)."""
    figure, cells = panels(quantiles, "rule", 2.9, sharey=True)  # the rules' errors differ in scale
    for axes, rows in cells:
        draw_lines(axes, rows, "error_cm", "share", BROAD, ylabel="share of trials below")
        axes.set(title=LOOKS[axes.get_title()]["label"], xlabel="error left (cm; log beyond 1)")
        axes.set_xscale("symlog", linthresh=1)
        axes.tick_params(axis="x", labelsize="x-small")
        axes.label_outer()
    legend_below(figure)
    return figure
