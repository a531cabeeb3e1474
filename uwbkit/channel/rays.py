"""Drawing one channel: clusters of rays that fade (Yin's eq. 2)."""

from dataclasses import dataclass

import numpy as np

from uwbkit.channel.models import ChannelModel, channel_model
from uwbkit.compiling import compiled

_CLUSTER_LENGTH_DECAYS = 10  # the committee's listing cuts a cluster here, 43 dB down


@dataclass(frozen=True)
class Rays:
    """An impulse response: each ray's delay, in ascending order, and its complex gain.

    From the channel models, `delay_s` starts at 0 and `gain` has unit energy. In CM2, CM6 and CM9
    the first ray itself is late, by `first_ray_delay_s`. The site simulator keeps true delays and
    path losses.
    """

    delay_s: np.ndarray
    gain: np.ndarray
    n_clusters: int = 1
    first_ray_delay_s: float = 0.0

    @property
    def power(self) -> np.ndarray:
        """Each ray's share of the energy."""
        return self.gain.real**2 + self.gain.imag**2

    @property
    def mean_excess_delay_s(self) -> float:
        """The centre of mass of the power."""
        return float(np.sum(self.power * self.delay_s))

    @property
    def rms_delay_spread_s(self) -> float:
        """The standard deviation of the delay, weighted by power."""
        return float(np.sqrt(np.sum(self.power * (self.delay_s - self.mean_excess_delay_s) ** 2)))


def draw_channel(
    model: str | ChannelModel, rng: np.random.Generator, parameter_set: str = "listing"
) -> Rays:
    """One realisation of a model such as ``"CM1"``, without path loss."""
    model = channel_model(model, parameter_set)
    n_clusters = max(1, int(rng.poisson(model.mean_clusters)))
    gaps_ns = rng.exponential(1 / model.cluster_rate_per_ns, n_clusters)
    gaps_ns[0] *= model.delayed_first_cluster
    start_ns = np.cumsum(gaps_ns)
    shadowing_db = rng.normal(0, model.cluster_shadowing_db, n_clusters)
    energy = np.exp(-start_ns / model.cluster_decay_ns) * 10 ** (shadowing_db / 10)
    decay_ns = model.ray_decay_ns + model.ray_decay_slope * start_ns
    if model.rise_depth:
        decay_ns[0] = model.rise_decay_ns

    cluster, offset_ns = _arrivals(
        rng,
        _CLUSTER_LENGTH_DECAYS * decay_ns,
        model.dense_rate_per_ns,
        *model.ray_rates_per_ns,
        model.first_rate_probability,
    )
    mean_power = (energy / decay_ns)[cluster] * np.exp(-offset_ns / decay_ns[cluster])
    if model.rise_depth:
        mean_power[cluster == 0] *= _rise(model, offset_ns[cluster == 0])

    nakagami_m = rng.lognormal(model.log_m_mean, model.log_m_spread, offset_ns.size)
    if model.first_ray_m:
        nakagami_m[0] = model.first_ray_m
    power = mean_power * rng.standard_gamma(nakagami_m) / nakagami_m

    delay_ns = start_ns[cluster] + offset_ns
    order = np.argsort(delay_ns, kind="stable")
    order = order[power[order] > 0]  # with a rise from nothing, the first tap is no ray
    gain = np.sqrt(power[order] / power.sum()) * np.exp(2j * np.pi * rng.random(order.size))
    first_ns = delay_ns[order[0]]
    return Rays((delay_ns[order] - first_ns) * 1e-9, gain, n_clusters, float(first_ns) * 1e-9)


def _rise(model: ChannelModel, offset_ns: np.ndarray) -> np.ndarray:
    """The soft onset of CM4 and CM8, scaled so that the cluster keeps its energy."""
    depth, rise_ns, decay_ns = model.rise_depth, model.rise_ns, model.rise_decay_ns
    scale = (decay_ns + rise_ns) / (decay_ns + rise_ns * (1 - depth))
    return scale * (1 - depth * np.exp(-offset_ns / rise_ns))


@compiled
def _arrivals(
    rng: np.random.Generator,
    length_ns: np.ndarray,
    dense_rate_per_ns: float,
    first_rate_per_ns: float,
    second_rate_per_ns: float,
    first_rate_probability: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's cluster, and its delay within it."""
    clusters, offsets_ns = [], []
    for cluster in range(length_ns.size):
        offset_ns = 0.0
        while offset_ns <= length_ns[cluster] + 1e-9:
            clusters.append(cluster)
            offsets_ns.append(offset_ns)
            if dense_rate_per_ns:
                offset_ns += 1 / dense_rate_per_ns
            elif rng.random() < first_rate_probability:
                offset_ns += rng.standard_exponential() / first_rate_per_ns
            else:
                offset_ns += rng.standard_exponential() / second_rate_per_ns
    return np.array(clusters), np.array(offsets_ns)
