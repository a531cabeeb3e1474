"""Trackers on measured runs: ten public ones, or the user's own."""

from functools import partial
from typing import Annotated, Any

import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit import datasets
from uwbkit.datasets import lund, outdoor
from uwbkit.datasets.trolley import N_TAGS, load_trolley
from uwbkit.logtrack import track_log
from uwbkit.recordings import Run
from uwbkit.tasks.loop import Batch
from uwbkit.tasks.own_runs import own_run, survey_of
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.sources import Data, MeasuredTask, Source
from uwbkit.tasks.tracks import N_STRETCHES, TrackTask, track_trial
from uwbkit.tracking.baselines import kalman_track, least_squares_track

_GATE_SD, _OFFSET_SD_M = 3.0, 0.3
# A range's sd (m) and the process noise (m^2/s^3) that an engineer might pick without any tuning.
_FIXED_NOISE = (0.15, 0.3)


@dataclass(frozen=True, config=CHECKED)
class TrackMeasured(TrackTask, MeasuredTask):
    """A moving tag on ten measured runs, outdoors and in. Each is a case. `survey` is None."""

    game_theta: Annotated[float, Field(gt=0, lt=1)] = 0.2
    trolley_tag: Annotated[int, Field(ge=0, lt=N_TAGS)] = 0
    trolley_every: Annotated[int, Field(ge=1, le=100)] = 5

    datasets = ("outdoor", "trolley", "labyrinth", "isas", "lund")
    other_sets = ("inrol",)
    options = ("columns", "height_m")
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
        return self._runs_of(self.data_of().data, self.data_of())

    def _runs_of(self, sources: list[Source], data: Data) -> dict[str, Run]:
        runs: dict[str, Run] = {}
        for source in sources:
            match source.public_set:
                case None:
                    found = {source.name: own_run(source, data)}
                case "outdoor":
                    found = {name: outdoor.load_outdoor(name) for name in outdoor.RUNS}
                case "lund":
                    found = {f"lund {flight}": lund.load_lund(flight) for flight in lund.FLIGHTS}
                case "trolley":
                    found = {source.name: load_trolley(self.trolley_tag, self.trolley_every)}
                case name:
                    found = {source.name: datasets.load(name)}
            if twice := set(found) & set(runs):
                raise source.refusal(f"two runs are named {min(twice)!r}: rename yours")
            runs |= found
        return runs

    def batches_from(self, data: Data) -> list[Batch]:
        """With a test, the other runs become the `survey` that a tracker may learn from."""
        runs, tested = self._runs_of(data.data, data), self._runs_of(data.test, data)
        for name, run in tested.items():
            if any(run.log.equals(other.log) for other in runs.values()):
                raise ValueError(f"the run {name} is in both `data` and `test`: keep it in one")
        if not tested:
            return self.batches_of(runs)
        return self.batches_of(tested, pd.concat(map(survey_of, runs.values()), ignore_index=True))

    def batches_of(self, runs: dict[str, Run], survey: pd.DataFrame | None = None) -> list[Batch]:
        """The trials on any runs, each of which is a case."""
        return [
            partial(list, [track_trial(run, self.seed, survey, N_STRETCHES, case=name)])
            for name, run in runs.items()
        ]


def _our_track(
    log: pd.DataFrame, anchors: pd.DataFrame, survey: pd.DataFrame | None = None, **options: Any
) -> pd.DataFrame:
    """`track_log`, which calibrates each anchor, and so has no use for another site's anchors."""
    if survey is not None:
        survey = survey[survey["anchor"].isin(log["anchor"])]
        survey = survey if len(survey) else None
    return track_log(log, anchors, survey=survey, **options).track
