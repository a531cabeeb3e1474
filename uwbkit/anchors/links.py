"""Ranges between anchors, as evidence on the terms of the tracker's range model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uwbkit.anchors.network import lopsided
from uwbkit.logtrack import terms
from uwbkit.logtrack.calibration import Calibration
from uwbkit.logtrack.faults import weigh_faults
from uwbkit.logtrack.fitting import local_bias_of
from uwbkit.logtrack.frames import anchor_indices, numbers, quoted
from uwbkit.logtrack.loss import cauchy_weight
from uwbkit.logtrack.ranges import LONGEST_RANGE_M

_N_STEPS = 12


class Links(NamedTuple):
    """Each measured pair of anchors (L, 2), and its median range (L,)."""

    ends: np.ndarray
    range_m: np.ndarray


def pool_links(table: pd.DataFrame, names: list[str], per_metre: int) -> Links:
    """Pool ``anchor, other_anchor, range_m`` by pair. One pair's ranges share one bias."""
    ends = np.sort(
        [anchor_indices(table[end], names, "links") for end in table.columns[:2]], axis=0
    )
    range_m = numbers(table["range_m"], "links") / per_metre
    usable = (ends[0] >= 0) & (range_m > 0) & (range_m < LONGEST_RANGE_M)
    if (alone := usable & (ends[0] == ends[1])).any():
        raise ValueError(
            f"anchor {quoted([names[ends[0, alone][0]]])} has a range to itself: remove it"
        )
    pooled = pd.Series(range_m[usable]).groupby(list(ends[:, usable])).median()
    return Links(np.array(list(pooled.index), int).reshape(-1, 2), pooled.to_numpy())


def fit_links(links: Links, now: Calibration, scatter_m: float) -> tuple[Calibration, np.ndarray]:
    """Fit the terms to the links alone. Returns that, with the links as its `evidence`, and their
    errors. `scatter_m` is a generous first guess at their size."""
    # Beside a walk they may be taped, so they share no term of its tag's, and stand as a last tag.
    offset_term = len(now.mean) - 1 if now.n_tags > 1 else terms.OFFSET
    for _ in range(_N_STEPS):
        design, error_m = _linearised(links, now, offset_term)
        precision = cauchy_weight(2 * lopsided(error_m / scatter_m)) / scatter_m**2
        rows = np.c_[design, error_m + design @ now.mean]
        normal = rows.T @ (precision[:, None] * rows)
        posterior = weigh_faults(normal[:-1, :-1], normal[:-1, -1], now.prior, 100)
        now = replace(now, mean=posterior.mean, covariance=posterior.covariance, evidence=normal)
        spare = np.maximum(1 - precision * ((design @ now.covariance) * design).sum(axis=1), 0.02)
        error_m = _linearised(links, now, offset_term)[1]
        scatter_m = max(local_bias_of(error_m / np.sqrt(spare), spare, 0 * spare), scatter_m / 2)
    return replace(now, local_bias_m=scatter_m), error_m


def _linearised(links: Links, now: Calibration, offset_term: int) -> tuple[np.ndarray, np.ndarray]:
    """Each link's slope in each term, and its error. The other anchor stands in for the tag."""
    site, (first, second) = now.site, links.ends.T
    away_m = site.position_m[second] - site.position_m[first]
    rise_m = site.rise_m[second] - site.rise_m[first]
    distance_m = np.sqrt((away_m**2).sum(axis=1) + rise_m**2 + 1e-9)
    design, row = np.zeros((len(first), len(now.mean))), np.arange(len(first))
    design[:, offset_term] = 1
    own = terms.own_terms(links.ends.T)[..., 0]
    design[row, own] = 1
    error_m = links.range_m - distance_m - design @ now.mean
    for axis, slope in enumerate(away_m.T / distance_m):
        design[row, own + 1 + axis] = -slope, slope
    return design, error_m
