"""Score any estimator, classifier or tracker beside the built-in ones, on the same trials."""

from uwbkit.benchmark.result import Result
from uwbkit.benchmark.running import TASKS, describe, run

__all__ = ["TASKS", "Result", "describe", "run"]
