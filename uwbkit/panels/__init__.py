"""Sliders for the notebooks: each panel is a quick experiment and its figure."""
