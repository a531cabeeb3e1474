"""Which terms of a linear model are at fault, when most are not: Bayesian model averaging.

Terms come in groups, such as an anchor's three coordinates. Each group is in one of a few states,
such as "surveyed" or "misplaced", and each state is a Gaussian prior. Given the states, the
posterior is Gaussian. A Gibbs sampler averages it over the states, so where two explanations fit
alike, the mean lies between them and the covariance spans both.
"""

from typing import NamedTuple

import numpy as np

from uwbkit.compiling import compiled

CONCENTRATION = 2.0  # the prior shares of the states are worth this many groups of the same kind
_TEMPERING = 0.7  # the sampler walks on this power of the posterior, to pass between explanations
_FEW_GROUPS = 12  # with more, it flattens less, or a few samples would carry all the weight


class Prior(NamedTuple):
    """Group g holds the terms from `first[g]` up to `first[g + 1]`, and is of `kind[g]`.

    `share` (groups, S) is each state's probability. `mean` and `sd` are (terms, S).
    """

    first: np.ndarray
    kind: np.ndarray
    probability: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @property
    def usual_sd(self) -> np.ndarray:
        """Each term's standard deviation in its likeliest state."""
        likeliest = np.repeat(self.probability.argmax(axis=1), np.diff(self.first))
        return self.sd[np.arange(len(likeliest)), likeliest]


class Posterior(NamedTuple):
    """The terms' mean and covariance, each state's probability, and the best log evidence seen."""

    mean: np.ndarray
    covariance: np.ndarray
    probability: np.ndarray
    log_evidence: float


def mixture_posterior(
    information: np.ndarray, rhs: np.ndarray, prior: Prior, n_sweeps: int
) -> Posterior:
    """The posterior of x under the log likelihood ``pull @ x - x @ information @ x / 2``.

    Every group's first state must have a mean of zero. The same input gives the same answer.
    """
    scale = np.outer(prior.sd[:, 0], prior.sd[:, 0])
    precision = information * scale + np.eye(len(rhs))
    covariance = np.linalg.inv(precision) * scale
    mean = covariance @ rhs
    log_evidence = (mean @ rhs - np.linalg.slogdet(precision)[1]) / 2
    gumbel = np.random.default_rng(0).gumbel(size=(n_sweeps, *prior.probability.shape))
    power = 1 - (1 - _TEMPERING) * min(1, _FEW_GROUPS / len(prior.kind))
    mean, moment, probability, gain = _sample(mean, covariance, prior, gumbel, power)
    return Posterior(mean, moment - np.outer(mean, mean), probability, float(log_evidence + gain))


@compiled
def _change_prior(
    mean: np.ndarray,
    covariance: np.ndarray,
    n: int,
    j: int,
    prior: Prior,
    term: int,
    old: int,
    new: int,
    column: np.ndarray,
) -> float:
    """Give entry `j` of a posterior of size `n` another prior. Returns the log Bayes factor."""
    was, now = 1 / prior.sd[term, old] ** 2, 1 / prior.sd[term, new] ** 2
    was_at, now_at = prior.mean[term, old], prior.mean[term, new]
    tighter, towards = now - was, now * now_at - was * was_at
    value, variance = mean[j], covariance[j, j]
    shrink = 1 / max(1 + variance * tighter, now / was if now < was else 1.0)
    for i in range(n):
        column[i] = covariance[j, i]
    for i in range(n):
        mean[i] += column[i] * (towards - tighter * value) * shrink
        factor = column[i] * tighter * shrink
        for k in range(n):
            covariance[i, k] -= factor * column[k]
    mean[j] = (value + variance * towards) * shrink
    for i in range(n):  # the same again, without the cancellation that a later change would magnify
        covariance[i, j] = covariance[j, i] = column[i] * shrink
    gain = shrink * (2 * value * towards - tighter * value**2 + variance * towards**2)
    return (gain + np.log(shrink * now / was) - now * now_at**2 + was * was_at**2) / 2


@compiled
def _sample(
    mean: np.ndarray, covariance: np.ndarray, prior: Prior, gumbel: np.ndarray, power: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Weighted means of the Gaussian posteriors that the chain visits, and its best log odds."""
    (n_sweeps, n_groups, n_states), n = gumbel.shape, len(mean)
    state, counts = np.zeros(n_groups, np.int64), np.zeros((prior.kind.max() + 1, n_states))
    for g in range(n_groups):
        counts[prior.kind[g], 0] += 1
    total, moment, probability = np.zeros(n), np.zeros((n, n)), np.zeros((n_groups, n_states))
    trial, trial_covariance, column = np.empty(3), np.empty((3, 3)), np.empty(n)
    log_odds, best, mass = 0.0, -np.inf, 0.0
    for sweep in range(n_sweeps):
        for g in range(n_groups):
            first, size, kind = prior.first[g], prior.first[g + 1] - prior.first[g], prior.kind[g]
            old = new = state[g]
            counts[kind, old] -= 1
            chosen, chosen_odds = gumbel[sweep, g, old], 0.0
            for s in range(n_states):
                if s == old:
                    continue
                odds = np.log(
                    (CONCENTRATION * prior.probability[g, s] + counts[kind, s])
                    / (CONCENTRATION * prior.probability[g, old] + counts[kind, old])
                )
                for i in range(size):
                    trial[i] = mean[first + i]
                    for k in range(size):
                        trial_covariance[i, k] = covariance[first + i, first + k]
                for i in range(size):
                    odds += _change_prior(
                        trial, trial_covariance, size, i, prior, first + i, old, s, column
                    )
                if power * odds + gumbel[sweep, g, s] > chosen:
                    new, chosen, chosen_odds = s, power * odds + gumbel[sweep, g, s], odds
            for term in range(first, first + size * (new != old)):
                _change_prior(mean, covariance, n, term, prior, term, old, new, column)
            state[g], log_odds = new, log_odds + chosen_odds
            counts[kind, new] += 1
        if sweep < n_sweeps // 5:
            continue
        rescale = np.exp((1 - power) * min(best - log_odds, 0.0)) if mass else 0.0
        best = max(best, log_odds)
        weight = np.exp((1 - power) * (log_odds - best))
        mass = rescale * mass + weight
        part = weight / mass
        for i in range(n):
            total[i] += part * (mean[i] - total[i])
            for k in range(n):
                moment[i, k] += part * (covariance[i, k] + mean[i] * mean[k] - moment[i, k])
        for g in range(n_groups):
            for s in range(n_states):
                probability[g, s] += part * ((state[g] == s) - probability[g, s])
    return total, moment, probability, best
