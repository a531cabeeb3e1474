"""The online tracker's compiled loop: interacting multiple models (IMM) of robust EKFs.

Six extended Kalman filters share the smoother's motion model, and each has its own process noise.
For each range, every filter

1. is mixed a little with the combined estimate, since the tag may change how it moves,
2. predicts, and has its probability (its share) multiplied by the range's robust likelihood,
3. is updated, with the innovation's variance divided by the range's robust weight.

The output is the Gaussian that matches the mixture of the filters, with the covariance due to bias
added. This is Blom and Bar-Shalom's IMM, with every model equally likely after a switch.
"""

from typing import Any

import numpy as np

from uwbkit.compiling import compiled, inlined
from uwbkit.geometry import depth_behind
from uwbkit.kalman import N_WHEEL, drive, project, propagate, transition, update
from uwbkit.logtrack.inputs.ranges import LONGEST_RANGE_M, NOISE_FLOOR_M, nlos_m2
from uwbkit.logtrack.model.loss import (
    CAUCHY_WIDTH,
    IGNORED_SD,
    MAD_TO_SD,
    MEAN_WEIGHT,
    OUTLIER_SD,
    skewed,
    weight,
)
from uwbkit.logtrack.model.measurement import distance_of, is_difference, predict_measurement
from uwbkit.logtrack.model.range_model import USUAL_LOCAL_BIAS_M
from uwbkit.logtrack.solve.uncertainty import BIAS_ROUNDS, ErrorBudget, bias_covariance

# In m^2/s^3, from a creeping trolley to a sprinter.
PROCESS_NOISES = np.geomspace(1e-3, 30.0, 6)
# The same for the movement that odometry leaves unexplained: from sound wheels to spinning ones.
SLIP_NOISES = np.geomspace(1e-6, 3.0, 6)
# The mean time between switches of the model, and the cap on a switch's probability in one step.
_MODE_S, _MOST_SWITCH = 30.0, 0.2
# A link's errors are correlated over about this time. So in the filters' probabilities, a range
# that follows sooner counts as that fraction of a range, and at least as _LEAST_WORTH.
_CORRELATED_S, _LEAST_WORTH = 1.0, 0.25
# The share of the second-order variance that a range gets: see `take_one`. The whole would make a
# filter that has lost the tag slow to take ranges again.
_CURVATURE_SHARE = 0.25
# The tag may be lost if this fraction of the last two rounds was rejected.
_LOST_SHARE = 0.3
# It may also be lost this near the limit of `Site.box_m`, where its misfit says nothing of noise.
_NEAR_LIMIT_M = 0.3
_LONGEST_STEP_S = 100.0  # by then the tag may be anywhere

# The columns of a row of the history: a range and its innovation, and from STATE on the position
# (D), velocity (D) and covariance (D * D). The states that odometry adds come last.
TIME, RANGE, NLOS, RESIDUAL, SURPRISE, STATE = range(6)
# What the filter remembers of each anchor: the calibration's offset, the last range with its time
# and how often it has repeated, and the last NLOS probability with its smoothed log odds.
_LINK = ("offset_m", "last_m", "last_s", "n_repeats", "nlos", "log_odds")
LINK = np.dtype([(name, float) for name in _LINK])
_SCALARS = (
    # Settings: the game filter's caution, the ranges in a round, the velocity's decay, the skew.
    *("theta", "round_length", "decay_hz", "skew"),
    # The least step of the noise sd, and whether the tag is at the limit of the site's box.
    *("noise_step", "is_far"),
    # The terms of the calibration in use.
    *("scale", "fade_m", "delay_m", "local_bias_m", "hidden_m"),
    # The last time, usable ranges since the start and in all, and the chance of a mirrored track.
    *("now_s", "age", "n_heard", "mirrored"),
    # Running estimates: the noise, the share of outliers, and the ranges' least and usual change.
    *("noise_m", "rejected", "tick_m", "change_m"),
    # Of the NLOS probabilities: count, mean, and sums of squares about the mean and between steps.
    *("n_nlos", "nlos_mean", "nlos_spread", "nlos_flicker"),
)
# The filter's other state. The first D * D entries of `bias_m2` are the covariance due to bias.
STATUS = np.dtype([*((name, float) for name in _SCALARS), ("bias_m2", float, 9)])
# Row 0 of `filters` holds the filters' probabilities. The other rows are scratch space for P H^T,
# for H, and for the four rows of odometry's slope.
SHARE = 0


@compiled
def take_one(
    time_s: float,
    a: int,
    range_m: float,
    nlos: float,
    wheel_step: Any,
    k: int,
    axes: tuple[int, ...],
    rows: np.ndarray,
    anchor: np.ndarray,
    bank: np.ndarray,
    filters: np.ndarray,
    statuses: np.ndarray,
    links: np.ndarray,
    anchor_m: np.ndarray,
    rise_m: np.ndarray,
    limits: np.ndarray,
    covariance: np.ndarray,
) -> bool:
    """Filter one range into row `k` of the history, and return whether the tag may be lost.

    `rows` and `anchor` are the history. `bank` holds the filters as `uwbkit.kalman` lays them out,
    and then their mixture. `statuses` holds the one STATUS record, since numba is slow to take a
    bare record from Python. `links` has a LINK record for each anchor. The next three are the
    site's, and `covariance` is the calibration's. For an unusable range, the filters only predict.
    So they do for the link -1, which marks a time of the odometry. Without odometry, `wheel_step`
    is None, and numba then compiles none of its code.
    """
    d, n_filters = len(axes), len(PROCESS_NOISES)
    m = 2 * d if wheel_step is None else 2 * d + N_WHEEL
    is_driven = False if wheel_step is None else wheel_step.is_known > 0
    status, link = statuses[0], links[a]
    dt, status.now_s = min(time_s - status.now_s, _LONGEST_STEP_S), time_s
    is_tdoa = is_difference(d, anchor_m)
    is_usable = -LONGEST_RANGE_M * is_tdoa < range_m <= LONGEST_RANGE_M and not _is_stale(
        status, link, range_m
    )
    rows[k, TIME], rows[k, RANGE], anchor[k] = time_s, range_m if is_usable else np.nan, a
    rows[k, RESIDUAL] = rows[k, SURPRISE] = np.nan
    # Calibrate the range.
    if a < 0 or not _nlos_is_correlated(status, link, nlos):
        nlos = 0.0
    if nlos > 0:
        # A classifier's output flickers, so its log odds are smoothed exponentially.
        link.log_odds += 0.6 * (np.log((nlos + 0.01) / (1.01 - nlos)) - link.log_odds)
        nlos = 1 / (1 + np.exp(-link.log_odds))
    else:
        link.log_odds = 0.0
    rows[k, NLOS], range_m = nlos, range_m - link.offset_m - status.delay_m * nlos
    range_m = distance_of(range_m, status.scale, status.fade_m)
    noise_m2 = status.noise_m**2 + nlos_m2(nlos, status.delay_m)
    # Mix, predict and update each filter: steps 1 to 3 above.
    cross_covariance, direction = filters[1], filters[2]
    switch, best_share = min(dt / _MODE_S, _MOST_SWITCH), 0.0
    step = transition(dt, status.decay_hz)
    worth = min(max((time_s - link.last_s) / _CORRELATED_S, _LEAST_WORTH), 1.0)
    link.last_s = time_s
    for f in range(n_filters):
        if dt > 0:
            filters[SHARE, f] += switch * (1 / n_filters - filters[SHARE, f])
            _moment_match(m, bank, f, n_filters, switch / n_filters / filters[SHARE, f])
            q = SLIP_NOISES[f] if is_driven else PROCESS_NOISES[f]
            if wheel_step is not None:
                drive(d, m, bank[f], q, wheel_step, filters[3:])
            propagate(d, m, bank, f, q, step)
        if not is_usable:
            continue
        distance_m = predict_measurement(d, bank[f, 0], anchor_m, a, direction)
        innovation_m = range_m - distance_m
        predicted_m2 = project(d, m, bank, f, direction, cross_covariance)
        # A range's circle bends away from its tangent. With the variance c along the tangent, that
        # adds c^2 / (2 distance^2) to the innovation's variance, and at most c. The bends of a
        # difference's two circles largely cancel.
        across_m2 = -predicted_m2
        for i in range(d):
            across_m2 += bank[f, 1 + i, i]
        bend_m2 = 0.0 if is_tdoa else across_m2 * min(across_m2 / distance_m**2 / 2, 1)
        total_m2 = predicted_m2 + noise_m2 + _CURVATURE_SHARE * bend_m2
        if filters[SHARE, f] > best_share:
            best_share, rows[k, RESIDUAL] = filters[SHARE, f], innovation_m
            rows[k, SURPRISE] = innovation_m / np.sqrt(total_m2)
        # The noise is learned from the surprise above, but the update also allows for local bias.
        # That is the usual one, since a faulty anchor would raise the fitted one and be accepted.
        total_m2 += USUAL_LOCAL_BIAS_M**2
        surprise = innovation_m / np.sqrt(total_m2)
        # The likelihood is a Student-t density with six degrees of freedom. The surprise is capped,
        # because outliers come in runs and a filter must gain nothing by bending towards them.
        misfit = 1 + min(surprise**2, OUTLIER_SD**2) / CAUCHY_WIDTH**2
        filters[SHARE, f] *= np.exp(-worth / 2 * np.log(total_m2 * misfit**7))
        robust_weight = min(weight(skewed(surprise, status.skew)) / MEAN_WEIGHT, 1.0)
        if robust_weight > 0:
            # The measurement variance at which the innovation's variance is total / weight. With
            # theta = 0, the gain below is Kalman's, and otherwise it is that of Zeng's game filter.
            error_m2 = total_m2 / robust_weight - predicted_m2
            theta = min(status.theta, error_m2 / predicted_m2)  # see feasible_theta
            gain = 1 / (error_m2 + (1 - theta) * predicted_m2)
            update(m, bank, f, cross_covariance, gain * innovation_m, gain * (1 - theta))
            depth_m = depth_behind(d, bank[f, 0], limits)
            if depth_m > 0:
                _mirror(d, bank[f], limits[1], depth_m)
        for i in range(d * is_tdoa):  # only differences are confined to the site's box
            bank[f, 0, i] = min(max(bank[f, 0, i], limits[2, i]), limits[3, i])
    # Write the mixture into the history, with the covariance due to bias.
    _blend(m, bank, filters)
    for i in range(m):
        rows[k, STATE + i + d * d * (i >= 2 * d)] = bank[n_filters, 0, i]
    status.is_far = 0.0
    for i in range(d * is_tdoa):
        at_m = rows[k, STATE + i] = min(max(rows[k, STATE + i], limits[2, i]), limits[3, i])
        status.is_far += min(at_m - limits[2, i], limits[3, i] - at_m) < _NEAR_LIMIT_M
    if is_usable:
        if not status.is_far:
            _learn_noise(status, abs(rows[k, SURPRISE]), status.noise_m**2 / noise_m2)
        window = BIAS_ROUNDS * int(status.round_length)
        # The covariance due to bias is costly and changes slowly: renew it every two rounds.
        if status.age < window or status.age % (window // 2) == 0:
            recent = slice(k - int(min(status.age, k, window - 1)), k + 1)
            noise_m = np.full(len(anchor_m), status.noise_m)
            budget = ErrorBudget(
                anchor_m,
                rise_m,
                limits,
                noise_m,
                covariance,
                status.local_bias_m,
                status.hidden_m,
                0,
                is_driven,
            )
            residual_m, here_m = rows[recent, RESIDUAL].copy(), bank[n_filters, 0]
            blocked_m2 = nlos_m2(rows[recent, NLOS].copy(), status.delay_m)
            bias_m2, status.mirrored = bias_covariance(
                axes, here_m, anchor[recent], residual_m, blocked_m2, budget, status.mirrored
            )
            for i in range(d * d):
                status.bias_m2[i] = bias_m2[i // d, i % d]
        status.age += 1
    for i in range(d * d):
        rows[k, STATE + 2 * d + i] = bank[n_filters, 1 + i // d, i % d] + status.bias_m2[i]
    return is_usable and (status.rejected > _LOST_SHARE or status.is_far > 0)


@compiled
def take_many(
    time_s: np.ndarray,
    anchor: np.ndarray,
    range_m: np.ndarray,
    nlos: np.ndarray,
    wheel_steps: np.ndarray | None,
    out: np.ndarray,
    first: int,
    n_due: int,
    n_unchecked: int,
    *arguments: Any,
) -> tuple[int, int, bool]:
    """Call `take_one` on each row, and copy its result to `out`.

    It stops after `n_due` ranges, or at one after which the tag may be lost, unless that is among
    the first `n_unchecked`. It returns the rows taken, the ranges among them, and whether the tag
    may be lost. A time of the odometry is no range, and leaves nothing in the history.
    """
    n, rows = 0, arguments[1]
    for k in range(len(time_s)):
        step = None if wheel_steps is None else wheel_steps[k]
        is_lost = take_one(time_s[k], anchor[k], range_m[k], nlos[k], step, first + n, *arguments)
        for j in range(out.shape[1]):
            out[k, j] = rows[first + n, j]
        n += anchor[k] >= 0
        if n == n_due or (is_lost and n > n_unchecked):
            return k + 1, n, is_lost and n > n_unchecked
    return len(time_s), n, False


@inlined
def _is_stale(status: Any, link: Any, range_m: float) -> bool:
    """Whether a range repeats its anchor's last more often than chance allows.

    A fresh range repeats with a probability of about the resolution over the usual change.
    """
    change_m, link.last_m = abs(range_m - link.last_m), range_m
    link.n_repeats = link.n_repeats + 1 if change_m == 0 else 0
    if change_m > 1e-6:
        status.tick_m = min(status.tick_m, change_m)
        clipped_m = min(change_m, 3 * status.change_m + status.tick_m)
        status.change_m += (clipped_m - status.change_m) / 20
    chance = status.tick_m / status.change_m
    return change_m == 0 and chance < 0.5 and chance**link.n_repeats < 0.02


@inlined
def _nlos_is_correlated(status: Any, link: Any, nlos: float) -> bool:
    """Whether the successive NLOS probabilities of a link are significantly correlated.

    Obstacles stay for a while, so probabilities with no correlation say nothing about them. The
    test is rho * sqrt(n) > 3, where rho is the autocorrelation at a lag of one range.
    """
    last, link.nlos = link.nlos, nlos
    if not np.isnan(last):
        status.n_nlos += 1
        apart = nlos - status.nlos_mean
        status.nlos_mean += apart / status.n_nlos
        status.nlos_spread += apart * (nlos - status.nlos_mean)
        status.nlos_flicker += (nlos - last) ** 2 / 2
    lasting = status.nlos_spread - status.nlos_flicker  # over the spread: a correlation
    return bool(lasting * np.sqrt(status.n_nlos) > 3 * status.nlos_spread)


@inlined
def _moment_match(m: int, bank: np.ndarray, f: int, other: int, part: float) -> None:
    """Replace belief `f` by the Gaussian that matches (1 - part) * itself + part * `other`."""
    for i in range(m):
        apart = (1 - part) * (bank[other, 0, i] - bank[f, 0, i])
        for j in range(i + 1):
            between = apart * (bank[other, 0, j] - bank[f, 0, j])
            bank[f, 1 + i, j] += part * (bank[other, 1 + i, j] - bank[f, 1 + i, j] + between)
            bank[f, 1 + j, i] = bank[f, 1 + i, j]
    for i in range(m):
        bank[f, 0, i] += part * (bank[other, 0, i] - bank[f, 0, i])


@inlined
def _blend(m: int, bank: np.ndarray, filters: np.ndarray) -> None:
    """Make the last belief the mixture of the filters, whose shares then add up to one."""
    n_filters, total = len(bank) - 1, 0.0
    for f in range(n_filters):
        total += filters[SHARE, f]
        _moment_match(m, bank, n_filters, f, filters[SHARE, f] / total if f else 1.0)
    for f in range(n_filters):
        filters[SHARE, f] = filters[SHARE, f] / total + 1e-30


@compiled
def _reflect(d: int, flat: np.ndarray, first: int, step: int, normal: np.ndarray) -> None:
    """Apply v <- v - 2 (v . normal) normal to D entries of `flat`, `step` apart."""
    along = 0.0
    for i in range(d):
        along += flat[first + i * step] * normal[i]
    for i in range(d):
        flat[first + i * step] -= 2 * along * normal[i]


@compiled
def _mirror(d: int, belief: np.ndarray, normal: np.ndarray, depth_m: float) -> None:
    """Reflect the mean and covariance of a filter that is `depth_m` behind the anchors' plane."""
    m = belief.shape[1]
    for half in (0, d):
        for row in range(1 - half // d, m + 1):
            _reflect(d, belief.reshape(-1), row * m + half, 1, normal)
        for column in range(m):
            _reflect(d, belief.reshape(-1), (1 + half) * m + column, m, normal)
    for i in range(d):
        belief[0, i] += 2 * depth_m * normal[i]


@inlined
def _learn_noise(status: Any, surprise: float, noise_share: float) -> None:
    """Update the running estimates of the noise sd and of the fraction of outliers.

    The sd steps up if the absolute surprise is above a Gaussian's median, and down if it is below.
    `noise_share` is the fraction of this range's variance that is noise, and scales the step.
    """
    status.n_heard += 1
    status.rejected += ((surprise > OUTLIER_SD) - status.rejected) / (2 * status.round_length)
    # Large surprises are ignored, or one faulty anchor would raise the noise until it was accepted.
    # If most ranges are rejected, the noise really is too low, and only wild ones are ignored.
    if surprise < (IGNORED_SD if status.rejected > 0.5 else 0.7 * OUTLIER_SD):
        step = 1 + noise_share**2 * max(status.noise_step, 2 / (status.n_heard + 10))
        status.noise_m *= step if surprise * MAD_TO_SD > 1 else 1 / step
        status.noise_m = max(status.noise_m, NOISE_FLOOR_M)
