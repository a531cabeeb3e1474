"""Notebook 06: the three papers' methods on measured links."""

from uwbkit.experiments.measured_links.arrival import arrival_errors, arrival_summary, link_frames
from uwbkit.experiments.measured_links.learning import (
    identification_scores,
    link_tables,
    mitigation_scores,
    overview,
    side_by_side,
    summarise,
)
from uwbkit.experiments.measured_links.positions import (
    ablation,
    error_quantiles,
    position_fixes,
)
from uwbkit.experiments.measured_links.settings import QUICK, Settings, needed_data

__all__ = [
    "QUICK",
    "Settings",
    "ablation",
    "arrival_errors",
    "arrival_summary",
    "error_quantiles",
    "identification_scores",
    "link_frames",
    "link_tables",
    "mitigation_scores",
    "needed_data",
    "overview",
    "position_fixes",
    "side_by_side",
    "summarise",
]
