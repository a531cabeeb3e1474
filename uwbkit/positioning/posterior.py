"""The posterior mean of a position, with the distribution of the range error as the likelihood.

Least squares assumes a symmetric error. A blocked path lengthens a range and hardly ever shortens
it, and a likelihood that knows so can discount a long range while it trusts a short one.

The posterior is integrated on a grid that refines itself: each round splits the cells that hold
the most probability. A cell is scored by the likelihood averaged over its width, so a peak of
centimetres is not missed by cells of metres.

If the ranges fit no position as well as the survey's did, the distribution is widened by the factor
that explains them best. The covariance takes in the other factors by their probability. If none
explains the ranges, or another unit does so better, there is no fix.
"""

import math
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from uwbkit.compiling import compiled, inlined
from uwbkit.error_law import FLOOR_SHARE, MIN_SCALE_M, RESOLUTION_M, ErrorLaw
from uwbkit.positioning.layout import SIDE_ODDS, Plane, checked_odds, in_anchor_order
from uwbkit.positioning.least_squares import Fixes
from uwbkit.progress import waiting

_FIRST_CELLS_A_SIDE = 16
_SPLITS_A_ROUND = {2: 64, 3: 256}  # by dimension; enough to follow a ridge or several peaks
_EXTRA_ROUNDS = 2  # after the finest cells reach the radios' resolution, to catch up on the tails
_MARGIN_RANGES = 2.0  # the default area extends this many median ranges beyond the anchors
_MIN_MARGIN_M = 1.0
_LEAST_DENSITY_PER_M = 1e-10  # well above the rounding of a distribution function
_FACTORS_A_LOG = 16  # so many densities can be multiplied without underflow
_NEGLIGIBLE_LOG_MASS = -40.0  # below the best cell's: too little to move even the covariance

_USUAL_SHORTFALL = 1.0  # nats under the survey's mean log likelihood, times sqrt(n_ranges)
# That ranges do not belong to these anchors. Small, since that hypothesis is fitted to the ranges.
_UNRELATED_ODDS = 1e-4
_WIDENINGS = (1, 2, 4, 8, 16)  # each is taken to be a quarter as likely as the one before
_OTHER_UNIT_ODDS = 0.05  # at even odds, a few blocked ranges in metres can pass for feet
_OTHER_UNITS_M = {"feet": 0.3048, "centimetres": 0.01, "millimetres": 0.001}
# Links that leave a tag in like directions cross the same obstacles. On `factory`, their errors
# correlate by about 0.2 up to 20 degrees apart, and not at all beyond 30.
_NEIGHBOUR_CORRELATION, _NEIGHBOUR_RAD = 0.25, np.radians(25)
_MIRROR_FAULT = "the tag's mirror image in the anchors fits too: give height_m, or bounds_m"


class NoFixWarning(UserWarning):
    """Some sets of ranges fit no position."""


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
    side_odds: float = SIDE_ODDS,
) -> Posterior:
    """Posterior mean and covariance of each fix, for a flat prior.

    The covariance allows for errors wider than the survey's, and for those that neighbouring links
    share. A fix that no position explains is NaN, and a `NoFixWarning` says why.

    Parameters
    ----------
    anchor_m
        Shape (n_anchors, 2 or 3), one such set for each fix, or the table that
        `uwbkit.io.read_anchors` returns.
    range_m
        Raw ranges, shape (..., n_anchors), with NaN where an anchor was not heard. Pandas labels
        are matched to the anchors' ids.
    law
        The distribution of the error: of all ranges, or of the LOS ones if `nlos_law` is given.
    nlos_law, nlos_probability
        Given together, each range follows `nlos_law` with its probability, and `law` otherwise.
    height_m
        The tag's known height, or one for each fix. Only x and y are then solved for.
    bounds_m
        The lowest and highest corner of the box that the tag is in. Anchors in or near one line
        or plane leave a mirror image, and the fix is NaN unless the ranges or this box rule it out.
    side_odds
        The odds that a fix needs for its side of such anchors. With 1 any odds will do, and the
        mean may lie between the two sides. Anchors exactly in one plane still need `bounds_m`.
    """
    checked_odds(side_odds)
    fixes = Fixes.checked(anchor_m, range_m, 1.0, height_m)
    *batch_shape, n_solved = fixes.result_shape
    is_heard = fixes.weight > 0
    if nlos_probability is not None:
        nlos_probability = in_anchor_order(nlos_probability, anchor_m, "nlos_probability")
    laws = [each for each in (law, nlos_law) if each is not None]
    shares = _checked_shares(
        is_heard.reshape(*batch_shape, is_heard.shape[1]), nlos_law, nlos_probability
    )
    bounds = None if bounds_m is None else _checked_bounds(bounds_m, n_solved)
    per_range = (
        fixes.anchor_m,
        fixes.rise_m,
        fixes.range_m,
        shares.reshape(*is_heard.shape, len(laws)),
    )
    is_solvable = np.isfinite(fixes.linear_solution()[:, 0]) if bounds is None else is_heard.any(1)

    mean = np.full((len(is_heard), n_solved), np.nan)
    covariance = np.full((*mean.shape, n_solved), np.nan)
    is_flat = ~is_solvable & (is_heard.sum(axis=1) > n_solved)  # enough anchors, yet no solution
    faults = Counter([_MIRROR_FAULT] * int(is_flat.sum()))
    index = 0
    with waiting(lambda: f"posterior positions, {index:,} of {len(mean):,} done"):
        for index in np.flatnonzero(is_solvable).tolist():
            fix = _Fix(laws, bounds, *(each[index, is_heard[index]] for each in per_range))
            fit = _best_fit(fix, side_odds)
            if isinstance(fit, str):
                faults[fit] += 1
            else:
                mean[index], covariance[index] = fit
    for fault, count in faults.items():
        message = f"{count} of {len(mean)} fixes are NaN, since {fault}"
        warnings.warn(message, NoFixWarning, stacklevel=2)
    return Posterior(
        mean.reshape(fixes.result_shape), covariance.reshape(*fixes.result_shape, n_solved)
    )


class _Fit:
    """A posterior on cells, and how well it explains the ranges.

    `cells` has a column for each: its centre, its sides as a share of `side_m`, and its log mass.
    """

    def __init__(self, cells: np.ndarray, side_m: np.ndarray) -> None:
        self.centres_m, size, log_mass = cells[:-2], cells[-2], cells[-1]
        mass = np.exp(log_mass - log_mass.max())
        self.mass = mass / mass.sum()
        self.log_evidence = np.log(mass.sum() * side_m.prod()) + log_mass.max()
        self.log_likelihood = log_mass - len(side_m) * np.log(size)
        self.mean_m = self.centres_m @ self.mass
        offsets_m = self.centres_m - self.mean_m[:, None]
        within_cells_m2 = np.diag(self.mass @ size**2 * side_m**2 / 12)
        self.covariance_m2 = (offsets_m * self.mass) @ offsets_m.T + within_cells_m2


def _best_fit(fix: "_Fix", side_odds: float) -> tuple[np.ndarray, np.ndarray] | str:
    """The mean and covariance of the posterior that the ranges support, or why there is none."""
    fit = fix.fit()
    shortfall = fix.typical_log_likelihood() - fit.mass @ fit.log_likelihood
    is_usual = shortfall < _USUAL_SHORTFALL * np.sqrt(len(fix.range_m))
    # While hypotheses are compared, any range may be wild, so that one cannot widen them all.
    wary = replace(fix, wild_per_m=FLOOR_SHARE / np.ptp(fix.box_m, axis=0).max())
    rivals = [fit] if is_usual else [wary.widened(by).fit() for by in _WIDENINGS]
    evidence = [rival.log_evidence for rival in rivals] - 2 * np.log(_WIDENINGS[: len(rivals)])
    best = int(evidence.argmax())
    unrelated = -np.inf if is_usual else fix.unrelated_log_evidence()
    # Ranges in a smaller unit can fit a place far outside the anchors well.
    is_inside = (fix.anchor_m.min(0) < fit.mean_m) & (fit.mean_m < fix.anchor_m.max(0))
    if not (is_usual and is_inside.all()):
        unit = fix.likeliest_other_unit()
        rescaled = replace(wary, range_m=_OTHER_UNITS_M[unit] * fix.range_m).fit()
        rivals.append(rescaled)
        evidence = np.append(evidence, rescaled.log_evidence + np.log(_OTHER_UNIT_ODDS))
        if evidence[-1] > max(evidence[best], unrelated):
            return f"the ranges fit better as {unit}: give them in metres"
        if unrelated > evidence[best]:
            return "no position fits the ranges: check their unit, their order and the anchors"
    if best:
        fit = fix.widened(_WIDENINGS[best]).fit()
    if fix.mirror_probability(fit) * (1 + side_odds) > 1:
        return _MIRROR_FAULT
    about_mean_m2 = [
        rival.covariance_m2 + np.outer(gap_m := rival.mean_m - fit.mean_m, gap_m)
        for rival in rivals
    ]
    away_m = fix.anchor_m - fit.mean_m  # unrelated ranges leave the tag anywhere on the site
    about_mean_m2.append(away_m.T @ away_m / len(away_m))
    weights = special.softmax([*evidence, unrelated])
    covariance_m2 = np.average(about_mean_m2, axis=0, weights=weights)
    return fit.mean_m, covariance_m2 * fix.redundancy(fit.mean_m)


@dataclass(frozen=True)
class _Fix:
    """The heard ranges of one fix. `shares` has a column for each of `laws`."""

    laws: list[ErrorLaw]
    bounds_m: np.ndarray | None
    anchor_m: np.ndarray
    rise_m: np.ndarray
    range_m: np.ndarray
    shares: np.ndarray
    wild_per_m: float = _LEAST_DENSITY_PER_M

    def widened(self, by: float) -> "_Fix":
        return replace(self, laws=[replace(law, spread=by * law.spread) for law in self.laws])

    @cached_property
    def box_m(self) -> np.ndarray:
        if self.bounds_m is not None:
            return self.bounds_m
        typical_m = median(self.laws[0].unbiased_range_m(self.range_m))
        margin_m = _MIN_MARGIN_M + _MARGIN_RANGES * max(typical_m, 0)
        return np.array([self.anchor_m.min(0) - margin_m, self.anchor_m.max(0) + margin_m])

    def likeliest_other_unit(self) -> str:
        """The unit in which the ranges come closest to the size of the site."""
        size_m = max(np.ptp(self.anchor_m, axis=0).max(), RESOLUTION_M)
        ratio = max(median(self.range_m), RESOLUTION_M) / size_m
        return min(_OTHER_UNITS_M, key=lambda unit: abs(np.log(ratio * _OTHER_UNITS_M[unit])))

    def typical_log_likelihood(self) -> float:
        each = [law.typical_log_likelihood(law.unbiased_range_m(self.range_m)) for law in self.laws]
        return float(np.vdot(self.shares.T, each) - special.entr(self.shares).sum())

    def unrelated_log_evidence(self) -> float:
        """The evidence for ranges that scatter evenly, wherever in the box the tag is."""
        scatter_m = max(np.ptp(self.range_m), np.ptp(self.anchor_m, axis=0).max() / 2, RESOLUTION_M)
        prior = _UNRELATED_ODDS * np.ptp(self.box_m, axis=0).prod()
        return float(np.log(prior) - len(self.range_m) * np.log(scatter_m))

    def redundancy(self, position_m: np.ndarray) -> float:
        """The factor on the variance, from the error that neighbouring links share."""
        sight = np.column_stack([position_m - self.anchor_m, self.rise_m])
        sight /= np.maximum(np.linalg.norm(sight, axis=1, keepdims=True), RESOLUTION_M)
        angle_rad = np.arccos(np.clip(sight @ sight.T, -1, 1))
        correlation = _NEIGHBOUR_CORRELATION * np.exp(-((angle_rad / _NEIGHBOUR_RAD) ** 2))
        np.fill_diagonal(correlation, 1)
        gradient = sight[:, :-1]
        ratio = np.linalg.pinv(gradient) @ correlation @ gradient
        return max(1.0, float(np.trace(ratio)) / len(ratio))

    def fit(self) -> _Fit:
        """The posterior, from the cells that remain after the last round."""
        box_m = self.box_m
        n_solved, first_side_m = box_m.shape[1], (box_m[1] - box_m[0]) / _FIRST_CELLS_A_SIDE
        n_rounds = _EXTRA_ROUNDS + int(np.ceil(np.log2(max(first_side_m.max() / RESOLUTION_M, 1))))
        n_splits, corners = _SPLITS_A_ROUND[n_solved], _lattice(2, n_solved) - 0.5
        tables = np.array([law.cumulative_table for law in self.laws])
        scales = np.array([[law.centre, law.spread, law.is_proportional] for law in self.laws])
        measured = np.column_stack([self.range_m, self.rise_m, self.anchor_m])

        end = _FIRST_CELLS_A_SIDE**n_solved
        cells = np.empty((n_solved + 2, end + n_rounds * n_splits * 2**n_solved))
        centres_m, size, log_mass = cells[:-2], cells[-2], cells[-1]
        first = _lattice(_FIRST_CELLS_A_SIDE, n_solved) + 0.5
        centres_m[:, :end] = box_m[0, :, None] + first_side_m[:, None] * first
        size[:end] = 1

        def score(new: slice) -> None:
            diagonal_m = size[new] * math.hypot(*first_side_m)
            model = measured, self.shares, scales, tables, self.wild_per_m
            log_mass[new] = _log_likelihood(centres_m[:, new].copy(), diagonal_m, *model)
            log_mass[new] += n_solved * np.log(size[new])

        score(slice(end))
        for _ in range(n_rounds):
            split = np.argpartition(-log_mass[:end], n_splits)[:n_splits]
            new = slice(end, end := end + n_splits * 2**n_solved)
            steps_m = (first_side_m[:, None] * corners)[..., None] * size[split] / 2
            centres_m[:, new] = (centres_m[:, None, split] + steps_m).reshape(n_solved, -1)
            size[new].reshape(-1, n_splits)[:] = size[split] / 2
            log_mass[split] = -np.inf  # the cell's parts take its place
            score(new)
        counted = np.flatnonzero(log_mass > log_mass.max() + _NEGLIGIBLE_LOG_MASS)
        return _Fit(cells.take(counted, axis=1), first_side_m)

    def mirror_probability(self, fit: _Fit) -> float:
        """The probability of the less likely side of the anchors' plane, beyond their thickness.

        It is 0 if the layout has no sides, or the box shuts out the mirror image of the mode.
        """
        plane = Plane.through(self.anchor_m, np.ones(len(self.range_m)))
        image_m, box_m = plane.mirrored(fit.centres_m[:, fit.log_likelihood.argmax()]), self.box_m
        if not (plane.has_sides and ((box_m[0] < image_m) & (image_m < box_m[1])).all()):
            return 0.0
        height_m = plane.normal @ (fit.centres_m - plane.point_m[:, None])
        return min(fit.mass @ (side * height_m > plane.thickness_m) for side in (-1, 1))


@compiled
def _log_likelihood(
    centres_m: np.ndarray,
    diagonal_m: np.ndarray,
    measured: np.ndarray,
    shares: np.ndarray,
    scales: np.ndarray,
    tables: np.ndarray,
    wild_per_m: float,
) -> np.ndarray:
    """The log likelihood of all the ranges in each cell, each averaged over the cell's diagonal.

    That average is the difference of `ErrorLaw.cumulative` between the diagonal's ends, over its
    length. `measured` has a row for each anchor: its range, the tag's height above it, and its
    position. `scales` and `tables` have a row for each distribution. The loops over the cells are
    innermost and apart from the look-ups, so that the processor can take several cells at once.
    """
    n_cells, n_bins = len(diagonal_m), tables.shape[1] - 1
    work = np.empty((6, n_cells))
    total, product, true_m, mass, low, high = work[0], work[1], work[2], work[3], work[4], work[5]
    for cell in range(n_cells):
        total[cell], product[cell] = 0.0, 1.0
    for anchor in range(len(measured)):
        range_m, rise_m = measured[anchor, 0], measured[anchor, 1]
        for cell in range(n_cells):
            true_m[cell], mass[cell] = rise_m * rise_m, 0.0
        for axis in range(len(centres_m)):
            anchor_m = measured[anchor, 2 + axis]
            for cell in range(n_cells):
                true_m[cell] += (centres_m[axis, cell] - anchor_m) ** 2
        for kind in range(len(tables)):
            centre, spread, is_proportional = scales[kind, 0], scales[kind, 1], scales[kind, 2]
            for cell in range(n_cells):
                distance_m = math.sqrt(true_m[cell])
                scale = max(distance_m, MIN_SCALE_M) if is_proportional else 1.0
                error_m, half_m = range_m - distance_m - centre * scale, diagonal_m[cell] / 2
                low[cell] = _place(error_m - half_m, spread * scale, n_bins)
                high[cell] = _place(error_m + half_m, spread * scale, n_bins)
            table, share = tables[kind], shares[anchor, kind]
            for cell in range(n_cells):
                mass[cell] += share * (_look_up(table, high[cell]) - _look_up(table, low[cell]))
        for cell in range(n_cells):
            product[cell] *= mass[cell] / diagonal_m[cell] + wild_per_m
        if anchor % _FACTORS_A_LOG == _FACTORS_A_LOG - 1 or anchor == len(measured) - 1:
            for cell in range(n_cells):
                total[cell], product[cell] = total[cell] + math.log(product[cell]), 1.0
    return total


@inlined
def _place(error_m: float, width_m: float, n_bins: int) -> float:
    """Where an error lies in an `ErrorLaw`'s table, in bins from its start."""
    return (error_m / math.sqrt(width_m * width_m + error_m * error_m) + 1) * (n_bins / 2)


@inlined
def _look_up(table: np.ndarray, place: float) -> float:
    """Linear interpolation. The index is unsigned, which spares numba's check for its sign."""
    below = min(np.uint64(place), np.uint64(len(table) - 2))
    return table[below] + (place - below) * (table[below + np.uint64(1)] - table[below])


@cache
def _lattice(n_steps: int, n_dimensions: int) -> np.ndarray:
    """Every point whose coordinates are whole numbers below `n_steps`, one in each column."""
    return np.indices([n_steps] * n_dimensions).reshape(n_dimensions, -1)


def _checked_shares(
    is_heard: np.ndarray, nlos_law: ErrorLaw | None, nlos_probability: ArrayLike | None
) -> np.ndarray:
    """Each range's probability of following each distribution, shape (..., n_anchors, n_laws)."""
    if (nlos_law is None) != (nlos_probability is None):
        raise ValueError("give nlos_law and nlos_probability together, or neither")
    if nlos_probability is None:
        return np.ones((*is_heard.shape, 1))
    try:
        nlos = np.broadcast_to(np.asarray(nlos_probability, dtype=float), is_heard.shape)
    except ValueError:
        raise ValueError("give one nlos_probability for each range, or one for all") from None
    if not ((nlos >= 0) & (nlos <= 1))[is_heard].all():
        raise ValueError("nlos_probability must lie between 0 and 1 for every heard range")
    return np.stack([1 - nlos, nlos], axis=-1)


def _checked_bounds(bounds_m: ArrayLike, n_solved: int) -> np.ndarray:
    bounds = np.asarray(bounds_m, dtype=float)
    if bounds.shape != (2, n_solved) or not (np.isfinite(bounds) & (bounds[0] < bounds[1])).all():
        raise ValueError(
            f"bounds_m must be a lowest and a highest corner, of {n_solved} finite coordinates each"
        )
    return bounds
