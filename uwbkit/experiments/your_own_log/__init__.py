"""Notebook 08: your own log."""

from uwbkit.experiments.your_own_log.study import QUICK, Settings

__all__ = ["QUICK", "Settings"]
