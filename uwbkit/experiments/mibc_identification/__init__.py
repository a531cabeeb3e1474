"""Notebook 04: identifying NLOS links from a few examples."""

from uwbkit.experiments.mibc_identification.settings import QUICK, Settings, needed_data

__all__ = ["QUICK", "Settings", "needed_data"]
