"""Seeded, parallel, cached trials whose numbers do not depend on how they were run."""

from uwbkit.montecarlo.tasks import cached, run_tasks
from uwbkit.montecarlo.trials import run_trials, trial_rng

__all__ = ["cached", "run_tasks", "run_trials", "trial_rng"]
