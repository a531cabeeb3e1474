"""Lower bounds on the standard deviation of a range."""

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.pulse import Doublet, RootRaisedCosine
from uwbkit.units import SPEED_OF_LIGHT_M_S

YIN_BANDWIDTH_HZ = 3.1e9


def printed_bound_m(snr_db: ArrayLike, bandwidth_hz: float = YIN_BANDWIDTH_HZ) -> np.ndarray:
    """Yin's eq. 5. It bounds nothing when `snr_db` is a power ratio for one sample."""
    snr = 10 ** (np.asarray(snr_db) / 10)
    return SPEED_OF_LIGHT_M_S / (np.pi * bandwidth_hz * np.sqrt(8 * snr))


def single_path_bound_m(
    snr_db: ArrayLike, n_samples_in_all: int, pulse: Doublet | RootRaisedCosine
) -> np.ndarray:
    """The Cramer-Rao bound if the energy of all frames came by one path of unknown phase."""
    total_snr_db = np.asarray(snr_db) + 10 * np.log10(n_samples_in_all)
    return printed_bound_m(total_snr_db, pulse.rms_bandwidth_hz)
