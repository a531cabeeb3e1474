"""The layout's geometry: a first estimate from ranges alone, and the frame that it is given in.

The first estimate treats the anchors and a sample of the tag's positions as points of a graph,
whose edges are ranges. Classical multidimensional scaling (MDS) of the shortest paths gives a plan.
Robust Gauss-Newton refines that plan, several perturbed copies, and copies with one part reflected
(folded), since a reflection is the usual wrong minimum.

Ranges cannot show a layout's position, rotation or mirror image. `framed` chooses those from the
user's rough positions, or else by a convention.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from uwbkit.logtrack.inputs.site import flatness
from uwbkit.logtrack.inputs.tables import quoted
from uwbkit.logtrack.model.loss import CAUCHY_WIDTH, cauchy_weight, loss
from uwbkit.logtrack.model.measurement import predict_measurements

_N_STARTS, _N_WIDTHS, _MOST_STEPS = 10, 6, 8
_OFFSET_SD_M = 0.3
# Obstacles only lengthen ranges, so the loss is this many times wider for negative residuals.
_SHORT = 3.0
# Two layouts fit alike if their losses differ by less than this plus a tenth.
_ALIKE = 3.0
_GROSS_TOLERANCES = 3.0  # a residual of this many tolerances is no noise

_WILD_GUESS = 0.3  # of the layout's size
_OFF_A_LINE = 0.1  # of the layout's size: a guess nearer a line cannot settle the mirror image


class Network(NamedTuple):
    """Range k joins points `ends[k]`, whose heights differ by `rise_m[k]`. Anchors come first."""

    n_anchors: int
    ends: np.ndarray
    range_m: np.ndarray
    rise_m: np.ndarray

    @property
    def graph(self) -> sparse.csr_array:
        """The ranges as seen from above, both ways."""
        n = max(self.ends.max() + 1, self.n_anchors)
        plan_m = np.sqrt(np.maximum(self.range_m**2 - self.rise_m**2, 1e-4))
        one_way = sparse.csr_array((plan_m, self.ends.T), (n, n))
        return one_way + one_way.T

    @property
    def tolerance_m(self) -> float:
        """How far off an uncalibrated range may be, with nothing wrong."""
        return float(np.clip(0.02 * np.median(self.range_m), 0.1, 0.5))


class Layout(NamedTuple):
    """The points' positions (N, D), the common offset, and the loss and residuals they leave."""

    cost: float
    position_m: np.ndarray
    offset_m: float
    error_m: np.ndarray


def predict_between(
    position_m: np.ndarray, ends: np.ndarray, rise_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The range between each pair of points, and its gradient in the second, which acts as tag."""
    first_m = np.column_stack([position_m[ends[:, 0]], rise_m**2])
    return predict_measurements(position_m[ends[:, 1]], first_m, np.arange(len(ends)))


def asymmetric(surprise: np.ndarray) -> np.ndarray:
    """Shrink negative surprises, so that a long range is rejected sooner than a short one."""
    return np.where(surprise < 0, surprise / _SHORT, surprise)


def best_layouts(network: Network, guess_m: np.ndarray) -> list[Layout]:
    """The best layout, and then any other that fits about as well.

    If every anchor has a guess, the guesses settle which of such layouts is meant.
    """
    n, graph, rng = network.n_anchors, network.graph, np.random.default_rng(0)
    is_guessed = not np.isnan(guess_m).any()
    starts_m = [guess_m - guess_m.mean(axis=0)] if is_guessed else []
    if guess_m.shape[1] == 2:
        drawn_m = _classical_mds(csgraph.shortest_path(graph, indices=range(n))[:, :n])
        shakes_m = np.linspace(0, np.median(network.range_m), _N_STARTS)
        starts_m += [drawn_m + rng.normal(0, shake_m, drawn_m.shape) for shake_m in shakes_m]
    nearness = graph[n:, :n].toarray()
    nearness = np.divide(1, nearness**2, out=0 * nearness, where=nearness > 0)
    nearness /= nearness.sum(axis=1, keepdims=True)
    layouts = [_adjust(network, np.vstack([m, nearness @ m]), _N_WIDTHS) for m in starts_m]
    first, best = layouts[0], min(layouts, key=lambda layout: layout.cost)
    while True:
        folded = [_adjust(network, each_m, 2) for each_m in _folds(network, best.position_m)]
        layouts += folded
        if not any(layout.cost < best.cost - _ALIKE for layout in folded):
            break
        best = min(folded, key=lambda layout: layout.cost)
    if is_guessed:
        # Many places let a folded layout fit the noise better. That is no evidence against the
        # guesses, unless it also explains ranges that they leave grossly off.
        n_first, n_best = (
            np.count_nonzero(np.abs(layout.error_m) > _GROSS_TOLERANCES * network.tolerance_m)
            for layout in (first, best)
        )
        return [first if fits_alike(first, best) or n_first <= n_best else best]
    return [best, *(layout for layout in layouts if fits_alike(layout, best))]


def antenna_delay_m(network: Network, guess_m: np.ndarray) -> float:
    """A common offset that dwarfs the layout, as when the boards have no antenna delay. Or zero.

    It is suspected if all ranges are nearly equal, and believed if it halves the loss.
    """
    shortest_m, longest_m = np.quantile(network.range_m, [0.02, 0.98])
    if longest_m > 1.5 * shortest_m:
        return 0.0
    delay_m = shortest_m - (longest_m - shortest_m) / 2
    for _ in range(3):  # each fit's prior holds the offset back, so its estimate is fed back
        less = network._replace(range_m=np.abs(network.range_m - delay_m))
        found = best_layouts(less, guess_m)[0]
        delay_m += found.offset_m
    return delay_m if 2 * found.cost + _ALIKE < best_layouts(network, guess_m)[0].cost else 0.0


def fits_alike(layout: Layout, best: Layout) -> bool:
    """Whether a layout's loss is about as low as the best one's, or lower."""
    return layout.cost < 1.1 * best.cost + _ALIKE


def _classical_mds(apart_m: np.ndarray) -> np.ndarray:
    """Classical MDS: the plan (A, 2) whose distances best match the matrix `apart_m`."""
    centring = np.eye(len(apart_m)) - 1 / len(apart_m)
    variance, axes = np.linalg.eigh(-centring @ apart_m**2 @ centring / 2)
    return axes[:, -2:] * np.sqrt(np.maximum(variance[-2:], 0.01 * variance[-1]))


def _adjust(network: Network, position_m: np.ndarray, n_widths: int) -> Layout:
    """Robust Gauss-Newton on the points' positions and one common offset.

    The loss is halved in width `n_widths` - 1 times, since a narrow one has many local minima.
    """
    (n, d), n_ranges, offset_m = position_m.shape, len(network.ends), 0.0
    column = np.c_[
        (d * network.ends[:, :, None] + np.arange(d)).reshape(-1, 2 * d), np.full(n_ranges, n * d)
    ]
    row = np.arange(0, column.size + 1, 2 * d + 1)
    for width_m in network.tolerance_m * 2.0 ** np.arange(n_widths - 1, -1, -1):
        for _ in range(_MOST_STEPS):
            distance_m, gradient = predict_between(position_m, network.ends, network.rise_m)
            error_m = network.range_m - offset_m - distance_m
            surprise = asymmetric(CAUCHY_WIDTH * error_m / width_m)
            root = np.sqrt(cauchy_weight(surprise))
            slope = np.c_[-gradient, gradient, np.ones(n_ranges)] * root[:, None]
            design = sparse.csr_array((slope.ravel(), column.ravel(), row), (n_ranges, n * d + 1))
            # Slight damping for the positions, and a zero-mean prior for the offset.
            prior = np.r_[np.full(n * d, 1e-3), (width_m / _OFFSET_SD_M) ** 2]
            rhs = design.T @ (root * error_m)
            rhs[-1] -= prior[-1] * offset_m
            move_m = spsolve((design.T @ design + sparse.diags_array(prior)).tocsc(), rhs)
            move_m /= max(1, 2 * np.abs(move_m).max() / np.median(network.range_m))
            position_m, offset_m = position_m + move_m[:-1].reshape(n, d), offset_m + move_m[-1]
            if np.abs(move_m).max() < width_m / 10:
                break
    cost = loss(surprise) * np.where(surprise < 0, _SHORT**2, 1)
    return Layout(float(cost.sum()), position_m, offset_m, error_m)


def _folds(network: Network, position_m: np.ndarray) -> Iterator[np.ndarray]:
    """Copies of the plan with one part reflected across a line that the ranges hardly constrain.

    The part is an anchor whose neighbours are nearly in a line, or a group of anchors that is
    joined to the rest through only two.
    """
    if position_m.shape[1] == 3:
        return
    n, joined = network.n_anchors, network.graph.toarray() > 0
    hinged = [(np.arange(len(joined)) == a, position_m[joined[a]]) for a in range(n)]
    together = joined[:n, :n] | (joined[:n, n:] @ joined[n:, :n])
    for pair in combinations(np.flatnonzero(together.sum(axis=1) > 2), 2):
        is_left = ~np.isin(np.arange(n), pair)
        part = csgraph.connected_components(together & is_left & is_left[:, None])[1]
        if part.max() > 2:  # the pair are two parts, and the others more than one
            is_folded = part == part[is_left][0]
            hinged.append((np.r_[is_folded, joined[n:, :n] @ is_folded], position_m[list(pair)]))
    for is_folded, hinge_m in hinged:
        line = flatness(hinge_m)
        off_m = is_folded * ((position_m - hinge_m.mean(axis=0)) @ line.normal)
        if line.thickness_m < np.abs(off_m).max():
            yield position_m - 2 * np.outer(off_m, line.normal)


def aligned(position_m: np.ndarray, target_m: np.ndarray) -> np.ndarray:
    """Positions (A, D) after the shift, rotation and reflection that best match `target_m`.

    This is the orthogonal Procrustes problem. Rows of the target that hold NaN are ignored.
    """
    known = ~np.isnan(target_m).any(axis=1)
    ours_m, theirs_m = position_m[known].mean(axis=0), target_m[known].mean(axis=0)
    left, _, right = np.linalg.svd((position_m[known] - ours_m).T @ (target_m[known] - theirs_m))
    return (position_m - ours_m) @ left @ right + theirs_m


def framed(
    position_m: np.ndarray, guess_m: np.ndarray, names: Sequence[str]
) -> tuple[np.ndarray, str]:
    """The layout in the frame of the guesses, as far as they give one, and how it was chosen."""
    known = np.flatnonzero(~np.isnan(guess_m).any(axis=1))
    least_m = _OFF_A_LINE * np.ptp(position_m, axis=0).max()
    origin = known[0] if known.size else 0
    ahead_m = np.linalg.norm(position_m - position_m[origin], axis=1)
    ahead = int(np.argmax(ahead_m > least_m))
    if known.size and np.ptp(guess_m[known], axis=0).max() > least_m:
        said = "the best fit to the rough positions"
        centred_m = guess_m[known] - guess_m[known].mean(axis=0)
        along, *_, across = np.linalg.svd(centred_m)[2]
        width_m = np.ptp(centred_m @ across)
        if width_m > min(least_m, flatness(position_m).thickness_m / 2) or len(along) == 3:
            return aligned(position_m, guess_m), f"{said}, mirror image included"
        position_m, along = aligned(position_m, guess_m), np.copysign(1, along @ (1, 1e-3)) * along
    else:
        target_m, along = np.full_like(position_m, np.nan), np.array([1.0, 0.0])
        target_m[origin] = np.nan_to_num(guess_m[origin])
        target_m[ahead] = target_m[origin] + ahead_m[ahead] * along
        position_m = aligned(position_m, target_m)
        at = "its rough position" if known.size else "the origin"
        said = f"{quoted([names[origin]])} is at {at}, and x points to {quoted([names[ahead]])}"
    left = np.array([-along[1], along[0]])
    off_m = (position_m - position_m[origin]) @ left
    witness = int(np.argmax(np.abs(off_m) > np.abs(off_m).max() / 2))
    if off_m[witness] < 0:
        position_m = position_m - 2 * np.outer(off_m, left)
    return position_m, (
        f"{said}. Ranges cannot tell a layout from its mirror image, so {quoted([names[witness]])} "
        "was put on the left of that line. To choose, give three anchors rough positions"
    )


def rigid_motions(position_m: np.ndarray) -> np.ndarray:
    """Orthonormal columns (A * D, 3 or 6) that span a layout's small shifts and turns."""
    n, d = position_m.shape
    centred_m, axes = position_m - position_m.mean(axis=0), np.eye(d)
    motions = [np.tile(axis, n) for axis in axes]
    for i, j in zip(*np.triu_indices(d, 1), strict=True):
        motions.append((centred_m[:, [i]] * axes[j] - centred_m[:, [j]] * axes[i]).ravel())
    return np.linalg.qr(np.transpose(motions))[0]


def check_guesses(position_m: np.ndarray, guess_m: np.ndarray, names: Sequence[str]) -> None:
    """Refuse guesses that are too far from the framed layout to be a frame for it."""
    off_m = np.nan_to_num(np.linalg.norm(position_m - guess_m, axis=1))
    known = ~np.isnan(guess_m).any(axis=1)
    if off_m.max() > max(_WILD_GUESS * np.ptp(position_m, axis=0).max(), 1.0):
        ours_m, theirs_m = (np.ptp(each[known], axis=0).max() for each in (position_m, guess_m))
        raise ValueError(
            f"the rough positions do not fit the ranges: they span {theirs_m:.3g} m against "
            f"{ours_m:.3g} m, and that of {quoted([names[off_m.argmax()]])} is {off_m.max():.3g} m "
            "off. Give them in metres, leave unknown ones empty, and check `unit`"
        )
