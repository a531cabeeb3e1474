"""The compiled loop of the causal tracker: an interacting bank of robust extended Kalman filters.

Each filter has its own process noise, and a share that follows how well it predicts. The answer
is the bank's mean. The tag may change its manner at any time, so each filter is drawn a little
towards that mean at every step (Blom and Bar-Shalom's interacting multiple models).
"""

from typing import Any

import numpy as np

from uwbkit.compiling import compiled, inlined
from uwbkit.geometry import depth_behind, sight_one
from uwbkit.kalman import predict, project, update
from uwbkit.logtrack.bias import ROUNDS_IN_A_SPELL, Doubt, bias_covariance
from uwbkit.logtrack.loss import (
    CAUCHY_WIDTH,
    IGNORED_SD,
    MAD_TO_SD,
    MEAN_WEIGHT,
    OUTLIER_SD,
    weight,
)
from uwbkit.logtrack.ranges import LONGEST_RANGE_M, NOISE_FLOOR_M
from uwbkit.logtrack.terms import distance_of, scatter_m2

PROCESS_NOISES = np.geomspace(2e-4, 60.0, 8)  # m^2/s^3: from a creeping trolley to a sprinter
_MANNER_S, _MOST_RESTLESS = 10.0, 0.2  # how long a manner lasts; the most that one step may mix
_COAST_S, _HALT_S = 0.5, 1.5  # a tag unheard for the first is expected to stop within the second
_LOST_SHARE = 0.3  # of the last two rounds, rejected
_LONGEST_STEP_S = 100.0  # by then the tag may be anywhere

# Columns of a row: a range, its fate, and then position (D), velocity (D) and covariance (D * D).
TIME, RANGE, NLOS, RESIDUAL, SURPRISE, STATE = range(6)
# Rows of the table of anchors.
OFFSET, RISE, LAST, REPEATS, VERDICT, ODDS, N_FACTS = range(7)
# Entries of the status: of the set-up, and of the ranges so far. The bias's covariance follows.
SCALE, FADE, DELAY, LOCAL_BIAS, HIDDEN, THETA, ROUND = range(7)
NOW, AGE, HEARD, NOISE, REJECTED, TICK, CHANGE, COASTED = range(7, 15)
N_VERDICTS, VERDICT_MEAN, VERDICT_SPREAD, VERDICT_FLICKER, BIAS = range(15, 20)
# The first row of `filters` is their shares. The others are room to work in.
SHARE = 0


@compiled
def take_one(
    time_s: float,
    a: int,
    range_m: float,
    nlos: float,
    k: int,
    axes: tuple[int, ...],
    rows: np.ndarray,
    anchor: np.ndarray,
    bank: np.ndarray,
    filters: np.ndarray,
    status: np.ndarray,
    table: np.ndarray,
    anchor_m: np.ndarray,
    plane: np.ndarray,
    covariance: np.ndarray,
) -> bool:
    """Take a range into row `k`, and return whether the tag may be lost.

    The last belief of the `bank` is the mean of the others. An unusable range only predicts.
    """
    d, m, n_filters = len(axes), 2 * len(axes), len(PROCESS_NOISES)
    dt, status[NOW] = min(time_s - status[NOW], _LONGEST_STEP_S), time_s
    is_usable = 0 < range_m <= LONGEST_RANGE_M and not _is_stale(status, table, a, range_m)
    status[COASTED] = 0.0 if is_usable else status[COASTED] + dt
    rows[k, TIME], rows[k, RANGE], anchor[k] = time_s, range_m if is_usable else np.nan, a
    rows[k, RESIDUAL] = rows[k, SURPRISE] = np.nan
    if not _verdicts_last(status, table, a, nlos):
        nlos = 0.0
    if nlos > 0:  # a classifier's verdict flickers, so its log odds are smoothed
        table[ODDS, a] += 0.6 * (np.log((nlos + 0.01) / (1.01 - nlos)) - table[ODDS, a])
        nlos = 1 / (1 + np.exp(-table[ODDS, a]))
    else:
        table[ODDS, a] = 0.0
    rows[k, NLOS], range_m = nlos, range_m - table[OFFSET, a] - status[DELAY] * nlos
    range_m = distance_of(range_m, status[SCALE], status[FADE])
    noise_m2 = status[NOISE] ** 2 + scatter_m2(nlos, status[DELAY])
    reach, direction = filters[1], filters[2]
    restless, lead = min(dt / _MANNER_S, _MOST_RESTLESS), 0.0
    for f in range(n_filters):
        if dt > 0:
            filters[SHARE, f] += restless * (1 / n_filters - filters[SHARE, f])
            _mix(m, bank, f, n_filters, restless / n_filters / filters[SHARE, f])
            predict(d, m, bank, f, PROCESS_NOISES[f], dt)
        if not is_usable:
            for i in range(d * (status[COASTED] > _COAST_S)):
                bank[f, 0, d + i] *= np.exp(-dt / _HALT_S)
            continue
        innovation_m = range_m - sight_one(d, bank[f, 0], anchor_m, a, direction)
        spread_m2 = project(d, m, bank, f, direction, reach)
        total_m2 = spread_m2 + noise_m2
        surprise = innovation_m / np.sqrt(total_m2)
        if filters[SHARE, f] > lead:
            lead, rows[k, RESIDUAL], rows[k, SURPRISE] = filters[SHARE, f], innovation_m, surprise
        # Outliers come in runs, and a filter must gain nothing by bending towards them.
        misfit = 1 + min(surprise**2, OUTLIER_SD**2) / CAUCHY_WIDTH**2
        filters[SHARE, f] /= np.sqrt(total_m2 * misfit) * misfit**3  # about exp(-loss)
        trust = min(weight(surprise) / MEAN_WEIGHT, 1.0)
        if trust > 0:
            error_m2 = total_m2 / trust - spread_m2
            theta = min(status[THETA], error_m2 / spread_m2)  # see feasible_theta
            gain = 1 / (error_m2 + (1 - theta) * spread_m2)
            update(m, bank, f, reach, gain * innovation_m, gain * (1 - theta))
            _keep_to_side(d, bank, f, plane)
    _blend(m, bank, filters)
    for i in range(m):
        rows[k, STATE + i] = bank[n_filters, 0, i]
    if is_usable:
        _learn_noise(status, abs(rows[k, SURPRISE]), status[NOISE] ** 2 / noise_m2)
        spell = ROUNDS_IN_A_SPELL * int(status[ROUND])
        if status[AGE] < spell or status[AGE] % (spell // 2) == 0:
            recent = slice(k - int(min(status[AGE], k, spell - 1)), k + 1)
            noise_m = np.full(len(anchor_m), status[NOISE])
            doubt = Doubt(
                anchor_m, table[RISE], noise_m, covariance, status[LOCAL_BIAS], status[HIDDEN], 0
            )
            residual_m = rows[recent, RESIDUAL].copy()
            blocked_m2 = scatter_m2(rows[recent, NLOS].copy(), status[DELAY])
            bias_m2 = bias_covariance(
                axes, bank[n_filters, 0, :d], anchor[recent], residual_m, blocked_m2, doubt
            )
            for i in range(d * d):
                status[BIAS + i] = bias_m2[i // d, i % d]
        status[AGE] += 1
    for i in range(d * d):
        rows[k, STATE + m + i] = bank[n_filters, 1 + i // d, i % d] + status[BIAS + i]
    return is_usable and status[REJECTED] > _LOST_SHARE


@compiled
def take_many(
    time_s: np.ndarray,
    anchor: np.ndarray,
    range_m: np.ndarray,
    nlos: np.ndarray,
    first: int,
    n_calm: int,
    *memory: Any,
) -> tuple[int, bool]:
    """`take_one` in turn, until the tag may be lost after the first `n_calm`. Returns the count."""
    for k in range(len(time_s)):
        if take_one(time_s[k], anchor[k], range_m[k], nlos[k], first + k, *memory) and k >= n_calm:
            return k + 1, True
    return len(time_s), False


@inlined
def _is_stale(status: np.ndarray, table: np.ndarray, a: int, range_m: float) -> bool:
    """A fresh range repeats with a chance of about the resolution over the usual change."""
    change_m, table[LAST, a] = abs(range_m - table[LAST, a]), range_m
    table[REPEATS, a] = table[REPEATS, a] + 1 if change_m == 0 else 0
    if change_m > 1e-6:
        status[TICK] = min(status[TICK], change_m)
        status[CHANGE] += (min(change_m, 3 * status[CHANGE] + status[TICK]) - status[CHANGE]) / 20
    chance = status[TICK] / status[CHANGE]
    return change_m == 0 and chance < 0.5 and chance ** table[REPEATS, a] < 0.02


@inlined
def _verdicts_last(status: np.ndarray, table: np.ndarray, a: int, nlos: float) -> bool:
    """Whether a link's probability of being blocked resembles its last, more than chance allows.

    Obstacles stay for a while, so probabilities that do not can know nothing of them.
    """
    last, table[VERDICT, a] = table[VERDICT, a], nlos
    if not np.isnan(last):
        status[N_VERDICTS] += 1
        apart = nlos - status[VERDICT_MEAN]
        status[VERDICT_MEAN] += apart / status[N_VERDICTS]
        status[VERDICT_SPREAD] += apart * (nlos - status[VERDICT_MEAN])
        status[VERDICT_FLICKER] += (nlos - last) ** 2 / 2
    lasting = status[VERDICT_SPREAD] - status[VERDICT_FLICKER]  # over the spread: a correlation
    return bool(lasting * np.sqrt(status[N_VERDICTS]) > 3 * status[VERDICT_SPREAD])


@inlined
def _mix(m: int, bank: np.ndarray, f: int, other: int, part: float) -> None:
    """Make belief `f` the Gaussian that matches a mixture with this `part` of the `other`."""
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
        _mix(m, bank, n_filters, f, filters[SHARE, f] / total if f else 1.0)
    for f in range(n_filters):
        filters[SHARE, f] = filters[SHARE, f] / total + 1e-30


@inlined
def _keep_to_side(d: int, bank: np.ndarray, f: int, plane: np.ndarray) -> None:
    """Mirror a filter that has crossed the anchors' plane."""
    depth_m = depth_behind(d, bank[f, 0], plane)
    if depth_m > 0:
        _mirror(d, bank[f], plane[1], depth_m)


@compiled
def _reflect(d: int, flat: np.ndarray, first: int, step: int, normal: np.ndarray) -> None:
    along = 0.0
    for i in range(d):
        along += flat[first + i * step] * normal[i]
    for i in range(d):
        flat[first + i * step] -= 2 * along * normal[i]


@compiled
def _mirror(d: int, belief: np.ndarray, normal: np.ndarray, depth_m: float) -> None:
    m = 2 * d
    for half in (0, d):
        for row in range(1 - half // d, m + 1):
            _reflect(d, belief.reshape(-1), row * m + half, 1, normal)
        for column in range(m):
            _reflect(d, belief.reshape(-1), (1 + half) * m + column, m, normal)
    for i in range(d):
        belief[0, i] += 2 * depth_m * normal[i]


@inlined
def _learn_noise(status: np.ndarray, surprise: float, say: float) -> None:
    """A running median of the noise, and a running share of outliers.

    A range has a `say` in the noise as far as that is its whole variance.
    """
    status[HEARD] += 1
    status[REJECTED] += ((surprise > OUTLIER_SD) - status[REJECTED]) / (2 * status[ROUND])
    # One faulty anchor must not raise the noise until it is believed. All of them together must,
    # unless they are wild.
    if surprise < (IGNORED_SD if status[REJECTED] > 0.5 else 0.7 * OUTLIER_SD):
        step = 1 + say**2 * max(0.01, 2 / (status[HEARD] + 10))
        status[NOISE] *= step if surprise * MAD_TO_SD > 1 else 1 / step
        status[NOISE] = max(status[NOISE], NOISE_FLOOR_M)
