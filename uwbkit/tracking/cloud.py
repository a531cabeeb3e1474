"""A weighted cloud of samples of a moving tag's state: the particle filter's machinery.

If the anchors lie in or near one line or plane, the tag has a mirror image that fits the ranges
about as well. `mirror_of` finds that line or plane, and a cloud can be reflected in it.
"""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from uwbkit.error_law import ErrorLaw

# Each particle carries its own process noise, so the ranges choose it. The span runs from a slow
# robot to a car that swerves.
_NOISE_SPAN_M2_S3 = (1e-3, 1e3)
_ROOT_NOISE_SPAN = np.sqrt(_NOISE_SPAN_M2_S3)
_NOISE_CHANGES_PER_S = 0.3  # how often a tag is expected to change its manner of moving
_NOISE_CHANGE_SD = 3.0  # in the log of the noise: a sharp corner is one or two changes away
_SPEED_SD_M_S = 8.0  # before any range: from standing still to town traffic

_RESAMPLE_BELOW = 0.5  # share of the particles that still carry weight
_SPLIT_BELOW = 0.1  # a likelihood that would leave fewer is applied in stages
_MAX_STAGES = 10
_JITTER = 0.2  # of the cloud's own spread, to part the copies that resampling makes
_ROUNDING = 2.0**-14  # of the same spread

_THIN_SHARE = 0.15  # of their span: thicker anchors leave no likely mirror image
_FLAT_SDS = 3  # of a range: the ranges hardly tell the sides of thinner ones apart


class Mirror(NamedTuple):
    """A line or plane, through a point and with a unit normal."""

    point_m: np.ndarray
    normal: np.ndarray
    is_flat: bool  # an image in it fits as well as the tag
    is_unique: bool  # false for one anchor, or a line of them in space: many mirrors hold those

    def height_m(self, position_m: np.ndarray) -> np.ndarray:
        """How far each position (..., 2 or 3) lies on the normal's side."""
        return (position_m - self.point_m) @ self.normal


def mirror_of(anchor_m: np.ndarray, law: ErrorLaw) -> Mirror | None:
    """The line or plane that the anchors (n, 2 or 3) lie in or near, if there is one."""
    centred_m = anchor_m - anchor_m.mean(axis=0)
    axes = np.linalg.eigh(centred_m.T @ centred_m)[1]
    extent_m = np.ptp(centred_m @ axes, axis=0)
    is_thin = extent_m <= _THIN_SHARE * extent_m[-1]
    is_flat = is_thin & (extent_m <= _FLAT_SDS * law.sd_error_m(extent_m[-1]))
    if not is_thin[0]:
        return None
    return Mirror(anchor_m.mean(axis=0), axes[:, 0], bool(is_flat[0]), not is_flat[1])


class Agreement(NamedTuple):
    """How well a cloud and a measurement agree, before and after the update."""

    log_evidence: float  # log of the mean likelihood before: ranks rival clouds
    mean_log_likelihood: float  # after: does not depend on how wide a well-calibrated cloud was


class Cloud:
    """Particles with a position, a velocity and a process noise, one particle a column."""

    def __init__(
        self,
        centre_m: np.ndarray,
        half_width_m: float,
        n_particles: int,
        rng: np.random.Generator,
    ) -> None:
        shape = (centre_m.size, n_particles)
        position_m = centre_m[:, None] + rng.uniform(-half_width_m, half_width_m, shape)
        self._rng = rng
        self._n_axes = centre_m.size
        self._state = np.vstack([position_m, rng.normal(0, _SPEED_SD_M_S, shape)])
        low, high = np.log(_ROOT_NOISE_SPAN)
        self._root_noise = np.exp(rng.uniform(low, high, n_particles))
        self._weight = np.full(n_particles, 1 / n_particles)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and covariance of the state: positions, then velocities."""
        mean = self._state @ self._weight
        centred = self._state - mean[:, None]
        return mean, (centred * self._weight) @ centred.T

    def mirrored(self, mirror: Mirror, side_m: np.ndarray | None = None) -> "Cloud":
        """The cloud's image or, given a point, the cloud folded onto that point's side."""
        position, velocity = self._state[: self._n_axes], self._state[self._n_axes :]
        along = np.array([mirror.height_m(position.T), mirror.normal @ velocity])
        if side_m is not None:
            along *= along[0] * mirror.height_m(side_m) < 0
        image = copy(self)
        image._state = self._state - 2 * np.kron(along, mirror.normal[:, None])
        image._root_noise = self._root_noise.copy()
        return image

    def advance(self, step_s: float) -> None:
        """Move on at nearly constant velocity."""
        self._change_noise(step_s)
        kick = self._rng.standard_normal((self._n_axes, self._weight.size))
        kick *= self._root_noise * np.sqrt(step_s)
        position, velocity = self._state[: self._n_axes], self._state[self._n_axes :]
        position += (velocity + kick / 2) * step_s
        velocity += kick

    def weigh(self, log_likelihood: Callable[[np.ndarray], np.ndarray]) -> Agreement:
        """Take in a measurement, given as a function of positions (coordinate, particle).

        A likelihood much narrower than the cloud would leave all weight on a few particles. It
        is then applied a fraction at a time, with resampling between (progressive correction).
        What remains after the last stage is left unused, which errs towards a wider cloud.
        """
        n_particles = self._weight.size
        remaining, log_evidence = 1.0, 0.0
        for _ in range(_MAX_STAGES):
            if _effective_count(self._weight) < _RESAMPLE_BELOW * n_particles:
                self._resample()
            score = log_likelihood(self._state[: self._n_axes])
            peak = score.max()
            fraction = remaining
            weight = self._weight * np.exp(fraction * (score - peak))
            total = log_evidence + fraction * peak + np.log(weight.sum())
            while _effective_count(weight) < _SPLIT_BELOW * n_particles:
                fraction /= 2
                weight = self._weight * np.exp(fraction * (score - peak))
            log_evidence += fraction * peak + np.log(weight.sum())
            self._weight = weight / weight.sum()
            remaining -= fraction
            if remaining == 0:
                break
        return Agreement(float(total), float(self._weight @ score))

    def _resample(self) -> None:
        """Systematic resampling, then a jitter that keeps the mean and the covariance."""
        mean, covariance = self.moments()
        n_particles = self._weight.size
        edges = np.cumsum(self._weight)
        n_before = (edges * (n_particles / edges[-1]) + self._rng.random()).astype(np.intp)
        n_before[-1] = n_particles
        chosen = np.repeat(np.arange(n_particles), np.diff(n_before, prepend=0))
        variances, directions = np.linalg.eigh(covariance)
        # The symmetric root is the same on every machine, whatever signs `eigh` picks.
        root = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
        # Both feed back into every particle, where one processor's last digits would grow into
        # a different track. Rounding far below the spread stops that.
        step = np.ldexp(_ROUNDING, np.frexp(np.sqrt(covariance.diagonal()))[1])[:, None]
        centre, root = (np.round(value / step) * step for value in (mean[:, None], root))
        kept = np.sqrt(1 - _JITTER**2)
        self._state = kept * self._state.take(chosen, axis=1) + (1 - kept) * centre
        self._state += _JITTER * root @ self._rng.standard_normal(self._state.shape)
        self._root_noise = self._root_noise[chosen]
        self._weight = np.full(n_particles, 1 / n_particles)

    def _change_noise(self, step_s: float) -> None:
        n_particles = self._weight.size
        n_changed = self._rng.binomial(n_particles, -np.expm1(-_NOISE_CHANGES_PER_S * step_s))
        changed = self._rng.integers(n_particles, size=n_changed)
        factor = np.exp(self._rng.normal(0, _NOISE_CHANGE_SD / 2, n_changed))
        self._root_noise[changed] = (self._root_noise[changed] * factor).clip(*_ROOT_NOISE_SPAN)


def _effective_count(weight: np.ndarray) -> float:
    return weight.sum() ** 2 / (weight @ weight)
