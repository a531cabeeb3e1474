"""First-path estimators on the simulated CIRs of an IEEE 802.15.4 HRP radio."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic.dataclasses import dataclass

from uwbkit.channel import receive
from uwbkit.montecarlo.trials import trial_rng
from uwbkit.simulate.links import HRP_BANDWIDTH_HZ, HrpLink, draw_arrival
from uwbkit.tasks.loop import Batch, Trial, run_methods, seeded_batches
from uwbkit.tasks.parameters import CHECKED, Models, TrialCount
from uwbkit.tasks.toa import Snrs, ToaTask, by_case, reception_of, toa_trial
from uwbkit.toa.estimate import MIN_ENTROPY_FRAMES
from uwbkit.toa.leading_edge import LeadingEdge
from uwbkit.units import SPEED_OF_LIGHT_M_S

_KNOW_THE_PULSE = ("auto", "correlation-peak")
_CALIBRATION = HrpLink("CM1", 40.0, fixed_distance_m=5.0)  # the distance sets its seeds apart
_N_CALIBRATION_TRIALS = 60


@dataclass(frozen=True, config=CHECKED)
class ToaHrp(ToaTask):
    """The first path in an HRP radio's simulated CIR. A case is a channel model.

    `energy_db` is the energy of all `n_frames` CIRs over one tap's noise. Built-in methods that
    find an edge, and not the pulse's start, lose their median error on other, clear links.
    """

    models: Models = ("CM1", "CM2", "CM3", "CM4")
    n_trials: TrialCount = 20
    energy_db: Snrs = (30, 40, 50, 60)
    n_frames: Annotated[int, Field(ge=1, le=2000)] = 1
    bandwidth_hz: Annotated[float, Field(ge=2e8, le=1e10)] = HRP_BANDWIDTH_HZ

    def methods(self) -> dict[str, Any]:
        table = super().methods()
        if self.n_frames < MIN_ENTROPY_FRAMES:
            table = {n: m for n, m in table.items() if "entropy" not in n and "power" not in n}
        link = dataclasses.replace(_CALIBRATION, **self._receiver)
        blind = {name: method for name, method in table.items() if name not in _KNOW_THE_PULSE}
        calibration = partial(_calibration_trials, link, self.seed)
        errors_m = run_methods(blind, [calibration], self.ask, self.grade, label="calibration")
        for name, late_m in errors_m.groupby("method")["error_m"].median().fillna(0).items():
            table[str(name)] = _Calibrated(table[str(name)], late_m / SPEED_OF_LIGHT_M_S)
        return table | {"leading-edge": LeadingEdge()}

    @property
    def _receiver(self) -> dict[str, Any]:
        return {"n_frames": self.n_frames, "bandwidth_hz": self.bandwidth_hz}

    def batches(self) -> list[Batch]:
        cells = [
            HrpLink(m, float(e), **self._receiver) for m in self.models for e in self.energy_db
        ]
        return seeded_batches(_draw_cirs, cells, n_trials=self.n_trials, seed=self.seed)

    def collect(self, rows: pd.DataFrame) -> pd.DataFrame:
        return by_case(rows, "model", ["model", "energy_db"])


@dataclasses.dataclass(frozen=True)
class _Calibrated:
    method: Any
    late_s: float

    def __call__(self, frames: np.ndarray, **receiver: Any) -> float:
        return self.method(frames, **receiver) - self.late_s


def _calibration_trials(link: HrpLink, seed: int) -> Iterator[Trial]:
    for number in range(_N_CALIBRATION_TRIALS):
        rng = trial_rng(seed, link, number)
        # A new distance each time, or the arrival would keep its place between two taps.
        yield _draw_cirs(dataclasses.replace(link, fixed_distance_m=rng.uniform(5, 15)), rng)


def _draw_cirs(link: HrpLink, rng: np.random.Generator) -> Trial:
    arrival = draw_arrival(link, rng)
    frames = receive(arrival.signal, rng, sd=arrival.sd, n_frames=link.n_frames)
    return toa_trial(arrival, reception_of(arrival, frames), link.pulse)
