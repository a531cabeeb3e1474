"""The posterior mean of a position, with each range weighed by the whole law of its error.

Least squares assumes a symmetric error. A blocked path lengthens a range and hardly ever shortens
it, and a likelihood that knows so can discount a long range while it trusts a short one.

The posterior is integrated on a grid that refines itself: each round splits the cells that hold
the most probability. A cell is scored by the likelihood averaged over its width, so a peak of
centimetres is not missed by cells of metres.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, special

from uwbkit.error_law import RESOLUTION_M, ErrorLaw
from uwbkit.positioning.least_squares import linear_least_squares

_FIRST_CELLS_A_SIDE = 16
_SPLITS_A_ROUND = {2: 64, 3: 256}  # by dimension; enough to follow a ridge or several peaks
_EXTRA_ROUNDS = 2  # after the finest cells reach the radios' resolution, to catch up on the tails
_MARGIN_RANGES = 2.0  # the default area extends this many median ranges beyond the anchors
_MIN_MARGIN_M = 1.0
_TABLE_SPREADS = 1000.0  # an error larger than this says nothing about the position
_TABLE_POINTS = 1501
_LEAST_DENSITY_PER_M = 1e-10  # about where the table ends, and well above its rounding


@dataclass(frozen=True, eq=False)
class Posterior:
    """`mean_m` has shape (..., 2 or 3) and `covariance_m2` (..., 2 or 3, 2 or 3)."""

    mean_m: np.ndarray
    covariance_m2: np.ndarray


def posterior_position(
    anchor_m: ArrayLike,
    range_m: ArrayLike,
    law: ErrorLaw,
    *,
    nlos_law: ErrorLaw | None = None,
    nlos_probability: ArrayLike | None = None,
    height_m: ArrayLike | None = None,
    bounds_m: ArrayLike | None = None,
) -> Posterior:
    """Posterior mean and covariance of each fix, for independent errors and a flat prior.

    Parameters
    ----------
    anchor_m
        Shape (n_anchors, 2 or 3), or one such set for each fix.
    range_m
        Raw ranges, shape (..., n_anchors), with NaN where an anchor was not heard.
    law
        The law of the error: of all ranges, or of the LOS ones if `nlos_law` is given.
    nlos_law, nlos_probability
        Given together, each range follows `nlos_law` with its probability, and `law` otherwise.
    height_m
        The tag's known height, or one for each fix. Only x and y are then solved for.
    bounds_m
        The lowest and highest corner of the box that the tag is in. Without it, a fix whose heard
        anchors leave a mirror image, being too few or in a line or plane, is NaN.
    """
    closed_form = linear_least_squares(anchor_m, range_m, height_m=height_m)  # checks the shapes
    ranges = np.asarray(range_m, dtype=float)
    n_solved = closed_form.shape[-1]
    anchors = np.broadcast_to(anchor_m, (*ranges.shape, np.shape(anchor_m)[-1])).astype(float)
    rise = np.zeros(ranges.shape)
    if height_m is not None:
        rise += np.asarray(height_m)[..., None] - anchors[..., 2]
    laws = [_Averaged(each) for each in (law, nlos_law) if each is not None]
    shares = _checked_shares(ranges, nlos_law, nlos_probability)
    bounds = None if bounds_m is None else _checked_bounds(bounds_m, n_solved)

    mean = np.full(closed_form.shape, np.nan)
    covariance = np.full((*closed_form.shape, n_solved), np.nan)
    for index in np.ndindex(ranges.shape[:-1]):
        heard = np.isfinite(ranges[index])
        if not heard.any() or (bounds is None and np.isnan(closed_form[index]).any()):
            continue
        per_range = (anchors[..., :n_solved], rise, ranges, shares)
        fix = _Fix(laws, *(values[index][heard] for values in per_range))
        box = fix.surroundings() if bounds is None else bounds
        mean[index], covariance[index] = fix.moments(box)
    return Posterior(mean, covariance)


class _Averaged:
    """A law's likelihood averaged over a window of ranges, from its distribution function."""

    def __init__(self, law: ErrorLaw) -> None:
        self.law = law
        steps = np.linspace(-1, 1, _TABLE_POINTS) * np.arcsinh(_TABLE_SPREADS)
        # At a true range of 1 m, an error in metres is also an error as a share of the distance.
        self.errors = law.centre + law.spread * np.sinh(steps)
        density = np.exp(law.log_likelihood(1 + self.errors, 1.0))
        self.cumulative = integrate.cumulative_trapezoid(density, self.errors, initial=0)

    def __call__(self, range_m: np.ndarray, true_m: np.ndarray, width_m: np.ndarray) -> np.ndarray:
        scale = self.law.sd_error_m(true_m) / self.law.sd
        low, high = (
            np.interp((range_m - true_m + side * width_m) / scale, self.errors, self.cumulative)
            for side in (-0.5, 0.5)
        )
        return (high - low) / width_m


@dataclass(frozen=True)
class _Fix:
    """The heard ranges of one fix. `shares` has a column for each law."""

    laws: list[_Averaged]
    anchor_m: np.ndarray
    rise_m: np.ndarray
    range_m: np.ndarray
    shares: np.ndarray

    def surroundings(self) -> np.ndarray:
        typical_m = float(np.median(self.laws[0].law.unbiased_range_m(self.range_m)))
        margin_m = _MIN_MARGIN_M + _MARGIN_RANGES * max(typical_m, 0)
        return np.array([self.anchor_m.min(0) - margin_m, self.anchor_m.max(0) + margin_m])

    def moments(self, box_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_solved = box_m.shape[1]
        first_side_m = (box_m[1] - box_m[0]) / _FIRST_CELLS_A_SIDE
        centres = box_m[0] + first_side_m * _lattice(np.arange(_FIRST_CELLS_A_SIDE) + 0.5, n_solved)
        sides = np.tile(first_side_m, (len(centres), 1))
        log_mass = self._log_mass(centres, sides)
        corners = _lattice(np.array([-0.5, 0.5]), n_solved)
        n_halvings = int(np.ceil(np.log2(max(first_side_m.max() / RESOLUTION_M, 1))))
        for _ in range(n_halvings + _EXTRA_ROUNDS):
            split, kept = np.split(np.argsort(-log_mass), [_SPLITS_A_ROUND[n_solved]])
            halves = sides[split] / 2
            new_centres = (centres[split, None] + corners * halves[:, None]).reshape(-1, n_solved)
            new_sides = halves.repeat(len(corners), axis=0)
            log_mass = np.concatenate([log_mass[kept], self._log_mass(new_centres, new_sides)])
            centres = np.concatenate([centres[kept], new_centres])
            sides = np.concatenate([sides[kept], new_sides])
        mass = special.softmax(log_mass)
        mean = mass @ centres
        offsets = centres - mean
        return mean, (offsets.T * mass) @ offsets + np.diag(mass @ sides**2 / 12)

    def _log_mass(self, centres_m: np.ndarray, sides_m: np.ndarray) -> np.ndarray:
        offsets = centres_m - self.anchor_m[:, None]
        true_m = np.sqrt(np.einsum("acd,acd->ac", offsets, offsets) + self.rise_m[:, None] ** 2)
        diagonal_m = np.linalg.norm(sides_m, axis=1)
        density = sum(
            share[:, None] * law(self.range_m[:, None], true_m, diagonal_m)
            for law, share in zip(self.laws, self.shares.T, strict=True)
        )
        return np.log(density + _LEAST_DENSITY_PER_M).sum(axis=0) + np.log(sides_m).sum(axis=1)


def _lattice(steps: np.ndarray, n_dimensions: int) -> np.ndarray:
    return np.array(list(product(steps, repeat=n_dimensions)))


def _checked_shares(
    ranges: np.ndarray, nlos_law: ErrorLaw | None, nlos_probability: ArrayLike | None
) -> np.ndarray:
    """Each range's probability of following each law, shape (..., n_anchors, n_laws)."""
    if (nlos_law is None) != (nlos_probability is None):
        raise ValueError("give nlos_law and nlos_probability together, or neither")
    if nlos_probability is None:
        return np.ones((*ranges.shape, 1))
    try:
        nlos = np.broadcast_to(np.asarray(nlos_probability, dtype=float), ranges.shape)
    except ValueError:
        raise ValueError("give one nlos_probability for each range, or one for all") from None
    if not ((nlos >= 0) & (nlos <= 1))[np.isfinite(ranges)].all():
        raise ValueError("nlos_probability must lie between 0 and 1 for every heard range")
    return np.stack([1 - nlos, nlos], axis=-1)


def _checked_bounds(bounds_m: ArrayLike, n_solved: int) -> np.ndarray:
    bounds = np.asarray(bounds_m, dtype=float)
    if bounds.shape != (2, n_solved) or not (np.isfinite(bounds) & (bounds[0] < bounds[1])).all():
        raise ValueError(
            f"bounds_m must be a lowest and a highest corner, of {n_solved} finite coordinates each"
        )
    return bounds
