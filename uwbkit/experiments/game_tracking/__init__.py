"""Notebook 05: Zeng's SVR ensemble and game filter, and what does better."""

from uwbkit.experiments.game_tracking.comparison import (
    best_rows,
    method_errors,
    tuned_filters,
    tuning_table,
)
from uwbkit.experiments.game_tracking.findings import evidence, published_table
from uwbkit.experiments.game_tracking.fixes import FIX_SD_M
from uwbkit.experiments.game_tracking.pictures import (
    gain_table,
    law_table,
    likelihood_map,
    scatterer_table,
)
from uwbkit.experiments.game_tracking.settings import QUICK, Settings
from uwbkit.experiments.game_tracking.stress import (
    JUMP,
    process_noise_table,
    stress_table,
    worst_case_table,
)
from uwbkit.experiments.game_tracking.tables import (
    advantage_table,
    errors_by_alpha,
    gain_summary,
    printed_filter_table,
    stress_summary,
    summarise,
    track_errors,
    track_table,
)

__all__ = [
    "FIX_SD_M",
    "JUMP",
    "QUICK",
    "Settings",
    "advantage_table",
    "best_rows",
    "errors_by_alpha",
    "evidence",
    "gain_summary",
    "gain_table",
    "law_table",
    "likelihood_map",
    "method_errors",
    "printed_filter_table",
    "process_noise_table",
    "published_table",
    "scatterer_table",
    "stress_summary",
    "stress_table",
    "summarise",
    "track_errors",
    "track_table",
    "tuned_filters",
    "tuning_table",
    "worst_case_table",
]
