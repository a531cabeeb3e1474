"""Filters that follow a moving tag, and Zeng's scenario to try them on."""

from uwbkit.tracking.game import GameGain, feasible_theta, game_gain
from uwbkit.tracking.particle import ParticleFilter, ParticleFix, ParticleTrack, track_particles

__all__ = [
    "GameGain",
    "ParticleFilter",
    "ParticleFix",
    "ParticleTrack",
    "feasible_theta",
    "game_gain",
    "track_particles",
]
