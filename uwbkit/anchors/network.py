"""A start for the layout, from nothing: anchors and a few of the tag's places, joined by ranges."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from uwbkit.anchors.frame import aligned
from uwbkit.logtrack.loss import CAUCHY_WIDTH, cauchy_weight, loss
from uwbkit.logtrack.site import flatness

_N_STARTS, _N_WIDTHS, _MOST_STEPS = 10, 6, 8
_OFFSET_SD_M = 0.3
_SHORT = 3.0  # obstacles only lengthen ranges, so one that seems short is trusted this much further
_ALIKE = 3.0  # in loss: layouts this close, or a tenth apart, cannot be told apart


class Network(NamedTuple):
    """Range k joins nodes `ends[k]`, whose heights differ by `rise_m[k]`. Anchors come first."""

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
    """The nodes' positions (N, D), and the loss that they leave."""

    cost: float
    position_m: np.ndarray


def lopsided(surprise: np.ndarray) -> np.ndarray:
    """An error as the loss should see it: long ranges are forgiven sooner than short ones."""
    return np.where(surprise < 0, surprise / _SHORT, surprise)


def best_layouts(network: Network, guess_m: np.ndarray) -> list[np.ndarray]:
    """The anchors (A, D) in the best layout, and then in any other that fits about as well.

    If every anchor has a guess, the guesses settle which of such layouts is meant.
    """
    n, graph, rng = network.n_anchors, network.graph, np.random.default_rng(0)
    is_guessed = not np.isnan(guess_m).any()
    starts_m = [guess_m - guess_m.mean(axis=0)] if is_guessed else []
    if guess_m.shape[1] == 2:
        drawn_m = _scaled(csgraph.shortest_path(graph, indices=range(n))[:, :n])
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
    most = 1.1 * best.cost + _ALIKE
    if is_guessed:
        # Many places let a folded layout fit the noise a little better.
        return [(first if first.cost < most + 0.1 * len(network.ends) else best).position_m[:n]]
    alike = [best, *(layout for layout in layouts if layout.cost < most)]
    return [aligned(layout.position_m[:n], best.position_m[:n]) for layout in alike]


def _scaled(apart_m: np.ndarray) -> np.ndarray:
    """Classical scaling: the plan whose distances are nearest to these."""
    centring = np.eye(len(apart_m)) - 1 / len(apart_m)
    variance, axes = np.linalg.eigh(-centring @ apart_m**2 @ centring / 2)
    return axes[:, -2:] * np.sqrt(np.maximum(variance[-2:], 0.01 * variance[-1]))


def _adjust(network: Network, position_m: np.ndarray, n_widths: int) -> Layout:
    """Gauss-Newton on the positions and one offset. A loss that starts narrow gets stuck."""
    (n, d), n_ranges, offset_m = position_m.shape, len(network.ends), 0.0
    column = np.c_[
        (d * network.ends[:, :, None] + np.arange(d)).reshape(-1, 2 * d), np.full(n_ranges, n * d)
    ]
    row = np.arange(0, column.size + 1, 2 * d + 1)
    for width_m in network.tolerance_m * 2.0 ** np.arange(n_widths - 1, -1, -1):
        for _ in range(_MOST_STEPS):
            away_m = position_m[network.ends[:, 0]] - position_m[network.ends[:, 1]]
            distance_m = np.sqrt((away_m**2).sum(axis=1) + network.rise_m**2 + 1e-9)
            error_m = network.range_m - offset_m - distance_m
            surprise = lopsided(CAUCHY_WIDTH * error_m / width_m)
            root = np.sqrt(cauchy_weight(surprise))
            slope = np.c_[away_m, -away_m, distance_m] * (root / distance_m)[:, None]
            design = sparse.csr_array((slope.ravel(), column.ravel(), row), (n_ranges, n * d + 1))
            prior = np.r_[np.full(n * d, 1e-3), (width_m / _OFFSET_SD_M) ** 2]  # damps, and doubts
            pull = design.T @ (root * error_m)
            pull[-1] -= prior[-1] * offset_m
            move_m = spsolve((design.T @ design + sparse.diags_array(prior)).tocsc(), pull)
            move_m /= max(1, 2 * np.abs(move_m).max() / np.median(network.range_m))
            position_m, offset_m = position_m + move_m[:-1].reshape(n, d), offset_m + move_m[-1]
            if np.abs(move_m).max() < width_m / 10:
                break
    cost = loss(surprise) * np.where(surprise < 0, _SHORT**2, 1)
    return Layout(float(cost.sum()), position_m)


def _folds(network: Network, position_m: np.ndarray) -> Iterator[np.ndarray]:
    """The plan with a part folded over: an anchor whose neighbours are nearly in a line, or a
    group that hangs on two anchors."""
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
