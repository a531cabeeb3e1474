"""The whole-log estimator, which alternates between smoothing and calibration.

1. Smooth each piece of the log. Subtract the blockages and the step that improve its fit.
2. Bin the ranges along the tracks, and calibrate the range model on all the bins together.
3. Smooth again with the new calibration. Repeat from 2 until the ranges hardly change.
4. Allow for correlated errors, smooth once more, and add the covariance due to bias.

Differences (TDOA) are only smoothed: they have no terms to calibrate, and no one link to blame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from uwbkit.logtrack.inputs.odometry import Odometry, motion_of
from uwbkit.logtrack.inputs.ranges import Ranges
from uwbkit.logtrack.inputs.screening import Piece
from uwbkit.logtrack.model.binned_ranges import BinnedRanges, bin_log, join_bins
from uwbkit.logtrack.model.loss import OUTLIER_SD, loss
from uwbkit.logtrack.model.range_model import Calibration
from uwbkit.logtrack.solve import steps
from uwbkit.logtrack.solve.calibration import LEAST_ROUNDS, calibrate
from uwbkit.logtrack.solve.smoother import (
    DECAY_S,
    Fit,
    allow_for_correlation,
    first_fit,
    fit_about,
    refine,
    smooth,
)
from uwbkit.logtrack.solve.solution import Solution, last_of_each_time
from uwbkit.logtrack.solve.steps import Step
from uwbkit.logtrack.solve.uncertainty import BIAS_ROUNDS, ErrorBudget, bias_covariances
from uwbkit.metrics import interpolate

_PASSES = 4  # of the smoother after each calibration, and at the end
_MAX_CALIBRATIONS = 10
# Ranges are binned on this many shifted grids, so that the result does not depend on where the
# lines of one grid happen to fall.
_GRIDS = 3
# The process noise is multiplied by this in a gap, where an unseen turn can carry the tag far.
_GAP_FACTOR = 10.0
# A proposed bias is accepted if the loss falls by this much for each range that it changes.
# Proposed blockages are often false, so they must gain more than a step.
_STEP_GAIN, _BLOCKAGE_GAIN = 0.25, 2.0
# From afar, edges are reliable and a blockage may leave no residual, so a worse fit may do.
_FAR_BLOCKAGE_GAIN = -0.5
# The iteration ends when a calibration changes the ranges by less than this.
_SETTLED_M = 0.05
# After a larger change, the first fixes may have been misled, so the smoother starts afresh.
_RESTART_M = 0.3
# With odometry, the process noise starts at this share of what the ranges alone needed.
_UNEXPLAINED = 0.1
# Odometry that usually leaves more than this (m^2/s^3) does not rule out a mirror image.
_DRIVEN_NOISE = 2e-3


class _Trial(NamedTuple):
    """One piece of the log under one proposal for its blockages and its step.

    `unblocked` holds the raw ranges minus `blockage_m` (n,). `log` holds the same ranges calibrated
    and without the `step`, and `fit` is their track. A step that `is_step_known` comes from a
    hypothesis, and is not searched for again. `moved_m` is how much the last calibration changed
    the ranges.
    """

    unblocked: Ranges
    log: Ranges
    fit: Fit
    blockage_m: np.ndarray
    step: Step | None = None
    is_step_known: bool = False
    moved_m: float = np.inf


def smooth_log(
    pieces: Sequence[Piece],
    calibration: Calibration,
    surveyed: Sequence[BinnedRanges],
    known_steps: Mapping[int, Step | None],
    guess_m: np.ndarray | None = None,
) -> tuple[list[Solution], Calibration]:
    """Each piece's track, and the calibration that they share, starting from `calibration`.

    `surveyed` bins join every calibration. `known_steps` maps a piece's number to its step. A
    piece with odometry is the only one, and needs `guess_m` (n, D), a rough track to start from.
    """
    logs = [_with_smoothed_nlos(piece.ranges) for piece in pieces]
    now = [_start(log, calibration, known_steps.get(k)) for k, log in enumerate(logs)]
    n_rounds = sum(len(trial.log) / trial.log.round_length for trial in now)
    can_calibrate = n_rounds >= LEAST_ROUNDS and not calibration.listed.is_tdoa
    if guess_m is not None:
        # Calibration comes first if it can, or the smoother would take the ranges' bias for slip.
        first = _with_odometry(now[0], pieces[0].odometry, guess_m)
        now = [first._replace(fit=refine(first.log, first.fit, 0 if can_calibrate else _PASSES))]
    for _ in range(_MAX_CALIBRATIONS if can_calibrate else 0):
        bins = [
            calibration.with_bias(bin_log(t.log, t.fit.position_m, t.fit.noise_m, shift=k / _GRIDS))
            for t in now
            for k in range(_GRIDS)
        ]
        calibration = calibrate(
            join_bins(bins + _GRIDS * [*surveyed]), calibration, n_copies=_GRIDS
        )
        now = [_refit(trial, calibration) for trial in now]
        if max(trial.moved_m for trial in now) < _SETTLED_M:
            break
    return [_solution(*each, calibration) for each in zip(now, pieces, strict=True)], calibration


def _with_smoothed_nlos(ranges: Ranges) -> Ranges:
    """Median-filter the NLOS probabilities: a link stays blocked, while a classifier flickers."""
    nlos = ranges.nlos.copy()
    for rows in ranges.by_anchor if nlos.any() else []:
        nlos[rows] = ndimage.median_filter(nlos[rows], 7, mode="nearest")
    return replace(ranges, nlos=nlos)


def _start(raw: Ranges, calibration: Calibration, known: Step | None) -> _Trial:
    """The first fit of a piece. Each proposed bias is kept only if it improves the fit."""

    def attempt(blockage_m: np.ndarray, step: Step | None = known) -> _Trial:
        unblocked = _unblocked(raw, blockage_m)
        log = _stepped(calibration.applied_to(unblocked), step)
        fit = refine(log, first_fit(log), _PASSES)
        return _Trial(unblocked, log, fit, blockage_m, step, is_step_known=bool(known))

    best = attempt(tried_m := np.zeros(len(raw)))
    if raw.site.is_tdoa:
        # Differences come so often that a first fit follows their bias, and hides its correlation.
        for _ in range(2):
            best = best._replace(
                fit=refine(best.log, allow_for_correlation(best.log, best.fit), _PASSES)
            )
        return best
    least_gain = _FAR_BLOCKAGE_GAIN if raw.is_afar else _BLOCKAGE_GAIN
    for blockage_m in steps.find_blockages(_stepped(raw, known)):
        if (blockage_m != tried_m).any():
            best = _better(best, attempt(tried_m := blockage_m), least_gain)
    if not known and (step := steps.largest_edge(best.unblocked)):
        best = _better(best, attempt(best.blockage_m, step), _STEP_GAIN)
    return best


def _with_odometry(trial: _Trial, odometry: Odometry | None, guess_m: np.ndarray) -> _Trial:
    """The trial with odometry as its motion model, and with a first fit about `guess_m` (n, D)."""
    unblocked, log = (replace(each, odometry=odometry) for each in (trial.unblocked, trial.log))
    fit = fit_about(log, guess_m, trial.fit.is_wild & log.site.is_tdoa)
    process_noise = _UNEXPLAINED * trial.fit.process_noise
    fit = replace(fit, process_noise=process_noise, inflation=trial.fit.inflation)
    return trial._replace(unblocked=unblocked, log=log, fit=fit)


def _better(old: _Trial, new: _Trial, least_gain: float) -> _Trial:
    """The `new` trial if it lowers the loss by `least_gain` for each changed range, else the `old`.

    Each anchor's median residual is removed first, since calibration will absorb it in an offset.
    """
    noise_m = np.minimum(old.fit.noise_m, new.fit.noise_m)[old.log.anchor].mean()
    gain = 0.0
    for rows in filter(len, old.log.by_anchor):
        for sign, residual_m in ((1, old.fit.residual_m[rows]), (-1, new.fit.residual_m[rows])):
            gain += sign * loss((residual_m - np.median(residual_m)) / noise_m).sum()
    n_changed = np.count_nonzero(old.log.range_m != new.log.range_m)
    return new if gain > least_gain * n_changed else old


def _unblocked(ranges: Ranges, blockage_m: np.ndarray) -> Ranges:
    """The ranges minus their blockages. A corrected range does not get the NLOS delay too."""
    return replace(ranges.minus(blockage_m), nlos=ranges.nlos * (blockage_m == 0))


def _stepped(ranges: Ranges, step: Step | None) -> Ranges:
    """The ranges minus a step, if there is one."""
    return ranges.minus(step.bias_m(ranges.time_s, ranges.anchor)) if step else ranges


def _blockage_left_m(trial: _Trial) -> np.ndarray:
    """The bias (n,) that remains in each blockage, whose edges gave its size only roughly.

    It is the blockage's median residual minus that of the same anchor's clear ranges.
    """
    left_m = np.zeros(len(trial.log))
    for rows in trial.log.by_anchor if trial.blockage_m.any() else []:
        interval, residual_m = ndimage.label(trial.blockage_m[rows])[0], trial.fit.residual_m[rows]
        if interval.any() and not interval.all():
            level_m = pd.Series(residual_m).groupby(interval).median().to_numpy()
            left_m[rows] = (level_m - level_m[0])[interval]
    return left_m


def _refit(before: _Trial, calibration: Calibration) -> _Trial:
    """Smooth a piece again under a new calibration, and decide again whether it has a step."""
    more_m = _blockage_left_m(before)
    before = before._replace(unblocked=before.unblocked.minus(more_m))
    log, fit = calibration.applied_to(before.unblocked), before.fit

    def attempt(step: Step | None) -> _Trial:
        stepped = _stepped(log, step)
        residual_m = stepped.residual_m(fit.position_m)
        moved_m = float(np.quantile(np.abs(residual_m - fit.residual_m), 0.9))
        # Loosen first, or the ranges that were just moved would be taken for outliers.
        loose = replace(fit, noise_m=np.hypot(fit.noise_m, moved_m))
        is_misled = moved_m > _RESTART_M and not log.odometry
        after = refine(stepped, first_fit(stepped) if is_misled else loose, _PASSES)
        moved_m = max(moved_m, np.abs(more_m).max())
        return before._replace(log=stepped, fit=after, step=step, moved_m=moved_m)

    if before.is_step_known:
        return attempt(before.step)
    # A step is sought against the anchors as listed, since a fitted move can mimic half of one.
    step = steps.find_step(
        log, log.range_m - before.unblocked.site.distance_m(fit.position_m, log.anchor)
    )
    if bool(step) == bool(before.step):
        return attempt(step)
    best = _better(attempt(None), attempt(step or before.step), _STEP_GAIN)
    return best if bool(best.step) == bool(before.step) else best._replace(moved_m=np.inf)


def _solution(trial: _Trial, piece: Piece, calibration: Calibration) -> Solution:
    """The final track at every time of the piece, with the covariance due to bias added."""
    log, fit, time_s = trial.log, trial.fit, piece.stamps.index.to_numpy()
    fit = refine(log, allow_for_correlation(log, fit), _PASSES)
    if log.odometry and log.wheel_steps is not None:
        # If both fall silent, the robot may go any way at its usual speed: var(v) = q T / 2.
        blind = log.after_gap[log.wheel_steps["is_known"][log.after_gap] == 0]
        fit.process_noise[blind] += (
            2 * np.quantile(log.wheel_steps["speed_m_s"] ** 2, 0.9) / DECAY_S
        )
    else:
        fit.process_noise[log.after_gap] *= _GAP_FACTOR
    d, padded, idle_s = log.site.n_axes, piece.padded, piece.idle_s
    # A time with no usable range enters the last pass as a range with no weight.
    whole = Ranges(
        padded(log.time_s, idle_s),
        padded(log.anchor, 0),
        padded(log.range_m, log.typical_m),
        log.site,
        nlos=padded(log.nlos, 0.0),
        delay_m=log.delay_m,
        odometry=log.odometry,
    )
    next_noise = fit.process_noise.take(np.searchsorted(log.time_s, idle_s), mode="clip")
    whole_fit = replace(
        fit,
        position_m=padded(fit.position_m, interpolate(idle_s, log.time_s, fit.position_m)),
        weight=padded(fit.weight, 0.0),
        process_noise=padded(fit.process_noise, next_noise),
    )
    smoothed, rows = smooth(whole, whole_fit)[0], last_of_each_time(whole.time_s)
    # The covariance due to bias is computed in the middle of each window, and interpolated.
    length = BIAS_ROUNDS * log.round_length
    middle = np.minimum(np.arange(0, len(log), length) + length // 2, len(log) - 1)
    is_driven = bool(log.odometry and np.median(fit.process_noise) < _DRIVEN_NOISE)
    known = calibration.covariance, calibration.local_bias_m, calibration.hidden_m
    budget = ErrorBudget(
        log.site.anchor_m,
        log.site.rise_m,
        log.site.limits,
        fit.noise_m,
        *known,
        log.tag,
        is_driven,
    )
    bias_m2 = bias_covariances(
        (0,) * d, fit.position_m[middle], log.anchor, fit.residual_m, log.nlos_m2, length, budget
    )
    bias_m2 = interpolate(time_s, log.time_s[middle], bias_m2.reshape(-1, d * d))
    covariance_m2 = smoothed.covariance_m2[rows] + bias_m2.reshape(-1, d, d)
    position_m, is_unused = smoothed.state[rows, :d], fit.is_wild & log.site.is_tdoa
    if is_unused.any():  # there the track coasts, and must not leave the space that it was seen in
        seen_m = fit.position_m[~is_unused]
        position_m = position_m.clip(seen_m.min(axis=0), seen_m.max(axis=0))
    velocity_m_s, wheels = smoothed.state[rows, d : 2 * d], smoothed.state[rows, 2 * d :]
    heading_rad = None
    if whole.wheel_steps is not None:
        velocity_m_s, heading_rad = motion_of(wheels, whole.wheel_steps[rows], velocity_m_s)
    return Solution(
        time_s=time_s,
        position_m=log.site.with_site_prior(position_m, covariance_m2),
        velocity_m_s=velocity_m_s,
        covariance_m2=covariance_m2,
        residual_m=fit.residual_m,
        rejected=(np.abs(fit.surprise) > OUTLIER_SD) | is_unused,
        noise_m=fit.noise_m,
        process_noise=float(np.median(fit.process_noise)),
        step=trial.step,
        blocked=np.flatnonzero(trial.blockage_m),
        heading_rad=heading_rad,
        is_slipping=bool(log.odometry) and not is_driven,
        wheels=wheels if log.odometry else None,
    )
