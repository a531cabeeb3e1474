"""The one Kalman kernel, and the fixed-interval smoother that is built on it.

The state is D positions, D velocities and any constants, m in all. Along each axis the velocity is
an Ornstein-Uhlenbeck process,

    dv/dt = -decay * v + white noise of spectral density q,

which with no decay is the usual constant-velocity model. An update measures the position along a
direction, which is what a range does once it is linearised. The steps work in place on belief `f`
of a `bank` (F, m + 1, m): row 0 is its mean, and the other rows its covariance.

With wheel odometry the state has five more entries, and `drive` adds to the time update. The
velocity is then only the part that the wheels do not explain.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from uwbkit.compiling import compiled, inlined

Transition: TypeAlias = tuple[float, float, float, float, float]

# What odometry says of one step. The move and the change of velocity are complex numbers, forward +
# i * left, in the robot's frame at the middle of the step. The rates are those at its end.
WHEEL_STEP = np.dtype(
    [("move_m", complex), ("change_m_s", complex)]
    + [(name, float) for name in ("turn_rad", "lapse_s", "speed_m_s", "turn_rad_s", "is_known")]
)
# The prior sd of the states that odometry adds: the heading vector's x and y, the turn rate's bias
# (rad/s) and relative error of scale, and the delay (s).
WHEEL_SD = np.array([0.7, 0.7, 0.02, 0.05, 0.2])
N_WHEEL = len(WHEEL_SD)
# Wheels that slip spoil the heading too, whose variance grows at this multiple of q, in SI units.
_HEADING_PER_Q = 1.0
# Even sound odometry errs by 3 mm in a metre, and by 0.01 rad in a radian. These are the variances.
_MOVE_M2_PER_M, _TURN_RAD2_PER_RAD = 1e-5, 1e-4
_BLIND_RAD2_S = 1.0  # how fast the heading is forgotten while there is no odometry


@compiled
def transition(dt: float, decay_hz: float) -> Transition:
    """One axis's F = [[1, f_pv], [0, f_vv]] and Q / q, as (f_pv, f_vv, q_pp, q_pv, q_vv)."""
    x = decay_hz * dt
    if x < 1e-3:  # the exact form would lose its digits, so take the start of its series
        f_pv, q_pp = dt * (1 - x / 2 + x * x / 6), dt**3 * (1 / 3 - x / 4 + 7 * x * x / 60)
    else:
        f_pv = -math.expm1(-x) / decay_hz
        q_pp = (dt - f_pv - decay_hz * f_pv**2 / 2) / decay_hz**2
    f_vv = 1 - decay_hz * f_pv
    return f_pv, f_vv, q_pp, f_pv**2 / 2, f_pv * (1 + f_vv) / 2


@inlined
def propagate(d: int, m: int, bank: np.ndarray, f: int, q: float, step: Transition) -> None:
    """The time update: x <- F x and P <- F P F^T + Q."""
    f_pv, f_vv, q_pp, q_pv, q_vv = step
    for i in range(d):
        for j in range(m):
            bank[f, 1 + i, j] += f_pv * bank[f, 1 + d + i, j]
            bank[f, 1 + d + i, j] *= f_vv
    for i in range(m + 1):
        for j in range(d):
            bank[f, i, j] += f_pv * bank[f, i, d + j]
            bank[f, i, d + j] *= f_vv
    for i in range(d):
        bank[f, 1 + i, i] += q * q_pp
        bank[f, 1 + i, d + i] += q * q_pv
        bank[f, 1 + d + i, i] += q * q_pv
        bank[f, 1 + d + i, d + i] += q * q_vv


@inlined
def predict(d: int, m: int, bank: np.ndarray, f: int, q: float, dt: float) -> None:
    """The time update of the constant-velocity model."""
    propagate(d, m, bank, f, q, transition(dt, 0.0))


@compiled
def drive(d: int, m: int, belief: np.ndarray, q: float, step: Any, slope: np.ndarray) -> None:
    """The part of the time update that a `WHEEL_STEP` adds. In complex numbers, x + iy:

        turn = measured turn * (1 + scale) - bias * lapse
        p <- p + c exp(i turn / 2) (move - delay * change of velocity)
        c <- c exp(i turn)

    The wheels' states follow the velocity: c (x and y), the turn's bias and scale, and the delay.
    The vector c points ahead, and its length is the speed's scale. Both lines are linear in c, so
    a filter can start from c = 0, and needs no guess of the heading. `slope` (4, N_WHEEL) receives
    the rows of F - I for p and c, in the columns of the wheels' states.
    """
    w, x, lapse_s = 2 * d, belief[0], step.lapse_s * step.is_known
    ahead = complex(x[w], x[w + 1])
    half = np.exp(0.5j * (step.turn_rad * (1 + x[w + 3]) - x[w + 2] * lapse_s))
    move_m, turn = (step.move_m - x[w + 4] * step.change_m_s) * half, half * half
    # The derivatives of p and of c in the turn, and that of p in minus the delay.
    left_m, left = 0.5j * ahead * move_m, 1j * ahead * turn
    late_m_s = ahead * half * step.change_m_s
    of_p = move_m, 1j * move_m, -left_m * lapse_s, left_m * step.turn_rad, -late_m_s
    of_c = turn - 1, 1j * (turn - 1), -left * lapse_s, left * step.turn_rad, 0j
    for j in range(N_WHEEL):
        slope[0, j], slope[1, j] = of_p[j].real, of_p[j].imag
        slope[2, j], slope[3, j] = of_c[j].real, of_c[j].imag
    x[0], x[1] = x[0] + (ahead * move_m).real, x[1] + (ahead * move_m).imag
    x[w], x[w + 1] = left.imag, -left.real  # c exp(i turn), which is left / i
    _apply_slope(d, m, belief[1:], slope)
    _apply_slope(d, m, belief[1:].T, slope)
    # The heading's noise lies across c. Where c is itself unknown, it lies in every direction.
    unknown = min(belief[1 + w, w] + belief[2 + w, w + 1], 1.0)
    angle_rad2 = _HEADING_PER_Q * q * lapse_s + _TURN_RAD2_PER_RAD * abs(step.turn_rad)
    angle_rad2 = min(angle_rad2 + _BLIND_RAD2_S * (step.lapse_s - lapse_s), 1 - unknown)
    across = left.real, left.imag
    for i in range(2):
        belief[1 + i, i] += _MOVE_M2_PER_M * abs(step.move_m)
        # At the edge of a gap, the velocity must take over from the wheels, or hand back to them.
        belief[1 + d + i, d + i] += (1 - step.is_known) * abs(step.change_m_s) ** 2
        belief[1 + w + i, w + i] += angle_rad2 * unknown
        for j in range(2):
            belief[1 + w + i, w + j] += angle_rad2 * across[i] * across[j]


@inlined
def _apply_slope(d: int, m: int, matrix: np.ndarray, slope: np.ndarray) -> None:
    """M <- M F^T, for the F of `drive`."""
    for i in range(m):
        p_x = p_y = c_x = c_y = 0.0
        for j in range(N_WHEEL):
            each = matrix[i, 2 * d + j]
            p_x, p_y = p_x + slope[0, j] * each, p_y + slope[1, j] * each
            c_x, c_y = c_x + slope[2, j] * each, c_y + slope[3, j] * each
        matrix[i, 0], matrix[i, 1] = matrix[i, 0] + p_x, matrix[i, 1] + p_y
        matrix[i, 2 * d] += c_x
        matrix[i, 2 * d + 1] += c_y


@inlined
def _apply_slope_back(d: int, n_rows: int, matrix: np.ndarray, slope: np.ndarray) -> None:
    """M <- M F, for the F of `drive`."""
    for i in range(n_rows):
        p_x, p_y, c_x, c_y = matrix[i, 0], matrix[i, 1], matrix[i, 2 * d], matrix[i, 2 * d + 1]
        for j in range(N_WHEEL):
            of_p = slope[0, j] * p_x + slope[1, j] * p_y
            matrix[i, 2 * d + j] += of_p + slope[2, j] * c_x + slope[3, j] * c_y


@inlined
def project(
    d: int, m: int, bank: np.ndarray, f: int, direction: np.ndarray, cross_covariance: np.ndarray
) -> float:
    """H P H^T, for H = [direction, 0]. P H^T goes into `cross_covariance`."""
    variance = 0.0
    for i in range(m):
        cross_covariance[i] = 0.0
        for j in range(d):
            cross_covariance[i] += bank[f, 1 + i, j] * direction[j]
    for i in range(d):
        variance += direction[i] * cross_covariance[i]
    return variance


@inlined
def update(
    m: int, bank: np.ndarray, f: int, cross_covariance: np.ndarray, step: float, shrink: float
) -> None:
    """The measurement update: x += c * step and P -= c c^T * shrink, where c = P H^T.

    In Kalman's filter, `shrink` is one over the innovation's variance, and `step` is the innovation
    times that.
    """
    for i in range(m):
        bank[f, 0, i] += cross_covariance[i] * step
        for j in range(m):
            bank[f, 1 + i, j] -= shrink * (cross_covariance[i] * cross_covariance[j])


@inlined
def copy_belief(m: int, source: np.ndarray, f: int, target: np.ndarray, g: int) -> None:
    """Copy belief `f` of one bank to belief `g` of another."""
    for i in range(m + 1):
        for j in range(m):
            target[g, i, j] = source[f, i, j]


@compiled
def invert(m: int, matrix: np.ndarray) -> None:
    """Invert a small positive definite matrix in place, by Gauss and Jordan."""
    for c in range(m):
        pivot, matrix[c, c] = 1 / matrix[c, c], 1.0
        for j in range(m):
            matrix[c, j] *= pivot
        for i in range(m):
            if i != c:
                factor, matrix[i, c] = matrix[i, c], 0.0
                for j in range(m):
                    matrix[i, j] -= factor * matrix[c, j]


class Smoothed(NamedTuple):
    """The smoother's answer at each of n measurements.

    `state` is (n, m) and `covariance_m2` (n, D, D). `effort` (n,) is w^T Q^-1 w for the smoothed
    process noise w of each step. `freedom` (n,) is what that would be on average if q were right:
    the step's degrees of freedom.
    """

    state: np.ndarray
    covariance_m2: np.ndarray
    effort: np.ndarray
    freedom: np.ndarray


def smooth_linear(
    time_s: np.ndarray,
    direction: np.ndarray,
    observed_m: np.ndarray,
    precision: np.ndarray,
    process_noise: np.ndarray,
    guess_m: np.ndarray,
    start_sd_m: float,
    speed_sd_m_s: float,
    decay_hz: float = 0.0,
    steps: np.ndarray | None = None,
) -> Smoothed:
    """Smooth ``observed_m[k] = direction[k] @ position(time_s[k]) + noise``.

    If `direction` is (n, 2D) and not (n, D), it multiplies the position and then the velocity.
    `precision` (n,) is one over the noise's variance, and may be zero. `process_noise` (n,) is q,
    in m^2/s^3, on the step that leads to each time. The track starts at rest at `guess_m[0]`, give
    or take `start_sd_m` and `speed_sd_m_s`. It starts afresh in the same way after a silence in
    which the position's sd has grown to ten times `start_sd_m`. With `steps` (n,) of odometry, it
    is the extended smoother of `drive`.
    """
    n, d = guess_m.shape
    given = (time_s, direction, observed_m, precision, process_noise, guess_m)
    arguments: list[Any] = [np.require(each, float, ["C", "W"]) for each in given]
    sd = np.r_[[start_sd_m] * d, [speed_sd_m_s] * d, [] if steps is None else WHEEL_SD]
    start, m = np.diag(sd**2), len(sd)
    # NumPy allocates the large arrays, because it asks for huge pages and numba does not.
    out = Smoothed(np.empty((n, m)), np.empty((n, d, d)), np.zeros(n), np.zeros(n))
    arguments += [start, decay_hz, np.empty((n, m + 1, m)), out, steps]
    _smooth((0,) * d, (0,) * direction.shape[1], *arguments)
    return out


@compiled
def _smooth(
    axes: tuple[int, ...],
    measured: tuple[int, ...],
    time_s: np.ndarray,
    direction: np.ndarray,
    observed_m: np.ndarray,
    precision: np.ndarray,
    process_noise: np.ndarray,
    guess_m: np.ndarray,
    start: np.ndarray,
    decay_hz: float,
    predicted: np.ndarray,
    out: Smoothed,
    steps: np.ndarray | None,
) -> None:
    """Filter forwards, and then go back by the modified Bryson-Frazier recursion.

    That gives Rauch, Tung and Striebel's answer, and inverts no matrix. It carries the gradient g
    and the curvature G of the log likelihood of the measurements from k on. With the predicted x
    and P, the innovation e, its variance S and the gain K, each step back is

        g <- (I - K H)^T g + H^T e / S          smoothed state      = x + P g
        G <- (I - K H)^T G (I - K H) + H^T H / S    smoothed covariance = P - P G P
        g <- F^T g,  G <- F^T G F               effort = g^T Q g,  freedom = trace(Q G)

    The lengths of `axes` and `measured` are D and the width of `direction`. As lengths of tuples
    they are known when the kernel is compiled, so that its loops unroll.
    """
    n, d, h = len(time_s), len(axes), len(measured)
    m = 2 * d if steps is None else 2 * d + N_WHEEL
    if steps is not None:
        slope = np.empty((n, 4, N_WHEEL))
    is_fresh, now, cross = np.empty(n, np.bool_), np.zeros((1, m + 1, m)), np.empty(m)
    for k in range(n):
        step = transition(time_s[k] - time_s[max(k - 1, 0)], decay_hz)
        if steps is not None and steps[k].lapse_s > 0:  # the ranges of a round may share a time
            drive(d, m, now[0], process_noise[k], steps[k], slope[k])
        propagate(d, m, now, 0, process_noise[k], step)
        is_fresh[k] = k == 0 or not now[0, 1, 0] < 100 * start[0, 0]
        for j in range(m * is_fresh[k]):
            now[0, 0, j] = guess_m[k, j] if j < d else 0.0
            for i in range(m):
                now[0, 1 + i, j] = start[i, j]
        copy_belief(m, now, 0, predicted, k)
        innovation = observed_m[k]
        for i in range(h):
            innovation -= direction[k, i] * now[0, 0, i]
        shrink = precision[k] / (1 + precision[k] * project(h, m, now, 0, direction[k], cross))
        update(m, now, 0, cross, shrink * innovation, shrink)

    later = np.zeros((m + 1, m))  # row 0 is g, and the other rows are G
    for k in range(n - 1, -1, -1):
        variance = project(h, m, predicted, k, direction[k], cross)
        shrink = precision[k] / (1 + precision[k] * variance)
        innovation = observed_m[k]
        for i in range(h):
            innovation -= direction[k, i] * predicted[k, 0, i]
        for i in range(m + 1):
            along = -innovation if i == 0 else 0.0
            for j in range(m):
                along += later[i, j] * cross[j]
            for j in range(h):
                later[i, j] -= shrink * along * direction[k, j]
        for j in range(m):
            along = -direction[k, j] if j < h else 0.0
            for i in range(m):
                along += cross[i] * later[1 + i, j]
            for i in range(h):
                later[1 + i, j] -= shrink * along * direction[k, i]
        for i in range(m):
            out.state[k, i] = predicted[k, 0, i]
            for j in range(m):
                out.state[k, i] += predicted[k, 1 + i, j] * later[0, j]
        for i in range(d):
            project(m, m, np.expand_dims(later, 0), 0, predicted[k, 1 + i], cross)
            for j in range(i + 1):
                variance = predicted[k, 1 + i, j]
                for c in range(m):
                    variance -= cross[c] * predicted[k, 1 + j, c]
                out.covariance_m2[k, i, j] = out.covariance_m2[k, j, i] = variance
        if is_fresh[k]:
            later[:] = 0.0
            continue
        f_pv, f_vv, q_pp, q_pv, q_vv = transition(time_s[k] - time_s[k - 1], decay_hz)
        for i in range(d):
            p, v, q = later[0, i], later[0, d + i], process_noise[k]
            out.effort[k] += q * (q_pp * p * p + 2 * q_pv * p * v + q_vv * v * v)
            pp, pv, vv = later[1 + i, i], later[1 + i, d + i], later[1 + d + i, d + i]
            out.freedom[k] += q * (q_pp * pp + 2 * q_pv * pv + q_vv * vv)
        for i in range(d):
            for j in range(m + 1):
                later[j, d + i] = f_pv * later[j, i] + f_vv * later[j, d + i]
        for i in range(d):
            for j in range(m):
                later[1 + d + i, j] = f_pv * later[1 + i, j] + f_vv * later[1 + d + i, j]
        if steps is not None and steps[k].lapse_s > 0:
            _apply_slope_back(d, m + 1, later, slope[k])
            _apply_slope_back(d, m, later[1:].T, slope[k])
