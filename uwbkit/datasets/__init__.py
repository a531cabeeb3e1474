"""The measured data sets: where they are, who made them, and a loader for each."""

from uwbkit.datasets.registry import credit, folder, is_present, load

__all__ = ["credit", "folder", "is_present", "load"]
