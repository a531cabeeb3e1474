"""Zeng's game filter: a Kalman filter that expects an adversary to push it off course.

The paper leaves the adversary's matrix G open. Here G'G = theta H' R^-1 H, so that one number in
[0, 1) sets the caution, and theta = 0 is Kalman's filter.
"""

from typing import NamedTuple

import numpy as np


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
