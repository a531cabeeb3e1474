"""Timing the first ray among those that overlap it, to a fraction of a sample.

The matched filter's first peak may be a side lobe, or the blend of several rays. So rays are
added one at a time to explain the samples around the first detection, and all their delays and
gains are refitted by least squares after each.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import interpolate

from uwbkit.compiling import compiled

_UPSAMPLING = 32
_PADDING = 2  # samples of zero on each side of the template, so that it starts and ends smoothly
_MAX_RAYS = 8
_MAX_STEPS = 12
_TEMPLATE_ACCURACY_DB = 25  # a ray this far under its strongest neighbour may be template error
FLANK_ENERGY = 0.025  # a pulse's body lies between two flanks, each with this share of its energy
_OVER_FLANKS = 4  # in energy: a real pulse's flanks may be twice the size of the template's
_OVER_MISFIT = 12  # in energy: a ray has a pulse's shape and silence before it, and ringing has not
_THRESHOLD_OVER_NOISE = 15  # in power, or more, at any useful false-alarm rate
_FRONT_ENERGY = 0.15  # a pulse's front is where this share of its energy has come
_SHOWN = 0.6  # of the front's fitted amplitude
_RIDGE = 1e-4  # keeps two nearly equal delays from cancelling each other with huge gains
_TIE_MARGIN = 1e-5  # far above rounding error, even in single precision, and far below a sample


def earliest_ray(frame: np.ndarray, template: np.ndarray, crossing: int, threshold: float) -> float:
    """Start, in samples, of the first ray near `crossing` whose energy is over `threshold`.

    `template` has unit energy, and `crossing` is where its matched filter first passed.
    """
    length = template.size
    begin = max(0, crossing - length // 2 - _PADDING)
    window = frame[begin : crossing + 2 * length + _PADDING].astype(complex)
    table = _upsampled(template.astype(complex).tobytes())
    body_begin, body_end = energy_quantiles(template, FLANK_ENERGY, 1 - FLANK_ENERGY)
    start, _, explained = _first_ray(window, table, threshold)
    # Template error hides a weak ray only where the strong ones lie. So look again ahead of them,
    # for a ray that outweighs their flanks there.
    while (end := math.ceil(start + body_begin)) > body_end - body_begin:
        ahead = (window - explained)[:end]
        earlier, energy, more = _first_ray(ahead, table, threshold)
        first, stop = round(earlier + body_begin), round(earlier + body_end) + 1
        flanks = np.linalg.norm(explained[: max(0, stop)]) ** 2
        around = (ahead - more)[max(0, 2 * first - stop) : stop]
        misfit = np.linalg.norm(around) ** 2 - threshold * around.size / _THRESHOLD_OVER_NOISE
        if stop > end or energy < max(threshold, _OVER_FLANKS * flanks, _OVER_MISFIT * misfit):
            break
        window, start, explained = window[:end], earlier, explained[:end] + more
    return float(begin + start)


def energy_quantiles(pulse: np.ndarray, *shares: float) -> np.ndarray:
    """For each share, the first sample by which clearly more than that share of energy has come.

    Exact ties are common: a symmetric pulse with an even number of samples has exactly half of its
    energy on each side. Without a margin, rounding error would choose between two samples.
    """
    energy = np.cumsum(np.abs(pulse) ** 2)
    return np.searchsorted(energy, [energy[-1] * s * (1 + _TIE_MARGIN * (1 - s)) for s in shares])


def delayed_pulses(template: np.ndarray, delays: np.ndarray, n_samples: int) -> np.ndarray:
    """A row for each delay, in samples with their fraction. Real if the template is."""
    pulses = _place_all(_upsampled(template.astype(complex).tobytes()), delays, n_samples)
    return pulses if np.iscomplexobj(template) else pulses.real.copy()


def _first_ray(
    window: np.ndarray, table: np.ndarray, threshold: float
) -> tuple[float, float, np.ndarray]:
    """The first credible ray's delay and energy, and the samples of it and all later rays."""
    floor = np.vdot(window, window).real * 10 ** (-_TEMPLATE_ACCURACY_DB / 10)
    rays = _fit_rays(window, table, max(threshold, floor / 4))
    delays, gains = rays[0::3], rays[1::3] + 1j * rays[2::3]
    pulses = _place_all(table, delays.copy(), window.size)

    def is_credible(ray: int) -> bool:
        # Greedy steps can leave an early ray that only cancels the front of a misplaced one. A
        # true first ray has nothing before it, so its front shows in the samples themselves.
        pulse, gain = pulses[ray], abs(gains[ray])
        front = np.searchsorted(np.cumsum(np.abs(pulse) ** 2), _FRONT_ENERGY) + 1
        shown = np.linalg.norm(window[:front]) > _SHOWN * gain * np.linalg.norm(pulse[:front])
        return shown and gain**2 > max(threshold / 2, floor)

    first = next(filter(is_credible, delays.argsort()), np.abs(gains).argmax())
    later = delays >= delays[first]
    return delays[first], abs(gains[first]) ** 2, gains[later] @ pulses[later]


@lru_cache(maxsize=8)
def _upsampled(template_bytes: bytes) -> np.ndarray:
    padded = np.pad(np.frombuffer(template_bytes, complex), _PADDING)
    spline = interpolate.CubicSpline(np.arange(padded.size), padded, bc_type="clamped")
    return spline(np.arange((padded.size - 1) * _UPSAMPLING + 1) / _UPSAMPLING)


@compiled
def _place(table: np.ndarray, delay: float, pulse: np.ndarray, slope: np.ndarray) -> None:
    """Fill in the pulse that starts at `delay`, and its derivative by that delay."""
    start = (_PADDING - delay) * _UPSAMPLING
    first = math.floor(start)
    for sample in range(pulse.size):
        index = first + sample * _UPSAMPLING
        pulse[sample] = slope[sample] = 0
        if 0 <= index < table.size - 1:
            rise = table[index + 1] - table[index]
            pulse[sample] = table[index] + (start - first) * rise
            slope[sample] = -_UPSAMPLING * rise


@compiled
def _place_all(table: np.ndarray, delays: np.ndarray, n_samples: int) -> np.ndarray:
    pulses = np.empty((delays.size, n_samples), np.complex128)
    slope = np.empty(n_samples, np.complex128)
    for ray in range(delays.size):
        _place(table, delays[ray], pulses[ray], slope)
    return pulses


@compiled
def _misfit(
    window: np.ndarray, table: np.ndarray, rays: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Cost, residual and Jacobian of `rays`, a flat array of (delay, real gain, imaginary gain)."""
    residual, slope = window.copy(), np.empty(window.size, np.complex128)
    jacobian = np.empty((rays.size, window.size), np.complex128)
    cost = 0.0
    for ray in range(0, rays.size, 3):
        gain = complex(rays[ray + 1], rays[ray + 2])
        pulse = jacobian[ray + 1]
        _place(table, rays[ray], pulse, slope)
        for sample in range(window.size):
            residual[sample] -= gain * pulse[sample]
            jacobian[ray, sample] = gain * slope[sample]
            jacobian[ray + 2, sample] = 1j * pulse[sample]
        cost += _RIDGE * (gain.real**2 + gain.imag**2)
    for value in residual:
        cost += value.real**2 + value.imag**2
    return cost, residual, jacobian


@compiled
def _refit(
    window: np.ndarray, table: np.ndarray, rays: np.ndarray, tolerance: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Levenberg-Marquardt steps. Returns the cost, the residual and the better rays."""
    cost, residual, jacobian = _misfit(window, table, rays)
    damping = 1e-3
    for _ in range(_MAX_STEPS):
        rows = jacobian.view(np.float64)
        normal, step = rows @ rows.T, rows @ residual.view(np.float64)
        for index in range(rays.size):
            ridge = _RIDGE if index % 3 else 1e-9 * tolerance
            normal[index, index] += damping * normal[index, index] + ridge
            step[index] -= ridge * rays[index] if index % 3 else 0.0
        _solve_in_place(normal, step)
        candidate = rays.copy()
        for index in range(rays.size):
            candidate[index] += step[index]
        new_cost, new_residual, new_jacobian = _misfit(window, table, candidate)
        if new_cost >= cost:
            damping *= 30
            continue
        settled = cost - new_cost < tolerance
        rays, cost, residual, jacobian = candidate, new_cost, new_residual, new_jacobian
        damping /= 10
        if settled:
            break
    return cost, residual, rays


@compiled
def _solve_in_place(matrix: np.ndarray, vector: np.ndarray) -> None:
    """For a positive definite matrix. numba takes seconds to compile `np.linalg.solve`."""
    n = vector.size
    for pivot in range(n):
        for row in range(pivot + 1, n):
            factor = matrix[pivot, row] / matrix[pivot, pivot]
            vector[row] -= factor * vector[pivot]
            for column in range(row, n):
                matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(n - 1, -1, -1):
        for column in range(row + 1, n):
            vector[row] -= matrix[row, column] * vector[column]
        vector[row] /= matrix[row, row]


@compiled
def _strongest_ray(residual: np.ndarray, table: np.ndarray) -> tuple[int, complex]:
    """The whole-sample delay that explains most of the residual, and the gain there."""
    template = table[_PADDING * _UPSAMPLING : table.size - _PADDING * _UPSAMPLING : _UPSAMPLING]
    best_delay, best_gain, best_score = 0, 0j, 0.0
    for delay in range(residual.size):
        overlap, energy = 0j, _RIDGE
        for index in range(min(template.size, residual.size - delay)):
            overlap += residual[delay + index] * template[index].conjugate()
            energy += template[index].real ** 2 + template[index].imag ** 2
        score = (overlap.real**2 + overlap.imag**2) / energy
        if score > best_score:
            best_delay, best_gain, best_score = delay, overlap / energy, score
    return best_delay, best_gain


@compiled
def _fit_rays(window: np.ndarray, table: np.ndarray, least_gain: float) -> np.ndarray:
    """The rays, as `_misfit` takes them, that each lower the cost by `least_gain` or more."""
    rays = np.empty(0)
    cost, residual, _ = _misfit(window, table, rays)
    for n_rays in range(_MAX_RAYS):
        delay, gain = _strongest_ray(residual, table)
        more = np.empty(rays.size + 3)
        for index in range(rays.size):
            more[index] = rays[index]
        more[-3], more[-2], more[-1] = delay, gain.real, gain.imag
        new_cost, new_residual, more = _refit(window, table, more, least_gain / 50)
        if n_rays and cost - new_cost < least_gain:
            break
        rays, cost, residual = more, new_cost, new_residual
    return rays
