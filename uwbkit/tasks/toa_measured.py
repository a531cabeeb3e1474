"""First-path estimators on a link's repeated CIRs, beside the chip's own.

No CIR has a known true arrival. An estimator that puts the first path t earlier than the chip did
would have reported a range c t shorter, and that range can be held against the survey.
"""

import dataclasses
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pydantic.dataclasses import dataclass

from uwbkit.features import cir_features
from uwbkit.recordings import TAP_S, Captures
from uwbkit.tasks.loop import Batch, Trial
from uwbkit.tasks.parameters import CHECKED
from uwbkit.tasks.sources import Data, MeasuredTask, Source, check_apart, described, group_labels
from uwbkit.tasks.toa import Reception, ToaTask, scored
from uwbkit.toa.align import align_frames
from uwbkit.toa.thresholds import Threshold
from uwbkit.units import SPEED_OF_LIGHT_M_S

GUARD_TAPS = 256  # or as many as a shorter CIR has
_LEAST_GUARD_TAPS = 32  # fewer cannot show the noise's level
_MOST_SPAN_M = 1.0  # of the true ranges of one link: the tag may sway, or creep
_MOST_FOLDS = 50  # up to so many links, each is held out alone
SEARCH_TAPS = 64  # on each side of the strongest tap: 19 m, more than the apartment is long
RECEIVER: dict[str, Any] = {
    "sample_rate_hz": 1 / TAP_S,
    "guard_s": GUARD_TAPS * TAP_S,
    "pulse": None,
}
_TUNING = ""  # the case of the links that only choose the settings and the offset
_ABOUT_THE_PULSE = ("correlation-peak", "floor-matched", "auto-no-pulse")
# Real noise is not Gaussian, so these are only names for levels, of which the other links choose.
_STATED_RATES = tuple(10.0**-power for power in (0, 1, 2, 4, 6, 9, 14, 20, 30, 50, 100, 200))
_LOOK_BACKS_S = (5e-9, 10e-9, 20e-9, 40e-9, 80e-9)


@dataclass(frozen=True, config=CHECKED)
class ToaMeasured(ToaTask, MeasuredTask):
    """The first path in a DW1000's repeated CIRs, on 36 static links. `pulse` is None."""

    datasets = ("apartment",)
    options = ("columns", "lead_taps")

    def methods(self) -> dict[str, Any]:
        usable = {n: m for n, m in super().methods().items() if n not in _ABOUT_THE_PULSE}
        return {"chip": chip} | {
            name: _ThresholdFamily(method) if isinstance(method, Threshold) else method
            for name, method in usable.items()
        }

    def batches_from(self, data: Data) -> list[Batch]:
        links = {source: _checked_links(source, data) for source in (*data.data, *data.test)}
        for source in data.test or data.data:
            source.check_groups(described(links[source])["group"].to_numpy())
        for source, other in product(data.test, data.data):
            check_apart(source, _fingerprints(links[other]), _fingerprints(links[source]))
        cases = [_TUNING if data.test and s in data.data else s.name for s in links]
        pairs = zip(links.values(), cases, strict=True)
        return [batch for captures, case in pairs for batch in link_batches(captures, case)]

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
        chosen = []
        for _, own in rows.groupby("method", sort=False):
            tuning = own[own["case"] == _TUNING]
            for _, case in own.drop(tuning.index).groupby("case", sort=False):
                chosen.append(_tuned(case, tuning) if len(tuning) else _held_out(case))
        return scored(pd.concat(chosen).sort_index(ignore_index=True).drop(columns="setting"))


def _checked_links(source: Source, data: Data) -> Captures:
    """The captures of the groups that have a range and a true range in some row."""
    captures = source.links(data)
    if not isinstance(captures, Captures):
        raise source.refusal("it has features and no CIRs, in which to find a first path")
    about = described(captures)
    source.require(about, ["group", "range_m", "true_range_m"])
    is_ranged = np.isfinite(about["range_m"] - about["true_range_m"])
    is_kept = about["group"].isin(about.loc[is_ranged, "group"].dropna()).to_numpy()
    if not is_kept.any():
        raise source.refusal("no row has a group, a range and a true range")
    source.check_units(about[is_ranged])
    span_m = about[is_ranged].groupby("group")["true_range_m"].agg(np.ptp)
    if span_m.max() > _MOST_SPAN_M:
        raise source.refusal(
            f"the true ranges of the group {span_m.idxmax()} differ by {span_m.max():.1f} m. A "
            "group's CIRs are combined as frames of one channel, so make each static link a group"
        )
    if not is_kept.all():
        source.note(f"{(~is_kept).sum():,} captures were left out, as their groups have no range")
        captures = captures[is_kept]
    if (lead_taps := np.median(captures.first_path_tap)) < SEARCH_TAPS + _LEAST_GUARD_TAPS:
        raise source.refusal(
            f"its CIRs begin {lead_taps:.0f} taps before the first path, and an estimator needs "
            f"{SEARCH_TAPS + _LEAST_GUARD_TAPS} to measure the noise and search: save longer CIRs"
        )
    return captures


def _fingerprints(captures: Captures) -> tuple[np.ndarray, np.ndarray]:
    """What tells one link from another, and the groups."""
    return cir_features(captures).to_numpy(), group_labels(captures.group)


def link_batches(captures: Captures, case: str = "apartment") -> list[Batch]:
    """A trial of `ToaMeasured` for each group of captures, which is one static link."""
    group = group_labels(captures.group)
    captures = dataclasses.replace(captures, group=group)
    links = pd.Series(group).groupby(group).indices.values()
    return [partial(_link_trial, captures[np.asarray(rows)], case) for rows in links]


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
    guard_taps: int
    chip_tap: float  # the chip's median first path, in taps from the end of the guard


def link_frames(link: Captures) -> LinkFrames:
    """Align one link's CIRs and cut them around the strongest tap, without the chip's help."""
    recorded = link.cir / link.preamble_count[:, None]
    aligned, delays = align_frames(recorded)
    if not np.iscomplexobj(recorded):
        # Magnitudes are not band-limited, so a Fourier shift would ring before the first path.
        taps, pairs = np.arange(recorded.shape[1]), zip(recorded, delays, strict=True)
        aligned = np.array([np.interp(taps + d, taps, row, period=len(taps)) for row, d in pairs])
    peak = int(np.mean(np.abs(aligned) ** 2, axis=0).argmax())
    start = max(peak - SEARCH_TAPS, _LEAST_GUARD_TAPS)
    guard_taps = min(GUARD_TAPS, start)
    frames = np.ascontiguousarray(aligned[:, start - guard_taps : start + 2 * SEARCH_TAPS])
    return LinkFrames(frames, guard_taps, float(np.median(link.first_path_tap - delays)) - start)


def _held_out(rows: pd.DataFrame) -> pd.DataFrame:
    """One method's row for each link, with the setting and the offset that the others give."""
    fold = pd.factorize(rows["trial"])[0] % _MOST_FOLDS
    return pd.concat(_tuned(rows[fold == k], rows[fold != k]) for k in np.unique(fold))


def _tuned(rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The rows at the setting that is best on the `others`, less the others' median error."""
    setting = others["setting"]
    offset_m = others["error_m"].groupby(setting).median().fillna(0)
    left_m = (others["error_m"] - setting.map(offset_m)).fillna(others["true_m"])
    best = (left_m**2).groupby(setting).mean().idxmin()
    # A link on which the method raised an error has a single row, which stands for every setting.
    is_single = ~rows["trial"].duplicated(keep=False)
    chosen = rows[(rows["setting"] == best) | is_single]
    return chosen.assign(error_m=chosen["error_m"] - offset_m.to_dict()[best])


def _link_trial(link: Captures, case: str) -> list[Trial]:
    assert link.range_m is not None and link.true_range_m is not None and link.group is not None
    cut = link_frames(link)
    chip_s, chip_error_m = cut.chip_tap * TAP_S, np.nanmedian(link.range_m - link.true_range_m)
    reception = Reception(cut.frames, RECEIVER["sample_rate_hz"], cut.guard_taps * TAP_S)
    # c times the arrival that would have given the surveyed range.
    truth_m = chip_s * SPEED_OF_LIGHT_M_S - chip_error_m
    labels = {"case": case, "trial": link.group[0], "true_m": np.nanmedian(link.true_range_m)}
    return [Trial((reception, chip_s), truth_m, labels)]
