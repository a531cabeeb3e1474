"""Least-squares positions, for many fixes at once.

Every function takes anchors of shape (n_anchors, 2 or 3), one such set for each fix, or the table
that `uwbkit.io.read_anchors` returns. Ranges have shape (..., n_anchors), with NaN where an anchor
was not heard. Ranges with pandas labels are matched to the anchors' ids. With `height_m` (a number,
or one for each fix), anchors have three coordinates and only x and y are solved for. The result has
shape (..., 2 or 3).

A fix is NaN if too few anchors were heard, or if they lie so near one line or plane that the
ranges cannot tell the tag from its mirror image. The noise that decides this is estimated from the
residuals of all the fixes in the call, and `sd_m` or `scale_m` stands in where those are few.
`side_odds` are the odds that a fix needs for its side. With 1, the likelier side always answers.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from uwbkit.error_law import ErrorLaw
from uwbkit.positioning.layout import SIDE_ODDS, Plane, checked_odds, coordinates, in_anchor_order

RANGE_SD_M = 0.15  # about the spread of a DW1000's ranges with a line of sight
_STATED_NOISE_FIXES = 5  # in estimating the noise, the stated sd counts as this many fixes
_NOISE_TAIL = 0.01  # the chance that a fix's residuals understate its noise beyond the limit
_CAUCHY_ROUNDS = 12
_CAUCHY_TUNING = 2.385  # the scale, in sds, at which the loss is 95% efficient in Gaussian noise
_MAX_ITERATIONS = 200
_STEP_TOLERANCE_M = 1e-6
_FLATNESS = 1e-10  # anchors whose scatter has a smaller eigenvalue ratio lie in a line or a plane
_FIRST_DAMPING = 1e-2
_DAMPING_FACTOR = 4.0


def linear_least_squares(
    anchor_m: ArrayLike, range_m: ArrayLike, *, height_m: ArrayLike | None = None
) -> np.ndarray:
    """The closed form: squared ranges less their mean are linear in the position.

    It finds the height over nearly flat anchors from their small differences in height alone, which
    magnifies the noise. So that height is checked against nonlinear least squares, and the fix is
    NaN if the two differ by more than the height itself and the layout's thickness.
    """
    fixes = Fixes.checked(anchor_m, range_m, RANGE_SD_M, height_m)
    position_m, plane = fixes.linear_solution(), fixes.plane
    if plane.has_sides.any():
        best_m = plane.height_m(fixes.unambiguous(fixes.best_solution(), SIDE_ODDS))
        agrees = abs(plane.height_m(position_m) - best_m) < np.fmax(abs(best_m), plane.thickness_m)
        position_m[plane.has_sides & ~agrees] = np.nan
    return position_m.reshape(fixes.result_shape)


def nonlinear_least_squares(
    anchor_m: ArrayLike,
    range_m: ArrayLike,
    *,
    sd_m: ArrayLike = RANGE_SD_M,
    height_m: ArrayLike | None = None,
    side_odds: float = SIDE_ODDS,
) -> np.ndarray:
    """The position that minimises the sum of squared range residuals, each over its `sd_m`.

    The cost has local minima, so Levenberg-Marquardt descends from the closed form, from the
    middle of the anchors and from the first result's mirror image, and the lowest cost wins.
    """
    fixes = Fixes.checked(anchor_m, range_m, sd_m, height_m)
    return fixes.unambiguous(fixes.best_solution(), side_odds).reshape(fixes.result_shape)


def cauchy_least_squares(
    anchor_m: ArrayLike,
    range_m: ArrayLike,
    *,
    scale_m: float = RANGE_SD_M,
    height_m: ArrayLike | None = None,
    side_odds: float = SIDE_ODDS,
) -> np.ndarray:
    """A position that lets wild ranges pass, and needs no survey.

    It lowers the sum of ln(1 + (residual / `scale_m`)^2) by reweighting least squares. That takes
    spare anchors: with only as many as a fix needs, a wild range cannot be told from the rest.
    """
    if not 0 < scale_m < np.inf:
        raise ValueError(f"scale_m must be positive; got {scale_m}")
    fixes = Fixes.checked(anchor_m, range_m, scale_m, height_m)
    position_m = fixes.best_solution()
    for _ in range(_CAUCHY_ROUNDS - 1):
        position_m = fixes.reweighted(position_m).best_solution()
    fixes = fixes.discounting_outliers(position_m)
    return fixes.unambiguous(position_m, side_odds).reshape(fixes.result_shape)


def bias_corrected_least_squares(
    anchor_m: ArrayLike, range_m: ArrayLike, law: ErrorLaw, *, height_m: ArrayLike | None = None
) -> np.ndarray:
    """Nonlinear least squares on ranges less their mean error, weighted by the error's sd."""
    unbiased_m = law.unbiased_range_m(in_anchor_order(range_m, anchor_m, "range_m"))
    return nonlinear_least_squares(
        anchor_m, unbiased_m, sd_m=law.sd_error_m(unbiased_m), height_m=height_m
    )


@dataclass(frozen=True)
class Fixes:
    """Flat arrays with one row a fix. An unheard anchor has range 0 and weight 0."""

    anchor_m: np.ndarray  # (n_fixes, n_anchors, n_solved)
    rise_m: np.ndarray  # the tag's height above each anchor, where the height is known
    range_m: np.ndarray
    sd_m: np.ndarray  # as stated, and infinite for an unheard anchor
    result_shape: tuple[int, ...]

    @classmethod
    def checked(
        cls, anchor_m: ArrayLike, range_m: ArrayLike, sd_m: ArrayLike, height_m: ArrayLike | None
    ) -> Self:
        range_m = in_anchor_order(range_m, anchor_m, "range_m")
        sd_m = in_anchor_order(sd_m, anchor_m, "sd_m")
        anchors, ranges = np.asarray(coordinates(anchor_m), float), np.asarray(range_m, float)
        if anchors.ndim < 2 or anchors.shape[-1] not in (2, 3) or not np.isfinite(anchors).all():
            raise ValueError("anchor_m must hold finite coordinates, as (n_anchors, 2 or 3)")
        if ranges.shape[-1:] != anchors.shape[-2:-1]:
            raise ValueError(f"give one range for each of the {anchors.shape[-2]} anchors")
        anchors = np.broadcast_to(anchors, (*ranges.shape, anchors.shape[-1]))
        rise = np.zeros(ranges.shape)
        if height_m is not None:
            if anchors.shape[-1] != 3 or not np.isfinite(height_m).all():
                raise ValueError("a known height must be finite, and needs the anchors' heights")
            rise, anchors = np.asarray(height_m)[..., None] - anchors[..., 2], anchors[..., :2]
        heard = np.isfinite(ranges)
        sd = np.where(heard, sd_m, np.inf)
        if not (sd > 0).all():
            raise ValueError("sd_m must be positive for every range")
        n_anchors, n_solved = anchors.shape[-2:]
        return cls(
            anchors.reshape(-1, n_anchors, n_solved),
            rise.reshape(-1, n_anchors),
            np.where(heard, ranges, 0).reshape(-1, n_anchors),
            sd.reshape(-1, n_anchors),
            (*ranges.shape[:-1], n_solved),
        )

    @cached_property
    def weight(self) -> np.ndarray:
        """Each range's inverse variance, scaled so that a fix's weights sum to 1."""
        inverse = self.sd_m**-2.0
        return inverse / np.maximum(inverse.sum(axis=-1, keepdims=True), np.finfo(float).tiny)

    @cached_property
    def plane(self) -> Plane:
        return Plane.through(self.anchor_m, self.weight)

    def linear_solution(self) -> np.ndarray:
        centred = self.anchor_m - self.plane.point_m[:, None]
        scatter = (centred * self.weight[..., None]).mT @ centred
        target = (np.vecdot(centred, centred) + self.rise_m**2 - self.range_m**2) / 2
        moment = np.einsum("fa,fad->fd", self.weight * target, centred)
        eigenvalues = np.linalg.eigvalsh(scatter)
        solvable = eigenvalues[:, 0] > _FLATNESS * eigenvalues[:, -1]
        solvable &= np.count_nonzero(self.weight, axis=1) > moment.shape[1]
        offset = np.full(moment.shape, np.nan)
        offset[solvable] = np.linalg.solve(scatter[solvable], moment[solvable, :, None])[..., 0]
        return self.plane.point_m + offset

    def best_solution(self) -> np.ndarray:
        linear = self.linear_solution()
        first, first_cost = self.descend(linear)
        starts = np.where(np.isnan(linear), np.nan, self.plane.point_m), self.plane.mirrored(first)
        others, other_costs = zip(*map(self.descend, starts), strict=True)
        best = np.argmin([first_cost, *other_costs], axis=0)
        return np.choose(best[:, None], [first, *others])

    def reweighted(self, position_m: np.ndarray) -> Self:
        """The same fixes, with Cauchy's weights for the residuals at these positions."""
        return replace(self, sd_m=self.sd_m * np.sqrt(1 + self._squares(position_m)))

    def discounting_outliers(self, position_m: np.ndarray) -> Self:
        """As `reweighted`, but on a scale that is no narrower than the noise.

        A narrower one discounts whichever ordinary ranges speak against the side that was chosen.
        The upper quartile of the residuals stands for the noise, since a fit zeroes the smallest.
        """
        squares = self._squares(position_m)
        noise = np.quantile([0, *squares[squares > 0]], 0.75, method="lower")
        scale_squared = max(1, _CAUCHY_TUNING**2 * noise)
        return replace(self, sd_m=self.sd_m * np.sqrt(1 + squares / scale_squared))

    def unambiguous(self, position_m: np.ndarray, side_odds: float) -> np.ndarray:
        """The positions, with NaN where the ranges leave the side of the anchors open.

        This is a likelihood-ratio test. A point on the other side is ruled out if its cost, the
        sum of (residual / sd)^2, exceeds the fix's by 2 ln(`side_odds`) times the noise variance.
        Two points are tried: the minimum found from the fix's mirror image, and the nearest point
        of the plane itself, since noise can merge the two minima into one flat valley.
        Neither counts where the height is uncertain by less than the layout's thickness: the tag
        is then among the anchors, as in a corridor.
        """
        plane = Plane.through(self.anchor_m, self.weight > 0)  # the layout's, whatever the weights
        if checked_odds(side_odds) == 1 or not plane.has_sides.any():
            return position_m
        image_m = np.where(plane.has_sides[:, None], plane.mirrored(position_m), np.nan)
        image_m = self.descend(image_m)[0]
        cost, image_cost = self._squares(position_m).sum(1), self._squares(image_m).sum(1)
        variance = self._noise_variance(cost, np.isfinite(position_m[:, 0]))
        needed = 2 * np.log(side_odds) * variance
        height_m, image_height_m = plane.height_m(position_m), plane.height_m(image_m)
        has_image = (height_m * image_height_m < 0) & (image_cost - cost < needed)
        has_image &= abs(height_m - image_height_m) > plane.thickness_m
        # To first order, a step of h along the normal raises the cost by h^2 / `spread_m2`.
        offset, distance = self._geometry(position_m, slice(None))
        slope = offset / (distance * self.sd_m)[..., None]
        covariance = np.linalg.pinv(np.nan_to_num(slope.mT @ slope), rtol=0, hermitian=True)
        spread_m2 = np.einsum("fd,fde,fe->f", plane.normal, covariance, plane.normal)
        in_valley = (height_m**2 < needed * spread_m2) & (
            variance * spread_m2 > plane.thickness_m**2
        )
        return np.where((plane.has_sides & (has_image | in_valley))[:, None], np.nan, position_m)

    def _noise_variance(self, cost: np.ndarray, is_solved: np.ndarray) -> np.ndarray:
        """Each fix's noise variance, as a multiple of the stated one.

        The cost is the variance times a chi-square variable, with one degree of freedom for each
        spare range. One fix has too few of those, so the estimate is the median over all fixes.
        It is raised for a fix whose own residuals are larger, and lowered to the upper confidence
        limit for one whose residuals are far smaller.
        """
        n_spare = np.maximum(np.count_nonzero(self.weight, axis=1) - self.result_shape[-1], 1)
        quantiles = special.chdtri(np.arange(n_spare.max() + 1), [[0.5], [1 - _NOISE_TAIL]])
        estimate, upper_limit = cost / quantiles[:, n_spare]
        typical = np.median([*estimate[is_solved], *[1.0] * _STATED_NOISE_FIXES])
        return np.clip(typical, cost / n_spare, upper_limit)

    def _squares(self, position_m: np.ndarray) -> np.ndarray:
        """Each range's (residual / sd)^2, which is 0 where there is no range or no position."""
        residual_m = self.range_m - self._geometry(position_m, slice(None))[1]
        return np.nan_to_num(residual_m / self.sd_m) ** 2

    def descend(self, start_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Local minima and their costs. Each fix stops on its own, whatever the others do."""
        position = start_m.copy()
        cost = self._cost(position, np.arange(len(position)))
        damping = np.full(len(position), _FIRST_DAMPING)
        rows = np.flatnonzero(np.isfinite(cost))
        for _ in range(_MAX_ITERATIONS):
            if rows.size == 0:
                break
            step = self._step(position[rows], rows, damping[rows])
            new_cost = self._cost(position[rows] + step, rows)
            better = new_cost < cost[rows]
            position[rows[better]] += step[better]
            cost[rows[better]] = new_cost[better]
            damping[rows] *= np.where(better, 1 / _DAMPING_FACTOR, _DAMPING_FACTOR)
            rows = rows[np.abs(step).max(axis=1) > _STEP_TOLERANCE_M]
        return position, cost

    def _geometry(self, position_m: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        offset = position_m[:, None] - self.anchor_m[rows]
        squared = np.einsum("fad,fad->fa", offset, offset) + self.rise_m[rows] ** 2
        return offset, np.maximum(np.sqrt(squared), _STEP_TOLERANCE_M)

    def _cost(self, position_m: np.ndarray, rows: np.ndarray) -> np.ndarray:
        residual = self.range_m[rows] - self._geometry(position_m, rows)[1]
        return np.einsum("fa,fa->f", self.weight[rows], residual**2)

    def _step(self, position_m: np.ndarray, rows: np.ndarray, damping: np.ndarray) -> np.ndarray:
        # Newton's Hessian, not Gauss's: with residuals as large as NLOS makes them, dropping the
        # second-order term slows the descent to a crawl.
        offset, distance = self._geometry(position_m, rows)
        weight, ratio = self.weight[rows], self.range_m[rows] / distance
        downhill = np.einsum("fa,fad->fd", weight * (ratio - 1), offset)
        hessian = (offset * (weight * ratio / distance**2)[..., None]).mT @ offset
        lowest = np.linalg.eigvalsh(hessian)[:, 0]
        diagonal = np.abs(lowest + np.vecdot(weight, 1 - ratio)) - lowest + damping
        hessian += diagonal[:, None, None] * np.eye(offset.shape[-1])
        return np.linalg.solve(hessian, downhill[..., None])[..., 0]
