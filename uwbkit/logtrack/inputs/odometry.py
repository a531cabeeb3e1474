"""Wheel odometry, and the path that it implies by dead reckoning.

Positions in the plane are complex numbers, x + iy, so that to turn is to multiply. The filters
take odometry as an input to their motion model: see `uwbkit.kalman.drive`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uwbkit.kalman import WHEEL_STEP

# A row that follows a silence of this many usual steps says nothing of that silence.
_GAP_STEPS = 3.0
_GAP_LIMITS_S = (0.3, 15.0)
# A speed or turn rate is a glitch if it is over this (m/s, rad/s), and this many times the usual.
_GLITCH = 10.0


class Poses(NamedTuple):
    """Dead reckoning at n times. `stretch` numbers the runs between gaps, and is NaN in a gap."""

    position_m: np.ndarray
    heading_rad: np.ndarray
    speed_m_s: np.ndarray
    turn_rad_s: np.ndarray
    stretch: np.ndarray


@dataclass(frozen=True)
class Odometry:
    """Rows (n,) in order of time. A speed and a turn rate are the means since the row before."""

    time_s: np.ndarray
    speed_m_s: np.ndarray
    turn_rad_s: np.ndarray

    @cached_property
    def step_s(self) -> float:
        """The usual time between rows."""
        return float(np.median(np.diff(self.time_s))) if len(self.time_s) > 1 else 0.0

    @cached_property
    def _longest_s(self) -> float:
        return float(np.clip(_GAP_STEPS * self.step_s, *_GAP_LIMITS_S))

    @cached_property
    def _at_rows(self) -> Poses:
        """The poses at the rows' own times. A gap or a glitch moves nothing."""
        rates = np.array([self.speed_m_s, self.turn_rad_s])
        usual = np.quantile(np.abs(rates), 0.9, axis=1, keepdims=True).clip(1)
        is_glitch = (np.abs(rates) > _GLITCH * usual).any(axis=0)
        lapse_s = np.diff(self.time_s, prepend=-np.inf)
        is_gap = (lapse_s > self._longest_s) | is_glitch
        lapse_s[is_gap], rates[:, is_glitch] = 0.0, 0.0
        move_m, turn_rad = rates * lapse_s
        heading_rad = turn_rad.cumsum()
        position_m = np.cumsum(move_m * np.exp(1j * (heading_rad - turn_rad / 2)))
        return Poses(position_m, heading_rad, rates[0], rates[1], is_gap.cumsum())

    def reversed(self) -> "Odometry":
        """The same drive played backwards, on a clock whose times are the negatives of these."""
        speed_m_s, turn_rad_s = -np.roll([self.speed_m_s[::-1], self.turn_rad_s[::-1]], 1, axis=1)
        return Odometry(-self.time_s[::-1], speed_m_s, turn_rad_s)

    def at(self, time_s: np.ndarray, is_causal: bool = False) -> Poses:
        """The poses at any times. If it `is_causal`, the last row's rates go on until the next."""
        after = np.searchsorted(self.time_s, time_s, "right" if is_causal else "left")
        row = (after - is_causal).clip(0, len(self.time_s) - 1)
        near, lapse_s = Poses(*(each[row] for each in self._at_rows)), time_s - self.time_s[row]
        if is_causal:
            is_known = (after > 0) & (lapse_s <= self._longest_s)
        else:
            is_known = (
                (after > 0) & (lapse_s <= 0) & (near.stretch == self._at_rows.stretch[row - 1])
            )
        speed_m_s, turn_rad_s = near.speed_m_s * is_known, near.turn_rad_s * is_known
        ahead = np.exp(1j * (near.heading_rad + turn_rad_s * lapse_s / 2))
        return Poses(
            near.position_m + speed_m_s * lapse_s * ahead,
            near.heading_rad + turn_rad_s * lapse_s,
            speed_m_s,
            turn_rad_s,
            np.where(is_known, near.stretch, np.nan),
        )

    def steps(self, time_s: np.ndarray, before_s: float, is_causal: bool = False) -> np.ndarray:
        """The `WHEEL_STEP` (n,) that leads to each time. The first one starts at `before_s`."""
        poses = self.at(times_s := np.r_[before_s, time_s], is_causal)
        steps, is_known = np.zeros(len(time_s), WHEEL_STEP), np.diff(poses.stretch) == 0
        midway = np.exp(-0.5j * (poses.heading_rad[1:] + poses.heading_rad[:-1]))
        steps["move_m"] = np.diff(poses.position_m) * midway * is_known
        steps["change_m_s"] = np.diff(poses.speed_m_s * np.exp(1j * poses.heading_rad)) * midway
        steps["turn_rad"], steps["is_known"] = np.diff(poses.heading_rad) * is_known, is_known
        steps["speed_m_s"], steps["turn_rad_s"] = poses.speed_m_s[1:], poses.turn_rad_s[1:]
        steps["lapse_s"] = np.diff(times_s)
        return steps


def motion_of(
    wheels: np.ndarray, steps: np.ndarray, velocity_m_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The whole velocity (n, D) and the heading (n,), from the states (n, 5) that odometry adds."""
    ahead = (wheels[:, 0] + 1j * wheels[:, 1]) * np.exp(-1j * wheels[:, 4] * steps["turn_rad_s"])
    driven_m_s = np.zeros_like(velocity_m_s)
    driven_m_s[:, :2] = np.c_[ahead.real, ahead.imag] * steps["speed_m_s"][:, None]
    return velocity_m_s + driven_m_s, np.angle(ahead)
