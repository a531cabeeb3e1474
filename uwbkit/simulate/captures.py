"""Indoor links as a DW1000-like receiver would record them."""

from collections.abc import Sequence

import numpy as np

from uwbkit import channel
from uwbkit.channel.models import ModelName
from uwbkit.pulse import Doublet
from uwbkit.recordings import TAP_S, Captures

MODELS: tuple[ModelName, ...] = ("CM1", "CM2", "CM3", "CM4")  # homes and offices
# The LOS and the NLOS model of each environment. The farm, CM9, takes the outdoor LOS model.
_PAIRS = (("CM1", "CM2"), ("CM3", "CM4"), ("CM5", "CM6"), ("CM7", "CM8"), ("CM5", "CM9"))
# Beyond 7 m every blocked link is far weaker than every clear one, and energy alone would tell
# them apart. So the loss laws are extended down to their reference distance.
DISTANCE_RANGE_M = (1.0, 20.0)
ANTENNA_SD_DB = 6.0  # the two antennas face each other at random
MAX_LOSS_DB = 88.0  # a weaker frame is never received
WEAKEST_SNR_DB = 30.0  # energy over the noise of one tap, at that loss
PULSE = Doublet(shape_s=4e-9, duration_s=9e-9)  # about 500 MHz wide, to suit taps of 1 ns
N_TAPS = 400
FIRST_PATH_TAP = 240
DETECTION_SIGMAS = 4.0  # noise alone crosses this in one tap of nine million

_PULSE_ENERGY = float(np.sum(PULSE.template(1 / TAP_S) ** 2))


def simulate_links(n_links: int, seed: int | list[int], models: Sequence[str] = MODELS) -> Captures:
    """One capture from each of `n_links` LOS links, and from as many NLOS links.

    Each link takes at random one of the channel `models` of its class. If none is of its class,
    it takes their counterparts: ``["CM3"]`` gives the office's LOS model and its NLOS model, CM4.
    """
    names = {channel.channel_model(model).name for model in models}
    if not names:
        raise ValueError("models must name at least one channel model")
    pairs = [next(pair for pair in _PAIRS if name in pair) for name in names]
    by_class = [sorted(names & set(side) or set(side)) for side in zip(*pairs, strict=True)]
    rng = np.random.default_rng(seed)
    is_nlos = np.repeat([False, True], n_links)
    magnitude = np.array([_received_magnitude(by_class[int(blocked)], rng) for blocked in is_nlos])
    # Like the chip, the receiver takes the first tap that stands clear of the noise.
    level = np.minimum(DETECTION_SIGMAS, magnitude.max(axis=1, keepdims=True))
    return Captures(
        cir=magnitude.astype(np.float32),
        first_path_tap=(magnitude >= level).argmax(axis=1).astype(float),
        preamble_count=np.ones(len(is_nlos)),
        is_nlos=is_nlos,
    )


def _received_magnitude(models: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """In standard deviations of the noise."""
    model = models[int(rng.integers(len(models)))]
    loss_db = np.inf
    while loss_db > MAX_LOSS_DB:
        path_loss_db = channel.draw_path_loss_db(model, rng.uniform(*DISTANCE_RANGE_M), rng)
        loss_db = float(path_loss_db) + rng.normal(0, ANTENNA_SD_DB)
    signal = channel.render(
        channel.draw_channel(model, rng),
        first_path_s=(FIRST_PATH_TAP + rng.random()) * TAP_S,
        sample_rate_hz=1 / TAP_S,
        n_samples=N_TAPS,
        pulse=PULSE,
    )
    energy = 10 ** ((WEAKEST_SNR_DB + MAX_LOSS_DB - loss_db) / 10)
    noise = rng.normal(0, np.sqrt(0.5), 2 * N_TAPS).view(complex)
    return np.abs(np.sqrt(energy / _PULSE_ENERGY) * signal + noise)
