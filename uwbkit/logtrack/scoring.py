"""Scoring a track against the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uwbkit.logtrack.inputs.clock import Clock, TimeUnit, as_stamps
from uwbkit.logtrack.inputs.tables import columns_of, numbers
from uwbkit.metrics import TrueTrack, distance_m, resample_track, rmse

_LONGEST_SHIFT_S = 5.0
_SHIFT_GAIN = 0.95  # a clock shift is reported if it leaves no more than this share of the RMSE
_ROWS_FOR_A_SHIFT = 2000


@dataclass(frozen=True)
class Score:
    """Horizontal errors on the clocks as given.

    `coverage` is the share of times at which the 95% ellipse holds the truth, and `half_axis_m`
    that ellipse's median long half-axis; both are NaN for a track without uncertainty. If the
    track fits the truth of `clock_shift_s` earlier clearly better, `shifted_rmse_m` says how
    well; otherwise the shift is zero. `vertical_rmse_m` is NaN unless both have heights.
    """

    n_times: int
    rmse_m: float
    mean_m: float
    p95_m: float
    coverage: float
    half_axis_m: float
    vertical_rmse_m: float
    clock_shift_s: float
    shifted_rmse_m: float


def score_track(
    track: pd.DataFrame,
    truth: pd.DataFrame,
    *,
    time_unit: TimeUnit = "s",
    at_s: ArrayLike | None = None,
) -> Score:
    """Compare two tables of ``time_s, x_m, y_m`` wherever the truth covers the track.

    To compare trackers, give `at_s`: see `track_errors`.
    """
    pair = _Pair(_rows_to_score(track, at_s), truth, time_unit)
    errors = pair.errors()
    error_m = errors["error_m"].to_numpy()
    shift_s, gain = pair.best_shift()
    shift_s = shift_s if gain < _SHIFT_GAIN else 0.0
    return Score(
        n_times=len(errors),
        rmse_m=float(rmse(error_m)),
        mean_m=float(error_m.mean()),
        p95_m=float(np.quantile(error_m, 0.95)),
        coverage=float(errors["inside"].mean()),
        half_axis_m=float(np.median(errors["half_axis_m"])),
        vertical_rmse_m=float(rmse(errors["vertical_m"].to_numpy())),
        clock_shift_s=shift_s,
        shifted_rmse_m=float(rmse(pair.errors(shift_s)["error_m"].to_numpy())),
    )


def track_errors(
    track: pd.DataFrame,
    truth: pd.DataFrame,
    *,
    time_unit: TimeUnit = "s",
    at_s: ArrayLike | None = None,
) -> pd.DataFrame:
    """``error_m, missing, vertical_m, half_axis_m, inside`` wherever there is truth.

    The rows are the track's own, so a track that leaves out its bad moments is flattered. With
    `at_s`, seconds on the track's clock, the rows are those times, and the track is interpolated.
    A time is `missing` if the track's nearest row holds NaN, or is farther off than both 0.3 s
    and the usual step of `at_s`. Its error is the diagonal of the true track's bounding box.
    """
    return _Pair(_rows_to_score(track, at_s), truth, time_unit).errors()


def _rows_to_score(track: pd.DataFrame, at_s: ArrayLike | None) -> pd.DataFrame:
    if "tag" in track and track["tag"].nunique() > 1:
        raise ValueError("the track holds several tags: score the rows of one")
    ascends = "elapsed_s" in track and track["elapsed_s"].is_monotonic_increasing
    if ascends and not track["time_s"].is_monotonic_increasing:
        raise ValueError(
            "the track's clock restarts: score on its elapsed_s, or give the truth to track_log"
        )
    return track if at_s is None else resample_track(track, at_s)


class _Pair:
    """A track and its truth on one clock."""

    def __init__(self, track: pd.DataFrame, truth: pd.DataFrame, time_unit: TimeUnit) -> None:
        truth = columns_of(truth, "truth", ["time_s", "x_m", "y_m"], ["z_m"])
        has_height = "z_m" in track and "z_m" in truth and truth["z_m"].notna().any()
        axes = ["x_m", "y_m", "z_m"][: 3 if has_height else 2]
        stamps = as_stamps(track["time_s"], "track")
        clock = Clock.of(stamps, time_unit)
        self.track, self.time_s = track, clock.seconds(stamps)
        true_s = clock.seconds(as_stamps(truth["time_s"], "truth"))
        self.truth = TrueTrack(true_s, np.column_stack([numbers(truth[x], "truth") for x in axes]))
        if not self.truth.covers(self.time_s).any():
            raise ValueError(
                f"the truth begins {self.truth.time_s[0] - self.time_s.min():+.6g} s from the log "
                "and covers none of its times: put both on one clock"
            )

    def errors(self, shift_s: float = 0.0) -> pd.DataFrame:
        return self.truth.errors(self.track, self.time_s - shift_s)

    def best_shift(self) -> tuple[float, float]:
        """The shift that fits best, to 0.01 s, and the share of the RMSE that it leaves."""
        reach_s = min(_LONGEST_SHIFT_S, np.ptp(self.truth.time_s) / 4)
        rows = np.flatnonzero(
            self.truth.covers(self.time_s - reach_s) & self.truth.covers(self.time_s + reach_s)
        )
        if len(rows) < 10:
            return 0.0, 1.0
        rows = rows[:: -(-len(rows) // _ROWS_FOR_A_SHIFT)]
        position_m = self.track[["x_m", "y_m"]].to_numpy()[rows]

        def rmse_m(shift_s: float) -> float:
            true_m = self.truth.at(self.time_s[rows] - shift_s)[:, :2]
            return float(rmse(distance_m(position_m, true_m)))

        rough_s = min(np.linspace(-reach_s, reach_s, 101), key=rmse_m)
        shift_s = round(float(min(rough_s + np.linspace(-0.1, 0.1, 21), key=rmse_m)), 2)
        return shift_s, rmse_m(shift_s) / max(rmse_m(0.0), 1e-12)
