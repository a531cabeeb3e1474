"""Notebook 02: entropy-based time of arrival, its baselines, and what does better."""

from uwbkit.experiments.entropy_toa.evidence import claim_evidence
from uwbkit.experiments.entropy_toa.examples import (
    auto_example,
    entropy_curves,
    worked_example,
    worst_disagreement,
)
from uwbkit.experiments.entropy_toa.settings import QUICK, Settings
from uwbkit.experiments.entropy_toa.studies import (
    bounds,
    disturbance_study,
    format_study,
    noise_only_study,
    snr_study,
    threshold_study,
)

__all__ = [
    "QUICK",
    "Settings",
    "auto_example",
    "bounds",
    "claim_evidence",
    "disturbance_study",
    "entropy_curves",
    "format_study",
    "noise_only_study",
    "snr_study",
    "threshold_study",
    "worked_example",
    "worst_disagreement",
]
