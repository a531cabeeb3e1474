"""A tag's walk through a floor plan, as its boards would record it."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uwbkit.channel import RADIOS
from uwbkit.features import POWER_OFFSET_DB
from uwbkit.recordings import TAP_S, Captures, Run
from uwbkit.simulate.floor_plan import FloorPlan
from uwbkit.simulate.stages import N_SYMBOLS, NOISE_DBM, PLACE_M, Place, Stages
from uwbkit.units import SPEED_OF_LIGHT_M_S

_LINKS_PER_BATCH = 100  # bounds the memory of tracing
_LEAD_TAPS = 8  # between the guard's end and the earliest that a path could come
_EDGE_S = 1e-9  # a chip's index marks the edge, about this long before the pulse's peak
_CHIP_UNITS = N_SYMBOLS * 10 ** ((NOISE_DBM + POWER_OFFSET_DB[64]) / 20)  # a DW1000's, in one sd
_AXES = ["x_m", "y_m", "z_m"]


@dataclass(frozen=True)
class SimulatedWalk:
    """A `run` to track, and the truth about each link that was heard.

    `links` has ``time_s, anchor, range_m, true_range_m, is_nlos``, and `captures` the same rows'
    CIRs. A capture's group is its anchor and its place.
    """

    run: Run
    links: pd.DataFrame
    captures: Captures

    def capture_table(self) -> pd.DataFrame:
        """The links with their CIRs, in whole numbers, as `uwbkit.io.read_cirs` reads them."""
        captures = self.captures
        about = self.links.drop(columns="is_nlos").assign(
            NLOS=self.links["is_nlos"].astype(int),
            group=captures.group,
            FP_INDEX=captures.first_path_tap,
            RXPACC=captures.preamble_count,
        )
        return about.join(pd.DataFrame(captures.cir.round().astype(int)).add_prefix("CIR"))


def simulate_walk(
    site: FloorPlan, rng: np.random.Generator, stages: Stages | None = None
) -> SimulatedWalk:
    """Ask the anchors in turn as the tag walks. A link whose first path is not found is lost."""
    stages, radio = stages or Stages(), RADIOS[site.radio]
    rate_hz, guard_s = radio.frame_format.sample_rate_hz, radio.frame_format.guard_s
    receiver = radio.frame_format.receiver(radio.pulse)
    names = np.array(list(site.anchors), object)
    number = np.arange(round(site.path.duration_s * site.rate_hz * len(names)))
    time_s, anchor = number / (site.rate_hz * len(names)), number % len(names)
    tag_m, anchor_m = site.path.position_m(time_s), site.anchor_m[anchor]
    true_m = np.linalg.norm(tag_m - anchor_m, axis=1)
    zero_s = (np.floor(true_m / SPEED_OF_LIGHT_M_S / TAP_S) - _LEAD_TAPS) * TAP_S
    places = np.column_stack([anchor, np.floor(tag_m[:, :2] / PLACE_M).astype(int) % 2**32])
    # Apart, so that replacing one stage leaves what the others draw.
    site_seed, (noise_rng, ranging_rng, log_rng) = int(rng.integers(2**63)), rng.spawn(3)

    toa_s, is_nlos = np.empty(number.size), np.empty(number.size, bool)
    cirs = np.empty((number.size, radio.frame_format.n_samples), np.float32)
    for batch in np.array_split(number, math.ceil(number.size / _LINKS_PER_BATCH)):
        paths = stages.geometry(site, tag_m[batch], anchor_m[batch])
        is_nlos[batch] = paths.is_nlos
        for row, link in enumerate(batch):
            place = Place(tag_m[link], (site_seed, *places[link].tolist()))
            cir = stages.cir(site, stages.channel(site, paths[row], place), zero_s[link], noise_rng)
            cirs[link] = _CHIP_UNITS * abs(cir)
            toa_s[link] = stages.first_path(cir[None], **receiver)
    range_m = stages.ranging(site, zero_s + toa_s, anchor, ranging_rng)

    heard = np.isfinite(range_m)
    known = {"range_m": range_m, "true_range_m": true_m, "is_nlos": is_nlos}
    links = pd.DataFrame({"time_s": time_s, "anchor": names[anchor], **known})
    links = links[heard].reset_index(drop=True)
    captures = Captures(
        cir=cirs[heard],
        first_path_tap=(guard_s + toa_s[heard] + radio.pulse.duration_s / 2 - _EDGE_S) * rate_hz,
        preamble_count=np.full(len(links), N_SYMBOLS),
        # NumPy 2.0.0 alone returns this inverse as a column.
        group=np.unique(places, axis=0, return_inverse=True)[1].ravel()[heard],
        range_m=range_m[heard],
        is_nlos=is_nlos[heard],
        true_range_m=true_m[heard],
    )
    run = Run(
        log=stages.log(links.copy(), log_rng),
        anchors=pd.DataFrame({"anchor": names} | dict(zip(_AXES, site.anchor_m.T, strict=True))),
        truth=pd.DataFrame({"time_s": time_s} | dict(zip(_AXES, tag_m.T, strict=True))),
        height_m=site.path.height_m,
        scored_s=(0.0, site.path.duration_s),
    )
    return SimulatedWalk(run, links, captures)
