"""First-path estimators on the apartment's repeated CIRs, beside the chip's own.

No CIR has a known true arrival. An estimator that puts the first path t earlier than the chip did
would have reported a range c t shorter, and that range can be held against the survey.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.io.captures import TAP_S, Captures
from uwbkit.metrics import mean_estimate
from uwbkit.montecarlo import run_tasks
from uwbkit.toa import estimate_toa
from uwbkit.toa.align import align_frames
from uwbkit.toa.entropy import THRESHOLD_FACTOR
from uwbkit.units import SPEED_OF_LIGHT_M_S

ESTIMATORS = ("entropy-printed", "entropy", "auto")
METHODS = ("chip", *ESTIMATORS)
GUARD_TAPS = 256
SEARCH_TAPS = 64  # on each side of the strongest tap: 19 m, more than the apartment is long
TAP_M = TAP_S * SPEED_OF_LIGHT_M_S


@dataclass(frozen=True, eq=False)
class LinkFrames:
    """One link's aligned frames, a guard and then the search window."""

    frames: np.ndarray
    chip_tap: float  # the chip's median first path, in taps from the end of the guard

    def arrival_tap(self, method: str) -> float:
        """An estimator's first path, in taps from the end of the guard."""
        guard_s = GUARD_TAPS * TAP_S
        toa_s = estimate_toa(self.frames, sample_rate_hz=1 / TAP_S, guard_s=guard_s, method=method)
        return toa_s / TAP_S

    def guard_crossing_share(self) -> float:
        """The largest share of frames over the entropy threshold at one tap of the guard."""
        power = np.abs(self.frames[:, :GUARD_TAPS]) ** 2
        return float((power > THRESHOLD_FACTOR**2 * power.mean()).mean(axis=0).max())

    def profile(self) -> pd.DataFrame:
        """Mean power, in dB from its peak, against taps from the chip's first path."""
        power = np.mean(np.abs(self.frames) ** 2, axis=0)
        tap = np.arange(len(power)) - GUARD_TAPS - self.chip_tap
        return pd.DataFrame({"tap": tap, "power_db": 10 * np.log10(power / power.max())})


def link_frames(link: Captures) -> LinkFrames:
    """Align one link's CIRs and cut them around the strongest tap, without the chip's help."""
    aligned, delays = align_frames(link.cir / link.preamble_count[:, None])
    start = int(np.mean(np.abs(aligned) ** 2, axis=0).argmax()) - SEARCH_TAPS
    frames = aligned.take(range(start - GUARD_TAPS, start + 2 * SEARCH_TAPS), axis=1, mode="wrap")
    chip_tap = float(np.median(link.first_path_tap - delays)) - start
    return LinkFrames(frames, chip_tap)


def arrival_errors(captures: Captures) -> pd.DataFrame:
    """Each link's range error by each method, less the median error of the other links."""
    assert captures.group is not None
    links = [(captures[captures.group == link],) for link in np.unique(captures.group)]
    table = pd.concat(run_tasks(_link_errors, links, label="first paths"), ignore_index=True)
    by_method = table.groupby("method")["error_m"]
    table["offset_m"] = by_method.transform(
        lambda errors: [errors.drop(row).median() for row in errors.index]
    )
    table["error_m"] -= table["offset_m"]
    return table


def arrival_summary(errors: pd.DataFrame) -> pd.DataFrame:
    """One row a method. The change from the chip is paired by link, with its 95% interval."""
    size = errors.pivot(index="link", columns="method", values="error_m").abs()
    rows = []
    for method in METHODS:
        change = mean_estimate((size[method] - size["chip"]).dropna())
        rows.append(
            {
                "method": method,
                "detected": size[method].count(),
                "mae_m": size[method].mean(),
                "median_m": size[method].median(),
                "worst_m": size[method].max(),
                "change_m": change.value,
                "low_m": change.low,
                "high_m": change.high,
            }
        )
    return pd.DataFrame(rows)


def _link_errors(link: Captures) -> pd.DataFrame:
    assert link.range_m is not None and link.true_range_m is not None
    assert link.group is not None and link.is_nlos is not None
    frames = link_frames(link)
    taps = np.array([frames.chip_tap, *map(frames.arrival_tap, ESTIMATORS)])
    chip_error_m = np.nanmedian(link.range_m - link.true_range_m)
    return pd.DataFrame(
        {
            "link": link.group[0],
            "is_nlos": link.is_nlos[0],
            "guard_crossing_share": frames.guard_crossing_share(),
            "method": METHODS,
            "error_m": chip_error_m + (taps - frames.chip_tap) * TAP_M,
        }
    )
