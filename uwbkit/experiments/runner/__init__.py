"""Runs the notebooks with papermill, and keeps the results folder true to its record."""

OUTPUT_VARIABLE = "UWBKIT_NOTEBOOK_OUTPUT"  # tells a kernel where its notebook's files go
