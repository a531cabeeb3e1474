"""Parameters of the channel models, in the standard's own units."""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from uwbkit.resources import DATA

ModelName = Literal["CM1", "CM2", "CM3", "CM4", "CM5", "CM6", "CM7", "CM8", "CM9"]
ParameterSet = Literal["listing", "final"]
MODEL_NAMES: tuple[ModelName, ...] = get_args(ModelName)


@dataclass(frozen=True)
class ChannelModel:
    """One environment. Comments give the standard's symbols."""

    name: str
    setting: str
    distance_range_m: tuple[float, float]
    loss_at_1_m_db: float
    loss_exponent: float  # n
    shadowing_db: float
    kappa: float
    kappa_multiple: float  # amplitude goes as frequency ** -(kappa_multiple * kappa)
    centre_frequency_ghz: float
    mean_clusters: float  # of a Poisson count that is raised to 1, so 0 means exactly one
    cluster_rate_per_ns: float  # Lambda
    cluster_decay_ns: float  # Gamma
    cluster_shadowing_db: float
    ray_decay_ns: float  # gamma_0
    log_m_mean: float  # of the natural log of Nakagami's m
    log_m_spread: float
    delayed_first_cluster: bool = False
    ray_rates_per_ns: tuple[float, float] = (0.0, 0.0)  # lambda_1, lambda_2
    first_rate_probability: float = 0.0  # beta
    dense_rate_per_ns: float = 0.0  # if set, rays lie on a regular grid instead
    ray_decay_slope: float = 0.0  # k_gamma
    first_ray_m: float = 0.0  # if set, the very first ray has this m
    rise_depth: float = 0.0  # chi; if set, the first cluster rises before it decays
    rise_ns: float = 0.0  # gamma_rise
    rise_decay_ns: float = 0.0  # gamma_1

    @property
    def label(self) -> str:
        """The name with its meaning, such as "CM1: home, line of sight"."""
        words = self.setting.replace("NLOS", "no line of sight").replace("LOS", "line of sight")
        return f"{self.name}: {words}"


def channel_model(model: str | ChannelModel, parameter_set: str = "listing") -> ChannelModel:
    """The model of that name, from the committee's ``"listing"`` or its ``"final"`` report."""
    return model if isinstance(model, ChannelModel) else _load(model, parameter_set)


@cache
def _load(name: str, parameter_set: str) -> ChannelModel:
    if name.upper() not in MODEL_NAMES:
        raise ValueError(f"unknown channel model {name!r}; there are {', '.join(MODEL_NAMES)}")
    if parameter_set not in get_args(ParameterSet):
        raise ValueError(f"unknown parameter set {parameter_set!r}; there are listing and final")
    values = tomllib.loads((DATA / "channel_models.toml").read_text(encoding="utf-8"))[name.upper()]
    changes = values.pop("final")
    if parameter_set == "final":
        values |= changes
    for key in ("distance_range_m", "ray_rates_per_ns"):
        if key in values:
            values[key] = tuple(values[key])
    return ChannelModel(name=name.upper(), **values)
