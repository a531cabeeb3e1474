"""Runs the notebooks with papermill, and keeps the results folder true to its record."""
