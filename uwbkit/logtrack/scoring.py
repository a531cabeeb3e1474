"""Scoring a track against the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from uwbkit.logtrack.clock import Clock, TimeUnit, as_stamps
from uwbkit.logtrack.frames import columns_of, numbers
from uwbkit.metrics import ELLIPSE_95, distance_m, inside_ellipse, interpolate, rmse

REACH_S = 0.3  # a row answers for times this near it, so one row a round of the anchors will do
_LEAST_PENALTY_M = 1.0  # for a tag that hardly moves
_LONGEST_SHIFT_S = 5.0
_SHIFT_GAIN = 0.95  # a clock shift is reported if it leaves no more than this share of the RMSE
_ROWS_FOR_A_SHIFT = 2000
_HOLE_STEPS, _HOLE_S = 10, 1.0  # the truth is not interpolated across a hole longer than both
_SPREAD_COLUMNS = ["sd_x_m", "sd_y_m", "corr_xy"]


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
    A time is `missing` if the track's nearest row holds NaN, or is farther off than both `REACH_S`
    and the usual step of `at_s`. Its error is the diagonal of the true track's bounding box.
    """
    return _Pair(_rows_to_score(track, at_s), truth, time_unit).errors()


def ellipses(track: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The long and short half-axes (m) and the angle (rad) of each row's 95% ellipse."""
    sd_x, sd_y, correlation = track[_SPREAD_COLUMNS].to_numpy().T
    mean, half_gap, cross = (
        (sd_x**2 + sd_y**2) / 2,
        (sd_x**2 - sd_y**2) / 2,
        correlation * sd_x * sd_y,
    )
    radius = np.hypot(half_gap, cross)
    long_m, short_m = (ELLIPSE_95 * np.sqrt(np.maximum(mean + s * radius, 0)) for s in (1, -1))
    return long_m, short_m, np.arctan2(cross, half_gap) / 2


def _rows_to_score(track: pd.DataFrame, at_s: ArrayLike | None) -> pd.DataFrame:
    if "tag" in track and track["tag"].nunique() > 1:
        raise ValueError("the track holds several tags: score the rows of one")
    ascends = "elapsed_s" in track and track["elapsed_s"].is_monotonic_increasing
    if ascends and not track["time_s"].is_monotonic_increasing:
        raise ValueError(
            "the track's clock restarts: score on its elapsed_s, or give the truth to track_log"
        )
    return track if at_s is None else _resampled(track, at_s)


def _resampled(track: pd.DataFrame, at_s: ArrayLike) -> pd.DataFrame:
    """The track at these times, with NaN where it has no answer."""
    time_s = np.unique(np.asarray(at_s, dtype=float))
    names = ["x_m", "y_m", *(name for name in ("z_m", *_SPREAD_COLUMNS) if name in track)]
    rows = track[["time_s", *names]].to_numpy(float, na_value=np.nan)[::-1]  # the last row counts
    rows = np.where(np.isfinite(rows), rows, np.nan)[np.isfinite(rows[:, 0])]
    known_s, last = np.unique(rows[:, 0], return_index=True)
    values, resampled = rows[last, 1:], np.full((len(time_s), len(names)), np.nan)
    placed = ~np.isnan(values[:, :2]).any(axis=1)
    if placed.any():
        reach_s = max(REACH_S, np.median(np.diff(time_s)) if len(time_s) > 1 else 0)
        nearest = pd.Index(known_s).get_indexer(pd.Index(time_s), "nearest", tolerance=reach_s)
        answered = (nearest >= 0) & placed[nearest]
        resampled[answered] = interpolate(time_s[answered], known_s[placed], values[placed])
    return pd.DataFrame(np.column_stack([resampled, time_s]), columns=[*names, "time_s"])


class _Pair:
    """A track and its truth on one clock."""

    def __init__(self, track: pd.DataFrame, truth: pd.DataFrame, time_unit: TimeUnit) -> None:
        truth = columns_of(truth, "truth", ["time_s", "x_m", "y_m"], ["z_m"])
        has_height = "z_m" in track and "z_m" in truth and truth["z_m"].notna().any()
        axes = ["x_m", "y_m", "z_m"][: 3 if has_height else 2]
        stamps = as_stamps(track["time_s"], "track")
        clock = Clock.of(stamps, time_unit)
        self.track, self.time_s = track, clock.seconds(stamps)
        self.position_m = track[axes].to_numpy()
        true_s = clock.seconds(as_stamps(truth["time_s"], "truth"))
        true_m = np.column_stack([numbers(truth[axis], "truth") for axis in axes])
        usable = np.isfinite(true_s) & np.isfinite(true_m).all(axis=1)
        if not usable.any():
            raise ValueError("the truth has no row with a time and a position: check the file")
        self.true_s, first = np.unique(true_s[usable], return_index=True)
        self.true_m = true_m[usable][first]
        step_s = np.diff(self.true_s, append=np.inf)
        self.bridged = step_s <= max(
            _HOLE_STEPS * np.median(step_s[:-1] if len(first) > 1 else 0), _HOLE_S
        )
        if not self._covered(self.time_s).any():
            raise ValueError(
                f"the truth begins {self.true_s[0] - self.time_s.min():+.6g} s from the log and "
                "covers none of its times: put both on one clock"
            )

    def errors(self, shift_s: float = 0.0) -> pd.DataFrame:
        rows = self._covered(self.time_s - shift_s)
        true_m = interpolate(self.time_s[rows] - shift_s, self.true_s, self.true_m)
        off_m = self.position_m[rows] - true_m
        error_m = distance_m(self.position_m[rows, :2], true_m[:, :2])
        missing = np.isnan(error_m)
        error_m[missing] = max(np.hypot(*np.ptp(self.true_m[:, :2], axis=0)), _LEAST_PENALTY_M)
        errors = pd.DataFrame({"error_m": error_m, "missing": missing}, self.track.index[rows])
        errors["vertical_m"] = off_m[:, 2] if off_m.shape[1] == 3 else np.nan
        errors["half_axis_m"] = errors["inside"] = np.nan
        if set(_SPREAD_COLUMNS) <= set(self.track):
            sd_x, sd_y, correlation = self.track.loc[rows, _SPREAD_COLUMNS].to_numpy().T
            cross = correlation * sd_x * sd_y
            covariance_m2 = np.transpose([[sd_x**2, cross], [cross, sd_y**2]])
            errors["half_axis_m"] = ellipses(self.track[rows])[0]
            errors["inside"] = inside_ellipse(off_m[:, :2], covariance_m2)
        return errors

    def best_shift(self) -> tuple[float, float]:
        """The shift that fits best, to 0.01 s, and the share of the RMSE that it leaves."""
        reach_s = min(_LONGEST_SHIFT_S, np.ptp(self.true_s) / 4)
        rows = np.flatnonzero(
            self._covered(self.time_s - reach_s) & self._covered(self.time_s + reach_s)
        )
        if len(rows) < 10:
            return 0.0, 1.0
        rows = rows[:: -(-len(rows) // _ROWS_FOR_A_SHIFT)]

        def rmse_m(shift_s: float) -> float:
            true_m = interpolate(self.time_s[rows] - shift_s, self.true_s, self.true_m[:, :2])
            return float(rmse(distance_m(self.position_m[rows, :2], true_m)))

        rough_s = min(np.linspace(-reach_s, reach_s, 101), key=rmse_m)
        shift_s = round(float(min(rough_s + np.linspace(-0.1, 0.1, 21), key=rmse_m)), 2)
        return shift_s, rmse_m(shift_s) / max(rmse_m(0.0), 1e-12)

    def _covered(self, time_s: np.ndarray) -> np.ndarray:
        before = np.searchsorted(self.true_s, time_s, side="right") - 1
        return (before >= 0) & (self.bridged[before] | (self.true_s[before] == time_s))
