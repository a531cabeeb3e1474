"""Notebook 07: tracking on measured logs."""

from uwbkit.experiments.measured_tracks.study import QUICK, Settings, needed_data

__all__ = ["QUICK", "Settings", "needed_data"]
