"""Two-way ranging: a distance from times that two radios take on their own clocks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.units import SPEED_OF_LIGHT_M_S


@dataclass(frozen=True)
class Exchange:
    """A polls, B replies, and A replies to that. Each interval is on its own radio's clock."""

    round_a_s: np.ndarray
    reply_b_s: np.ndarray
    round_b_s: np.ndarray
    reply_a_s: np.ndarray

    @property
    def single_sided_m(self) -> np.ndarray:
        """The range from the first two messages. It needs the clocks to run at one rate."""
        return SPEED_OF_LIGHT_M_S * (self.round_a_s - self.reply_b_s) / 2

    @property
    def double_sided_m(self) -> np.ndarray:
        """The range from all three, in which the clocks' rates cancel for any reply times."""
        products = self.round_a_s * self.round_b_s - self.reply_a_s * self.reply_b_s
        total_s = self.round_a_s + self.round_b_s + self.reply_a_s + self.reply_b_s
        return SPEED_OF_LIGHT_M_S * products / total_s


def exchange(
    flight_s: ArrayLike,
    *,
    reply_b_s: ArrayLike = 1e-3,
    reply_a_s: ArrayLike = 1e-3,
    drift_a_ppm: ArrayLike = 0.0,
    drift_b_ppm: ArrayLike = 0.0,
    antenna_delay_s: ArrayLike = 0.0,
) -> Exchange:
    """What two radios measure, if each clock runs fast by its drift.

    `antenna_delay_s` is what calibration has left of the time that a message spends between the
    two chips' time stamps and their antennas.
    """
    rate_a, rate_b = 1 + 1e-6 * np.asarray(drift_a_ppm), 1 + 1e-6 * np.asarray(drift_b_ppm)
    reply_a, reply_b = np.asarray(reply_a_s), np.asarray(reply_b_s)
    both_ways_s = 2 * np.add(flight_s, antenna_delay_s)
    round_a_s = rate_a * (both_ways_s + reply_b / rate_b)
    return Exchange(round_a_s, reply_b, rate_b * (both_ways_s + reply_a / rate_a), reply_a)
