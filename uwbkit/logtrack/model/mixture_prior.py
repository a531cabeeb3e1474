"""The posterior of a linear Gaussian model whose prior is a mixture, by Gibbs sampling.

Most terms of the range model are near zero, and a few are far from it. A single Gaussian prior
would spread one anchor's fault over all the anchors, so each prior is a mixture.

Terms come in groups, such as an anchor's three coordinates. Each group is in one of a few states,
such as "measured with care" or "mistyped", and each state is a Gaussian prior. Given the states s,
the posterior of the terms x is Gaussian, so only s needs to be sampled:

    p(x | data) = sum over s of P(s | data) * N(x; mean_s, covariance_s)

The result is the mean and covariance of this mixture (Bayesian model averaging). Where two faults
explain the data equally well, the mean lies between them and the covariance spans both.
"""

from typing import NamedTuple

import numpy as np

from uwbkit.compiling import compiled

# Groups of one kind share a Dirichlet prior on their states, with this concentration. So once a few
# anchors are found to be misplaced, the others are more readily believed to be misplaced too.
CONCENTRATION = 2.0
# The chain samples this power of the posterior, so that it passes more easily between modes.
_TEMPERING = 0.7
# With more groups the power moves towards one. Otherwise a few samples would carry all the weight.
_FEW_GROUPS = 12


class Prior(NamedTuple):
    """A Gaussian mixture prior with S states for each group of terms.

    Group g holds the terms from `first[g]` up to `first[g + 1]`, and is of `kind[g]`. `probability`
    (groups, S) is that of each state. `mean` and `sd` are (terms, S).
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
    """The terms' mean and covariance, and the `probability` (groups, S) of each state.

    `log_evidence` is the log marginal likelihood under the best states that were visited, plus the
    log prior odds of those states against the first states.
    """

    mean: np.ndarray
    covariance: np.ndarray
    probability: np.ndarray
    log_evidence: float


def mixture_posterior(
    information: np.ndarray, rhs: np.ndarray, prior: Prior, n_sweeps: int
) -> Posterior:
    """The posterior of x under the log likelihood ``rhs @ x - x @ information @ x / 2``.

    These are the two sides of the normal equations. The chain starts with every group in its first
    state, whose mean must be zero. The seed is fixed, so the same input gives the same answer.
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
    """Move one `term` from the prior of state `old` to that of `new`. Returns the log Bayes factor.

    The term is entry `j` of a Gaussian posterior of size `n`, which is updated in place. Changing
    one prior adds ``1 / sd_new^2 - 1 / sd_old^2`` to one diagonal entry of the information matrix,
    so the covariance gets a rank-one update (Sherman-Morrison). `column` is scratch space.
    """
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
    # Row j is set again from a form with no cancellation, since later updates would magnify its
    # error.
    for i in range(n):
        covariance[i, j] = covariance[j, i] = column[i] * shrink
    gain = shrink * (2 * value * towards - tighter * value**2 + variance * towards**2)
    return (gain + np.log(shrink * now / was) - now * now_at**2 + was * was_at**2) / 2


@compiled
def _sample(
    mean: np.ndarray, covariance: np.ndarray, prior: Prior, gumbel: np.ndarray, power: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Run the chain. Returns E[x], E[x x^T], the states' probabilities and the best log odds seen.

    Each sweep redraws the state of every group in turn, by the Gumbel-max trick: the state with the
    largest ``power * log odds + gumbel`` is a draw from the tempered conditional distribution.
    """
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
                # The log odds of state s against the present one: the prior's part, from the states
                # of the other groups of this kind, and then the Bayes factor of each term.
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
        # The first fifth is burn-in. Later sweeps enter running means with the importance weight
        # posterior^(1 - power), which undoes the tempering.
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
