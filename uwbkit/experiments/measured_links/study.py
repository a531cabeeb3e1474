"""The three measured tasks of static links, laid out for notebook 06."""

import numpy as np
import pandas as pd

from uwbkit.experiments.measured_links import Settings
from uwbkit.recordings import TAP_S, Captures
from uwbkit.tasks.links_measured import LinkTable, MeasuredLinks, NlosMeasured
from uwbkit.tasks.scores import ALL, score_table
from uwbkit.tasks.task import Entries, Score, entries
from uwbkit.tasks.toa_measured import (
    GUARD_TAPS,
    RECEIVER,
    LinkFrames,
    ToaMeasured,
    link_errors,
    link_frames,
)
from uwbkit.toa.entropy import THRESHOLD_FACTOR

FAR_OFF_M = 1.0
ESTIMATORS = entries(ToaMeasured().methods(), ["chip", "entropy-printed", "entropy", "auto"])
_RIVALS = entries(
    ToaMeasured().methods(), ["floor-mean-power", "floor-median-power", "peak-search-back"]
)


def overview(tables: dict[str, LinkTable]) -> pd.DataFrame:
    """The size of each set, and its errors by class."""
    return pd.DataFrame(
        {
            "dataset": name,
            "ranges": len(table.group),
            "groups": len(np.unique(table.group)),
            "nlos_share": table.is_nlos.mean(),
            "mean_los_error_m": table.error_m[~table.is_nlos].mean(),
            "mean_nlos_error_m": table.error_m[table.is_nlos].mean(),
        }
        for name, table in tables.items()
    )


def arrival_taps(cut: LinkFrames) -> dict[str, float]:
    """Each estimator's first path on one link, in taps after the chip's."""
    return {
        name: estimate(cut.frames, **RECEIVER) / TAP_S - cut.chip_tap if estimate else 0.0
        for name, estimate in ESTIMATORS.items()
    }


def profile(cut: LinkFrames) -> pd.DataFrame:
    """Mean power, in dB from its peak, against taps from the chip's first path."""
    power = np.mean(np.abs(cut.frames) ** 2, axis=0)
    tap = np.arange(len(power)) - GUARD_TAPS - cut.chip_tap
    return pd.DataFrame({"tap": tap, "power_db": 10 * np.log10(power / power.max())})


def guard_crossings(apartment: Captures, errors: pd.DataFrame) -> pd.DataFrame:
    """For each link: how the first-drop rule did, and how far its frames agree in the guard."""
    links = errors.loc[errors["method"] == "entropy", ["trial", "score", "failed"]]
    links = links.set_axis(["link", "error_m", "failed"], axis=1)
    fate = np.where(links["error_m"] < FAR_OFF_M, "within a metre", "over a metre off")
    return links.assign(
        first_drop=np.where(links["failed"], "finds nothing", fate),
        guard_share=[_guard_share(apartment[apartment.group == n]) for n in links["link"]],
    ).drop(columns="failed")


def _guard_share(link: Captures) -> float:
    """The largest share of frames over the entropy threshold at one tap of the guard."""
    power = np.abs(link_frames(link).frames[:, :GUARD_TAPS]) ** 2
    return float((power > THRESHOLD_FACTOR**2 * power.mean()).mean(axis=0).max())


def arrivals(apartment: Captures) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The trials of ``toa-measured``, and their mean size with its change from the chip's."""
    trials = link_errors(apartment, ESTIMATORS | _RIVALS).assign(case="apartment")
    scores = score_table(trials, Score("", ""), ["chip"]).query("case == @ALL")
    names = {
        "score": "mae_m",
        "difference": "change_m",
        "difference_low": "low",
        "difference_high": "high",
    }
    sizes = trials.groupby("method")["score"].agg(median_m="median", worst_m="max")
    return trials, scores[["method", "failed", *names]].rename(columns=names).join(
        sizes, on="method"
    )


def identification(tables: dict[str, LinkTable], settings: Settings) -> pd.DataFrame:
    """Three classifiers of ``nlos-measured``, under both splits."""
    task = NlosMeasured(
        settings.seed, settings.n_fold_seeds, settings.n_link_folds, settings.n_training_rows
    )
    return both_splits(
        task, tables, entries(task.methods(), ["linear MIBC", "logistic", "boosting"])
    )


def both_splits(
    task: MeasuredLinks, tables: dict[str, LinkTable], methods: Entries
) -> pd.DataFrame:
    """A task's scores on each set, with its own split and with the one that leaks."""
    scores = pd.concat(
        score_table(task.on_tables(tables, methods, by_row=by_row), task.score).assign(split=split)
        for split, by_row in (("row split", True), ("group split", False))
    )
    return scores[scores["case"] != ALL].rename(columns={"case": "dataset"})


def self_knowledge(trials: pd.DataFrame) -> pd.DataFrame:
    """What `RangeErrorRegressor` said of itself in ``error-measured``, beside what it scored."""
    own = trials[trials["method"] == "RangeErrorRegressor"].rename(columns={"score": "mae_m"})
    columns = ["expected_mae_m", "mae_m", "coverage", "width_m", "flagged", "learned_share"]
    share = own["answers"] / own.groupby("case")["answers"].transform("sum")
    return (
        own[columns].mul(share, axis=0).groupby(own["case"].rename("dataset")).sum().reset_index()
    )
