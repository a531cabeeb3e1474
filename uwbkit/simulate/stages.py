"""The steps from a floor plan to a log. Each is a function that a user may replace."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from uwbkit.channel import RADIOS, Rays, channel_model, draw_channel, receive, render
from uwbkit.simulate.floor_plan import FloorPlan
from uwbkit.simulate.walls import Paths, trace
from uwbkit.toa.first_path import first_path
from uwbkit.toa.two_way import exchange
from uwbkit.units import SPEED_OF_LIGHT_M_S

MODELS = {"home": ("CM1", "CM2"), "office": ("CM3", "CM4")}  # clear, and blocked
PLACE_M = 0.5  # the side of a square within which a link keeps its diffuse rays
N_SYMBOLS = 128  # in the preamble, each of about a microsecond
TRANSMITTED_DBM = -14.3  # the limit of -41.3 dBm in each of 500 MHz
NOISE_DBM = -125.0  # thermal noise, a noise figure of 10 dB, and the sum over that preamble
_MODEL_CARRIER_HZ, _ANTENNAS_DB = 5e9, 3.0  # what the models' loss laws assume, and leave out
_DIFFUSE_SHARE = 0.5  # of the walls' loss in dB: an assumption, as diffuse rays also use doors
_DETOUR_M = 1.0  # what going round the walls adds to the diffuse rays: an assumption too
_CLOCK_PPM = 20.0  # the standard's tolerance
_FAINTEST = 0.03  # of the noise's amplitude: a weaker ray is not worth rendering


@dataclass(frozen=True)
class Place:
    """Where the tag is (3,), and a seed that is the same for this anchor all over its square."""

    tag_m: np.ndarray
    seed: tuple[int, ...]


def add_multipath(site: FloorPlan, paths: Paths, place: Place) -> Rays:
    """One link's traced paths, and diffuse rays from the 802.15.4a model of its building.

    Delays count from the transmission, and gains are amplitudes over the transmitter's.
    """
    clear, blocked = map(channel_model, MODELS[site.building])
    model, carrier_hz = blocked if paths.is_nlos else clear, RADIOS[site.radio].carrier_hz
    diffuse, bearing, shadowing = _draw_place(model.name, place.seed)
    decades = math.log10(max(1.0, float(paths.distance_m)))
    clear_db, blocked_db = (
        m.loss_at_1_m_db + 10 * m.loss_exponent * decades for m in (clear, blocked)
    )
    walls_db = -20 * math.log10(max(float(paths.through), 1e-30))
    loss_db = min(clear_db + _DIFFUSE_SHARE * walls_db, max(clear_db, blocked_db)) + _ANTENNAS_DB
    size = 10 ** (-loss_db / 20) * _MODEL_CARRIER_HZ / carrier_hz
    # Each ray comes from its own side, so the sum fades as the tag moves by a wavelength.
    turns = bearing @ place.tag_m[:2] * carrier_hz / SPEED_OF_LIGHT_M_S
    gain = size * diffuse.gain * np.exp(2j * np.pi * turns)
    # They follow the direct path or, if the walls all but stop that, go round them.
    detour_s = (paths.distance_m + _DETOUR_M) / SPEED_OF_LIGHT_M_S
    after_s = min(paths.delay_s[0], detour_s) if paths.through else detour_s
    delay_s = np.r_[paths.delay_s, after_s + diffuse.first_ray_delay_s + diffuse.delay_s[1:]]
    gain = np.r_[shadowing[0] * paths.gain, shadowing[1] * gain[1:]]
    order = delay_s.argsort()
    return Rays(delay_s[order], gain[order])


@lru_cache(maxsize=256)
def _draw_place(model: str, seed: tuple[int, ...]) -> tuple[Rays, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    shadowing = 10 ** (rng.normal(0, channel_model(model).shadowing_db, 2) / 20)
    rays = draw_channel(model, rng)
    angle = rng.uniform(0, 2 * np.pi, rays.delay_s.size)
    return rays, np.column_stack([np.cos(angle), np.sin(angle)]), shadowing


def record_cir(site: FloorPlan, rays: Rays, zero_s: float, rng: np.random.Generator) -> np.ndarray:
    """The CIR, in standard deviations of its noise. Its guard ends at the delay `zero_s`."""
    radio = RADIOS[site.radio]
    frames = radio.frame_format
    gain = rays.gain * 10 ** ((TRANSMITTED_DBM - NOISE_DBM) / 20)
    seen = (abs(gain) > _FAINTEST) & (rays.delay_s - zero_s < frames.frame_s - frames.guard_s)
    signal = render(
        Rays(rays.delay_s[seen], gain[seen] / _pulse_norm(site.radio)),
        first_path_s=frames.guard_s - zero_s,
        sample_rate_hz=frames.sample_rate_hz,
        n_samples=frames.n_samples,
        pulse=radio.pulse,
    )
    return receive(signal, rng, sd=1, n_frames=1)[0]


@lru_cache
def _pulse_norm(name: str) -> float:
    radio = RADIOS[name]
    return float(np.linalg.norm(radio.pulse.template(radio.frame_format.sample_rate_hz)))


def find_first_path(
    frames: np.ndarray, *, sample_rate_hz: float, guard_s: float, pulse: np.ndarray
) -> float:
    """`estimate_toa`'s ``auto``, without its search for interference, of which there is none."""
    return first_path(frames[0], round(guard_s * sample_rate_hz), pulse) / sample_rate_hz - guard_s


def range_two_way(
    site: FloorPlan, flight_s: np.ndarray, anchor: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Double-sided ranges, m. Each board has its own clock, and each anchor its antenna delay."""
    drift_ppm = rng.uniform(-_CLOCK_PPM, _CLOCK_PPM, len(site.anchors) + 1)
    offset_m = rng.normal(0, site.offset_sd_m, len(site.anchors))
    return exchange(
        flight_s + rng.normal(0, site.jitter_m, flight_s.size) / SPEED_OF_LIGHT_M_S,
        drift_a_ppm=drift_ppm[-1],
        drift_b_ppm=drift_ppm[anchor],
        antenna_delay_s=offset_m[anchor] / SPEED_OF_LIGHT_M_S,
    ).double_sided_m


def keep_log(links: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """What a board would print of the links that it heard."""
    return links[["time_s", "anchor", "range_m"]]


@dataclass(frozen=True)
class Stages:
    """The simulator's steps, in order. A replacement takes the arguments of the default."""

    geometry: Callable[[FloorPlan, np.ndarray, np.ndarray], Paths] = trace
    channel: Callable[[FloorPlan, Paths, Place], Rays] = add_multipath
    cir: Callable[[FloorPlan, Rays, float, np.random.Generator], np.ndarray] = record_cir
    first_path: Callable[..., float] = find_first_path
    ranging: Callable[..., np.ndarray] = range_two_way
    log: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame] = keep_log
