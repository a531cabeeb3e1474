"""Putting a fitted layout in the frame of the anchors that are where they were listed.

Ranges fix only the layout's shape. Small steps can find that shape turned, with the blame spread
over several anchors, and cannot turn it back, since a turn is an arc.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from uwbkit.logtrack.calibration import Calibration
from uwbkit.logtrack.faults import CONVICTION
from uwbkit.logtrack.terms import FAULTY, MOVE, moves_of

_STRAIGHT = 0.05  # of the span: an arc this short is no obstacle
_MOST_ANCHORS = 12  # with more, those in their places hold the frame
_SHAPE_M, _ALIKE_M = 0.03, 0.1  # the fitted shape's own error; frames that differ by less are one


def reframed(fitted: Calibration) -> Calibration:
    """The mean of the fit's frame and each pair of anchors', with a doubt that spans them."""
    n, prior = len(fitted.misplaced), fitted.prior
    is_slight = np.abs(fitted.move_m).max() < _STRAIGHT * fitted.listed.span_m
    if is_slight or fitted.misplaced.sum() < 1 or n > _MOST_ANCHORS:
        return fitted
    listed_m, found_m = (site.position_m[:, :2] @ [1, 1j] for site in (fitted.listed, fitted.site))
    a, b = np.triu_indices(n, 1)
    turn = np.exp(1j * np.angle((listed_m[a] - listed_m[b]) * np.conj(found_m[a] - found_m[b])))
    target_m, pivot_m = ((each[a] + each[b])[:, None] / 2 for each in (listed_m, found_m))
    move_m = np.vstack([found_m, (found_m - pivot_m) * turn[:, None] + target_m]) - listed_m
    moves = moves_of(n, 2)
    variance_m2 = prior.sd[moves[::2]] ** 2 + _SHAPE_M**2
    usual = prior.share[prior.kind == MOVE][0]
    log_density = np.log(usual / variance_m2) - np.abs(move_m)[..., None] ** 2 / (2 * variance_m2)
    state = softmax(log_density, axis=2)
    # A frame that its anchors hold tightly leaves little room in its two shifts and its turn.
    log_room = -1.5 * np.log((state / variance_m2).sum(axis=(1, 2)))
    # As in the sampler, one fault makes another likelier.
    census = state.sum(axis=1)
    log_kin = (gammaln(CONVICTION * usual + census) - census * np.log(usual)).sum(axis=1)
    log_odds = logsumexp(log_density, axis=2).sum(axis=1) + log_room + log_kin
    share, away_m = softmax(log_odds), found_m - found_m.mean()
    if share @ np.abs(move_m - move_m[0]).max(axis=1) < _ALIKE_M:
        return fitted
    # Averaging the turns, and not the places, keeps the shape.
    middle_m = share @ move_m.mean(axis=1) + listed_m.mean() - listed_m
    middle_m += away_m * np.exp(1j * np.angle(share @ np.r_[1, turn]))
    mean, covariance = fitted.mean.copy(), fitted.covariance.copy()
    mean[moves], apart_m = middle_m.view(float), (move_m - middle_m).view(float)
    covariance[np.ix_(moves, moves)] += apart_m.T * share @ apart_m
    misplaced = share @ state[..., FAULTY:].sum(axis=2)
    return replace(fitted, mean=mean, covariance=covariance, misplaced=misplaced)
