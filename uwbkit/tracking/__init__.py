"""Filters that follow a moving tag."""

from uwbkit.tracking.game import (
    Filtered,
    GameFilter,
    GameGain,
    PrintedGameFilter,
    feasible_theta,
    game_gain,
)
from uwbkit.tracking.particle import ParticleFilter, ParticleFix, ParticleTrack, track_particles

__all__ = [
    "Filtered",
    "GameFilter",
    "GameGain",
    "ParticleFilter",
    "ParticleFix",
    "ParticleTrack",
    "PrintedGameFilter",
    "feasible_theta",
    "game_gain",
    "track_particles",
]
