"""Zeng's game filter: a Kalman filter that expects an adversary to push it off course.

The paper leaves the adversary's matrix G open. Here G'G = theta H' R^-1 H, so that one number in
[0, 1) sets the caution, and theta = 0 is Kalman's filter.

`game_gain` is one measurement update. `GameFilter` and `PrintedGameFilter` follow evenly spaced
position fixes: the first in our corrected form, and the second as the paper prints it.

Fixes have shape (..., n_fixes, n_axes). The axes are independent and the gains do not depend on
the data, so one short recursion for one axis serves any number of tracks.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

_OBSERVATION = np.array([[1.0, 0.0]])  # H: a fix gives the position, not the velocity
_N_FREQUENCIES = 2000  # enough to find the peak of a second-order response to four digits
_SHRINK_FACTOR = 0.5  # step 3(c) says to decrease G, but not by how much
_PRINTED_START_SD = (305.0, 10.0, 1.0)  # Q0 = E(x0 x0'), at the size of the paper's first state


class GameGain(NamedTuple):
    """The outcome of one measurement update: new state = state + gain @ innovation."""

    gain: np.ndarray  # (n_states, n_measurements)
    covariance: np.ndarray  # the paper's Sigma, (n_states, n_states)
    theta: float  # as used: lower than asked if G had to shrink


def feasible_theta(theta: float, variance_ratio: float) -> float:
    """The paper's step 3(c): shrink G just enough that I - G P G' is positive semidefinite.

    `variance_ratio` is the largest eigenvalue of R^-1 H P H'. For a single measurement h, that is
    h P h' / r, the gain is P h' / (r + (1 - theta) h P h'), and the new covariance is
    P - (1 - theta) gain h P. The condition so says that no update may overshoot its measurement.
    """
    return theta if theta * variance_ratio <= 1 else 1 / variance_ratio


def game_gain(
    covariance: np.ndarray, observation: np.ndarray, noise_covariance: np.ndarray, theta: float
) -> GameGain:
    """The game's measurement update (eq. 22 and 25) for a prior P, a matrix H and a noise R.

    For ranges, `observation` is their Jacobian, as in an extended Kalman filter.
    """
    if not 0 <= theta < 1:
        raise ValueError(f"theta must be at least 0 and below 1; got {theta}")
    cross = covariance @ observation.T
    projected = observation @ cross
    ratios = np.linalg.eigvals(np.linalg.solve(noise_covariance, projected)).real
    used = feasible_theta(theta, float(ratios.max()))
    gain = np.linalg.solve(noise_covariance + (1 - used) * projected, cross.T).T
    updated = covariance - (1 - used) * gain @ cross.T
    return GameGain(gain, (updated + updated.T) / 2, used)


class Schedule(NamedTuple):
    """One axis's recursion, with one row a fix. The state is position, velocity, ..."""

    gain: np.ndarray  # Sigma H' R^-1; the paper's K is A times this
    covariance: np.ndarray  # Sigma
    caution: np.ndarray  # theta or g as used, after any shrinking


class Filtered(NamedTuple):
    """Positions in the shape of the fixes, and where the paper's step 3(c) had to act."""

    position_m: np.ndarray  # from the fixes up to and including each one
    predicted_m: np.ndarray  # from the earlier fixes alone: the paper's output (eq. 11)
    shrunk: np.ndarray  # (n_fixes,), true where G was infeasible and was made smaller


@dataclass(frozen=True)
class GameFilter:
    """Constant velocity, explicit noises, a start at the first fix, and G'G = theta H' R^-1 H.

    `theta` = 0 is the Kalman filter. `speed_sd_m_s` is the sd of the initial velocity.
    """

    step_s: float
    fix_sd_m: float
    acceleration_sd_m_s2: float
    theta: float = 0.0
    speed_sd_m_s: float = 10.0

    def __post_init__(self) -> None:
        for name in "step_s", "fix_sd_m", "acceleration_sd_m_s2", "speed_sd_m_s":
            if not 0 < getattr(self, name) < np.inf:
                raise ValueError(f"{name} must be positive; got {getattr(self, name)}")
        if not 0 <= self.theta < 1:
            raise ValueError(f"theta must be at least 0 and below 1; got {self.theta}")

    def filter(self, fix_m: ArrayLike) -> Filtered:
        """Follow the fixes causally."""
        fixes = _checked(fix_m)
        schedule = self.schedule(fixes.shape[-2])
        start = np.outer([1, 0], fixes[..., 0, :])
        return _filtered(self.transition, schedule, fixes, start, self.theta)

    def smooth(self, fix_m: ArrayLike) -> np.ndarray:
        """Positions from all the fixes, past and future (Rauch, Tung and Striebel)."""
        if self.theta != 0:
            raise ValueError("the game has no smoother: set theta to 0")
        fixes = _checked(fix_m)
        gains, covariances, _ = self.schedule(fixes.shape[-2])
        transition, series = self.transition, _by_time(fixes)
        states = _run(transition, gains, series, np.zeros((2, series.shape[1])))
        priors = transition @ covariances @ transition.T + self.push @ self.push.T
        backward = np.linalg.solve(priors, transition @ covariances).mT
        for k in range(len(states) - 2, -1, -1):
            states[k] += backward[k] @ (states[k + 1] - transition @ states[k])
        return _like(fixes, states[:, 0])

    def schedule(self, n_fixes: int) -> Schedule:
        """Gains, covariances and the theta in force, for this many fixes."""
        # `game_gain` written out for the 2 by 2 case, which plain floats make 20 times faster.
        step, noise = self.step_s, self.fix_sd_m**2
        (process_pp, process_pv), (_, process_vv) = (self.push @ self.push.T).tolist()
        pp, pv, vv = noise, 0.0, self.speed_sd_m_s**2  # p for position, v for velocity
        rows = [(1.0, 0.0, pp, pv, pv, vv, self.theta)]  # the first fix is taken as it is
        for _ in range(1, n_fixes):
            pp += step * (2 * pv + step * vv) + process_pp
            pv += step * vv + process_pv
            vv += process_vv
            theta = feasible_theta(self.theta, pp / noise)
            total = noise + (1 - theta) * pp
            gain_p, gain_v = pp / total, pv / total
            pp, pv, vv = gain_p * noise, gain_v * noise, vv - (1 - theta) * gain_v * pv
            rows.append((gain_p, gain_v, pp, pv, pv, vv, theta))
        table = np.array(rows)
        return Schedule(table[:, :2], table[:, 2:6].reshape(-1, 2, 2), table[:, 6])

    def worst_case_gain(self, acceleration_sd_m_s2: float) -> float:
        """Largest steady-state gain from the two noises to the error of the predicted position.

        The acceleration is in units of the given sd, and the fix's noise and the error in units of
        `fix_sd_m`. At its own sd, the game keeps this H-infinity norm under 1 / sqrt(theta).
        """
        dynamics, inputs = self._steady_error_system(acceleration_sd_m_s2)
        z = np.exp(1j * np.geomspace(1e-5, np.pi, _N_FREQUENCIES))[:, None, None]
        response = np.linalg.solve(z * np.eye(2) - dynamics, inputs)[:, 0]
        return float(np.linalg.norm(response, axis=-1).max() / self.fix_sd_m)

    def rms_error_m(self, acceleration_sd_m_s2: float) -> float:
        """Steady-state RMS error of the predicted position, on one axis, under white noises."""
        dynamics, inputs = self._steady_error_system(acceleration_sd_m_s2)
        return float(np.sqrt(linalg.solve_discrete_lyapunov(dynamics, inputs @ inputs.T)[0, 0]))

    @property
    def transition(self) -> np.ndarray:
        """The matrix A of one axis."""
        return np.array([[1.0, self.step_s], [0.0, 1.0]])

    @property
    def push(self) -> np.ndarray:
        """The matrix B of one axis: what one sd of acceleration does in one step."""
        return self.acceleration_sd_m_s2 * np.array([[self.step_s**2 / 2], [self.step_s]])

    def _steady_error_system(self, acceleration_sd_m_s2: float) -> tuple[np.ndarray, np.ndarray]:
        """F and [B, -K sqrt(R)] of e' = F e + B w - K sqrt(R) v (eq. 13, with no adversary)."""
        noise = np.array([[self.fix_sd_m**2]])
        prior = linalg.solve_discrete_are(
            self.transition.T, _OBSERVATION.T, self.push @ self.push.T, noise / (1 - self.theta)
        )
        update = game_gain(prior, _OBSERVATION, noise, self.theta)
        if update.theta < self.theta:
            raise ValueError(f"theta {self.theta} is infeasible in the steady state: lower it")
        gain = self.transition @ update.gain
        push = self.push * acceleration_sd_m_s2 / self.acceleration_sd_m_s2
        return self.transition - gain @ _OBSERVATION, np.hstack([push, -gain * self.fix_sd_m])


@dataclass(frozen=True)
class PrintedGameFilter:
    """Eq. 23 to 25 to the letter: acceleration in the state, unit noises, a start at zero.

    The paper gives neither B nor G. Here B puts noise of size `b` on the acceleration, and G is
    `g` times the identity. `g` = 0 is the Kalman filter.
    """

    step_s: float
    b: float = 1.0
    g: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.step_s < np.inf and 0 < self.b < np.inf and 0 <= self.g < np.inf):
            raise ValueError(f"step_s and b must be positive, and g 0 or more; got {self}")

    def filter(self, fix_m: ArrayLike) -> Filtered:
        """Follow the fixes causally."""
        fixes = _checked(fix_m)
        start = np.zeros((3, fixes[..., 0, :].size))
        return _filtered(self.transition, self.schedule(fixes.shape[-2]), fixes, start, self.g)

    def schedule(self, n_fixes: int) -> Schedule:
        """Gains, covariances and the g in force, for this many fixes."""
        return _printed_schedule(self, n_fixes)

    @property
    def transition(self) -> np.ndarray:
        """The matrix A of one axis."""
        return np.eye(3) + self.step_s * np.eye(3, k=1)


@lru_cache(maxsize=64)
def _printed_schedule(model: PrintedGameFilter, n_fixes: int) -> Schedule:
    transition, identity = model.transition, np.eye(3)
    observed, process = np.diag([1.0, 0, 0]), np.diag([0, 0, model.b**2])  # H'H and BB'
    prior = np.diag(np.square(_PRINTED_START_SD))
    rows = []
    for _ in range(n_fixes):
        g, largest_sd = model.g, np.sqrt(np.linalg.eigvalsh(prior)[-1])
        while g * largest_sd > 1:
            g *= _SHRINK_FACTOR
        sigma = np.linalg.solve(prior @ (observed - g**2 * identity) + identity, prior)
        sigma = (sigma + sigma.T) / 2
        rows.append((sigma[:, 0], sigma, g))
        prior = transition @ sigma @ transition.T + process
    schedule = Schedule(*map(np.array, zip(*rows, strict=True)))
    for column in schedule:
        column.flags.writeable = False  # the cache hands the same arrays to every caller
    return schedule


def _filtered(
    transition: np.ndarray, schedule: Schedule, fixes: np.ndarray, start: np.ndarray, asked: float
) -> Filtered:
    states = _run(transition, schedule.gain, _by_time(fixes), start)
    predicted = np.vstack([start[0], transition[0] @ states[:-1]])
    return Filtered(_like(fixes, states[:, 0]), _like(fixes, predicted), schedule.caution < asked)


def _run(
    transition: np.ndarray, gains: np.ndarray, series: np.ndarray, state: np.ndarray
) -> np.ndarray:
    """Updated states (n_fixes, n_states, n_series)."""
    states = np.empty((len(series), *state.shape))
    for gain, fix, updated in zip(gains[..., None], series, states, strict=True):
        np.add(state, gain * (fix - state[0]), out=updated)
        state = transition @ updated
    return states


def _checked(fix_m: ArrayLike) -> np.ndarray:
    fixes = np.asarray(fix_m, dtype=float)
    if fixes.ndim < 2 or fixes.size == 0:
        raise ValueError(f"give fixes as (..., n_fixes, n_axes), not empty; got {fixes.shape}")
    if not np.isfinite(fixes).all():
        raise ValueError("fixes must be finite: for a log with gaps, use track_particles")
    return fixes


def _by_time(fixes: np.ndarray) -> np.ndarray:
    return np.moveaxis(fixes, -2, 0).reshape(fixes.shape[-2], -1)


def _like(fixes: np.ndarray, series: np.ndarray) -> np.ndarray:
    return np.moveaxis(series.reshape(len(series), *fixes.shape[:-2], fixes.shape[-1]), 0, -2)
