"""The compiled loop of the causal tracker.

A bank of extended Kalman filters, one for each process noise, takes every range. The answer is
their mean, weighted by how well each has lately predicted. Rare work (starting, restarting and
calibrating) is left to `uwbkit.logtrack.online`, to which the loop returns when some is due.

numba freezes the imported constants: after editing one, touch this file to renew its cache.
"""

import numpy as np
from numba import njit

from uwbkit.logtrack.pools import POOLED_SD
from uwbkit.logtrack.ranges import NOISE_FLOOR_M
from uwbkit.logtrack.smoother import CAUCHY_WIDTH, IGNORED_SD, MEAN_WEIGHT, OUTLIER_SD, SMOOTHNESS

PROCESS_NOISES = np.geomspace(2e-4, 60.0, 8)  # m^2/s^3: from a creeping trolley to a sprinter
_MEMORY_ROUNDS = 40  # over which the filters are compared
_HOPELESS = 25.0  # a filter this far behind in log likelihood starts again from the best one
_SLOWEST_LEARNING = 0.02  # step of the running median that follows the range noise
_MEDIAN_SURPRISE = 0.6745  # of a standard normal's size
_NOISIEST = 2.0  # times the pooled noise: any more, and an anchor could be ignored unnoticed
_ALARM_SHARE = 0.3  # of recent ranges rejected
_FAR_M2 = 1e6  # a position this uncertain is unknown, and need grow no further

# Columns of a row: a range, its fate, and then position (D), velocity (D) and covariance (D * D).
TIME, ANCHOR, RANGE, RESIDUAL, SURPRISE, STATE = range(6)
# Rows of the table of anchors.
OFFSET, NOISE, SAY, HEARD, SUSPECT, N_FACTS = range(6)
# Entries of the status.
NOW, SCALE, LOCAL_BIAS, POOLED_NOISE, COUNT, REJECTED, ALARM, THETA, ROUND, N_STATUS = range(10)


@njit(cache=True, error_model="numpy")
def add_bias_covariance(
    out_m2: np.ndarray,
    position_m: np.ndarray,
    anchor_m: np.ndarray,
    rise_m: np.ndarray,
    say: np.ndarray,
    calibration_covariance: np.ndarray,
    local_bias_m: float,
) -> None:
    """Add to `out_m2` (D, D) the covariance of the position error that biased ranges cause.

    A bias lasts longer than any filter's memory, so it moves the track as it would move a least
    squares fix that weights each anchor by its `say` (A,).
    """
    n_anchors, d = anchor_m.shape
    system = np.zeros((d, d + n_anchors + 1))  # the normal matrix, then a column for each bias
    for a in range(n_anchors):
        squared = rise_m[a] ** 2 + 1e-18
        for i in range(d):
            squared += (position_m[i] - anchor_m[a, i]) ** 2
        for i in range(d):
            pull = say[a] * (position_m[i] - anchor_m[a, i])
            system[i, d + a] = pull / np.sqrt(squared)
            system[i, d + n_anchors] += pull
            system[i, i] += 1e-5 * say[a] + 1e-12
            for j in range(d):
                system[i, j] += pull * (position_m[j] - anchor_m[a, j]) / squared
    for c in range(d):
        for i in range(d):
            factor = (system[i, c] - (i == c)) / system[c, c]
            if i != c:
                for j in range(system.shape[1]):
                    system[i, j] -= factor * system[c, j]
    for i in range(d):
        for a in range(n_anchors + 1):
            spread = local_bias_m**2 * system[i, d + a] if a < n_anchors else 0.0
            for b in range(n_anchors + 1):
                spread += system[i, d + b] * calibration_covariance[b, a]
            for j in range(d):
                out_m2[i, j] += spread * system[j, d + a] / (system[i, i] * system[j, j])


@njit(cache=True, error_model="numpy")
def take_ranges(
    axes: tuple[int, ...],
    rows: np.ndarray,
    first: int,
    end: int,
    bank: np.ndarray,
    score: np.ndarray,
    status: np.ndarray,
    table: np.ndarray,
    anchor_m: np.ndarray,
    rise_m: np.ndarray,
    plane: np.ndarray,
    calibration_covariance: np.ndarray,
    bias_m2: np.ndarray,
) -> int:
    """Fill in `rows[first:end]`, and return where it stopped: early if it newly raised the alarm.

    `bank[f, 0]` is filter f's state and `bank[f, 1:]` its covariance. `plane` (2, D) holds a point
    of the anchors' plane and the normal to the tag's side, or zeros. A NaN range only predicts.
    """
    d, m, n_filters = len(axes), 2 * len(axes), len(bank)
    ph, away = np.empty(m), np.empty(d)
    memory = 1 - 1 / (_MEMORY_ROUNDS * status[ROUND])
    for k in range(first, end):
        dt, status[NOW] = rows[k, TIME] - status[NOW], rows[k, TIME]
        a, best, alarm = int(rows[k, ANCHOR]), np.argmax(score), False
        range_m = (rows[k, RANGE] - table[OFFSET, a]) / (1 + status[SCALE])
        noise_m = max(table[NOISE, a], status[POOLED_NOISE])
        rows[k, RESIDUAL] = rows[k, SURPRISE] = np.nan
        for f in range(n_filters):
            if dt > 0:
                _predict(d, bank, f, PROCESS_NOISES[f], dt)
            if np.isnan(range_m):
                continue
            squared, along, everywhere = rise_m[a] ** 2 + 1e-18, 0.0, 0.0
            for i in range(d):
                away[i] = bank[f, 0, i] - anchor_m[a, i]
                squared += away[i] ** 2
            distance = np.sqrt(squared)
            for i in range(m):
                ph[i] = 0.0
                for j in range(d):
                    ph[i] += bank[f, 1 + i, j] * away[j]
                ph[i] /= distance
            for i in range(d):
                along += away[i] * ph[i] / distance
                everywhere += bank[f, 1 + i, i]
            # The second-order term: doubt across the line of sight also blurs the range.
            # It is capped, or a vague filter would ignore its ranges and grow vaguer still.
            across = max(everywhere - along, 0.0)
            blur = across**2 / (2 * squared + across)
            total = along + noise_m**2 + min(blur, noise_m**2 + along / 100)
            innovation = range_m - distance
            z2 = innovation**2 / total
            weight = max(1 - z2 / IGNORED_SD**2, 0.0) / (1 + z2 / CAUCHY_WIDTH**2)
            # Outliers come in runs. A filter must gain nothing by bending to a suspect anchor.
            suspicion = table[SUSPECT, a]
            weight *= 1 - suspicion * (1 - weight)
            fit = 1 + min(z2, OUTLIER_SD**2 / (1 + 4 * suspicion)) / CAUCHY_WIDTH**2
            score[f] = memory * score[f] - 0.5 * np.log(total * fit**7)  # Student's t
            if f == best:
                rows[k, RESIDUAL], rows[k, SURPRISE] = innovation, innovation / np.sqrt(total)
                alarm = blur > noise_m**2
            if weight > 0:
                noise_m2 = total / min(weight / MEAN_WEIGHT, 1.0) - along
                theta = min(status[THETA], noise_m2 / max(along, 1e-18))  # see feasible_theta
                gain = 1 / (noise_m2 + (1 - theta) * along)
                for i in range(m):
                    bank[f, 0, i] += ph[i] * gain * innovation
                    for j in range(m):
                        bank[f, 1 + i, j] -= (1 - theta) * gain * (ph[i] * ph[j])
                _keep_to_side(d, bank, f, plane)
        if not np.isnan(range_m):
            _learn_noise(status, table, a, noise_m, abs(rows[k, SURPRISE]))
            alarm = alarm or status[REJECTED] > _ALARM_SHARE
        _blend(d, bank, score, rows, k)
        if not np.isnan(range_m) and (status[COUNT] < 100 or status[COUNT] % status[ROUND] == 0):
            bias_m2[:] = 0.0
            position_m, say = rows[k, STATE : STATE + d], table[SAY]
            add_bias_covariance(
                bias_m2,
                position_m,
                anchor_m,
                rise_m,
                say,
                calibration_covariance,
                status[LOCAL_BIAS],
            )
        for i in range(d):
            for j in range(d):
                rows[k, STATE + m + d * i + j] += bias_m2[i, j]
        if alarm and not status[ALARM]:
            status[ALARM] = 1.0
            return k + 1
    return end


@njit(cache=True, inline="always")
def _predict(d: int, bank: np.ndarray, f: int, q: float, dt: float) -> None:
    if bank[f, 1, 0] > _FAR_M2:
        return
    dt = min(dt, (3 * _FAR_M2 / q) ** (1 / 3)) if dt > 10 else dt
    for i in range(d):
        for j in range(2 * d):
            bank[f, 1 + i, j] += dt * bank[f, 1 + d + i, j]
    for i in range(2 * d + 1):
        for j in range(d):
            bank[f, i, j] += dt * bank[f, i, d + j]
    for i in range(d):
        bank[f, 1 + i, i] += q * dt * dt * dt / 3
        bank[f, 1 + i, d + i] += q * dt * dt / 2
        bank[f, 1 + d + i, i] += q * dt * dt / 2
        bank[f, 1 + d + i, d + i] += q * dt


@njit(cache=True, inline="always")
def _keep_to_side(d: int, bank: np.ndarray, f: int, plane: np.ndarray) -> None:
    """Mirror a filter that has crossed the anchors' plane: its state, and its covariance too."""
    depth_m = 0.0
    for i in range(d):
        depth_m += (bank[f, 0, i] - plane[0, i]) * plane[1, i]
    if depth_m >= 0:
        return
    for i in range(d):
        bank[f, 0, i] -= plane[0, i]
    for half in (0, d):
        for row in range(2 * d + 1):
            part = 0.0
            for i in range(d):
                part += bank[f, row, half + i] * plane[1, i]
            for i in range(d):
                bank[f, row, half + i] -= 2 * part * plane[1, i]
        for column in range(2 * d):
            part = 0.0
            for i in range(d):
                part += bank[f, 1 + half + i, column] * plane[1, i]
            for i in range(d):
                bank[f, 1 + half + i, column] -= 2 * part * plane[1, i]
    for i in range(d):
        bank[f, 0, i] += plane[0, i]


@njit(cache=True, inline="always")
def _learn_noise(
    status: np.ndarray, table: np.ndarray, a: int, noise_m: float, surprise: float
) -> None:
    """Running medians of the noise, pooled and for anchor `a`, and of each anchor's say."""
    status[COUNT] += 1
    table[HEARD, a] += 1
    status[REJECTED] += ((surprise > OUTLIER_SD) - status[REJECTED]) / (2 * status[ROUND])
    table[SUSPECT, a] += ((surprise > POOLED_SD) - table[SUSPECT, a]) / 2
    # One faulty anchor must not raise the noise until it is believed. All of them together must.
    if surprise < POOLED_SD or status[REJECTED] > 0.5:
        size_m = surprise * noise_m / _MEDIAN_SURPRISE
        pooled_m, own_m = status[POOLED_NOISE], table[NOISE, a]
        step = 1 + max(_SLOWEST_LEARNING / 2, 2 / (status[COUNT] + 10))
        status[POOLED_NOISE] = max(
            pooled_m * step if size_m > pooled_m else pooled_m / step, NOISE_FLOOR_M
        )
        step = 1 + max(_SLOWEST_LEARNING, 2 / (table[HEARD, a] + 20))
        own_m = own_m * step if size_m > own_m else own_m / step
        table[NOISE, a] = min(max(own_m, NOISE_FLOOR_M), _NOISIEST * pooled_m)
    for other in range(table.shape[1]):
        table[SAY, other] *= 1 - 1 / (5 * status[ROUND])
    table[SAY, a] += 1 / (noise_m**2 * (1 + (surprise / CAUCHY_WIDTH) ** 2))


@njit(cache=True, inline="always")
def _blend(d: int, bank: np.ndarray, score: np.ndarray, rows: np.ndarray, k: int) -> None:
    """Write the bank's mean and covariance into row `k`, and revive its hopeless filters."""
    m, best, total = 2 * d, np.argmax(score), 0.0
    for i in range(m + d * d):
        rows[k, STATE + i] = 0.0
    for f in range(len(bank)):
        behind = score[best] - score[f]
        if behind > _HOPELESS:
            score[f] = score[best] - _HOPELESS / 2
            for i in range(m):
                bank[f, 0, i] = bank[best, 0, i]
                if f < best:  # a stiff filter must not be sure of a state that it was handed
                    for j in range(m):
                        bank[f, 1 + i, j] = bank[best, 1 + i, j]
        elif behind < _HOPELESS / 3:
            share = np.exp(-behind)
            total += share
            for i in range(m):
                rows[k, STATE + i] += share * (bank[f, 0, i] - bank[best, 0, i])
            for i in range(d):
                for j in range(d):
                    apart = (bank[f, 0, i] - bank[best, 0, i]) * (bank[f, 0, j] - bank[best, 0, j])
                    rows[k, STATE + m + d * i + j] += share * (
                        SMOOTHNESS * bank[f, 1 + i, j] + apart
                    )
    for i in range(m + d * d):
        rows[k, STATE + i] /= total
    for i in range(m):
        rows[k, STATE + i] += bank[best, 0, i]
