"""The whole-log estimator: smoothing and calibration in turn, until they agree."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from uwbkit.logtrack.calibration import Calibration, Step, calibrate, uncalibrated
from uwbkit.logtrack.online_kernel import add_bias_covariance
from uwbkit.logtrack.pools import POOLED_SD, Pools, pool_log
from uwbkit.logtrack.ranges import Ranges
from uwbkit.logtrack.smoother import (
    OUTLIER_SD,
    SMOOTHNESS,
    Fit,
    allow_for_correlation,
    cauchy_weight,
    first_fit,
    interpolate,
    refine,
    smooth,
)
from uwbkit.logtrack.solution import Solution, last_of_each_time
from uwbkit.logtrack.steps import LEAST_STEP_M, sudden_step, suspect_steps
from uwbkit.logtrack.survey import Survey

# Passes of the smoother. On every log tried, more change the track by under 1% of its error.
_FIRST_PASSES, _PASSES_PER_CALIBRATION, _LAST_PASSES = 6, 3, 8
_MAX_CALIBRATIONS = 8
_SETTLED = 0.2  # calibration has settled when it moves the ranges by this share of their noise
_RESTART_M = 0.3  # a larger correction may have misled the first fixes
LEAST_ROUNDS_TO_CALIBRATE = 10  # with fewer, a bias cannot be told from an outlier
_MAX_STEPS = 3
_STEP_EVIDENCE = 5.0  # log odds that a step must earn


def smooth_log(ranges: Ranges, idle_s: np.ndarray, survey: Survey | None = None) -> Solution:
    """The track at the ranges' times and at `idle_s`, which are times with no usable range."""
    calibration = (
        survey.calibration if survey else uncalibrated(len(ranges.site.names), ranges.typical_m)
    )
    fit = _fresh_fit(ranges, calibration)
    if len(ranges) >= LEAST_ROUNDS_TO_CALIBRATE * ranges.round_length:
        known = survey.pools if survey else None
        fit, calibration = _settle(ranges, fit, calibration, known)
        while len(calibration.steps) < _MAX_STEPS:
            stepped = _with_another_step(ranges, fit, calibration, known)
            if stepped is None:
                break
            fit, calibration = _settle(ranges, _fresh_fit(ranges, stepped), stepped, known)
    if survey:  # a survey also sees the bias that a move of the tag would hide
        local_bias_m = max(calibration.local_bias_m, survey.calibration.local_bias_m)
        calibration = replace(calibration, local_bias_m=local_bias_m)
    range_m = calibration.correct(ranges)
    weigh = cauchy_weight
    if survey and survey.shape:
        weigh, range_m = survey.shape, range_m - survey.shape.peak_m
    fit = refine(ranges, range_m, allow_for_correlation(ranges, fit), _LAST_PASSES, weigh)
    return _solution(ranges, range_m, fit, calibration, idle_s)


def _fresh_fit(ranges: Ranges, calibration: Calibration) -> Fit:
    corrected = calibration.applied_to(ranges)
    return refine(ranges, corrected.range_m, first_fit(corrected), _FIRST_PASSES)


def _pools(
    ranges: Ranges, fit: Fit, scale: float, steps: tuple[Step, ...], rows: np.ndarray | slice
) -> Pools:
    split_s = tuple(step.time_s for step in steps)
    return pool_log(
        ranges.select(rows), fit.position_m[rows], fit.noise_m, scale=scale, split_s=split_s
    )


def _settle(
    ranges: Ranges, fit: Fit, calibration: Calibration, known: Pools | None
) -> tuple[Fit, Calibration]:
    for _ in range(_MAX_CALIBRATIONS):
        before_m = calibration.correct(ranges)
        fitting = np.abs(fit.surprise) < POOLED_SD
        pools = _pools(ranges, fit, calibration.scale, calibration.steps, fitting).joined(known)
        calibration = calibrate(pools, len(ranges.site.names), calibration.steps)
        range_m = calibration.correct(ranges)
        moved_m = float(np.quantile(np.abs(range_m - before_m), 0.9))
        if moved_m > _RESTART_M:
            fit = _fresh_fit(ranges, calibration)
        else:
            # Loosen first, or the ranges that were just moved would be taken for outliers.
            loose = replace(fit, noise_m=np.hypot(fit.noise_m, moved_m))
            fit = refine(ranges, range_m, loose, _PASSES_PER_CALIBRATION)
        if moved_m < _SETTLED * fit.noise_m.min():
            break
    return fit, calibration


def _with_another_step(
    ranges: Ranges, fit: Fit, calibration: Calibration, known: Pools | None
) -> Calibration | None:
    """The calibration with the step that best explains the residuals, if one is worth having."""
    suspects = suspect_steps(ranges, fit.residual_m)
    if not suspects:
        return None
    time_s, n_anchors, steps = suspects[0].time_s, len(ranges.site.names), calibration.steps
    rivals = [(Step(suspect.anchor, time_s), _STEP_EVIDENCE) for suspect in suspects[:3]]
    # A move of the tag can pass one anchor's fault to the anchor opposite, but it cannot pass a
    # jump. So an anchor that jumped is tried first, and need only beat having no step.
    if sudden := sudden_step(ranges, calibration.correct(ranges), time_s):
        rivals.insert(0, (suspects[0] if sudden.anchor == suspects[0].anchor else sudden, 0.0))
    splits = (*steps, rivals[0][0], suspects[0])
    pools = _pools(ranges, fit, calibration.scale, splits, slice(None)).joined(known)
    best, to_beat = None, calibrate(pools, n_anchors, steps).log_evidence
    for step, margin in rivals:
        rival = calibrate(pools, n_anchors, (*steps, step))
        if rival.log_evidence > to_beat + margin and abs(rival.steps[-1].size_m) > LEAST_STEP_M:
            best, to_beat = rival, rival.log_evidence
    return best


def _solution(
    ranges: Ranges, range_m: np.ndarray, fit: Fit, calibration: Calibration, idle_s: np.ndarray
) -> Solution:
    n_axes, place = ranges.site.n_axes, np.searchsorted(ranges.time_s, idle_s)
    following = np.minimum(place, len(ranges) - 1)

    def padded(values: np.ndarray, idle: np.ndarray | float) -> np.ndarray:
        return np.insert(values, place, idle, axis=0)

    # An idle time enters the last pass as a range with no weight.
    whole = Ranges(
        padded(ranges.time_s, idle_s),
        padded(ranges.anchor, 0),
        padded(ranges.range_m, ranges.typical_m),
        ranges.site,
    )
    whole_fit = replace(
        fit,
        position_m=padded(fit.position_m, interpolate(idle_s, ranges.time_s, fit.position_m)),
        weight=padded(fit.weight, 0.0),
        process_noise=padded(fit.process_noise, fit.process_noise[following]),
    )
    smoothed, _ = smooth(whole, padded(range_m, 0.0), whole_fit)
    rows = last_of_each_time(whole.time_s)
    time_s = whole.time_s[rows]
    return Solution(
        method="robust smoother",
        time_s=time_s,
        position_m=smoothed.state[rows, :n_axes],
        velocity_m_s=smoothed.state[rows, n_axes:],
        covariance_m2=SMOOTHNESS * smoothed.covariance_m2[rows]
        + _bias_m2(ranges, fit, calibration, time_s),
        residual_m=fit.residual_m,
        rejected=np.abs(fit.surprise) > OUTLIER_SD,
        noise_m=fit.noise_m,
        process_noise=float(np.median(fit.process_noise)),
        calibration=calibration,
    )


def _bias_m2(ranges: Ranges, fit: Fit, calibration: Calibration, time_s: np.ndarray) -> np.ndarray:
    """What the remaining bias adds to the covariance, through the anchors in use at the time."""
    site, n_anchors = ranges.site, len(ranges.site.names)
    size = max(2 * ranges.round_length, n_anchors)
    block = np.arange(len(ranges)) // size
    n_blocks = int(block[-1]) + 1
    say = fit.weight / fit.noise_m[ranges.anchor] ** 2
    say = np.bincount(block * n_anchors + ranges.anchor, say, n_blocks * n_anchors)
    say = ndimage.convolve1d(say.reshape(n_blocks, n_anchors), [1, 2, 3, 2, 1], axis=0)
    middle = np.minimum(np.arange(n_blocks) * size + size // 2, len(ranges) - 1)
    covariance_m2 = np.zeros((n_blocks, site.n_axes, site.n_axes))
    for each, position_m, weight in zip(covariance_m2, fit.position_m[middle], say, strict=True):
        add_bias_covariance(
            each,
            position_m,
            site.position_m,
            site.rise_m,
            weight,
            calibration.covariance,
            calibration.local_bias_m,
        )
    return interpolate(time_s, ranges.time_s[middle], covariance_m2)
