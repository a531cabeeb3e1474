"""Figures of tables that the experiments made. Nothing here simulates."""
