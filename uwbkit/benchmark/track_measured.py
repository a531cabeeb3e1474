"""Trackers on six measured runs."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.benchmark.parameters import CHECKED
from uwbkit.benchmark.task import Entries, Method
from uwbkit.benchmark.tracks import TrackTask, score_tracker
from uwbkit.datasets import outdoor
from uwbkit.datasets.labyrinth import load_labyrinth
from uwbkit.datasets.trolley import N_TAGS, load_trolley
from uwbkit.logtrack import track_log
from uwbkit.montecarlo import run_tasks
from uwbkit.plots.colors import BEST, GREY, ORANGE, PAPER, PURPLE, REPAIRED, SKY
from uwbkit.recordings import Run
from uwbkit.tracking.baselines import kalman_track, least_squares_track

N_STRETCHES = 12  # errors last for seconds, so a trial is a whole stretch of a run
_GATE_SD, _OFFSET_SD_M = 3.0, 0.3


@dataclass(frozen=True, config=CHECKED)
class TrackMeasured(TrackTask):
    """A moving tag on six measured runs, outdoors and in. Each is a case. `survey` is None."""

    game_theta: Annotated[float, Field(gt=0, lt=1)] = 0.2
    trolley_tag: Annotated[int, Field(ge=0, lt=N_TAGS)] = 0
    trolley_every: Annotated[int, Field(ge=1, le=100)] = 5

    datasets = ("outdoor", "trolley", "labyrinth")

    def methods(self) -> dict[str, Method]:
        online = partial(_our_track, online=True)
        gated = partial(kalman_track, gate_sd=_GATE_SD)
        offset = partial(gated, offset_sd_m=_OFFSET_SD_M)
        return {
            "least squares": Method(least_squares_track, GREY, ":"),
            "EKF": Method(kalman_track, ORANGE, "--"),
            "game filter": Method(partial(kalman_track, theta=self.game_theta), REPAIRED),
            "gated EKF": Method(gated, PURPLE),
            "gated EKF + offset": Method(offset, PURPLE, "--"),
            "gated EKF + RTS": Method(partial(gated, smooth=True), PAPER),
            "gated EKF + offset + RTS": Method(partial(offset, smooth=True), PAPER, "--"),
            "online": Method(online, SKY),
            "online, game": Method(partial(online, theta=self.game_theta), SKY, "--"),
            "smoother": Method(_our_track, BEST),
        }

    def runs(self) -> dict[str, Run]:
        """The six runs, by name."""
        runs = {name: outdoor.load_outdoor(name) for name in outdoor.RUNS}
        trolley = load_trolley(self.trolley_tag, self.trolley_every)
        return runs | {"trolley": trolley, "labyrinth": load_labyrinth()}

    def play(self, entries: Entries) -> pd.DataFrame:
        return self.on_runs(self.runs(), entries)

    def on_runs(self, runs: dict[str, Run], entries: Entries) -> pd.DataFrame:
        """The trials on any runs."""
        keys = [{"method": name, "case": case} for case in runs for name in entries]
        tasks = [(entries[key["method"]], runs[key["case"]], self.seed) for key in keys]
        scored = zip(keys, run_tasks(_stretches, tasks, label="measured runs"), strict=True)
        return pd.DataFrame(
            key | {"trial": trial} | row for key, rows in scored for trial, row in enumerate(rows)
        )


def _our_track(log: pd.DataFrame, anchors: pd.DataFrame, **options: Any) -> pd.DataFrame:
    return track_log(log, anchors, **options).track


def _stretches(entry: Any, run: Run, seed: int) -> list[dict[str, Any]]:
    return score_tracker(entry, run, None, np.random.default_rng(seed), N_STRETCHES)
