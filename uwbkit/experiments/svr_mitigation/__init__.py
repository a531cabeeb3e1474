"""Notebook 03: learning the range error."""

from uwbkit.experiments.svr_mitigation.study import QUICK, Settings

__all__ = ["QUICK", "Settings"]
