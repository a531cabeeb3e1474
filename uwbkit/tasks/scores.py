"""From trials to scores, with intervals and paired differences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from uwbkit.metrics import CONFIDENCE, N_RESAMPLES
from uwbkit.tasks.task import Score

ALL = "all"
_TAILS = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2


def score_table(trials: pd.DataFrame, score: Score, rivals: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each case and method, and the case ``all``, in which every case counts the same.

    ``difference`` is the score less that of ``best``, the best of `rivals` (by default, of all)
    that answered in that case. Intervals are percentile bootstraps, which give all methods the same
    trials.
    """
    methods = list(trials["method"].unique())
    cases = {str(case): rows for case, rows in trials.groupby("case", sort=False)}
    means = {case: _resampled_means(rows, methods, score.power) for case, rows in cases.items()}
    means[ALL], cases[ALL] = np.mean(list(means.values()), axis=0), trials
    tables = []
    for case, rows in cases.items():
        draws = pd.DataFrame(means[case] ** (1 / score.power), columns=methods)
        draws = draws.clip(0, 1) if score.is_share else draws
        rival_scores = draws.iloc[0][list(rivals) or methods]
        counts = rows.groupby("method")[["failed", "answers"]].sum()
        answering = rival_scores.index[(counts["failed"] < counts["answers"])[rival_scores.index]]
        rival_scores = rival_scores[answering] if len(answering) else rival_scores
        best = str(rival_scores.idxmax() if score.is_share else rival_scores.idxmin())
        columns: dict[str, np.ndarray] = {}
        for names, values in (
            (("score", "low", "high"), draws),
            (("difference", "difference_low", "difference_high"), draws.sub(draws[best], axis=0)),
        ):
            numbers = values.iloc[0].to_numpy(), *np.quantile(values.iloc[1:], _TAILS, axis=0)
            columns |= dict(zip(names, numbers, strict=True))
        table = pd.DataFrame({"method": methods, "case": case, **columns, "best": best})
        tables.append(table.join(counts, on="method"))
    return pd.concat(tables, ignore_index=True)


def _resampled_means(rows: pd.DataFrame, methods: list[str], power: int) -> np.ndarray:
    """(1 + resamples, methods): the mean over the trials as they are, and then over resamples.

    Every case starts from one seed, so cases that share their trials share their resamples.
    """
    values, weights = (
        rows.pivot(index="trial", columns="method", values=name)[methods].to_numpy(float)
        for name in ("score", "answers")
    )
    totals, n_trials, rng = weights * values**power, len(values), np.random.default_rng(0)
    means = [totals.sum(axis=0) / weights.sum(axis=0)]
    for _ in range(N_RESAMPLES):
        counts = np.bincount(rng.integers(n_trials, size=n_trials), minlength=n_trials)
        # No matrix product: its rounding depends on the column, which would part equal methods.
        means.append((counts[:, None] * totals).sum(axis=0) / (counts @ weights))
    return np.array(means)
