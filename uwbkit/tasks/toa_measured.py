"""First-path estimators on the apartment's repeated CIRs, beside the chip's own.

No CIR has a known true arrival. An estimator that puts the first path t earlier than the chip did
would have reported a range c t shorter, and that range can be held against the survey.
"""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from uwbkit.datasets.apartment import load_apartment
from uwbkit.recordings import TAP_S, Captures
from uwbkit.tasks.loop import Batch, Trial
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.toa import Reception, ToaTask, scored
from uwbkit.toa.align import align_frames
from uwbkit.toa.thresholds import Threshold
from uwbkit.units import SPEED_OF_LIGHT_M_S

GUARD_TAPS = 256
SEARCH_TAPS = 64  # on each side of the strongest tap: 19 m, more than the apartment is long
RECEIVER: dict[str, Any] = {
    "sample_rate_hz": 1 / TAP_S,
    "guard_s": GUARD_TAPS * TAP_S,
    "pulse": None,
}
_ABOUT_THE_PULSE = ("correlation-peak", "floor-matched", "auto-no-pulse")
# Real noise is not Gaussian, so these are only names for levels, of which the other links choose.
_STATED_RATES = tuple(10.0**-power for power in (0, 1, 2, 4, 6, 9, 14, 20, 30, 50, 100, 200))
_LOOK_BACKS_S = (5e-9, 10e-9, 20e-9, 40e-9, 80e-9)


@dataclass(frozen=True, config=CHECKED)
class ToaMeasured(ToaTask):
    """The first path in a DW1000's repeated CIRs, on 36 static links. `pulse` is None."""

    datasets = ("apartment",)

    def methods(self) -> dict[str, Any]:
        usable = {n: m for n, m in super().methods().items() if n not in _ABOUT_THE_PULSE}
        return {"chip": chip} | {
            name: _ThresholdFamily(method) if isinstance(method, Threshold) else method
            for name, method in usable.items()
        }

    def batches(self) -> list[Batch]:
        return link_batches(load_apartment())

    @staticmethod
    def ask(method: Any, reception: Reception, chip_s: float) -> list[float]:
        """The time of arrival at each of the method's settings."""
        if method is chip:
            return [chip_s]
        settings = method.settings() if isinstance(method, _ThresholdFamily) else [method]
        return [ToaTask.ask(each, reception, None) for each in settings]

    @staticmethod
    def grade(answer: Any, truth: float) -> list[dict[str, Any]]:
        rows = (ToaTask.grade(toa_s, truth) for toa_s in answer or [None])
        return [row | {"setting": setting} for setting, row in enumerate(rows)]

    def collect(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each link's range error by each method, less the median error of the other links."""
        held_out = pd.concat(_held_out(own) for _, own in rows.groupby("method", sort=False))
        table = held_out.sort_index(ignore_index=True).drop(columns="setting")
        return scored(table).assign(case="apartment")


def link_batches(captures: Captures) -> list[Batch]:
    """A trial of `ToaMeasured` for each group of captures, which is one static link."""
    assert captures.group is not None
    links = (captures[captures.group == link] for link in np.unique(captures.group))
    return [partial(_link_trial, link) for link in links]


def chip(frames: np.ndarray, **receiver: Any) -> float:
    """Stands for the chip's own first path, which was recorded and is not computed from frames."""
    raise ValueError("only the task toa-measured has the chip's answer")


@dataclasses.dataclass(frozen=True)
class _ThresholdFamily:
    """A built-in threshold at many settings. Each link gets the one that is best on the rest."""

    threshold: Threshold

    def __call__(self, frames: np.ndarray, **receiver: Any) -> float:
        return self.threshold(frames, **receiver)

    def settings(self) -> list[Threshold]:
        if np.isinf(self.threshold.look_back_s):
            return [Threshold(self.threshold.on, rate) for rate in _STATED_RATES]
        # Each measured frame has its own phase, so search-back needs their power.
        return [Threshold("mean power", rate, s) for rate in _STATED_RATES for s in _LOOK_BACKS_S]


@dataclasses.dataclass(frozen=True, eq=False)
class LinkFrames:
    """One link's aligned frames, a guard and then the search window."""

    frames: np.ndarray
    chip_tap: float  # the chip's median first path, in taps from the end of the guard


def link_frames(link: Captures) -> LinkFrames:
    """Align one link's CIRs and cut them around the strongest tap, without the chip's help."""
    aligned, delays = align_frames(link.cir / link.preamble_count[:, None])
    start = int(np.mean(np.abs(aligned) ** 2, axis=0).argmax()) - SEARCH_TAPS
    frames = aligned.take(range(start - GUARD_TAPS, start + 2 * SEARCH_TAPS), axis=1, mode="wrap")
    return LinkFrames(frames, float(np.median(link.first_path_tap - delays)) - start)


def _held_out(rows: pd.DataFrame) -> pd.DataFrame:
    """One method's row for each link, with the setting and the offset that the others give."""
    errors_m = rows.pivot(index="trial", columns="setting", values="error_m")
    true_m, chosen = rows.groupby("trial")["true_m"].first(), []
    for link in errors_m.index:
        others_m = errors_m.drop(link)
        offset_m = others_m.median().fillna(0)
        left_m = (others_m - offset_m).mask(others_m.isna(), true_m.drop(link), axis=0)
        best = int((left_m**2).sum().argmin())
        row = rows[(rows["trial"] == link) & (rows["setting"] == best)]
        chosen.append(row.assign(error_m=row["error_m"] - offset_m[best]))
    return pd.concat(chosen)


def _link_trial(link: Captures) -> list[Trial]:
    assert link.range_m is not None and link.true_range_m is not None and link.group is not None
    cut = link_frames(link)
    chip_s, chip_error_m = cut.chip_tap * TAP_S, np.nanmedian(link.range_m - link.true_range_m)
    reception = Reception(cut.frames, RECEIVER["sample_rate_hz"], RECEIVER["guard_s"])
    # c times the arrival that would have given the surveyed range.
    truth_m = chip_s * SPEED_OF_LIGHT_M_S - chip_error_m
    labels = {"trial": link.group[0], "true_m": link.true_range_m[0]}
    return [Trial((reception, chip_s), truth_m, labels)]
