"""Least-squares positions, for many fixes at once.

Every function takes anchors of shape (n_anchors, 2 or 3), or one such set for each fix, and ranges
of shape (..., n_anchors) with NaN where an anchor was not heard. With `height_m` (a number, or one
for each fix), anchors have three coordinates and only x and y are solved for. The result has shape
(..., 2 or 3). A fix whose heard anchors leave a mirror image, being too few or in a line or plane,
is NaN. Ranges with pandas labels are matched to the index of the anchors' DataFrame.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from uwbkit.error_law import ErrorLaw
from uwbkit.positioning.labels import in_anchor_order

CAUCHY_SCALE_M = 0.15  # about the spread of a DW1000's ranges with a line of sight
_CAUCHY_ROUNDS = 12
_MAX_ITERATIONS = 200
_STEP_TOLERANCE_M = 1e-6
_FLATNESS = 1e-10  # anchors whose scatter has a smaller eigenvalue ratio lie in a line or a plane
_FIRST_DAMPING = 1e-2
_DAMPING_FACTOR = 4.0


def linear_least_squares(
    anchor_m: ArrayLike, range_m: ArrayLike, *, height_m: ArrayLike | None = None
) -> np.ndarray:
    """The closed form: squared ranges less their mean are linear in the position."""
    fixes = _Fixes.checked(anchor_m, range_m, 1.0, height_m)
    return fixes.linear_solution().reshape(fixes.result_shape)


def nonlinear_least_squares(
    anchor_m: ArrayLike,
    range_m: ArrayLike,
    *,
    sd_m: ArrayLike = 1.0,
    height_m: ArrayLike | None = None,
) -> np.ndarray:
    """The position that minimises the sum of squared range residuals, each over its `sd_m`.

    The cost has local minima, so Levenberg-Marquardt descends from the closed form, from the
    middle of the anchors and from the first result's mirror image, and the lowest cost wins.
    """
    fixes = _Fixes.checked(anchor_m, range_m, sd_m, height_m)
    return fixes.best_solution().reshape(fixes.result_shape)


def cauchy_least_squares(
    anchor_m: ArrayLike,
    range_m: ArrayLike,
    *,
    scale_m: float = CAUCHY_SCALE_M,
    height_m: ArrayLike | None = None,
) -> np.ndarray:
    """A position that lets wild ranges pass, and needs no survey.

    It lowers the sum of ln(1 + (residual / `scale_m`)^2) by reweighting least squares. That takes
    spare anchors: with only as many as a fix needs, a wild range cannot be told from the rest.
    """
    if not 0 < scale_m < np.inf:
        raise ValueError(f"scale_m must be positive; got {scale_m}")
    fixes = _Fixes.checked(anchor_m, range_m, 1.0, height_m)
    position_m = fixes.best_solution()
    for _ in range(_CAUCHY_ROUNDS - 1):
        position_m = fixes.reweighted(position_m, scale_m).best_solution()
    return position_m.reshape(fixes.result_shape)


def bias_corrected_least_squares(
    anchor_m: ArrayLike, range_m: ArrayLike, law: ErrorLaw, *, height_m: ArrayLike | None = None
) -> np.ndarray:
    """Nonlinear least squares on ranges rid of the law's mean error and weighted by its sd."""
    unbiased_m = law.unbiased_range_m(in_anchor_order(range_m, anchor_m, "range_m"))
    return nonlinear_least_squares(
        anchor_m, unbiased_m, sd_m=law.sd_error_m(unbiased_m), height_m=height_m
    )


def _shares(weight: np.ndarray) -> np.ndarray:
    return weight / np.maximum(weight.sum(axis=-1, keepdims=True), np.finfo(float).tiny)


@dataclass(frozen=True)
class _Fixes:
    """Flat arrays with one row a fix. An unheard anchor has range 0 and weight 0."""

    anchor_m: np.ndarray  # (n_fixes, n_anchors, n_solved)
    rise_squared_m2: np.ndarray  # squared height above each anchor, where the height is known
    range_m: np.ndarray
    weight: np.ndarray  # sums to 1 in each fix
    result_shape: tuple[int, ...]

    @classmethod
    def checked(
        cls, anchor_m: ArrayLike, range_m: ArrayLike, sd_m: ArrayLike, height_m: ArrayLike | None
    ) -> Self:
        range_m = in_anchor_order(range_m, anchor_m, "range_m")
        sd_m = in_anchor_order(sd_m, anchor_m, "sd_m")
        anchors, ranges = np.asarray(anchor_m, dtype=float), np.asarray(range_m, dtype=float)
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
            rise.reshape(-1, n_anchors) ** 2,
            np.where(heard, ranges, 0).reshape(-1, n_anchors),
            _shares(sd**-2.0).reshape(-1, n_anchors),
            (*ranges.shape[:-1], n_solved),
        )

    def middle(self) -> np.ndarray:
        return np.einsum("fa,fad->fd", self.weight, self.anchor_m)

    def scatter(self) -> np.ndarray:
        centred = self.anchor_m - self.middle()[:, None]
        return np.einsum("fa,fad,fae->fde", self.weight, centred, centred)

    def mirrored(self, position_m: np.ndarray) -> np.ndarray:
        """Reflections in the line or plane that lies closest to the anchors."""
        normal = np.linalg.eigh(self.scatter())[1][..., 0]
        return position_m - 2 * np.vecdot(position_m - self.middle(), normal)[:, None] * normal

    def linear_solution(self) -> np.ndarray:
        centred, scatter = self.anchor_m - self.middle()[:, None], self.scatter()
        target = (np.vecdot(centred, centred) + self.rise_squared_m2 - self.range_m**2) / 2
        moment = np.einsum("fa,fad->fd", self.weight * target, centred)
        eigenvalues = np.linalg.eigvalsh(scatter)
        solvable = eigenvalues[:, 0] > _FLATNESS * eigenvalues[:, -1]
        solvable &= np.count_nonzero(self.weight, axis=1) > moment.shape[1]
        offset = np.full(moment.shape, np.nan)
        offset[solvable] = np.linalg.solve(scatter[solvable], moment[solvable, :, None])[..., 0]
        return self.middle() + offset

    def best_solution(self) -> np.ndarray:
        linear = self.linear_solution()
        first, first_cost = self.descend(linear)
        middle = np.where(np.isnan(linear), np.nan, self.middle())
        others, other_costs = zip(*map(self.descend, (middle, self.mirrored(first))), strict=True)
        best = np.argmin([first_cost, *other_costs], axis=0)
        return np.choose(best[:, None], [first, *others])

    def reweighted(self, position_m: np.ndarray, scale_m: float) -> Self:
        """The same fixes, with Cauchy's weights for the residuals at these positions."""
        residual = self.range_m - self._geometry(position_m, np.arange(len(position_m)))[1]
        weight = self.weight / (1 + (np.nan_to_num(residual) / scale_m) ** 2)
        return replace(self, weight=_shares(weight))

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

    def _geometry(self, position_m: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset = position_m[:, None] - self.anchor_m[rows]
        squared = np.einsum("fad,fad->fa", offset, offset) + self.rise_squared_m2[rows]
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
