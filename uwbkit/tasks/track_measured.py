"""Trackers on ten measured runs."""

from functools import partial
from typing import Annotated, Any

import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.datasets import lund, outdoor
from uwbkit.datasets.isas import load_isas
from uwbkit.datasets.labyrinth import load_labyrinth
from uwbkit.datasets.trolley import N_TAGS, load_trolley
from uwbkit.logtrack import track_log
from uwbkit.recordings import Run
from uwbkit.tasks.loop import Batch
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.tracks import TrackTask, track_trial
from uwbkit.tracking.baselines import kalman_track, least_squares_track

N_STRETCHES = 12  # errors last for seconds, so a trial is a whole stretch of a run
_GATE_SD, _OFFSET_SD_M = 3.0, 0.3
# A range's sd (m) and the process noise (m^2/s^3) that an engineer might pick without any tuning.
_FIXED_NOISE = (0.15, 0.3)


@dataclass(frozen=True, config=CHECKED)
class TrackMeasured(TrackTask):
    """A moving tag on ten measured runs, outdoors and in. Each is a case. `survey` is None."""

    game_theta: Annotated[float, Field(gt=0, lt=1)] = 0.2
    trolley_tag: Annotated[int, Field(ge=0, lt=N_TAGS)] = 0
    trolley_every: Annotated[int, Field(ge=1, le=100)] = 5

    datasets = ("outdoor", "trolley", "labyrinth", "isas", "lund")
    one_by_one = True

    def methods(self) -> dict[str, Any]:
        online = partial(_our_track, online=True)
        gated = partial(kalman_track, gate_sd=_GATE_SD)
        offset = partial(gated, offset_sd_m=_OFFSET_SD_M)
        fixed = partial(gated, noise_levels=[_FIXED_NOISE])
        return {
            "least squares": least_squares_track,
            "EKF": kalman_track,
            "game filter": partial(kalman_track, theta=self.game_theta),
            "fixed EKF": fixed,
            "fixed EKF + RTS": partial(fixed, smooth=True),
            "gated EKF": gated,
            "gated EKF + offset": offset,
            "gated EKF + RTS": partial(gated, smooth=True),
            "gated EKF + offset + RTS": partial(offset, smooth=True),
            "online": online,
            "online, game": partial(online, theta=self.game_theta),
            "smoother": _our_track,
        }

    def runs(self) -> dict[str, Run]:
        """The runs, by name. Those of `isas` and `lund` are in 3-D, and scored from above."""
        runs = {name: outdoor.load_outdoor(name) for name in outdoor.RUNS}
        trolley = load_trolley(self.trolley_tag, self.trolley_every)
        runs |= {"trolley": trolley, "labyrinth": load_labyrinth(), "isas": load_isas()}
        return runs | {f"lund {flight}": lund.load_lund(flight) for flight in lund.FLIGHTS}

    def batches(self) -> list[Batch]:
        return self.batches_of(self.runs())

    def batches_of(self, runs: dict[str, Run]) -> list[Batch]:
        """The trials on any runs, each of which is a case."""
        return [
            partial(list, [track_trial(run, self.seed, None, N_STRETCHES, case=name)])
            for name, run in runs.items()
        ]


def _our_track(log: pd.DataFrame, anchors: pd.DataFrame, **options: Any) -> pd.DataFrame:
    return track_log(log, anchors, **options).track
