"""Notebook 01: the pulse and the channel."""

from uwbkit.experiments.channel_model.study import QUICK, Settings

__all__ = ["QUICK", "Settings"]
